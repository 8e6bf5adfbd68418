"""A multinomial logit's scores, the log odds of every pair of classes, and what follows from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from glmdiag._typing import Array, Matrix
from glmdiag.models.multinom.core.contrasts import contrast_rows
from glmdiag.models.multinom.core.fit import Estimate
from glmdiag.models.multinom.core.problem import Problem
from glmdiag.numerics.classifier import Pairs, pairs_behind, pairs_of

_MOST_OPERATIONS = 2e10  # for telling which way scores go under separation


def pair_contrasts(pairs: Pairs) -> Array:
    """(classes - 1, pairs): the sign of each linear predictor in each score."""
    return (np.eye(pairs.count)[pairs.later] - np.eye(pairs.count)[pairs.earlier])[:, 1:].T


def differences(eta: Array, pairs: Pairs) -> Array:
    """Scores, from linear predictors whose last axis has every class but the first."""
    return eta @ pair_contrasts(pairs)


@np.errstate(all="ignore")
def probabilities(scores: Array) -> Array:
    """(n, classes). One that some other class beats infinitely is 0, though its other scores be unknown."""
    pairs, result = pairs_behind(scores), []
    for own, signs in zip(pairs.own, pairs.signs, strict=True):
        odds = np.exp(-signs * scores[:, own])
        result.append(np.where(np.isinf(odds).any(axis=1), 0.0, 1 / (1 + odds.sum(axis=1))))
    return np.column_stack(result)


@dataclass(frozen=True, eq=False)
class LogLoss:
    """A `protocol.CaseLoss`: ``-log p(y)``."""

    y: Any  # the classes
    piecewise_linear = False

    @np.errstate(all="ignore")
    def value(self, scores: Array, y: Any) -> Array:
        behind = -pairs_behind(scores).margins(scores, y)
        top = behind.max(axis=-1, initial=0.0)
        loss = top + np.log1p(np.expm1(-top) + np.exp(behind - top[..., None]).sum(axis=-1))
        return np.where(top == np.inf, np.inf, loss)

    @np.errstate(all="ignore")
    def slope(self, scores: Array, y: Any, direction: Array | None = None) -> Array:
        pairs = pairs_behind(scores)
        behind = np.insert(-pairs.margins(scores, y), 0, 0.0, axis=-1)
        return pairs.spread(-pairs.signs[y] * special.softmax(behind, axis=-1)[..., 1:], y)


@dataclass(frozen=True, eq=False)
class LogOdds:
    """A `protocol.Predictor`. Under separation a score is infinite if every separating direction agrees on that."""

    problem: Problem
    estimate: Estimate
    coef: Array
    signs, threshold = None, 1e-12

    @property
    def pairs(self) -> Pairs:
        return pairs_of(self.problem.count)

    @cached_property
    def scores(self) -> Array:
        X, possible, active = self.problem.data.X, self.estimate.possible, self.problem.data.weight > 0
        if possible is None:
            return self.scores_of(X, None)
        later, earlier = possible[self.pairs.later].T, possible[self.pairs.earlier].T
        scores = np.where(
            later == earlier, self.scores_of(X, None, limits=False), np.where(later, np.inf, -np.inf)
        )
        scores[~active] = self.scores_of(X[~active], None)
        return scores

    def features(self, X: Matrix) -> Matrix:
        signs = sparse.csr_array(pair_contrasts(self.pairs).T)
        by_pair = sparse.kron(signs, sparse.csr_array(X), format="csr")
        return sparse.csc_array(by_pair[np.arange(by_pair.shape[0]).reshape(-1, len(X)).T.ravel()])

    def scores_of(self, X: Matrix, offset: Array | None, *, limits: bool = True) -> Array:
        """Without `limits`, those that are not finite are all NaN."""
        problem, null, pairs = self.problem, self.estimate.null, self.pairs
        scores = differences(X @ problem.by_class(self.coef).T, pairs)
        if null is None:
            return scores
        limits = limits and self._affords(scores.size)
        by_class = np.pad(null.basis.reshape(problem.count - 1, X.shape[1], -1), ((1, 0), (0, 0), (0, 0)))
        for pair, (earlier, later) in enumerate(zip(pairs.earlier, pairs.later, strict=True)):
            if not problem.present[[earlier, later]].all():
                scores[:, pair] = (
                    np.inf if problem.present[later] else -np.inf if problem.present[earlier] else np.nan
                )
                continue
            moves = replace(null, basis=np.r_[by_class[later], by_class[earlier]]).components(
                np.hstack([X, -X])
            )
            scores[moves.any(axis=1), pair] = np.nan
            for row in np.flatnonzero(moves.any(axis=1) & limits):
                scores[row, pair] = self._limit(moves[row])
        return scores

    def _affords(self, scores: int) -> bool:
        count, null = int(self.estimate.separated(self.problem).sum()), self.estimate.null
        return (
            null is not None
            and 0 < count * len(self.coef) * null.dimension * max(scores, 100) < _MOST_OPERATIONS
        )

    @cached_property
    def _separated(self) -> tuple[Array, Array]:
        """Each separated contrast's direction in the null space, and the units of its axes."""
        problem, (rivals, cases) = self.problem, np.nonzero(self.estimate.separated(self.problem))
        assert self.estimate.null is not None
        moves = self.estimate.null.components(
            contrast_rows(problem.data.X[cases], problem.classes[cases], rivals, problem.count)
        )
        units = np.linalg.norm(moves, axis=0) + 1e-300
        return moves / units, np.where(moves.any(axis=0), units, 1.0)

    def _limit(self, move: Array) -> float:
        """By Farkas's lemma, a score must rise without end if it is a positive sum of those that do."""
        from scipy.optimize import nnls

        rising, move = self._separated[0], move / self._separated[1]
        for sign in (1.0, -1.0):
            if nnls(rising.T, sign * move, maxiter=30 * len(rising))[1] < 1e-8 * np.linalg.norm(move):
                return sign * np.inf
        return np.nan
