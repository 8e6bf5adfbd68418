"""From a dataset to batches, and from a batch to one loss per case."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils._pytree import tree_map
from torch.utils.data import DataLoader, IterableDataset, TensorDataset, default_collate

from glmdiag._typing import IntArray
from glmdiag.errors import DataError, UnsupportedError


@dataclass(frozen=True, eq=False)
class Cases:
    """A dataset with the caller's way of collating and scoring it."""

    data: Any
    loss: Callable[[Any, Any], Tensor]
    batch_size: int
    collate_fn: Callable[[list[Any]], Any] | None

    def __len__(self) -> int:
        return len(self.data)

    def batches(self, positions: IntArray) -> Iterator[IntArray]:
        for start in range(0, len(positions), self.batch_size):
            yield positions[start : start + self.batch_size]

    def losses(self, module: Any, positions: IntArray) -> Tensor:
        """The loss of each case of one batch."""
        # A lone case goes in twice: many losses call squeeze(), which would remove the batch's axis.
        fed = np.repeat(positions, 2) if len(positions) == 1 < self.batch_size else positions
        device = next(module.parameters()).device
        batch = tree_map(lambda part: part.to(device) if hasattr(part, "to") else part, self._collate(fed))
        return _one_per_case(self.loss(module, batch), len(fed))[: len(positions)]

    def _collate(self, positions: IntArray) -> Any:
        if self.collate_fn is None and type(self.data) is TensorDataset:
            return list(self.data[torch.as_tensor(positions)])
        items = [self.data[position] for position in positions.tolist()]
        if self.collate_fn is not None:
            return self.collate_fn(items)
        try:
            return default_collate(items)
        except (RuntimeError, TypeError) as error:
            raise DataError(
                f"The cases cannot be stacked into a batch ({error}). Pass collate_fn=, as for a DataLoader."
            ) from error


def checked_dataset(data: Any, argument: str) -> Any:
    """Return `data` if it gives its cases by position."""
    if isinstance(data, DataLoader):
        raise DataError(f"{argument} is a DataLoader, whose order can change. Pass its .dataset.")
    columns = isinstance(data, tuple) and any(isinstance(part, Tensor | np.ndarray) for part in data)
    indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    if columns or not indexed or isinstance(data, IterableDataset | Mapping | pd.DataFrame | str):
        raise DataError(
            f"{argument} is a {type(data).__name__}; it must be a Dataset with a length, or a list of cases. For "
            "tensors X and y, pass torch.utils.data.TensorDataset(X, y)."
        )
    if not len(data):
        raise DataError(f"{argument} has no cases.")
    return data


def _one_per_case(losses: Any, count: int) -> Tensor:
    if not isinstance(losses, Tensor):
        raise DataError(f"loss must return a tensor with one loss per case, not a {type(losses).__name__}.")
    if losses.numel() != count or (losses.ndim and len(losses) != count):
        raise DataError(
            f"loss must return one loss per case, but gave shape {tuple(losses.shape)} for a batch of {count}. Use "
            'reduction="none", check that output and response have one shape, and sum over any other axes.'
        )
    if losses.dtype not in (torch.float32, torch.float64):
        raise UnsupportedError(
            f"loss returned {losses.dtype}; it must be float32 or float64, computed without autocast."
        )
    return losses.reshape(count)
