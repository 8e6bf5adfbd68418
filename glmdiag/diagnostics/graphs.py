"""Case influence graphs: a measure as a function of one case's weight, with its area and its curvature."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.batches import Answers, per_case
from glmdiag.diagnostics.deletion import read
from glmdiag.diagnostics.measures import Measure
from glmdiag.protocol import Paths, PiecewisePaths

_DRAWN_POINTS = 41


@dataclass(frozen=True, eq=False)
class Graphs:
    measure: Measure
    cases: IntArray
    work: Work

    @cached_property
    def _paths(self) -> Paths:
        return self.measure.model.paths(8 * len(self.cases))  # an integral takes several fits per case

    def at(self, omega: float) -> Answers:
        """The status of each case's fit at omega, and the measure there."""
        return per_case(
            self._paths, self.cases, partial(_values, self.measure, omega), self.work, "Reweighting"
        )

    def areas(self) -> Array:
        """Global influence."""
        return per_case(self._paths, self.cases, partial(_areas, self.measure), self.work, "Integrating")[0]

    def curvatures(self) -> Array:
        """Local influence; NaN where the path jumps at 1."""
        (values,) = per_case(
            self._paths, self.cases, partial(_curvatures, self.measure), self.work, "Differentiating"
        )
        return np.where(self.jumps[:, 0], np.nan, values)

    @cached_property
    def jumps(self) -> BoolArray:
        """(k, 2): whether each path jumps at omega = 1, and whether it jumps anywhere."""
        if not isinstance(self._paths, PiecewisePaths):
            return np.zeros((len(self.cases), 2), bool)
        return per_case(self._paths, self.cases, _jumps, self.work, "Finding jumps")[0]

    def curve(self, case: int) -> tuple[Array, Array]:
        """Enough points of one graph to draw it, omega falling."""
        omega = np.linspace(1, 0, _DRAWN_POINTS)
        if self._paths.representatives(np.array([case]))[0] < 0:
            return omega, np.zeros(len(omega))
        if isinstance(self._paths, PiecewisePaths):
            corners = self._paths.knots(np.array([case])).omega
            jumps = corners[1:][np.diff(corners) == 0]
            omega = np.unique(np.clip(np.r_[omega, corners, jumps - 1e-9, jumps + 1e-9], 0, 1))[::-1]
        return omega, self.measure.of(self._paths.at(np.full(len(omega), case), omega.copy()))


def _values(measure: Measure, omega: float, paths: Paths, cases: IntArray) -> Answers:
    return read([measure.of], paths.at(cases, np.full(len(cases), omega)))


def _areas(measure: Measure, paths: Paths, cases: IntArray) -> Answers:
    return (measure.area(paths, cases),)


def _curvatures(measure: Measure, paths: Paths, cases: IntArray) -> Answers:
    return (measure.curvature(paths.slopes(cases)),)


def _jumps(paths: Paths, cases: IntArray) -> Answers:
    assert isinstance(paths, PiecewisePaths)
    return (paths.jumps(cases),)
