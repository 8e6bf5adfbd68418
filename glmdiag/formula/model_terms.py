"""A design's terms, each with its columns, and finding one by name."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glmdiag._typing import IntArray
from glmdiag.errors import FormulaError
from glmdiag.formula.design import Design
from glmdiag.formula.mapped import MappedEncoding, formula_of
from glmdiag.formula.syntax import Node, parse_expression


class ModelTerm(NamedTuple):
    label: str
    variables: frozenset[str]
    columns: IntArray

    def containing(self, terms: Sequence["ModelTerm"]) -> list[str]:
        """The interactions that it is part of."""
        return [other.label for other in terms if self.variables < other.variables]


def terms_of(design: Design) -> list[ModelTerm]:
    """In the formula's order, without the intercept. Each column of a ready-made matrix is a term."""
    if (encoding := formula_of(design.encoding)) is None:
        return terms_by_name(design.names)[int(design.has_intercept) :]
    layouts = encoding.layouts
    owner = np.repeat(np.arange(len(layouts)), [layout.width for layout in layouts])
    if isinstance(design.encoding, MappedEncoding):
        columns = design.encoding.columns
        if columns.ndim == 2:  # another coding of a term also draws on its margins, which come before it
            columns = np.array([np.flatnonzero(each > 1e-8 * each.max())[-1] for each in np.abs(columns).T])
        owner = owner[columns]
    return [
        ModelTerm(
            layout.label(encoding.labels),
            frozenset(encoding.variables[part.variable].text for part in layout.parts),
            np.flatnonzero(owner == place),
        )
        for place, layout in enumerate(layouts)
        if layout.parts
    ]


def terms_by_name(names: Sequence[str]) -> list[ModelTerm]:
    return [ModelTerm(name, frozenset([name]), np.array([place])) for place, name in enumerate(names)]


def find_term(design: Design, text: str) -> ModelTerm | None:
    """By its label, with an interaction's variables in any order; or by the one column that it alone is made of."""
    terms = terms_of(design)
    if exact := [term for term in terms if term.label == text]:
        return exact[0]
    if (encoding := formula_of(design.encoding)) is None:
        return None
    try:
        wanted = _factors(parse_expression(text))
    except FormulaError:
        return None
    found = [term for term in terms if set(map(parse_expression, term.variables)) == wanted]
    if not found:
        columns = set(encoding.memory.columns)
        alone = [term for term in terms if len(term.variables) == 1]
        found = [term for term in alone if names_in(*term.variables) & columns == {text}]
    return found[0] if len(found) == 1 else None


def names_in(text: str) -> set[str]:
    """All that an expression may look up: `a.b` could be the column a, and Q("a") is."""
    return set().union(*map(_own_names, parse_expression(text).walk()))


def _own_names(node: Node) -> set[str]:
    if node.calls("Q"):
        return {str(child.value) for child in node.children[1:]}
    words = node.value.split(".") if node.kind == "name" else []
    return {".".join(words[: count + 1]) for count in range(len(words))}


def _factors(node: Node) -> set[Node]:
    if node.kind == "binary" and node.value == ":":
        return set().union(*map(_factors, node.children))
    return {node}
