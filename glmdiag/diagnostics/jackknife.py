"""The exact jackknife covariance of any model, by rows or by clusters."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.batches import Answers, members_of, per_case
from glmdiag.diagnostics.deletion import coef_of, delete_sets
from glmdiag.errors import UnsupportedError, warn
from glmdiag.numerics.sandwich import SIGNS, clusterings
from glmdiag.protocol import PARTIAL, Model, Paths, Status

_SERIAL = Work(1, False)


@dataclass(frozen=True, eq=False)
class Jackknife:
    """A `protocol.Wald`: ``(G - 1)/G sum_g d_g d_g'``, with d_g the change on deleting unit g.

    A row of case weight c stands for c units. A coefficient that some deletion loses has no variance.
    """

    model: Model  # whose own `wald` is not used
    cluster: IntArray | None
    df: float
    caveat: str = ""

    @property
    def kind(self) -> str:
        return "jackknife" + ", clustered" * (self.cluster is not None)

    @cached_property
    def _terms(self) -> list[tuple[float, Array]]:
        """The multiplier and the changes for each clustering."""
        model = self.model.determined_part
        cases = np.flatnonzero(model.active)
        if model.status != Status.OK:
            return [(np.nan, np.zeros((1, len(model.coef))))]
        if self.cluster is None:
            counts = model.case_weights[cases]
            ask = partial(_without_one_copy, model.case_weights)
            changes = _existing(per_case(model.paths(len(cases)), cases, ask, _SERIAL, "Jackknife"))
            return [(_share(counts.sum()), changes * np.sqrt(counts)[:, None])]
        terms = []
        for sign, keys in zip(SIGNS, clusterings(self.cluster[cases]), strict=False):
            distinct, codes = np.unique(keys, return_inverse=True)
            sets = [cases[members] for members in members_of(codes, len(distinct))]
            terms.append((sign * _share(len(sets)), _existing(delete_sets(model, sets, [coef_of], _SERIAL))))
        return terms

    @cached_property
    def covariance(self) -> Array:
        covariance = np.sum([multiplier * changes.T @ changes for multiplier, changes in self._terms], axis=0)
        if np.isnan(covariance.diagonal()[~self.model.undetermined]).all():
            warn(
                "The jackknife covariance does not exist here, because deleting some case or cluster leaves no "
                "estimate. Standard errors are NaN; use cov='HC1'."
            )
        return covariance

    def variance(self, contrast: Array) -> float:
        used = np.flatnonzero(contrast)
        return float(
            sum(
                multiplier * np.square(changes[:, used] @ contrast[used]).sum()
                for multiplier, changes in self._terms
            )
        )

    def variance_derivatives(self, contrast: Array) -> tuple[Array, Array]:
        raise UnsupportedError(
            "cov='jackknife' has no derivative in the case weights here. Fit with cov='HC1'."
        )


def _share(count: float) -> float:
    return (count - 1) / count if count > 1 else np.nan


def _without_one_copy(case_weights: Array, paths: Paths, cases: IntArray) -> Answers:
    shifts = paths.at(cases, np.maximum(1 - 1 / case_weights[cases], 0.0))
    return shifts.status, shifts.coef()


def _existing(answers: Answers) -> Array:
    status, changes = answers
    return np.where(np.isin(status, (Status.OK, *PARTIAL))[:, None], changes, np.nan)
