"""The caller's labels for a dataset's cases."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from glmdiag._typing import IntArray
from glmdiag.errors import DataError
from glmdiag.formula import CaseIndex


@dataclass(frozen=True, eq=False, repr=False)
class DatasetIndex(CaseIndex):
    data: Any

    @classmethod
    def of(cls, data: Any, labels: Any) -> "DatasetIndex":
        labels = pd.RangeIndex(len(data)) if labels is None else plain(labels)
        if not pd.api.types.is_list_like(labels, allow_sets=False) or len(labels) != len(data):
            raise DataError(
                f"labels must hold one value for each of the {len(data):,} cases, in the data's order."
            )
        index = labels if isinstance(labels, pd.Index) else pd.Index(labels, copy=True)
        return cls(index, np.arange(len(index)), 0, pd.DataFrame(index=index), data)

    def groups(self, by: Any, argument: str = "by") -> tuple[IntArray, Any]:
        return super().groups(plain(by), argument)

    def same_rows(self, other: CaseIndex, positions: IntArray) -> bool:
        return isinstance(other, DatasetIndex) and other.data is self.data


def plain(values: Any) -> Any:
    return values.tolist() if isinstance(values, Tensor) else values
