"""A function's fit, as users hold it."""

from dataclasses import replace
from itertools import compress
from typing import Any, Self, cast

import numpy as np

from glmdiag._checks import listing
from glmdiag._keys import Keys, State
from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.errors import ConvergenceWarning, FitError, warn
from glmdiag.formula import CaseIndex
from glmdiag.formula.storage import frame_from_state, frame_to_state
from glmdiag.models.function.estimator import Estimator
from glmdiag.models.function.model import FunctionModel, Refitter, Resampling, change_of
from glmdiag.models.function.output import Output
from glmdiag.numerics.sandwich import require_clusters
from glmdiag.protocol import Status
from glmdiag.report.numbers import count_of
from glmdiag.results.description import Description, FactList, error_facts
from glmdiag.results.fit import Fit
from glmdiag.results.forest import draw_coefficients
from glmdiag.results.record import Record, as_count
from glmdiag.results.storage import nameable
from glmdiag.results.wording import describe_counts

_OUTPUT_KEYS = Keys("names values status covariance df nobs named complaint")
_JACKKNIFE_KEYS = Keys("cluster cluster_name")


def fit_function(
    estimator: Estimator, case_weights: Array, work: Work, jackknife: Resampling | None
) -> "FunctionResult":
    if jackknife is not None:
        require_clusters(jackknife.counts(case_weights > 0))
    first, change = estimator.fit(case_weights), change_of(case_weights)
    if (missing := np.isnan(first.values)).all():
        raise FitError(
            f"{estimator.name} gave no estimate that is finite and identified, so there is nothing to follow."
        )
    if missing.any():
        warn(
            f"{listing(compress(first.names, missing))} will be NaN: {estimator.name} gave no finite value, or their "
            "columns depend on each other, so that the values are arbitrary."
        )
    again = estimator.refit(change).like(first)
    if not np.allclose(again.values, first.values, rtol=1e-9, atol=0, equal_nan=True):
        warn(
            f"{estimator.name} gave other estimates when called again on the same rows, so its noise would pass "
            "for influence. Fix its random seed inside it."
        )
    if first.status != Status.OK:
        warn(
            f"{estimator.name} reports that it did not converge, so there are no diagnostics.",
            ConvergenceWarning,
        )
    rows = np.arange(len(estimator.frame))
    cases = CaseIndex(estimator.frame.index, rows, 0, estimator.frame)
    return FunctionResult(cases, FunctionModel(Refitter(estimator, first, work, jackknife), change, first))


class FunctionDescription(Description):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.model = cast(FunctionModel, self.record.model)
        self.title = f"Estimates from the function {self.model.refitter.estimator.name}"

    def counts(self) -> str:
        rows, kept = len(self.model.active), int(self.model.active.sum())
        unused = {"left out by the estimator": round(self.model.case_weights.sum() - self.model.nobs)}
        return describe_counts(self.whole.nobs, rows, rows, rows, kept, kept, more=unused)

    def setup(self) -> FactList:
        facts = super().setup()
        if (units := self.model.refitter.jackknife) is not None:
            facts += error_facts("jackknife", units.cluster_name, units.counts(self.model.active))
        return [*facts, ("Deleting each takes", count_of(np.count_nonzero(self.model.active), "refit"))]


class FunctionResult(Fit):
    """An estimator's fit, as `gd.from_function` returns it. Every diagnostic is by refitting.

    Examples
    --------
    >>> fit = gd.from_function(lambda rows: rows.mean(), gd.datasets.load("cloth"))
    >>> fit.influence().dfbeta["y"].nlargest(1).round(2).to_dict()
    {29: 0.62}
    """

    _description = FunctionDescription

    def __init__(self, cases: CaseIndex, model: FunctionModel) -> None:
        self._cases, self._model = cases, model

    @property
    def _record(self) -> Record:
        model, nobs = self._model, as_count(self._model.nobs)
        return Record(
            model, self._cases, model.output.names, nobs, lambda: self, self._with, relearn=self._relearn
        )

    def plot(
        self,
        *,
        keep: Any = None,
        drop: Any = None,
        rename: Any = None,
        exponentiate: bool = False,
        level: float = 0.95,
        ax: Any = None,
    ) -> Any:
        """Draw a forest plot of the estimates, with intervals if there is a covariance. R: ``modelplot``.

        Parameters
        ----------
        keep, drop, rename, exponentiate, level : optional
            As in `gd.table`. Ratios go on a log scale. An intercept is shown only if kept.
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Examples
        --------
        >>> ax = gd.from_function(lambda rows: rows.mean(), gd.datasets.load("cloth")).plot()
        """
        return draw_coefficients(
            self, keep=keep, drop=drop, rename=rename, exponentiate=exponentiate, level=level, ax=ax
        )

    def _using(self, n_jobs: int | None, progress: bool | None) -> tuple[Record, Work]:
        # The model spreads its own refits, over processes: the user's code need not be safe in threads.
        usual = self._model.refitter.work
        work = Work(
            usual.n_jobs if n_jobs is None else n_jobs, usual.progress if progress is None else progress
        )
        return replace(self._record, model=self._model.using(work)), replace(work, n_jobs=1)

    def _with(self, model: FunctionModel) -> Self:
        return type(self)(self._cases, model.using(self._model.refitter.work))

    def _relearn(self, case_weights: Array) -> "FunctionResult":
        refitter, kept = self._model.refitter, case_weights > 0
        jackknife = None if refitter.jackknife is None else refitter.jackknife.keeping(kept)
        return fit_function(refitter.estimator.keeping(kept), case_weights[kept], refitter.work, jackknife)

    def _state(self) -> State:
        refitter, estimator = self._model.refitter, self._model.refitter.estimator
        outputs = {"first": refitter.first, "output": self._model.output}
        return {
            "function": nameable(estimator.function, "fit"),
            "frame": frame_to_state(estimator.frame),
            "library": "pandas" if estimator.native is None else estimator.native.implementation.name.lower(),
            "case_weights": self._model.case_weights,
            "jackknife": None if refitter.jackknife is None else _JACKKNIFE_KEYS.pack(refitter.jackknife),
            **{
                key: _OUTPUT_KEYS.pack(each) | {"status": each.status.name.lower()}
                for key, each in outputs.items()
            },
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        import narwhals

        frame, native = frame_from_state(state["frame"]), None
        if state["library"] != "pandas":
            native = narwhals.from_arrow(
                narwhals.from_native(frame, eager_only=True), backend=state["library"]
            )
        first, output = (
            Output(*_OUTPUT_KEYS.unpack(each | {"status": Status[each["status"].upper()]}))
            for each in (state["first"], state["output"])
        )
        jackknife = (
            Resampling(*_JACKKNIFE_KEYS.unpack(state["jackknife"])) if state.get("jackknife") else None
        )
        refitter = Refitter(Estimator(state["function"], frame, native), first, Work(), jackknife)
        cases = CaseIndex(frame.index, np.arange(len(frame)), 0, frame)
        return cls(cases, FunctionModel(refitter, change_of(state["case_weights"]), output))
