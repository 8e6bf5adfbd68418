"""scikit-learn's SVC, solved again exactly and compared."""

from typing import Any

import numpy as np

from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.errors import FitError, warn
from glmdiag.formula import Design
from glmdiag.models.svm.api import fit_svm
from glmdiag.models.svm.result import SVMFit
from glmdiag.numerics.rows import dense
from glmdiag.results.estimates import record_of
from glmdiag.results.hinge.options import check_spec

_SCORE_TOLERANCE = 0.03  # libsvm stops when margins are within 0.001 of their conditions


def adopt_svc(estimator: Any, design: Design, gamma: float | None, theirs: Array, advice: str) -> SVMFit:
    """`theirs` are its decision values, pair by pair."""
    spec = check_spec(estimator.kernel, None, estimator.C, gamma, estimator.degree, estimator.coef0, False)
    fit = fit_svm(design, spec, None, Work())
    model: Any = record_of(fit).model
    classifier, _ = record_of(fit).classifier_for("An SVC")
    sign = (
        1 if classifier.binary else -1
    )  # of libsvm's own convention, which scikit-learn reverses for two classes
    if model.active.all():  # or else libsvm numbers only the rows of positive weight
        # A wrong label or weight can leave the decision values as they are, but shows in the duals.
        support = estimator.support_
        duals = sign * dense(estimator.dual_coef_) * classifier.pairs.signs[classifier.classes[support]].T
        if (duals < 0).any() or (duals > (1 + 1e-6) * estimator.C * model.weights[support]).any():
            raise FitError(f"The support vectors of this SVC do not suit these labels and weights. {advice}")
    by_pair = zip(model.parts, sign * classifier.by_pair(theirs).T, strict=True)
    shift = max((_optimal_shift(part.model, scores[part.cases], advice) for part, scores in by_pair), key=abs)
    if abs(shift) > _SCORE_TOLERANCE:
        warn(
            f"This SVM's intercept is not unique. glmdiag takes the midpoint of the optimal ones, so its decision "
            f"values differ from scikit-learn's by {-shift:.2g}."
        )
    if estimator.break_ties and not classifier.binary:
        warn("break_ties=True is not followed: tied votes go to the earlier class, as in libsvm.")
    return fit


def _optimal_shift(model: Any, theirs: Array, advice: str) -> float:
    """Duals and the intercept need not be unique, so decision values are compared, up to an optimal shift."""
    difference = (theirs - model.scores)[model.active]
    lowest, highest = np.subtract(model.intercept_interval, model.intercept)
    shift = np.clip(np.median(difference), lowest, highest)
    gap = np.max(np.abs(difference - shift) / np.maximum(1, np.abs(model.scores[model.active])))
    if not gap <= _SCORE_TOLERANCE:
        raise FitError(
            f"The decision values of this SVC differ from the optimum's for these data, by up to "
            f"{np.abs(difference).max():.2g}. {advice}"
        )
    return float(shift)
