"""How a factor's levels become columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmdiag._checks import listing
from glmdiag._typing import Array
from glmdiag.errors import DataError
from glmdiag.formula.transforms import orthogonal_basis, orthogonal_recurrence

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


def coding_for(levels: Sequence[Any], contrast: Any, *, ordered: bool, full: bool) -> Coding:
    """Code `levels` by the contrast given to C(), or R's default. `full` asks for a column per level."""
    if contrast is None:
        contrast = "poly" if ordered else "treatment"
    if not isinstance(contrast, str):
        return _by_patsy(levels, contrast, full)
    if contrast not in R_CONTRASTS:
        raise DataError(f"the contrast {contrast!r} is not known; use one of {listing(R_CONTRASTS, 10)}.")
    name = R_CONTRASTS[contrast]
    if full or name in ("treatment", "SAS"):
        return _indicators(levels, None if full else 0 if name == "treatment" else len(levels) - 1)
    if name == "poly":
        return _polynomial(len(levels))
    import patsy

    return _by_patsy(levels, getattr(patsy, name.title()), full)


def _indicators(levels: Sequence[Any], baseline: int | None) -> Coding:
    mark = "" if baseline is None else "T."
    return Coding([f"[{mark}{level}]" for code, level in enumerate(levels) if code != baseline], baseline)


def _polynomial(count: int) -> Coding:
    if count > _MOST_ORDERED_LEVELS:
        raise DataError(
            f"{count:,} ordered levels are too many for polynomial contrasts (the limit is "
            f"{_MOST_ORDERED_LEVELS}). Use factor(x, ordered = FALSE), or as.numeric(x)."
        )
    scores = np.arange(count, dtype=np.float64)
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
