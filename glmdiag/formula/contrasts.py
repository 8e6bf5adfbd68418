"""How a factor's levels become columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmdiag._checks import listing
from glmdiag._keys import State
from glmdiag._typing import Array
from glmdiag.errors import DataError
from glmdiag.formula.operators import floats
from glmdiag.formula.transforms import orthogonal_basis, orthogonal_recurrence, whole

_MOST_DENSE_LEVELS = 1000
_MOST_ORDERED_LEVELS = 95  # R's limit for contr.poly
PATSY_CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly", "ContrastMatrix")
R_CONTRASTS = {
    spelling: name
    for name in ("treatment", "sum", "helmert", "poly", "SAS")
    for spelling in (name, f"contr.{name}")
}


@dataclass(frozen=True)
class Coding:
    """The columns of one factor in one term.

    Without a `matrix` (levels by columns) they are the indicators of every level but `baseline`. That is the
    usual case, and takes no memory however many levels there are.
    """

    suffixes: list[str]
    baseline: int | None = None
    matrix: Array | None = None


@dataclass(frozen=True)
class RContrast:
    """One of R's contrasts, with what contr.treatment(3, base = 2) or the arguments of C() add to its name."""

    name: str | None  # None is the factor's default
    count: int | None = None  # the number of levels that it was made for
    base: Any = None  # a position from 1, until C() finds its level
    scores: Any = None


def _made_for(name: str, n: Any, **options: Any) -> RContrast:
    return RContrast(name, whole("n", n, 2, 10**9) if np.ndim(n) == 0 else len(n), **options)


CONTRAST_FUNCTIONS: dict[str, Any] = {
    "contr.treatment": lambda n, base=1: _made_for("treatment", n, base=base),
    "contr.poly": lambda n, scores=None: _made_for("poly", n, scores=scores),
    "contr.sum": lambda n: _made_for("sum", n),
    "contr.helmert": lambda n: _made_for("helmert", n),
    "contr.SAS": lambda n: _made_for("SAS", n),
}


@dataclass(frozen=True)
class _FirstColumns:
    """R's how.many."""

    contrast: Any
    count: int


def contrast_of(given: State, levels: Sequence[Any]) -> Any:
    """The contrast that the arguments of C() ask for, on a factor with these levels."""
    contrast = given["contr"] if given["contrast"] is None else given["contrast"]
    options = {name: given[name] for name in ("base", "scores") if given[name] is not None}
    if contrast is None or isinstance(contrast, str):
        contrast = RContrast(contrast)
    if isinstance(contrast, RContrast):
        contrast = replace(contrast, **options)
        if contrast.base is not None:
            contrast = replace(contrast, base=levels[whole("base", contrast.base, 1, len(levels)) - 1])
    elif options:
        raise DataError(f"{listing(options)} goes with one of R's contrasts, such as contr.treatment.")
    how_many = given["levels"] if is_how_many(given["levels"]) else given["how_many"]
    return contrast if how_many is None else _FirstColumns(contrast, whole("how.many", how_many))


def is_how_many(third: Any) -> bool:
    """The third argument of C() is a number of columns in R, and the levels in patsy."""
    return isinstance(third, int | float)


def coding_for(levels: Sequence[Any], contrast: Any, *, ordered: bool, full: bool) -> Coding:
    """Code `levels` by the contrast given to C(), or R's default. `full` asks for a column per level."""
    if isinstance(contrast, _FirstColumns):
        coding = coding_for(levels, contrast.contrast, ordered=ordered, full=full)
        if full:
            return coding
        matrix = (
            np.delete(np.eye(len(levels)), coding.baseline or 0, axis=1)
            if coding.matrix is None
            else coding.matrix
        )
        return Coding(coding.suffixes[: contrast.count], matrix=matrix[:, : contrast.count])
    if contrast is None or isinstance(contrast, RContrast):
        return _as_in_r(levels, contrast or RContrast(None), "poly" if ordered else "treatment", full)
    return _by_patsy(levels, contrast, full)


