"""A GLM fitted to a Dask frame, as users hold it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from glmdiag._checks import flag, is_lazy, number, one_of, whole_number
from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.adapters.dask.cases import Cases
from glmdiag.adapters.dask.gathering import leading_cases, named_cases
from glmdiag.adapters.dask.influence import WHY_UNSAVED, DaskInfluence, in_memory_only
from glmdiag.adapters.dask.lazy import augmented, by_case, by_new_row
from glmdiag.adapters.dask.rows import PartitionRows, Reweighting, Source
from glmdiag.adapters.dask.scheduling import Partitions, require_frame
from glmdiag.adapters.dask.subsets import DaskSubset, Search, cases_of
from glmdiag.adapters.dask.totals import Fitted, Statistics
from glmdiag.errors import DataError, GlmdiagError, UnsupportedError
from glmdiag.models.glm.core.cases import FittedCases
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.describe import GlmDescription
from glmdiag.models.glm.estimates import GlmEstimates
from glmdiag.models.glm.fitting import warn_of_status
from glmdiag.models.glm.influence import GLMInfluence
from glmdiag.models.glm.spec import GlmSpec
from glmdiag.numerics.rows import Block
from glmdiag.protocol import refuse
from glmdiag.report.document import Summary
from glmdiag.results.analysis.intervals import predict_interval
from glmdiag.results.distances import Distances
from glmdiag.results.graph import CaseInfluenceGraph
from glmdiag.results.labels import locate_one, matrix_frame
from glmdiag.results.path import CaseWeightPath
from glmdiag.results.prediction import leave_one_out
from glmdiag.results.record import Record
from glmdiag.results.relearning import learnt_by
from glmdiag.results.robustness import Robustness
from glmdiag.results.storage import Unsaved
from glmdiag.results.subset import Subset
from glmdiag.results.wording import describe_counts


class _Description(GlmDescription):
    def counts(self) -> str:
        fit = self.inference
        source = cast(PartitionRows, fit.problem.rows).source
        rows = [
            sum(each)
            for each in (source.first_pass.n_rows, source.first_pass.n_chosen, source.first_pass.n_complete)
        ]
        unweighted = source.reweighting.column is None and not len(source.reweighting.positions)
        kept = (rows[-1], int(fit.nobs)) if unweighted else fit.problem.rows.reduce(_count_kept, split=False)
        return describe_counts(self.whole.nobs, *rows, *kept)


class DaskGLMResult(GlmEstimates, Unsaved):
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

    _WHY_UNSAVED = WHY_UNSAVED
    plot, report, guarantees, influence_convergence, leave_out = map(
        in_memory_only, ("plot", "report", "guarantees", "influence_convergence", "leave_out")
    )

    def __init__(self, fit: Inference, spec: GlmSpec, fit_to: Callable[[Any], Self]) -> None:
        self._fit_to = fit_to  # the same call, for another frame
        self._source = cast(PartitionRows, fit.problem.rows).source
        examples = self._source.examples
        cases = FittedCases(fit, examples.block, partial(self._source.rows_at, examples))
        super().__init__(examples.design, GlmModel(cases, spec.errors(examples.design.cluster)), spec)

    @property
    def model_matrix(self) -> Any:
        """The design, cases by coefficients, as a Dask frame."""
        return by_case(self._source, _model_matrix)

    def residuals(self, type: str = "deviance") -> Any:
        """Give the residuals as a Dask Series; see `GLMResult.residuals`."""
        return by_case(self._source, partial(Fitted.of(self._inference).residuals, type))

    def predict(
        self, newdata: Any = None, type: str = "response", *, interval: str | None = None, level: float = 0.95
    ) -> Any:
        """Predict the mean; see `GLMResult.predict`. The result is lazy unless `newdata` is in memory."""
        if interval is not None:
            if is_lazy(newdata):
                refuse("interval=", "memory", "Pass newdata.compute().")
            return predict_interval(self._record, newdata, type, interval, level, Work())
        predict = partial(Fitted.of(self._inference).predict, one_of("type", type, ("response", "link")))
        if newdata is None:
            return by_case(self._source, predict)
        if not is_lazy(newdata):
            return predict(self._source.examples, newdata)
        require_frame(newdata, "newdata")
        return by_new_row(self._source, newdata, predict)

    def decision_function(self, newdata: Any = None) -> Any:
        """Give the linear predictor; see `predict`."""
        return self.predict(newdata, "link")

    def augment(self) -> Any:
        """Add fitted values and case statistics to the data, lazily; see `GLMResult.augment`."""
        return augmented(self._source, Statistics.of(self._inference).augmented)

    def summary(self, *, top: int = 5) -> Summary:
        """Describe the fit and the cases that matter, deleted exactly; see `GLMResult.summary`."""
        if not whole_number("top", top, 0) or not _Description(self).has_cases():
            return _Description(self).summary(0)
        leaders = leading_cases(self._source, Statistics.of(self._inference).notability, 4 * top)
        return _Description(self, self._record_of(leaders.cases)).summary(top)

    def refit(self, *, drop: Any = None, case_weights: str | None = None, relearn: bool = False) -> Self:
        """Fit again; see `GLMResult.refit`. `drop` is labels or a `Subset`, and `case_weights` names a column."""
        if drop is None and case_weights is None:
            raise GlmdiagError("refit needs drop= (row labels or a Subset), case_weights=, or both.")
        source = self._source if case_weights is None else _weighted_by(self._source, case_weights)
        if drop is not None:
            dropped = _named(source, drop, "drop")
            source = source.reweighted(dropped, np.zeros(len(dropped)))
        if not source.nobs:
            raise DataError("refit would leave no case with positive weight. Drop fewer cases.")
        if flag("relearn", relearn):
            return self._relearnt(source)
        fit = self._inference
        return self._of(fit.at(replace(fit.problem, rows=PartitionRows.of(source)), fit.estimate))

    def _relearnt(self, source: Source) -> Self:
        changed = source.reweighting
        if changed.column is not None or changed.weights.any():
            raise UnsupportedError(
                "A fit to a Dask frame cannot be learnt again once it has case weights. Filter the frame, and fit "
                "that."
            )
        data = source.partitions.data
        return self._fit_to(
            data.map_partitions(partial(_without, changed.positions, source.starts), meta=make_meta(data))
        )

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
            refuse(
                "solver=",
                "memory",
                "A fit to a Dask frame has its Hessian at hand, so its solver is 'direct'.",
            )
        if cases is not None or (exact is not None and flag("exact", exact)):
            return GLMInfluence(
                self._chosen(cases, "Exact deletion"), exact, "auto", None, Work(n_jobs, progress)
            )
        return DaskInfluence(self._record, self._source)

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
            return self.influence().cooks_distance
        chosen = self._chosen(cases, "Anything but the one-step Cook's distance")
        return Distances(chosen, exact, None, Work(n_jobs, progress), measure).series()

    def leave_one_out(
        self, cases: Any = None, *, n_jobs: int | None = None, progress: bool | None = None
    ) -> pd.DataFrame:
        """Predict each of the `cases` named from the exact fit without it; see `GLMResult.leave_one_out`."""
        return leave_one_out(self._chosen(cases, "Leaving one out"), Work(n_jobs, progress))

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
        return CaseInfluenceGraph(
            chosen, np.arange(len(chosen.cases.rows)), measure, None, Work(n_jobs, progress)
        )

    def case_weight_path(self, case: Any) -> CaseWeightPath:
        """Follow the whole fit as one case's weight falls; see `GLMResult.case_weight_path`."""
        record = self._record_of(_named(self._source, case, "case"))
        return CaseWeightPath(record, locate_one(record.cases, case))

    def most_influential_subset(
        self,
        alpha: float | None = None,
        h: Any = None,
        *,
        size: int | None = None,
        direction: str = "increase",
        method: str = "greedy",
        by: Any = None,
        effort: float = 1.0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> DaskSubset:
        """Search the leading rows, by "greedy" or "linear"; see `GLMResult.most_influential_subset`."""
        _refuse_groups(by)
        number("effort", effort, 0)  # there is no proof for it to govern
        return self._search().subset(alpha, h, size, direction, method, Work(n_jobs, progress))

    def robustness(
        self,
        term: Any,
        *,
        changes: Any = None,
        null: float = 0.0,
        level: float = 0.95,
        max_fraction: float = 0.1,
        by: Any = None,
        effort: float = 1.0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Robustness:
        """Find how few of the leading rows overturn a result; see `GLMResult.robustness`. It proves no bound."""
        _refuse_groups(by)
        number("effort", effort, 0)
        return self._search().robustness(term, changes, null, level, max_fraction, Work(n_jobs, progress))

    @property
    def _record(self) -> Record:
        return self._record_for(self._cases, self._model)

    def _record_of(self, cases: Cases) -> Record:
        """This fit, with some gathered rows as its cases."""
        gathered = FittedCases(self._inference, cases.block, partial(self._source.rows_at, cases))
        record = self._record_for(cases.design, self._model.of(gathered))
        return replace(record, relearn=partial(self._relearn, cases)) if learnt_by(record) else record

    def _relearn(self, cases: Cases, case_weights: Array) -> Self:
        changed = np.flatnonzero(case_weights != cases.case)
        return self._relearnt(self._source.reweighted(cases[changed], case_weights[changed]))

    def _chosen(self, cases: Any, what: str) -> Record:
        if cases is None:
            example = "cases=fit.cooks_distance().nlargest(10).compute().index"
            refuse(f"{what}, for every row,", "memory", f"Name the cases of a Dask frame, as in {example}.")
        if not len(found := _named(self._source, cases, "cases")):
            raise DataError("cases names no case. Give one or more row labels.")
        return self._record_of(found)

    def _search(self) -> Search:
        reweighting = self._source.reweighting
        unweighted = reweighting.column is None and np.isin(reweighting.weights, (0, 1)).all()
        n_active = (
            int(self.nobs) if unweighted else self._inference.problem.rows.reduce(_count_kept, split=False)[1]
        )
        return Search(self._record, self._source, self._record_of, n_active)

    def _of(self, fit: Inference) -> Self:
        warn_of_status(fit, self._cases.names)
        return type(self)(fit, self._spec, self._fit_to)

    def _with(self, model: GlmModel) -> Self:
        return self._of(model.inference)

    def _shown(self) -> Summary:
        return _Description(self).brief()


def _named(source: Source, cases: Any, argument: str) -> Cases:
    return cases_of(cases, source) if isinstance(cases, Subset) else named_cases(source, cases, argument)


def _weighted_by(source: Source, column: Any) -> Source:
    data, reader = source.partitions.data, source.recipe.reader
    if not isinstance(column, str):
        raise UnsupportedError("With a Dask frame, case_weights must name one of its columns.")
    if column not in reader.all_columns:
        raise DataError(
            f"case_weights={column!r} must name a column. {reader.table(make_meta(data)).no_column(column)}"
        )
    source = replace(
        source, partitions=Partitions(data, [*reader.columns, column]), reweighting=Reweighting(column)
    )
    return replace(source, nobs=source.reduce(attrgetter("block.nobs")))


def _without(positions: IntArray, starts: IntArray, frame: Any, partition_info: Any = None) -> Any:
    start = starts[partition_info["number"]]
    return frame[~np.isin(np.arange(start, start + len(frame)), positions)]


def _refuse_groups(by: Any) -> None:
    if by is not None:
        advice = "For a Dask frame's groups, sum influence().on(h) by group; to delete one, fit with subset=."
        refuse("by=", "memory", advice)


def _check_measure(measure: str | None, loss: Any) -> None:
    if loss is not None or measure in ("loss", "classification"):
        refuse("That measure", "memory", "For a Dask frame, use measure='cook', 'likelihood' or 'margin'.")
    if measure is not None:
        one_of("measure", measure, ("cook", "likelihood", "margin"))


def _model_matrix(cases: Cases) -> pd.DataFrame:
    return matrix_frame(cases.design)


def _count_kept(block: Block) -> tuple[int, int]:
    """The rows that are not deleted, and those of positive weight."""
    return int(np.count_nonzero(block.case)), int(np.count_nonzero(block.weight))
