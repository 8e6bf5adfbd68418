"""What the two kinds of proof share: the full fit in a basis, and the bounds that need no branching.

Each bound gives a ratio: what `size` units can take from a form, over what they must. Below 1, no set will do.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from glmdiag.diagnostics.proofs.budget import Budget, Inconclusive
from glmdiag.diagnostics.proofs.conditions import Condition, Form
from glmdiag.diagnostics.proofs.factors import MOST_FACTORS, Factor
from glmdiag.diagnostics.proofs.levels import LevelBound
from glmdiag.diagnostics.proofs.pairs import coarse_group_bound, scores_of, scoring_cost
from glmdiag.diagnostics.proofs.partialled import IllConditioned, Partialled, factorisation_cost, partial_out
from glmdiag.diagnostics.proofs.problem import Problem
from glmdiag.diagnostics.proofs.sums import top
from glmdiag.diagnostics.proofs.two_means import TwoMeans

_AGREEMENT = 1e-6
_FEWEST_LEVELS = 3
_PASSES = 4  # over all pairs; a search by fewer would settle little


def ratio(fall: float, form: Form) -> float:
    return fall / form.needed if form.needed > 0 and np.isfinite(fall) else np.inf


class Prover:
    """`estimate` is the target as the model has it. A basis that does not reproduce it proves nothing."""

    def __init__(self, problem: Problem, estimate: float, budget: Budget) -> None:
        self.problem, self.estimate, self.budget = problem, estimate, budget

    @cached_property
    def root(self) -> Partialled:
        """With the factor of most levels absorbed."""
        return self._absorbing(self.problem.factors[0])

    def _absorbing(self, factor: Factor) -> Partialled:
        if not self.budget.affords(
            factorisation_cost(len(self.problem.y), self.problem.width - factor.count)
        ):
            raise Inconclusive
        fit = partial_out(self.problem.absorbing(factor), self.budget)
        if fit is None:
            raise IllConditioned
        self._require_agreement(fit.estimate, _AGREEMENT * fit.lengths[1] / fit.lengths[0])
        return fit

    def two_means(self, sign: float, most: int) -> TwoMeans | None:
        if means := TwoMeans.of(self.problem, sign, most):
            self._require_agreement(sign * means.value, _AGREEMENT * means.rises.max() + means.errors.max())
        return means

    def _require_agreement(self, estimate: float, tolerance: float) -> None:
        if not math.isclose(estimate, self.estimate, rel_tol=_AGREEMENT, abs_tol=tolerance):
            raise IllConditioned

    @property
    def level_share(self) -> float:
        """How much of the budget the level bound deserves, given that it looks at all pairs of rows."""
        if self.problem.grouped or not self.root.width:
            return 0.0
        return 0.9 if self.problem.factors[0].count >= _FEWEST_LEVELS else 0.15

    def by_factor(self) -> Iterator[Partialled]:
        """The full fit with each factor that is worth it absorbed in turn."""
        yield self.root
        for factor in self.problem.factors[1:MOST_FACTORS]:
            if factor.count >= _FEWEST_LEVELS:
                yield self._absorbing(factor)

    def affords_pairs(self, condition: Condition, size: int) -> bool:
        forms = len(condition.forms(self.root, 0))
        return self.budget.affords(_PASSES * scoring_cost(self.root, forms, size))

    def by_pairs(self, condition: Condition, size: int) -> float:
        forms = condition.forms(self.root, size)
        falls = top(scores_of(self.root, forms, size, self.budget), size)
        return max(map(ratio, falls, forms))

    def by_levels(self, fit: Partialled, condition: Condition, size: int) -> float:
        forms = condition.forms(fit, size)
        return max(
            ratio(LevelBound(fit, each, size, self.budget, paired=True).fall(size), each) for each in forms
        )

    def in_linear_time(self, condition: Condition, size: int) -> float:
        """It is sharp where a factor or the intercept is all that stands beside the target, and otherwise coarse."""
        root, budget = self.root, self.budget
        return max(
            ratio(coarse_group_bound(root, form, size, budget), form)
            if self.problem.grouped
            else ratio(LevelBound(root, form, size, budget, paired=False).fall(size), form)
            for form in condition.forms(root, size)
        )
