"""R's algebra of terms: which variables and interactions a formula asks for, and in what order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypeAlias

from glmdiag.errors import warn
from glmdiag.formula.parts import Parts, split
from glmdiag.formula.syntax import Node, quote

Term: TypeAlias = tuple[int, ...]  # the variables that it multiplies, as typed

_MOST_PRODUCTS = 200_000
_INTERACTIONS = (":", "*", "/", "%in%", "^")


@dataclass(frozen=True)
class Plan:
    """An expanded formula: its variables by their roles. `terms` number the predictors, as R does."""

    formula: str
    response: Node
    predictors: list[Node]
    offsets: list[Node]
    removed: list[Node]  # named only to be taken out
    terms: list[Term]
    intercept: bool
    effects: list[tuple[Node, ...]] = field(default_factory=list)  # absorbed; they take the intercept's place
    n_last: int = 0  # how many terms, at the end, are endogenous; in `first_stage`, are instruments
    first_stage: "Plan | None" = None

    @property
    def used(self) -> list[Node]:
        instruments = self.first_stage.predictors if self.first_stage else []
        return [self.response, *self.predictors, *self.offsets, *chain(*self.effects), *instruments]

    @property
    def has_constant(self) -> bool:
        """Whether the matrix has a column of ones."""
        return self.intercept and not self.effects


def expand(formula: str, columns: Sequence[str], *, in_parts: bool = False) -> Plan:
    """Expand `formula`; its `.` stands for those of `columns` that neither the response nor another part uses."""
    parts = split(formula, allowed=in_parts)
    response, others = parts.response, [*chain(*parts.effects), *filter(None, parts[3:])]
    taken = set().union(*map(_names_in, others))
    algebra = _Algebra(response, [name for name in columns if name not in taken])
    terms = sorted(algebra.expand(parts.regressors), key=len)
    echo = (algebra.variables.get(response),)
    if echo in terms:
        warn(f"The response {response.text} is also among the predictors, and was dropped from them.")
        terms = [term for term in terms if term != echo]
    named = set(algebra.variables.values()).difference(*terms)
    removed = [node for node, j in algebra.variables.items() if j in named]
    endogenous, instruments = _instrumented(algebra, parts, terms)
    if not (terms or endogenous) and (parts.effects or not algebra.intercept):
        raise parts.regressors.error(
            "The model has no regressor beside its effects."
            if parts.effects
            else "The model has no terms and no intercept."
        )
    intercept = algebra.intercept or bool(parts.effects)

    def plan_with(last: list[Term]) -> Plan:
        number = {old: new for new, old in enumerate(sorted(set().union(*terms, *last)))}
        used = [node for node, j in algebra.variables.items() if j in number]
        renumbered = [tuple(number[variable] for variable in term) for term in terms + last]
        offsets = list(algebra.offsets)
        return Plan(
            formula, response, used, offsets, removed, renumbered, intercept, parts.effects, len(last)
        )

    return replace(plan_with(endogenous), first_stage=plan_with(instruments) if instruments else None)


def _instrumented(algebra: "_Algebra", parts: Parts, exogenous: list[Term]) -> list[list[Term]]:
    """The endogenous terms and the excluded instruments."""
    if parts.endogenous is None or parts.instruments is None:
        return [[], []]
    roles = {frozenset(term): "an exogenous regressor" for term in exogenous}
    roles[frozenset(algebra.variable(parts.response))] = "the response"
    sides = []
    for side, role in ((parts.endogenous, "an endogenous regressor"), (parts.instruments, "an instrument")):
        before = algebra.intercept, len(algebra.offsets)
        sides.append(sorted(algebra.expand(side), key=len))
        if not sides[-1] or before != (algebra.intercept, len(algebra.offsets)):
            raise side.error(
                f"Here each term must be {role}. The intercept and offsets go in the first part."
            )
        for term in sides[-1]:
            if (other := roles.setdefault(frozenset(term), role)) != role:
                name = ":".join(node.text for node, j in algebra.variables.items() if j in term)
                raise side.error(
                    f"{name} is both {other} and {role}. Give it one role: exogenous regressors are their own "
                    "instruments already."
                )
    return sides


def full_codings(terms: Sequence[Term], factors: set[int], intercept: bool) -> list[set[int]]:
    """For each term, the factors that get a column per level instead of contrasts.

    R's rule: contrasts do if what remains of the term without the factor is empty or lies within an earlier
    term. Without an intercept, the first factor of the first term that has one gets every level.
    """
    holders: dict[int, set[int]] = {}  # variable -> the earlier terms that hold it
    codings = []
    for position, term in enumerate(terms):
        full = set()
        for factor in factors.intersection(term):
            margin = [holders.get(other, set()) for other in term if other != factor]
            if margin and not set.intersection(*margin):
                full.add(factor)
        if not intercept and (present := factors.intersection(term)):
            full.add(min(present))
            intercept = True
        codings.append(full)
        for variable in term:
            holders.setdefault(variable, set()).add(position)
    return codings


def _distinct(terms: Iterable[Term]) -> list[Term]:
    seen: dict[frozenset[int], Term] = {}
    for term in terms:
        seen.setdefault(frozenset(term), term)
    return list(seen.values())


def _joined(terms: Iterable[Term]) -> Term:
    return tuple(dict.fromkeys(chain.from_iterable(terms)))


def _names_in(node: Node) -> set[str]:
    """The names that may be columns: `a.b` could be the column a, and Q("a") is."""
    if node.kind == "name":
        return {node.value}
    if node.calls("Q"):
        return {str(child.value) for child in node.children[1:]}
    children = node.children
    if node.kind == "call" and children[0].kind == "name":
        owner = children[0].value.rpartition(".")[0]
        return {owner}.union(*map(_names_in, children[1:]))
    return set().union(*map(_names_in, children))


def _is_variable(node: Node) -> bool:
    """Whether a node is computed from the data, as opposed to combining terms."""
    if node.kind == "group":
        return _is_variable(node.children[0])
    if node.kind == "binary":
        return node.value not in (*_INTERACTIONS, "|")
    if node.kind == "unary":
        return node.value == "!"
    return node.kind in ("call", "attribute", "index") and not node.calls("offset")


class _Algebra:
    """Walks the right-hand side, noting variables, offsets and the intercept as it meets them."""

    def __init__(self, response: Node, columns: Sequence[str]) -> None:
        self.response = response
        self.columns = columns
        self.variables: dict[Node, int] = {}
        self.offsets: dict[Node, None] = {}
        self.intercept = True
        self.removing = False
        self.products_made = 0

    def expand(self, node: Node) -> list[Term]:
        if node.kind == "name":
            return self.dot(node) if node.text == "." else [self.variable(node)]
        if node.kind == "group" and node.children[0].kind in ("call", "group"):
            return self.expand(node.children[0])
        if _is_variable(node):
            return [self.variable(node)]
        if node.kind == "group":
            return self.expand(node.children[0])
        if node.kind == "sum" or (node.kind == "unary" and node.value != "~"):
            return self.sum(node.value, node.children)
        if node.kind == "binary":
            return self.combine(node)
        if node.kind == "literal" and node.value in (0, 1):
            self.intercept = (node.value == 1) != self.removing
            return []
        if node.calls("offset") and not self.removing:
            self.offsets[node] = None
            return []
        raise node.error(_not_a_term(node))

    def variable(self, node: Node) -> Term:
        return (self.variables.setdefault(node, len(self.variables)),)

    def dot(self, node: Node) -> list[Term]:
        taken = _names_in(self.response)
        spelled = {name: quote(name) for name in self.columns if name not in taken}
        if not spelled:
            raise node.error("'.' stands for the data's other columns, and there are none.")
        return [self.variable(Node("name", name, (), text, 0, len(text))) for name, text in spelled.items()]

    def sum(self, signs: Sequence[str], parts: Sequence[Node]) -> list[Term]:
        kept: dict[frozenset[int], Term] = {}
        for sign, part in zip(signs, parts, strict=True):
            self.removing ^= sign == "-"
            for term in self.expand(part):
                if sign == "-":
                    kept.pop(frozenset(term), None)
                else:
                    kept.setdefault(frozenset(term), term)
            self.removing ^= sign == "-"
        return list(kept.values())

    def operand(self, node: Node) -> list[Term]:
        offsets = len(self.offsets)
        terms = self.expand(node)
        if len(self.offsets) > offsets:
            raise node.error("An offset cannot be part of an interaction; add it with +.")
        if not terms:
            raise node.error("An interaction needs a variable on each side. For arithmetic, use I(...).")
        return terms

    def combine(self, node: Node) -> list[Term]:
        if node.value == "|":
            raise node.error(
                "Random effects are not supported, but gd.from_function gives any mixed model its diagnostics. For "
                "fixed effects write 'y ~ x | g'; for clustered errors pass cluster=; for a logical 'or' use I(a | b)."
            )
        left = self.operand(node.children[0])
        if node.value == "^":
            return self.power(left, node)
        right = self.operand(node.children[1])
        if node.value == "%in%":
            return self.products(left, [_joined(right)], node)
        if node.value == "/":
            return _distinct(left + self.products([_joined(left)], right, node))
        products = self.products(left, right, node)
        return products if node.value == ":" else _distinct(left + right + products)

    def power(self, base: list[Term], node: Node) -> list[Term]:
        order = node.children[1]
        if order.kind != "literal" or isinstance(order.value, str) or order.value % 1 or order.value < 1:
            raise order.error("The order of interaction must be a whole number. For a power, use I(...).")
        if len(base) == 1:
            warn(f"As a term, {node.text} is {node.children[0].text}. For a power, write I({node.text}).")
        terms = base
        for _ in range(int(min(order.value, len(base))) - 1):
            terms = self.products(base, terms, node)
        return terms

    def products(self, left: list[Term], right: list[Term], node: Node) -> list[Term]:
        self.products_made += len(left) * len(right)
        if self.products_made > _MOST_PRODUCTS:
            raise node.error(f"This asks for over {_MOST_PRODUCTS:,} products of terms.")
        return _distinct(_joined((first, second)) for first in left for second in right)


def _not_a_term(node: Node) -> str:
    if node.calls("offset"):
        return "An offset cannot be removed. To subtract one, write offset(-x)."
    if node.kind == "literal" and isinstance(node.value, str):
        return f"Quoted text is not a term. To name a column, use backticks: {quote(node.value)}."
    if node.kind == "literal":
        return "The only numbers that are terms are 0 and 1, for the intercept. For arithmetic, use I(...)."
    return "This is not a term."
