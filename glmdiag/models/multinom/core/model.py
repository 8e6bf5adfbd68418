"""A multinomial logit as a function of its case weights: the `protocol.Model`."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.diagnostics.jackknife import Jackknife
from glmdiag.errors import FitError
from glmdiag.models.multinom.core.expansion import Expansion
from glmdiag.models.multinom.core.fit import Estimate, solve
from glmdiag.models.multinom.core.paths import MultinomLikelihood, MultinomPaths
from glmdiag.models.multinom.core.problem import Problem
from glmdiag.models.multinom.core.scores import LogLoss, LogOdds
from glmdiag.models.multinom.core.taylor import shortcuts
from glmdiag.models.multinom.core.wald import MultinomWald
from glmdiag.numerics.rows import dense, typical_coefficients
from glmdiag.protocol import Model, Status
from glmdiag.solvers.operator import Solver


class MultinomModel(Model):
    default_measure, refits_only = "cook", False
    classes: IntArray
    predictor: LogOdds

    def __init__(self, problem: Problem, estimate: Estimate, cov: str) -> None:
        self.problem, self.estimate, self.cov = problem, estimate, cov
        self.beta, self.status = estimate.objective(problem).beta(estimate.theta), estimate.status(problem)
        self.coef, self.classes = problem.to_coef(self.beta), problem.classes
        self.case_weights, self.total_weights = problem.data.case, problem.data.weight
        self.active, self.expansion = problem.data.weight > 0, Expansion(problem, estimate, self.beta)
        self.predictor, self.loss = LogOdds(problem, estimate, self.coef), LogLoss(self.classes)
        self.cook = self.likelihood = MultinomLikelihood(self.expansion)

    @cached_property
    def wald(self) -> MultinomWald | Jackknife:  # type: ignore[override]
        if self.cov != "jackknife":
            return MultinomWald(self.expansion, self.cov)
        twin, guide = type(self)(self.problem, self.estimate, "HC1"), MultinomWald(self.expansion, "HC1")
        cluster = self.problem.data.cluster
        return Jackknife(twin, cluster, np.inf, guide.caveat, guide)

    def refit(self, cases: IntArray, weights: Array) -> Self:
        case = self.case_weights.copy()
        case[cases] = weights
        problem = replace(self.problem, data=replace(self.problem.data, case=case))
        return type(self)(problem, solve(problem, (self.problem, self.estimate)), self.cov)

    @property
    def determined_part(self) -> Self:
        """A case stays in it even if all its scores are infinite, and then has no influence."""
        if self.status in (Status.OK, Status.NOT_CONVERGED) or not len(self.estimate.theta):
            return self
        part = copy(self)
        part.status = Status.OK
        return part

    @cached_property
    def undetermined(self) -> BoolArray:  # type: ignore[override]
        coordinates, null = self.problem.coordinates, self.estimate.null
        aliased = np.tile(~np.isin(np.arange(coordinates.width), coordinates.columns), self.problem.count - 1)
        return aliased | (not self.estimate.converged) | (False if null is None else null.involved)

    def confounded(self, rows: Matrix) -> BoolArray:
        if not self.estimate.converged:
            return super().confounded(rows)
        aliases, null, width = self.problem.aliases, self.estimate.null, self.problem.data.width
        result = np.zeros(len(self.coef), bool) if null is None else null.confounded(rows)
        for start in range(0, len(self.coef), width) if aliases.dimension else ():
            result[start : start + width] |= aliases.confounded(dense(rows[:, start : start + width]))
        return result

    def determines(self, rows: Matrix) -> bool:
        """A class that is lost leaves the contrasts among the others."""
        return self.estimate.converged and not self.confounded(rows).any()

    def require_optimum(self, what: str) -> None:
        if self.determined_part.status != Status.OK:
            raise FitError(
                f"Cannot give {what}: the fit has the status {self.status.name.lower()!r}. Set lam > 0, or use fewer "
                "terms."
            )

    def paths(self, count: int) -> MultinomPaths:
        with self.problem.threads():
            return MultinomPaths(self.expansion, self.predictor, self.refit, shortcuts(self.expansion, count))

    def _moves(self, gradient: Array) -> Array:
        """(classes - 1, n): the linear predictors of ``H^-1 gradient``."""
        whitening = self.expansion.whitening
        return self.problem.linear_predictors(whitening @ (self.problem.pull(gradient) @ whitening))[1:]

    def case_derivatives(self, gradient: Array, solver: Solver | None = None) -> Array:
        slopes = self.expansion.slopes[1:] * (self.problem.data.prior * self.active)
        return 0.0 - (self._moves(gradient) * slopes).sum(axis=0)

    def deletion_effects(self, gradient: Array) -> Array:
        """One Newton step."""
        return (self._moves(gradient).T * self.expansion.one_step).sum(axis=1)

    def one_step_distances(self) -> Array:
        """(n,) in proportion to Cook's distance after that step; NaN where it loses rank."""
        step = self.expansion.one_step
        return np.einsum("ja,jab,jb->j", step, self.expansion.variances, step)

    def leverages(self) -> Array | None:
        """The trace of each case's block of the hat matrix."""
        return np.einsum("jkk->j", self.expansion.hat) if self.estimate.converged else None

    def complexity(self) -> float:
        """The trace of the hat matrix; without a penalty, the rank."""
        return float(np.trace(self.expansion.information))

    @property
    def deviance(self) -> float:
        return 2 * float(self.total_weights @ self.expansion.terms[1]) if self.estimate.converged else np.nan

    @property
    def refit_cost(self) -> float:
        n, size = len(self.active), len(self.beta)
        return 3 * (n * (size**2 / 4 + 10 * size + 150 * self.problem.count) + size**3 / 20 + 5e5)

    def coefficient_sizes(self) -> Array:
        sizes = typical_coefficients(self.problem.data.X, self.problem.linear_predictors(self.beta)[1:])
        return np.tile(sizes, self.problem.count - 1)
