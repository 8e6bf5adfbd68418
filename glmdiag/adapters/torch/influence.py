"""Every case's influence on a torch module."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from torch import Tensor

from glmdiag._typing import Array, IntArray
from glmdiag.adapters.torch.model import TorchModel
from glmdiag.adapters.torch.parameters import as_array
from glmdiag.adapters.torch.targets import resolve_target
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.targets import Target, total_derivatives
from glmdiag.protocol import refuse
from glmdiag.report.document import Facts, Note, Summary
from glmdiag.report.numbers import count_of
from glmdiag.results.display import Shown
from glmdiag.results.labels import marked
from glmdiag.results.storage import Unsaved
from glmdiag.results.subset.selection import LabelledUnits
from glmdiag.solvers.choice import resolve_solver
from glmdiag.solvers.operator import Solution, Solver

WHY_UNSAVED = "it holds a torch module. Save its Series, or use torch.save and call gd.from_torch again."


class HoldsModule(Unsaved, Shown):
    """A result that refers to a live module. `_REFUSED` gives the capability and advice for each absent member."""

    _WHY_UNSAVED = WHY_UNSAVED
    _REFUSED: ClassVar[dict[str, tuple[str, str]]] = {}

    def __getattr__(self, name: str) -> Any:
        if name in self._REFUSED:
            refuse(f"A torch module's {name}", *self._REFUSED[name])
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


def derivatives(model: TorchModel, units: Units, target: Target, solver: Solver | None) -> Array:
    return units.total(total_derivatives(model, target, solver))


def self_influence(
    model: TorchModel, labelled: LabelledUnits, chosen: IntArray, solver: Solver | None
) -> pd.Series:
    values, converged = model.self_influence(list(map(labelled.units.cases, chosen[:, None])), solver)
    series = pd.Series(values / model.curvature.dim, labelled.labels[chosen], name="cooks_distance")
    return marked(series, exact=False, measure="self_influence", converged=bool(converged.all()))


def checked_solver(solver: Any) -> Solver | None:
    """None leaves the choice to the model."""
    return None if solver == "auto" else resolve_solver(solver, dim=0)


class TorchInfluence(HoldsModule):
    """The influence of every case, or group, on a torch module. A result's `influence` method makes one.

    Values are derivatives: they describe adding weight, so deletion has the opposite sign.
    """

    _REFUSED: ClassVar[dict[str, tuple[str, str]]] = {
        **dict.fromkeys(
            ["function", "at", "dfbeta", "dfbetas"], ("coefficients", "Use on(h), for one quantity.")
        ),
        **dict.fromkeys(
            ["hat", "rstandard", "rstudent", "dffits", "covratio", "cutoffs", "flagged"],
            ("one_step", "Rank cases by cooks_distance or on(h)."),
        ),
        "status": ("refit", "The attrs of on(h) say if its solve converged."),
    }

    def __init__(self, model: TorchModel, labelled: LabelledUnits, solver: Any) -> None:
        self._model, self._labelled, self._solver = model, labelled, checked_solver(solver)
        self._units, self._index = labelled.units, labelled.labels

    @property
    def exact(self) -> bool:
        """False: nothing here comes from true deletion."""
        return False

    def on(self, h: Any) -> pd.Series:
        """Give each case's influence on one quantity, ``n dh/dc_i = -grad h' H^-1 grad loss_i``.

        It takes one solve and one pass. Deleting case i changes h by about minus this over n. R has no
        counterpart.

        Parameters
        ----------
        h : target or callable
            ``gd.targets.test_loss(dataset)``, or a function of the module that gives a tensor of one number.

        Returns
        -------
        Series
            Its ``attrs`` hold the `solver`, `residual`, `converged` and `hvp_count` of the solve.
        """
        model, target = self._model, resolve_target(h, self._model)
        values = model.curvature.n * derivatives(model, self._units, target, self._solver)
        facts = {
            name: getattr(model.last_solution, name)
            for name in ("solver", "residual", "converged", "hvp_count")
        }
        return marked(pd.Series(values, self._index, name=target.name), **facts)

    def solve(self, v: Any) -> Solution:
        """Solve ``H x = v``, H being the mean curvature with its penalty and damping.

        Parameters
        ----------
        v : array_like or torch.Tensor
            One number per chosen parameter, in the order of the result's `params`.

        Returns
        -------
        gd.solvers.Solution
            `x`, `residual`, `converged`, `hvp_count` and `history`.
        """
        return self._model.solve(as_array(v) if isinstance(v, Tensor) else v, self._solver)

    @cached_property
    def cooks_distance(self) -> pd.Series:
        """Self-influence, ``g_i' (n H)^-1 g_i / p``. It takes a solve for every case."""
        return self_influence(self._model, self._labelled, np.arange(len(self._index)), self._solver)

    def to_frame(self) -> pd.DataFrame:
        """Gather each case's loss and self-influence in one table.

        Returns
        -------
        DataFrame
            A row per case or group.
        """
        losses = self._units.total(self._model.network.recorded)
        losses = np.where(self._units.eligible, losses, np.nan)
        return pd.DataFrame({"loss": losses, "cooks_distance": self.cooks_distance.to_numpy()}, self._index)

    def plot(self, h: Any = None, *, ax: Any = None, label: int = 3) -> Any:
        """Draw each case's influence on `h`, or its self-influence.

        Parameters
        ----------
        h : target or callable, optional
            As in `on`.
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.
        label : int, default 3
            How many cases to name.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        from glmdiag.report.plots import index_plot

        if h is None:
            return index_plot(self.cooks_distance, ylabel="Self-influence", ax=ax, label=label)
        values = self.on(h)
        return index_plot(values, ylabel=f"Influence on {values.name}", two_sided=True, ax=ax, label=label)

    def _shown(self) -> Summary:
        units = count_of(len(self._index), self._labelled.noun)
        facts = Facts(
            [
                ("Parameters", self._model.curvature.dim),
                ("Solver", self._solver.name if self._solver else "cg"),
            ]
        )
        note = Note("on(h) follows one quantity, in one solve; cooks_distance takes a solve for each.")
        return Summary(f"First-order influence of {units} on a torch module", [facts, note])
