"""Seeded awkward SVM problems, and checks of a fit and its paths that share no code with the solver."""

from dataclasses import dataclass

import numpy as np

from glmdiag._work import Work
from glmdiag.models.svm.core.model import fit_svm
from glmdiag.numerics.active_set.kernels import Kernel
from glmdiag.protocol import Status

DESIGNS = ("gaussian", "duplicates", "near_duplicates", "categorical", "lattice", "unscaled", "collinear",
           "wide", "one_column", "separable", "rare_class", "mirrored")  # fmt: skip


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    kernel: Kernel
    lam: float
    design: str = "gaussian"

    @property
    def kind(self):
        return f"svm {self.kernel.name}"

    def fit(self):
        unscaled = np.zeros(self.X.shape[1], bool)
        return fit_svm(self.X, self.y, self.weights, kernel=self.kernel, lam=self.lam, standardise=unscaled,
                       work=Work(progress=False))  # fmt: skip


def blobs(n=60, p=3, kernel="linear", lam=1.0, seed=0):
    """Two overlapping Gaussian classes."""
    rng = np.random.default_rng(seed)
    y = rng.choice([-1.0, 1.0], n)
    X = rng.normal(size=(n, p)) + y[:, None] / np.sqrt(p)
    return Problem(X, y, np.ones(n), Kernel(kernel, gamma=1 / p, degree=2, coef0=1.0), lam)


def draw(seed):
    """One of every design in turn, with a random kernel, lam and weights."""
    rng = np.random.default_rng(seed)
    design = DESIGNS[seed % len(DESIGNS)]
    X, y = design_and_classes(design, rng)
    lam = (
        10 ** rng.uniform(-6, 6) if rng.random() < 0.5 else float(rng.choice([0.01, 0.1, 0.5, 1, 2, 10, 100]))
    )
    spread = ((X - X.mean(axis=0)) ** 2).sum(axis=1).mean() or 1.0
    kernel, chance = Kernel("linear"), rng.random()
    if chance < 0.4:
        kernel = Kernel("rbf", gamma=10 ** rng.uniform(-3, 2) / spread)
    elif chance < 0.5:
        kernel = Kernel(
            "poly", 1 / ((X**2).sum(axis=1).max() or 1.0), int(rng.integers(2, 4)), rng.choice([0.0, 1])
        )
        lam = max(lam, 1e-5)
    return Problem(X, y, case_weights(y, rng), kernel, lam, design)


