"""Numeric transforms that remember their training data: scale, poly, splines and summaries such as mean."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from glmdiag._keys import State
from glmdiag._memory import require_memory
from glmdiag._typing import Array
from glmdiag.errors import DataError
from glmdiag.formula.columns import Numbers
from glmdiag.formula.operators import constant, floats, is_column

_MOST_COLUMNS = 1000


@dataclass(frozen=True)
class Transform:
    """A function in two steps.

    `learn` takes the call's arguments and returns a plain state; it is the only step that looks across rows.
    `apply` takes that state and the call's columns, and works on each row alone, so it serves for new data
    and for any part of the training data.
    """

    learn: Callable[..., State]
    apply: Callable[..., Any]
    # Given the arguments of `learn` by name: whether they settle the state, but for which levels occur.
    fixed: Callable[[State], bool] = lambda _: False


def observed(x: Any) -> Array:
    """The finite values of one numeric column."""
    values = floats(x)
    if not is_column(x) or values.size != len(values):
        raise DataError("one numeric column is needed.")
    values = values[np.isfinite(values)]
    if not len(values):
        raise DataError("the column has no finite values.")
    return values


def whole(name: str, value: Any, low: int = 1, high: int = _MOST_COLUMNS) -> int:
    """Return an argument such as a degree as an int."""
    if is_column(value) or not np.isscalar(value) or value not in range(low, high + 1):
        shown = "a column" if is_column(value) else repr(value)
        raise DataError(f"{name} must be a whole number from {low} to {high}, not {shown}.")
    return int(value)  # type: ignore[arg-type]


def rowwise(x: Any, width: int, basis: Callable[[Array], Array]) -> Numbers:
    """Evaluate a basis at the finite values; a missing or infinite value stays what it is."""
    values = floats(x).ravel()
    require_memory(2.0 * len(values) * width, f"A basis of {width:,} columns", "Use fewer columns.")
    finite = np.isfinite(values)
    if len(values) and finite.all():
        return Numbers(basis(values))
    result = np.repeat(values[:, None], width, axis=1)
    if finite.any():
        result[finite] = basis(values[finite])
    return Numbers(result)


def _by_column(x: Any, statistic: Callable[[Array], Any]) -> Array:
    values = floats(x)
    if values.ndim < 2:
        return np.array(statistic(observed(x)))
    return np.array([statistic(observed(Numbers(column))) for column in values.T])


def _scaling(x: Any, centre: Any, spread: Any) -> State:
    if not (np.isfinite(spread) & (spread != 0)).all():
        raise DataError("the column is constant, so it cannot be scaled.")
    return {"centre": centre, "spread": spread}


def _learn_scale(x: Any, center: Any = True, scale: Any = True) -> State:
    """R's scale: the root mean square about the centre, with divisor n - 1."""
    if is_column(center) or is_column(scale):
        raise DataError("center and scale must be TRUE, FALSE or numbers, not columns.")
    centre = _by_column(x, np.mean) if center is True else floats(center)
    if scale is not True:
        return _scaling(x, centre, floats(1 if scale is False else scale))
    spread = _by_column(Numbers(floats(x) - centre), lambda v: np.sqrt(v @ v / max(len(v) - 1, 1)))
    return _scaling(x, centre, spread * (_by_column(x, np.ptp) > 0 if center is True else 1))


