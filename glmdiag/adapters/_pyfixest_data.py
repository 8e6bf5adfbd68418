"""The rows and columns behind a pyfixest fit.

pyfixest keeps a copy of the rows that it used, indexed by their positions in the data (or in one sample of a
split), and the positions of those that it dropped. It keeps neither the caller's labels nor the model matrix.
"""

# ruff: noqa: SLF001  (pyfixest has no public access to any of this)

import re
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag._typing import IntArray
from glmdiag.adapters._foreign_fit import Placement
from glmdiag.errors import DataError
from glmdiag.formula.frames import to_frame
from glmdiag.formula.mapped import same_values

_SAME_FRAME = "Pass the frame that pyfixest was given, with the same rows in the same order."
_PASS_DATA = "Pass the frame that pyfixest was given, as from_pyfixest(fit, data=frame)."


class Columns(NamedTuple):
    """pyfixest's evaluation of its formula, by position."""

    y: pd.Series
    X: pd.DataFrame
    Z: pd.DataFrame  # all the instruments
    effects: pd.DataFrame  # codes
    endogenous: pd.DataFrame

    def at(self, rows: Any) -> "Columns":
        return Columns(*(each.loc[rows] for each in self))


def recover(fit: Any, data: Any) -> tuple[Placement, Columns, list[str]]:
    """The fitted rows' places, their columns, and the names of the columns that depend on other rows."""
    used = fit._data.index.to_numpy()
    count = len(used) + len(fit._na_index) + fit.n_separation_na
    if not fit._data.index.equals(fit._Y_untransformed.index.difference(fit.na_index.astype(int))):
        raise DataError("The copy of the data in this pyfixest fit has been changed. Fit it again.")
    if data is None:
        if fit._sample_split_var is not None:
            raise DataError(f"This fit is one sample of a split, whose rows it numbers afresh. {_PASS_DATA}")
        source, frame, positions = fit._data, _unlabelled(fit._data, count), np.arange(count)
    else:
        frame = to_frame(data)
        positions = _sample(fit, frame, count)
        source = frame.iloc[positions].reset_index(drop=True)
        _require_same_rows(fit, source.iloc[used])

    incomplete = data is None and len(used) < count
    advice = _PASS_DATA if incomplete else "A variable or function in it may have changed. Fit it again."
    changed = DataError(f"{fit._fml!r} no longer gives this fit's columns. {advice}")
    try:
        complete = _evaluate(fit, source)
        columns = complete.at(used)
    except Exception as error:  # a formula can run any code
        raise changed from error
    if set(columns.X) != {*fit._coefnames, *fit._collin_vars} or not same_values(
        columns.y.to_numpy(float), fit._Y_untransformed.loc[used].to_numpy(float)[:, 0]
    ):
        raise changed
    learnt = _depending_on_other_rows(fit, source, complete)
    if learnt and incomplete:
        raise DataError(f"{listing(learnt)} was computed with rows that pyfixest then dropped. {_PASS_DATA}")

    if data is not None:
        n_missing = count - len(complete.y)
    else:  # it does not record which of the rows that it dropped were singletons
        n_missing = 0 if fit._has_fixef and fit._drop_singletons else len(fit._na_index)
    return Placement(frame, positions[used], n_missing), columns, learnt


def _unlabelled(used: pd.DataFrame, count: int) -> pd.DataFrame:
    """A frame as long as the caller's. Its labels are text, so that they select nothing from the caller's."""
    frame = to_frame(used)
    if len(used) < count:  # blank rows would turn whole numbers into floats
        whole = frame.select_dtypes(["integer", "bool"], exclude="timedelta").convert_dtypes()
        frame = frame.astype(whole.dtypes.to_dict()).reindex(range(count))
    return frame.set_axis([f"position {row}" for row in range(count)])


def _sample(fit: Any, frame: Any, count: int) -> IntArray:
    """The positions of the rows that the fit started from."""
    chosen, name, value = np.ones(len(frame), bool), fit._sample_split_var, fit._sample_split_value
    if name is not None:
        if name not in frame:
            raise DataError(f"data has no column {name!r}, by which this fit was split. {_SAME_FRAME}")
        is_whole = type(value).__name__ == "_AllSampleSentinel"
        chosen = (frame[name].notna() if is_whole else frame[name] == value).to_numpy(bool, na_value=False)
    if chosen.sum() != count:
        where = " in this sample" * (name is not None)
        raise DataError(f"data has {chosen.sum():,} rows{where}, but pyfixest had {count:,}. {_SAME_FRAME}")
    return np.flatnonzero(chosen)


def _require_same_rows(fit: Any, given: pd.DataFrame) -> None:
    """Only the model's columns must agree: rows that are alike in those have the same diagnostics."""
    options = [fit._weights_name, fit._offset_name, *(fit._clustervar or ())]
    for name in fit._data.columns:
        if name not in options and not re.search(rf"(?<!\w){re.escape(str(name))}(?!\w)", fit._fml):
            continue
        if name not in given:
            if name in re.split(r"\s*\+\s*", (fit._fixef or "").replace("^", "_")) and "^" in fit._fixef:
                continue  # pyfixest's own column for a^b
            raise DataError(f"data has no column {name!r}. {_SAME_FRAME}")
        now, then = (each[name].to_numpy(object, na_value=None) for each in (given, fit._data))
        if (changed := now != then).any():
            raise DataError(
                f"data is not what pyfixest fitted: {name!r} differs in {changed.sum():,} of the rows, first at "
                f"position {given.index[changed.argmax()]}. {_SAME_FRAME}"
            )


def _evaluate(fit: Any, frame: pd.DataFrame) -> Columns:
    """The complete rows, under the frame's own labels."""
    from pyfixest.estimation.formula.model_matrix import create_model_matrix

    with warnings.catch_warnings(action="ignore"):  # the user has had them from pyfixest
        made = create_model_matrix(
            fit.FixestFormula,
            frame.copy(),
            weights=fit._weights_name,
            offset=fit._offset_name,
            drop_intercept=fit._drop_intercept,
            context=fit._context,
        )
    none = made.dependent.iloc[:, :0]
    given = made.independent, made.instruments, made.fixed_effects, made.endogenous
    parts = (none if each is None else each for each in given)
    return Columns(*(each.set_axis(frame.index[none.index]) for each in (made.dependent.iloc[:, 0], *parts)))


def _depending_on_other_rows(fit: Any, frame: pd.DataFrame, whole: Columns) -> list[str]:
    """Those that change when each half of the rows is evaluated alone."""
    if not re.search(r"[({]", fit._fml):
        return []
    found: dict[str, None] = {}
    first = np.random.default_rng(0).random(len(frame)) < 0.5
    for half in (first, ~first):
        with suppress(Exception):  # a half may lack a level that the formula names
            part = _evaluate(fit, frame[half])
            rows = part.y.index.intersection(whole.y.index)
            for now, then in zip(part.at(rows)[:3], whole.at(rows)[:3], strict=True):
                now, then = pd.DataFrame(now), pd.DataFrame(then)
                for name in now.columns.intersection(then.columns):
                    if not same_values(now[name].to_numpy(float), then[name].to_numpy(float)):
                        found[name] = None
    return list(found)
