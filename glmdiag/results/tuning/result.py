"""What `tune` returns."""

from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._keys import State
from glmdiag._typing import Array
from glmdiag.report.document import Facts, Note, Paragraph, Summary, Table
from glmdiag.results.display import Shown
from glmdiag.results.estimates import record_of
from glmdiag.results.labels import marked
from glmdiag.results.storage import Stored
from glmdiag.results.tuning.criteria import TITLES, edge_remark, is_weighted, rounding


class Tuning(Shown, Stored):
    """The leave-one-out performance of each penalty, as `gd.tune` returns it.

    Attributes
    ----------
    fit : result
        The fit at the best `lam`.
    criterion : str
        "loss", "error" or "auc".

    Examples
    --------
    >>> tuned = gd.tune(gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss")), lam=[1, 10, 100, 1000])
    >>> tuned.table["loss"].round(2).tolist()
    [6.93, 6.81, 7.24, 15.65]
    """

    def __init__(self, fit: Any, columns: dict[str, Array], criterion: str) -> None:
        self.fit, self._columns, self.criterion = fit, columns, criterion

    @property
    def lam(self) -> float:
        """The best penalty."""
        return self.fit.lam

    @property
    def C(self) -> float:
        """The best cost, ``1 / lam``."""
        return 1 / self.lam if self.lam else np.inf

    @property
    def gamma(self) -> float | None:
        """The best fit's gamma; None if it has none."""
        return getattr(self.fit, "gamma", None)

    @property
    def table(self) -> pd.DataFrame:
        """By `lam`, or by `gamma` and `lam`: the weighted mean `loss`, a classifier's `error`, and standard errors.

        `undefined` counts the cases whose deletion leaves no fit, and `complexity` is the fit's own. `C` and `auc` are
        there if they were asked for.
        """
        table = pd.DataFrame(self._columns, copy=True).astype({"undefined": int})
        return marked(table.set_index(["gamma", "lam"] if "gamma" in table else "lam"), exact=True)

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the criterion against `lam`, with one standard error either side and the complexity along the top.

        Those are for the best gamma; any other has a line of its own.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        from glmdiag.report.plots import tuning_curve

        table, others = self.table, {}
        if "gamma" in self._columns:
            others = {gamma: rows[self.criterion].droplevel(0) for gamma, rows in table.groupby("gamma")}
            table = table.xs(self.gamma)
        return tuning_curve(
            table[self.criterion],
            best=self.lam,
            ylabel=self._title,
            se=table[f"{self.criterion}_se"],
            complexity=table.get("complexity"),
            by_gamma=others,
            best_gamma=self.gamma,
            ax=ax,
        )

    @property
    def _title(self) -> str:
        return TITLES[self.criterion] + ", weighted" * is_weighted(record_of(self.fit).model)

    def _shown(self) -> Summary:
        table, model = self.table, record_of(self.fit).model
        for name in table.columns.intersection(list(TITLES)):
            pair, noise = [name, f"{name}_se"], rounding(table[name], model)
            table[pair] = table[pair].mask(table[pair].le(noise, axis=0), 0.0)
        lams = set(self._columns["lam"])
        digits = next(d for d in range(4, 18) if len({f"{lam:.{d}g}" for lam in lams}) == len(lams))
        shown = pd.Index([f"{lam:.{digits}g}" for lam in self._columns["lam"]], name="lam")
        facts = [("Best lam", f"{self.lam:.{max(digits, 6)}g}" + f" (C = {self.C:g})" * ("C" in table))]
        is_best, table = self._columns["lam"] == self.lam, table.set_axis(shown)
        if (gammas := self._columns.get("gamma")) is not None:
            table.insert(0, "gamma", [f"{gamma:g}" for gamma in gammas])
            facts.append(("Best gamma", f"{self.gamma:g}"))
            is_best &= gammas == self.gamma
        facts.append(("Chosen by", self._title[0].lower() + self._title[1:]))
        note = Note(
            f"Each value is a {'weighted ' * is_weighted(model)}mean over the cases left out in turn. Its standard "
            "error treats them as independent, which they are not, so it is only a guide. The loss is the one that the "
            "model minimises: for least squares, half the squared error."
        )
        edge = edge_remark(pd.DataFrame(self._columns), int(is_best.argmax()), self.criterion)
        return Summary(
            "Penalty chosen by exact leave-one-out",
            [
                Facts(facts),
                Table(table, formats={"undefined": "count"}),
                *[Paragraph(edge)] * bool(edge),
                note,
            ],
        )

    def _state(self) -> State:
        return {"fit": self.fit, "columns": self._columns, "criterion": self.criterion}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(state["fit"], state["columns"], state["criterion"])
