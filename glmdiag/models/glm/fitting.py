"""From rows and options to an estimate, with a warning for whatever is wrong with it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmdiag._checks import listing
from glmdiag._typing import Array
from glmdiag.errors import ConvergenceWarning, DataError, FitError, SeparationWarning, UnsupportedError, warn
from glmdiag.formula import Design
from glmdiag.models.glm.core.covariance import Covariance
from glmdiag.models.glm.core.firth.fit import FirthInference, FirthProblem
from glmdiag.models.glm.core.firth.model import FirthModel
from glmdiag.models.glm.core.fit import Problem, first_fit
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.core.theta import estimate_theta
from glmdiag.models.glm.core.wide import WIDE
from glmdiag.models.glm.spec import GlmSpec
from glmdiag.numerics.rows import Block, Rows
from glmdiag.numerics.sandwich import require_clusters
from glmdiag.protocol import Status

_SEVERAL_PEAKS = (
    "The penalised likelihood has more than one peak, as cases of high leverage can cause. This is the highest "
    "found; logistf may stop at another. Prefer conf_int(method='profile') to the standard errors."
)


class Classes(NamedTuple):
    """The parts of a fit that Firth's penalty replaces."""

    problem: type[Problem]
    inference: type[Inference]
    model: type[GlmModel]


def classes_for(spec: GlmSpec) -> Classes:
    return (
        Classes(FirthProblem, FirthInference, FirthModel)
        if spec.firth
        else Classes(Problem, Inference, GlmModel)
    )


def ridge_of(spec: GlmSpec, width: int, has_intercept: bool) -> Array:
    ridge = np.full(width, spec.lam)
    ridge[: int(has_intercept)] = 0.0
    return ridge


def fit_rows(rows: Rows, spec: GlmSpec, design: Design) -> tuple[Inference, GlmSpec]:
    """Fit; return the fit, and the options with theta filled in. `design` need hold no rows."""
    has_intercept = design.has_intercept
    if spec.firth and rows.width > WIDE:
        raise UnsupportedError(
            f"firth=True needs the determinant of a {rows.width:,} by {rows.width:,} matrix at every step, and "
            f"{WIDE:,} columns are the most. Merge rare levels, or use lam > 0 instead."
        )
    classes = classes_for(spec)
    problem, estimate, aliases = first_fit(
        rows, spec.loss, ridge_of(spec, rows.width, has_intercept), design.precision, classes.problem
    )
    if not len(problem.columns):
        raise DataError(
            "Every column of the model matrix is zero, so there is nothing to fit. Check the formula."
        )
    if spec.theta_estimated and spec.theta is None:
        problem, estimate = estimate_theta(problem, estimate)
        spec = replace(spec, theta=getattr(problem.loss.family, "theta", np.inf))
        if spec.theta == np.inf and estimate.status != Status.NOT_CONVERGED:
            warn(
                "The counts are not overdispersed, so theta has no finite estimate and this is the Poisson fit. "
                "Use family='poisson'.",
                ConvergenceWarning,
            )
    fit = classes.inference(problem, estimate, has_intercept, spec.theta_estimated, aliases)
    require_clusters(Covariance(fit, spec.errors(design.cluster)).cluster_counts)
    if estimate.status == Status.NOT_CONVERGED and not np.isfinite(fit.totals.deviance):
        raise FitError(
            f"No coefficients were found at which link={spec.link!r} gives every row a mean that family="
            f"{spec.family!r} allows. Use the family's default link, or link='log'."
        )
    warn_of_status(fit, design.names)
    return fit, spec


def explain_status(fit: Inference, names: Sequence[str]) -> str:
    """What is wrong with a fit, and what to do about it; empty if nothing is."""
    lost = listing((name for name, bad in zip(names, fit.estimate.undetermined, strict=True) if bad), 8)
    if isinstance(fit, FirthInference) and fit.estimate.status == Status.NOT_CONVERGED:
        return "The fit did not converge, so its numbers are not estimates. Simplify the model, or check the offset."
    return {
        Status.OK: _SEVERAL_PEAKS if _has_other_peaks(fit) else "",
        Status.SEPARATED: f"The data are separated: some cases can be predicted perfectly, so there is no finite "
        f"estimate for {lost}. These are NaN; any others are fitted to the remaining cases. "
        + _remedy_for_separation(fit),
        Status.RANK_LOST: f"The cases that remain do not determine {lost}, so these are NaN.",
        Status.NOT_CONVERGED: "The fit did not converge, so its numbers are not estimates. The optimum may lie where "
        f"link={fit.loss.link.name!r} reaches the edge of the family's range; try the default link, or lam > 0.",
    }[fit.estimate.status]


def _has_other_peaks(fit: Inference) -> bool:
    return isinstance(fit, FirthInference) and fit.estimate.status == Status.OK and fit.has_other_peaks


def suits_firth(fit: Inference) -> bool:
    """Whether firth=True is worth advising."""
    logistic = (fit.loss.family.name, fit.loss.link.name) == ("binomial", "logit")
    return logistic and isinstance(fit.problem.rows, Block) and not fit.penalised


def _remedy_for_separation(fit: Inference) -> str:
    if suits_firth(fit):
        return (
            "Use firth=True, which gives finite estimates, or merge or remove the levels or terms concerned."
        )
    return "Merge or remove the levels or terms concerned, or set lam > 0."


def warn_of_status(fit: Inference, names: Sequence[str]) -> None:
    status = fit.estimate.status
    if status == Status.RANK_LOST or _has_other_peaks(fit):
        warn(explain_status(fit, names))
    elif status != Status.OK:
        warn(
            explain_status(fit, names),
            SeparationWarning if status == Status.SEPARATED else ConvergenceWarning,
        )
