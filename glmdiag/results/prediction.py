"""Scores and predictions with labels: of new rows, and of each case from the fit without it."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from glmdiag._typing import Array, Matrix
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import held_out_classifications, held_out_scores
from glmdiag.errors import warn
from glmdiag.formula import NewRows
from glmdiag.numerics.coordinates import NullSpace
from glmdiag.protocol import Status, required
from glmdiag.report.numbers import count_of
from glmdiag.results.distances import warn_of_losses
from glmdiag.results.labels import marked, spread, status_series
from glmdiag.results.record import Record


def score_rows(rows: NewRows, scores_of: Callable[[Matrix, Array | None], Array]) -> pd.Series:
    return pd.Series(scores_at(rows, scores_of), rows.labels, name="score")


def scores_at(rows: NewRows, scores_of: Callable[[Matrix, Array | None], Array]) -> Array:
    """NaN for an incomplete row."""
    return spread(scores_of(rows.X, rows.offset), np.flatnonzero(rows.complete), len(rows.complete))


def warn_of_aliased_rows(aliases: NullSpace | None, rows: NewRows) -> None:
    if aliases is not None and (odd := np.count_nonzero(aliases.components(rows.X).any(axis=1))):
        warn(
            f"In {count_of(odd, 'row')} of newdata the columns do not depend on each other as they did in the "
            "fit, so results there hang on which coefficient was aliased. Remove the redundant term."
        )


def leave_one_out(fit: Record, work: Work) -> pd.DataFrame:
    fit.model.require_optimum("leave-one-out fits")
    required(fit.model.predictor, "Leaving one out", "predictor", "Use influence().dfbeta.")
    loss, labels = required(fit.model.loss, "leave_one_out", "loss"), fit.cases.labels
    more: dict[str, Array] = {}
    if fit.model.classes is None:
        status, scores = held_out_scores(fit.model.determined_part, work)
        separated = np.isinf(scores)
        status[separated], scores[separated] = Status.SEPARATED, np.nan
        columns = {"score": scores, "prediction": fit.predictions(scores)}
    else:
        status, scores = held_out_classifications(fit.model, work)
        (classifier, classes), predictions = fit.classifier_for("leave_one_out"), fit.predictions(scores)
        margins, predicted = classifier.margins(scores).min(axis=1), classifier.predicted(scores)
        columns = {"margin": margins, "prediction": classes.named(predicted)}
        if predictions.ndim > 1:
            more = dict(zip(map("probability_{}".format, classes.texts), predictions.T, strict=True))
        more |= dict(zip(map("score_{}".format, classes.pair_names), scores.T, strict=True))
    warn_of_losses(labels, np.where(pd.isna(columns["prediction"]), status, 0))
    columns |= {"loss": loss.value(scores, loss.y), "status": status_series(status, labels).array, **more}
    return marked(pd.DataFrame(columns, labels), exact=True)
