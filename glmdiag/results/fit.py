"""What every fit in memory offers, written once against the model protocol."""

from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from glmdiag._checks import flag, one_of
from glmdiag._typing import IntArray
from glmdiag.diagnostics.measures import LossChoice
from glmdiag.errors import DataError, GlmdiagError
from glmdiag.protocol import refuse, required
from glmdiag.report.document import Summary
from glmdiag.results.analysis import Analysis
from glmdiag.results.analysis.intervals import predict_interval
from glmdiag.results.classification import Classification
from glmdiag.results.description import Description
from glmdiag.results.distances import Distances
from glmdiag.results.graph import CaseInfluenceGraph
from glmdiag.results.influence import Influence
from glmdiag.results.labels import (
    checked_case_weights,
    locate_one,
    matrix_frame,
    warn_if_labels_repeat,
    with_columns,
)
from glmdiag.results.leave_out import LeaveOut, leave_each_out
from glmdiag.results.path import CaseWeightPath
from glmdiag.results.prediction import leave_one_out, scores_at
from glmdiag.results.relearning import with_masked_rows
from glmdiag.results.reporting import write_report
from glmdiag.results.robustness import Robustness, assess_robustness
from glmdiag.results.storage import Stored
from glmdiag.results.subset import Subset, SubsetQuestion, find_subset, positions_in
from glmdiag.results.subset.selection import LabelledUnits


