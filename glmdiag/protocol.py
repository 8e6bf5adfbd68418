"""What a model offers to the diagnostics.

A fitted model is a function of its case weights c. It minimises ``sum_i c_i loss_i(b) + lam/2 |b|^2``,
and each protocol below is one way to question that function:

=================  ================================================
`Differentiable`   its derivative at the current weights
`Model.refit`      its value at any other weights
`Paths`            one case's weight sliding to 0; deletions
`PiecewisePaths`   the same, where every path is piecewise linear
`Curved`           a quadratic model of it, for searching among sets
=================  ================================================

Cases are positions 0..n-1. `omega` multiplies one case's current weight: 1 is the fit, 0 is deletion.
A case of weight zero keeps its position and has no influence.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol, Self, runtime_checkable

from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.solvers.operator import Solver


class Status(IntEnum):
    """Whether a fit exists, and if not, why. Users see the names in lower case."""

    OK = 0
    RANK_LOST = 1
    SEPARATED = 2
    NOT_CONVERGED = 3
    CLASS_LOST = 4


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
        """(k,) mean, over the active cases, of the squared change of the score."""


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


class Differentiable(Protocol):
    """A fit with a derivative in its case weights. This is all that a neural model offers."""

    @property
    def coef(self) -> Array:
        """(q,) the coefficients, never NaN. For a kernel model, the weights of its expansion."""

    @property
    def case_weights(self) -> Array:
        """(n,) the weights c: ones, except in a refit."""

    @property
    def active(self) -> BoolArray:
        """(n,) the cases whose case weight and prior weight are both positive."""

    def case_derivatives(self, gradient: Array, solver: Solver | None = None) -> Array:
        """(n,) the derivative of ``gradient @ coef`` in each c_i, from below; 0 for inactive cases."""


@runtime_checkable
class Model(Differentiable, Protocol):
    """A fit in memory whose score is linear in `coef`."""

    @property
    def status(self) -> Status:
        """Whether this fit exists."""

    @property
    def y(self) -> Array:
        """(n,) the response, as `loss` takes it."""

    @property
    def scores(self) -> Array:
        """(n,) the linear predictor or decision value, inactive cases included."""

    @property
    def signs(self) -> Array | None:
        """(n,) the classes as -1 and +1 where the model is a binary classifier, otherwise None."""

    @property
    def threshold(self) -> float:
        """The score above which the predicted class is +1. It includes a tolerance for ties."""

    def features(self, X: Matrix) -> Matrix:
        """Rows F for rows X of the model matrix, such that their scores are ``F @ coef`` plus any offset."""

    def loss(self, scores: Array, y: Array) -> Array:
        """The model's own loss without weights, elementwise and broadcasting."""

    def loss_slope(self, scores: Array, y: Array, direction: Array | None = None) -> Array:
        """The derivative of `loss` in the score; at a kink, the one met when moving in `direction`."""

    def refit(self, cases: IntArray, weights: Array) -> Self:
        """The fit with ``case_weights[cases] = weights``. One that does not exist has a status; no raise."""

    def paths(self, count: int) -> Paths:
        """Prepare to follow about `count` paths; the best route can depend on how many."""

    def deletion_effects(self, gradient: Array) -> Array:
        """(n,) a good, cheap estimate of the change of ``gradient @ coef`` on deleting each case.

        Searches rank cases by it. NaN where the deletion is known to leave no fit; 0 for inactive cases.
        """


@runtime_checkable
class Likelihood(Protocol):
    """A model with a likelihood, which gives it scoring steps, Cook's metric and standard errors."""

    def one_step(self, sets: Sequence[IntArray]) -> Shifts:
        """One scoring step from the fit, with each set's score and information taken out."""

    def cook_distance(self, shifts: Shifts) -> Array:
        """(k,) ``d' X'WX d / (p phi)`` for each shift d."""

    def displacement(self, shifts: Shifts) -> Array:
        """(k,) twice the fall of the full-data (penalised) log-likelihood."""

    def displacement_curvature(self, slopes: Shifts) -> Array:
        """(k,) the second derivative of `displacement` along each slope."""

    def variance(self, contrast: Array) -> float:
        """The variance of ``contrast @ coef``, by the fit's own kind of covariance."""

    def variance_derivatives(self, contrast: Array) -> tuple[Array, Array]:
        """The partial derivatives of `variance`: in `coef` (q,), and in the case weights (n,)."""


class Quadratic(NamedTuple):
    """Some cases' losses to second order about a fit, in coordinates where its Hessian is the identity.

    Moving the fit by d adds ``slope t + curvature t^2 / 2`` to a case's loss, with ``t = z'd``, and moves the
    quantity of interest by ``direction @ d``. Prior weights are folded in, and case weights are not.
    """

    z: Array  # (m, p)
    slope: Array  # (m,)
    curvature: Array  # (m,)
    direction: Array  # (p,)


@runtime_checkable
class Curved(Protocol):
    """A model with a smooth loss, so that a search can try sets by low-rank updates and refit only the best."""

    @property
    def refit_cost(self) -> float:
        """Roughly how many elementary operations a warm refit and its `deletion_effects` take."""

    @property
    def can_whiten(self) -> bool:
        """Whether a factor of the Hessian is within reach. `leverages` and `quadratic` need one."""

    @property
    def is_quadratic(self) -> bool:
        """Whether `quadratic` is the loss itself, as in least squares."""

    def last_of_a_column(self, cases: IntArray) -> BoolArray:
        """Which of `cases`, deleted in this order, would empty a column: a loss of rank that is cheap to see."""

    def leverages(self) -> Array:
        """(n,) each case's share of the Hessian; 0 for inactive cases."""

    def quadratic(self, cases: IntArray, gradient: Array) -> Quadratic:
        """The expansion of `cases`, deleted ones too, for the quantity ``gradient @ coef``."""
