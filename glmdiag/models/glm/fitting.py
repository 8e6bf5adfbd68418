"""From rows and options to an estimate, with a warning for whatever is wrong with it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glmdiag._checks import listing
from glmdiag._typing import Array
from glmdiag.errors import ConvergenceWarning, DataError, FitError, SeparationWarning, warn
from glmdiag.formula import Design
from glmdiag.models.glm.core.covariance import Covariance
from glmdiag.models.glm.core.fit import first_fit
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.theta import estimate_theta
from glmdiag.models.glm.spec import GlmSpec
from glmdiag.numerics.rows import Rows
from glmdiag.numerics.sandwich import require_clusters
from glmdiag.protocol import Status


def ridge_of(spec: GlmSpec, width: int, has_intercept: bool) -> Array:
    ridge = np.full(width, spec.lam)
    ridge[: int(has_intercept)] = 0.0
    return ridge


def fit_rows(rows: Rows, spec: GlmSpec, design: Design) -> tuple[Inference, GlmSpec]:
    """Fit; return the fit, and the options with theta filled in. `design` need hold no rows."""
    has_intercept = design.has_intercept
    problem, estimate, aliases = first_fit(
        rows, spec.loss, ridge_of(spec, rows.width, has_intercept), design.precision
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
    fit = Inference(problem, estimate, has_intercept, spec.theta_estimated, aliases)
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
    return {
        Status.OK: "",
        Status.SEPARATED: f"The data are separated: some cases can be predicted perfectly, so there is no finite "
        f"estimate for {lost}. These are NaN; any others are fitted to the remaining cases. Merge or remove the "
        "levels or terms concerned, or set lam > 0.",
        Status.RANK_LOST: f"The cases that remain do not determine {lost}, so these are NaN.",
        Status.NOT_CONVERGED: "The fit did not converge, so its numbers are not estimates. The optimum may lie where "
        f"link={fit.loss.link.name!r} reaches the edge of the family's range; try the default link, or lam > 0.",
    }[fit.estimate.status]


def warn_of_status(fit: Inference, names: Sequence[str]) -> None:
    status = fit.estimate.status
    if status == Status.RANK_LOST:
        warn(explain_status(fit, names))
    elif status != Status.OK:
        warn(
            explain_status(fit, names),
            SeparationWarning if status == Status.SEPARATED else ConvergenceWarning,
        )
