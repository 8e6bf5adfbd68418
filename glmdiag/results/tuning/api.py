"""`tune`."""

from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import number, one_of
from glmdiag._work import Work
from glmdiag.errors import GlmdiagError, UnsupportedError, warn
from glmdiag.numerics.classifier import classifier_of
from glmdiag.protocol import Model, required
from glmdiag.results.estimates import record_of
from glmdiag.results.fit import Fit
from glmdiag.results.record import Record
from glmdiag.results.tuning.criteria import TITLES, best_row, edge_remark
from glmdiag.results.tuning.curve import Curve, explore
from glmdiag.results.tuning.result import Tuning


def tune(
    fit: Any,
    lam: Any = None,
    *,
    C: Any = None,
    gamma: Any = None,
    criterion: str | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Tuning:
    """Choose `lam`, and `gamma`, by exact leave-one-out: ``mean_i loss(y_i, f_(-i)(x_i))``, weighted as the fit is.

    In R this is ``cv.glmnet`` or ``e1071::tune`` with n folds, and takes n refits for each value.

    Parameters
    ----------
    fit : result
        Any fit that takes a `lam`. Its model matrix, scaling, kernel and theta are kept.
    lam : sequence of float, optional
        The penalties to try. By default, for a lasso, six to a decade over the two decades below the least that selects
        nothing; otherwise three to a decade over the four around the fit's own, or around 1. That grid is extended
        while the loss at an edge is the best, or nearly so, and still changing.
    C : sequence of float, optional
        The costs ``1 / lam`` to try, in place of `lam`.
    gamma : sequence of float, optional
        The values of a kernel's gamma to try, each with every penalty; by default only the fit's own.
    criterion : {"loss", "error", "auc"}, optional
        The model's own loss, which is a GLM's default; the share misclassified, which is an SVM's; or the area under
        the ROC curve of the held-out scores, averaged over the pairs of classes. That area pools scores from different
        fits, so it is too low where a strong penalty leaves little but the intercept. Ties go to the smaller loss,
        then to the larger penalty, then to the smaller gamma.
    n_jobs, progress : optional
        How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

    Returns
    -------
    Tuning
        `lam`, `C` and `gamma`, the `fit` there, a `table` and `plot()`.

    Warns
    -----
    GlmdiagWarning
        If the best of several penalties is at an edge of the grid, other than 0.

    Examples
    --------
    >>> gd.tune(gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss")), lam=[1, 10, 100, 1000]).lam
    10.0
    >>> tuned = gd.tune(gd.lasso("progression ~ .", gd.datasets.load("diabetes"), lam=1))
    >>> round(tuned.lam), tuned.fit.complexity()
    (29, 10.0)
    >>> clf = gd.svm("cultivar ~ alcohol + hue", gd.datasets.load("wine"), kernel="rbf")
    >>> tuned = gd.tune(clf, C=[0.01, 1, 1000], gamma=[0.001, 0.3, 30])
    >>> tuned.C, tuned.gamma
    (1.0, 0.3)
    """
    if not isinstance(fit, Fit):
        raise UnsupportedError(f"tune needs a model that was fitted in memory, not a {type(fit).__name__}.")
    record = record_of(fit)
    required(record.with_lam, "tune", "penalty")
    criterion, penalties, gammas = (
        _checked_criterion(record.model, criterion),
        _penalties(lam, C),
        _gammas(record, gamma),
    )
    tables = []
    with Work(n_jobs, progress).bar("Tuning", len(penalties) * len(gammas) or None) as bar:
        for each in gammas:
            curve = Curve(_at(record, each), criterion, n_jobs)
            if penalties:
                curve.add(penalties, bar)
            else:
                explore(curve, bar)
            tables.append(curve.table() if each is None else curve.table().assign(gamma=each))
    table = pd.concat(tables, ignore_index=True)
    if C is not None:
        table.insert(0, "C", 1 / table["lam"])
    best = best_row(table, criterion, record.model)
    if undefined := table["undefined"][best]:
        warn(
            f"{undefined:,.0f} of the cases leave no fit when deleted, at any lam; the means leave them out."
        )
    if remark := edge_remark(table, best, criterion):
        warn(remark)
    columns = {name: column.to_numpy() for name, column in table.items()}
    chosen = _at(record, None if gamma is None else float(table["gamma"][best]))
    return Tuning(required(chosen.with_lam, "tune", "penalty")(float(table["lam"][best])), columns, criterion)


def _at(fit: Record, gamma: float | None) -> Record:
    return fit if gamma is None or fit.with_gamma is None else record_of(fit.with_gamma(gamma))


def _checked_criterion(model: Model, criterion: Any) -> str:
    loss, classifier = required(model.loss, "tune", "loss"), classifier_of(model)
    default = "error" if loss.piecewise_linear and classifier is not None else "loss"
    if (criterion := one_of("criterion", default if criterion is None else criterion, TITLES)) != "loss":
        required(classifier, f"criterion={criterion!r}", "classes", "Use criterion='loss'.")
    return criterion


def _penalties(lam: Any, C: Any) -> list[float]:
    """None at all, if the caller gave none."""
    if lam is not None and C is not None:
        raise GlmdiagError("lam= and C= both set the penalty, since lam = 1/C. Give only one.")
    if C is not None:
        return [1 / each for each in _checked_grid("C", C)[::-1]]
    return [] if lam is None else _checked_grid("lam", lam)


def _gammas(fit: Record, gamma: Any) -> list[Any]:
    if gamma is not None and fit.with_gamma is None:
        raise GlmdiagError("gamma= has no effect on this fit. Leave it out, or fit with kernel='rbf'.")
    return [None] if gamma is None else _checked_grid("gamma", gamma)


def _checked_grid(name: str, given: Any) -> list[float]:
    values = np.ravel(np.array(given, dtype=object)).tolist()
    if not values:
        raise GlmdiagError(
            f"{name} is empty. Give the values to try, such as np.logspace(-2, 2, 9), or leave it out."
        )
    return sorted({number(name, each, 0, strict=name != "lam") for each in values})
