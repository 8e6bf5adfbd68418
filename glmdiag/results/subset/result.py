"""A most influential subset, as users hold it. It stores and shows what was found, and searches for nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._keys import Keys, State
from glmdiag._typing import IntArray
from glmdiag.formula import CaseIndex
from glmdiag.report.document import Facts, Note, Paragraph, Summary, SummaryBlock
from glmdiag.report.numbers import count_of, format_number
from glmdiag.results.display import Shown
from glmdiag.results.estimates import record_of
from glmdiag.results.labels import locate
from glmdiag.results.storage import Stored
from glmdiag.results.subset.selection import Selection, loss_note, rejection_note
from glmdiag.results.wording import joined

_METHODS = {
    "search": "search (greedy deletion and swaps, from several starts)",
    "greedy": "greedy deletion",
    "linear": "linear (the largest first-order effects)",
    "exhaustive": "exhaustive",
}

_KEYS = Keys(
    "target direction method noun total allowed before after predicted_change superquantile optimal rejected",
    lost=(),
    learnt=(),
    relearnt=np.nan,
    upper_bound=np.nan,
)

_SUPERQUANTILE = (
    "The superquantile is the mean influence on the target of those that would remain: the most that deleting "
    "this share can do, to first order."
)


@dataclass(frozen=True)
class SubsetFacts:
    """The question that was asked, and the numbers that answer it."""

    target: str
    direction: str
    method: str
    noun: str  # "case" or "group"
    total: int
    allowed: int
    before: float
    after: float
    predicted_change: float
    superquantile: float
    optimal: bool = False
    rejected: tuple[str, ...] = ()  # the statuses of sets that were tried and left no target
    lost: tuple[str, ...] = ()  # the other coefficients that the refit does not determine
    learnt: tuple[str, ...] = ()  # what the refit holds fixed, and the same call would learn again
    relearnt: float = np.nan  # the target once it has
    upper_bound: float = np.nan


class Subset(Shown, Stored):
    """A few cases whose deletion moves a target far, and the fit without them.

    A fit's `most_influential_subset` method makes one. Pass it as ``fit.refit(drop=subset)``.

    Examples
    --------
    >>> data = gd.datasets.load("nsw")
    >>> subset = gd.lm("re78 ~ treat", data).most_influential_subset(h="treat", size=2, direction="decrease")
    >>> data.iloc[subset.positions]["re78"].round().tolist(), round(subset.change)
    ([60308.0, 36647.0], -460)
    """

    def __init__(
        self,
        facts: SubsetFacts,
        selection: Selection,
        refit: Callable[[], Any],
        curve: Callable[[], pd.DataFrame],
    ) -> None:
        # Both are called once, when first needed. `curve` gives "refitted" and "predicted" by number dropped.
        self._facts, self._selection, self._make_refit, self._make_curve = facts, selection, refit, curve

    @property
    def cases(self) -> pd.Index:
        """The labels of the deleted cases, or with ``by=`` the groups; the most important come first."""
        return self._selection.labels

    @property
    def positions(self) -> IntArray:
        """The positions of all deleted rows in the data as it was given, for ``data.iloc``."""
        return self._selection.positions.copy()

    @property
    def before(self) -> float:
        """The target at the full fit."""
        return self._facts.before

    @property
    def after(self) -> float:
        """The target at `refit`, which holds theta, knots and scaling fixed; `summary` says if that matters."""
        return self._facts.after

    @property
    def change(self) -> float:
        """``after - before``, from a real refit."""
        return self.after - self.before

    @property
    def predicted_change(self) -> float:
        """The first-order prediction of `change`: minus the sum of these cases' influence values, over n."""
        return self._facts.predicted_change

    @property
    def superquantile(self) -> float:
        """``I_alpha,n(h)`` of Fisher et al.: the mean influence value once the lowest share alpha is left out.

        For a decrease it is that of ``-h``. It depends on alpha alone, and not on the cases that were found.
        """
        return self._facts.superquantile

    @property
    def method(self) -> str:
        """The method that was asked for."""
        return self._facts.method

    @property
    def optimal(self) -> bool:
        """Whether it is proved that no allowed set does more: all were tried, or `upper_bound` is met."""
        return self._facts.optimal

    @property
    def upper_bound(self) -> float:
        """Proved: no allowed set moves the target further than this in the direction asked. NaN without a proof.

        It is at least ``abs(change)``. There is one for a linear target of a least-squares fit, and wherever every set
        was tried, unless the same call would learn something again from the remaining rows.
        """
        return self._facts.upper_bound

    @cached_property
    def refit(self) -> Any:
        """The fit without the cases."""
        return self._make_refit()

    @property
    def curve(self) -> pd.Series:
        """The target by number dropped, from refits without the first 0, 1, 2, ... of `cases`.

        Where refits are costly, the numbers are evenly spaced.
        """
        return self._curves["refitted"].rename(self._facts.target).copy()

    @cached_property
    def _curves(self) -> pd.DataFrame:
        return self._make_curve().rename_axis("n_dropped")

    def summary(self) -> Summary:
        """Say which cases were deleted, what that did, and how much is proved.

        Returns
        -------
        Summary
            It prints as text and shows as HTML in a notebook.

        Examples
        --------
        >>> fit = gd.lm("re78 ~ treat", gd.datasets.load("nsw"))
        >>> print(fit.most_influential_subset(0.01, "treat", direction="decrease").summary())
        Most influential subset: decrease treat
        ...
        """
        facts = self._facts
        numbers: list[tuple[str, str | int | float]] = [
            (
                "Deleted",
                f"{len(self.cases):,} of {count_of(facts.total, facts.noun)} (at most {facts.allowed:,})",
            ),
            ("Before", self.before),
            ("After, refitted", self.after),
            ("Change", self.change),
            ("Proved bound on its size", np.nan if self.optimal else self.upper_bound),
            ("First-order prediction", self.predicted_change),
            ("Superquantile", self.superquantile),
            ("Method", _METHODS[facts.method]),
        ]
        known = [(name, value) for name, value in numbers if not pd.isna(value)]
        notes = [self._standing(), loss_note("them", facts.lost), rejection_note(facts.rejected)]
        notes += [_SUPERQUANTILE] * (not pd.isna(self.superquantile))
        blocks: list[SummaryBlock] = [
            Paragraph(self._finding()),
            Facts(known),
            *map(Note, filter(None, notes)),
        ]
        return Summary(f"Most influential subset: {facts.direction} {facts.target}", blocks)

    def _finding(self) -> str:
        facts = self._facts
        if not len(self.cases):
            return f"No deletion was found that would {facts.direction} {facts.target}."
        finding = (
            f"Deleting {self._selection.named(facts.noun)} takes the target from "
            f"{format_number(self.before)} to {format_number(self.after)}"
        )
        if not facts.learnt or abs(facts.relearnt - self.after) <= 1e-6 * abs(self.change):
            return f"{finding}."
        outcome = "no value for it" if np.isnan(facts.relearnt) else format_number(facts.relearnt)
        finding += f", with {joined(facts.learnt)} held fixed"
        return f"{finding}. The same call on the remaining rows gives {outcome}."

    def _standing(self) -> str:
        sets = f"set of at most {count_of(self._facts.allowed, self._facts.noun)}"
        if self.optimal:
            among = " among the sets that leave the target" if self._facts.rejected else ""
            among += f" with {joined(self._facts.learnt)} held fixed" if self._facts.learnt else ""
            return f"This is a proved optimum{among}: no {sets} does more."
        bound = "" if np.isnan(self.upper_bound) else ", though none can pass the proved bound"
        return f"The change is exact, but is not proved to be the largest: another {sets} may do more{bound}."

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the target against the number dropped, beside its first-order prediction.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Examples
        --------
        >>> fit = gd.lm("re78 ~ treat", gd.datasets.load("nsw"))
        >>> ax = fit.most_influential_subset(0.05, "treat", direction="decrease").plot()
        """
        from glmdiag.report.plots import subset_curve

        facts, predicted = self._facts, self._curves["predicted"]
        return subset_curve(
            self.curve, ylabel=facts.target, unit=f"{facts.noun}s", predicted=predicted, ax=ax
        )

    def _state(self) -> State:
        # The curve is traced now, because the target may be a function that cannot be stored.
        curves = self._curves.reset_index()
        return {
            "facts": _KEYS.pack(self._facts),
            "refit": self.refit,
            "selection": self._selection.to_state(),
            "curves": {name: np.asarray(column) for name, column in curves.items()},
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        refit, curves = state["refit"], pd.DataFrame(state["curves"]).set_index("n_dropped")
        selection = Selection.from_state(state["selection"], record_of(refit).cases)
        return cls(SubsetFacts(*_KEYS.unpack(state["facts"])), selection, lambda: refit, lambda: curves)


def selection_of(subset: Subset) -> Selection:
    """The way from a subset to its rows, for the package's own functions."""
    return subset._selection  # noqa: SLF001


def positions_in(cases: CaseIndex, given: Any, argument: str) -> IntArray:
    """The positions among a fit's cases of a label, several labels, a mask or a `Subset`."""
    return (
        selection_of(given).cases_in(cases) if isinstance(given, Subset) else locate(cases, given, argument)
    )
