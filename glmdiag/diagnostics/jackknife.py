"""The exact jackknife covariance of any model, by rows or by clusters."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.batches import Answers, members_of, per_case
from glmdiag.diagnostics.deletion import coef_of, delete_sets
from glmdiag.errors import UnsupportedError, warn
from glmdiag.numerics.sandwich import SIGNS, clusterings, count_clusters, kind_in_words, ways_of
from glmdiag.protocol import PARTIAL, Model, Paths, Status, Wald

_SERIAL = Work(1, False)
_EXISTING = (Status.OK, *PARTIAL)


@dataclass(frozen=True, eq=False)
class Jackknife:
    """A `protocol.Wald`: ``(G - 1)/G sum_g d_g d_g'``, with d_g the change on deleting unit g.

    Two-way clusters add such a term for each way, and subtract one for their cells. Without clusters, a row of
    case weight c stands for c units. A coefficient that some deletion loses has no variance.
    """

    model: Model  # whose own `wald` is not used
    cluster: IntArray | None
    df: float
    caveat: str = ""
    guide: Wald | None = None  # see `diagnostics.wald.guiding_derivatives`
    convention = ""

    @property
    def kind(self) -> str:
        return kind_in_words("jackknife", ways_of(self.cluster))

    def otherwise(self) -> None:
        return None

    @cached_property
    def _terms(self) -> list[tuple[float, Array]]:
        """The multiplier and the changes for each clustering. Separated cases count, but change nothing."""
        whole, model = self.model, self.model.determined_part
        cases = np.flatnonzero(model.active)
        if model.status not in (_EXISTING if model.refits_only else (Status.OK,)) or not len(cases):
            return [(np.nan, np.zeros((1, len(model.coef))))]
        if self.cluster is None:
            counts = model.case_weights[cases]
            ask = partial(_without_one_copy, model.case_weights)
            changes = _existing(per_case(model.paths(len(cases)), cases, ask, _SERIAL, "Jackknife"))
            # Less than a whole copy can only be deleted as it is, and its change is scaled up to that of one.
            return [(_share(whole.nobs), changes * (np.sqrt(counts) / np.minimum(counts, 1))[:, None])]
        terms, sizes = [], count_clusters(self.cluster[whole.active])
        for sign, size, keys in zip(SIGNS, sizes, clusterings(self.cluster[cases]), strict=False):
            distinct, codes = np.unique(keys, return_inverse=True)
            sets = [cases[members] for members in members_of(codes, len(distinct))]
            terms.append((sign * _share(size), _existing(delete_sets(model, sets, [coef_of], _SERIAL))))
        return terms

    @cached_property
    def covariance(self) -> Array:
        return self._covariance()

    def _covariance(self) -> Array:
        covariance = np.sum(
            [multiplier * (changes.T @ changes) for multiplier, changes in self._terms], axis=0
        )
        missing = np.isnan(covariance.diagonal()) & ~self.model.undetermined
        if missing.any() and self.model.status in _EXISTING:
            warn(
                f"cov='jackknife' does not exist for {missing.sum():,} of the coefficients, because they have no "
                f"estimate without some {'case' if self.cluster is None else 'cluster'}, such as one with a dummy "
                "of its own. Their standard errors are NaN, and any others are unaffected. leave_out() names it."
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
            "cov='jackknife' has no derivative in the case weights here. Use leave_out() or robustness(), or fit "
            "with another cov."
        )


def _share(count: float) -> float:
    return (count - 1) / count if count > 1 else np.nan


def _without_one_copy(case_weights: Array, paths: Paths, cases: IntArray) -> Answers:
    shifts = paths.at(cases, np.maximum(1 - 1 / case_weights[cases], 0.0))
    return shifts.status, shifts.coef()


def _existing(answers: Answers) -> Array:
    status, changes = answers
    return np.where(np.isin(status, _EXISTING)[:, None], changes, np.nan)
