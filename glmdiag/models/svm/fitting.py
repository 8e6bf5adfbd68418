"""An SVM's options, checked, and the way from a design to a model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from glmdiag._checks import listing, number
from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.errors import FormulaError, GlmdiagError, warn
from glmdiag.formula import Design
from glmdiag.results.classes import Classes
from glmdiag.results.hinge.coding import columns_to_scale
from glmdiag.results.hinge.options import KernelSpec


class Learning(NamedTuple):
    """What the call learns from the rows, and so would learn again from fewer."""

    scale: bool
    gamma: bool
    class_weight: str | list[float]  # "balanced", or each class's weight

    @classmethod
    def seen_in(cls, design: Design, model: Any) -> "Learning":
        """For a fit that was stored without it."""
        prior = np.ones(len(model.y)) if design.weights is None else design.weights
        totals = np.array(
            [[each[model.y == sign].sum() for sign in (-1, 1)] for each in (model.weights, prior)]
        )
        ratios = totals[0] / totals[1]
        balanced = np.allclose(totals[0], prior.sum() / 2) and not np.allclose(ratios, 1)
        by_width = model.kernel.gamma == 1 / model.X.shape[1]
        return cls(bool(np.any(model.data.scale != 1)), by_width, "balanced" if balanced else ratios.tolist())

    def in_words(self, design: Design) -> tuple[str, ...]:
        scaled = self.scale and bool(columns_to_scale(design).any())
        return ("the scaling",) * scaled + ("the class weights",) * (self.class_weight == "balanced")

    def options(self, labels: tuple[Any, ...], model: Any) -> dict[str, Any]:
        """Those of the call, by their names in `svm`."""
        kernel, given = model.kernel, self.class_weight
        return {
            "kernel": kernel.function or kernel.name,
            "lam": model.lam,
            "gamma": None if self.gamma else kernel.gamma,
            "degree": kernel.degree,
            "coef0": kernel.coef0,
            "scale": self.scale,
            "class_weight": given
            if isinstance(given, str)
            else None
            if set(given) == {1}
            else dict(zip(labels, given, strict=True)),
        }

    def refit(
        self, design: Design, labels: tuple[Any, ...], model: Any, case_weights: Array
    ) -> tuple[Any, Classes, "Learning"]:
        """`labels` are the classes of `model`, of which `design` may have lost some."""
        options, classes = self.options(labels, model), Classes.of(design.response)
        if isinstance(by_class := options.pop("class_weight"), dict):
            by_class = {label: weight for label, weight in by_class.items() if label in classes.labels}
        return fit_design(design, KernelSpec(**options), by_class, model.data.work, case_weights)


def fit_design(
    design: Design, spec: KernelSpec, class_weight: Any, work: Work, case_weights: Array | None = None
) -> tuple[Any, Classes, Learning]:
    """The model is an SvmModel or a OneAgainstOne, whose module loads numba."""
    if not design.has_intercept:
        raise FormulaError("An SVM always has an intercept. Remove the 0 or the - 1 from the formula.")
    if design.offset is not None:
        raise FormulaError("An SVM takes no offset. Remove offset() from the formula.")
    if len(design.names) < 2:
        raise FormulaError("An SVM needs at least one predictor on the right of the ~.")
    classes, name = Classes.of(design.response), design.response.name
    codes = classes.codes(design.response.values, name)
    weights = np.ones(len(codes)) if design.weights is None else design.weights
    classes.require_weight(codes, weights, name)
    by_class = _class_weights(
        class_weight, classes, codes, weights if case_weights is None else weights * case_weights
    )
    weights = weights * by_class[codes]

    from glmdiag.models.svm.core.model import fit_svm
    from glmdiag.models.svm.core.one_against_one import fit_one_against_one

    X = design.X[:, 1:]
    kernel = spec.kernel_for(X.shape[1])
    standardise = columns_to_scale(design)[1:] & spec.scale
    options: dict[str, Any] = {"kernel": kernel, "lam": spec.lam, "standardise": standardise, "work": work}
    fitted: Any = (
        fit_svm(X, 2.0 * codes - 1, weights, **options)
        if len(by_class) == 2
        else fit_one_against_one(X, codes, weights, **options)
    )
    if case_weights is not None and (case_weights != 1).any():
        fitted = fitted.refit(np.arange(len(codes)), case_weights).require_certified()
    if fitted.is_constant:
        warn(
            "This SVM ignores its predictors and gives every case the same score, so its influence measures give "
            "no ranking. Try class_weight='balanced', a smaller lam or kernel='rbf'."
        )
    given = class_weight if isinstance(class_weight, str) else by_class.tolist()
    return fitted, classes, Learning(spec.scale, spec.gamma is None, given)


def _class_weights(given: Any, classes: Classes, codes: IntArray, weights: Array) -> Array:
    count = len(classes.labels)
    if given is None:
        return np.ones(count)
    if isinstance(given, str) and given == "balanced":
        return weights.sum() / count / np.array([weights[codes == code].sum() for code in range(count)])
    if not isinstance(given, Mapping) or any(label not in classes.labels for label in given):
        raise GlmdiagError(
            f"class_weight={given!r} must be 'balanced', or a dict whose keys are among the classes "
            f"{listing(classes.labels)}."
        )
    return np.array(
        [number(f"class_weight[{label!r}]", given.get(label, 1), 0, strict=True) for label in classes.labels]
    )
