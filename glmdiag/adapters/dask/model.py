"""A few rows of a fit to partitions, as a model of its own.

What concerns one row is inherited from the model in memory. What needs a sum over all the rows is a pass
over the partitions, so that exact deletions and refits of the rows at hand are those of the whole fit.
"""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.adapters.dask.cases import Cases
from glmdiag.adapters.dask.rows import PartitionRows, Source
from glmdiag.errors import UnsupportedError
from glmdiag.models.glm.core.chord import Chord
from glmdiag.models.glm.core.classical import Classical, FitTotals
from glmdiag.models.glm.core.covariance import Covariance
from glmdiag.models.glm.core.expansion import Expansion
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.losses import Loss
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.core.paths import GlmPaths, GlmShifts
from glmdiag.models.glm.core.sensitivity import VarianceSensitivity
from glmdiag.numerics.rows import Block, Rows, gram, squared_norms
from glmdiag.protocol import Shifts, Status

_NO_ROWS: IntArray = np.zeros(0, np.intp)


def source_of(fit: Inference) -> Source:
    assert isinstance(fit.problem.rows, PartitionRows)
    return fit.problem.rows.source


def refitted(covariance: Covariance, source: Source, nobs: float) -> Covariance:
    """The fit to the same rows at other case weights, which add up to `nobs`."""
    fit = covariance.fit
    problem = replace(fit.problem, rows=PartitionRows.of(source))
    other = replace(fit, problem=problem, estimate=problem.solve(fit.estimate))
    vars(other)["nobs"] = nobs
    return covariance.of(other)


def detached(covariance: Covariance, *, statistics: bool = True) -> Covariance:
    """A copy for the workers: no data, but every sum that scores, or also case statistics, will ask for."""
    fit = covariance.fit
    if statistics:
        _ = fit.df_resid, fit.totals
        if fit.estimate.status == Status.OK:
            _ = FitTotals.of(fit), fit.observed.inverse
    light = copy.deepcopy(covariance)
    vars(light.fit)["fits_perfectly"] = False  # it is for the client to warn
    return light


@dataclass(frozen=True, eq=False)
class PartModel(GlmModel):
    """Its cases are those of `cases`, in their order."""

    cases: Cases
    # By contrast. They are sums over all the rows, so each is made once and sent to the workers.
    variances: dict[bytes, float] = field(default_factory=dict)
    sensitivities: dict[bytes, tuple[VarianceSensitivity, Array]] = field(default_factory=dict)

    @property
    def data(self) -> Block:
        return self.cases.block

    @cached_property
    def block(self) -> Block:  # type: ignore[override]
        rows = replace(self.fit, problem=replace(self.fit.problem, rows=self.data)).rows
        assert isinstance(rows, Block)
        return rows

    @cached_property
    def classical(self) -> Classical:
        return Classical(FitTotals.of(self.fit), self.block)

    @cached_property
    def mean_gram(self) -> Array:
        products, count = self.fit.rows.reduce(_active_gram)
        return products / count

    @property
    def hessian(self) -> Any:  # type: ignore[override]
        raise UnsupportedError(
            "A fit to a Dask frame applies the inverse Hessian directly, and offers no solvers. Use on(h)."
        )

    @property
    def refit_cost(self) -> float:
        return 1e12  # several passes over the partitions: searches make as few refits as they can

    @property
    def is_quadratic(self) -> bool:
        return False  # or a search would take what it proves about these rows to hold for all

    def refit(self, cases: IntArray, weights: Array) -> Self:
        case = self.case_weights.copy()
        case[cases] = weights
        source = source_of(self.fit).reweighted(self.cases.positions[cases], weights)
        nobs = self.fit.nobs + float((case - self.case_weights) @ (self.data.prior > 0))
        return type(self)(refitted(self.covariance, source, nobs), replace(self.cases, case=case))

    def paths(self, count: int) -> "PartPaths":
        return PartPaths(self)

    def displacement(self, shifts: Shifts) -> Array:
        assert isinstance(shifts, GlmShifts)
        quadratic = self.displacement_curvature(shifts) / 2
        if self.fit.loss.quadratic:
            return quadratic
        rise = source_of(self.fit).reduce(partial(_beyond_quadratic, detached(self.covariance), shifts.beta))
        return quadratic + 2 * rise / self._positive_dispersion

    def variance(self, contrast: Array) -> float:
        if (key := contrast.tobytes()) not in self.variances:
            self.variances[key] = super().variance(contrast)
        return self.variances[key]

    def variance_derivatives(self, contrast: Array) -> tuple[Array, Array]:
        if (key := contrast.tobytes()) not in self.sensitivities:
            coordinates = self.fit.coordinates
            shared = VarianceSensitivity.of(self.covariance, coordinates.pull(contrast))
            gradient = self.fit.problem.rows.reduce(partial(_variance_gradient, shared, coordinates.block))
            self.sensitivities[key] = shared, gradient
        shared, gradient = self.sensitivities[key]
        return gradient, self.block.reduce(shared.by_row, split=False)[1]


