"""R's ``update.formula``: a new formula in which each dot stands for that part of the old one."""

from collections.abc import Sequence

from glmdiag.errors import FormulaError, quietly, warn
from glmdiag.formula.parts import split
from glmdiag.formula.syntax import PARTS, Node, parse_formula
from glmdiag.formula.terms import Plan, expand


def completed(change: str) -> str:
    """With the response's dot, if it was left out."""
    if not isinstance(change, str):
        raise FormulaError(f"formula must be text such as '. ~ . - x', not a {type(change).__name__}.")
    return f". {change}" if change.lstrip().startswith("~") else change


def updated_formula(old: str, old_columns: Sequence[str], change: str | None) -> str:
    """Written out term by term, so that a variable that is taken out no longer decides which rows are complete.

    As in fixest, absorbed effects and instruments stay unless `change` has such a part.
    """
    with quietly():
        plan, parts = expand(old, old_columns, in_parts=True), split(old, allowed=True)
    if change is None and not _dots(parts.regressors):
        return old
    response, right, instruments = parse_formula(". ~ ." if change is None else completed(change))
    pieces = [right]
    while pieces[0].is_bar:
        pieces[:1] = pieces[0].children
    sides = [None if side is None else side.text for side in (parts.endogenous, parts.instruments)]
    if instruments is not None:
        sides = [
            _with_dot(new, before) for new, before in zip((pieces.pop(), instruments), sides, strict=True)
        ]
    if len(pieces) > 2:
        raise pieces[2].error(f"This part is one too many. {PARTS}")
    effects = ["^".join(node.text for node in effect) for effect in parts.effects]
    if len(pieces) == 2:
        effects = _effects(pieces[1], effects)

    left = _with_dot(response, parts.response.text, bracket=parts.response.kind not in ("name", "call"))
    texts = [_regressors(left, pieces[0], plan), " + ".join(effects), " ~ ".join(filter(None, sides))]
    return f"{left} ~ {' | '.join(filter(None, texts))}"


def _regressors(response: str, change: Node, old: Plan) -> str:
    """Offsets are set aside, since they cannot be in an interaction and the algebra cannot remove one."""
    offsets, kept = list(old.offsets) if _dots(change) else [], []
    before = _sum(old, len(old.terms) - old.n_last, [])
    for sign, part in _signed(change):
        if sign == "-" and part.calls("offset"):
            if part not in offsets:
                raise part.error(
                    "The formula has no such offset. If it was given as offset=, pass offset=None."
                )
            offsets.remove(part)
        else:
            text = _with_dot(part, before)
            kept.append(f"{sign} ({text})" if part.text == "." else f"{sign} {text}")
    plan = _expanded(response, kept)
    for place, piece in enumerate(kept):
        if piece.startswith("-") and piece != "- 1":
            with quietly():
                idle = _written(_expanded(response, kept[:place] + kept[place + 1 :])) == _written(plan)
            if idle:
                warn(f"'{piece}' removes nothing: it must name a term as the formula has it, in {before!r}.")
    return _sum(plan, len(plan.terms), list(dict.fromkeys([*offsets, *plan.offsets])))


def _expanded(response: str, pieces: list[str]) -> Plan:
    return expand(f"{response} ~ {' '.join(pieces)}" if pieces else f"{response} ~ 1", [])


def _written(plan: Plan) -> str:
    return _sum(plan, len(plan.terms), [])


def _sum(plan: Plan, count: int, offsets: list[Node]) -> str:
    texts = [f"({node.text})" if node.kind in ("binary", "unary") else node.text for node in plan.predictors]
    terms = [":".join(texts[j] for j in term) for term in plan.terms[:count]]
    return (" + ".join([*terms, *(node.text for node in offsets)]) or "1") + " - 1" * (not plan.intercept)


def _effects(change: Node, old: list[str]) -> list[str]:
    def key(text: str) -> frozenset[Node]:
        (effect,) = split(f"y ~ x | {text}", allowed=True).effects
        return frozenset(effect)

    kept: dict[frozenset[Node], str] = {}
    for sign, part in _signed(change):
        for text in old if part.text == "." else [] if part.text == "0" else [part.text]:
            if sign == "+":
                kept.setdefault(key(text), text)
            else:
                kept.pop(key(text), None)
    return list(kept.values())


def _signed(node: Node) -> list[tuple[str, Node]]:
    return list(zip(node.value, node.children, strict=True)) if node.kind == "sum" else [("+", node)]


def _dots(node: Node) -> list[Node]:
    return [each for each in node.walk() if each.kind == "name" and each.text == "."]


def _with_dot(node: Node, meaning: str | None, *, bracket: bool = True) -> str:
    text = node.text
    for dot in sorted(_dots(node), key=lambda each: -each.start):
        if meaning is None:
            raise dot.error("The fit has no instruments for this dot to stand for. Write them out.")
        inner = f"({meaning})" if bracket and node is not dot else meaning
        text = text[: dot.start - node.start] + inner + text[dot.end - node.start :]
    return text
