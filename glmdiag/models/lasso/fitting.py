"""A lasso's options, checked, and the way from a design to a model."""

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from glmdiag._checks import flag, listing, number, one_of
from glmdiag._typing import Array, BoolArray
from glmdiag.errors import ConvergenceWarning, DataError, FormulaError, GlmdiagError, SeparationWarning, warn
from glmdiag.formula import Design, Response
from glmdiag.formula.support import Coded, code_response
from glmdiag.models.lasso.core.fit import LassoFit
from glmdiag.models.lasso.core.model import LassoModel
from glmdiag.models.lasso.core.problem import FAMILIES, LassoData
from glmdiag.numerics.scaling import standardisation
from glmdiag.protocol import Status

_SUPPORTS = {"gaussian": "real", "binomial": "proportion", "poisson": "count"}


class LassoSpec(NamedTuple):
    family: str
    lam: float
    l1_ratio: float
    scale: bool


def check_spec(family: Any, lam: Any, l1_ratio: Any, scale: Any) -> LassoSpec:
    family = one_of("family", family, FAMILIES)
    if number("lam", lam, 0) == 0:
        raise GlmdiagError("lam=0 leaves a lasso without a penalty. Use a positive lam, or gd.glm.")
    if number("l1_ratio", l1_ratio, 0, 1) == 0:
        raise GlmdiagError("l1_ratio=0 is ridge regression, which selects nothing. Use gd.glm(..., lam=).")
    return LassoSpec(family, float(lam), float(l1_ratio), flag("scale", scale))


def coded(family: str, response: Response, labels: Any) -> Coded:
    return code_response(family, _SUPPORTS[family], response, labels)


def columns_to_scale(design: Design, spec: LassoSpec) -> BoolArray:
    return design.numeric & spec.scale


def penalty_scale(design: Design, spec: LassoSpec, counted: BoolArray) -> Array:
    """See `LassoData.scale`."""
    scale, standardise = np.ones(len(design.names)), columns_to_scale(design, spec)
    if standardise.any():
        scale = standardisation(design.X if counted.all() else design.X[counted], standardise)[1]
    scale[: int(design.has_intercept)] = 0.0
    return scale


def lasso_data(design: Design, spec: LassoSpec, scale: Array | None = None) -> LassoData:
    y, trials = coded(spec.family, design.response, design.labels)
    prior = np.ones(len(y)) if design.weights is None else design.weights
    prior = prior if trials is None else prior * trials
    if not prior.any():
        raise DataError("Every case has weight 0, so there is nothing to fit. Check weights=.")
    offset = np.zeros(len(y)) if design.offset is None else design.offset
    scale = penalty_scale(design, spec, prior > 0) if scale is None else scale
    return LassoData(design.X, y, prior, offset, spec.family, design.has_intercept, spec.l1_ratio, scale)


def fit_design(design: Design, spec: LassoSpec, case_weights: Array | None = None) -> LassoModel:
    if len(design.names) == design.has_intercept:
        raise FormulaError("A lasso needs at least one predictor on the right of the ~.")
    _require_squares(design)
    data = lasso_data(design, spec)
    model = LassoModel(
        LassoFit(data, np.ones(len(data.y)) if case_weights is None else case_weights, spec.lam, None)
    )
    warn_of_problem(design, model)
    return model


def rescaled(design: Design, spec: LassoSpec, fit: LassoFit, case_weights: Array) -> LassoFit:
    """The fit at other case weights with its scaling learnt again, and its columns as they stand."""
    counted = fit.data.prior * case_weights > 0
    scale = penalty_scale(design, spec, counted) if counted.any() else fit.data.scale
    return LassoFit(replace(fit.data, scale=scale), case_weights, spec.lam, fit)


def _require_squares(design: Design) -> None:
    X = design.X
    sizes = np.r_[np.maximum(X.max(axis=0), -X.min(axis=0)), np.abs(design.response.values).max()]
    if (extreme := (sizes > 1e100) | ((sizes < 1e-100) & (sizes > 0))).any():
        raise DataError(
            f"The values of {listing(compress([*design.names, design.response.name], extreme))} are beyond 1e100 or "
            "all below 1e-100 in size, so their squares lose accuracy. Change their units."
        )


def explain_problem(design: Design, model: LassoModel) -> str:
    """What is wrong with a fit, or not unique in it; empty if nothing is."""
    name = design.response.name
    if model.status == Status.OK and model.fit.open.any():
        tied = listing(compress(design.names, model.fit.open), 8)
        return (
            f"The optimum is not unique: some columns are linearly dependent, so {tied} can take other values with "
            "the same fitted values and penalty. params holds one optimum, and the influence on those is NaN. Remove "
            "the redundant columns, or use l1_ratio < 1."
        )
    return {
        Status.OK: "",
        Status.RANK_LOST: "No case of positive weight remains.",
        Status.CLASS_LOST: f"Every case has the same value of {name}, so the intercept has no finite estimate.",
        Status.SEPARATED: f"Every value of {name} is 0, so the intercept has no finite estimate.",
        Status.NOT_CONVERGED: "No optimum could be certified, so there are no estimates. Use a larger lam, or "
        "l1_ratio < 1, and look for nearly equal columns and extreme values.",
    }[model.status]


def warn_of_problem(design: Design, model: LassoModel) -> None:
    if not (problem := explain_problem(design, model)):
        return
    if model.status in (Status.OK, Status.RANK_LOST):
        warn(problem)
    else:
        warn(problem, ConvergenceWarning if model.status == Status.NOT_CONVERGED else SeparationWarning)
