"""A GLM fitted in memory."""

from dataclasses import replace
from typing import Any, Self

import pandas as pd

from glmdiag._checks import one_of
from glmdiag._keys import Keys, State
from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.errors import UnsupportedError, warn
from glmdiag.formula import Design
from glmdiag.models.glm.convergence import InfluenceConvergence, measure_convergence
from glmdiag.models.glm.core.cases import FittedCases
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.core.state import (
    estimate_from_state,
    estimate_to_state,
    space_from_state,
    space_to_state,
)
from glmdiag.models.glm.describe import FirthDescription, GlmDescription
from glmdiag.models.glm.estimates import GlmEstimates
from glmdiag.models.glm.firth import penalised_limits
from glmdiag.models.glm.fitting import classes_for, fit_rows, ridge_of, warn_of_status
from glmdiag.models.glm.guarantees import Guarantees, measure_guarantees
from glmdiag.models.glm.influence import GLMInfluence
from glmdiag.models.glm.plots import ADDED_VARIABLE, PLOTS
from glmdiag.models.glm.quantile_residuals import quantile_residuals
from glmdiag.models.glm.response import doubt_about_counts, make_block, warn_about_counts
from glmdiag.models.glm.spec import GlmSpec
from glmdiag.models.glm.statistics import augmented_columns, residuals
from glmdiag.numerics.sandwich import REPAIRED
from glmdiag.protocol import Status
from glmdiag.results.fit import Fit
from glmdiag.results.fit_plots import draw_kind
from glmdiag.results.record import Record
from glmdiag.results.relearning import relearnt_design

_SPEC_KEYS = Keys(
    "family link theta lam cov theta_estimated", variance=None, ssc=None, sandwich_default=None, firth=False
)


def fit_glm(design: Design, spec: GlmSpec, case_weights: Array | None = None) -> "GLMResult":
    """Fit a design. `case_weights` are frequencies."""
    block = make_block(spec.loss.family, design, case_weights)
    warn_about_counts(design.response.name, doubt_about_counts(spec.loss.family, block))
    fit, spec = fit_rows(block, spec, design)
    model = classes_for(spec).model(FittedCases(fit, block), spec.errors(design.cluster))
    _warn_if_repaired(model)
    return GLMResult(design, model, spec)


def _warn_if_repaired(model: GlmModel) -> None:
    """At once, because every test and finding then rests on the repair."""
    if model.is_repaired:
        warn(REPAIRED)


