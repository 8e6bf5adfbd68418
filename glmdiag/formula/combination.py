"""Reading a linear combination of coefficients, such as "a - 2*b"."""

import re
from collections.abc import Sequence

import numpy as np

from glmdiag._checks import listing, suggestion
from glmdiag._typing import Array
from glmdiag.errors import FormulaError
from glmdiag.formula.syntax import Node, parse_expression, quote

_BACKTICKS = re.compile(r"`(?:[^`\\]|\\.)*`")
_WORD = re.compile(r"[\w.]+(?:(?<=[\d.][eE])[-+]\d+)?|.", re.DOTALL)
_AGAINST_BASELINE = re.compile(r"(.+?)\[T\.(?:(?!\]:).)*\]", re.DOTALL)
_AS_FACTOR = re.compile(r"(?:factor|as\.factor|relevel|C)\(\s*(.+?)\s*(?:,.*)?\)", re.DOTALL)
_AFTER_A_NAME = re.compile(r"\s*(?:$|[-+*/)])")


def linear_combination(text: str, names: Sequence[str]) -> Array:
    """Return the weight of each of `names` in `text`. Names are written as they print, or in backticks.

    >>> linear_combination("g[T.b] - log(x) / 2", ["Intercept", "g[T.b]", "log(x)"])
    array([ 0. ,  1. , -0.5])
    """
    position = {name: j for j, name in enumerate(names)}
    position |= {short: position[name] for short, name in two_level_factors(names).items()}
    if text not in position:  # a column that needs backticks in a formula may be named without them
        position = {name[1:-1]: j for name, j in position.items() if _BACKTICKS.fullmatch(name)} | position
    try:
        node = parse_expression(_quote_names(text, position))
        with np.errstate(all="ignore"):
            weights = _weights(node, position, len(names))
    except RecursionError:
        raise FormulaError("The combination is nested too deeply.") from None
    if not isinstance(weights, np.ndarray) or not weights.any() or not np.isfinite(weights).all():
        raise FormulaError(f"{text!r} must give a finite weight, other than 0, to some of {listing(names)}.")
    return weights


def two_level_factors(names: Sequence[str]) -> dict[str, str]:
    """The coefficient of each factor that has one alone, against its baseline: by the term, and by its column.

    >>> two_level_factors(["Intercept", "factor(arm)[T.1]", "g[T.b]", "g[T.c]"])
    {'factor(arm)': 'factor(arm)[T.1]', 'arm': 'factor(arm)[T.1]'}
    """
    found: dict[str, list[str]] = {}
    for name in names:
        if (coded := _AGAINST_BASELINE.fullmatch(name)) and not _is_product(term := coded[1]):
            column = term
            while inner := _AS_FACTOR.fullmatch(column):
                column = inner[1]
            for short in dict.fromkeys([term, column]):
                found.setdefault(short, []).append(name)
    return {short: each[0] for short, each in found.items() if len(each) == 1 and short not in names}


def _is_product(text: str) -> bool:
    return any(
        character == ":" and text.count("(", 0, at) == text.count(")", 0, at)
        for at, character in enumerate(text)
    )


def _quote_names(text: str, position: dict[str, int]) -> str:
    """Put each coefficient's name in backticks, longest first, since a name may hold any operator."""
    present = sorted((name for name in position if name and name in text), key=len, reverse=True)
    pieces, at = [], 0
    while at < len(text):
        name = next(
            (n for n in present if text.startswith(n, at) and _AFTER_A_NAME.match(text, at + len(n))), None
        )
        if name is not None and not (name.isdigit() and text[at + len(name) :].lstrip().startswith("*")):
            piece, size = quote(name), len(name)
        else:
            piece = (_BACKTICKS.match(text, at) or _WORD.match(text, at))[0]  # type: ignore[index]
            size = len(piece)
            if piece[0].isalpha() or piece[0] == "_":
                raise _unknown(_unknown_name(text[at:]), position)
        pieces.append(piece)
        at += size
    return "".join(pieces)


def _unknown_name(rest: str) -> str:
    """The text up to the next operator outside brackets."""
    depth = 0
    for at, character in enumerate(rest):
        depth += (character in "([") - (character in ")]")
        if depth < 0 or (depth == 0 and character in "+-*/"):
            return rest[:at].strip()
    return rest.strip()


def _unknown(name: str, position: dict[str, int]) -> FormulaError:
    columns = [each for each in position if each.startswith((f"{name}[", f"{name}.Linear"))]
    hint = f" That term has the coefficients {listing(columns)}." if columns else suggestion(name, position)
    return FormulaError(f"There is no coefficient {name!r}.{hint or f' There are {listing(position, 8)}.'}")


def _weights(node: Node, position: dict[str, int], size: int) -> Array | np.float64:
    """A vector of weights, or a number if `node` names no coefficient."""
    if node.kind == "name":
        if node.value not in position:
            raise _unknown(node.value, position)
        return np.eye(1, size, position[node.value])[0]
    if node.kind == "literal" and not isinstance(node.value, str):
        return np.float64(node.value)
    parts = [_weights(child, position, size) for child in node.children]
    vectors = [isinstance(part, np.ndarray) for part in parts]
    if node.kind == "group":
        return parts[0]
    if node.kind in ("sum", "unary") and set(node.value) <= {"+", "-"} and len(set(vectors)) == 1:
        return np.sum(
            [-part if sign == "-" else part for sign, part in zip(node.value, parts, strict=True)], axis=0
        )
    if node.kind == "binary" and node.value == "*" and not all(vectors):
        return parts[0] * parts[1]
    if node.kind == "binary" and node.value == "/" and not vectors[1]:
        return parts[0] / parts[1]
    raise node.error(
        "A linear combination adds multiples of coefficients. For anything else, pass a function."
    )