def _learn_standardize(x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> State:
    """patsy's standardize: the standard deviation, by default with divisor n."""
    spread = _by_column(x, lambda v: v.std(ddof=ddof) * (np.ptp(v) > 0)) if rescale else floats(1)
    return _scaling(x, _by_column(x, np.mean) if center else floats(0), spread)


def _apply_scaling(state: State, x: Any) -> Numbers:
    return Numbers((floats(x) - state["centre"]) / state["spread"])


def orthogonal_recurrence(values: Array, degree: int, counts: Array | None = None) -> State:
    """Coefficients of the three-term recurrence of the polynomials orthonormal over `values`."""
    centre = np.average(values, weights=counts)
    values = values - centre
    shifts, norms = np.zeros(degree), np.zeros(degree + 1)
    norms[0] = np.sqrt(len(values) if counts is None else counts.sum())
    basis = np.empty((degree + 1, len(values)))
    basis[0] = (1 if counts is None else np.sqrt(counts)) / norms[0]
    for k in range(degree):
        step = values * basis[k]
        shifts[k] = step @ basis[k]
        for _ in range(2):  # a second sweep removes what rounding left of the earlier polynomials
            step -= (basis[: k + 1] @ step) @ basis[: k + 1]
        norms[k + 1] = np.linalg.norm(step)
        basis[k + 1] = step / norms[k + 1]
    return {"centre": float(centre), "shifts": shifts, "norms": norms}


def orthogonal_basis(recurrence: State, values: Array) -> Array:
    """The polynomials of degree 1 and up at `values`."""
    shifts, norms = recurrence["shifts"], recurrence["norms"]
    centred = values - recurrence["centre"]
    columns = [np.zeros(len(values)), np.full(len(values), 1 / norms[0])]
    for k, shift in enumerate(shifts):
        columns.append(((centred - shift) * columns[-1] - norms[k] * columns[-2]) / norms[k + 1])
    return np.column_stack(columns[2:])


def _learn_poly(x: Any, *more: Any, degree: Any = 1, raw: bool = False, simple: bool = False) -> State:
    if more and not is_column(more[-1]):
        degree, more = more[-1], more[:-1]
    degree = whole("degree", degree, high=100)
    if (degree + 1) ** (len(more) + 1) > 100 * _MOST_COLUMNS:
        raise DataError("the polynomial has too many terms.")
    recurrences = []
    for values in map(observed, (x, *more)):
        if not raw and (distinct := len(np.unique(values))) <= degree:
            raise DataError(f"the degree must be less than the number of distinct values, {distinct}.")
        require_memory(len(values) * (degree + 1.0), f"A polynomial of degree {degree}", "Lower the degree.")
        recurrences.append(None if raw else orthogonal_recurrence(values, degree))
    return {"degree": degree, "recurrences": recurrences}


def _apply_poly(state: State, *columns: Any) -> Numbers:
    degree = state["degree"]

    def basis(x: Any, recurrence: State | None) -> Array:
        if recurrence is None:
            return rowwise(x, degree, lambda v: v[:, None] ** np.arange(1, degree + 1)).values
        return rowwise(x, degree, lambda v: orthogonal_basis(recurrence, v)).values

    bases = [basis(x, recurrence) for x, recurrence in zip(columns, state["recurrences"], strict=True)]
    if len(bases) == 1:
        return Numbers(bases[0])
    # Every product of total degree up to `degree`, the first variable's power changing fastest.
    powers = [each[::-1] for each in product(range(degree + 1), repeat=len(bases)) if 0 < sum(each) <= degree]
    require_memory(2.0 * len(bases[0]) * len(powers), "The polynomial", "Lower the degree.")
    factors = ([basis[:, k - 1] for basis, k in zip(bases, each, strict=True) if k] for each in powers)
    return Numbers(np.column_stack([np.prod(each, axis=0) for each in factors]))


def _summary(statistic: Callable[..., Any]) -> Transform:
    """A number such as a mean, fixed at its training value. Missing values are always left out."""

    def learn(x: Any, *arguments: Any, na_rm: bool = True, **options: Any) -> State:
        values = observed(x) if is_column(x) else floats(x)
        if not values.size:
            raise DataError("there are no values.")
        return {"value": constant(statistic(values, *arguments, **options))}

    # A call is checked against this, so that an argument of R's that is lacking here is refused by name.
    x, _, na_rm, _ = inspect.signature(learn).parameters.values()
    _, *own = inspect.signature(statistic).parameters.values()
    learn.__signature__ = inspect.Signature([x, *own, na_rm])  # type: ignore[attr-defined]
    return Transform(learn, lambda state, *_: state["value"])


def _quantile(values: Array, probs: Any = (0, 0.25, 0.5, 0.75, 1), names: bool = False) -> Any:
    return np.quantile(values, floats(probs))


def _extreme(pick: Callable[[Any], Any]) -> Transform:
    def statistic(values: Array, *others: Any) -> Any:
        return pick([pick(values), *(pick(observed(x) if is_column(x) else floats(x)) for x in others)])

    return _summary(statistic)


TRANSFORMS: dict[str, Transform] = {
    "scale": Transform(
        _learn_scale, _apply_scaling, lambda given: given["center"] is not True and given["scale"] is not True
    ),
    "center": Transform(lambda x: _learn_scale(x, scale=False), _apply_scaling),
    "standardize": Transform(_learn_standardize, _apply_scaling),
    "poly": Transform(_learn_poly, _apply_poly, lambda given: bool(given["raw"])),
    "mean": _summary(lambda values: values.mean()),
    "median": _summary(lambda values: np.median(values)),
    "sd": _summary(lambda values: values.std(ddof=1) if values.size > 1 else np.nan),
    "var": _summary(lambda values: values.var(ddof=1) if values.size > 1 else np.nan),
    "sum": _summary(lambda values: values.sum()),
    "min": _extreme(np.min),
    "max": _extreme(np.max),
    "range": _summary(lambda values: np.array([values.min(), values.max()])),
    "quantile": _summary(_quantile),
    "IQR": _summary(lambda values: np.ptp(np.quantile(values, [0.25, 0.75]))),
}