def _as_in_r(levels: Sequence[Any], contrast: RContrast, default: str, full: bool) -> Coding:
    if (name := R_CONTRASTS.get(default if contrast.name is None else contrast.name)) is None:
        raise DataError(
            f"the contrast {contrast.name!r} is not known; use one of {listing(R_CONTRASTS, 10)}."
        )
    if contrast.count not in (None, len(levels)):
        raise DataError(
            f"the contrast is for {contrast.count} levels, but the fit has {len(levels)}: {listing(levels)}."
        )
    for option, owner in (("base", "treatment"), ("scores", "poly")):
        if getattr(contrast, option) is not None and name != owner:
            raise DataError(f"contr.{name} takes no {option}; write C(x, contr.{owner}, {option} = ...).")
    if full:
        return _indicators(levels, None)
    if contrast.base is not None and contrast.base not in levels:
        raise DataError(f"the base {contrast.base!r} is not among the levels in the fit, {listing(levels)}.")
    if name in ("treatment", "SAS"):
        return _indicators(levels, len(levels) - 1 if name == "SAS" else _reference(levels, contrast.base))
    if name == "poly":
        return _polynomial(len(levels), contrast.scores)
    import patsy

    return _by_patsy(levels, getattr(patsy, name.title()), full)


def _indicators(levels: Sequence[Any], baseline: int | None) -> Coding:
    mark = "" if baseline is None else "T."
    return Coding([f"[{mark}{level}]" for code, level in enumerate(levels) if code != baseline], baseline)


def _polynomial(count: int, scores: Any) -> Coding:
    if count > _MOST_ORDERED_LEVELS:
        raise DataError(
            f"{count:,} ordered levels are too many for polynomial contrasts (the limit is "
            f"{_MOST_ORDERED_LEVELS}). Use factor(x, ordered = FALSE), or as.numeric(x)."
        )
    scores = floats(np.arange(count) if scores is None else scores)
    if scores.shape != (count,) or len(np.unique(scores[np.isfinite(scores)])) < count:
        raise DataError(f"scores must be {count} different numbers, one for each level.")
    matrix = orthogonal_basis(orthogonal_recurrence(scores, count - 1), scores)
    names = [".Linear", ".Quadratic", ".Cubic", *(f"^{degree}" for degree in range(4, count))]
    return Coding(names[: count - 1], matrix=matrix)


def _by_patsy(levels: Sequence[Any], contrast: Any, full: bool) -> Coding:
    import patsy
    from patsy.contrasts import code_contrast_matrix

    if contrast is patsy.Treatment or type(contrast) is patsy.Treatment:
        return _indicators(levels, None if full else _reference(levels, getattr(contrast, "reference", None)))
    if len(levels) > _MOST_DENSE_LEVELS:
        raise DataError(
            f"{len(levels):,} levels are too many for this contrast (the limit is {_MOST_DENSE_LEVELS:,}). "
            "Use the default, treatment coding."
        )
    coded = code_contrast_matrix(full, list(levels), contrast)
    matrix = np.array(coded.matrix, dtype=np.float64)
    if len(matrix) != len(levels) or not matrix.size or not np.isfinite(matrix).all():
        raise DataError(
            f"the contrast needs a row of finite numbers for each of the levels {listing(levels)}."
        )
    return Coding(list(coded.column_suffixes), matrix=matrix)


def _reference(levels: Sequence[Any], reference: Any) -> int:
    """patsy's rule: a level if there is one of that name, otherwise a position."""
    if reference is None:
        return 0
    if reference in levels:
        return levels.index(reference)
    if isinstance(reference, int) and -len(levels) <= reference < len(levels):
        return reference % len(levels)
    raise DataError(f"the reference {reference!r} is not among the levels in the fit, {listing(levels)}.")
