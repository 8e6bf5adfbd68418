"""Scores and predictions with labels: of new rows, and of each case from the fit without it."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from glmdiag._typing import Array, Matrix
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import held_out_scores
from glmdiag.formula import NewRows
from glmdiag.protocol import Status, required
from glmdiag.results.distances import warn_of_losses
from glmdiag.results.labels import marked, spread, status_series
from glmdiag.results.record import Record


def score_rows(rows: NewRows, scores_of: Callable[[Matrix, Array | None], Array]) -> pd.Series:
    scores = spread(scores_of(rows.X, rows.offset), np.flatnonzero(rows.complete), len(rows.complete))
    return pd.Series(scores, rows.labels, name="score")


def leave_one_out(fit: Record, work: Work) -> pd.DataFrame:
    fit.model.require_optimum("leave-one-out fits")
    status, scores = held_out_scores(fit.model.determined_part, work)
    separated = np.isinf(scores)
    status[separated], scores[separated] = Status.SEPARATED, np.nan
    warn_of_losses(fit.cases.labels, status)
    loss = required(fit.model.loss, "leave_one_out", "loss")
    columns = {
        "score": scores,
        "prediction": fit.predictions(scores),
        "loss": loss.value(scores, loss.y),
        "status": status_series(status, fit.cases.labels).array,
    }
    return marked(pd.DataFrame(columns, fit.cases.labels), exact=True)
