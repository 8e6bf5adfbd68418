"""A GLM fitted to a Dask frame, as users hold it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from operator import methodcaller
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from glmdiag._checks import flag, one_of, whole_number
from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.adapters.dask.cases import Cases
from glmdiag.adapters.dask.excerpt import Envoy, Excerpt, refuse_pickling
from glmdiag.adapters.dask.gathering import leading_cases, named_cases
from glmdiag.adapters.dask.influence import DaskInfluence, not_offered
from glmdiag.adapters.dask.model import PartModel, detached, refitted, source_of
from glmdiag.adapters.dask.rows import Reweighting, Source
from glmdiag.adapters.dask.scheduling import Partitions, is_lazy, require_frame
from glmdiag.adapters.dask.subsets import DaskSubset, assess_dask_robustness, cases_of, find_dask_subset
from glmdiag.diagnostics.targets import Linear, Target, TStatistic
from glmdiag.errors import DataError, GlmdiagError, UnsupportedError
from glmdiag.models.glm.core.covariance import Covariance
from glmdiag.models.glm.estimates import GlmEstimates
from glmdiag.models.glm.fitting import warn_of_status
from glmdiag.models.glm.spec import GlmSpec
from glmdiag.numerics.coordinates import NullSpace
from glmdiag.numerics.rows import Block
from glmdiag.protocol import Status
from glmdiag.report.document import Summary
from glmdiag.results.display import Shown
from glmdiag.results.graph import CaseInfluenceGraph
from glmdiag.results.labels import STATUS_NAMES
from glmdiag.results.path import CaseWeightPath
from glmdiag.results.robustness import Robustness
from glmdiag.results.subset import Subset
from glmdiag.results.targets import resolve_target

_IN_MEMORY_ONLY = {"plot", "report", "guarantees", "influence_convergence"}


class DaskGLMResult(GlmEstimates, Shown):
    """A generalised linear model fitted to a Dask frame, as `gd.glm` and `gd.lm` return it.

    Its members mean what they do in `GLMResult`. Output for every case is a lazy Dask collection. Exact
    deletion is for the cases that ``cases=`` names, and gives pandas objects.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> fit = gd.glm("r ~ LI", dd.from_pandas(gd.datasets.load("remission"), npartitions=3), "binomial")
    >>> top = fit.cooks_distance().nlargest(1).compute()
    >>> top.round(2).to_dict(), fit.cooks_distance(exact=True, cases=top.index).round(2).to_dict()
    ({24: 0.58}, {24: 1.11})
    """

    def __init__(self, covariance: Covariance, spec: GlmSpec, aliases: NullSpace | None) -> None:
        self._covariance, self._spec, self._aliases = covariance, spec, aliases
        design = self._source.recipe.blank
        self._names, self._response, self._encoding = design.names, design.response, design.encoding

    @property
    def formula(self) -> str:
        """The formula as it was given."""
        return self._home.formula

    @property
    def status(self) -> str:
        """``"ok"``, or why the fit does not fully exist, such as ``"separated"``."""
        return STATUS_NAMES[self._inference.estimate.status]

    @property
    def nobs(self) -> int | float:
        """The number of cases of positive weight, case weights counting as frequencies."""
        return self._home.nobs

    @property
    def model_matrix(self) -> Any:
        """The design, cases by coefficients, as a Dask frame."""
        return self._collection(_model_matrix, statistics=False)

    @property
    def fittedvalues(self) -> Any:
        """The fitted means, as a Dask Series."""
        return self.predict()

    def residuals(self, type: str = "deviance") -> Any:
        """Give the residuals as a Dask Series; see `GLMResult.residuals`."""
        return self._collection(methodcaller("residuals", type), statistics=False)

    def predict(self, newdata: Any = None, type: str = "response") -> Any:
        """Predict the mean; see `GLMResult.predict`. The result is lazy unless `newdata` is in memory."""
        if newdata is None:
            return self._collection(methodcaller("predict", None, type), statistics=False)
        if not is_lazy(newdata):
            return self._home.predict(newdata, type)
        require_frame(newdata, "newdata")
        return self._envoy(statistics=False).predictions(self._source, newdata, type)

    def decision_function(self, newdata: Any = None) -> Any:
        """Give the linear predictor; see `predict`."""
        return self.predict(newdata, "link")

    def augment(self) -> Any:
        """Add fitted values and case statistics to the data, lazily; see `GLMResult.augment`."""
        return self._envoy().augmented(self._source)

    def summary(self, *, top: int = 5) -> Summary:
        """Describe the fit and the cases that matter, deleted exactly; see `GLMResult.summary`."""
        if not whole_number("top", top, 0) or self._inference.estimate.status != Status.OK:
            return self._home.summary(top=0)
        leaders = leading_cases(self._source, self._envoy().scoring(_notability), 4 * top)
        return self._excerpt(leaders.cases).summary(top=top)

    def refit(self, *, drop: Any = None, case_weights: str | None = None) -> Self:
        """Fit again; see `GLMResult.refit`. `drop` is labels or a `Subset`, and `case_weights` names a column."""
        if drop is None and case_weights is None:
            raise GlmdiagError("refit needs drop= (row labels or a Subset), case_weights=, or both.")
        source = self._source if case_weights is None else _weighted_by(self._source, case_weights)
        if drop is not None:
            positions = self._named(drop, "drop").positions
            source = source.reweighted(positions, np.zeros(len(positions)))
        if not (nobs := source.reduce(_count)):
            raise DataError("refit would leave no case with positive weight. Drop fewer cases.")
        return self._with(refitted(self._covariance, source, nobs))

    def influence(
        self,
        *,
        exact: bool | None = None,
        solver: Any = "auto",
        by: Any = None,
        cases: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """Give a lazy `DaskInfluence`, or an `Influence` of the `cases` named; see `GLMResult.influence`."""
        _refuse_groups(by)
        if solver not in ("auto", "direct"):
            raise UnsupportedError(
                "A fit to a Dask frame has its Hessian at hand, so the solver is 'direct'."
            )
        if cases is not None or (exact is not None and flag("exact", exact)):
            return self._chosen(cases, "Exact deletion").influence(
                exact=exact, n_jobs=n_jobs, progress=progress
            )
        return DaskInfluence(self)

    def cooks_distance(
        self,
        *,
        exact: bool | None = None,
        measure: str | None = None,
        loss: Any = None,
        by: Any = None,
        cases: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """Give R's Cook's distance lazily, or any for the `cases` named; see `GLMResult.cooks_distance`."""
        _refuse_groups(by)
        _check_measure(measure, loss)
        if cases is None and measure in (None, "cook") and not (exact is not None and flag("exact", exact)):
            return DaskInfluence(self).cooks_distance
        chosen = self._chosen(cases, "Anything but the one-step Cook's distance")
        return chosen.cooks_distance(exact=exact, measure=measure, n_jobs=n_jobs, progress=progress)

    def leave_one_out(
        self, cases: Any = None, *, n_jobs: int | None = None, progress: bool | None = None
    ) -> pd.DataFrame:
        """Predict each of the `cases` named from the exact fit without it; see `GLMResult.leave_one_out`."""
        return self._chosen(cases, "Leaving one out").leave_one_out(n_jobs=n_jobs, progress=progress)

    def case_influence_graph(
        self,
        cases: Any = None,
        *,
        measure: str | None = None,
        loss: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> CaseInfluenceGraph:
        """Follow a measure as the weight of each named case falls; see `GLMResult.case_influence_graph`."""
        _check_measure(measure, loss)
        chosen = self._chosen(cases, "A case influence graph")
        return chosen.case_influence_graph(measure=measure, n_jobs=n_jobs, progress=progress)

    def case_weight_path(self, case: Any) -> CaseWeightPath:
        """Follow the whole fit as one case's weight falls; see `GLMResult.case_weight_path`."""
        return self._excerpt(self._named(case, "case")).case_weight_path(case)

    def most_influential_subset(
        self,
        alpha: float | None = None,
        h: Any = None,
        *,
        size: int | None = None,
        direction: str = "increase",
        method: str = "greedy",
        by: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> DaskSubset:
        """Search the leading rows, by "greedy" or "linear"; see `GLMResult.most_influential_subset`."""
        _refuse_groups(by)
        return find_dask_subset(self, alpha, h, size, direction, method, Work(n_jobs, progress))

    def robustness(
        self,
        term: Any,
        *,
        changes: Any = ("sign", "significance", "both"),
        level: float = 0.95,
        max_fraction: float = 0.1,
        by: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Robustness:
        """Find how few of the leading rows overturn a result; see `GLMResult.robustness`. It proves no bound."""
        _refuse_groups(by)
        return assess_dask_robustness(self, term, changes, level, max_fraction, Work(n_jobs, progress))

    def __getattr__(self, name: str) -> Any:
        return not_offered(self, name, _IN_MEMORY_ONLY)

    def __reduce__(self) -> NoReturn:
        refuse_pickling()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # results do not change

    def __copy__(self) -> Self:
        return self

    @property
    def _source(self) -> Source:
        return source_of(self._inference)

    @cached_property
    def _home(self) -> Excerpt:
        """For whatever concerns no case in particular."""
        return self._excerpt(self._source.examples)

    @cached_property
    def _n_active(self) -> int:
        reweighting = self._source.reweighting
        if reweighting.column is None and np.isin(reweighting.weights, (0, 1)).all():
            return int(self.nobs)
        return self._inference.problem.rows.reduce(_count_active, split=False)

    def _with(self, covariance: Covariance) -> Self:
        warn_of_status(covariance.fit, self._names)
        return type(self)(covariance, self._spec, self._aliases)

    def _excerpt(self, cases: Cases) -> Excerpt:
        return Excerpt(PartModel(self._covariance, cases), self._spec, self._aliases, self._with)

    def _named(self, cases: Any, argument: str) -> Cases:
        if isinstance(cases, Subset):
            return cases_of(cases, self._source)
        return named_cases(self._source, cases, argument)

    def _chosen(self, cases: Any, what: str) -> Excerpt:
        if cases is None:
            raise UnsupportedError(
                f"{what} is out of reach for every row of a Dask frame. Name the cases, as in "
                "cases=fit.cooks_distance().nlargest(10).compute().index."
            )
        if not len(found := self._named(cases, "cases")):
            raise DataError("cases names no case. Give one or more row labels.")
        return self._excerpt(found)

    def _envoy(self, *, statistics: bool = True) -> Envoy:
        if statistics:
            self._warn_if_perfect()
        model = self._home._model
        known = {"variances": dict(model.variances), "sensitivities": dict(model.sensitivities)}
        return Envoy(detached(self._covariance, statistics=statistics), self._spec, self._aliases, known)

    def _collection(self, ask: Callable[[Excerpt], Any], *, statistics: bool = True) -> Any:
        return self._envoy(statistics=statistics).collection(self._source, ask)

    def _target(self, h: Any) -> Target:
        """A target with the derivatives of `h` at this fit, which a worker can find from the next envoy."""
        target = resolve_target(h, self._home)
        gradient, _ = target.partials(self._home._model)
        return target if isinstance(target, TStatistic) else Linear(target.name, gradient)

    def _shown(self) -> Summary:
        return self._home._shown()


def _weighted_by(source: Source, column: Any) -> Source:
    data, reader = source.partitions.data, source.recipe.reader
    if not isinstance(column, str):
        raise UnsupportedError("With a Dask frame, case_weights must name one of its columns.")
    if column not in reader.all_columns:
        raise DataError(
            f"case_weights={column!r} must name a column. {reader.table(data._meta).no_column(column)}"
        )
    return replace(
        source, partitions=Partitions(data, [*reader.columns, column]), reweighting=Reweighting(column)
    )


def _refuse_groups(by: Any) -> None:
    if by is not None:
        raise UnsupportedError(
            "by= is not offered for a Dask frame, whose groups may span partitions. For their first-order effects, "
            "sum influence().on(h) by group; to delete one, fit with subset=."
        )


def _check_measure(measure: str | None, loss: Any) -> None:
    if loss is not None or measure in ("loss", "classification"):
        raise UnsupportedError(
            "That measure needs every case's score in every reweighted fit, which a Dask frame does not offer. Use "
            "measure='cook', 'likelihood' or 'margin'."
        )
    if measure is not None:
        one_of("measure", measure, ("cook", "likelihood", "margin"))


def _model_matrix(excerpt: Excerpt) -> pd.DataFrame:
    return excerpt.model_matrix


def _notability(excerpt: Excerpt) -> list[Array]:
    classical = excerpt._model.classical
    return [classical.cooks_distance(), classical.hat()]


def _count(cases: Cases) -> float:
    return float(cases.block.count.sum())


def _count_active(block: Block) -> int:
    return int(np.count_nonzero(block.weight))
