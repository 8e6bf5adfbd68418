"""From the caller's ``h`` to a target on a module."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from glmdiag._typing import Array
from glmdiag.adapters.torch.calculus import add_to, gradient
from glmdiag.adapters.torch.cases import checked_dataset
from glmdiag.adapters.torch.model import TorchModel
from glmdiag.diagnostics.targets import Target
from glmdiag.errors import DataError, GlmdiagError, UnsupportedError
from glmdiag.targets import TargetRequest

_USE = "Give gd.targets.test_loss(dataset), or a function of the module such as lambda m: m(x)[0, 1]."
_REFUSALS = {
    "t_statistic": "it has no standard errors",
    "wald": "it has no standard errors",
    "first_stage_f": "it has no instruments",
    "marginal_effect": "only loss knows how to call it",
    "prediction": "only loss knows how to call it",
    "function": "autograd supplies the gradient, so gradient= is not taken",
    "combination": "its parameters are tensors, not named terms",
}


@dataclass(frozen=True, eq=False)
class OfModule:
    """A sum of terms, each a differentiable function of the module. One term's graph is held at a time."""

    name: str
    terms: Callable[[Any], Iterator[Tensor]]

    def value(self, model: TorchModel) -> float:
        with model.network.in_use():
            return sum(term.item() for term in self._checked_terms(model))

    def partials(self, model: TorchModel) -> tuple[Array, float]:
        parameters = model.network.parameters
        total, connected = parameters.zeros(), False
        with model.network.in_use():
            for term in self._checked_terms(model):
                connected |= term.requires_grad
                add_to(total, gradient(term, parameters.tensors))
        if not connected:
            raise GlmdiagError(
                "h does not depend on the chosen parameters. It must use the module that it is given, without "
                "detach() or torch.no_grad()."
            )
        if not np.isfinite(flat := parameters.flatten(total)).all():
            raise DataError(f"The gradient of {self.name} is NaN or infinite at this module.")
        return flat, 0.0

    def _checked_terms(self, model: TorchModel) -> Iterator[Tensor]:
        for term in self.terms(model.network.module):
            if not isinstance(term, Tensor) or term.numel() != 1:
                got = f"shape {tuple(term.shape)}" if isinstance(term, Tensor) else f"a {type(term).__name__}"
                raise GlmdiagError(f"h must return a tensor that holds one number, not {got}.")
            if not term.isfinite():
                raise DataError(f"{self.name} is {term.item()} at this module; it must be finite.")
            yield term


def resolve_target(h: Any, model: TorchModel) -> Target:
    if h is None:
        raise GlmdiagError(f"h is required: the quantity to follow. {_USE}")
    request = (
        h if isinstance(h, TargetRequest) else TargetRequest("function" if callable(h) else "combination", h)
    )
    if request.kind == "test_loss":
        return _test_loss(request.subject, model)
    if request.kind == "function" and request.gradient is None and callable(function := request.subject):
        name = getattr(function, "__name__", "h")
        return OfModule("h" if name == "<lambda>" else name, lambda module: iter([function(module)]))
    raise UnsupportedError(f"A torch module cannot take this h: {_REFUSALS[request.kind]}. {_USE}")


def _test_loss(data: Any, model: TorchModel) -> OfModule:
    cases = model.held_out(checked_dataset(data, "gd.targets.test_loss: newdata"))

    def terms(module: Any) -> Iterator[Tensor]:
        for batch in cases.batches(np.arange(len(cases))):
            yield cases.losses(module, batch).sum() / len(cases)

    return OfModule("test loss", terms)
