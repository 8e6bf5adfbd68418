"""What `leave_out` found, as plain values, and the sentences that say it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from glmdiag._typing import BoolArray
from glmdiag.protocol import Status
from glmdiag.report.numbers import count_of, format_number, format_pvalue
from glmdiag.results.subset.selection import loss_note
from glmdiag.results.wording import CONSEQUENCES, joined, listed_labels

_MOST_NAMED = 6
_REASONS = CONSEQUENCES | {
    "rank_lost": "the target is not determined",
    "separated": "separation leaves the target no finite estimate",
}


class Line(NamedTuple):
    """The target at one fit. What that fit does not give is NaN."""

    estimate: float = np.nan
    se: float = np.nan
    pvalue: float = np.nan
    half_width: float = np.nan
    nobs: float = np.nan
    status: int = Status.OK.value


class Setting(NamedTuple):
    """What all the lines share."""

    target: str
    noun: str
    level: float
    errors: str  # their kind; empty without any
    learnt: tuple[str, ...]
    lost: tuple[str, ...]  # the other coefficients that some deletion takes with it
    caveat: str
    null: float
    has_sign: bool  # a joint test's statistic has none


def changes_sign(full: Line, lines: pd.DataFrame, null: float) -> BoolArray:
    return np.asarray((lines["estimate"] - null) * (full.estimate - null) < 0)


def changes_significance(full: Line, lines: pd.DataFrame, level: float) -> BoolArray:
    if np.isnan(full.pvalue):
        return np.zeros(len(lines), bool)
    return np.asarray(
        lines["pvalue"] >= 1 - level if full.pvalue < 1 - level else lines["pvalue"] < 1 - level
    )


def sentences(setting: Setting, full: Line, lines: pd.DataFrame) -> str:
    """The range, and which deletions change a conclusion or leave no estimate."""
    noun, estimates = setting.noun, lines["estimate"].to_numpy()
    against = f", against {setting.null:g}" * (not np.isnan(full.se))
    idle = np.count_nonzero(lines["size"] == 0)
    tested = "" if np.isnan(full.pvalue) else f" (p-value {format_pvalue(full.pvalue)}{against})"
    said = [f"With every {noun}, {setting.target} is {format_number(full.estimate)}{tested}."]
    if not np.isnan(estimates).all():
        low, high = (
            f"{format_number(estimates[place])} (without {listed_labels([lines.index[place]], noun=noun)})"
            for place in (np.nanargmin(estimates), np.nanargmax(estimates))
        )
        said.append(
            f"Leaving out each of {count_of(len(lines) - idle, noun)} in turn, it runs from {low} to {high}."
        )
        if setting.has_sign:
            effect = f"takes it past {setting.null:g}" if setting.null else "changes the sign"
            said.append(_effect(lines, changes_sign(full, lines, setting.null), noun, effect))
        if tested and lines["pvalue"].notna().any():
            verb = "removes the significance" if full.pvalue < 1 - setting.level else "makes it significant"
            effect = f"{verb} at the {100 * (1 - setting.level):.6g}% level"
            said.append(_effect(lines, changes_significance(full, lines, setting.level), noun, effect))
        if idle:
            said.append(f"The table has {idle:,} more that the fit does not use, and that change nothing.")
    status = lines["status"].to_numpy()
    for code in np.unique(status[status != Status.OK]):
        said.append(f"Without {_any_of(lines, status == code, noun)}, {_REASONS[Status(code).name.lower()]}.")
    if tested and (untested := (status == Status.OK) & lines["pvalue"].isna().to_numpy()).any():
        said.append(f"Without {_any_of(lines, untested, noun)}, there is no standard error, and so no test.")
    return " ".join(said)


def notes(setting: Setting, lines: pd.DataFrame) -> list[str]:
    learning = f"Each refit learns {joined(setting.learnt)} again." if setting.learnt else ""
    losing = lines["loses"].to_numpy()
    losses = loss_note(_any_of(lines, losing, setting.noun), setting.lost) if losing.any() else ""
    losses += " Each loses one or more of these." * bool(losing.sum() > 1 and len(setting.lost) > 1)
    return list(filter(None, [learning, losses, setting.caveat]))


def _effect(lines: pd.DataFrame, which: BoolArray, noun: str, effect: str) -> str:
    return f"Leaving out {_any_of(lines, which, noun)} {effect}." if which.any() else f"None {effect}."


def _any_of(lines: pd.DataFrame, which: BoolArray, noun: str) -> str:
    labels = lines.index[which]
    return listed_labels(labels[:_MOST_NAMED], "or", noun=noun, more=max(len(labels) - _MOST_NAMED, 0))
