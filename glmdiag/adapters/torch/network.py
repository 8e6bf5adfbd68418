"""A module, its loss and its training cases: losses, gradients, and checks that they can be trusted."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from glmdiag._checks import listing
from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.adapters.torch import calculus
from glmdiag.adapters.torch.cases import Cases
from glmdiag.adapters.torch.differences import require_true_curvature
from glmdiag.adapters.torch.module_state import borrowed, moved
from glmdiag.adapters.torch.parameters import Parameters, as_array
from glmdiag.errors import DataError, GlmdiagError

_SPOT_CHECKS = 3


class Network:
    """The losses of the cases at `kept`, as functions of the chosen parameters.

    Making one takes a pass over the data. It records every loss, and each later evaluation is compared with
    that record, which exposes random losses, losses that depend on the batch, and later edits.
    """

    def __init__(self, module: Any, parameters: Parameters, cases: Cases, kept: IntArray, work: Work) -> None:
        self.module, self.parameters, self.cases, self.kept = module, parameters, cases, kept
        self.rounding = parameters.rounding
        self.recorded = np.zeros(len(cases))
        with self.in_use():
            self.total_gradient, self.gradient_noise = self._survey(work)
            self._typical_loss = float(np.abs(self.recorded[kept]).mean())
            for case in self.worst_cases():
                loss = self.losses(case)
                calculus.require_second_derivatives(loss, parameters.tensors, self.tolerance)

    @property
    def tolerance(self) -> float:
        """A relative difference that rounding does not explain, even in a deep network."""
        return self.rounding ** (1 / 3)

    def worst_cases(self) -> IntArray:
        """A few batches of one, for spot checks. Their large losses keep gradients clear of rounding."""
        return self.kept[np.argsort(-self.recorded[self.kept])[:_SPOT_CHECKS], None]

    def varied_cases(self) -> IntArray:
        """A few batches of one, from the largest loss to a small one. A robust loss is straight at the top."""
        _, by_loss = np.unique(self.recorded[self.kept], return_index=True)
        places = np.linspace(0.1, 1, _SPOT_CHECKS) * (len(by_loss) - 1)
        return self.kept[np.unique(by_loss[places.astype(int)]), None]

    def require_true_hessian(self) -> None:
        """Check the second derivatives in the parameters, on a few cases."""
        with self.in_use():
            for case in self.varied_cases():
                at = partial(self._gradient_at, case)
                require_true_curvature(self.losses(case), self.parameters.tensors, at, self.rounding)

    def _gradient_at(self, batch: IntArray, values: Sequence[Tensor]) -> list[Tensor]:
        with moved(self.parameters.tensors, values):
            return calculus.gradient(self.cases.losses(self.module, batch), self.parameters.tensors)

    def require_unchanged(self) -> None:
        if self.parameters.have_moved:
            raise GlmdiagError("The module has changed since gd.from_torch saw it. Call gd.from_torch again.")

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """The context for every use of the module."""
        self.require_unchanged()
        with borrowed(self.module, self.parameters.tensors):
            yield

    def losses(self, batch: IntArray) -> Tensor:
        """One batch's losses, while the module is `in_use`."""
        losses = self.cases.losses(self.module, batch)
        now, then = as_array(losses), self.recorded[batch]
        same = np.abs(now - then) <= self.tolerance * (np.abs(then) + self._typical_loss) + self.rounding
        if not same.all():
            j = np.argmin(same)
            raise DataError(
                f"The loss of the case at position {batch[j]} was {then[j]:.6g} and is now {now[j]:.6g}. It must not "
                "be random (augmentation, dropout that ignores eval mode) or depend on the rest of its batch (unmasked "
                "padding, batch statistics). If the module or the data were edited, call gd.from_torch again."
            )
        return losses

    def gradient(self, positions: IntArray) -> Array:
        """The gradient of the summed loss of some cases."""
        total = self.parameters.zeros()
        with self.in_use():
            for batch in self.cases.batches(positions):
                calculus.add_to(total, calculus.gradient(self.losses(batch), self.parameters.tensors))
        return self.parameters.flatten(total)

    def slopes(self, direction: Array) -> Array:
        """``grad loss_i @ direction`` for every case, without any case's gradient; 0 for those not kept."""
        slopes, move = np.zeros(len(self.cases)), self.parameters.split(direction)
        with self.in_use():
            for batch in self.cases.batches(self.kept):
                (along,) = calculus.push_forward([self.losses(batch)], self.parameters.tensors, move)
                slopes[batch] = as_array(along)
        return slopes

    def _survey(self, work: Work) -> tuple[Array, float]:
        """Record the losses; return the summed gradient and an estimate of ``sqrt(sum |grad loss_i|^2)``."""
        tensors, total, squares = self.parameters.tensors, self.parameters.zeros(), 0.0
        rng = np.random.default_rng(0)
        with work.bar("Losses", len(self.kept)) as bar:
            for batch in self.cases.batches(self.kept):
                losses = self.cases.losses(self.module, batch)
                self._record(batch, losses)
                calculus.add_to(total, calculus.gradient(losses, tensors))
                # Under random weights the cross terms of the squared length have mean zero.
                mixed = calculus.pull_back(
                    [losses], [losses.new_tensor(rng.normal(size=len(batch)))], tensors
                )
                squares += calculus.dot(mixed, mixed)
                bar.advance(len(batch))
        if not np.isfinite(squares):
            raise DataError(
                "The gradient of the loss is NaN or infinite. Look for a root or a logarithm taken at 0."
            )
        return self.parameters.flatten(total), float(np.sqrt(squares))

    def _record(self, batch: IntArray, losses: Tensor) -> None:
        self.recorded[batch] = as_array(losses)
        self.rounding = max(self.rounding, float(np.finfo(f"f{losses.element_size()}").eps))
        if len(broken := batch[~np.isfinite(self.recorded[batch])]):
            raise DataError(
                f"loss is NaN or infinite for the cases at positions {listing(broken)}. Mend or drop them."
            )
        if not losses.requires_grad:
            raise DataError(
                f"loss does not depend on the parameters {listing(self.parameters.names)}. It must use the module "
                "that it is given, without detach() or torch.no_grad()."
            )
