"""A `Design`: all that a fit takes from its data. It can be stored, and learnt again from fewer rows."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from glmdiag._checks import one_of
from glmdiag._keys import Keys, State
from glmdiag._typing import BoolArray, IntArray
from glmdiag.errors import DataError, FormulaError
from glmdiag.formula.absorbed import INSTRUMENT_KEYS, Effect, Instruments
from glmdiag.formula.arguments import Call, CaseArguments
from glmdiag.formula.build import CODINGS, check_options, formula_at_fault, learn_formula
from glmdiag.formula.case_index import CaseIndex, labels_at
from glmdiag.formula.encoding import Encoding
from glmdiag.formula.environment import Environment
from glmdiag.formula.evaluate import Evaluator
from glmdiag.formula.frames import (
    Table,
    require_rows,
    to_frame,
)
from glmdiag.formula.mapped import formula_of
from glmdiag.formula.memory import Memory
from glmdiag.formula.model_data import ModelData, Response
from glmdiag.formula.probing import probe_functions
from glmdiag.formula.relearning import Relearner
from glmdiag.formula.storage import VERSION, frame_from_state, frame_to_state, require_version
from glmdiag.formula.terms import expand

_RESPONSE_KEYS = Keys("name values levels")
_KEYS = Keys(
    "labels rows n_missing frame X names has_intercept formula numeric term_of response offset weights cluster "
    "cluster_name encoding precision call effects instruments"
)


@dataclass(frozen=True, eq=False, repr=False)
class Design(ModelData):
    """Everything that a fit takes from its data."""

    @classmethod
    def of(cls, data: ModelData) -> "Design":
        return cls(*(getattr(data, each.name) for each in fields(data)))

    def __repr__(self) -> str:
        return f"<Design {self.formula!r}: {self.X.shape[0]:,} rows, {self.X.shape[1]:,} columns>"

    def same_rows(self, other: CaseIndex, positions: IntArray) -> bool:
        """A matrix has no columns to go by, so there the responses must agree too."""
        if isinstance(other, Design) and self.frame.columns.intersection(other.frame.columns).empty:
            return super().same_rows(other, positions) and np.array_equal(
                self.response.values, other.response.values
            )
        return super().same_rows(other, positions)

    @property
    def has_baseline(self) -> bool:
        """Whether some factor is coded against a baseline or by contrasts."""
        encoding = formula_of(self.encoding)
        return encoding is not None and encoding.has_baseline

    @property
    def learnt(self) -> frozenset[str]:
        """The names of the formula's functions whose value in a row depends on other rows.

        That a factor can lose a level does not count. Columns that `relearnt` keeps as they are have none.
        """
        return self._relearner.learnt

    def relearnt(self, keep: BoolArray) -> "Design":
        """The design that the same call gives once the cases, or rows, outside the mask `keep` are deleted.

        Its `frame` lacks those rows, and its `rows` are positions there. With a term such as `x.shift(1)`, its
        cases may be other than those kept. It raises what that call would, but repeats no warning.
        """
        keep = np.asarray(keep)
        if keep.dtype != bool or keep.shape not in (self.rows.shape, (len(self.frame),)):
            raise DataError(f"keep must be True or False for each of the {len(self.rows):,} cases.")
        if len(keep) < len(self.frame):
            keep = ~np.isin(np.arange(len(self.frame)), self.rows[~keep])
        return Design.of(self._relearner.keeping(keep))

    @cached_property
    def _relearner(self) -> Relearner:
        return Relearner(ModelData(*(getattr(self, each.name) for each in fields(self))))

    def to_state(self) -> State:
        """Plain contents only: builtins and numpy arrays."""
        state = _KEYS.pack(self)
        del state["labels"]
        if not isinstance(X := self.X, np.ndarray):
            state["X"] = {
                "data": X.data,
                "indices": X.indices,
                "indptr": X.indptr,
                "shape": tuple(map(int, X.shape)),
            }
        parts = {"response": _RESPONSE_KEYS.pack(self.response), "encoding": self.encoding.to_state()}
        state["call"] = self.call and self.call.to_state()
        state["effects"] = [effect.to_state() for effect in self.effects]
        state["instruments"] = self.instruments and INSTRUMENT_KEYS.pack(self.instruments)
        return {**state, **parts, "frame": frame_to_state(self.frame), "version": VERSION}

    @classmethod
    def from_state(cls, state: State) -> "Design":
        require_version(state)
        given = dict(state)
        if isinstance(X := state["X"], dict):
            given["X"] = sparse.csr_array((X["data"], X["indices"], X["indptr"]), shape=X["shape"])
        frame = given["frame"] = frame_from_state(state["frame"])
        given |= {
            "response": Response(*_RESPONSE_KEYS.unpack(state["response"])),
            "labels": labels_at(frame.index, state["rows"]),
            "encoding": Encoding.from_state(state["encoding"]),
            "precision": state.get("precision", np.zeros(len(state["names"]))),
            "call": Call.from_state(state["call"]) if state.get("call") else None,
            "effects": tuple(map(Effect.from_state, state.get("effects", ()))),
            "instruments": (stored := state.get("instruments"))
            and Instruments(*INSTRUMENT_KEYS.unpack(stored)),
        }
        return cls(*_KEYS.unpack(given))


def build_design(
    formula: str,
    data: Any,
    env: Environment,
    *,
    weights: Any = None,
    offset: Any = None,
    cluster: Any = None,
    subset: Any = None,
    missing: str = "drop",
    sparse: bool | None = None,
    coding: str = "treatment",
    in_parts: bool = False,
) -> Design:
    """Evaluate `formula` on `data` as R does.

    `coding` is "treatment" for R's columns, "full" for a column per level of every factor, or "e1071" for the
    columns that R gives without an intercept. Any intercept stays in all three. Logicals count as factors.
    With `in_parts`, the formula may have absorbed effects and instruments.
    """
    call = replace(check_options(missing, sparse), coding=one_of("coding", coding, CODINGS))
    if isinstance(data, str) and not isinstance(formula, str):
        raise FormulaError("The formula comes first, then the data.")
    table = Table(to_frame(data))
    require_rows(len(table.labels), len(table.labels))
    evaluator = Evaluator(table, Memory(), env)
    arguments = CaseArguments(table, weights, offset, cluster, subset, evaluator=evaluator)
    require_rows(len(table.labels), int(arguments.chosen.sum()))
    with formula_at_fault():
        plan = expand(formula, table.names, in_parts=in_parts)
        design = Design.of(learn_formula(plan, evaluator, arguments, call))
        probe_functions(evaluator)
    return design
