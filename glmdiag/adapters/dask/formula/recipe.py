"""What every worker is sent: all that it takes to turn one partition into rows of the model matrix."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from glmdiag.adapters.dask.formula.reader import Reader
from glmdiag.formula.case_index import labels_at
from glmdiag.formula.cases import floats_at
from glmdiag.formula.design import Design
from glmdiag.formula.encoding import FormulaEncoding, total_offset
from glmdiag.formula.evaluate import Evaluator
from glmdiag.formula.frames import Table


@dataclass(frozen=True)
class Recipe:
    """It holds no rows, so it is cheap to send."""

    reader: Reader
    blank: Design  # the design of no rows

    @classmethod
    def of(cls, reader: Reader, design: Design) -> "Recipe":
        """From the design of any rows that hold every level."""
        blank = design.take(np.zeros(0, dtype=np.intp))
        weights = np.zeros(0) if "weights" in reader.arguments else None
        return cls(reader, replace(blank, weights=weights, frame=pd.DataFrame(index=blank.labels)))

    def design(self, table: Table) -> Design:
        """The design of a partition's complete rows. Its clusters are keys, not consecutive codes."""
        reader, plan, blank = self.reader, self.reader.plan, self.blank
        if not len(table.labels):
            return blank
        encoding = blank.encoding
        assert isinstance(encoding, FormulaEncoding)
        evaluator, arguments = Evaluator(table, reader.memory), reader.case_arguments(table)
        columns, removed = evaluator.variables(plan.used), evaluator.variables(plan.removed)
        rows, _ = arguments.choose(columns, {}, removed)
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
