"""One case's whole path, with its duals and events."""

from functools import cached_property, partial

import numpy as np

from glmdiag._checks import number
from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.numerics.active_set.path_state import KNOTS
from glmdiag.numerics.active_set.paths import HingePaths
from glmdiag.numerics.active_set.verify import verify_knots
from glmdiag.protocol import Status

_SAME_OMEGA = 1e-12  # relative; an omega this near a jump is at it


class HingePath:
    """The fit as the weight of `case` is multiplied by omega, from 1 down to 0.

    It is linear between its `breakpoints`. One is repeated where the intercept jumps; at that very omega
    the intercept is the midpoint of its interval, as in a fit. If `status` is NOT_CONVERGED, every value is
    NaN. Any other status is that of the fit without the case. With CLASS_LOST the path still exists, and ends
    with the finite end of the intercept's range. `model` is the record of the fit at omega = 1.
    """

    _penalised = True

    def __init__(self, paths: HingePaths, case: int) -> None:
        self.model, self.case, cases = paths.fit, case, np.array([case])
        self._data, self._problem = paths.fit.data, paths.fit.solution.problem
        batch = paths.follow(KNOTS, cases, duals=True)
        self._shift, self._dual = batch.shift.copy(), batch.dual + paths.fit.solution.iterate.dual
        self.breakpoints: Array = batch.omega.copy()
        self.has_jump = bool(batch.states["jumps"][0])
        self.status = Status(paths.status(batch.certified, cases, 0.0)[0])
        if self.status == Status.NOT_CONVERGED:
            self.breakpoints, self.has_jump = np.array([1.0, 0.0]), False
            self._shift, self._dual = self._shift[[0, 0]], self._dual[[0, 0]]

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
        change = shift[0] + self._problem.rows @ shift[1:] if self._data.linear else shift[1:]
        return self.model.scores + self._data.per_case(change)

    def _weights(self, omega: float) -> Array:
        weights = self.model.weights.copy()
        weights[self.case] *= omega
        return weights

    def scores(self, omega: float) -> Array:
        """(n,) the decision values of the cases."""
        return self._scores(self._interpolate(self._shift, omega))

    def dual(self, omega: float) -> Array:
        """(n,) the duals, as `HingeModel.dual`. Equal cases share theirs in proportion to their weights."""
        return self._data.split_dual(self._interpolate(self._dual, omega), self._weights(omega))

    def coef(self, omega: float) -> Array:
        """The coefficients, laid out as the model's."""
        model, shift = self.model, self._interpolate(self._shift, omega)
        if self._data.linear:
            return model.coef + self._data.in_data_units(shift)
        return np.r_[model.coef[0] + shift[0], self._data.y * self.dual(omega) / self._problem.lam]

    def intercept(self, omega: float) -> float:
        """The intercept, in the data's units."""
        return float(self.coef(omega)[0])

    def decision(self, X_new: Array, omega: float) -> Array:
        """The decision values of new rows of the model matrix."""
        return self._data.decision(np.asarray(X_new, float), self.coef(omega), self.scores(omega))

    @cached_property
    def events(self) -> list[tuple[float, int, int, int]]:
        """``(omega, case, from_set, to_set)`` for each move between `Hinges.sets`.

        The last events lead to the sets at omega = 0.
        """
        if self.status == Status.NOT_CONVERGED:
            return []
        model, knots, shift = self.model, self.breakpoints, self._shift
        sets = partial(self._data.hinges.sets, threshold=model.threshold)
        stages = [(knots[i], (shift[i] + shift[i + 1]) / 2) for i in np.flatnonzero(np.diff(knots))]
        events, before = [], sets(model.scores)
        for omega, middle in [*stages, (0.0, shift[-1])]:
            after = sets(self._scores(middle))
            for case in np.flatnonzero((after != before) & model.active):
                events.append((float(omega), int(case), int(before[case]), int(after[case])))
            before = after
        return events

    def at_knot(self, knot: int) -> tuple[Array, Array, Array, Array]:
        """The weights, duals and scores of the cases at a breakpoint, and beta in the solver's units."""
        weights, shift = self._weights(self.breakpoints[knot]), self._shift[knot]
        coef = self.model.solution.iterate.coef
        beta = (coef + shift[: len(coef)])[1:]
        return weights, self._data.split_dual(self._dual[knot], weights), self._scores(shift), beta

    def verify(self, work: Work | None = None) -> dict[str, Array]:
        """Solve the problem afresh with cvxpy at every breakpoint; see `verify_knots`."""
        return verify_knots(self.model, self.breakpoints, self.at_knot, work or Work(), self._penalised)
