"""A fit with those of its rows that are in memory: all of them, or a few of a partitioned frame."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.models.glm.core.classical import Classical, FitTotals
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.losses import Terms
from glmdiag.numerics.rows import Block, Rows
from glmdiag.numerics.separation import unless_separated


@dataclass(frozen=True, eq=False)
class FittedCases:
    """The cases are the rows of `data`. Any other rows enter only through the passes of `inference`."""

    inference: Inference
    data: Block  # with the original columns
    all_rows: Callable[[Array], Rows] | None = (
        None  # at given weights of the cases; None if there are no others
    )

    @property
    def complete(self) -> bool:
        return self.all_rows is None

    @property
    def determined_part(self) -> "FittedCases":
        """See `Inference.determined_part`."""
        fit = self.inference
        if (part := fit.determined_part) is fit:
            return self
        others = partial(unless_separated, fit.loss, fit.estimate.escapes)
        all_rows = self.all_rows and partial(_mapped, self.all_rows, others)
        return FittedCases(part, others(self.data), all_rows)

    @cached_property
    def block(self) -> Block:
        """The cases in working coordinates."""
        fit = self.inference
        rows = fit.rows if self.complete else fit.estimate.working_rows(fit.loss, self.data)
        assert isinstance(rows, Block)
        return rows

    @cached_property
    def active(self) -> BoolArray:
        return self.block.weight > 0

    @cached_property
    def eta(self) -> Array:
        """The linear predictor, which means nothing for a separated case."""
        return self.block.scores(self.inference.beta)

    @cached_property
    def terms(self) -> Terms:
        with np.errstate(all="ignore"):
            return self.inference.loss.terms(self.eta, self.data.y)

    @cached_property
    def slope(self) -> Array:
        """The loss's slope, times the prior weight; 0 for an inactive case."""
        return np.where(self.active, self.data.prior * self.terms.slope, 0.0)

    @cached_property
    def classical(self) -> Classical:
        information = self.inference.expected if self.complete else None
        return Classical(FitTotals.of(self.inference), self.block, information)

    @cached_property
    def observed_leverage(self) -> Array:
        """``x' A^-1 x`` for each case, with the observed Hessian."""
        leverage, block = self.inference.observed.leverage, self.block
        parts = [slice(None)] if block.is_sparse else block.slices()
        return np.concatenate([leverage(block.X[rows]) for rows in parts])

    def moved_by(self, directions: Array) -> BoolArray:
        """The coefficients that change along some of `directions`, which are rows in working coordinates."""
        sizes = np.abs(self.inference.coordinates.to_coef(directions)) * self._column_norms
        return (sizes > 1e-8 * sizes.max(axis=1, keepdims=True)).any(axis=0)

    @cached_property
    def _column_norms(self) -> Array:
        return np.sqrt(self.data.reduce(_column_squares))

    def refit(self, cases: IntArray, weights: Array) -> "FittedCases":
        fit, case = self.inference, self.data.case.copy()
        case[cases] = weights
        data = replace(self.data, case=case)
        problem = replace(fit.problem, rows=data if self.all_rows is None else self.all_rows(case))
        working = replace(self.block, case=case) if self.complete and not fit.estimate.escapes else None
        return FittedCases(fit.at(problem, fit.estimate, working), data, self.all_rows)


def _column_squares(block: Block) -> Array:
    return block.weight @ (block.X * block.X)


def _mapped(
    rows_at: Callable[[Array], Rows], function: Callable[[Block], Block], case_weights: Array
) -> Rows:
    return rows_at(case_weights).map(function)
