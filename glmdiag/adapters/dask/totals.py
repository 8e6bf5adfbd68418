"""What the workers get of a fit: sums over all the rows, and no rows. Per-case output is these and a partition."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._typing import Array, BoolArray, Matrix
from glmdiag.adapters.dask.cases import Cases
from glmdiag.diagnostics.targets import Target, TStatistic, WaldStatistic
from glmdiag.models.glm.core.classical import Classical, FitTotals
from glmdiag.models.glm.core.fit import Estimate
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.losses import Loss
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.core.sensitivity import VarianceSensitivity
from glmdiag.models.glm.core.wald import GlmWald
from glmdiag.models.glm.response import encode_rows
from glmdiag.models.glm.statistics import (
    CLASSICAL,
    augmented_columns,
    beyond_cutoffs,
    cutoffs_of,
    residuals,
    statistic,
)
from glmdiag.numerics.coordinates import NullSpace
from glmdiag.numerics.rows import Block
from glmdiag.protocol import Status
from glmdiag.results.labels import STATUS_NAMES, side_by_side
from glmdiag.results.prediction import score_rows


@dataclass(frozen=True, eq=False)
class Fitted:
    """What scores and residuals need."""

    loss: Loss
    estimate: Estimate
    aliases: NullSpace | None

    @classmethod
    def of(cls, fit: Inference) -> Self:
        return cls(fit.loss, replace(fit.estimate, factor=None), fit.aliases)

    def scores(self, cases: Cases) -> Array:
        return self.estimate.fitted_scores(self.loss, cases.block)

    def working(self, cases: Cases) -> Block:
        return self.estimate.working_rows(self.loss, cases.block)

    def slopes(self, block: Block) -> Array:
        """Each working row's gradient in its score, per unit of case weight."""
        return np.where(
            block.weight > 0, block.prior * self.loss.slope(block.scores(self.estimate.beta), block.y), 0.0
        )

    def residuals(self, type: str, cases: Cases) -> pd.Series:
        return pd.Series(
            residuals(self.loss, cases.block, self.scores(cases), type), cases.design.labels, name=type
        )

    def predict(self, type: str, cases: Cases, newdata: Any = None) -> pd.Series:
        """For the cases; or for `newdata`, which is encoded as they were."""
        if newdata is None:
            scores = pd.Series(self.scores(cases), cases.design.labels, name="score")
        else:
            rows = encode_rows(cases.design, self.loss, self.aliases, newdata, False)
            scores = score_rows(rows, self.estimate.scores_of)
        if type == "link":
            return scores
        with np.errstate(all="ignore"):
            return pd.Series(
                self.loss.link.mean(scores.to_numpy()), scores.index, name=cases.design.response.name
            )


@dataclass(frozen=True, eq=False)
class Statistics:
    """What R's case statistics and the influence function need. Each method's last argument is a partition."""

    fitted: Fitted
    undetermined: BoolArray
    cutoffs: pd.Series
    totals: FitTotals | None  # None if the fit has no case statistics
    to_function: Array | None  # turns a working row, times its slope, into its influence function

    @classmethod
    def of(cls, fit: Inference) -> Self:
        fit.warn_if_perfect()
        part = fit.determined_part
        if part.estimate.status != Status.OK:
            return cls(Fitted.of(fit), fit.undetermined, cutoffs_of(fit), None, None)
        to_function = part.coordinates.to_coef(-part.nobs * part.observed.inverse)
        return cls(Fitted.of(fit), fit.undetermined, cutoffs_of(part), FitTotals.of(part), to_function)

    def _classical(self, cases: Cases) -> Classical | None:
        return None if self.totals is None else Classical(self.totals, self.fitted.working(cases))

    def members(self, names: tuple[str, ...], cases: Cases) -> Any:
        """One member of `DaskInfluence`, or several side by side."""
        parts = list(map(partial(self._member, self._classical(cases), cases), names))
        return (
            parts[0]
            if len(parts) == 1
            else side_by_side([*parts[:-1], parts[-1].add_prefix(f"{names[-1]}_")])
        )

    def _member(self, classical: Classical | None, cases: Cases, name: str) -> Any:
        labels, shape = cases.design.labels, (len(cases), len(self.undetermined))
        status = np.full(len(cases), self.fitted.estimate.status) if classical is None else classical.status()
        if name in (*CLASSICAL, "cooks_distance"):
            return pd.Series(statistic(classical, name, len(cases)), labels, name=name)
        if name == "status":  # with every category, since partitions must agree on them
            return pd.Series(pd.Categorical.from_codes(status, STATUS_NAMES), labels, name=name)
        if name == "flagged":
            sizes = statistic(classical, "cooks_distance", len(cases)), statistic(classical, "dfbetas", shape)
            return pd.Series(
                beyond_cutoffs(self.cutoffs, *sizes, classical) | (status != Status.OK), labels, name=name
            )
        if name == "function" and classical is not None:
            block = self.fitted.working(cases)
            values = self.fitted.slopes(block)[:, None] * (block.X @ self.to_function)
        else:
            values = statistic(classical, name, shape)
        return pd.DataFrame(np.where(self.undetermined, np.nan, values), labels, list(cases.design.names))

    def augmented(self, cases: Cases) -> pd.DataFrame:
        return augmented_columns(
            self.fitted.loss, cases.block, self.fitted.scores(cases), self._classical(cases)
        )

    def notability(self, cases: Cases) -> Array:
        classical = self._classical(cases)
        return np.column_stack([statistic(classical, name, len(cases)) for name in ("cooks_distance", "hat")])


@dataclass(frozen=True, eq=False)
class Derivatives:
    """What one target's derivatives in the case weights need."""

    fitted: Fitted
    along: Array  # the inverse Hessian times the target's gradient
    leverage: Callable[[Matrix], Array]
    variance: (
        tuple[float, VarianceSensitivity] | None
    )  # for a t statistic, with its derivative in that variance

    @classmethod
    def of(cls, model: GlmModel, target: Target) -> Self:
        fit, variance = model.inference, None
        along = fit.observed.solve(fit.coordinates.pull(target.partials(model)[0]))
        if isinstance(target, TStatistic | WaldStatistic):
            assert isinstance(model.wald, GlmWald)
            rate, contrast = target.through_variance(model)
            variance = rate, model.wald.sensitivity(contrast)
        return cls(Fitted.of(fit), along, fit.observed.leverage, variance)

    def _parts(self, block: Block) -> tuple[Array, Array | float]:
        """Through the coefficients, and directly."""
        direct = 0.0 if self.variance is None else self.variance[0] * self.variance[1].by_row(block)[1]
        return -(block.X @ self.along) * self.fitted.slopes(block), direct

    def influence(self, name: str, nobs: float, cases: Cases) -> pd.Series:
        return pd.Series(nobs * sum(self._parts(self.fitted.working(cases))), cases.design.labels, name=name)

    def rises(self, signs: tuple[float, ...], cases: Cases) -> Array:
        """For each sign, the rise of ``sign * target`` on deleting each case: to first order, then by one step."""
        block = self.fitted.working(cases)
        through, direct = self._parts(block)
        curvature = self.fitted.loss.terms(block.scores(self.fitted.estimate.beta), block.y).curvature
        slack = 1 - block.weighted(curvature) * self.leverage(block.X)
        changes = through + direct, np.nan_to_num(through / np.where(slack > 1e-12, slack, np.nan) + direct)
        return np.column_stack([-sign * block.case * each for sign in signs for each in changes])
