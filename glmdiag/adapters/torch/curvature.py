"""A network's mean curvature, as an operator for the solvers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from glmdiag._memory import require_memory
from glmdiag._typing import Array, IntArray
from glmdiag._work import Progress
from glmdiag.adapters.torch.calculus import add_to, hessian_product
from glmdiag.adapters.torch.gauss_newton import GaussNewton
from glmdiag.adapters.torch.network import Network


class Curvature:
    """``mean_i H_i + lam/n P + damping I``, where P picks the penalised parameters."""

    def __init__(
        self, network: Network, gauss_newton: GaussNewton | None, lam: float, damping: float
    ) -> None:
        self.n, self.dim, self.rounding = len(network.kept), network.parameters.dim, network.rounding
        self._network, self._gauss_newton, self._damping = network, gauss_newton, damping
        self._ridge = lam / self.n * network.parameters.penalty_mask() + damping
        self._least = np.inf  # the least curvature along any vector so far
        self.bar: Progress | None = None

    def product(self, v: Array) -> Array:
        image = self.batch_product(v, np.arange(self.n))
        if square := v @ v:
            self._least = min(self._least, v @ image / square)
        return image

    def batch_product(self, v: Array, cases: IntArray) -> Array:
        network = self._network
        move, total = network.parameters.split(v), network.parameters.zeros()
        with network.in_use():
            for batch in network.cases.batches(network.kept[cases]):
                add_to(total, self._summed_product(batch, move))
                if self.bar is not None:
                    self.bar.advance(len(batch))
        return network.parameters.flatten(total) / len(cases) + self._ridge * v

    def _summed_product(self, batch: IntArray, move: Sequence[Tensor]) -> list[Tensor]:
        if self._gauss_newton is not None:
            return self._gauss_newton.product(batch, move)
        return hessian_product(self._network.losses(batch), self._network.parameters.tensors, move)

    def formed(self) -> "Formed":
        """The same matrix, written out, for when there are more systems to solve than it has rows."""
        require_memory(self.dim**2, f"A {self.dim:,} by {self.dim:,} Hessian", 'Use solver="cg".')
        matrix = np.array([self.product(np.eye(1, self.dim, j)[0]) for j in range(self.dim)])
        return Formed((matrix + matrix.T) / 2, self.n, self.dim, self.rounding)

    def advice(self) -> str:
        """What to set once a solver has found that the matrix is not positive definite."""
        damping = f"damping={10 * self._damping or 0.01:g}"
        if self._gauss_newton is not None:
            return (
                f"The Gauss-Newton matrix is not positive definite, so influence is not defined. Pass {damping} or "
                "more to gd.from_torch, and check that the loss is convex in the output."
            )
        found, more = "", "or more"
        if self._least < 0:
            found = f" (its curvature is {self._least:.2g} in one direction)"
            damping = f"damping= above {self._damping - self._least:.2g}"
            more = "(perhaps far above)"
        return (
            f"The Hessian is not positive definite{found}, as is usual for a network, so influence is not defined. "
            f'Pass curvature="gauss_newton" and a small damping=, such as 0.01, to gd.from_torch; or keep the Hessian, '
            f"with {damping} {more}."
        )


@dataclass(frozen=True, eq=False)
class Formed:
    """A curvature matrix in memory. It has no per-case products, so it does not suit stochastic solvers."""

    matrix: Array
    n: int
    dim: int
    rounding: float

    def product(self, v: Array) -> Array:
        return self.matrix @ v

    def batch_product(self, v: Array, cases: IntArray) -> Array:
        return self.product(v)
