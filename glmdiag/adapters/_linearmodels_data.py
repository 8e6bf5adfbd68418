"""The caller's rows behind a linearmodels fit. It keeps their labels, but only the model's own columns."""

import re
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag._typing import Array, IntArray
from glmdiag.adapters._foreign_fit import Placement
from glmdiag.errors import DataError
from glmdiag.formula.frames import to_frame
from glmdiag.formula.mapped import same_values

_SAME_FRAME = "Pass the frame that the model's variables came from."
_GLANCE = 50  # rows that rule out most columns


def placement(given: Placement, values: pd.DataFrame, data: Any) -> Placement:
    """Move the fit's own placement to `data`, if any. `values` has the model's numbers at the fitted rows."""
    if data is None:
        return given._replace(frame=_with_levels(given.frame))
    frame, labels = to_frame(data), given.frame.index
    are_positions = labels.equals(pd.RangeIndex(len(labels)))
    rows = _positions(labels, frame, by_position=are_positions)[given.rows]
    confirmed = _confirmed(values, frame.iloc[rows])
    # Labels that are only positions, or that repeat, would also match a frame sorted since.
    if (are_positions or not labels.is_unique) and _distinct(confirmed) < _distinct(values):
        raise DataError(
            "The rows of data cannot be matched with the fit's: its labels do not identify them, and too few of "
            f"the model's variables are columns of data. {_SAME_FRAME} Or leave out data=, and give by= an array."
        )
    return Placement(_with_levels(frame), rows, given.n_missing)


def _with_levels(frame: pd.DataFrame) -> pd.DataFrame:
    """A panel's entity and time become columns too, so that by= can name them."""
    names = [name for name in frame.index.names if isinstance(name, str) and name not in frame]
    return frame.assign(
        **{name: frame.index.get_level_values(name) for name in names if frame.index.nlevels > 1}
    )


def _positions(labels: pd.Index, frame: pd.DataFrame, *, by_position: bool) -> IntArray:
    """Of each row that the model was given. The labels may be the frame's index, or columns of it."""
    if frame.index.equals(labels) or (by_position and len(frame) == len(labels)):
        return np.arange(len(frame))
    names = list(labels.names)
    keys = frame[names].set_index(names).index if all(name in frame for name in names) else frame.index
    if isinstance(keys, pd.MultiIndex) and isinstance(keys.levels[-1], pd.PeriodIndex):
        keys = keys.set_levels(keys.levels[-1].to_timestamp(), level=-1)  # as linearmodels does
    if not (keys.is_unique and labels.is_unique):
        raise DataError(f"data has another index than the fit, and labels repeat. {_SAME_FRAME}")
    positions = keys.get_indexer(labels) if keys.nlevels == labels.nlevels else np.full(len(labels), -1)
    if (positions < 0).any():
        raise DataError(f"data has no row labelled {listing(labels[positions < 0])}. {_SAME_FRAME}")
    if (np.diff(positions) < 0).any():
        raise DataError(f"data has the fit's rows in another order. {_SAME_FRAME}")
    return positions


def _confirmed(values: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """Those of the model's variables that a column gives, as it stands, logged or by level. A namesake must."""
    numbers = frame.select_dtypes(["number", "bool"], exclude="timedelta")
    columns = {name: column.to_numpy(float, na_value=np.nan) for name, column in numbers.items()}
    with np.errstate(all="ignore"):
        candidates = [*columns.values(), *map(np.log, columns.values())]
    found = []
    for name, column in values.items():
        fitted = column.to_numpy(float)
        if name in columns and not same_values(columns[name], fitted):
            raise DataError(f"data is not what linearmodels fitted: {name!r} differs. {_SAME_FRAME}")
        found.append(any(_gives(each, fitted) for each in candidates) or _follows_levels(name, fitted, frame))
    return values.loc[:, found]


def _gives(column: Array, fitted: Array) -> bool:
    return np.allclose(column[:_GLANCE], fitted[:_GLANCE]) and same_values(column, fitted)


def _follows_levels(name: str, fitted: Array, frame: pd.DataFrame) -> bool:
    """Whether it is constant within the levels of the columns in its name, as the dummy C(g)[T.b] is."""
    if not (mentioned := [word for word in dict.fromkeys(re.findall(r"\w+", name)) if word in frame]):
        return False
    keys = [pd.factorize(frame[word])[0] for word in mentioned]
    spread = pd.Series(fitted).groupby(keys).nunique()
    return bool(len(spread) <= len(fitted) / 2 and (spread == 1).all())


def _distinct(values: pd.DataFrame) -> int:
    return len(np.unique(values.to_numpy(float), axis=0)) if values.shape[1] else 1
