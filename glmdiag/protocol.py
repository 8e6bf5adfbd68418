"""What a model offers to the diagnostics.

A fitted model is a function of its case weights c, and every diagnostic is a question about that function.
`Model` is the core. All else is a capability: an attribute that holds an object, or None if the fit lacks it.

Cases are positions 0..n-1. `omega` multiplies one case's current weight: 1 is the fit, 0 is deletion.
A case of weight zero keeps its position and has no influence.

A classifier of several classes has a score for each pair of them, so there every array of scores has a further,
last axis. `numerics.classifier` gives the order of the pairs.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, NoReturn, Protocol, Self, TypeVar, runtime_checkable

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.errors import FitError, MissingCapabilityError
from glmdiag.solvers.operator import Solver

Capability = TypeVar("Capability")
Target = TypeVar("Target")

CAPABILITIES = {
    "predictor": "a score for each case",
    "classes": "a binary response, or one of classes",
    "one_score": "a single score for each case",
    "coefficients": "named coefficients",
    "loss": "a loss for each case",
    "wald": "standard errors",
    "cook": "a covariance as its metric",
    "one_step": "a one-step approximation to deletion",
    "likelihood": "a likelihood",
    "quadratic": "a Hessian",
    "hessian": "a Hessian in all its parameters",
    "weights": "fractional case weights",
    "instruments": "an endogenous regressor with instruments",
    "regression": "a family and a link",
    "formula": "a formula",
    "least_squares": "normal errors and the identity link",
    "counts": "a Poisson GLM without absorbed effects",
    "penalty": "a penalty",
    "complexity": "the sensitivity of each case's pull to its weight",
    "refit": "a way to refit",
    "memory": "all the data in memory",
}


def refuse(what: str, capability: str, advice: str = "") -> NoReturn:
    """Say that `what` needs a capability that the fit lacks."""
    raise MissingCapabilityError(
        f"{what} needs {CAPABILITIES[capability]}, which this fit lacks. {advice}".strip()
    )


def required(held: Capability | None, what: str, capability: str, advice: str = "") -> Capability:
    """Return a capability, or refuse."""
    return refuse(what, capability, advice) if held is None else held


class Status(IntEnum):
    """Whether a fit exists, and if not, why. Users see the names in lower case."""

    OK = 0
    RANK_LOST = 1
    SEPARATED = 2
    NOT_CONVERGED = 3
    CLASS_LOST = 4
    FAILED = 5


PARTIAL = Status.RANK_LOST, Status.SEPARATED  # fits that lose some coefficients, and may keep others


class Shifts(Protocol):
    """A batch of k fits, each given by its difference from the full fit; or k derivatives of the fit.

    Members are computed when asked for, so a caller pays only for those that it reads. Where `status` is
    not OK they hold whatever still exists (NaN otherwise), and the diagnostics mask them.
    """

    @property
    def status(self) -> IntArray:
        """(k,) `Status` codes."""

    def coef(self) -> Array:
        """(k, q) change of `Model.coef`."""

    def scores(self, fits: slice) -> Array:
        """(len(fits), n) change of every case's score, for a slice of the batch."""

    def score_of(self, cases: IntArray) -> Array:
        """(k,) change of the score of ``cases[j]`` in fit j."""

    def mean_square(self) -> Array:
        """(k,) mean, over the active cases and their scores, of the squared change."""


class PairDesign(NamedTuple):
    """For several classes. A move has a block as wide as X for each equation; the scores combine the equations."""

    X: Array
    contrasts: Array  # (equations, pairs)


@runtime_checkable
class LinearShifts(Shifts, Protocol):
    """Shifts whose changes of the scores are ``moves @ design().T``, so that sums over the cases can be shared."""

    @property
    def moves(self) -> Array: ...

    def design(self) -> Matrix | PairDesign:
        """The same for every batch of one fit."""


