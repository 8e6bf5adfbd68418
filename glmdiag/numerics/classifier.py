"""Classes from scores, for any number of classes.

There is a score for each pair of classes, in libsvm's order: (0, 1), (0, 2), ..., (1, 2), ... A positive one favours
the later class. Pairs are the last axis of an array of scores, except that a binary model's one score has none.
"""

from dataclasses import dataclass
from functools import cache
from math import isqrt
from typing import Any

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.protocol import CaseLoss, Model


@dataclass(frozen=True, eq=False)
class Pairs:
    earlier: IntArray  # by pair
    later: IntArray
    own: IntArray  # (classes, classes - 1): the pairs that each class is in
    rivals: IntArray  # the other class of each of those
    signs: Array  # +1 where the class is the later of the two, otherwise -1

    @property
    def count(self) -> int:
        """The number of classes."""
        return len(self.own)

    def of_own(self, scores: Array, classes: IntArray) -> Array:
        """(..., n, classes - 1): each case's scores in the pairs of its class."""
        # The cases come last in memory, since numpy is slow along a short axis.
        places = np.add(self.own[classes].T * len(classes), np.arange(len(classes)), order="C")
        return scores.mT.reshape(*scores.shape[:-2], -1).take(places, axis=-1).mT

    def margins(self, scores: Array, classes: IntArray) -> Array:
        """Those scores, positive where they favour the case's class."""
        return self.of_own(scores, classes) * np.asfortranarray(self.signs[classes])

    def spread(self, values: Array, classes: IntArray) -> Array:
        """The inverse of `of_own`, with 0 for the other pairs."""
        result = np.zeros((*values.shape[:-1], len(self.later)))
        result[..., np.arange(len(classes))[:, None], self.own[classes]] = values
        return result


@cache
def pairs_of(count: int) -> Pairs:
    earlier, later = np.triu_indices(count, 1)
    place = np.zeros((count, count), np.intp)
    place[earlier, later] = place[later, earlier] = np.arange(len(later))
    classes, rivals = (each.reshape(count, -1) for each in np.nonzero(~np.eye(count, dtype=bool)))
    return Pairs(earlier, later, place[classes, rivals], rivals, np.sign(classes - rivals) * 1.0)


def pairs_behind(scores: Array) -> Pairs:
    return pairs_of((1 + isqrt(1 + 8 * scores.shape[-1])) // 2)


@dataclass(frozen=True, eq=False)
class Classifier:
    """How a model's scores decide among its classes."""

    classes: IntArray  # of the cases
    pairs: Pairs
    threshold: float | Array
    binary: bool  # whether scores come without an axis for the pairs

    def by_pair(self, scores: Array) -> Array:
        return scores[..., None] if self.binary else scores

    def predicted(self, scores: Array) -> IntArray:
        """The class that wins most pairs, and of several the earliest; -1 where a missing score leaves it open."""
        if self.binary:
            return np.where(np.isnan(scores), -1, scores > self.threshold)
        pairs, missing = self.pairs, np.isnan(scores)
        later, earlier = (
            np.eye(pairs.count, dtype=np.float32)[each] for each in (pairs.later, pairs.earlier)
        )
        votes = (scores > self.threshold).astype(np.float32) @ (later - earlier) + earlier.sum(axis=0)
        if not missing.any():
            return votes.argmax(axis=-1)
        votes -= missing.astype(np.float32) @ earlier
        return np.where(
            missing.any(axis=-1) & (votes.max(axis=-1) < pairs.count - 1), -1, votes.argmax(axis=-1)
        )

    def margins(self, scores: Array) -> Array:
        """(n, classes - 1): how far each case's class is ahead of each other one. Within a tie's tolerance, 0."""
        leads = self.by_pair(scores)
        if self.binary and np.abs(self.threshold) > 1e-3:  # a link that is not symmetric
            leads = leads - self.threshold
        else:
            leads = np.where(np.abs(leads) <= self.threshold, 0.0, leads)
        return self.pairs.margins(leads, self.classes) + 0.0

    def alternatives(self, scores: Array) -> IntArray:
        """For each case, the predicted class if that is not its own, or else its closest rival; -1 if unknown."""
        margins, predicted = self.margins(scores), self.predicted(scores)
        closest = self.pairs.rivals[self.classes, np.argmin(margins, axis=1)]
        return np.where(predicted == self.classes, closest, predicted)

    def auc(self, scores: Array, weights: Array) -> tuple[float, float]:
        """The mean over pairs of the area under the ROC curve of their score, and DeLong's standard error.

        Each pair counts the cases of its two classes, by their weights. A tie counts as a half.
        """
        areas, deviations, scores = [], np.zeros(len(weights)), self.by_pair(scores)
        for pair, sides in enumerate(zip(self.pairs.earlier, self.pairs.later, strict=True)):
            low, high = (np.flatnonzero((self.classes == each) & (weights > 0)) for each in sides)
            if not (len(low) and len(high)):
                continue
            for cases, others, sign in ((low, high, -1), (high, low, 1)):
                ahead = _share_below(sign * scores[cases, pair], sign * scores[others, pair], weights[others])
                share = weights[cases] / weights[cases].sum()
                deviations[cases] += share * (ahead - share @ ahead)
            areas.append(share @ ahead)
        if not areas:
            return np.nan, np.nan
        return float(np.mean(areas)), float(np.linalg.norm(deviations) / len(areas))


def _share_below(values: Array, others: Array, weights: Array) -> Array:
    order, tie = np.argsort(others), 1e-9 * (1 + np.abs(np.where(np.isfinite(values), values, 0.0)))
    below = np.r_[0.0, np.cumsum(weights[order])] / weights.sum()
    ends = np.searchsorted(others[order], values - tie), np.searchsorted(others[order], values + tie, "right")
    return (below[ends[0]] + below[ends[1]]) / 2


def classifier_of(model: Model) -> Classifier | None:
    if (predictor := model.predictor) is None:
        return None
    if model.classes is not None:
        return Classifier(model.classes, pairs_behind(predictor.scores), predictor.threshold, False)
    if predictor.signs is None:
        return None
    return Classifier((predictor.signs > 0).astype(np.intp), pairs_of(2), predictor.threshold, True)


@dataclass(frozen=True, eq=False)
class SummedOverRivals:
    """A `CaseLoss`: the sum of a binary classifier's loss over the pairs of the case's class."""

    y: Any  # the classes
    binary: CaseLoss

    @property
    def piecewise_linear(self) -> bool:
        return self.binary.piecewise_linear

    def value(self, scores: Array, y: Any) -> Array:
        pairs = pairs_behind(scores)
        return self.binary.value(pairs.of_own(scores, y), pairs.signs[y]).sum(axis=-1)

    def slope(self, scores: Array, y: Any, direction: Array | None = None) -> Array:
        pairs = pairs_behind(scores)
        heading = None if direction is None else pairs.of_own(direction, y)
        return pairs.spread(self.binary.slope(pairs.of_own(scores, y), pairs.signs[y], heading), y)
