"""What every fit in memory offers, written once against the model protocol."""

from abc import abstractmethod
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._checks import listing, one_of
from glmdiag._memory import require_memory
from glmdiag._typing import Array, IntArray, Matrix
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import held_out_scores
from glmdiag.diagnostics.measures import LossChoice
from glmdiag.diagnostics.targets import Target
from glmdiag.errors import DataError, GlmdiagError, UnsupportedError
from glmdiag.formula import Design, NewRows
from glmdiag.protocol import Model
from glmdiag.report.document import Summary
from glmdiag.results.distances import Distances
from glmdiag.results.graph import CaseInfluenceGraph
from glmdiag.results.influence import Influence
from glmdiag.results.labels import STATUS_NAMES, locate, locate_one, marked, spread, status_series
from glmdiag.results.path import CaseWeightPath
from glmdiag.results.storage import Stored
from glmdiag.results.subset import Subset, find_subset
from glmdiag.results.wording import describe_counts


class Fit(Stored):
    """A fitted model with the labels of its data."""

    _design: Design
    _model: Model

    # What each kind of model supplies

    @property
    @abstractmethod
    def params(self) -> pd.Series:
        """The coefficients."""

    @abstractmethod
    def summary(self) -> Summary:
        """Describe the fit and the cases that matter."""

    @property
    @abstractmethod
    def _weights(self) -> Array:
        """Each case's whole weight in the objective."""

    @abstractmethod
    def _with(self, model: Any) -> Self:
        """The same kind of result around a refit."""

    @abstractmethod
    def _with_lam(self, lam: float) -> "Fit": ...

    @abstractmethod
    def _influence(self, exact: bool | None, solver: Any, by: Any, work: Work) -> Influence: ...

    @abstractmethod
    def _path(self, case: int) -> CaseWeightPath: ...

    @abstractmethod
    def _new_rows(self, newdata: Any, *, response: bool = False) -> NewRows: ...

    @abstractmethod
    def _scores(self, rows: NewRows | None) -> Array:
        """The scores of encoded rows, or of the fitted ones."""

    @abstractmethod
    def _predictions(self, scores: Array) -> Any:
        """Scores on the scale of the response."""

    @abstractmethod
    def _case_columns(self) -> pd.DataFrame:
        """What `augment` adds."""

    @abstractmethod
    def _require_optimum(self, what: str) -> None: ...

    @abstractmethod
    def _write_report(self, path: str | PathLike[str]) -> Path: ...

    def _one_step_cook(self) -> tuple[IntArray, Array]:
        """The status of each case's one-step deletion, and Cook's distance in closed form."""
        raise UnsupportedError("This model has no likelihood, and so no Cook's metric.")

    def _is_smooth_for(self, target: Target) -> bool:
        """Whether the target is continuous in every case weight at this fit, as a derivative requires."""
        return True

    def _before_first_order(self) -> None:
        """Warn if derivatives say nothing about this fit."""

    def _require_standard_errors(self) -> None:
        raise UnsupportedError(
            "This model has no standard errors. Target a coefficient, a prediction or a test loss."
        )

    def _describe_cases(self) -> str:
        design, deleted = self._design, int(np.count_nonzero(self._model.case_weights == 0))
        return describe_counts(
            self.nobs,
            missing=design.n_missing,
            outside=len(design.frame) - len(design.rows) - design.n_missing,
            deleted=deleted,
            weightless=int(np.count_nonzero(~self._model.active)) - deleted,
        )

    def _positions(self, cases: Any, argument: str) -> IntArray:
        return (
            cases._cases_in(self._design)
            if isinstance(cases, Subset)
            else locate(self._design, cases, argument)
        )

    def _features(self, X: Matrix) -> Matrix:
        return self._model.features(X)

    def _coefficient_units(self) -> Array:
        X = self._design.X
        sizes = np.sqrt(np.asarray((X * X).mean(axis=0)))
        return (np.sqrt(np.mean(self._model.scores[self._model.active] ** 2)) or 1.0) / np.where(
            sizes > 0, sizes, 1
        )

    # The fit itself

    @property
    def formula(self) -> str:
        """The formula as it was given."""
        return self._design.formula

    @property
    def status(self) -> str:
        """``"ok"``, or why the fit does not fully exist, such as ``"separated"``."""
        return STATUS_NAMES[self._model.status]

    @property
    def nobs(self) -> int | float:
        """The number of cases of positive weight, case weights counting as frequencies. R: ``nobs``."""
        total = float(self._model.case_weights[self._model.active].sum())
        return int(total) if total.is_integer() else total

    @property
    def model_matrix(self) -> pd.DataFrame:
        """The design, cases by coefficients; it has sparse columns if it is stored so. R: ``model.matrix``."""
        X, index, names = self._design.X, self._design.labels, list(self._design.names)
        if isinstance(X, np.ndarray):
            return pd.DataFrame(X, index, names, copy=True)
        by_column = X.tocsc()
        columns = (by_column[:, [j]].toarray()[:, 0] for j in range(len(names)))
        return pd.DataFrame(
            dict(zip(names, (pd.arrays.SparseArray(c, fill_value=0.0) for c in columns), strict=True)), index
        )

    def decision_function(self, newdata: Any = None) -> pd.Series:
        """Give the score: a GLM's linear predictor, offset included, or an SVM's decision value f.

        R: ``predict(fit, newdata, type = "link")``.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to score; by default the fitted ones.

        Returns
        -------
        Series
            One value per row, NaN for a row with a missing predictor.

        Examples
        --------
        >>> fit = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial")
        >>> fit.decision_function({"LI": [1.0, 2.0]}).round(3).tolist()
        [-0.88, 2.017]
        """
        if newdata is None:
            return pd.Series(self._scores(None), self._design.labels, name="score", copy=True)
        rows = self._new_rows(newdata)
        scores = spread(self._scores(rows), np.flatnonzero(rows.complete), len(rows.complete))
        return pd.Series(scores, rows.labels, name="score")

    def predict(self, newdata: Any = None, type: str = "response") -> pd.Series:
        """Predict the response: a GLM's mean, or an SVM's class.

        R: ``predict(fit, newdata, type = "response")``. Note that R's default is the link.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to predict; by default the fitted ones.
        type : {"response", "link"}
            "link" gives `decision_function`.

        Returns
        -------
        Series
            One value per row, missing for a row with a missing predictor.

        Examples
        --------
        >>> fit = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial")
        >>> fit.predict({"LI": [1.0, 2.0]}).round(3).tolist()
        [0.293, 0.883]
        """
        one_of("type", type, ("response", "link"))
        scores = self.decision_function(newdata)
        if type == "link":
            return scores
        return pd.Series(self._predictions(scores.to_numpy()), scores.index, name=self._design.response.name)

    def refit(self, *, drop: Any = None, case_weights: Any = None) -> Self:
        """Fit again without some cases, or with other case weights.

        The model matrix, scaling, kernel, `lam` and theta stay as they are. A dropped case keeps its row in
        per-case output, with zero influence. R: ``update(fit, subset = -cases)``.

        Parameters
        ----------
        drop : label, list of labels, boolean mask or Subset, optional
            The cases to delete.
        case_weights : array_like, Series or str, optional
            A frequency for each case: 0 is deletion and 2 is duplication. They replace the current ones.

        Returns
        -------
        result
            Of the same kind. Its `status` says if it has lost rank or is separated.

        Examples
        --------
        >>> fit = gd.lm("re78 ~ treat", gd.datasets.load("nsw"))
        >>> round(float(fit.refit(drop=[131, 181]).params["treat"]))
        1334
        """
        if drop is None and case_weights is None:
            raise GlmdiagError("refit needs drop= (row labels or a Subset), case_weights=, or both.")
        weights = self._model.case_weights.copy()
        if case_weights is not None:
            weights = self._design.case_values(case_weights, "case_weights")
            if (weights < 0).any():
                raise DataError(
                    f"case_weights is negative in rows {listing(self._design.labels[weights < 0])}; use 0 or more."
                )
        if drop is not None:
            weights[self._positions(drop, "drop")] = 0
        if not (weights * (1 if self._design.weights is None else self._design.weights)).any():
            raise DataError("refit would leave no case with positive weight. Drop fewer cases.")
        changed: IntArray = np.flatnonzero(weights != self._model.case_weights)
        return self._with(self._model.refit(changed, weights[changed]))

    # Which cases the fit rests on

    def influence(
        self,
        *,
        exact: bool | None = None,
        solver: Any = "auto",
        by: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Influence:
        """Give every case's influence: the derivative ``-H^-1 grad loss_i``, and the deletion statistics.

        R: ``influence.measures``. Nothing is computed until a member is asked for.

        Parameters
        ----------
        exact : bool, optional
            Whether `dfbeta`, `dfbetas` and `cooks_distance` come from true deletion. By default a GLM gives
            R's one-step values and an SVM exact ones.
        solver : str or solver, default "auto"
            How `on` and `solve` apply ``H^-1``: "direct", "cg", "sgd", "svrg", "accelerated_svrg",
            "arnoldi", or an object of `gd.solvers`.
        by : str, list of str, array_like or Series, optional
            Delete whole groups; the output is then indexed by group.
        n_jobs : int, optional
            Threads; all cores by default.
        progress : bool, optional
            Whether to show a progress bar; by default one appears after two seconds.

        Returns
        -------
        Influence
            Its members are indexed by the data's row labels.

        Examples
        --------
        >>> fit = gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss"))
        >>> fit.influence().dfbetas.loc[20].round(2).tolist()
        [0.4, -1.62, 1.64, -0.36]
        """
        return self._influence(exact, solver, by, Work(n_jobs, progress))

    def cooks_distance(
        self,
        *,
        exact: bool | None = None,
        measure: str | None = None,
        loss: LossChoice = None,
        by: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.Series:
        """Measure how far the fit moves when each case is deleted.

        For a GLM the default is Cook's (1977) ``d' X'WX d / (p phi)``, d being the change of the
        coefficients, as R's ``cooks.distance``. For an SVM it is the mean squared change of the score.

        Parameters
        ----------
        exact : bool, optional
            True deletion, or a one-step approximation. By default only "cook" is one-step, as in R.
        measure : {"cook", "likelihood", "margin", "loss", "classification"}, optional
            Cook's distance; likelihood displacement; the mean squared change of the score, or of the loss;
            the share of predicted labels that change.
        loss : {"hinge", "logistic", "exponential", "zero_one"} or callable, optional
            For "loss": a function of the margin, in place of the model's own loss.
        by : str, list of str, array_like or Series, optional
            Delete whole groups.
        n_jobs : int, optional
            Threads; all cores by default.
        progress : bool, optional
            Whether to show a progress bar; by default one appears after two seconds.

        Returns
        -------
        Series
            NaN where the deletion leaves no fit; ``influence(exact=...).status`` says why.
            ``attrs["exact"]`` says whether the values are exact.

        Examples
        --------
        >>> fit = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial")
        >>> [round(float(fit.cooks_distance(exact=exact)[24]), 2) for exact in (False, True)]
        [0.58, 1.11]
        """
        return Distances(self, exact, by, Work(n_jobs, progress), measure, loss).series()

    def most_influential_subset(
        self,
        alpha: float | None = None,
        h: Any = None,
        *,
        size: int | None = None,
        direction: str = "increase",
        method: str = "search",
        by: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Subset:
        """Find the few cases whose deletion moves a target most: ``max h(fit without S)`` over small sets S.

        The change that is reported always comes from a real refit. The result's `optimal` says whether it is
        proved that no set does more. "linear" is the method of Fisher et al. and of R's zaminfluence.

        Parameters
        ----------
        alpha : float, optional
            Delete at most ``floor(alpha n)`` cases.
        h : str, array_like, callable or target
            A coefficient's name, a combination such as ``"a - 2*b"``, a function of `params`, or one of
            `gd.targets`.
        size : int, optional
            Delete at most this many, in place of `alpha`.
        direction : {"increase", "decrease"}
            Which way to move the target.
        method : {"search", "greedy", "linear", "exhaustive"}
            Greedy deletion with swaps from several starts; greedy deletion alone; the cases of largest
            first-order effect; or every set, where there are few enough.
        by : str, list of str, array_like or Series, optional
            Delete whole groups, which `alpha` and `size` then count.
        n_jobs : int, optional
            Threads; all cores by default.
        progress : bool, optional
            Whether to show a progress bar; by default one appears after two seconds.

        Returns
        -------
        Subset
            The cases, the target before and after, and the refit.

        Examples
        --------
        >>> fit = gd.lm("re78 ~ treat", gd.datasets.load("nsw"))
        >>> subset = fit.most_influential_subset(0.01, "treat", direction="decrease")
        >>> len(subset.cases), round(subset.before), round(subset.after)
        (4, 1794, 1062)
        """
        work = Work(n_jobs, progress)
        return find_subset(self, alpha, h, size=size, direction=direction, method=method, by=by, work=work)

    def case_influence_graph(
        self,
        cases: Any = None,
        *,
        measure: str | None = None,
        loss: LossChoice = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> CaseInfluenceGraph:
        """Follow a measure ``M_i(omega)`` as each case's weight omega slides from 1 to 0 (Cook 1986).

        Every point is an exact fit. R has no counterpart.

        Parameters
        ----------
        cases : label or list of labels, optional
            All by default.
        measure : str, optional
            As in `cooks_distance`.
        loss : str or callable, optional
            As in `cooks_distance`.
        n_jobs : int, optional
            Threads; all cores by default.
        progress : bool, optional
            Whether to show a progress bar; by default one appears after two seconds.

        Returns
        -------
        CaseInfluenceGraph
            Values at any omega, global and local influence, and a plot.

        Examples
        --------
        >>> fit = gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss"))
        >>> fit.case_influence_graph([20]).at([0, 0.5, 1]).round(3)
        omega    0.0   0.5  1.0
        20     0.692  0.12  0.0
        """
        self._require_optimum("case influence graphs")
        positions = np.arange(len(self._model.y)) if cases is None else self._positions(cases, "cases")
        return CaseInfluenceGraph(self, positions, measure, loss, Work(n_jobs, progress))

    def case_weight_path(self, case: Any) -> CaseWeightPath:
        """Follow the whole fit as one case's weight omega slides from 1 to 0 (Lee, Tu and Zhu).

        For an SVM the path is piecewise linear, and is found exactly. R has no counterpart.

        Parameters
        ----------
        case : label
            The case's row label.

        Returns
        -------
        CaseWeightPath
            Scores and coefficients at any omega.

        Examples
        --------
        >>> fit = gd.lm("re78 ~ treat", gd.datasets.load("nsw"))
        >>> round(float(fit.case_weight_path(131).params(0.5)["treat"]))
        1648
        """
        self._require_optimum("a case-weight path")
        return self._path(locate_one(self._design, case))

    def leave_one_out(self, *, n_jobs: int | None = None, progress: bool | None = None) -> pd.DataFrame:
        """Predict each case from the exact fit without it.

        In R this takes n refits, as in ``boot::cv.glm``.

        Parameters
        ----------
        n_jobs : int, optional
            Threads; all cores by default.
        progress : bool, optional
            Whether to show a progress bar; by default one appears after two seconds.

        Returns
        -------
        DataFrame
            `score`, `prediction`, `loss` (half the unit deviance or the hinge, unweighted) and `status`.

        Examples
        --------
        >>> fit = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial")
        >>> round(float(fit.leave_one_out()["loss"].mean()), 3)
        0.595
        """
        self._require_optimum("leave-one-out fits")
        status, scores = held_out_scores(self._model, Work(n_jobs, progress))
        columns = {
            "score": scores,
            "prediction": self._predictions(scores),
            "loss": self._model.loss(scores, self._model.y),
            "status": status_series(status, self._design.labels).array,
        }
        return marked(pd.DataFrame(columns, self._design.labels), exact=True)

    # Reporting

    def augment(self) -> pd.DataFrame:
        """Add fitted values and case statistics to the data, as broom's ``augment``.

        Returns
        -------
        DataFrame
            Every input row. The new columns start with a dot, and are missing for rows that were not fitted.

        Examples
        --------
        >>> gd.lm("y ~ x", gd.datasets.load("cloth")).augment().columns.tolist()
        ['x', 'y', '.fitted', '.resid', '.hat', '.sigma', '.cooksd', '.std_resid']
        """
        frame = self._design.frame
        added = self._case_columns().set_axis(self._design.rows).reindex(range(len(frame)))
        return frame.assign(**{name: column.array for name, column in added.items()})

    def report(self, path: str | PathLike[str]) -> Path:
        """Write one self-contained HTML page: findings in plain words, the summary and the plots.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Returns
        -------
        pathlib.Path
            That file.

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     gd.lm("y ~ x", gd.datasets.load("cloth")).report(f"{folder}/cloth.html").name
        'cloth.html'
        """
        return self._write_report(path)

    def _require_room_for_coefficients(self, rows: int) -> None:
        width = len(self._design.names)
        require_memory(
            2 * rows * width,
            f"A table of {rows:,} cases by {width:,} coefficients",
            "Use influence().on(h), which gives one quantity's influence from a single solve.",
            UnsupportedError,
        )
