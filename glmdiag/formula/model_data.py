"""A model's data as arrays, with the labels to put back on."""

from dataclasses import dataclass, replace
from typing import Any, Self

from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.errors import DataError
from glmdiag.formula.absorbed import Effect, Instruments
from glmdiag.formula.arguments import Call
from glmdiag.formula.case_index import CaseIndex
from glmdiag.formula.columns import Column, Factor
from glmdiag.formula.encoding import Encoding, Variable
from glmdiag.formula.screening import require_usable


@dataclass(frozen=True, eq=False)
class Response:
    """Numbers, two columns of them for cbind, or codes 0.0, 1.0, ... into `levels`."""

    name: str
    values: Array
    levels: tuple[Any, ...] | None

    @classmethod
    def learn(cls, name: str, column: Column, rows: IntArray) -> "Response":
        kept = require_usable(column.take(rows), name)
        levels = fitted_levels(kept) if isinstance(kept, Factor) else None
        values = Variable(name, levels).response_values(column, rows)
        if values.ndim == 2 and values.shape[1] != 2:
            raise DataError(
                f"The response {name} has {values.shape[1]} columns; give one, or successes and failures."
            )
        return cls(name, values, levels)


def fitted_levels(factor: Factor) -> tuple[Any, ...]:
    """Unused levels are dropped, except that a logical always has both."""
    return factor.levels if factor.kind == "logical" else factor.used_levels


@dataclass(frozen=True, eq=False, repr=False)
class ModelData(CaseIndex):
    """The fields of a `Design`. Arrays cover the complete rows, in the input's order."""

    X: Matrix  # C-ordered float64, or csr_array
    names: tuple[str, ...]
    has_intercept: bool
    formula: str
    numeric: BoolArray  # per column: its term involves no factor
    term_of: tuple[str, ...]
    response: Response
    offset: Array | None
    weights: Array | None
    cluster: IntArray | None  # codes; two columns of them for two-way clusters
    cluster_name: str | None
    encoding: Encoding
    precision: Array  # per column: the relative rounding error of its input, if that is coarser than float64
    call: Call | None = None  # None for a matrix, for partitions, and in format 1
    effects: tuple[Effect, ...] = ()
    instruments: Instruments | None = None

    def take(self, cases: IntArray) -> Self:
        """Some of the cases, in the same columns. The frame and the clusters' codes stay as they are."""
        by_case = {
            name: getattr(self, name) for name in ("labels", "rows", "X", "offset", "weights", "cluster")
        }
        taken = {name: values[cases] for name, values in by_case.items() if values is not None}
        taken["effects"] = tuple(effect.take(cases) for effect in self.effects)
        taken["instruments"] = self.instruments and self.instruments.take(cases)
        return replace(self, **taken, response=replace(self.response, values=self.response.values[cases]))