class Paths(Protocol):
    """Exact fits with one case reweighted, or with a set of cases deleted.

    Methods are thread-safe, take a batch of about `batch_size` fits, and the object pickles.
    """

    @property
    def batch_size(self) -> int:
        """How many fits make a good task: efficient, yet well under a second and modest in memory."""

    def representatives(self, cases: IntArray) -> IntArray:
        """For each case, a case whose path has the same scores (itself will do); -1 if the fit stays put."""

    def at(self, cases: IntArray, omega: Array) -> Shifts:
        """The fits with the weight of ``cases[j]`` multiplied by ``omega[j]``, in [0, 1]."""

    def slopes(self, cases: IntArray) -> Shifts:
        """The derivatives in omega at 1, from below."""

    def without(self, sets: Sequence[IntArray]) -> Shifts:
        """The fits with each set of cases deleted."""


@dataclass(frozen=True)
class Knots:
    """The knots of a batch of piecewise linear paths, path after path, omega falling from 1 to 0.

    Path j owns the knots ``start[j]:start[j + 1]``. Omega is repeated where the path jumps.
    """

    start: IntArray
    omega: Array
    shifts: Shifts  # one fit per knot


@runtime_checkable
class PiecewisePaths(Paths, Protocol):
    """Paths that are linear in omega between knots, so that integrals along them are exact."""

    def knots(self, cases: IntArray) -> Knots:
        """Every knot of each case's path."""

    def mean_square_area(self, cases: IntArray) -> Array:
        """The integral of `Shifts.mean_square` over omega in [0, 1]; NaN for an uncertified path."""

    def jumps(self, cases: IntArray) -> BoolArray:
        """(k, 2): whether each path jumps at omega = 1, and whether it jumps anywhere."""


@runtime_checkable
class KinkedPaths(Paths, Protocol):
    """Paths that are curved, and smooth except at a few points, where an integral along them must be split."""

    def kinks(self, cases: IntArray) -> tuple[IntArray, Array]:
        """For each kink, the j of its path ``cases[j]``, and its omega."""


class Predictor(Protocol):
    """A score for each case that is linear in `coef`."""

    @property
    def scores(self) -> Array:
        """(n,) the linear predictor or decision value, inactive cases included."""

    @property
    def signs(self) -> Array | None:
        """(n,) the classes as -1 and +1 where the model is a binary classifier, otherwise None."""

    @property
    def threshold(self) -> float | Array:
        """The score above which the predicted class is +1, or a pair's later one. It has a tolerance for ties."""

    def features(self, X: Matrix) -> Matrix:
        """For rows X of the model matrix, rows F such that their flattened scores are ``F @ coef`` plus any offset."""

    def scores_of(self, X: Matrix, offset: Array | None) -> Array:
        """The scores of any rows of the model matrix; NaN where the fit leaves them open."""


class CaseLoss(Protocol):
    """Each case's loss as a function of its score."""

    @property
    def y(self) -> Array:
        """(n,) the response, as `value` takes it."""

    @property
    def piecewise_linear(self) -> bool:
        """Whether the loss is convex and linear between kinks, as the hinge is."""

    def value(self, scores: Array, y: Array) -> Array:
        """The loss without weights, one for each entry of y, broadcasting."""

    def slope(self, scores: Array, y: Array, direction: Array | None = None) -> Array:
        """The derivative in each score; at a kink, the one met when moving in `direction`."""


class Wald(Protocol):
    """A covariance of `coef`, and the distribution of tests made from it."""

    @property
    def kind(self) -> str:
        """The kind of standard error in words, such as "HC1, clustered"; "model" is the plain kind."""

    @property
    def caveat(self) -> str:
        """Why its tests and intervals do not mean what they usually do; empty if they do."""

    @property
    def convention(self) -> str:
        """Whose small-sample corrections it has, "sandwich" or "fixest"; empty where there is no choice."""

    def otherwise(self) -> "Wald | None":
        """The same kind of covariance under the other convention, if there is one."""

    @property
    def df(self) -> float:
        """The degrees of freedom of t; infinite for z."""

    @property
    def covariance(self) -> Array:
        """(q, q)."""

    def variance(self, contrast: Array) -> float:
        """The variance of ``contrast @ coef``, which should not need all of `covariance`."""

    def variance_derivatives(self, contrast: Array) -> tuple[Array, Array]:
        """The partial derivatives of `variance`: in `coef` (q,), and in the case weights (n,)."""


