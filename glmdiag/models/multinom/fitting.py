"""From a design to a multinomial logit, with a warning for whatever is wrong with it."""

from typing import Any, NamedTuple

import numpy as np

from glmdiag._checks import listing, number
from glmdiag._typing import Array
from glmdiag.errors import (
    ConvergenceWarning,
    DataError,
    FormulaError,
    GlmdiagWarning,
    SeparationWarning,
    warn,
)
from glmdiag.formula import Design
from glmdiag.models.multinom.core.fit import solve
from glmdiag.models.multinom.core.model import MultinomModel
from glmdiag.models.multinom.core.problem import Problem
from glmdiag.numerics.rows import Block, dense
from glmdiag.numerics.sandwich import checked_kind, count_clusters, require_clusters
from glmdiag.protocol import Status
from glmdiag.results.classes import Classes
from glmdiag.results.record import in_equations


class MultinomSpec(NamedTuple):
    lam: float
    cov: str


def check_spec(lam: Any, cov: Any, *, clustered: bool) -> MultinomSpec:
    kinds = "model", "HC0", "HC1", "jackknife"
    return MultinomSpec(number("lam", lam, 0), checked_kind(cov, "HC0" if clustered else None, kinds))


def classes_in(design: Design) -> Classes:
    return Classes.of(design.response, "A multinomial logit", "gd.lm, gd.glm or gd.svr")


def equations_of(classes: Classes) -> tuple[str, ...]:
    return tuple(f"{text}:" for text in classes.texts[1:])


def problem_of(design: Design, classes: Classes, lam: float, case_weights: Array | None) -> Problem:
    if design.offset is not None:
        raise FormulaError("A multinomial logit takes no offset. Remove offset() from the formula.")
    codes, ones = classes.codes(design.response.values, design.response.name), np.ones(len(design.rows))
    prior = ones if design.weights is None else design.weights
    classes.require_weight(codes, prior, design.response.name)
    data = Block(
        dense(design.X),
        codes * 1.0,
        prior,
        ones if case_weights is None else case_weights,
        0 * ones,
        None,
        design.cluster,
    )
    ridge = lam * (np.arange(data.width) >= design.has_intercept)
    return Problem.of(data, len(classes.labels), ridge, design.precision)


def fit_design(design: Design, spec: MultinomSpec, case_weights: Array | None = None) -> MultinomModel:
    problem = problem_of(design, classes_in(design), spec.lam, case_weights)
    if not problem.Z.size:
        raise DataError(
            "Every column of the model matrix is zero, so there is nothing to fit. Check the formula."
        )
    if design.cluster is not None:
        require_clusters(count_clusters(design.cluster[problem.data.weight > 0]))
    with problem.threads():
        return MultinomModel(problem, solve(problem), spec.cov)


def explain_status(design: Design, classes: Classes, model: MultinomModel) -> str:
    """What is wrong with a fit, and what to do about it; empty if nothing is."""
    if model.status == Status.OK:
        return ""
    if model.status == Status.NOT_CONVERGED:
        return "The fit did not converge, so its numbers are not estimates. Use fewer terms, or a larger lam."
    names, null = np.array(in_equations(equations_of(classes), design.names), object), model.estimate.null
    lost = listing(names[null.involved] if null else [], 8)
    if model.status == Status.RANK_LOST:
        return f"The cases that remain do not determine {lost}, so these are NaN."
    if model.status == Status.CLASS_LOST:
        gone = listing(np.array(classes.labels, object)[~model.problem.present])
        return f"No case of {gone} remains, so {lost} are NaN. refit(..., relearn=True) fits the classes that are left."
    return (
        f"The data are separated: {_separation(classes, model)}. So there is no finite estimate for {lost}. These "
        "are NaN; any others are fitted to what is left. Set lam > 0, or merge or remove the classes, levels or terms "
        "concerned."
    )


def _separation(classes: Classes, model: MultinomModel) -> str:
    problem, labels = model.problem, np.array(classes.labels, object)
    ruled_out = model.estimate.separated(problem)
    apart = np.asarray((ruled_out | problem.own)[:, model.active].all(axis=1))
    if not apart.any():
        cases = np.count_nonzero(ruled_out.any(axis=0))
        return f"in {cases:,} cases, the predictors rule out some of {listing(labels[ruled_out.any(axis=1)])}"
    baseline = ", and every coefficient compares a class with the first" * bool(apart[0] and not apart.all())
    return f"the predictors tell {listing(labels[apart])} perfectly from the other classes{baseline}"


def warn_of_status(design: Design, classes: Classes, model: MultinomModel) -> None:
    kinds = {Status.SEPARATED: SeparationWarning, Status.NOT_CONVERGED: ConvergenceWarning}
    if problem := explain_status(design, classes, model):
        warn(problem, kinds.get(model.status, GlmdiagWarning))