class GLMResult(GlmEstimates, Fit):
    """A fitted generalised linear model, as `gd.glm` and `gd.lm` return it.

    Its members have statsmodels' names and R 4.6's values.

    Examples
    --------
    >>> fit = gd.glm("y ~ offset(log(x))", gd.datasets.load("cloth"), "poisson")
    >>> fit.params.round(3).to_dict(), round(fit.deviance, 1)
    ({'Intercept': 0.412}, 64.5)
    """

    _influence = GLMInfluence

    @property
    def _description(self) -> type[GlmDescription]:  # type: ignore[override]
        return FirthDescription if self.firth else GlmDescription

    @property
    def _record(self) -> Record:
        ways = {"with_lam": self._with_lam, "draw_rows": self._draw_rows, "relearn": self._relearn}
        return self._record_for(self._cases, self._model, **ways)

    def residuals(self, type: str = "deviance", *, seed: int = 0) -> pd.Series:
        """Give the residuals, as R's ``residuals(fit, type)``.

        Parameters
        ----------
        type : {"deviance", "pearson", "working", "response", "quantile"}
            The signed root of a case's deviance; ``(y - mu) sqrt(w / V(mu))``; ``(y - mu) deta/dmu``;
            ``y - mu``; or ``Phi^-1(u)``, with u drawn between ``P(Y < y)`` and ``P(Y <= y)``. These last are
            standard normal if the model is right, even for counts (R: ``statmod::qresiduals``).
        seed : int, default 0
            The seed of those draws.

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
        if one_of("type", type, ("deviance", "pearson", "working", "response", "quantile")) == "quantile":
            return self._record.by_case(quantile_residuals(self._model, seed), type)
        values = residuals(self._inference.loss, self._model.cases.data, self._model.predictor.scores, type)
        return self._record.by_case(values, type)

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
        self._refuse_firth("guarantees()")
        return measure_guarantees(
            self._model.determined_part, self.formula, delta=delta, alpha=alpha, tol=tol
        )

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
        n_jobs, progress : optional
            How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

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
        self._refuse_firth("influence_convergence()")
        return measure_convergence(
            self._record.determined_part, sizes, repeats, seed, h=h, alpha=alpha, work=Work(n_jobs, progress)
        )

    def plot(
        self,
        kind: str = "diagnostics",
        *,
        term: str | None = None,
        mark: Any = None,
        keep: Any = None,
        drop: Any = None,
        rename: Any = None,
        exponentiate: bool | None = None,
        interval: str | None = None,
        level: float | None = None,
        bins: int | None = None,
        seed: int | None = None,
        label: int = 3,
        ax: Any = None,
    ) -> Any:
        """Draw diagnostic plots, or the coefficients.

        Parameters
        ----------
        kind : str, default "diagnostics"
            See also ``influence().plot()``.

            - "diagnostics": the four panels of R's ``plot(fit)``.
            - "leverage": residuals against leverage, with contours of Cook's distance.
            - "added_variable": car's ``avPlot``.
            - "forest": the coefficients with their intervals, as modelsummary's ``modelplot``.
            - "binned_residuals": means of ``y - mu`` in bins, as arm's ``binnedplot``. The band is
              ``z sqrt(phi sum(w V(mu))) / sum(w)``.
            - "calibration": observed proportions against fitted probabilities, with Wilson's intervals.
            - "quantile_residuals": ``residuals("quantile")`` against the fit and against normal quantiles.
        term : str, optional
            The coefficient of an added-variable plot. For binned residuals, a column or a coefficient to bin
            by, in place of the fitted mean.
        mark : list of labels or Subset, optional
            Cases to mark in an added-variable plot, which then also shows the slope without them.
        keep, drop, rename, exponentiate, interval : optional
            For a forest plot, as in `gd.table`. Ratios go on a log scale. The intercept is shown only if kept.
        level : float, optional
            The confidence level of intervals and bands; 0.95 by default.
        bins : int, optional
            How many bins of equal weight: by default 10 for calibration, and otherwise ``sqrt(n)``, from 5 to 50.
        seed : int, optional
            The seed of the quantile residuals; 0 by default.
        label : int, default 3
            How many notable cases to name.
        ax : matplotlib.axes.Axes, optional
            Where to draw (four axes for "diagnostics", two for "quantile_residuals"); a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes or array of Axes
            The axes.

        Examples
        --------
        >>> fit = gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss"))
        >>> ax = fit.plot("added_variable", term="WATERTEMP", mark=[0, 2, 3, 20])
        >>> ax = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial").plot("forest", exponentiate=True)
        """
        options = {"keep": keep, "drop": drop, "rename": rename, "exponentiate": exponentiate}
        options |= {"interval": interval, "level": level, "bins": bins, "seed": seed}
        return draw_kind(self._record, PLOTS, kind, label, ax, term=term, mark=mark, **options)

    @property
    def firth(self) -> bool:
        """Whether the likelihood has Firth's penalty."""
        return self._spec.firth

    def _refuse_firth(self, what: str) -> None:
        if self.firth:
            raise UnsupportedError(
                f"{what} rests on theorems for a sum of losses, one for each case, and the penalty of firth=True is "
                "no such sum. Fit without it."
            )

    def _profile_limits(self, level: float) -> pd.DataFrame:
        if self.firth and self.cov_type == "model":
            return penalised_limits(self._record, level)
        return super()._profile_limits(level)

    def _with(self, model: GlmModel) -> Self:
        warn_of_status(model.inference, self._cases.names)
        _warn_if_repaired(model)
        return type(self)(self._cases, model, self._spec)

    def _relearn(self, case_weights: Array) -> "GLMResult":
        design, weights = relearnt_design(self._cases, case_weights)
        return fit_glm(design, self._spec.as_called(), weights)

    def _with_lam(self, lam: float) -> "GLMResult":
        return fit_glm(self._cases, replace(self._spec, lam=lam), self._model.case_weights)

    def _draw_rows(self, term: str, marked: IntArray, ax: Any) -> Any:
        return ADDED_VARIABLE.draw(self._record.determined_part, term, marked, ax)

    def _case_columns(self) -> pd.DataFrame:
        model = self._model.determined_part
        self._inference.warn_if_perfect()
        classical = model.cases.classical if model.status == Status.OK else None
        return augmented_columns(self._inference.loss, model.whole.data, model.predictor.scores, classical)

    def _state(self) -> State:
        return {
            "design": self._cases.to_state(),
            "spec": _SPEC_KEYS.pack(self._spec),
            "case_weights": self._model.case_weights,
            "columns": self._inference.problem.columns,
            "estimate": estimate_to_state(self._inference.estimate),
            "aliases": space_to_state(self._inference.aliases),
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        design = Design.from_state(state["design"])
        spec = GlmSpec(*_SPEC_KEYS.unpack(state["spec"]))
        ridge = ridge_of(spec, len(design.names), design.has_intercept)
        block = make_block(spec.loss.family, design, state["case_weights"])
        classes, estimate = classes_for(spec), estimate_from_state(state["estimate"])
        problem = classes.problem(block, spec.loss, ridge, state["columns"], design.precision)
        fit = classes.inference(
            problem, estimate, design.has_intercept, spec.theta_estimated, space_from_state(state["aliases"])
        )
        model = classes.model(FittedCases(fit, block), spec.errors(design.cluster))
        return cls(design, model, spec)