class Fit(Analysis, Classification, Stored):
    """A fitted model with the labels of its data. A subclass gives `_record`, and may replace the views' classes."""

    _description: ClassVar[type[Description]] = Description
    _influence: ClassVar[type[Influence]] = Influence
    _path: ClassVar[type[CaseWeightPath]] = CaseWeightPath

    def _shown(self) -> Summary:
        return self._description(self).brief()

    @property
    def model_matrix(self) -> pd.DataFrame:
        """The design, cases by coefficients; it has sparse columns if it is stored so. R: ``model.matrix``."""
        return matrix_frame(self._design)

    def decision_function(self, newdata: Any = None) -> Any:
        """Give the score: a GLM's linear predictor, offset included, or an SVM's decision value f.

        R: ``predict(fit, newdata, type = "link")``.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to score; by default the fitted ones.

        Returns
        -------
        Series or DataFrame
            One value per row, NaN for a row with a missing predictor. `multinom`, and an SVM of more than two
            classes, have a column for each pair: "b vs a" is positive in favour of b.

        Examples
        --------
        >>> fit = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial")
        >>> fit.decision_function({"LI": [1.0, 2.0]}).round(3).tolist()
        [-0.88, 2.017]
        """
        record = self._record
        predictor = required(record.model.predictor, "Predicting", "predictor")
        if newdata is None:
            return record.by_case(predictor.scores, "score")
        rows = record.new_rows(newdata)
        return record.by_row(scores_at(rows, predictor.scores_of), rows.labels, "score")

    def predict(
        self, newdata: Any = None, type: str = "response", *, interval: str | None = None, level: float = 0.95
    ) -> Any:
        """Predict the response: a GLM's mean, or an SVM's class.

        R: ``predict(fit, newdata, type = "response")``. Note that R's default is the link.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to predict; by default the fitted ones.
        type : {"response", "link"}
            "link" gives `decision_function`.
        interval : {"confidence", "prediction", "jackknife+"}, optional
            For the mean, ``x'b +- t sqrt(x'Vx)`` mapped from the link scale; for a new response of a linear model,
            with ``phi / w`` added to that variance; or for a new response of any regression, Barber et al.'s
            quantiles of ``mu_-i(x) +- |y_i - mu_-i(x_i)|`` over the exact deletions.
        level : float, default 0.95
            The interval's level.

        Returns
        -------
        Series or DataFrame
            One value per row, missing for a row with a missing predictor. With `interval`, a frame of `estimate`,
            its `se` (but for the jackknife+), `lower` and `upper`.

        Examples
        --------
        >>> fit = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial")
        >>> fit.predict({"LI": [1.0, 2.0]}).round(3).tolist()
        [0.293, 0.883]
        >>> fit.predict({"LI": [1.0]}, interval="confidence").round(3)
           estimate     se  lower  upper
        0     0.293  0.103  0.135  0.524
        """
        if interval is not None:
            record, work = self._using(None, None)
            return predict_interval(record, newdata, type, interval, level, work)
        one_of("type", type, ("response", "link"))
        scores = self.decision_function(newdata)
        if type == "link":
            return scores
        return pd.Series(
            self._record.predictions(scores.to_numpy()), scores.index, name=self._design.response.name
        )

    def refit(self, *, drop: Any = None, case_weights: Any = None, relearn: bool = False) -> Self:
        """Fit again without some cases, or with other case weights.

        Unless `relearn`, the model matrix, scaling, kernel and theta stay as they are, and a dropped case keeps
        its row in per-case output, with zero influence. R: ``update(fit, subset = -cases)``.

        Parameters
        ----------
        drop : label, list of labels, boolean mask or Subset, optional
            The cases to delete.
        case_weights : array_like, Series or str, optional
            A frequency for each case: 0 is deletion and 2 is duplication. They replace the current ones.
        relearn : bool, default False
            Whether to take the rows out of the data and run the same call, so that theta, spline knots, scaling
            and a factor's levels are learnt again. `robustness` reports this fit.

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
        model, cases = self._record.model, self._record.cases
        weights = (
            model.case_weights.copy() if case_weights is None else checked_case_weights(cases, case_weights)
        )
        if drop is not None:
            weights[positions_in(cases, drop, "drop")] = 0
        if not weights[model.active | (model.case_weights == 0)].any():
            raise DataError("refit would leave no case with positive weight. Drop fewer cases.")
        if not model.takes_weights and np.any(weights * (1 - weights)):
            refuse("case_weights=", "weights", "Use drop=, or give the function a weights argument.")
        if flag("relearn", relearn):
            return required(self._record.relearn, "relearn=True", "refit")(
                with_masked_rows(cases, weights, drop)
            )
        changed: IntArray = np.flatnonzero(weights != model.case_weights)
        return self._record.wrap(model.refit(changed, weights[changed]))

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
        n_jobs, progress : optional
            How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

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
        record, work = self._using(n_jobs, progress)
        return self._influence(record, exact, solver, by, work)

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
        n_jobs, progress : optional
            How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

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
        record, work = self._using(n_jobs, progress)
        return Distances(record, exact, by, work, measure, loss).series()

    def most_influential_subset(
        self,
        alpha: float | None = None,
        h: Any = None,
        *,
        size: int | None = None,
        direction: str = "increase",
        method: str = "search",
        by: Any = None,
        effort: float = 1.0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Subset:
        """Find the few cases whose deletion moves a target most: ``max h(fit without S)`` over small sets S.

        The change that is reported always comes from a real refit. The result's `optimal` says whether it is
        proved that no set does more. For a linear target of a least-squares fit, its `upper_bound` is the most that
        any set could do. "linear" is the method of Fisher et al. and of R's zaminfluence.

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
        effort : float, default 1.0
            Multiplies the operations that the proof of `upper_bound` may take; 0 skips it. With "search", a better
            set that the proof turns up becomes the answer.
        n_jobs, progress : optional
            How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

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
        >>> subset.optimal, round(subset.upper_bound)
        (True, 732)
        """
        record, work = self._using(n_jobs, progress)
        labelled = LabelledUnits.of(record.cases, record.model.active, by)
        question = SubsetQuestion.of(labelled, alpha, size, direction, method)
        found = Subset(*find_subset(record, question, h, work, effort))
        if by is None:
            warn_if_labels_repeat(record.cases, found.cases)
        return found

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
        """Find how few cases must be deleted to overturn a result. Each answer is confirmed by a refit.

        These are the questions of R's zaminfluence, answered by a search and not by the linear approximation.
        For least squares there is also a proved lower bound: for the sign, and with model errors for significance.
        What is reported is the fit of the same call to the remaining rows. A deletion may lose other coefficients, as
        a state takes its dummy with it.

        Parameters
        ----------
        term : str, array_like, callable or target
            A coefficient's name, a linear combination, a function of `params` (tested by the delta method), or one
            of `gd.targets`, such as a joint test or a marginal effect.
        changes : sequence of {"sign", "significance", "both"}, optional
            Change the sign; lose or gain significance; be significant with the opposite sign. By default all
            three; the sign alone without standard errors, and significance alone for a joint test.
        null : float, default 0
            The value that the target is tested against. "sign" is then that of the difference.
        level : float, default 0.95
            The confidence level. Standard errors are of the fit's own kind.
        max_fraction : float, default 0.1
            Give up beyond this share of the cases.
        by : str, list of str, array_like or Series, optional
            Delete whole groups.
        effort : float, default 1.0
            Multiplies the operations that the proofs may take, which the changes share; 0 skips them. A smaller set
            that a proof turns up becomes the answer.
        n_jobs, progress : optional
            How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

        Returns
        -------
        Robustness
            A table with a row per change, and the cases.

        Examples
        --------
        >>> fit = gd.lm("re78 ~ treat", gd.datasets.load("nsw"))
        >>> table = fit.robustness("treat", changes=["significance", "sign"]).table
        >>> table["n_dropped"].tolist(), table["lower_bound"].tolist()
        ([4, 17], [4, 17])
        """
        record, work = self._using(n_jobs, progress)
        options = {
            "changes": changes,
            "level": level,
            "max_fraction": max_fraction,
            "by": by,
            "effort": effort,
            "null": null,
        }
        found = Robustness(*assess_robustness(record, term, **options, work=work))
        if by is None:
            warn_if_labels_repeat(record.cases, *found.cases.values())
        return found

    def leave_out(
        self,
        h: Any,
        by: Any = None,
        *,
        null: float = 0.0,
        level: float = 0.95,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> LeaveOut:
        """Give a target, with its test, in the fit without each case or each group: ``h(fit without g)``.

        Each line is the fit of the same call to the remaining rows, so theta, knots, scaling and degrees of freedom
        are learnt again. A deletion may lose other coefficients, as a state takes its dummy with it. It takes a
        refit per line. R: a loop over ``update(fit, subset = state != s)``.

        Parameters
        ----------
        h : str, array_like, callable or target
            A coefficient's name, a combination such as ``"a - 2*b"``, a function of `params`, or one of
            `gd.targets`. A function's standard error is the delta method's, ``sqrt(g' V g)`` for its gradient g.
        by : str, list of str, array_like or Series, optional
            Leave out whole groups.
        null : float, default 0
            The value that the target is tested against, such as 1 for a ratio.
        level : float, default 0.95
            The confidence level. Standard errors are of the fit's own kind.
        n_jobs, progress : optional
            How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

        Returns
        -------
        LeaveOut
            `table`, `summary()` and a forest `plot()`.

        Examples
        --------
        >>> left = gd.lm("re78 ~ treat", gd.datasets.load("nsw")).leave_out("treat")
        >>> int(left.table["estimate"].idxmin()), round(left.table["estimate"].min())
        (131, 1501)
        """
        record, work = self._using(n_jobs, progress)
        return LeaveOut(*leave_each_out(record, h, by, null, level, work))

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
        n_jobs, progress : optional
            How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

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
        record, work = self._using(n_jobs, progress)
        every = np.arange(len(record.cases.rows))
        positions = every if cases is None else positions_in(record.cases, cases, "cases")
        return CaseInfluenceGraph(record, positions, measure, loss, work)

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
        return self._path(self._record, locate_one(self._record.cases, case))

    def leave_one_out(self, *, n_jobs: int | None = None, progress: bool | None = None) -> pd.DataFrame:
        """Predict each case from the exact fit without it.

        In R this takes n refits, as in ``boot::cv.glm``.

        Parameters
        ----------
        n_jobs, progress : optional
            How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

        Returns
        -------
        DataFrame
            `score`, `prediction`, `loss` (half the unit deviance or the hinge, unweighted) and `status`. With a score
            for each pair of classes, `margin` (see `suspect_labels`) stands for `score`, the prediction is a class,
            and further columns have any probabilities and the scores.

        Examples
        --------
        >>> fit = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial")
        >>> round(float(fit.leave_one_out()["loss"].mean()), 3)
        0.595
        """
        return leave_one_out(*self._using(n_jobs, progress))

    def complexity(self) -> float:
        """Give the effective degrees of freedom, from the fit's sensitivity to its case weights.

        It is ``sum_i (1 - d log|a_i| / d log c_i)``, where ``a_i = -c_i loss_i'`` is the pull of case i on the fit
        and c_i its weight. That equals the trace of the hat matrix for a GLM (R: ``sum(hatvalues(fit))``), and the
        number of independent cases on a kink of the loss for an SVM, `svr` and `rq`.

        Returns
        -------
        float
            The intercept counts as 1.

        Examples
        --------
        >>> stackloss = gd.datasets.load("stackloss")
        >>> [round(gd.lm("STACKLOSS ~ .", stackloss, lam=lam).complexity(), 2) for lam in (0, 100)]
        [4.0, 3.17]
        """
        model = self._record.model
        model.require_optimum("the complexity")
        return model.complexity()

    # Reporting

    def summary(self, *, top: int = 5) -> Summary:
        """Describe the fit as R's ``summary`` does, and then the cases that matter, deleted exactly.

        Parameters
        ----------
        top : int, default 5
            How many cases to list.

        Returns
        -------
        Summary
            It prints as text and shows as HTML in a notebook; see also its `as_latex` and `as_markdown`.

        Examples
        --------
        >>> print(gd.lm("re78 ~ treat", gd.datasets.load("nsw")).summary())
        Linear model: re78 ~ treat
        ...
        """
        record, work = self._using(None, None)
        with work.bar("Summary"):
            return self._description(self, record, work).summary(top)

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
        cases = self._record.cases
        return with_columns(cases.frame, self._case_columns().set_axis(cases.rows))

    def _case_columns(self) -> pd.DataFrame:
        """What `augment` adds."""
        return self.influence().to_frame().rename(columns={"cooks_distance": "cooksd"}).add_prefix(".")

    def report(
        self, path: str | PathLike[str], *, term: Any = None, by: Any = None, level: float = 0.95
    ) -> Path:
        """Write one self-contained HTML page for a referee: findings in plain words, then tables and plots.

        Coefficients have intervals, and are also shown as ``exp(b)`` where the link makes that a ratio. R has no
        counterpart.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        term : str or array_like, optional
            The result that matters. The page then gives its `robustness`, and names the cases.
        by : str, list of str, array_like or Series, optional
            For that robustness, delete whole groups.
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        pathlib.Path
            That file.

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     gd.lm("y ~ x", gd.datasets.load("cloth")).report(f"{folder}/cloth.html", term="x").name
        'cloth.html'
        """
        record, work = self._using(None, None)
        with work.bar("Report"):
            return write_report(self._description(self, record, work), path, term, by, level)
