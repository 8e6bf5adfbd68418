"""Every case's influence on a torch module."""

from functools import cached_property
from typing import Any, ClassVar, NoReturn

import numpy as np
import pandas as pd
from torch import Tensor

from glmdiag._typing import Array, IntArray
from glmdiag.adapters.torch.model import TorchModel
from glmdiag.adapters.torch.parameters import as_array
from glmdiag.adapters.torch.targets import resolve_target
from glmdiag.adapters.torch.units import units_of
from glmdiag.diagnostics.targets import Target, total_derivatives
from glmdiag.errors import UnsupportedError
from glmdiag.report.document import Facts, Note, Summary
from glmdiag.report.numbers import count_of
from glmdiag.results.display import Shown
from glmdiag.results.labels import marked
from glmdiag.solvers.choice import resolve_solver
from glmdiag.solvers.operator import Solution


class HoldsModule(Shown):
    """A result that refers to a live module. It cannot be saved, and says what else it cannot do."""

    _REFUSED: ClassVar[dict[str, str]] = {}

    def __getattr__(self, name: str) -> Any:
        if name in self._REFUSED:
            refuse(name, self._REFUSED[name])
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError(
            "This result cannot be saved, because it holds a torch module. Save its Series, or save the module "
            "with torch.save and call gd.from_torch again."
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self

    def __copy__(self) -> Any:
        return self


def refuse(what: str, why: str) -> NoReturn:
    raise UnsupportedError(f"{what} is not available for a torch module: {why}.")


class TorchInfluence(HoldsModule):
    """The influence of every case, or group, on a torch module. A result's `influence` method makes one.

    Values are derivatives: they describe adding weight, so deletion has the opposite sign.
    """

    _REFUSED: ClassVar[dict[str, str]] = {
        **dict.fromkeys(
            ["function", "at", "dfbeta", "dfbetas"],
            "it has a value for every case and parameter. Use on(h), which follows one quantity",
        ),
        **dict.fromkeys(
            ["hat", "rstandard", "rstudent", "dffits", "covratio", "cutoffs", "flagged"],
            "it needs a likelihood and a model matrix. Rank cases by cooks_distance or on(h)",
        ),
        "status": "no case is deleted, so no fit can be lost. The attrs of on(h) say if its solve converged",
    }

    def __init__(self, model: TorchModel, labels: pd.Index, solver: Any, by: Any) -> None:
        self._model = model
        self._units, self._index = units_of(labels, model.active, by)
        self._chosen = resolve_solver(solver, dim=model.curvature.dim, matrix_free=True)
        self._solver = None if solver == "auto" else self._chosen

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
        return self._on(resolve_target(h, self._model))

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
        return self._distances(np.arange(len(self._index)))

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

    def _on(self, target: Target) -> pd.Series:
        model = self._model
        values: Array = model.curvature.n * self._units.total(total_derivatives(model, target, self._solver))
        facts = {
            name: getattr(model.last_solution, name)
            for name in ("solver", "residual", "converged", "hvp_count")
        }
        return marked(pd.Series(values, self._index, name=target.name), **facts)

    def _distances(self, units: IntArray) -> pd.Series:
        sets = self._units.sets(units) if self._units.grouped else list(units[:, None])
        values, converged = self._model.self_influence(sets, self._solver)
        series = pd.Series(values / self._model.curvature.dim, self._index[units], name="cooks_distance")
        return marked(series, exact=False, measure="self_influence", converged=bool(converged.all()))

    def _shown(self) -> Summary:
        units = count_of(len(self._index), "group" if self._units.grouped else "case")
        facts = Facts([("Parameters", self._model.curvature.dim), ("Solver", self._chosen.name)])
        note = Note("on(h) follows one quantity, in one solve; cooks_distance takes a solve for each.")
        return Summary(f"First-order influence of {units} on a torch module", [facts, note])
