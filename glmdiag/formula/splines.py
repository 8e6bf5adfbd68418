"""Spline bases: R's bs and ns, and patsy's cr, cc and te."""

from collections.abc import Callable
from math import factorial
from typing import Any

import numpy as np

from glmdiag._keys import State
from glmdiag._typing import Array
from glmdiag.errors import DataError
from glmdiag.formula.columns import Numbers
from glmdiag.formula.operators import floats
from glmdiag.formula.transforms import Transform, observed, rowwise, whole


def _knots(values: Array, count: int | None, knots: Any, boundary: Any, degree: int) -> Array:
    """The whole knot sequence. Unless given, `count` inner knots go at quantiles of the values in range."""
    ends = np.array([values.min(), values.max()]) if boundary is None else np.sort(floats(boundary).ravel())
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise DataError("a spline needs two different boundary knots, and so a column that varies.")
    if knots is not None:
        inner = np.sort(floats(knots).ravel())
        if not ((ends[0] <= inner) & (inner <= ends[1])).all():
            raise DataError(f"the knots must lie between the boundary knots, {ends[0]:g} and {ends[1]:g}.")
    else:
        inside = values[(ends[0] <= values) & (values <= ends[1])]
        inner = _off_the_ends(np.quantile(inside, np.linspace(0, 1, (count or 0) + 2)[1:-1]), ends)
    return np.concatenate([np.repeat(ends[0], degree + 1), inner, np.repeat(ends[1], degree + 1)])


def _bounds(values: Array, lower: Any, upper: Any) -> list[Any]:
    return [values.min() if lower is None else lower, values.max() if upper is None else upper]


def _off_the_ends(inner: Array, ends: Array) -> Array:
    """As R does, move a quantile that ties with a boundary an eighth of the way to the next knot."""
    for end, nearest in zip(ends, (np.min, np.max), strict=True):
        tied = inner == end
        if tied.any() and tied.all():
            raise DataError(f"every knot falls on the boundary value {end:g}. Give knots= yourself.")
        if tied.any():
            inner[tied] += (nearest(inner[~tied]) - end) / 8
    return inner


def _b_splines(knots: Array, degree: int) -> Any:
    from scipy.interpolate import BSpline

    return BSpline(knots, np.eye(len(knots) - degree - 1), degree)


def _learn_bs(
    x: Any,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: bool = False,
    Boundary_knots: Any = None,
    *,
    include_intercept: bool = False,
    lower_bound: Any = None,
    upper_bound: Any = None,
) -> State:
    """The last three arguments are patsy's names for the two before them."""
    values, degree = observed(x), whole("degree", degree, 0, 20)
    intercept = bool(intercept or include_intercept)
    if lower_bound is not None or upper_bound is not None:
        Boundary_knots = _bounds(values, lower_bound, upper_bound)
    count = None if df is None else whole("df", df, max(degree + intercept, 1)) - degree - intercept
    sequence = _knots(values, count, knots, Boundary_knots, degree)
    mix = np.eye(len(sequence) - degree - 1)[:, 0 if intercept else 1 :]
    return {"knots": sequence, "degree": degree, "beyond": degree, "mix": mix}


def _learn_ns(
    x: Any, df: Any = None, knots: Any = None, intercept: bool = False, Boundary_knots: Any = None
) -> State:
    intercept = bool(intercept)
    count = None if df is None else whole("df", df, 1 + intercept) - 1 - intercept
    sequence = _knots(observed(x), count, knots, Boundary_knots, 3)
    kept = np.eye(len(sequence) - 4)[:, 0 if intercept else 1 :]
    # Natural splines have no curvature at the boundary. Householder's QR gives the null space that R gets.
    curvature = _b_splines(sequence, 3)(sequence[[0, -1]], nu=2) @ kept
    null_space = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    return {"knots": sequence, "degree": 3, "beyond": 1, "mix": kept @ null_space}


def _knots_are_given(given: State) -> bool:
    ends = given.get("lower_bound") is not None and given.get("upper_bound") is not None
    return (ends or given["Boundary_knots"] is not None) and (
        given["knots"] is not None or given["df"] is None
    )


def _apply_spline(state: State, x: Any) -> Numbers:
    """Outside the boundary knots the basis goes on as a polynomial of degree `beyond`."""
    knots, mix = state["knots"], state["mix"]
    splines = _b_splines(knots, state["degree"])

    def basis(values: Array) -> Array:
        inside = np.clip(values, knots[0], knots[-1])
        result = splines(inside)
        outside = np.flatnonzero(values != inside)
        for order in range(1, state["beyond"] + 1):
            step = (values[outside] - inside[outside]) ** order / factorial(order)
            result[outside] += step[:, None] * splines(inside[outside], nu=order)
        return result @ mix

    return rowwise(x, mix.shape[1], basis)


def _patsy_cubic(name: str) -> Transform:
    """cr or cc. The knots are placed as patsy places them, and given to it through its public arguments."""

    def learn(
        x: Any,
        df: Any = None,
        knots: Any = None,
        lower_bound: Any = None,
        upper_bound: Any = None,
        constraints: Any = None,
    ) -> State:
        import patsy

        spline, values = getattr(patsy, name), observed(x)
        low, high = _bounds(values, lower_bound, upper_bound)
        if knots is None:
            lost = 0 if constraints is None else len(np.atleast_2d(constraints))
            count = whole("df", df, 1 if lost or name == "cc" else 2) + lost + (name == "cc")
            inside = np.unique(values[(low <= values) & (values <= high)])
            knots = np.percentile(inside, np.linspace(0, 100, count)[1:-1])
        constraints = _constraints(constraints, lambda: spline(values, None, knots, low, high))
        spline(values[:1], df, knots, low, high, constraints)  # for its checks of the arguments
        return {"knots": np.r_[low, np.unique(knots), high].astype(np.float64), "constraints": constraints}

    def apply(state: State, x: Any) -> Numbers:
        import patsy

        knots = state["knots"]

        def basis(values: Array) -> Array:
            return getattr(patsy, name)(values, None, knots[1:-1], knots[0], knots[-1], state["constraints"])

        return rowwise(x, basis(knots).shape[1], basis)

    return Transform(learn, apply)


def _tensor_product(bases: tuple[Any, ...]) -> Array:
    import patsy

    return patsy.te(*map(floats, bases))


def _constraints(constraints: Any, basis: Callable[[], Array]) -> Array | None:
    """patsy's constraints as rows of a matrix; "center" is the mean of the basis."""
    if isinstance(constraints, str) and constraints == "center":
        values = basis()
        constraints = values[np.isfinite(values).all(axis=1)].mean(axis=0)
    return None if constraints is None else np.atleast_2d(floats(constraints))


def _learn_te(*bases: Any, constraints: Any = None) -> State:
    if (constraints := _constraints(constraints, lambda: _tensor_product(bases))) is None:
        return {"mix": None}
    return {"mix": np.linalg.qr(constraints.T, mode="complete").Q[:, len(constraints) :]}


def _apply_te(state: State, *bases: Any) -> Numbers:
    product = _tensor_product(bases)
    return Numbers(product if state["mix"] is None else product @ state["mix"])


SPLINES: dict[str, Transform] = {
    "bs": Transform(_learn_bs, _apply_spline, _knots_are_given),
    "ns": Transform(_learn_ns, _apply_spline, _knots_are_given),
    "cr": _patsy_cubic("cr"),
    "cc": _patsy_cubic("cc"),
    "te": Transform(_learn_te, _apply_te),
}
