"""The Gauss-Newton matrix ``J' (d2 loss / dz2) J``, where z is a layer's output and J its Jacobian.

The caller's ``loss(module, batch)`` hides z, so a forward hook cuts the graph there: the loss goes on from a
detached copy. That is sound if the parameters reach the loss through z alone, and the loss is convex in z.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from glmdiag._checks import suggestion
from glmdiag._typing import IntArray
from glmdiag.adapters.torch.calculus import dot, gradient, hessian_product, pull_back, push_forward
from glmdiag.adapters.torch.differences import require_true_curvature
from glmdiag.adapters.torch.network import Network
from glmdiag.errors import GlmdiagError, UnsupportedError


class _Cut(NamedTuple):
    outputs: list[Tensor]  # functions of the parameters
    copies: list[Tensor]  # the same values, as the arguments of the losses
    losses: Tensor


class GaussNewton:
    """Products with the Gauss-Newton matrix of a batch. `layer` names the submodule whose output is z."""

    def __init__(self, network: Network, layer: str | None) -> None:
        layers = dict(network.module.named_modules(remove_duplicate=False))
        if layer is not None and not (isinstance(layer, str) and layer in layers):
            raise GlmdiagError(
                f"output_layer={layer!r} is not the name of a submodule.{suggestion(layer, layers)}"
            )
        self._network, self._layer = network, layers[layer or ""]
        self._place = f"the output of {layer!r}" if layer else "the module's output"
        with network.in_use():
            curvatures = [self._probe(case) for case in network.worst_cases()]
            for case in network.varied_cases():
                cut, at = self._cut(case), partial(self._gradient_at, case)
                require_true_curvature(cut.losses, cut.copies, at, network.rounding)
        if max(curvatures) <= 0 or min(curvatures) < -network.tolerance * max(curvatures):
            self._refuse(
                "the loss is linear or not convex in it, as when it holds log-probabilities or losses"
            )

    def product(self, batch: IntArray, move: Sequence[Tensor]) -> list[Tensor]:
        cut, tensors = self._cut(batch), self._network.parameters.tensors
        bent = hessian_product(cut.losses, cut.copies, push_forward(cut.outputs, tensors, move))
        return pull_back(cut.outputs, bent, tensors)

    def _gradient_at(self, batch: IntArray, values: Sequence[Tensor]) -> list[Tensor]:
        cut = self._cut(batch, values)
        return gradient(cut.losses, cut.copies)

    def _cut(self, batch: IntArray, values: Sequence[Tensor] | None = None) -> _Cut:
        """The loss goes on from `values`, if there are any, in place of the layer's outputs."""
        network = self._network
        outputs: list[Tensor] = []
        copies: list[Tensor] = []

        def swap(part: Any) -> Any:
            if not (isinstance(part, Tensor) and part.requires_grad):
                return part
            outputs.append(part)
            copies.append((part if values is None else values[len(copies)]).detach().requires_grad_())
            return copies[-1].clone()  # the loss may edit it in place

        with self._layer.register_forward_hook(lambda _layer, _inputs, output: tree_map(swap, output)):
            losses = network.losses(batch) if values is None else network.cases.losses(network.module, batch)
        if not outputs:
            self._refuse("loss never calls it, or it gives no tensor that depends on the parameters")
        return _Cut(outputs, copies, losses)

    def _probe(self, case: IntArray) -> float:
        """Check that the cut loses none of a case's gradient; return its curvature in a random direction."""
        network, cut = self._network, self._cut(case)
        tensors = network.parameters.tensors
        whole = gradient(network.losses(case), tensors)
        through = pull_back(cut.outputs, gradient(cut.losses, cut.copies), tensors)
        lost = [a - b for a, b in zip(whole, through, strict=True)]
        if dot(lost, lost) > network.tolerance**2 * dot(whole, whole):
            self._refuse("the parameters also reach the loss by another way")
        rng = np.random.default_rng(0)
        move = [torch.as_tensor(rng.normal(size=z.shape), dtype=z.dtype).to(z.device) for z in cut.copies]
        return dot(move, hessian_product(cut.losses, cut.copies, move))

    def _refuse(self, why: str) -> None:
        raise UnsupportedError(
            f"Gauss-Newton curvature cannot be taken at {self._place}: {why}. Set output_layer= to the name of the "
            'submodule that gives the logits or predictions, or use curvature="hessian" with damping=.'
        )
