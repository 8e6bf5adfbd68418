"""The orders of magnitude in the theorems of Fisher et al., with every unknown constant set to 1."""

from math import log, sqrt
from typing import NamedTuple


class Cost(NamedTuple):
    """Per-case Hessian-vector products, without logarithmic factors."""

    computational: float  # to come within the tolerance of this sample's influence
    total: float  # of the population's, on a sample just large enough for that


class Theorems(NamedTuple):
    n: float
    p: int
    p_star: float
    mu_star: float
    delta: float  # the probability of failure

    @property
    def sample_size(self) -> float:
        """Both theorems need n to exceed a multiple of this."""
        return self.p / self.mu_star * log(1 / self.delta) + log(self.p / self.delta)

    @property
    def influence_error(self) -> float:
        """Theorem 1: ``|I_n(z) - I(z)|^2`` in the norm of H."""
        return self.p_star**2 / (self.mu_star * self.n) * log(self.p / self.delta) ** 3

    def subset_error(self, alpha: float) -> float:
        """Theorem 2: ``(I_alpha,n(h) - I_alpha(h))^2``."""
        return (
            self.p_star / ((1 - alpha) ** 2 * self.mu_star * self.n) * log(max(self.n, self.p) / self.delta)
        )

    def solver_costs(self, tol: float, *, kappa: float, kappa_case: float, noise: float) -> dict[str, Cost]:
        """`tol` is a squared error. The stochastic methods depend on the steepest case, through `kappa_case`."""
        cases = self.p_star**2 / tol
        sgd = noise / tol + kappa_case
        return {
            "cg": Cost(self.n * sqrt(kappa), kappa**1.5 * cases),
            "sgd": Cost(sgd, sgd),
            "svrg": Cost(self.n + kappa_case, kappa_case * (1 + cases)),
            "accelerated_svrg": Cost(self.n + sqrt(self.n * kappa_case), kappa_case * (sqrt(cases) + cases)),
        }
