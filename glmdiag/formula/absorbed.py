"""What the later parts of a formula add to a design: absorbed effects, and instruments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from glmdiag._keys import Keys, State
from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.formula.columns import Column, as_factor
from glmdiag.formula.encoding import Encoding, FormulaEncoding, Variable
from glmdiag.formula.environment import Environment
from glmdiag.formula.evaluate import Evaluator, blaming
from glmdiag.formula.frames import Table, to_frame
from glmdiag.formula.memory import Memory
from glmdiag.formula.screening import warn_of_twins
from glmdiag.formula.storage import value_from_state, value_to_state
from glmdiag.formula.syntax import Node, parse_expression

_EFFECT_KEYS = Keys("variables cells codes")
INSTRUMENT_KEYS = Keys("Z names precision endogenous")


@dataclass(frozen=True, eq=False)
class Effect:
    """An absorbed factor. Its levels are the combinations of its variables' levels that occur."""

    variables: Sequence[Variable]
    cells: IntArray  # (levels, variables): positions in each variable's own levels
    codes: IntArray  # by case

    @classmethod
    def learn(cls, nodes: Sequence[Node], columns: Mapping[str, Column], rows: IntArray) -> Self:
        variables, cells, codes = [], np.zeros((1, 0), np.intp), np.zeros(len(rows), np.intp)
        for node in nodes:
            with blaming(node):
                factor = as_factor(columns[node.text])
            if factor.kind == "text":
                warn_of_twins(factor.levels, node.text)
            variables.append(Variable(node.text, factor.levels))
            count = len(factor.levels)
            codes, keys = pd.factorize(codes * count + factor.codes[rows], sort=True)
            cells = np.column_stack([cells[keys // count], keys % count])
        return cls(variables, cells, codes)

    @property
    def name(self) -> str:
        return "^".join(variable.text for variable in self.variables)

    @property
    def levels(self) -> pd.Index:
        parts = [
            pd.Index(variable.levels, name=variable.text, tupleize_cols=False)[places]
            for variable, places in zip(self.variables, self.cells.T, strict=True)
        ]
        return parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)

    def codes_of(self, newdata: object, encoding: Encoding) -> IntArray:
        """For each new row; -1 for a level that is missing or was not seen."""
        # The effects of a fit made elsewhere are plain columns, of which nothing is remembered.
        known = (encoding.memory,) if isinstance(encoding, FormulaEncoding) else (Memory(), Environment())
        evaluator = Evaluator(Table(to_frame(newdata, "newdata")), *known)
        places = [
            as_factor(evaluator.variable(parse_expression(each.text))).recode(each.levels or ()).codes
            for each in self.variables
        ]
        return pd.MultiIndex.from_arrays(self.cells.T).get_indexer(pd.MultiIndex.from_arrays(places))

    def take(self, cases: IntArray) -> Self:
        return replace(self, codes=self.codes[cases])

    def to_state(self) -> State:
        variables = [(each.text, value_to_state(each.levels)) for each in self.variables]
        return _EFFECT_KEYS.pack(self) | {"variables": variables}

    @classmethod
    def from_state(cls, state: State) -> Self:
        variables = [Variable(text, value_from_state(levels)) for text, levels in state["variables"]]
        return cls(*_EFFECT_KEYS.unpack(state | {"variables": variables}))


@dataclass(frozen=True, eq=False)
class Instruments:
    """The excluded instruments. The exogenous regressors are instruments too."""

    Z: Array
    names: tuple[str, ...]
    precision: Array
    endogenous: BoolArray  # by column of the model matrix

    def take(self, cases: IntArray) -> Self:
        return replace(self, Z=self.Z[cases])
