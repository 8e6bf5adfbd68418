"""What every worker is sent: all that it takes to turn one partition into rows of the model matrix."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._typing import IntArray
from glmdiag.adapters.dask.formula.reader import Reader
from glmdiag.formula.cases import choose_rows, floats_at
from glmdiag.formula.design import Design, labels_at
from glmdiag.formula.encoding import FormulaEncoding, total_offset
from glmdiag.formula.evaluate import Evaluator
from glmdiag.formula.frames import Table


class _Travelling:
    """Pickles as it stands, and not in the stored format, so that a scheduler can ship what it captured."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(vars(self).values())


class _TravellingEncoding(_Travelling, FormulaEncoding, kind="travelling"):
    pass


class _TravellingDesign(_Travelling, Design):
    pass


@dataclass(frozen=True)
class Recipe:
    """It holds no rows, so it travels cheaply."""

    reader: Reader
    fields: dict[str, Any]  # those of a `Design`, for no rows

    @classmethod
    def of(cls, reader: Reader, design: Design) -> "Recipe":
        """From the design of any rows that hold every level."""
        none = np.zeros(0, dtype=np.intp)
        return cls(
            reader,
            vars(design)
            | {
                name: _taken(getattr(design, name), none)
                for name in ("X", "offset", "cluster", "labels", "rows")
            }
            | {
                "response": replace(design.response, values=design.response.values[none]),
                "weights": np.zeros(0) if "weights" in reader.arguments else None,
                "frame": pd.DataFrame(index=design.labels[none]),
                "encoding": _TravellingEncoding(**vars(design.encoding)),
            },
        )

    @property
    def blank(self) -> Design:
        """The design of no rows."""
        return _TravellingDesign(**self.fields)

    def design(self, table: Table) -> Design:
        """The design of a partition's complete rows. Its clusters are keys, not consecutive codes."""
        reader, plan, blank = self.reader, self.reader.plan, self.blank
        if not len(table.labels):
            return blank
        encoding: FormulaEncoding = self.fields["encoding"]
        evaluator, (arguments, chosen) = Evaluator(table, reader.memory), reader.case_arguments(table)
        columns = {node.text: evaluator.variable(node) for node in (*plan.used, *plan.removed)}
        removed = {node.text: columns.pop(node.text) for node in plan.removed if node not in plan.used}
        rows, _ = choose_rows(columns | arguments.columns, table.labels, chosen, {}, removed)
        if not len(rows):
            return replace(blank, frame=table.frame)
        response = encoding.response.response_values(columns[plan.response.text], rows)
        return replace(
            blank,
            X=encoding.matrix([columns[node.text] for node in plan.predictors], rows),
            response=replace(blank.response, values=response),
            offset=total_offset({text: columns[text] for text in encoding.offsets} | arguments.offsets, rows),
            weights=next((floats_at(each.values, rows) for each in arguments.weights.values()), None),
            cluster=reader.cluster_keys(table, rows),
            labels=labels_at(table.labels, rows),
            rows=rows,
            frame=table.frame,
        )


def _taken(values: Any, rows: IntArray) -> Any:
    return None if values is None else values[rows]
