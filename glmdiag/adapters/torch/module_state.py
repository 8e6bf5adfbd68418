"""Putting a module into a state in which it has second derivatives, and handing it back as it was."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel


@contextmanager
def borrowed(module: Any, tensors: Sequence[Tensor]) -> Iterator[None]:
    """Evaluation mode, with gradients for `tensors` alone and no fused kernels."""
    with ExitStack() as undo:
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.enable_grad())
        undo.enter_context(kept_random_state(module))
        # The flags are set directly, because a module may override train() with code that edits its weights.
        for part in module.modules():
            _set(undo, part, "training", False)
        chosen = set(map(id, tensors))
        for tensor in module.parameters():
            _set(undo, tensor, "requires_grad", id(tensor) in chosen)
        _unfuse(undo, module)
        yield


@contextmanager
def moved(tensors: Sequence[Tensor], values: Sequence[Tensor]) -> Iterator[None]:
    """Parameters at other values. Their own storage is set aside, and never written."""
    with ExitStack() as undo:
        for tensor, value in zip(tensors, values, strict=True):
            undo.callback(setattr, tensor, "data", tensor.data)
            tensor.data = value
        yield


def kept_random_state(module: Any) -> Any:
    """A context after which torch's generators, on the CPU and the module's devices, are as before."""
    devices = list({tensor.device for tensor in module.parameters() if tensor.device.type != "cpu"})
    if not devices:
        return torch.random.fork_rng(devices=[])
    return torch.random.fork_rng(devices=devices, device_type=devices[0].type)


def _unfuse(undo: ExitStack, module: Any) -> None:
    """Fused attention and cuDNN's recurrent layers have no second derivatives."""
    undo.enter_context(sdpa_kernel(SDPBackend.MATH))
    undo.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
    torch.backends.mha.set_fastpath_enabled(False)
    if any(isinstance(part, torch.nn.RNNBase) for part in module.modules()):
        _set(undo, torch.backends.cudnn, "enabled", False)


def _set(undo: ExitStack, owner: Any, attribute: str, value: bool) -> None:
    if getattr(owner, attribute, value) != value:
        undo.callback(setattr, owner, attribute, not value)
        setattr(owner, attribute, value)
