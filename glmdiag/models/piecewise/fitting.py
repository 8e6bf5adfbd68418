"""The options of `rq` and `svr`, checked, and the way from a design to a model."""

from typing import Any, NamedTuple

import numpy as np

from glmdiag._checks import listing, number
from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.errors import DataError, FormulaError, GlmdiagError, warn
from glmdiag.formula import Design
from glmdiag.results.hinge.coding import columns_to_scale
from glmdiag.results.hinge.options import KernelSpec, check_spec

_LEAST_TAIL = 1e-6  # further out, the duals on the fit's one side are lost in the rounding of the other's


class RegressionSpec(NamedTuple):
    """`tau` is None for support vector regression."""

    penalty: KernelSpec
    tau: float | None
    epsilon: float = 0.0

    @property
    def function(self) -> str:
        return "svr" if self.tau is None else "rq"

    def options(self) -> dict[str, Any]:
        """Those of the call, by their names there."""
        return vars(self.penalty) | ({"epsilon": self.epsilon} if self.tau is None else {"tau": self.tau})


def quantile_spec(
    tau: Any, kernel: Any, lam: Any, gamma: Any, degree: Any, coef0: Any, scale: Any
) -> RegressionSpec:
    if np.ndim(tau):
        raise GlmdiagError(
            "tau must be one quantile. For several, use [gd.rq(formula, data, tau) for tau in taus]."
        )
    tau, lam = number("tau", tau, _LEAST_TAIL, 1 - _LEAST_TAIL), number("lam", lam, 0)
    penalty = check_spec(kernel, None, None, gamma, degree, coef0, scale)
    if lam == 0 and penalty.kernel != "linear":
        raise GlmdiagError(
            "A kernel needs a penalty, or the fit passes through every case. Set lam above 0; gd.tune can choose it."
        )
    return RegressionSpec(KernelSpec(**vars(penalty) | {"lam": lam}), tau)


def svr_spec(
    epsilon: Any, kernel: Any, lam: Any, C: Any, gamma: Any, degree: Any, coef0: Any, scale: Any
) -> RegressionSpec:
    return RegressionSpec(
        check_spec(kernel, lam, C, gamma, degree, coef0, scale), None, number("epsilon", epsilon, 0)
    )


def spec_of(function: str, options: dict[str, Any]) -> RegressionSpec:
    """The inverse of `RegressionSpec.options`."""
    return quantile_spec(**options) if function == "rq" else svr_spec(C=None, **options)


def fit_design(design: Design, spec: RegressionSpec, work: Work, case_weights: Array | None = None) -> Any:
    """The model is a RegressionModel, whose module loads numba."""
    _check_design(design, spec)

    from glmdiag.models.piecewise.core.data import RegressionData, ResidualLoss, WhitenedData
    from glmdiag.models.piecewise.core.model import RegressionModel
    from glmdiag.models.piecewise.core.unpenalised import UnpenalisedModel
    from glmdiag.numerics.active_set.data import scaling
    from glmdiag.numerics.active_set.model import checked_arrays

    prior = np.ones(len(design.rows)) if design.weights is None else design.weights
    X, y, weights = checked_arrays(design.X[:, 1:], design.response.values, prior)
    if not (counted := weights > 0).any():
        raise DataError("Every case has weight 0. Check weights=.")
    loss, penalty = ResidualLoss(y, spec.tau, spec.epsilon), spec.penalty
    if penalty.lam:
        kernel = penalty.kernel_for(X.shape[1])
        units = scaling(X, counted, columns_to_scale(design)[1:] & penalty.scale, kernel)
        model = RegressionModel.first_fit(
            RegressionData(X, loss, counted, kernel, *units, work), weights, penalty.lam
        )
    else:
        model = UnpenalisedModel.first_fit(
            WhitenedData(X, loss, counted, design.precision, work), weights, 0.0
        )
    if case_weights is not None and (case_weights != 1).any():
        model = model.refit(np.arange(len(y)), case_weights).require_certified()
    return model


def _check_design(design: Design, spec: RegressionSpec) -> None:
    name, response = f"gd.{spec.function}", design.response
    if not design.has_intercept:
        raise FormulaError(f"{name} always has an intercept. Remove the 0 or the - 1 from the formula.")
    if design.offset is not None:
        raise FormulaError(f"{name} takes no offset. Subtract it from the response, as in I(y - o) ~ x.")
    if len(design.names) < 2 and spec.penalty.lam:
        raise FormulaError(f"{name} with a penalty needs at least one predictor on the right of the ~.")
    if response.levels is not None or response.values.ndim != 1:
        raise DataError(
            f"{name} needs one numeric response, and {response.name} is not. For two classes use gd.svm or gd.glm."
        )


def warn_of_fit(design: Design, model: Any) -> None:
    """What a user must know before reading the numbers."""
    if model.lam == 0:
        if len(aliased := np.array(design.names, object)[model.undetermined]):
            warn(
                f"The columns are linearly dependent, so {listing(aliased)} cannot be estimated, and is NaN."
            )
        if not model.is_unique:
            warn(
                "This quantile regression is not unique: other coefficients have the same objective, and quantreg may "
                "give those. This is the optimum whose fitted values vary least. Ties, or a count of cases whose "
                "share tau is whole, are the usual cause."
            )
    elif model.is_constant:
        warn(
            "This regression ignores its predictors and gives every case the same value, so its influence measures "
            f"give no ranking. If the response varies, try a smaller lam{' or epsilon' * (model.loss.tau is None)}."
        )
