"""Learning numeric transforms from a summary of a column that adds up across partitions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from glmdiag._keys import State
from glmdiag._typing import Array
from glmdiag.errors import DataError
from glmdiag.formula.columns import Numbers
from glmdiag.formula.functions import FUNCTIONS
from glmdiag.formula.operators import constant, floats
from glmdiag.formula.transforms import orthogonal_recurrence


class NeedsEveryValue(Exception):
    """With these arguments the transform depends on quantiles, which no summary gives exactly."""


@dataclass(frozen=True)
class Moments:
    """A column's finite values: their count, sum and ends, and a Gauss rule for their distribution.

    A rule of `size` nodes has the same moments as the values up to order ``2 size - 1``. That is all that
    a standard deviation or an orthogonal polynomial depends on, and it is stabler than sums of powers.
    """

    count: int
    total: float
    low: float
    high: float
    size: int
    nodes: Array
    weights: Array

    @classmethod
    def of(cls, values: Array, size: int) -> "Moments":
        values = values[np.isfinite(values)]
        ends = values.min(initial=np.inf), values.max(initial=-np.inf)
        return cls(len(values), values.sum(), *ends, size, *_gauss_rule(values, np.ones(len(values)), size))

    def __add__(self, other: "Moments") -> "Moments":
        rule = _gauss_rule(np.r_[self.nodes, other.nodes], np.r_[self.weights, other.weights], self.size)
        ends = min(self.low, other.low), max(self.high, other.high)
        return Moments(self.count + other.count, self.total + other.total, *ends, self.size, *rule)

    @property
    def mean(self) -> float:
        return self.total / self.count if self.high > self.low else self.low

    def squares(self, centre: Any = None) -> float:
        """The sum of squares about `centre`, by default the mean."""
        return float(self.weights @ (self.nodes - (self.mean if centre is None else centre)) ** 2)

    @property
    def variance(self) -> float:
        return self.squares() / (self.count - 1) if self.count > 1 else np.nan

    @property
    def span(self) -> Numbers:
        """A column with the same ends."""
        return Numbers(np.linspace(self.low, self.high, 101))


def _gauss_rule(values: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """By Golub and Welsch's method, unless the distinct values are few enough to keep."""
    values, which = np.unique(values, return_inverse=True)
    weights = np.bincount(which, weights, len(values))
    if len(values) <= size:
        return values, weights
    recurrence = orthogonal_recurrence(values, size, weights)
    jacobi = np.diag(recurrence["shifts"]) + np.diag(recurrence["norms"][1:-1], -1)
    nodes, vectors = np.linalg.eigh(jacobi)
    return nodes + recurrence["centre"], weights.sum() * vectors[0] ** 2


def rule_size(name: str, arguments: list[Any], options: State) -> int:
    """How many nodes the transform `name` needs."""
    given = (*arguments[-1:], options.get("degree")) if name == "poly" else ()
    degrees = [int(each) for each in given if isinstance(each, int | float | np.number) and 1 <= each <= 100]
    return max(degrees, default=1) + 1


def _learn_on(stand_in: Callable[[Moments], Numbers], name: str, *given: Any, **options: Any) -> State:
    """Learn as in memory, from a short column in place of each summary."""

    def replaced(value: Any) -> Any:
        return stand_in(value) if isinstance(value, Moments) else value

    return FUNCTIONS[name].learn(*map(replaced, given), **{k: replaced(v) for k, v in options.items()})


_from_ends = partial(_learn_on, lambda each: each.span)


def _scale(x: Moments, center: Any = True, scale: Any = True) -> State:
    centre = x.mean if center is True else center
    if scale is True and not isinstance(centre, Moments):
        scale = np.sqrt(x.squares(floats(centre)) / max(x.count - 1, 1))
    return _from_ends("scale", x, centre, scale)


def _standardize(x: Moments, center: bool = True, rescale: bool = True, ddof: int = 0) -> State:
    return _scale(x, bool(center), np.sqrt(np.divide(x.squares(), x.count - ddof)) if rescale else False)


def _poly(x: Moments, *more: Any, **options: Any) -> State:
    state = _learn_on(lambda each: Numbers(each.nodes), "poly", x, *more, **options)
    moments = [each for each in (x, *more) if isinstance(each, Moments)]
    if not options.get("raw"):
        state["recurrences"] = [orthogonal_recurrence(s.nodes, state["degree"], s.weights) for s in moments]
    return state


def _spline(name: str, x: Moments, df: Any = None, knots: Any = None, *more: Any, **options: Any) -> State:
    state = _from_ends(name, x, df, knots, *more, **options)
    if knots is None and len(state["knots"]) > 2 * (state["degree"] + 1):
        raise NeedsEveryValue
    return state


def _summary(statistic: Callable[[Moments], float]) -> Callable[..., State]:
    return lambda x, *, na_rm=True: {"value": constant(statistic(x))}


LEARNERS: dict[str, Callable[..., State]] = {
    "scale": _scale,
    "center": lambda x: _scale(x, scale=False),
    "standardize": _standardize,
    "poly": _poly,
    "mean": _summary(lambda x: x.mean),
    "sum": _summary(lambda x: x.total),
    "var": _summary(lambda x: x.variance),
    "sd": _summary(lambda x: np.sqrt(x.variance)),
    **{name: partial(_from_ends, name) for name in ("min", "max", "range", "cut")},
    **{name: partial(_spline, name) for name in ("bs", "ns")},
}


def learn_from_moments(name: str, arguments: list[Any], options: State) -> State:
    """The state of the transform `name`, whose columns have been replaced by their moments."""
    if any(isinstance(each, Moments) and not each.count for each in (*arguments, *options.values())):
        raise DataError("the column has no finite values.")
    return LEARNERS[name](*arguments, **options)
