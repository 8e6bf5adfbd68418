"""Finding the peaks of Firth's penalised likelihood, which is not concave and can have several."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from glmdiag._typing import Array
from glmdiag.models.glm.core.firth.objective import Penalised
from glmdiag.numerics.coordinates import Cholesky
from glmdiag.numerics.newton import Direction, Point, minimise
from glmdiag.numerics.rows import Block, gram

# The objective can only bend the wrong way where a score's variance is above 2. Far below that, one peak is all.
_SMALL_VARIANCE = 0.5
_PLAIN_STEPS = 8
_CERTAIN = 6.0  # a score beyond this, on the side of the response, predicts it almost perfectly
_MOST_ISOLATED = 4
_SAME_PEAK = 1e-4  # in standard errors


@dataclass(frozen=True)
class _Shape:
    quadratic: bool = False
    canonical: bool = True  # so that `minimise` asks for no second direction


@dataclass(frozen=True, eq=False)
class _Objective:
    """A `numerics.newton.Objective`, over ``beta = origin + basis @ free``."""

    block: Block
    origin: Array
    basis: Array
    loss = _Shape()

    def evaluate(self, beta: Array, last: Point | None) -> Point:
        if (at := Penalised.at(self.block, self.origin + self.basis @ beta)) is None:
            return Point(beta, np.inf, np.full(len(beta), np.nan), None, np.inf)
        moved, needs_hessian = np.inf, False
        if last is not None:
            before, needed = last.hessian
            moves = np.abs(at.eta - before.eta) / np.maximum(np.abs(at.eta), 1)
            moved = float(moves[self.block.weight > 0].max())
            # Scoring steps cost n p^2 and Newton's n p^3, so those serve for as long as they shrink quickly.
            needs_hessian = needed or moved < 1e-6 or 0.3 * last.moved < moved < 0.3
        return Point(beta, at.value(), at.gradient() @ self.basis, (at, needs_hessian), moved)

    def direction(self, point: Point, scoring: bool = False) -> Direction | None:
        at, needs_hessian = point.hessian
        if (metric := Cholesky.of(self.basis.T @ at.augmented_information() @ self.basis)) is None:
            return None
        if not needs_hessian:
            return Direction(self._limited(at, -metric.solve(point.gradient)), newton=False)
        axes = metric.whitening()
        curvatures, turn = np.linalg.eigh((self.basis @ axes).T @ at.hessian() @ (self.basis @ axes))
        slopes = point.gradient @ axes @ turn
        # Where the objective curves down, go downhill by a fixed length: that also leaves a saddle.
        convex = curvatures > 1e-9
        step = -np.where(convex, slopes / np.where(convex, curvatures, 1), np.copysign(0.5, slopes))
        return Direction(self._limited(at, axes @ turn @ step), newton=bool(convex.all()))

    def _limited(self, at: Penalised, step: Array) -> Array:
        """Short enough not to leap over the nearest peak."""
        moves = np.abs(self.block.X @ (self.basis @ step)) / np.maximum(np.abs(at.eta), 2)
        return step / max(1.0, moves[self.block.weight > 0].max())


def climb(block: Block, start: Array, basis: Array) -> Penalised | None:
    """The peak that is reached from `start` along the columns of `basis`; None if none is certified."""
    if not basis.size:
        return Penalised.at(block, start)
    with np.errstate(all="ignore"):
        outcome = minimise(_Objective(block, start, basis), np.zeros(basis.shape[1]), patient=True)
        return Penalised.at(block, start + basis @ outcome.beta) if outcome.converged else None


def find_peaks(block: Block, origin: Array, basis: Array, *further: Array) -> list[Penalised]:
    """The distinct peaks over ``origin + basis @ free``, the highest first; `further` are more starts.

    Peaks differ in which cases of high leverage have a probability near 0 or 1, and so add no information. One
    start has no such case, some have as many as maximum likelihood gives, and the rest single out one each.
    """
    free = replace(block, X=block.X @ basis, offset=block.scores(origin))
    level = special.logit((block.weight @ block.y + 0.5) / (block.weight.sum() + 1))
    flat = _regress(free, block.weight, level - free.offset)
    peaks: list[Penalised] = []

    def try_from(start: Array) -> None:
        peak = climb(block, start, basis)
        if peak is not None and all(_distance(known, peak) > _SAME_PEAK for known in peaks):
            peaks.append(peak)

    for start in (origin + basis @ flat, *further):
        try_from(start)
    if basis.size and not (len(peaks) == 1 and peaks[0].q[block.weight > 0].max() < _SMALL_VARIANCE):
        for start in _unpenalised_starts(free, flat):
            try_from(origin + basis @ start)
        for start in [each for peak in peaks for each in _isolating(peak, basis)]:
            try_from(start)
    # Mirror images tie, and rounding must not choose between them.
    least = min((peak.value() for peak in peaks), default=0.0)
    return sorted(peaks, key=lambda peak: max(peak.value() - least, 1e-10))


def _distance(first: Penalised, second: Penalised) -> float:
    return float(linalg.norm((second.beta - first.beta) @ first.factor.lower))


def _regress(block: Block, weights: Array, target: Array) -> Array:
    products, pull = gram(block.X, weights), (weights * target) @ block.X
    if (factor := Cholesky.of(products)) is not None and factor.condition < 1e13:
        return factor.solve(pull)
    sizes = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
    return np.linalg.lstsq(products / sizes / sizes[:, None], pull / sizes, rcond=1e-13)[0] / sizes


def _toward_maximum_likelihood(block: Block, beta: Array) -> Array:
    """A few steps without the penalty. Under separation they would go on for ever."""
    for _ in range(_PLAIN_STEPS):
        eta = block.scores(beta)
        mu = special.expit(eta)
        variance = np.maximum(mu * (1 - mu), 1e-12)
        step = _regress(block, block.weight * variance, (block.y - mu) / variance)
        moves = np.abs(block.X @ step) / np.maximum(np.abs(eta), 2)
        farthest = moves[block.weight > 0].max(initial=0.0)
        beta = beta + step / max(1.0, farthest)
        if farthest < 0.01:
            break
    return beta


def _unpenalised_starts(block: Block, flat: Array) -> list[Array]:
    """A far outlier holds those steps back even when it is fitted well, so they go on without such cases."""
    first = _toward_maximum_likelihood(block, flat)
    eta = block.scores(first)
    rest = replace(block, case=block.case * (eta * (2 * block.y - 1) < _CERTAIN))
    if not 0 < rest.nobs < block.nobs:
        return [first]
    second = _toward_maximum_likelihood(rest, first)
    return [first, second] if np.abs(block.scores(second) - eta)[block.weight > 0].max() > 1 else [first]


def _isolating(peak: Penalised, basis: Array) -> list[Array]:
    """Starts at which one case of uncertain score has crossed to the other state, the others moving least."""
    block = peak.block
    uncertain = np.where(block.weight > 0, peak.q, 0.0)
    rows = np.argsort(-uncertain * np.sqrt(peak.hat()), kind="stable")[:_MOST_ISOLATED]
    if (factor := Cholesky.of(gram(block.X @ basis, block.weight * peak.variance))) is None:
        return []
    starts = []
    for row in rows[uncertain[rows] > 2]:
        direction = basis @ factor.solve(block.X[row] @ basis)
        if (reach := block.X[row] @ direction) > 1:
            goal = np.copysign(8.0 if abs(peak.eta[row]) < 3.5 else 1.5, peak.eta[row])
            starts.append(peak.beta + direction * (goal - peak.eta[row]) / reach)
    return starts
