"""A trained torch module, as users hold it."""

from typing import Any, ClassVar, NoReturn

import numpy as np
import pandas as pd

from glmdiag._checks import flag, listing, whole_number
from glmdiag._typing import IntArray
from glmdiag.adapters.torch.influence import HoldsModule, TorchInfluence, checked_solver, self_influence
from glmdiag.adapters.torch.labels import DatasetIndex, plain
from glmdiag.adapters.torch.model import STATIONARY_BELOW, Retrain, TorchModel
from glmdiag.adapters.torch.subset import NEEDS_RETRAIN, TorchSubset, linear_subset
from glmdiag.errors import DataError, GlmdiagError
from glmdiag.protocol import refuse, required
from glmdiag.report.document import Facts, Heading, Note, Paragraph, Summary, SummaryBlock, Table
from glmdiag.results.labels import locate, ranked
from glmdiag.results.subset import SubsetQuestion, positions_in
from glmdiag.results.subset.selection import LabelledUnits

_EVERY_POINT = (
    "weights",
    "Every point would be a new training. influence().on(h) gives the slope at full weight.",
)
_EVERY_CASE = "refit", "Each is a new training. Use cooks_distance(), or refit(drop=) for a few."


class TorchResult(HoldsModule):
    """A trained module with its training cases. `gd.from_torch` makes one, and has an example."""

    _REFUSED: ClassVar[dict[str, tuple[str, str]]] = {
        **dict.fromkeys(
            ["predict", "decision_function", "plot"], ("predictor", "Use module, or influence().plot(h).")
        ),
        **dict.fromkeys(
            ["model_matrix", "tidy", "glance", "augment", "report"],
            ("coefficients", "Use summary(), params or influence().to_frame()."),
        ),
        "robustness": ("refit", "Use most_influential_subset."),
    }

    def __init__(self, model: TorchModel, cases: DatasetIndex, retrain: Retrain | None) -> None:
        self._model, self._cases, self._retrain = model, cases, retrain

    @property
    def module(self) -> Any:
        """The module itself; for a refit, the retrained copy."""
        return self._model.network.module

    @property
    def nobs(self) -> int:
        """The number of training cases."""
        return self._model.curvature.n

    @property
    def params(self) -> pd.Series:
        """The chosen parameters, flattened, by name and by position within each tensor."""
        chosen = self._model.network.parameters
        owners = np.repeat(np.arange(len(chosen.names)), chosen.sizes)
        places = np.concatenate([np.arange(size) for size in chosen.sizes])
        levels = [chosen.names, range(max(chosen.sizes))]
        return pd.Series(
            self._model.coef, pd.MultiIndex(levels, [owners, places], names=["name", "position"])
        )

    @property
    def stationarity(self) -> float:
        """``|gradient of the objective| / sqrt(sum_i |grad loss_i|^2)``, the divisor being a rough estimate.

        It is 0 at a minimum. At 1, unfinished training pulls on the parameters as hard as resampling would.
        """
        return self._model.stationarity

    @property
    def status(self) -> str:
        """``"ok"``, or ``"not_converged"`` if `stationarity` is above 0.1."""
        return "ok" if self.stationarity <= STATIONARY_BELOW else "not_converged"

    def influence(self, *, exact: bool | None = None, solver: Any = "auto", by: Any = None) -> TorchInfluence:
        """Give every case's influence, ``-H^-1 grad loss_i``, one quantity at a time. R has no counterpart.

        Parameters
        ----------
        exact : bool, optional
            True is refused, since true deletion needs retraining.
        solver : str or solver, default "auto"
            "cg" (which "auto" is), "sgd", "svrg", "accelerated_svrg", "arnoldi", "direct", or an object of
            `gd.solvers`.
        by : array_like or Series, optional
            A group for each case; the output is then indexed by group.

        Returns
        -------
        TorchInfluence
            It has ``on(h)`` and ``solve(v)``. Nothing is computed until one of them is called.
        """
        if exact is not None and flag("exact", exact):
            refuse("exact=True", *_EVERY_CASE)
        return TorchInfluence(self._model, LabelledUnits.of(self._cases, self._model.active, by), solver)

    def cooks_distance(
        self,
        *,
        cases: Any = None,
        exact: bool | None = None,
        measure: str | None = None,
        loss: Any = None,
        by: Any = None,
        solver: Any = "auto",
    ) -> pd.Series:
        """Approximate Cook's distance by self-influence, ``g_i' (n H)^-1 g_i / p``, g_i being a case's gradient.

        For a canonical GLM this is R's ``cooks.distance`` times ``phi (1 - h_i)^2``. Each case takes a solve;
        up to 1,000 parameters, "auto" writes H out once where that is cheaper.

        Parameters
        ----------
        cases : label or list of labels, optional
            The cases, or with `by` the groups, to measure; all by default.
        exact, measure, loss : optional
            Only the approximation to "cook" is offered, since the others need retraining.
        by : array_like or Series, optional
            A group for each case; g is then the group's summed gradient.
        solver : str or solver, default "auto"
            As in `influence`.

        Returns
        -------
        Series
            ``attrs["exact"]`` is False.
        """
        if measure not in (None, "cook") or loss is not None:
            refuse("Another measure", "refit", "Leave measure= and loss= out.")
        influence = self.influence(exact=exact, solver=solver, by=by)
        if cases is None:
            return influence.cooks_distance
        labelled = LabelledUnits.of(self._cases, self._model.active, by)
        chosen = locate(DatasetIndex.of(labelled.labels, labelled.labels), plain(cases), "cases")
        return self_influence(self._model, labelled, chosen, checked_solver(solver))

    def most_influential_subset(
        self,
        alpha: float | None = None,
        h: Any = None,
        *,
        size: int | None = None,
        direction: str = "increase",
        method: str = "linear",
        by: Any = None,
        solver: Any = "auto",
        retrain: Retrain | None = None,
    ) -> TorchSubset:
        """Find the cases whose deletion moves a target most to first order, as Fisher et al. do.

        R's zaminfluence does the same for regressions.

        Parameters
        ----------
        alpha, size, direction, by : optional
            As in `GLMResult.most_influential_subset`.
        h : target or callable
            ``gd.targets.test_loss(dataset)``, or a function of the module that gives a tensor of one number.
        method : str, default "linear"
            The only one offered.
        solver : str or solver, default "auto"
            As in `influence`.
        retrain : callable, optional
            As in `gd.from_torch`, whose own it replaces.

        Returns
        -------
        Subset
            Without a `retrain` function, `verified` is False and `after` and `change` are NaN: read
            `predicted_change`.
        """
        labelled = LabelledUnits.of(self._cases, self._model.active, by)
        question = SubsetQuestion.of(labelled, alpha, size, direction, method)
        if method != "linear":
            refuse(f"method={method!r}", "refit", 'Use method="linear".')
        if not (retrain is None or callable(retrain)):
            raise GlmdiagError(f"retrain must be a function, not a {type(retrain).__name__}.")
        retrain = retrain or self._retrain

        def without(positions: IntArray) -> Any:
            if not len(positions):
                return self._model, self
            return retrain and self._retrained(retrain, positions)

        return linear_subset(self._model, question, h, solver, without)

    def refit(self, *, drop: Any = None, case_weights: Any = None) -> "TorchResult":
        """Train a copy of the module without some cases, by the `retrain` function.

        Parameters
        ----------
        drop : label, list of labels, boolean mask or Subset
            The cases to delete. They keep their rows in the output, with zero influence.
        case_weights : None
            It is refused, since `retrain` takes no weights.

        Returns
        -------
        TorchResult
            Its `module` is the retrained copy.
        """
        if case_weights is not None:
            refuse("case_weights=", "weights", "Use drop=, or weight the cases in loss.")
        if drop is None:
            raise GlmdiagError("refit needs drop=: labels or a Subset. drop=[] retrains on every case.")
        positions = positions_in(self._cases, plain(drop), "drop")
        return self._retrained(required(self._retrain, "refit", "refit", NEEDS_RETRAIN), positions)[1]

    def case_influence_graph(self, cases: Any = None, **options: Any) -> NoReturn:
        """Refuse: every point of a graph would be a new training."""
        refuse("A case influence graph", *_EVERY_POINT)

    def case_weight_path(self, case: Any) -> NoReturn:
        """Refuse: every point of a path would be a new training."""
        refuse("A case-weight path", *_EVERY_POINT)

    def leave_one_out(self, **options: Any) -> NoReturn:
        """Refuse: every case would need a new training."""
        refuse("leave_one_out", *_EVERY_CASE)

    def leave_out(self, h: Any = None, by: Any = None, **options: Any) -> NoReturn:
        """Refuse: every case or group would need a new training."""
        refuse("leave_out", *_EVERY_CASE)

    def summary(self, h: Any = None, *, top: int = 5) -> Summary:
        """Describe the module, and list the cases of largest loss, or of most influence on `h`.

        Parameters
        ----------
        h : target or callable, optional
            A quantity to follow, at the cost of one solve.
        top : int, default 5
            How many cases to list.

        Returns
        -------
        Summary
            It prints as text and shows as HTML in a notebook.
        """
        top, network = whole_number("top", top), self._model.network
        table = pd.DataFrame({"Loss": network.recorded}, self._cases.labels)
        heading = "Cases of largest loss"
        note = "A large loss need not mean a large influence; summary(h) ranks the cases by influence on h."
        if h is not None:
            values = self.influence().on(h)
            table["Influence"] = values.to_numpy()
            table["Predicted change if deleted"] = -values.to_numpy() / self.nobs
            heading = f"Most influential cases for {values.name}"
            note = "These are first-order predictions; no case was deleted."
        table = table.iloc[network.kept]
        largest = table.iloc[ranked(table.iloc[:, -1].abs().to_numpy(), top)]
        return self._described([Heading(heading), Table(largest), Note(note)])

    def _retrained(self, retrain: Retrain, positions: IntArray) -> tuple[TorchModel, "TorchResult"]:
        if np.isin(self._model.network.kept, positions).all():
            raise DataError("refit would leave no case. Drop fewer cases.")
        model = self._model.retrained(retrain, positions)
        model.warn_unless_stationary("The retrained module")
        return model, TorchResult(model, self._cases, retrain)

    def _shown(self) -> Summary:
        return self._described([Note("summary() says more.")])

    def _described(self, rest: list[SummaryBlock]) -> Summary:
        network, settings = self._model.network, self._model.settings
        chosen, total = network.parameters, sum(tensor.numel() for tensor in self.module.parameters())
        curvature = "Hessian" if settings.curvature == "hessian" else "Gauss-Newton"
        facts: list[tuple[str, Any]] = [
            ("Cases", self.nobs),
            ("Parameters", f"{chosen.dim:,} of {total:,}, in {listing(chosen.names, 3)}"),
            ("Penalty", f"lam = {settings.lam:g}, on {chosen.penalty_mask().sum():,} of them"),
            ("Curvature", f"{curvature}, damping {settings.damping:g}"),
            ("Mean loss", float(network.recorded[network.kept].mean())),
            ("Stationarity", f"{self.stationarity:.2g} (0 at a minimum)"),
            (
                "Memory per vector",
                f"{8e-6 * chosen.dim:,.3g} MB; Arnoldi keeps one per iteration, others a few",
            ),
        ]
        blocks: list[SummaryBlock] = [Facts(facts), *rest]
        if self.status != "ok":
            blocks.insert(
                0, Paragraph("Warning. The module is far from a stationary point, so influence is rough.")
            )
        return Summary(f"Torch module: {type(self.module).__name__}", blocks)
