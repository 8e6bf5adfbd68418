"""A fit taken as the population: the constants in the theorems of Fisher et al., and fits to samples of it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from glmdiag._typing import Array, IntArray, Matrix
from glmdiag.models.glm.core.cases import FittedCases
from glmdiag.models.glm.core.families import NegativeBinomial
from glmdiag.models.glm.core.losses import Loss
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.core.new_points import influence_at
from glmdiag.numerics.rows import Block, gram


class Constants(NamedTuple):
    """H is the observed mean Hessian and G the mean of ``g_i g_i'``, on the columns as they stand."""

    n: float
    p: int
    p_star: float  # trace(H^-1 G)
    mu_star: float  # H's smallest eigenvalue
    kappa: float  # H's largest, over mu_star
    kappa_case: float  # the largest curvature of one case, over mu_star
    sgd_noise: float  # the mean of |(H_i - H) I_j|^2 in the norm of H^-1, over all cases i and j
    largest_gradient: float  # the largest g_i' H^-1 g_i; their mean is p_star
    largest_hessian: float  # the largest |H^-1/2 H_i H^-1/2|, without the penalty; their mean is about p


def is_self_concordant(loss: Loss) -> bool:
    """Whether the third derivative in the linear predictor is nowhere larger than the second."""
    # Under the log link a negative binomial's curvature is a multiple of the logistic one.
    logistic_like = isinstance(loss.family, NegativeBinomial) and loss.link.name == "log"
    return loss.quadratic or loss.concordant or logistic_like


def measure_constants(model: GlmModel) -> Constants:
    """It forms several p-by-p matrices."""
    fit, block, n = model.inference, model.cases.block, model.inference.nobs
    share, inverse = block.count / n, n * fit.observed.inverse
    slope, curvature = (block.weighted(each, block.prior * model.active) for each in model.cases.terms[1:])
    leverage = n * model.cases.observed_leverage  # x' H^-1 x
    gradients = slope**2 * leverage

    # The penalty is the same in every H_i, so it cancels from H_i - H.
    spread = inverse @ gram(block.X, share * slope**2) @ inverse  # the mean of I_j I_j'
    common = gram(block.X, share * curvature)
    second_moment = np.sum(gram(block.X, share * curvature**2 * leverage) * spread)
    noise = second_moment - np.sum(common @ inverse @ common * spread)

    smallest, largest = _extreme_eigenvalues(model)
    steepest = np.max(np.abs(curvature) * _squared_lengths(model)) + fit.problem.ridge.max() / n
    return Constants(
        n=n,
        p=block.width,
        p_star=float(share @ gradients),
        mu_star=smallest,
        kappa=largest / smallest,
        kappa_case=float(steepest / smallest),
        sgd_noise=max(float(noise), 0.0),
        largest_gradient=float(gradients.max()),
        largest_hessian=float(np.max(np.abs(curvature) * leverage)),
    )


def _extreme_eigenvalues(model: GlmModel) -> tuple[float, float]:
    """The smallest comes from the inverse: in H itself it would drown in the rounding of the largest."""
    fit = model.inference
    columns, whitening = fit.coordinates.columns, fit.coordinates.whitening
    root = fit.observed.whitening if whitening is None else whitening @ fit.observed.whitening
    hessian = gram(model.cases.data.X, model.cases.data.weighted(model.cases.terms.curvature)) + np.diag(
        fit.problem.ridge
    )
    hessian = hessian[np.ix_(columns, columns)]
    return 1 / _largest_eigenvalue(root @ root.T) / fit.nobs, _largest_eigenvalue(hessian) / fit.nobs


def _largest_eigenvalue(matrix: Array) -> float:
    return float(linalg.eigvalsh(matrix, subset_by_index=[len(matrix) - 1] * 2)[0])


def _squared_lengths(model: GlmModel) -> Array:
    X: Matrix = model.cases.data.X
    return (X * X) @ np.isin(np.arange(X.shape[1]), model.inference.coordinates.columns).astype(float)


@dataclass(frozen=True, eq=False)
class Population:
    """A fit, with its influence function at some of its rows."""

    model: GlmModel
    points: Block
    shares: Array  # of the population, for each point
    influence: Array

    @classmethod
    def of(cls, model: GlmModel, cases: IntArray, shares: Array) -> Self:
        points = model.cases.data[cases]
        return cls(model, points, shares, influence_at(model.inference, points))

    def sample(self, cases: IntArray, shares: Array) -> GlmModel:
        """The fit to `cases`. Their weights sum to the population's, so the penalty per case stays the same."""
        fit = self.model.inference
        data = replace(self.model.cases.data[cases], case=shares * fit.nobs)
        return self.model.of(FittedCases(fit.at(replace(fit.problem, rows=data), fit.estimate), data))

    def influence_error(self, sample: GlmModel) -> float:
        """The mean over the points of ``|I_n(z) - I(z)|^2``, in the norm of the population's H."""
        fit = self.model.inference
        difference = fit.coordinates.from_coef(
            (influence_at(sample.inference, self.points) - self.influence).T
        )
        return float(np.square(fit.observed.factor.lower.T @ difference).sum(axis=0) @ self.shares / fit.nobs)
