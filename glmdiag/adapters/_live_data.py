"""The caller's frames behind a statsmodels fit. It keeps them uncopied, so they may have changed since."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._typing import Array, IntArray
from glmdiag.errors import DataError, GlmdiagError, warn
from glmdiag.formula import Design, Environment, build_design
from glmdiag.formula.frames import to_frame
from glmdiag.formula.mapped import same_values

_SINGLE_PRECISION = 1e-6


def placement(result: Any, design: Design, response: str, env: Environment) -> dict[str, Any]:
    """The fitted rows' labels, and their places in the caller's frame if that is still as it was fitted."""
    data = result.model.data
    dropped, labels = getattr(data, "missing_row_idx", []), _labels(data)
    frame = pd.DataFrame(index=pd.RangeIndex(len(design.rows) + len(dropped)))
    rows = np.delete(np.arange(len(frame)), dropped)
    if (live := _frame(data)) is not None:
        in_place = len(live) == len(frame) and (labels is None or live.index[rows].equals(labels))
        if (
            in_place
            and _same_predictors(result, live, rows)
            and _same_response(design, response, live, rows, env)
        ):
            frame = live
        else:
            warn(
                "The data frame has been sorted or edited since statsmodels fitted it, so its columns are not "
                "used: by= cannot name them, and rows have the labels that they had then. Fit the model again."
            )
    if labels is None or frame.index[rows].equals(labels):
        return {"frame": frame, "rows": rows, "labels": frame.index[rows], "n_missing": len(dropped)}
    return {"frame": pd.DataFrame(index=labels), "labels": labels}


def _frame(data: Any) -> Any:
    try:
        return to_frame(getattr(data, "frame", None))
    except GlmdiagError:  # there is none, or it is a mapping that patsy alone can read
        return None


def _labels(data: Any) -> Any:
    """statsmodels reads its labels from the caller's objects when first asked, which may be after a sort."""
    pairs = ((data.orig_exog, data.exog), (data.orig_endog, data.endog))
    labelled = [(given, used) for given, used in pairs if isinstance(given, pd.DataFrame | pd.Series)]
    for given, used in labelled:
        used = used.reshape(len(used), -1)
        if np.array_equal(pd.DataFrame(given).iloc[:, : used.shape[1]], used):
            return given.index
    if any(given.index.equals(data.row_labels) for given, _ in labelled):
        raise DataError(
            "exog or endog has been sorted or edited since statsmodels fitted it, so its rows can no longer be "
            "labelled. Fit the model again."
        )
    return data.row_labels


def _same_predictors(result: Any, frame: Any, rows: IntArray) -> bool:
    """By statsmodels' own reading of its formula, which still has the functions that the formula calls."""
    with warnings.catch_warnings(action="ignore"):
        then = np.asarray(result.predict(result.model.exog, transform=False))
        try:
            now = result.predict(frame if frame.index.is_unique else frame.reset_index(drop=True))
        except Exception:  # each formula engine has errors of its own for a lost column or a new level
            return False
    return len(now) == len(frame) and same_values(np.asarray(now)[rows], then)


def _same_response(design: Design, response: str, frame: Any, rows: IntArray, env: Environment) -> bool:
    """statsmodels cannot evaluate its response again. One that we cannot read either counts as unchanged."""
    fitted = np.isin(np.arange(len(frame)), rows)
    try:
        with warnings.catch_warnings(action="ignore"):
            ours = build_design(f"{response} ~ 1", frame, env, subset=fitted)
    except GlmdiagError:
        return True
    now, then = (each.response.values.reshape(len(each.rows), -1) for each in (ours, design))
    return now.shape == then.shape and all(map(_same_but_for_units, now.T, then.T))


def _same_but_for_units(now: Array, then: Array) -> bool:
    """The two readings may differ in which class is 1, and in the precision of a mean or a scale."""
    line = np.column_stack([np.ones(len(now)), now - now.mean()])
    misfit = then - line @ np.linalg.lstsq(line, then)[0]
    return bool(np.abs(misfit).max() <= _SINGLE_PRECISION * np.abs(then).max())
