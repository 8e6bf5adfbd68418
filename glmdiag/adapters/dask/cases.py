"""Some encoded rows of partitioned data: a whole partition, or a few rows gathered from all of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmdiag._typing import Array, IntArray
from glmdiag.formula import Design
from glmdiag.models.glm.core.families import Family
from glmdiag.models.glm.response import make_block
from glmdiag.numerics.rows import Block

_BY_ROW = ("X", "offset", "weights", "cluster", "labels", "rows")


@dataclass(frozen=True, eq=False)
class Cases:
    """`design.rows` counts through all the partitions, so it identifies a row even where labels repeat."""

    design: Design
    family: Family
    case: Array

    def __len__(self) -> int:
        return len(self.case)

    @property
    def positions(self) -> IntArray:
        return self.design.rows

    @cached_property
    def block(self) -> Block:
        return make_block(self.family, self.design, self.case)

    def __getitem__(self, rows: IntArray) -> "Cases":
        return self._with(
            {name: None if each is None else each[rows] for name, each in self._columns().items()}
        )

    def __add__(self, later: "Cases") -> "Cases":
        theirs = later._columns()
        return self._with({name: _joined(each, theirs[name]) for name, each in self._columns().items()})

    def _columns(self) -> dict[str, Any]:
        by_row = {name: getattr(self.design, name) for name in _BY_ROW}
        return by_row | {"response": self.design.response.values, "case": self.case}

    def _with(self, columns: dict[str, Any]) -> "Cases":
        case, response = columns.pop("case"), replace(self.design.response, values=columns.pop("response"))
        design = replace(
            self.design, **columns, response=response, frame=pd.DataFrame(index=columns["labels"])
        )
        return Cases(design, self.family, case)


def _joined(first: Any, second: Any) -> Any:
    if first is None:
        return None
    if isinstance(first, pd.Index):
        return first.append(second)
    return (
        sparse.vstack([first, second], format="csr")
        if sparse.issparse(first)
        else np.concatenate([first, second])
    )
