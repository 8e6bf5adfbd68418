"""Products with Jacobians, by reverse-mode differentiation alone.

Forward mode is missing from more of torch's kernels than a second backward pass is, so it is not used.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from glmdiag.errors import UnsupportedError

NOT_TWICE_DIFFERENTIABLE = (
    "torch cannot differentiate this module twice. Pass it uncompiled, replace fused or custom kernels by plain "
    'ones (for a Hugging Face model, attn_implementation="eager"), or choose parameters= that come after them.'
)


def pull_back(
    outputs: Sequence[Tensor], weights: Sequence[Tensor], inputs: Sequence[Tensor], *, again: bool = False
) -> list[Tensor]:
    """``J' weights``, J being the Jacobian of `outputs` in `inputs`; differentiable if `again`.

    Nothing is written to any ``.grad``.
    """
    live = [pair for pair in zip(outputs, weights, strict=True) if pair[0].requires_grad]
    if not live:
        return [torch.zeros_like(tensor) for tensor in inputs]
    ends, cotangents = zip(*live, strict=True)
    found = torch.autograd.grad(
        ends, inputs, cotangents, retain_graph=True, create_graph=again, allow_unused=True
    )
    return [
        torch.zeros_like(tensor) if part is None else part.to_dense()
        for part, tensor in zip(found, inputs, strict=True)
    ]


def push_forward(outputs: Sequence[Tensor], inputs: Sequence[Tensor], move: Sequence[Tensor]) -> list[Tensor]:
    """``J move``. It is the derivative in w of ``move' J' w``, which is linear in w."""
    weights = [torch.ones_like(tensor, requires_grad=True) for tensor in outputs]
    return pull_back(pull_back(outputs, weights, inputs, again=True), move, weights)


def gradient(losses: Tensor, inputs: Sequence[Tensor], *, again: bool = False) -> list[Tensor]:
    """The gradient of the sum of `losses`."""
    return pull_back([losses], [torch.ones_like(losses)], inputs, again=again)


def hessian_product(losses: Tensor, inputs: Sequence[Tensor], move: Sequence[Tensor]) -> list[Tensor]:
    """The Hessian of the sum of `losses`, times `move`."""
    return pull_back(gradient(losses, inputs, again=True), move, inputs)


def dot(first: Sequence[Tensor], second: Sequence[Tensor]) -> float:
    return sum(float((a.detach() * b.detach()).sum()) for a, b in zip(first, second, strict=True))


def add_to(totals: Sequence[Tensor], parts: Sequence[Tensor]) -> None:
    for total, part in zip(totals, parts, strict=True):
        total += part


def require_second_derivatives(loss: Tensor, inputs: Sequence[Tensor], tolerance: float) -> None:
    """Check on one case that the slope along the gradient is its squared length.

    Some kernels raise when differentiated twice. Others drop out of the graph, and would count as zero.
    """
    first = gradient(loss, inputs)
    try:
        slope = float(push_forward([loss], inputs, first)[0].sum())
        hessian_product(loss, inputs, first)
    except torch.cuda.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise UnsupportedError(f"{NOT_TWICE_DIFFERENTIABLE} It said: {error}") from error
    if abs(slope - dot(first, first)) > tolerance * dot(first, first):
        raise UnsupportedError(NOT_TWICE_DIFFERENTIABLE)
