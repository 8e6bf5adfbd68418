"""One case's whole path, with its duals and events."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from glmdiag._checks import number
from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.models.svm.core.route import KNOTS
from glmdiag.protocol import Status

if TYPE_CHECKING:
    from glmdiag.models.svm.core.model import SvmModel

_SET_NAMES = {-1: "left", 0: "elbow", 1: "right"}
_SAME_OMEGA = 1e-12  # relative; an omega this near a jump is at it


class SvmPath:
    """The fit as the weight of `case` is multiplied by omega, from 1 down to 0.

    It is linear between its `breakpoints`. One is repeated where the intercept jumps; at that very omega
    the intercept is the midpoint of its interval, as in a fit. If `status` is NOT_CONVERGED, every value is
    NaN. CLASS_LOST says that deleting the case empties its class: the path still exists, and ends with the
    finite end of the intercept's range.
    """

    def __init__(self, model: "SvmModel", case: int) -> None:
        self.model, self.case = model, case
        trace = model.paths(1).trace(KNOTS, np.array([case]), duals=True)
        self._shift, self._theta = trace.shift.copy(), trace.theta + model.solution.point.theta
        self.breakpoints: Array = trace.omega.copy()
        self.has_jump = bool(trace.walks["jumps"][0])
        alone = model.active[case] and np.count_nonzero(model.active & (model.y == model.y[case])) == 1
        self.status = Status.CLASS_LOST if alone else Status.OK
        if not trace.certified[0]:
            self.status, self.breakpoints, self.has_jump = Status.NOT_CONVERGED, np.array([1.0, 0.0]), False
            self._shift, self._theta = self._shift[[0, 0]], self._theta[[0, 0]]

    def _interpolate(self, values: Array, omega: float) -> Array:
        omega, knots = number("omega", omega, 0.0, 1.0), self.breakpoints
        if omega in (0.0, 1.0):
            return values[0 if omega else -1]
        here = np.flatnonzero(np.abs(knots - omega) <= _SAME_OMEGA * omega)
        if len(here) and knots[here[0]] < 1:
            return (values[here[0]] + values[here[-1]]) / 2
        after = np.count_nonzero(knots > omega)
        part = (omega - knots[after]) / (knots[after - 1] - knots[after])
        return values[after] + part * (values[after - 1] - values[after])

    def _scores(self, shift: Array) -> Array:
        space = self.model.space
        change = shift[0] + space.geometry(self.model.lam).rows @ shift[1:] if space.linear else shift[1:]
        return self.model.scores + change[space.row_of]

    def _weights(self, omega: float) -> Array:
        weights = self.model.weights * self.model.case_weights
        weights[self.case] *= omega
        return weights

    def scores(self, omega: float) -> Array:
        """(n,) the decision values of the cases."""
        return self._scores(self._interpolate(self._shift, omega))

    def dual(self, omega: float) -> Array:
        """(n,) the duals theta. Equal cases share theirs in proportion to their weights."""
        return self.model.space.per_case(self._interpolate(self._theta, omega), self._weights(omega))

    def coef(self, omega: float) -> Array:
        """The coefficients, laid out as the model's."""
        model, shift = self.model, self._interpolate(self._shift, omega)
        if model.space.linear:
            return model.coef + model.space.in_data_units(shift)
        return np.r_[model.intercept + shift[0], model.y * self.dual(omega) / model.lam]

    def intercept(self, omega: float) -> float:
        """The intercept, in the data's units."""
        return float(self.coef(omega)[0])

    def decision(self, X_new: Array, omega: float) -> Array:
        """The decision values of new rows of the model matrix."""
        return self.model.space.decision(np.asarray(X_new, float), self.coef(omega), self.scores(omega))

    @cached_property
    def events(self) -> list[tuple[float, int, str, str]]:
        """``(omega, case, from_set, to_set)`` for each move between "left", "elbow" and "right".

        Sets go by the margin: below 1, at 1 or above it. The last events lead to the sets at omega = 0.
        """
        if self.status == Status.NOT_CONVERGED:
            return []
        model, knots, shift = self.model, self.breakpoints, self._shift
        stages = [(knots[i], (shift[i] + shift[i + 1]) / 2) for i in np.flatnonzero(np.diff(knots))]
        events, before = [], model.sets
        for omega, middle in [*stages, (0.0, shift[-1])]:
            after = model.sets_at(self._scores(middle))
            for case in np.flatnonzero((after != before) & model.active):
                events.append((float(omega), int(case), _SET_NAMES[before[case]], _SET_NAMES[after[case]]))
            before = after
        return events

    def at_knot(self, knot: int) -> tuple[Array, Array, Array, Array]:
        """The weights, duals and scores of the cases at a breakpoint, and beta in the solver's units."""
        model, weights = self.model, self._weights(self.breakpoints[knot])
        coef = model.solution.point.coef
        beta = (coef + self._shift[knot, : len(coef)])[1:]
        return (
            weights,
            model.space.per_case(self._theta[knot], weights),
            self._scores(self._shift[knot]),
            beta,
        )

    def verify(self, work: Work | None = None) -> dict[str, Array]:
        """Solve the problem afresh with cvxpy at every breakpoint; see `verify_path`."""
        from glmdiag.models.svm.core.verify import verify_path

        return verify_path(self, work or Work())
