"""From a search's objective to the proofs for least squares, and from the sets that they turn up back to refits."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, cast

import numpy as np

from glmdiag._typing import IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.proofs.budget import Budget, Inconclusive, default_operations
from glmdiag.diagnostics.proofs.conditions import Beyond, Condition, Insignificant, Significant, TTest
from glmdiag.diagnostics.proofs.maximum import prove_maximum
from glmdiag.diagnostics.proofs.minimum import prove_minimum
from glmdiag.diagnostics.proofs.partialled import IllConditioned
from glmdiag.diagnostics.proofs.problem import Problem
from glmdiag.diagnostics.proofs.prover import Prover
from glmdiag.diagnostics.subsets.objective import SubsetObjective
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.targets import Linear, Target
from glmdiag.protocol import Model, Status

_REFIT_OVERHEAD = 1e6
_SAME_ERROR = 1e-5


@dataclass(frozen=True)
class Proof:
    """No set of fewer than `fewest` units makes the change. If that is None, `obstacle` may say why."""

    fewest: int | None = None
    obstacle: str | None = (
        None  # "skipped", "relearnt", "nonlinear", "sandwich", "penalty", "costly" or "rounding"
    )


@dataclass(frozen=True)
class Proving:
    """How hard to try, and the number of deletions from which the model is no longer the one that users would fit."""

    effort: float = 1.0
    valid_below: float = math.inf


class Proofs:
    """The proofs of one call about one linear target. They share a budget."""

    def __init__(self, model: Model, term: Target, units: Units, proving: Proving, budget: Budget) -> None:
        self._model, self._term, self._units = model, cast(Linear, term), units
        self._applies = model.least_squares is not None and isinstance(term, Linear)
        self._proving, self._budget = proving, budget

    @classmethod
    @contextmanager
    def of(cls, model: Model, term: Target, units: Units, proving: Proving, work: Work) -> Iterator[Self]:
        """With a progress bar."""
        given, operations = model.least_squares, 0.0
        if given is not None:
            width = len(model.coef) + sum(int(codes.max()) + 1 for codes in given.absorbed)
            operations = proving.effort * default_operations(int(model.active.sum()), width)
        with work.bar("Proving") as bar:
            yield cls(model, term, units, proving, Budget(operations, bar.advance))

    @cached_property
    def _prover(self) -> Prover:
        """Without a penalty, the target's constant goes into the offset, so that its null value is 0."""
        given, term = self._model.least_squares, self._term
        assert given is not None
        estimate = term.value(self._model)
        if np.any(given.ridge):
            estimate -= term.constant
        elif term.constant:
            shift = term.contrast * term.constant / (term.contrast @ term.contrast)
            given = replace(given, offset=given.offset - given.X @ shift)
        return Prover(Problem(given, term.contrast, self._units.codes), estimate, self._budget)

    def fewest(
        self,
        objective: SubsetObjective,
        change: str,
        level: float,
        most: int,
        *,
        share: float,
        ruled_out: int = 0,
    ) -> Proof:
        """Rule out sizes up to `most`. A smaller set than the objective has seen, if one turns up, is visited."""
        if not self._applies:
            return Proof(obstacle=None if self._model.least_squares is None else "nonlinear")
        if not (self._proving.effort and self._proving.valid_below):
            return Proof(obstacle="relearnt" if self._proving.effort else "skipped")
        most = int(min(most, self._proving.valid_below - 1))

        def meets(chosen: IntArray) -> bool:
            return self._change_of(objective, chosen) > objective.goal

        with self._budget.attempt(share):
            try:
                if isinstance(condition := self._condition(objective, change, level), str):
                    return Proof(obstacle=condition)
                return Proof(prove_minimum(self._prover, condition, most, meets, ruled_out))
            except IllConditioned:
                return Proof(obstacle="rounding")
        return Proof(obstacle="costly")

    def furthest(self, objective: SubsetObjective, size: int, tolerance: float, *, search: bool) -> float:
        """A bound on the change of any set of up to `size`, or NaN. With `search`, better sets are visited."""
        bound = math.inf
        if self._applies and self._proving.effort and size < self._proving.valid_below:
            change_of = partial(self._change_of, objective) if search else None
            found = objective.best(size).change
            with self._budget.attempt():
                bound = prove_maximum(self._prover, objective.sign, size, found, tolerance, change_of)
        return bound if bound < math.inf else math.nan

    def _condition(self, objective: SubsetObjective, change: str, level: float) -> Condition | str:
        """What the change implies, or else the obstacle to a proof."""
        wald, sign = self._model.wald, objective.sign
        if change == "sign":
            return Beyond(self._prover.estimate + sign * objective.goal, sign)
        if wald is None or wald.kind != "model" or not math.isfinite(wald.df):
            return "sandwich"
        prover = self._prover
        test = TTest(prover.problem, level, wald.df)
        is_loss = change == "significance" and sign * prover.estimate < 0
        if prover.problem.ridge.any():
            if self._term.constant:
                return "penalty"
            return Insignificant(test) if is_loss else Beyond(0.0, sign) if change == "both" else "penalty"
        variance = (prover.root.lengths[1] / prover.root.lengths[0]) ** 2 / wald.df
        if not math.isclose(variance, wald.variance(self._term.contrast), rel_tol=_SAME_ERROR):
            return "rounding"
        return Insignificant(test) if is_loss else Significant(test, sign)

    def _change_of(self, objective: SubsetObjective, chosen: IntArray) -> float:
        self._budget.spend(objective.cost + _REFIT_OVERHEAD)
        change = objective.visit(self._prover.problem.labels[chosen]).change
        if change == -np.inf and (
            objective.rejected[Status.NOT_CONVERGED] or objective.rejected[Status.FAILED]
        ):
            raise Inconclusive  # the set may have an estimate, which the refit did not reach
        return change
