"""The parts of `y ~ x | effects | endogenous ~ instruments`, as fixest writes them."""

from typing import NamedTuple

from glmdiag.formula.syntax import PARTS, Node, parse_formula


class Parts(NamedTuple):
    response: Node
    regressors: Node
    effects: list[tuple[Node, ...]]  # each is the variables whose combinations are its levels
    endogenous: Node | None
    instruments: Node | None


def has_parts(formula: str) -> bool:
    """Whether a `|` divides the right-hand side."""
    return parse_formula(formula)[1].is_bar


def split(formula: str, *, allowed: bool) -> Parts:
    response, right, instruments = parse_formula(formula)
    if right.is_bar and not allowed:
        raise right.error(
            "Absorbed effects and instruments are for gd.lm and gd.glm on data in memory, not for a Dask frame or "
            "another model. For fixed effects add factor(g); for a logical 'or' use I(a | b)."
        )
    pieces = [right]
    while pieces[0].is_bar:
        pieces[:1] = pieces[0].children
    if instruments is not None and instruments.is_bar:
        raise instruments.error(f"The instruments come last. {PARTS}")
    endogenous = None if instruments is None else pieces.pop()
    if len(pieces) > 2:
        raise pieces[2].error(f"This part is one too many. Pass clusters as cluster=. {PARTS}")
    effects = _effects(pieces[1]) if len(pieces) == 2 else []
    return Parts(response, pieces[0], effects, endogenous, instruments)


def _effects(part: Node) -> list[tuple[Node, ...]]:
    if part.kind == "literal" and part.value == 0:
        return []
    if part.kind == "sum" and "-" in part.value:
        raise part.error("Absorbed effects are joined by +, and none can be taken out with -.")
    distinct: dict[frozenset[Node], tuple[Node, ...]] = {}
    for effect in map(_variables, part.children if part.kind == "sum" else [part]):
        distinct.setdefault(frozenset(effect), tuple(dict.fromkeys(effect)))
    return list(distinct.values())


def _variables(effect: Node) -> list[Node]:
    if effect.kind == "binary" and effect.value in ("^", ":"):
        return [variable for side in effect.children for variable in _variables(side)]
    if effect.kind == "group":
        return _variables(effect.children[0])
    if effect.kind == "index":
        raise effect.error("Slopes that vary by level are not absorbed. Add factor(g):x to the regressors.")
    if effect.kind not in ("name", "call", "attribute") or effect.text == "." or effect.calls("offset"):
        raise effect.error("An absorbed effect is a variable, or an interaction such as a^b. Join them by +.")
    return [effect]
