"""A target without each case or group, as users hold it. It stores and shows the lines, and fits nothing."""

from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._checks import whole_number
from glmdiag._keys import Keys, State
from glmdiag._typing import BoolArray, IntArray
from glmdiag.formula.storage import frame_from_state, frame_to_state
from glmdiag.protocol import Status
from glmdiag.report.document import Note, Paragraph, Summary, SummaryBlock, Table
from glmdiag.report.numbers import count_of
from glmdiag.results.display import Shown
from glmdiag.results.labels import STATUS_NAMES, status_series
from glmdiag.results.leave_out.findings import (
    Line,
    Setting,
    changes_sign,
    changes_significance,
    notes,
    sentences,
)
from glmdiag.results.storage import Stored

_HEADINGS = {
    "estimate": "Estimate",
    "se": "Std. error",
    "pvalue": "p-value",
    "nobs": "Observations",
    "size": "Size",
    "leverage": "Leverage",
}
_FORMATS = {"p-value": "pvalue", "Observations": "count", "Size": "count"}
_SHOWN_WHOLE, _EXTREMES = 60, 10  # lines

_SETTING_KEYS = Keys("target noun level errors learnt lost caveat null", has_sign=True)
_LINE_KEYS = Keys("estimate se pvalue half_width nobs status")


class LeaveOut(Shown, Stored):
    """A target in the fit without each case, or without each group. A fit's `leave_out` method makes one.

    Examples
    --------
    >>> left = gd.lm("re78 ~ treat", gd.datasets.load("nsw")).leave_out("treat", by="educ")
    >>> left.table.loc[[9, 10], ["estimate", "nobs"]].round().astype(int)
          estimate  nobs
    educ
    9         2053   377
    10        1949   343
    """

    def __init__(self, setting: Setting, full: Line, lines: pd.DataFrame) -> None:
        self._setting, self._full, self._lines = setting, full, lines

    @property
    def table(self) -> pd.DataFrame:
        """A row per case or group left out: that fit's `estimate`, `se`, `pvalue`, `nobs` and `status`.

        The status is "ok" wherever the target survives, though other coefficients may not. The p-value tests
        that the target is 0.
        """
        lines = self._lines
        counts = lines["nobs"].to_numpy()
        return lines[["estimate", "se", "pvalue"]].assign(
            nobs=counts if (counts % 1).any() else counts.astype(np.int64),
            status=status_series(lines["status"].to_numpy(), lines.index).array,
        )

    @property
    def intervals(self) -> pd.DataFrame:
        """The `lower` and `upper` Wald limits of each row of `table`, at the level that was asked for."""
        estimates, reach = self._lines["estimate"].to_numpy(), self._lines["half_width"].to_numpy()
        return pd.DataFrame({"lower": estimates - reach, "upper": estimates + reach}, self._lines.index)

    def summary(self, *, top: int | None = None) -> Summary:
        """Give the range and the deletions that change a conclusion, then the table, sorted by estimate.

        A group's size is its number of observations, and its leverage is the sum of its hat values in the full fit.

        Parameters
        ----------
        top : int, optional
            Show this many of the lowest estimates, and of the highest. By default a table of up to 60 rows is
            shown whole, and a longer one by 10 of each.

        Returns
        -------
        Summary
            It prints as text and shows as HTML in a notebook; see also its `as_latex` and `as_markdown`.

        Examples
        --------
        >>> print(gd.lm("re78 ~ treat", gd.datasets.load("nsw")).leave_out("treat", by="educ").summary())
        Leaving out each group: treat
        ...
        """
        setting, lines = self._setting, self._lines
        if top is None:
            top = _SHOWN_WHOLE if len(lines) <= _SHOWN_WHOLE else _EXTREMES
        shown, rules = self._extremes(whole_number("top", top))
        columns = [name for name in _HEADINGS if name == "estimate" or lines[name].notna().any()]
        table = lines.iloc[shown][columns].rename(columns=_HEADINGS)
        if setting.noun == "case":
            del table["Size"]
        if (status := lines["status"].to_numpy()[shown]).any():
            table["Status"] = np.array(STATUS_NAMES)[status]
        remarks = notes(setting, lines)
        if hidden := len(lines) - len(shown):
            remarks.insert(0, f"These are the extremes; see table for {count_of(hidden, 'more row')}.")
        errors = f" (standard errors: {setting.errors})" if setting.errors else ""
        blocks: list[SummaryBlock] = [
            Paragraph(sentences(setting, self._full, lines)),
            Table(table, f"The fit without each {setting.noun}{errors}", _FORMATS, rules),
        ]
        return Summary(f"Leaving out each {setting.noun}: {setting.target}", [*blocks, *map(Note, remarks)])

    def plot(self, *, ax: Any = None) -> Any:
        """Draw a forest plot: each estimate with its interval, sorted, against those of the full fit.

        Deletions that change the sign or the significance stand out, and those that leave no estimate are named.
        With more than 70 lines, only the extremes are labelled.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure, as tall as the lines need.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Examples
        --------
        >>> ax = gd.lm("re78 ~ treat", gd.datasets.load("nsw")).leave_out("treat", by="educ").plot()
        """
        from glmdiag.report.plots import forest_plot

        setting, full, order = self._setting, self._full, self._order()
        rows = self.intervals.assign(estimate=self._lines["estimate"].to_numpy()).iloc[order]
        names = [str(name) for name in rows.index.names if name is not None]
        interval = "" if np.isnan(full.se) else f", with {100 * setting.level:.6g}% interval"
        return forest_plot(
            rows,
            xlabel=setting.target + interval,
            null=setting.null if setting.has_sign else np.nan,
            ylabel=f"{', '.join(names) or setting.noun.capitalize()} left out",
            reference=(
                "Full fit",
                full.estimate,
                full.estimate - full.half_width,
                full.estimate + full.half_width,
            ),
            marked=(
                "Sign changes" if np.isnan(full.pvalue) else "Sign or significance changes",
                self._overturns[order],
            ),
            ax=ax,
        )

    @property
    def _overturns(self) -> BoolArray:
        full, lines = self._full, self._lines
        return changes_sign(full, lines, self._setting.null) | changes_significance(
            full, lines, self._setting.level
        )

    def _order(self) -> IntArray:
        """From the lowest estimate to the highest, and then the lines that have none."""
        return np.argsort(self._lines["estimate"].to_numpy(), kind="stable")

    def _extremes(self, count: int) -> tuple[IntArray, list[int]]:
        """The lines to show, and where some were skipped."""
        order, fitted = self._order(), int((self._lines["status"] == Status.OK).sum())
        rank = np.arange(len(order))
        kept = np.flatnonzero(
            (rank < min(count, fitted)) | ((rank >= fitted - count) & (rank < fitted + count))
        )
        return order[kept], (np.flatnonzero(np.diff(kept) > 1) + 1).tolist()

    def _state(self) -> State:
        lines = self._lines.assign(status=np.array(STATUS_NAMES, object)[self._lines["status"].to_numpy()])
        return {
            "setting": _SETTING_KEYS.pack(self._setting),
            "full": _LINE_KEYS.pack(self._full) | {"status": STATUS_NAMES[self._full.status]},
            "lines": frame_to_state(lines),
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        full, lines = state["full"], frame_from_state(state["lines"])
        return cls(
            Setting(*_SETTING_KEYS.unpack(state["setting"])),
            Line(*_LINE_KEYS.unpack(full | {"status": STATUS_NAMES.index(full["status"])})),
            lines.assign(status=[STATUS_NAMES.index(name) for name in lines["status"]]),
        )
