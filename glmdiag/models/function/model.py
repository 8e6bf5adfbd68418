"""The `protocol.Model` of a function: it only refits, and remembers what each refit gave."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.jackknife import Jackknife
from glmdiag.errors import warn
from glmdiag.models.function.estimator import Estimator
from glmdiag.models.function.output import Output
from glmdiag.numerics.refitting import BaseModel, RefitPaths
from glmdiag.numerics.sandwich import count_clusters, variance_of
from glmdiag.protocol import Shifts, Status, Wald, required
from glmdiag.report.numbers import count_of

Change = tuple[IntArray, Array]  # the cases whose weight is not 1, in order, and their weights

_TELLING = 5  # so many refits that all change nothing are worth a warning


class Resampling(NamedTuple):
    """The units of a jackknife covariance: rows, or clusters."""

    cluster: IntArray | None = None
    cluster_name: str | None = None

    def keeping(self, keep: BoolArray) -> "Resampling":
        return self if self.cluster is None else self._replace(cluster=self.cluster[keep])

    def counts(self, active: BoolArray) -> list[int]:
        return [] if self.cluster is None else count_clusters(self.cluster[active])


@dataclass(frozen=True, eq=False)
class Refitter:
    """What all the refits of one fit share."""

    estimator: Estimator
    first: Output
    work: Work
    jackknife: Resampling | None = None
    known: dict[bytes, Output] = field(default_factory=dict)
    reported: set[str] = field(default_factory=set)

    def outputs(self, changes: Sequence[Change]) -> list[Output]:
        keys = [cases.tobytes() + weights.tobytes() for cases, weights in changes]
        new = {key: change for key, change in zip(keys, changes, strict=True) if key not in self.known}
        made = self.work.in_processes(self.estimator.refit, list(new.values()), count_of(len(new), "refit"))
        self.known.update(zip(new, (output.like(self.first) for output in made), strict=True))
        self._report(made)
        return [self.known[key] for key in keys]

    def _report(self, made: list[Output]) -> None:
        """Each kind of trouble is told once."""
        messages = {}
        for output in reversed(made):
            if output.complaint:
                kind, text = output.complaint
                what = (
                    "raised, and so has the status 'failed':"
                    if output.status == Status.FAILED
                    else "warned of"
                )
                messages[kind] = f"At least one refit {what} {kind}: {text}"
        if len(made) >= _TELLING and all(np.array_equal(each.values, self.first.values) for each in made):
            messages["constant"] = (
                f"All {len(made):,} refits gave the first fit's estimates. Check that {self.estimator.name} uses "
                "the rows, and any weights, that it is given."
            )
        for kind in messages.keys() - self.reported:
            self.reported.add(kind)
            warn(messages[kind])


class FunctionModel(BaseModel):
    def __init__(self, refitter: Refitter, change: Change, output: Output) -> None:
        # The weights are kept as a change, since there are n of these models at a time.
        self.refitter, self.change, self.output = refitter, change, output
        self.coef, self.status = np.nan_to_num(output.values), output.status
        self.takes_weights = refitter.estimator.takes_weights
        self.given = (
            None if output.covariance is None else GivenCovariance(self, output.covariance, output.df)
        )
        if self.given or refitter.jackknife is not None:
            self.cook, self.default_measure = CovarianceMetric(self), "cook"

    @cached_property
    def wald(self) -> Wald | None:  # type: ignore[override]
        """The jackknife has z where the estimator's own tests do, and otherwise t."""
        if (units := self.refitter.jackknife) is None:
            return self.given
        df = self.given.df if self.given else self.nobs - 1
        if units.cluster is not None and df != np.inf:
            df = min(units.counts(self.active)) - 1
        return Jackknife(self, units.cluster, df)

    @cached_property
    def case_weights(self) -> Array:  # type: ignore[override]
        weights = np.ones(len(self.refitter.estimator.frame))
        weights[self.change[0]] = self.change[1]
        return weights

    @cached_property
    def active(self) -> BoolArray:  # type: ignore[override]
        return self.case_weights > 0

    @property
    def nobs(self) -> float:
        """Less any rows that the estimator itself leaves out, as for a missing value."""
        return super().nobs - float(np.fmax(np.count_nonzero(self.active) - self.output.nobs, 0))

    @property
    def undetermined(self) -> BoolArray:
        return np.isnan(self.output.values)

    def using(self, work: Work) -> Self:
        return type(self)(replace(self.refitter, work=work), self.change, self.output)

    def refit(self, cases: IntArray, weights: Array) -> Self:
        return self.refit_each([(cases, weights)])[0]

    def refit_each(self, changes: Sequence[Change]) -> list[Self]:
        whole = []
        for cases, weights in changes:
            case_weights = self.case_weights.copy()
            case_weights[cases] = weights
            whole.append(change_of(case_weights))
        outputs = self.refitter.outputs(whole)
        return [type(self)(self.refitter, *each) for each in zip(whole, outputs, strict=True)]

    def paths(self, count: int) -> RefitPaths:
        return RefitPaths(self, max(count, len(self.active)))  # one batch, and so one progress bar

    def coefficient_sizes(self) -> Array:
        sizes = super().coefficient_sizes()
        return sizes if self.given is None else np.fmax(sizes, np.sqrt(self.given.covariance.diagonal()))


def change_of(case_weights: Array) -> Change:
    cases = np.flatnonzero(case_weights != 1)
    return cases, case_weights[cases]


@dataclass(frozen=True, eq=False)
class GivenCovariance:
    """The `Wald` of an estimator's own covariance."""

    model: FunctionModel
    covariance: Array
    df: float
    kind = "the estimator's"
    caveat = convention = ""

    def otherwise(self) -> None:
        return None

    def variance(self, contrast: Array) -> float:
        return variance_of(self.covariance, contrast)

    def variance_derivatives(self, contrast: Array) -> tuple[Array, Array]:
        """The whole derivative is put down to the weights: differences cannot tell the two parts apart."""
        return np.zeros(len(contrast)), RefitPaths(self.model).slopes_of(
            lambda fit: fit.wald.variance(contrast)
        )


@dataclass(frozen=True, eq=False)
class CovarianceMetric:
    """The `Cook` of the estimator's own covariance or, if it has none, of the jackknife's."""

    model: FunctionModel

    def distance(self, shifts: Shifts) -> Array:
        used, whitening = self._metric
        return np.square(shifts.coef()[:, used] @ whitening).sum(axis=1) / (whitening.shape[1] or np.nan)

    @cached_property
    def _metric(self) -> tuple[IntArray, Array]:
        """The estimates that have a variance, and a root of the pseudo-inverse of their covariance."""
        covariance = required(self.model.given or self.model.wald, "Cook's distance", "cook").covariance
        used = np.flatnonzero((covariance.diagonal() > 0) & ~self.model.undetermined)
        errors = np.sqrt(covariance.diagonal()[used])
        values, vectors = np.linalg.eigh(covariance[np.ix_(used, used)] / errors / errors[:, None])
        kept = values > 1e-14 * len(values)
        return used, vectors[:, kept] / np.sqrt(values[kept]) / errors[:, None]
