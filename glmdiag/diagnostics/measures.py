"""Measures of how far a reweighted fit lies from the full fit. Means are over the active cases."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, cast

import numpy as np

from glmdiag._checks import one_of
from glmdiag._typing import Array, IntArray
from glmdiag._work import pieces_of
from glmdiag.diagnostics.losses import MARGIN_LOSSES, MarginLoss
from glmdiag.diagnostics.quadrature import integrate, pieces
from glmdiag.errors import GlmdiagError
from glmdiag.numerics.classifier import Classifier, SummedOverRivals, classifier_of
from glmdiag.numerics.row_sums import KinkedSums, RowFunction, RowSums, SmoothSums
from glmdiag.protocol import (
    CaseLoss,
    Cook,
    KinkedPaths,
    Likelihood,
    LinearShifts,
    Model,
    Paths,
    PiecewisePaths,
    Predictor,
    Shifts,
    Status,
    required,
)

_NUMBERS_AT_ONCE = 1 << 17
_ROUNDING_FLOOR = 1e-26  # the square of a change that is only rounding
_LABEL_TOLERANCE = 1e-4
_MAX_GRID = 2048

_ALL = slice(None)

Cases = IntArray | slice
SumsMaker = Callable[[LinearShifts], RowSums | None]
LossChoice = str | Callable[[Array], Array] | None


@dataclass(frozen=True)
class Measure(ABC):
    model: Model
    name: ClassVar[str]
    title: ClassVar[str]

    def of(self, shifts: Shifts) -> Array:
        """The measure for each fit; NaN where the fit does not exist."""
        with np.errstate(all="ignore"):
            values = self._of(shifts)
        return np.where((shifts.status == Status.OK) & np.isfinite(values), values, np.nan)

    @abstractmethod
    def _of(self, shifts: Shifts) -> Array: ...

    def curvature(self, slopes: Shifts) -> Array:
        """The second derivative in omega at 1. This default is right for a quadratic form."""
        return 2 * self.of(slopes)

    def area(self, paths: Paths, cases: IntArray) -> Array:
        """The integral over omega in [0, 1] along each case's path."""
        if isinstance(paths, KinkedPaths):
            return self._area_by_pieces(paths, cases)
        return integrate(
            lambda which, omega: self.of(paths.at(cases[which], omega)), len(cases), _ROUNDING_FLOOR
        )

    def _area_by_pieces(self, paths: KinkedPaths, cases: IntArray) -> Array:
        def along(which: IntArray, x: Array) -> Array:
            parts = np.array_split(np.arange(len(which)), -(-len(which) // paths.batch_size))
            asked, omega = cases[owner[which]], low[which] + x * width[which]
            return np.concatenate([self.of(paths.at(asked[part], omega[part])) for part in parts])

        owner, low, width = pieces(*paths.kinks(cases), len(cases))
        return np.bincount(owner, width * integrate(along, len(owner), _ROUNDING_FLOOR), len(cases))


@dataclass(frozen=True)
class CooksDistance(Measure):
    cook: Cook
    name, title = "cook", "Cook's distance"

    def _of(self, shifts: Shifts) -> Array:
        return self.cook.distance(shifts)


@dataclass(frozen=True)
class Displacement(Measure):
    likelihood: Likelihood
    name, title = "likelihood", "Likelihood displacement"

    def _of(self, shifts: Shifts) -> Array:
        return self.likelihood.displacement(shifts)

    def curvature(self, slopes: Shifts) -> Array:
        return self.likelihood.curvature(slopes)


class MarginDifference(Measure):
    name, title = "margin", "Margin difference"

    def _of(self, shifts: Shifts) -> Array:
        return shifts.mean_square()

    def area(self, paths: Paths, cases: IntArray) -> Array:
        return (
            paths.mean_square_area(cases) if isinstance(paths, PiecewisePaths) else super().area(paths, cases)
        )


@dataclass(frozen=True)
class CaseByCase(Measure):
    """A measure that needs every case's score."""

    predictor: Predictor
    _sums: dict[str, RowSums | None] = field(default_factory=dict, kw_only=True, repr=False, compare=False)

    @abstractmethod
    def _by_case(self, changes: Array, cases: Cases = _ALL) -> Array:
        """What is averaged, for each row of changes of those cases' scores."""

    @abstractmethod
    def _segment_means(self, before: Array, after: Array, cases: Cases) -> Array:
        """The measure's mean along each straight line from a row of `before` to that of `after`."""

    @abstractmethod
    def _sums_of(self, shifts: LinearShifts) -> RowSums | None:
        """Of `_by_case`; None if nothing is known of its shape."""

    def _of(self, shifts: Shifts) -> Array:
        return self._means(self._by_case, shifts, self._sums_of)

    def _means(self, function: RowFunction, shifts: Shifts, make: SumsMaker) -> Array:
        if sums := self._shared(make, shifts):
            return sums(cast(LinearShifts, shifts).moves) / self._count
        parts = pieces_of(len(shifts.status), _NUMBERS_AT_ONCE // self.predictor.scores.size)
        return np.concatenate([self._mean(function(shifts.scores(part), _ALL)) for part in parts])

    def _shared(self, make: SumsMaker, shifts: Shifts) -> RowSums | None:
        if not isinstance(shifts, LinearShifts):
            return None
        if make.__name__ not in self._sums:
            self._sums[make.__name__] = make(shifts)
        return sums if (sums := self._sums[make.__name__]) and sums.pays else None

    @property
    def _least(self) -> Array:
        """See `RowSums.least`."""
        scores = np.nan_to_num(self.predictor.scores, posinf=0.0, neginf=0.0)
        sizes = np.abs(scores).reshape(len(scores), -1).max(axis=1)
        return 3e-6 * (sizes + sizes.mean())

    @cached_property
    def _count(self) -> int:
        return int(np.count_nonzero(self.model.active))

    def _mean(self, values: Array, cases: Cases = _ALL) -> Array:
        """Over all the active cases, of which those not among `cases` count as 0."""
        active = self.model.active[cases]
        return (values if active.all() else values[..., active]).sum(axis=-1) / self._count

    def _area_between(self, omega: Array, shifts: Shifts, knots: slice) -> float:
        """The integral along one piecewise linear path. A jump has no width, so it adds nothing."""
        widths, area = -np.diff(omega), 0.0
        sums = self._shared(self._sums_of, shifts)
        if (
            isinstance(sums, KinkedSums)
            and np.isfinite(moves := cast(LinearShifts, shifts).moves[knots]).all()
        ):
            cases, changes, products = sums.split(moves)
            squares = products.diagonal()
            area = widths @ (squares[:-1] + products.diagonal(1) + squares[1:]) / (3 * self._count)
        else:
            cases, changes = _ALL, shifts.scores(knots)  # type: ignore[assignment]
        wide = np.flatnonzero(widths > 0)
        with np.errstate(all="ignore"):
            for piece in (
                pieces_of(len(wide), 8 * _NUMBERS_AT_ONCE // changes[0].size) if changes.size else ()
            ):
                part = wide[piece]
                area += widths[part] @ self._segment_means(changes[part], changes[part + 1], cases)
        return float(area) if len(wide) and np.isfinite(changes).all() and np.isfinite(area) else np.nan

    def _piecewise_area(self, paths: PiecewisePaths, cases: IntArray) -> Array:
        knots = paths.knots(cases)
        own = map(slice, knots.start[:-1], knots.start[1:])
        return np.array([self._area_between(knots.omega[part], knots.shifts, part) for part in own])


@dataclass(frozen=True)
class LossDifference(CaseByCase):
    loss: CaseLoss
    from_user: bool = False
    name, title = "loss", "Loss difference"

    @cached_property
    def _full(self) -> Array:
        return self.loss.value(self.predictor.scores, self.loss.y)

    def _sums_of(self, shifts: LinearShifts) -> RowSums | None:
        if self.from_user:
            return None
        rows = shifts.design(), self.model.active, self._by_case, self._least
        return KinkedSums(*rows, self._slopes_within) if self.loss.piecewise_linear else SmoothSums(*rows)

    def _sums_of_rates(self, shifts: LinearShifts) -> RowSums:
        return KinkedSums(
            shifts.design(), self.model.active, self._squared_rates, self._least, self._slopes_at_fit
        )

    def _slopes_within(self, reach: Array) -> Array:
        """The loss is convex, so it is linear wherever its slopes at both ends agree."""
        low, high = (
            self.loss.slope(self.predictor.scores + side * reach, self.loss.y, np.full(reach.shape, side))
            for side in (-1.0, 1.0)
        )
        return np.where(np.abs(high - low) <= 1e-9 * np.abs(low), low, np.nan)

    def _slopes_at_fit(self, reach: Array) -> Array:
        return self._slopes_within(np.zeros(reach.shape))

    def _differences(self, changes: Array, cases: Cases = _ALL) -> Array:
        scores = np.asfortranarray(self.predictor.scores[cases]) + changes
        return self.loss.value(scores, self.loss.y[cases]) - self._full[cases]

    def _by_case(self, changes: Array, cases: Cases = _ALL) -> Array:
        return self._differences(changes, cases) ** 2

    def _squared_rates(self, rates: Array, cases: Cases) -> Array:
        scores = np.broadcast_to(self.predictor.scores[cases], rates.shape)
        by_score = self.loss.slope(scores, self.loss.y[cases], -rates) * rates
        return by_score.reshape(*rates.shape[:2], -1).sum(axis=2) ** 2

    def curvature(self, slopes: Shifts) -> Array:
        with np.errstate(all="ignore"):
            return 2 * self._means(self._squared_rates, slopes, self._sums_of_rates)

    def area(self, paths: Paths, cases: IntArray) -> Array:
        return (
            self._piecewise_area(paths, cases)
            if isinstance(paths, PiecewisePaths)
            else super().area(paths, cases)
        )

    def _segment_means(self, before: Array, after: Array, cases: Cases) -> Array:
        def along(which: IntArray, x: Array) -> Array:
            return self._mean(
                self._by_case(before[which] + (x * (after[which] - before[which]).T).T, cases), cases
            )

        u, v = self._differences(before, cases), self._differences(after, cases)
        # A convex loss that is linear at the midpoint is linear throughout, and its square has a closed form.
        if self.loss.piecewise_linear and np.allclose(
            self._differences((before + after) / 2, cases), (u + v) / 2, rtol=0, atol=1e-9
        ):
            return self._mean(u * u + u * v + v * v, cases) / 3
        return integrate(along, len(before), _ROUNDING_FLOOR)


@dataclass(frozen=True)
class Classification(CaseByCase):
    classifier: Classifier
    name, title = "classification", "Classification discrepancy"

    @cached_property
    def _lead(self) -> Array:
        return self.predictor.scores - self.predictor.threshold

    @cached_property
    def _predicted(self) -> IntArray:
        return self.classifier.predicted(self.predictor.scores)

    def _by_case(self, changes: Array, cases: Cases = _ALL) -> Array:
        if self.classifier.binary:
            return (self._lead[cases] + changes > 0) != (self._lead[cases] > 0)
        return self.classifier.predicted(self.predictor.scores[cases] + changes) != self._predicted[cases]

    def _sums_of(self, shifts: LinearShifts) -> RowSums:
        return KinkedSums(shifts.design(), self.model.active, self._by_case, self._least, self._slopes_within)

    def _slopes_within(self, reach: Array) -> Array:
        return np.where(np.abs(self._lead) <= reach, np.nan, 0.0)

    def curvature(self, slopes: Shifts) -> Array:
        return np.zeros(len(slopes.status))

    def _segment_means(self, before: Array, after: Array, cases: Cases) -> Array:
        """A label can change only where one of the case's scores crosses its threshold."""
        classifier, shares, lead = (
            self.classifier,
            self._by_case(before, cases).astype(float),
            self._lead[cases],
        )
        crosses = (lead + before > 0) != (lead + after > 0)
        lines = np.nonzero(classifier.by_pair(crosses).any(axis=-1))
        own, start, rise = lines[1], before[lines], after[lines] - before[lines]
        at = np.sort(classifier.by_pair(np.where(crosses[lines], -(lead[own] + start) / rise, 1.0)))
        at = at[:, : np.count_nonzero(at < 1, axis=1).max(initial=0)]
        scores, predicted = self.predictor.scores[cases][own], self._predicted[cases][own]
        shares[lines] = 0.0
        for low, high in pairwise([np.zeros(len(at)), *at.T, np.ones(len(at))]):
            middle = scores + start + ((low + high) / 2 * rise.T).T
            shares[lines] += (high - low) * (classifier.predicted(middle) != predicted)
        return self._mean(shares, cases)

    def area(self, paths: Paths, cases: IntArray) -> Array:
        """Quadrature cannot follow a step function, so a smooth path is replaced by ever finer polygons."""
        if isinstance(paths, PiecewisePaths):
            return self._piecewise_area(paths, cases)
        areas, left, size = np.full(len(cases), np.nan), np.arange(len(cases)), 8
        while size <= _MAX_GRID and len(left):
            omega = np.maximum(np.linspace(1, 0, size + 1) ** 2, 1e-12)  # the fit at 0 need not exist
            for part in pieces_of(len(left), paths.batch_size // len(omega)):
                shifts = paths.at(np.repeat(cases[left[part]], len(omega)), np.tile(omega, len(left[part])))
                for j, path in enumerate(left[part]):
                    areas[path] = self._polygon_area(omega, shifts, j * len(omega))
            left, size = left[np.isnan(areas[left])], 4 * size
        return areas

    def _polygon_area(self, omega: Array, shifts: Shifts, first: int) -> float:
        """NaN unless half of the corners give nearly the same."""
        fine = self._area_between(omega, shifts, slice(first, first + len(omega)))
        coarse = fine and self._area_between(omega[::2], shifts, slice(first, first + len(omega), 2))
        return (
            fine if abs(fine - coarse) <= _LABEL_TOLERANCE * (fine + 1 / len(self.model.active)) else np.nan
        )


def choose_measure(model: Model, measure: str | None, loss: LossChoice) -> Measure:
    """The measure that the caller's `measure` and `loss` name, or the model's default."""
    if measure is None:
        measure = "loss" if loss is not None else model.default_measure or "cook"
    what = (
        f"measure={one_of('measure', measure, ('cook', 'likelihood', 'margin', 'loss', 'classification'))!r}"
    )
    if loss is not None and measure != "loss":
        raise GlmdiagError(f"loss= belongs to measure='loss', not to {what}. Leave one of them out.")
    advice = f"Use measure={model.default_measure!r}." if model.default_measure else "Use influence().dfbeta."
    if measure == "cook":
        return CooksDistance(model, required(model.cook, "Cook's distance", "cook", advice))
    if measure == "likelihood":
        return Displacement(model, required(model.likelihood, what, "likelihood", advice))
    predictor = required(model.predictor, what, "predictor", advice)
    if measure == "margin":
        return MarginDifference(model)
    if measure == "loss" and loss is None:
        return LossDifference(model, predictor, required(model.loss, what, "loss", advice))
    if loss is not None and not callable(loss):
        one_of("loss", loss, (*MARGIN_LOSSES, "zero_one"))
    advice = "Use measure='margin', or measure='loss' for the model's own loss."
    classifier = required(
        classifier_of(model), what if loss is None else "A loss of the margin", "classes", advice
    )
    if loss is None or loss == "zero_one":
        return Classification(model, predictor, classifier)  # a 0-1 loss changes exactly when the label does
    functions = (loss,) if callable(loss) else MARGIN_LOSSES[loss]
    binary = MarginLoss(2.0 * classifier.classes - 1, loss == "hinge", *functions)
    return LossDifference(
        model,
        predictor,
        binary if classifier.binary else SummedOverRivals(classifier.classes, binary),
        callable(loss),
    )
