"""A trained module as a `Differentiable` fit."""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import Work
from glmdiag.adapters.torch.cases import Cases
from glmdiag.adapters.torch.curvature import Curvature
from glmdiag.adapters.torch.gauss_newton import GaussNewton
from glmdiag.adapters.torch.module_state import kept_random_state
from glmdiag.adapters.torch.network import Network
from glmdiag.adapters.torch.parameters import Parameters
from glmdiag.errors import ConvergenceWarning, GlmdiagError, warn
from glmdiag.solvers import CG, Direct
from glmdiag.solvers.operator import NegativeCurvature, Operator, Solution, Solver

STATIONARY_BELOW = 0.1
_FORMED_UP_TO = 1000
_PASSES_PER_SOLVE = 20  # a low guess, used only to decide whether forming the matrix pays

Retrain = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Settings:
    """The caller's options that define the curvature."""

    lam: float
    damping: float
    curvature: str
    output_layer: str | None


class TorchModel:
    """A module taken to minimise ``sum_i loss_i + lam/2 |b|^2`` over the cases at `kept`."""

    def __init__(
        self,
        module: Any,
        parameters: Parameters,
        cases: Cases,
        settings: Settings,
        work: Work,
        kept: IntArray | None = None,
    ) -> None:
        kept = np.arange(len(cases)) if kept is None else kept
        self.settings, self.work = settings, work
        self.network = network = Network(module, parameters, cases, kept, work)
        cut = GaussNewton(network, settings.output_layer) if settings.curvature == "gauss_newton" else None
        if cut is None:  # Gauss-Newton needs the second derivatives of the loss alone, and checks those
            network.require_true_hessian()
        self.curvature = Curvature(network, cut, settings.lam, settings.damping)
        self.stationarity = self._stationarity()
        self.last_solution: Solution | None = None

    @property
    def coef(self) -> Array:
        return self.network.parameters.values()

    @property
    def case_weights(self) -> Array:
        return np.bincount(self.network.kept, minlength=len(self.network.cases)).astype(float)

    @property
    def active(self) -> BoolArray:
        return self.case_weights > 0

    def case_derivatives(self, gradient: Array, solver: Solver | None = None) -> Array:
        self.last_solution = self.solve(gradient, solver)
        return 0.0 - self.network.slopes(self.last_solution.x) / self.curvature.n

    def solve(self, v: Array, solver: Solver | None) -> Solution:
        """``H^-1 v``, for the mean curvature H."""
        with self._solving():
            return (solver or CG()).solve(self.curvature, v)

    def self_influence(self, sets: Sequence[IntArray], solver: Solver | None) -> tuple[Array, BoolArray]:
        """``g' (n H)^-1 g`` for the summed gradient g of each set, and whether each solve converged."""
        operator: Operator = self.curvature
        pays = operator.dim <= min(_FORMED_UP_TO, _PASSES_PER_SOLVE * len(sets))
        if isinstance(solver, Direct) or (solver is None and pays):
            with self._solving():
                operator = self.curvature.formed()
        values, converged = np.zeros(len(sets)), np.ones(len(sets), bool)
        with self._explained(), self.work.bar("Self-influence", len(sets)) as bar, warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # one warning for all, below
            for j, cases in enumerate(sets):
                gradient = self.network.gradient(cases[np.isin(cases, self.network.kept)])
                solution = (solver or CG()).solve(operator, gradient)
                values[j], converged[j] = gradient @ solution.x / operator.n, solution.converged
                bar.advance()
        if not converged.all():
            warn(
                f"The {solution.solver} solver did not converge in {np.sum(~converged):,} of {len(sets):,} solves, so "
                "those distances are rough. Raise damping=, or pass a solver with a larger budget or rank.",
                ConvergenceWarning,
            )
        return values, converged

    def retrained(self, retrain: Retrain, dropped: IntArray) -> "TorchModel":
        """The fit that the caller's function makes of a copy of the module, without some cases."""
        network = self.network
        kept = np.setdiff1d(network.kept, dropped)
        network.require_unchanged()
        with kept_random_state(network.module), torch.inference_mode(False), torch.enable_grad():
            module = copy.deepcopy(network.module)
            returned = retrain(module, torch.utils.data.Subset(network.cases.data, kept.tolist()))
        if not (returned is None or isinstance(returned, torch.nn.Module)):
            raise GlmdiagError(
                f"retrain returned a {type(returned).__name__}. It must return the trained module, or train the one "
                "that it is given and return None."
            )
        module = module if returned is None else returned
        before = network.parameters
        if before.have_moved or module is network.module:
            raise GlmdiagError("retrain used the original module. It must train the copy that it is given.")
        penalised = [name for name, yes in zip(before.names, before.penalised, strict=True) if yes]
        parameters = Parameters(module, before.names, penalised)
        return TorchModel(module, parameters, network.cases, self.settings, self.work, kept)

    def held_out(self, data: Any) -> Cases:
        return replace(self.network.cases, data=data)

    def warn_unless_stationary(self, subject: str) -> None:
        if self.stationarity > STATIONARY_BELOW:
            warn(
                f"{subject} is far from a stationary point: the objective's gradient is {self.stationarity:.2g} times "
                "its sampling noise, and influence assumes that it is zero. Train further, or check lam= (n times the "
                "weight decay of a mean loss) and penalised=. Until then, read influence as a ranking at best.",
                ConvergenceWarning,
            )

    def _stationarity(self) -> float:
        """The length of the objective's gradient, over the length that resampling the cases would give it."""
        network = self.network
        penalty = self.settings.lam * network.parameters.penalty_mask() * self.coef
        length = float(np.linalg.norm(network.total_gradient + penalty))
        return length / network.gradient_noise if network.gradient_noise else np.inf if length else 0.0

    @contextmanager
    def _solving(self) -> Iterator[None]:
        with self._explained(), self.work.bar("Hessian-vector products") as self.curvature.bar:
            try:
                yield
            finally:
                self.curvature.bar = None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Replace the solvers' advice on negative curvature, which is meant for a GLM."""
        try:
            yield
        except NegativeCurvature:
            raise NegativeCurvature(self.curvature.advice()) from None