def _active_gram(block: Block) -> tuple[Array, int]:
    active = block.weight > 0
    return gram(block.X, active.astype(float)), int(active.sum())


def _beyond_quadratic(covariance: Covariance, beta: Array, cases: Cases) -> Array:
    model = PartModel(covariance, cases)
    return np.concatenate([model._beyond_quadratic((model.block.X @ each)[None]) for each in beta])


def _variance_gradient(shared: VarianceSensitivity, to_working: Any, block: Block) -> Array:
    return shared.by_row(to_working(block))[0] @ block.X


@dataclass(frozen=True, eq=False)
class _SpreadExpansion(Expansion):
    """The rows at hand are the only ones that a fit can skip. All the others take one pass for a whole batch."""

    others: Rows
    beta: Array

    def remainder(self, d: Array, skip_fits: IntArray, skip_rows: IntArray) -> Array:
        rest = self.others.reduce(self._asking(Expansion.remainder, d), split=False)
        return super().remainder(d, skip_fits, skip_rows) + rest

    def largest_moves(self, d: Array, skip_fits: IntArray, skip_rows: IntArray) -> Array:
        if not len(d):
            return np.zeros(0)
        rest = self.others.reduce(self._asking(Expansion.largest_moves, d), np.maximum)
        return np.maximum(super().largest_moves(d, skip_fits, skip_rows), rest)

    def _asking(self, method: Any, d: Array) -> Any:
        return partial(_ask_expansion, method, self.loss, self.beta, self.whitening, d)


def _ask_expansion(method: Any, loss: Loss, beta: Array, whitening: Array, d: Array, block: Block) -> Array:
    eta = block.scores(beta)
    return method(Expansion(block, loss, eta, loss.terms(eta, block.y), whitening), d, _NO_ROWS, _NO_ROWS)


def _reach(loss: Loss, beta: Array, whitening: Array, block: Block) -> float:
    norms = np.concatenate([squared_norms(block.X[part] @ whitening) for part in block.slices()]) ** 0.5
    return float(np.max(norms / loss.link.unit(block.scores(beta)), where=block.weight > 0, initial=1e-300))


class PartPaths(GlmPaths):
    """The closed form for least squares, otherwise the chord; a refit settles a leverage near 1."""

    _model: PartModel

    def __init__(self, model: PartModel) -> None:
        self._model, self._taylor, self._alone = model, None, np.zeros(len(model.y), bool)
        self._expansion = Expansion(
            model.block, model.fit.loss, model.scores, model.terms, model.fit.observed.whitening
        )

    @cached_property
    def _chord(self) -> Chord | None:  # type: ignore[override]
        model, fit, own = self._model, self._model.fit, self._expansion
        if fit.loss.quadratic:
            return None
        others = PartitionRows.of(source_of(fit).reweighted(model.cases.positions, np.zeros(len(model.y))))
        spread = _SpreadExpansion(
            own.block, own.loss, own.eta, own.terms, own.whitening, fit.coordinates.rows(others), fit.beta
        )
        return Chord(spread, fit.rows.reduce(partial(_reach, fit.loss, fit.beta, own.whitening), max))

    @property
    def batch_size(self) -> int:
        return max(len(self._model.y), 1)  # passes are what costs, so all the cases share them
