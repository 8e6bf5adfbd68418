"""A GLM fitted in memory."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._checks import one_of
from glmdiag._keys import Keys, State
from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.formula import Design, NewRows
from glmdiag.models.glm.core.covariance import Covariance
from glmdiag.models.glm.core.fit import Problem
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.core.state import (
    estimate_from_state,
    estimate_to_state,
    space_from_state,
    space_to_state,
)
from glmdiag.models.glm.estimates import GlmEstimates
from glmdiag.models.glm.fitting import fit_rows, ridge_of, warn_of_status
from glmdiag.models.glm.guarantees import Guarantees, InfluenceConvergence, measure_convergence
from glmdiag.models.glm.influence import GLMInfluence
from glmdiag.models.glm.plots import draw_fit, write_report
from glmdiag.models.glm.response import doubt_about_counts, make_block, warn_about_counts
from glmdiag.models.glm.spec import GlmSpec
from glmdiag.models.glm.summary import brief, summarise
from glmdiag.numerics.coordinates import NullSpace
from glmdiag.numerics.rows import Block
from glmdiag.protocol import Status
from glmdiag.report.document import Summary
from glmdiag.results.display import Shown
from glmdiag.results.fit import Fit
from glmdiag.results.path import CaseWeightPath
from glmdiag.results.robustness import Robustness, assess_robustness

_SPEC_KEYS = Keys("family link theta lam cov theta_estimated")


def fit_glm(design: Design, spec: GlmSpec, case_weights: Array | None = None) -> "GLMResult":
    """Fit a design. `case_weights` are frequencies."""
    block = _block_of(design, spec, case_weights)
    warn_about_counts(design.response.name, doubt_about_counts(spec.loss.family, block))
    covariance, spec, aliases = fit_rows(
        block,
        spec,
        design.names,
        has_intercept=design.has_intercept,
        clustered=design.cluster is not None,
        weighted=design.weights is not None,
    )
    return GLMResult(design, GlmModel(covariance), spec, aliases)


def _block_of(design: Design, spec: GlmSpec, case_weights: Array | None) -> Block:
    columns = {"weights": design.weights, "offset": design.offset, "cluster": design.cluster}
    block = make_block(spec.loss.family, design.X, design.response, design.labels, **columns)
    return block if case_weights is None else replace(block, case=case_weights)


class GLMResult(GlmEstimates, Shown, Fit, kind="glm"):
    """A fitted generalised linear model, as `gd.glm` and `gd.lm` return it.

    Its members have statsmodels' names and R 4.6's values.

    Examples
    --------
    >>> fit = gd.glm("y ~ offset(log(x))", gd.datasets.load("cloth"), "poisson")
    >>> fit.params.round(3).to_dict(), round(fit.deviance, 1)
    ({'Intercept': 0.412}, 64.5)
    """

    _model: GlmModel

    def __init__(self, design: Design, model: GlmModel, spec: GlmSpec, aliases: NullSpace | None) -> None:
        self._design, self._model, self._spec, self._aliases = design, model, spec, aliases
        self._covariance, self._names = model.covariance, design.names
        self._response, self._encoding = design.response, design.encoding

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted means. R: ``fitted``."""
        return self.predict()

    def residuals(self, type: str = "deviance") -> pd.Series:
        """Give the residuals, as R's ``residuals(fit, type)``.

        Parameters
        ----------
        type : {"deviance", "pearson", "working", "response"}
            The signed root of a case's deviance; ``(y - mu) sqrt(w / V(mu))``; ``(y - mu) deta/dmu``;
            or ``y - mu``.

        Returns
        -------
        Series
            By case.

        Examples
        --------
        >>> fit = gd.glm("y ~ offset(log(x))", gd.datasets.load("cloth"), "poisson")
        >>> round(float(fit.residuals("pearson").max()), 2)
        3.94
        """
        one_of("type", type, ("deviance", "pearson", "working", "response"))
        block, loss, eta = self._model.block, self._inference.loss, self._scores(None)
        with np.errstate(all="ignore"):
            values = block.y - loss.link.mean(eta)
            if type == "working":
                values = loss.working_residual(eta, block.y)
            elif type == "pearson":
                values = block.weighted(loss.pearson(eta, block.y), np.sqrt(block.weight))
            elif type == "deviance":
                sizes = np.sqrt(2 * np.maximum(loss.value(eta, block.y), 0))
                values = block.weighted(np.sign(loss.pearson(eta, block.y)) * sizes, np.sqrt(block.weight))
        return pd.Series(values, self._design.labels, name=type)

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
        return summarise(self, top)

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
        """Find how few cases must be deleted to overturn a result. Each answer is confirmed by a refit.

        These are the questions of R's zaminfluence, answered by a search and not by the linear approximation.
        For least squares, a change of sign also gets a proved lower bound.

        Parameters
        ----------
        term : str or array_like
            A coefficient's name, or a linear combination.
        changes : sequence of {"sign", "significance", "both"}
            Change the sign; lose or gain significance; be significant with the opposite sign.
        level : float, default 0.95
            The confidence level. Standard errors are of the fit's own kind.
        max_fraction : float, default 0.1
            Give up beyond this share of the cases.
        by : str, list of str, array_like or Series, optional
            Delete whole groups.
        n_jobs : int, optional
            Threads; all cores by default.
        progress : bool, optional
            Whether to show a progress bar; by default one appears after two seconds.

        Returns
        -------
        Robustness
            A table with a row per change, and the cases.

        Examples
        --------
        >>> fit = gd.lm("re78 ~ treat", gd.datasets.load("nsw"))
        >>> fit.robustness("treat", changes=["significance", "sign"]).table["n_dropped"].tolist()
        [4, 17]
        """
        work = Work(n_jobs, progress)
        return assess_robustness(
            self, term, changes=changes, level=level, max_fraction=max_fraction, by=by, work=work
        )

    def guarantees(self, *, delta: float = 0.05, alpha: float = 0.01, tol: float = 1e-4) -> Guarantees:
        """Evaluate the quantities in the theorems of Fisher et al. for this fit.

        The squared error of the influence function is of order ``p_star^2 / (mu_star n)``. The constants are
        unknown, so these are scales and not bounds. R has no counterpart.

        Parameters
        ----------
        delta : float, default 0.05
            The theorems' probability of failure.
        alpha : float, default 0.01
            The share of cases in a most influential subset.
        tol : float, default 1e-4
            The squared error at which solver costs are predicted.

        Returns
        -------
        Guarantees
            `p_star`, `mu_star`, `kappa`, the error scales and each solver's cost.

        Examples
        --------
        >>> round(gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial").guarantees().p_star, 1)
        2.1
        """
        return Guarantees._of(self, delta=delta, alpha=alpha, tol=tol)

    def influence_convergence(
        self,
        sizes: Any = None,
        repeats: int = 30,
        seed: int = 0,
        *,
        h: Any = None,
        alpha: float = 0.05,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> InfluenceConvergence:
        """Run the experiment of Fisher et al. on these data: how fast does estimated influence settle?

        The full fit stands in for the population. Theory has the squared error falling as ``1 / n``.

        Parameters
        ----------
        sizes : sequence of int, optional
            The sample sizes; by default six, each twice the last, from ``100 (1 + p // 4)``.
        repeats : int, default 30
            Samples of each size.
        seed : int, default 0
            The seed of the sampling.
        h : target, optional
            The target of the most influential subset; by default the last coefficient.
        alpha : float, default 0.05
            The share of cases in that subset.
        n_jobs : int, optional
            Threads; all cores by default.
        progress : bool, optional
            Whether to show a progress bar; by default one appears after two seconds.

        Returns
        -------
        InfluenceConvergence
            `table`, `slope` and `plot()`.

        Examples
        --------
        >>> fit = gd.lm("got ~ any", gd.datasets.load("thornton_hiv"))
        >>> round(fit.influence_convergence([100, 400, 1600]).slope)
        -1
        """
        return measure_convergence(self, sizes, repeats, seed, h=h, alpha=alpha, work=Work(n_jobs, progress))

    def plot(
        self,
        kind: str = "diagnostics",
        *,
        term: str | None = None,
        mark: Any = None,
        label: int = 3,
        ax: Any = None,
    ) -> Any:
        """Draw diagnostic plots.

        Parameters
        ----------
        kind : {"diagnostics", "leverage", "added_variable"}
            The four panels of R's ``plot(fit)``; residuals against leverage with contours of Cook's distance;
            or car's ``avPlot``. See also ``influence().plot()``.
        term : str, optional
            The coefficient of an added-variable plot.
        mark : list of labels or Subset, optional
            Cases to mark in an added-variable plot, which then also shows the slope without them.
        label : int, default 3
            How many notable cases to name.
        ax : matplotlib.axes.Axes, optional
            Where to draw (four axes for "diagnostics"); a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes or array of Axes
            The axes.

        Examples
        --------
        >>> fit = gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss"))
        >>> ax = fit.plot("added_variable", term="WATERTEMP", mark=[0, 2, 3, 20])
        """
        return draw_fit(self, kind, term, mark, label, ax)

    @property
    def _weights(self) -> Array:
        return self._model.data.weight

    def _with(self, model: GlmModel) -> Self:
        warn_of_status(model.fit, self._names)
        return type(self)(self._design, model, self._spec, self._aliases)

    def _with_lam(self, lam: float) -> "GLMResult":
        return fit_glm(self._design, replace(self._spec, lam=lam), self._model.case_weights)

    def _influence(self, exact: bool | None, solver: Any, by: Any, work: Work) -> GLMInfluence:
        return GLMInfluence(self, exact, solver, by, work)

    def _path(self, case: int) -> CaseWeightPath:
        return CaseWeightPath(self, case)

    def _scores(self, rows: NewRows | None) -> Array:
        if rows is not None:
            return self._scores_at(rows.X, rows.offset)
        model = self._model
        if model.fit.estimate.null is None:
            return model.scores
        return np.where(model.active, model.scores, self._scores_at(model.data.X, model.data.offset))

    def _one_step_cook(self) -> tuple[IntArray, Array]:
        self._warn_if_perfect()
        classical = self._model.classical
        return np.where(classical.lost, Status.RANK_LOST, Status.OK).astype(
            np.int8
        ), classical.cooks_distance()

    def _case_columns(self) -> pd.DataFrame:
        influence = self._influence(False, "auto", None, Work())
        columns = {
            ".fitted": self.fittedvalues,
            ".resid": self.residuals("response" if self._spec.least_squares else "deviance"),
            ".hat": influence.hat,
            ".sigma": influence._classical("deleted_scale"),
            ".cooksd": influence.cooks_distance,
            ".std_resid": influence.rstandard,
        }
        return pd.DataFrame({name: column.to_numpy() for name, column in columns.items()})

    def _write_report(self, path: str | PathLike[str]) -> Path:
        return write_report(self, path)

    def _shown(self) -> Summary:
        return brief(self)

    def _state(self) -> State:
        return {
            "design": self._design.to_state(),
            "spec": _SPEC_KEYS.pack(self._spec),
            "case_weights": self._model.case_weights,
            "columns": self._inference.problem.columns,
            "estimate": estimate_to_state(self._inference.estimate),
            "aliases": space_to_state(self._aliases),
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        design, spec = Design.from_state(state["design"]), GlmSpec(*_SPEC_KEYS.unpack(state["spec"]))
        ridge = ridge_of(spec, len(design.names), design.has_intercept)
        problem = Problem(_block_of(design, spec, state["case_weights"]), spec.loss, ridge, state["columns"])
        fit = Inference(
            problem, estimate_from_state(state["estimate"]), design.has_intercept, spec.theta_estimated
        )
        model = GlmModel(Covariance(fit, spec.cov, design.cluster is not None))
        return cls(design, model, spec, space_from_state(state["aliases"]))