def design_and_classes(design, rng):
    n, p = int(rng.integers(4, 80) if rng.random() < 0.8 else rng.integers(100, 260)), int(rng.integers(1, 7))
    p = {"wide": n // 2 + int(rng.integers(1, 40)), "one_column": 1}.get(design, p)
    y = np.where(rng.random(n) < rng.uniform(0.2, 0.8), 1.0, -1.0)
    if design == "rare_class":
        y = np.where(np.arange(n) < rng.integers(1, n // 8 + 2), 1.0, -1.0)
    elif rng.random() < 0.3:
        y = np.resize([1.0, -1.0], n)
    y[0], y[-1] = 1, -1
    X = rng.normal(size=(n, p)) + (4 if design == "separable" else rng.uniform(0, 1.5)) * y[
        :, None
    ] / np.sqrt(p)
    copies = rng.integers(0, n, n // 2)
    if design in ("duplicates", "near_duplicates"):
        jitter = (
            10 ** rng.uniform(-12, -5) * rng.normal(size=(n // 2, p)) if design == "near_duplicates" else 0
        )
        return np.r_[X, X[copies] + jitter], np.r_[y, y[copies] * rng.choice([1, 1, 1, -1], n // 2)]
    if design == "categorical":
        return (X > 0.3).astype(float), y
    if design == "lattice":
        return np.round(X), y
    if design == "unscaled":
        return X * 10 ** rng.uniform(-3, 5, p) + rng.choice([0, 2000, 1e6], p), y
    if design == "collinear":
        return np.c_[X, X.sum(axis=1), X[:, 0], np.ones(n)], y
    if design == "rare_class":
        return np.where(y[:, None] > 0, 0.3, 1.0) * rng.normal(size=(n, p)), y
    if design == "mirrored":
        return np.r_[X, -X], np.r_[y, y * rng.choice([-1, 1])]
    return X, y


def case_weights(y, rng):
    kind = rng.choice(["unit", "unit", "unit", "class", "balanced", "counts", "spread"])
    if kind == "class":
        return np.where(y > 0, rng.choice([0.5, 2.0, 3.0]), 1.0)
    if kind == "balanced":
        return len(y) / 2 / np.where(y > 0, (y > 0).sum(), (y < 0).sum())
    if kind == "counts":
        counts = rng.integers(0, 4, len(y)).astype(float)
        counts[[y.argmin(), y.argmax()]] += 1
        return counts
    return 10 ** rng.uniform(-1.5, 1, len(y)) if kind == "spread" else np.ones(len(y))


class Referee:
    """The primal and dual objectives from their definitions, in extended precision where there is one."""

    def __init__(self, problem):
        self.problem, X, kernel = problem, problem.X.astype(np.longdouble), problem.kernel
        self.centred = X - X.mean(axis=0)
        if kernel.name == "rbf":
            self.gram = np.expm1(-kernel.gamma * np.array([((X - row) ** 2).sum(axis=1) for row in X]))
        elif kernel.name == "poly":
            self.gram = (kernel.gamma * X @ X.T + kernel.coef0) ** kernel.degree

    def gap(self, weights, dual, coef, scores):
        """The relative duality gap. The scores supply only the intercept; the rest comes from `coef`."""
        y, lam = self.problem.y, self.problem.lam
        signed = y * dual.astype(np.longdouble)
        if self.problem.kernel.name == "linear":
            g, image = self.centred @ coef[1:], signed @ self.centred
            f = g + np.mean(scores - g)
            penalty, dual_penalty = lam / 2 * coef[1:] @ coef[1:], image @ image / (2 * lam)
        else:
            g = self.gram @ coef[1:]
            f = g + coef[0]
            penalty = dual_penalty = lam / 2 * coef[1:] @ g
        assert (dual >= 0).all() and (dual <= weights * (1 + 1e-15)).all(), "a dual is out of its bounds"
        assert abs(signed.sum()) <= 1e-10 * weights.sum(), "the signed duals do not sum to zero"
        assert np.abs(f - scores).max() <= 1e-6 * max(1, np.abs(f).max()), "scores do not match coefficients"
        primal = weights @ np.maximum(1 - y * f, 0) + penalty
        return float(abs(primal - (dual.sum() - dual_penalty)) / max(1, primal))

    def off_centre(self, weights, scores):
        """How far the intercept is from the midpoint of those that minimise the hinge loss."""
        y, kept = self.problem.y[weights > 0], weights[weights > 0]
        shifts = y - scores[weights > 0]
        slopes_after = (shifts[:, None] >= shifts) @ kept - kept[y > 0].sum()
        flat = 1e-13 * kept.sum()
        return abs(shifts[slopes_after >= -flat].min() + shifts[slopes_after > flat].min()) / 2


def examine(problem, followed=4):
    """Check a problem; give the worst duality gap, the paths certified, and the points checked.

    Every case's path must be certified. A few are then checked at each knot and halfway between knots,
    and their ends against a refit.
    """
    model, referee, n = problem.fit(), Referee(problem), len(problem.y)
    gaps = [referee.gap(problem.weights, model.dual, model.coef, model.scores)]
    assert referee.off_centre(problem.weights, model.scores) <= 1e-6, "the intercept is not the midpoint"

    paths, cases = model.paths(n), np.arange(n)
    ends = paths.at(cases, np.zeros(n))
    assert (ends.status != Status.NOT_CONVERGED).all(), "a path is not certified"
    changes, chosen = ends.scores(slice(None)), paths.representatives(cases)
    unit = max(1, np.abs(model.scores).max(), np.abs(changes).max())
    shared = np.where(chosen[:, None] >= 0, changes[chosen], 0.0)
    assert np.abs(shared - changes)[:, model.active].max() <= 1e-7 * unit, "a representative is wrong"
    for case in np.flatnonzero(ends.status == Status.OK):
        weights = np.where(cases == case, 0.0, problem.weights)
        assert referee.off_centre(weights, model.scores + changes[case]) <= 1e-6 * unit, (
            "an end is off centre"
        )

    largest = np.argsort(-ends.mean_square())
    for case in np.unique(np.r_[largest[: followed // 2], largest[:: n // max(followed // 2, 1)][1:]]):
        path = model.case_path(case)
        assert path.status == ends.status[case], "the batch and the single path give different statuses"
        knots = np.unique(path.breakpoints)
        for omega in np.r_[knots, (knots[1:] + knots[:-1]) / 2]:
            weights = np.where(cases == case, omega, 1.0) * problem.weights
            gaps.append(referee.gap(weights, path.dual(omega), path.coef(omega), path.scores(omega)))
        _check_first_segment_and_area(paths, path, case)
        refit = model.refit([case], [0.0])
        assert refit.status == path.status, "a refit has another status"
        for scores in (refit.scores, path.scores(0.0)):
            error = np.abs(scores - model.scores - changes[case])[model.active].max()
            assert error <= 1e-5 * unit, f"the end of a path is {error / unit:.1e} from a refit"
    return max(gaps), n, len(gaps)


def _check_first_segment_and_area(paths, path, case):
    """The slope and the area, against two points inside each segment."""
    knots, full = np.unique(path.breakpoints), path.model.scores
    middles, lengths = (knots[1:] + knots[:-1]) / 2, np.diff(knots)
    nodes = [
        [path.scores(m + side * h / 12**0.5) - full for side in (-1, 1)]
        for m, h in zip(middles, lengths, strict=True)
    ]
    nodes, unit = np.array(nodes)[:, :, path.model.active], max(1, np.abs(full).max())
    area = lengths @ (nodes**2).mean(axis=(1, 2))  # Gauss's rule is exact for a quadratic
    assert np.isclose(paths.mean_square_area(np.array([case]))[0], area, 1e-4, 1e-12 * unit**2), "wrong area"
    first = np.flatnonzero(lengths > 1e-11)[-1]
    rise = paths.slopes(np.array([case])).scores(slice(1))[0, path.model.active] * lengths[first] / 3**0.5
    assert np.abs(nodes[first, 1] - nodes[first, 0] - rise).max() <= 1e-5 * unit, "wrong slope"
