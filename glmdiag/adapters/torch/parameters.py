"""Which of a module's parameters count, and how they map to one flat vector."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import torch
from torch import Tensor

from glmdiag._checks import listing, suggestion
from glmdiag._typing import Array, BoolArray
from glmdiag.errors import DataError, GlmdiagError, UnsupportedError


class Parameters:
    """The chosen parameters, in the module's order. A tied one appears once, under its first name."""

    def __init__(self, module: Any, chosen: Any, penalised: Any) -> None:
        named = dict(module.named_parameters())
        if chosen is None:
            wanted = {id(tensor) for tensor in named.values() if tensor.requires_grad}
        else:
            wanted = _matching(module, chosen, "parameters")
        self.names = [name for name, tensor in named.items() if id(tensor) in wanted]
        self.tensors = [named[name] for name in self.names]
        self.sizes = [tensor.numel() for tensor in self.tensors]
        if not sum(self.sizes):
            raise GlmdiagError(
                "No parameter is chosen. By default they are those with requires_grad=True; name the ones that "
                "were trained with parameters=."
            )
        for name in self.names:
            _require_differentiable(name, named[name])
        if penalised is None:
            self.penalised = ["bias" not in name.rpartition(".")[2] for name in self.names]
        else:
            wanted = _matching(module, penalised, "penalised")
            self.penalised = [id(tensor) in wanted for tensor in self.tensors]
        self._snapshot = [tensor.detach().clone() for tensor in self.tensors]

    @property
    def dim(self) -> int:
        return sum(self.sizes)

    @property
    def rounding(self) -> float:
        return max(torch.finfo(tensor.dtype).eps for tensor in self.tensors)

    @property
    def have_moved(self) -> bool:
        """Whether the module has been trained further, cast or moved since they were chosen."""
        return not all(
            (now.dtype, now.device) == (then.dtype, then.device) and torch.equal(now, then)
            for now, then in zip(self.tensors, self._snapshot, strict=True)
        )

    def values(self) -> Array:
        return self.flatten(self._snapshot)

    def penalty_mask(self) -> BoolArray:
        return np.repeat(self.penalised, self.sizes)

    def flatten(self, parts: Sequence[Tensor]) -> Array:
        return np.concatenate([as_array(part).ravel() for part in parts])

    @torch.inference_mode(False)
    def split(self, vector: Array) -> list[Tensor]:
        pieces = np.split(vector, np.cumsum(self.sizes)[:-1])
        return [
            torch.tensor(piece, dtype=like.dtype, device=like.device).view(like.shape)
            for piece, like in zip(pieces, self._snapshot, strict=True)
        ]

    @torch.inference_mode(False)
    def zeros(self) -> list[Tensor]:
        return [torch.zeros_like(tensor) for tensor in self._snapshot]


def as_array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().to(torch.float64, copy=True).numpy()


def _matching(module: Any, given: Any, argument: str) -> set[int]:
    """The identities of the parameters that names, patterns, submodules or the tensors themselves pick."""
    aliases = dict(module.named_parameters(remove_duplicate=False))
    single = isinstance(given, str | Tensor | torch.nn.Module) or not hasattr(given, "__iter__")
    own, found = {id(tensor) for tensor in aliases.values()}, set()
    for item in [given] if single else given:
        if isinstance(item, str):
            picked = {id(tensor) for name, tensor in aliases.items() if _is_named(name, item)}
            if not picked:
                raise GlmdiagError(
                    f"{argument}: no parameter matches {item!r}; the module has {listing(aliases)}."
                    f"{suggestion(item, aliases)}"
                )
        else:
            picked = set(map(id, item.parameters() if isinstance(item, torch.nn.Module) else [item]))
            if not picked <= own:
                raise GlmdiagError(
                    f"{argument} holds a {type(item).__name__} that is not part of the module. Give names such as "
                    f"{listing(list(aliases)[:1])}, patterns with *, or the module's own submodules or parameters."
                )
        found |= picked
    return found


def _is_named(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")


def _require_differentiable(name: str, tensor: Tensor) -> None:
    if tensor.dtype not in (torch.float32, torch.float64):
        raise UnsupportedError(
            f"The parameter {name!r} is {tensor.dtype}, and solving with a Hessian needs float32 or float64. "
            "Convert the module with module.float(), or leave this one out of parameters=."
        )
    if getattr(tensor, "_backward_hooks", None):
        raise UnsupportedError(
            f"The parameter {name!r} has a gradient hook, which would alter its derivatives. Remove the hook."
        )
    if not torch.isfinite(tensor).all():
        raise DataError(
            f"The parameter {name!r} holds NaN or infinite values. Check that training converged."
        )
