"""An SVM of several classes: a two-class machine for each pair, all on one scaling and one kernel matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse

from glmdiag._checks import number
from glmdiag._memory import require_memory
from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag._work import Work
from glmdiag.diagnostics.along_paths import EffectsAlongPaths
from glmdiag.errors import FitError
from glmdiag.models.svm.core.joint_path import JointPath
from glmdiag.models.svm.core.joint_paths import JointPaths
from glmdiag.models.svm.core.machines import Machines
from glmdiag.models.svm.core.model import Hinge, SvmModel
from glmdiag.numerics.active_set.data import SomeCases, TrainingData, scaling
from glmdiag.numerics.active_set.hinges import Hinges
from glmdiag.numerics.active_set.kernels import Kernel
from glmdiag.numerics.active_set.model import (
    ESTIMATE_KEYS,
    KERNEL_KEYS,
    Estimate,
    Part,
    check_weights,
    checked_arrays,
    warn_of_derivatives,
)
from glmdiag.numerics.classifier import SummedOverRivals, pairs_of
from glmdiag.protocol import Status


def fit_one_against_one(
    X: Array,
    classes: IntArray,
    weights: Array,
    *,
    kernel: Kernel,
    lam: float,
    standardise: BoolArray,
    work: Work,
) -> "OneAgainstOne":
    """As `fit_svm`, for classes numbered from 0. The scaling is learnt from all of them together."""
    X, y, weights = checked_arrays(X, classes * 1.0, weights)
    units = scaling(X, weights > 0, np.asarray(standardise, bool), kernel)
    data = TrainingData(X, Hinges.of_classes(y), kernel, *units, replace(work, progress=False))
    return OneAgainstOne.fit(data, weights, np.ones(len(y)), number("lam", lam, 0.0, strict=True), work)


def _data_by_pair(data: TrainingData) -> list[tuple[IntArray, SomeCases]]:
    classes = data.hinges.response.astype(np.intp)
    pairs, sizes = pairs_of(classes.max() + 1), np.bincount(classes)
    members = (sizes[pairs.earlier] + sizes[pairs.later]).astype(float)
    own = 4.0 * members.sum() * data.X.shape[1]
    kernels = 0.0 if data.linear else len(data.first) ** 2 + 2 * members @ members
    require_memory(
        own + kernels + 3.0 * len(classes) * len(members),
        f"An SVM for each of {len(members):,} pairs of classes, on {len(classes):,} rows,",
        "Merge rare classes, or fit a sample of the rows"
        + ', or use kernel="linear"' * (not data.linear)
        + ".",
    )
    cases = [
        np.flatnonzero((classes == a) | (classes == b))
        for a, b in zip(pairs.earlier, pairs.later, strict=True)
    ]
    return [
        (own, SomeCases(data, own, Hinges.of_classes(np.where(classes[own] == later, 1.0, -1.0))))
        for own, later in zip(cases, pairs.later, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class PairScores:
    """See `protocol.Predictor`."""

    machines: Machines
    signs = None

    @property
    def threshold(self) -> Array:
        return np.array([part.model.threshold for part in self.machines.parts])

    @property
    def scores(self) -> Array:
        return self.machines.scores

    def features(self, X: Matrix) -> Matrix:
        data, parts = self.machines.data, self.machines.parts
        every = X if data.linear else data.kernel_features(X[:, 1:])
        require_memory(
            3.0 * len(X) * parts[-1].coef.stop, f"Scoring {len(X):,} rows for every pair", "Pass fewer rows."
        )
        own = [every if data.linear else every[:, np.r_[0, 1 + part.cases]] for part in parts]
        by_pair = sparse.block_diag(list(map(sparse.csr_array, own)), format="csr")
        return sparse.csc_array(by_pair[np.arange(by_pair.shape[0]).reshape(len(parts), -1).T.ravel()])

    def scores_of(self, X: Matrix, offset: Array | None) -> Array:
        return self.machines.decision(X[:, 1:])


class OneAgainstOne(EffectsAlongPaths):
    """`coef` is that of each pair's machine in turn. A case's loss is the sum of its hinges."""

    default_measure, refits_only = "margin", False
    classes: IntArray
    predictor: PairScores

    def __init__(
        self,
        data: TrainingData,
        weights: Array,
        case_weights: Array,
        members: Sequence[IntArray],
        models: Sequence[SvmModel],
    ) -> None:
        self.data, self.weights, self.case_weights = data, weights, case_weights
        self.X, self.kernel, self.lam = data.X, data.kernel, models[0].lam
        self.classes, self.total_weights = data.hinges.response.astype(np.intp), weights * case_weights
        self.active, self.coef = self.total_weights > 0, np.concatenate([model.coef for model in models])
        ends = np.cumsum([0, *(len(model.coef) for model in models)]).tolist()
        self.parts = list(map(Part, models, members, map(slice, ends[:-1], ends[1:])))
        statuses = {model.status for model in models}
        self.status = Status.NOT_CONVERGED if Status.NOT_CONVERGED in statuses else max(statuses)
        self.machines = Machines(data, self.parts, self.total_weights)
        self.predictor, self.threshold = PairScores(self.machines), max(model.threshold for model in models)
        self.loss = SummedOverRivals(self.classes, Hinge(np.zeros(0), self.threshold))
        self.objective = sum(model.objective for model in models)
        self.duality_gap = np.max([model.duality_gap for model in models])

    @classmethod
    def fit(cls, data: TrainingData, weights: Array, case_weights: Array, lam: float, work: Work) -> Self:
        members, parts = zip(*_data_by_pair(data), strict=True)
        models = []
        with work.bar("Fitting pairs of classes", len(parts)) as bar:
            for cases, own in zip(members, parts, strict=True):
                models.append(
                    SvmModel.fit(own, weights[cases], case_weights[cases], lam, None).require_certified()
                )
                bar.advance()
        return cls(data, weights, case_weights, members, models)

    def _with(self, models: Sequence[SvmModel], case_weights: Array) -> Self:
        return type(self)(self.data, self.weights, case_weights, [part.cases for part in self.parts], models)

    def refit(self, cases: IntArray, weights: Array) -> Self:
        """Only the machines of the classes concerned are fitted again."""
        case_weights = self.case_weights.copy()
        case_weights[np.asarray(cases, np.int64)] = weights
        check_weights(case_weights)
        models = []
        for model, own, _ in self.parts:
            changed = np.flatnonzero(case_weights[own] != model.case_weights)
            models.append(model.refit(changed, case_weights[own[changed]]) if len(changed) else model)
        return self._with(models, case_weights)

    def with_lam(self, lam: float) -> Self:
        return self._with([part.model.with_lam(lam) for part in self.parts], self.case_weights)

    def with_kernel(self, kernel: Kernel) -> Self:
        data = self.data.with_kernel(kernel)
        return self.fit(data, self.weights, self.case_weights, self.lam, data.work)

    def paths(self, count: int) -> JointPaths:
        return JointPaths(self.machines, count, self.refit, self.paths)

    def case_path(self, case: int) -> JointPath:
        return JointPath(self.machines, case)

    @property
    def scores(self) -> Array:
        return self.machines.scores

    def decision(self, X_new: Array) -> Array:
        return self.machines.decision(X_new)

    @cached_property
    def dual(self) -> Array:  # type: ignore[override]
        """(n, pairs), with 0 where a case is not in the pair."""
        return self.machines.by_pair([part.model.dual for part in self.parts])

    @property
    def set_names(self) -> dict[int, str]:
        return self.parts[0].model.set_names

    def shown_dual(self, dual: Array) -> Array:
        return dual

    @property
    def is_constant(self) -> bool:
        return all(part.model.is_constant for part in self.parts)

    @property
    def undetermined(self) -> BoolArray:
        return np.concatenate([part.model.undetermined for part in self.parts])

    def determines(self, rows: Matrix) -> bool:
        """A class that is lost takes only its own machines with it."""
        return not self.confounded(rows).any()

    def require_certified(self) -> Self:
        for part in self.parts:
            part.model.require_certified()
        return self

    def require_optimum(self, what: str) -> None:
        if self.status != Status.OK:
            raise FitError(
                f"Cannot give {what}: the fit has no case left in one class. Drop fewer cases, or use "
                "refit(..., relearn=True) for the classes that remain."
            )

    def is_continuous(self, contrast: Array | None) -> bool:
        return all(
            model.is_continuous(None if contrast is None else contrast[coef]) for model, _, coef in self.parts
        )

    def warn_of_derivatives(self) -> None:
        warn_of_derivatives([part.model for part in self.parts])

    def complexity(self) -> float:
        return sum(part.model.complexity() for part in self.parts)

    def coefficient_sizes(self) -> Array:
        return np.concatenate([part.model.coefficient_sizes() for part in self.parts])

    def coefficient_root(self, which: IntArray) -> Array:
        """See `HingeModel.coefficient_root`."""
        return linalg.block_diag(
            *(
                model.coefficient_root(which[(coef.start <= which) & (which < coef.stop)] - coef.start)
                for model, _, coef in self.parts
            )
        )

    @property
    def refit_cost(self) -> float:
        return sum(part.model.refit_cost for part in self.parts)

    def to_state(self) -> dict[str, Any]:
        """See `HingeModel.to_state`."""
        return {
            "X": self.X,
            "y": self.data.hinges.response,
            "weights": self.weights,
            "case_weights": self.case_weights,
            "centre": self.data.centre,
            "scale": self.data.scale,
            "kernel": KERNEL_KEYS.pack(self.kernel),
            "lam": self.lam,
            "machines": [ESTIMATE_KEYS.pack(part.model.estimate) for part in self.parts],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        hinges, kernel = Hinges.of_classes(np.array(state["y"])), Kernel(*KERNEL_KEYS.unpack(state["kernel"]))
        units, weights, case_weights = (
            (state["centre"], state["scale"]),
            state["weights"],
            state["case_weights"],
        )
        data = TrainingData(np.array(state["X"], order="C"), hinges, kernel, *units, Work(progress=False))
        members, parts = zip(*_data_by_pair(data), strict=True)
        models = [
            SvmModel(
                own,
                weights[cases],
                case_weights[cases],
                float(state["lam"]),
                Estimate(*ESTIMATE_KEYS.unpack(each)),
            )
            for cases, own, each in zip(members, parts, state["machines"], strict=True)
        ]
        return cls(data, weights, case_weights, members, models)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.to_state(),)