class Cook(Protocol):
    def distance(self, shifts: Shifts) -> Array:
        """(k,) Cook's distance of each shift."""


class OneStep(Protocol):
    """Deletion by one scoring step from the fit."""

    def without(self, sets: Sequence[IntArray]) -> Shifts:
        """The step with each set's score and information taken out."""

    def distances(self) -> tuple[IntArray, Array]:
        """The status of every case's step, and its Cook's distance in closed form."""


class Likelihood(Protocol):
    def displacement(self, shifts: Shifts) -> Array:
        """(k,) twice the fall of the full-data (penalised) log-likelihood."""

    def curvature(self, slopes: Shifts) -> Array:
        """(k,) the second derivative of `displacement` along each slope."""


class SecondOrder(NamedTuple):
    """Some cases' losses to second order about a fit, in coordinates where its Hessian is the identity.

    Moving the fit by d adds ``slope t + curvature t^2 / 2`` to a case's loss, with ``t = z'd``, and moves the
    quantity of interest by ``direction @ d``. Prior weights are folded in, and case weights are not.
    """

    z: Array  # (m, p)
    slope: Array  # (m,)
    curvature: Array  # (m,)
    direction: Array  # (p,)


class Quadratic(Protocol):
    """The local model of a smooth loss, by which a search tries sets without refitting."""

    @property
    def exact(self) -> bool:
        """Whether it is the loss itself, for all the cases, as in least squares."""

    @property
    def can_whiten(self) -> bool:
        """Whether a factor of the Hessian is within reach. `leverages` and `expand` need one."""

    @property
    def most_cases(self) -> float:
        """About how many cases `expand` should be given, where its cost grows faster than their number."""

    def last_of_a_column(self, cases: IntArray, among: BoolArray) -> BoolArray:
        """Which of `cases`, deleted in this order, would empty one of some columns: a loss that is cheap to see."""

    def leverages(self) -> Array:
        """(n,) each case's share of the Hessian; 0 for inactive cases."""

    def expand(self, cases: IntArray, gradient: Array) -> SecondOrder:
        """The expansion of `cases`, deleted ones too, for the quantity ``gradient @ coef``."""


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The problem that a fit solves, and that every refit solves on the rows left. Proofs need nothing else.

    It minimises ``sum(prior_weights * case_weights * (y - offset - X @ coef - effects)**2) + sum(ridge * coef**2)``.
    Without a penalty, errors of the kind "model" must have the variance ``RSS / df``, where `Wald.df` is the sum of
    the case weights less a count of parameters. That count is at least the rank, and no deletion raises it. A refit
    may drop singletons, if each takes a parameter with it.
    """

    X: Matrix  # (n, q), a column for each of `Model.coef`, aliased or not, with nothing partialled out
    y: Array
    prior_weights: Array
    case_weights: Array
    absorbed: tuple[IntArray, ...] = ()  # for each factor whose effects are not in X, every case's level
    offset: Array | float = 0.0
    ridge: Array | float = 0.0


class Differentiable(Protocol):
    """A fit with a derivative in its case weights. This is all that a neural model offers."""

    @property
    def coef(self) -> Array:
        """(q,) the parameters of interest, never NaN. For a kernel model, the weights of its expansion."""

    @property
    def case_weights(self) -> Array:
        """(n,) the weights c: ones, except in a refit."""

    @property
    def active(self) -> BoolArray:
        """(n,) the cases whose case weight and prior weight are both positive."""

    def case_derivatives(self, gradient: Array, solver: Solver | None = None) -> Array:
        """(n,) the derivative of ``gradient @ coef`` in each c_i, from below; 0 for inactive cases."""


class Model(ABC):
    """A fit that can be made again. Subclass `numerics.refitting.BaseModel`, which derives the rest from `refit`."""

    coef: Array  # these three are as in `Differentiable`
    case_weights: Array
    active: BoolArray
    total_weights: Array  # each case's whole weight in the sum of `loss`, if there is one
    status: Status
    default_measure: str | None = None
    predictor: Predictor | None = None
    classes: IntArray | None = None  # (n,) each case's class from 0, where there is a score for each pair
    loss: CaseLoss | None = None
    wald: Wald | None = None
    cook: Cook | None = None
    one_step: OneStep | None = None
    likelihood: Likelihood | None = None
    quadratic: Quadratic | None = None
    least_squares: LeastSquares | None = None
    takes_weights = True  # whether `refit` takes weights other than 0 and 1
    refits_only = True  # whether deleting each case takes n refits, so that a search should do it only once
    one_step_is_exact = False  # whether `one_step` is true deletion, and so the default
    exact_cases: float = (
        np.inf
    )  # how many single deletions are within reach; `one_step` stands in for the rest

    @abstractmethod
    def refit(self, cases: IntArray, weights: Array) -> Self:
        """The fit with ``case_weights[cases] = weights``. One that does not exist has a status; no raise."""

    @abstractmethod
    def paths(self, count: int) -> Paths:
        """Prepare to follow about `count` paths; the best route can depend on how many."""

    @abstractmethod
    def case_derivatives(self, gradient: Array, solver: Solver | None = None) -> Array:
        """See `Differentiable`."""

    @abstractmethod
    def deletion_effects(self, gradient: Array) -> Array:
        """(n,) a good estimate of the change of ``gradient @ coef`` on deleting each case.

        Searches rank cases by it. NaN where the deletion is known to leave no fit; 0 for inactive cases.
        """

    def refit_each(self, changes: Sequence[tuple[IntArray, Array]]) -> list[Self]:
        return [self.refit(*change) for change in changes]

    @property
    def nobs(self) -> float:
        """The number of observations that the fit uses, case weights counting as frequencies."""
        return float(self.case_weights[self.active].sum())

    def leverages(self) -> Array | None:
        """(n,) the hat values, 0 for inactive cases; None if the model has none, or they are out of reach."""
        return None

    def complexity(self) -> float:
        """``sum_i (1 - d log|a_i| / d log c_i)`` from below, where ``a_i = -c_i loss_i'`` is the case's pull."""
        refuse("complexity()", "complexity")

    @property
    def largest_lam(self) -> float | None:
        """The least penalty beyond which the fit no longer changes; None if there is none."""
        return None

    @property
    def refit_cost(self) -> float:
        """Roughly how many elementary operations a warm refit and its `deletion_effects` take."""
        return 2e7  # a guess, at which a stage of a search makes 100 refits

    @property
    def undetermined(self) -> BoolArray:
        """(q,) the coefficients that this fit gives no value, whatever `coef` holds there."""
        return np.full(len(self.coef), self.status != Status.OK)

    def confounded(self, rows: Matrix) -> BoolArray:
        """(q,) the coefficients whose lack of a unique value leaves some of ``rows @ coef`` without one."""
        return self.undetermined & (np.asarray(abs(rows).sum(axis=0)) > 0)

    def determines(self, rows: Matrix) -> bool:
        """Whether each of ``rows @ coef`` is estimable, though other coefficients may be lost or separated."""
        return self.status in (Status.OK, *PARTIAL) and not self.confounded(rows).any()

    @property
    def determined_part(self) -> Self:
        """What diagnostics ask: for a `PARTIAL` fit, that of the cases and directions that are left, if any."""
        return self

    def require_optimum(self, what: str) -> None:
        if self.status != Status.OK:
            raise FitError(f"Cannot give {what}: the fit has the status {self.status.name.lower()!r}.")

    def coefficient_sizes(self) -> Array:
        """(q,) a typical size for each coefficient, which sets the steps of numerical derivatives."""
        return np.where(self.coef != 0, np.abs(self.coef), 1.0)

    def continued(self, target: Target, side: float) -> Target:
        """What a search should follow to take `target` past 0 to the sign `side`, where the two are equal.

        It differs only if the target can stay at 0 while the weights change, as a lasso's coefficients do.
        """
        return target

    def is_continuous(self, contrast: Array | None) -> bool:
        """Whether ``contrast @ coef``, or for None all of `coef`, is continuous in every case weight here."""
        return True

    def first_stage(self, column: int) -> "tuple[Model, Array] | None":
        """For an endogenous column: its regression on the instruments, and a contrast for each excluded one."""
        return None

    def warn_of_derivatives(self) -> None:  # noqa: B027
        """Warn if derivatives say little about this fit."""
