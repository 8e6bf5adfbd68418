"""Another library's regression, with any effects and instruments, fitted again from its arrays and checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag._typing import Array, IntArray
from glmdiag.adapters._differences import Reasons, warn_of_other_errors, warn_of_other_tests
from glmdiag.adapters._optimum import NEGLIGIBLE, describe, gap_to, model_of, panel_gap_to
from glmdiag.errors import DataError, FitError, warn
from glmdiag.formula import Design, design_from_matrix
from glmdiag.formula.absorbed import Effect, Instruments
from glmdiag.formula.case_index import labels_at
from glmdiag.formula.columns import to_column
from glmdiag.formula.mapped import MappedEncoding
from glmdiag.formula.syntax import parse_expression, quote
from glmdiag.models.glm.result import GLMResult, fit_glm
from glmdiag.models.glm.spec import check_spec
from glmdiag.models.panel.core.model import PanelModel
from glmdiag.models.panel.fitting import PanelSpec
from glmdiag.models.panel.result import PanelResult, fit_panel
from glmdiag.results.estimates import record_of

Result = GLMResult | PanelResult
ANY_MODEL = "gd.from_function diagnoses any estimator, by refitting it."


class Placement(NamedTuple):
    """Where the fitted rows are in the data."""

    frame: Any
    rows: IntArray
    n_missing: int


class Reported(NamedTuple):
    """What the other library found."""

    params: pd.Series  # without the columns that it dropped
    errors: pd.Series
    df: float  # of its tests; infinite for z
    nobs: float


@dataclass(frozen=True, eq=False)
class ForeignFit:
    """Every array, frame and Series has the fitted rows, and is read by position."""

    library: str
    formula: str
    placement: Placement
    y: pd.Series
    X: pd.DataFrame
    cov: str
    ssc: str
    reported: Reported
    family: str = "gaussian"
    effects: Sequence[
        Mapping[str, pd.Series]
    ] = ()  # each has the variables whose combinations are its levels
    endogenous: Sequence[str] = ()
    instruments: pd.DataFrame | None = None  # the excluded ones
    clusters: Mapping[str, Any] = field(default_factory=dict)
    weights: Array | None = None
    frequencies: Array | None = None
    offset: Array | None = None
    learnt: Sequence[str] = ()  # the columns whose value in a row depends on other rows


def take_over(theirs: ForeignFit, reasons: Callable[[Result], Reasons]) -> Result:
    """Our fit of the same model. `reasons` gives the library's own conventions that can change standard errors."""
    design = _design_of(theirs)
    fit: Result
    if design.effects or design.instruments:
        fit = fit_panel(design, PanelSpec(theirs.family, theirs.cov, theirs.ssc), theirs.frequencies)
    else:
        clustered = bool(theirs.clusters)
        spec = check_spec(theirs.family, None, None, 0.0, theirs.cov, clustered=clustered, ssc=theirs.ssc)
        fit = fit_glm(design, spec, theirs.frequencies)
    _require_same_estimates(fit, theirs)
    if theirs.learnt:
        warn(
            f"{listing(theirs.learnt)}: the value in a row depends on other rows. Deletions here keep these columns as "
            f"they stand, whereas a new fit by {theirs.library} would compute them again. To have that, write "
            "the formula for gd.lm or gd.glm."
        )
    if (wald := record_of(fit).model.wald) is not None and fit.status == "ok":
        errors = _comparable_errors(fit, theirs)
        warn_of_other_errors(
            theirs.library, fit.bse.to_numpy(), errors, lambda: {**reasons(fit), **_our_reasons(fit, theirs)}
        )
        warn_of_other_tests(theirs.library, wald.df, theirs.reported.df)
    return fit


def as_codes(codes: Any) -> pd.Series:
    """Levels known only by their codes, named so that none can pass for a value in the data."""
    positions, distinct = pd.factorize(np.asarray(codes), sort=True)
    return pd.Series(pd.Categorical.from_codes(positions, [f"code {k}" for k in range(len(distinct))]))


def same_groups(first: Any, second: Any) -> bool:
    return np.array_equal(*(pd.factorize(np.asarray(each))[0] for each in (first, second)))


def _design_of(theirs: ForeignFit) -> Design:
    X, (frame, rows, n_missing) = theirs.X.reset_index(drop=True).rename(columns=str), theirs.placement
    constants = [name for name, column in X.items() if (column == 1).all()][:1]
    intercept = constants * (not theirs.effects)
    X = X.drop(columns=constants)
    if theirs.effects and X.columns.empty:
        raise DataError(
            "This fit has effects but no regressor, so there is no estimate to diagnose. Add one."
        )
    design = design_from_matrix(
        X,
        theirs.y.to_numpy(float),
        intercept=bool(intercept),
        names=[f"x{j}" for j in range(X.shape[1])],
        response_name=str(theirs.y.name),
        weights=theirs.weights,
        offset=theirs.offset,
        cluster=pd.DataFrame({name: np.asarray(each) for name, each in theirs.clusters.items()})
        if theirs.clusters
        else None,
    )
    if design.n_missing:
        raise DataError(
            f"This fit's data or clusters have missing values. Fit it again with {theirs.library}."
        )
    names = (*intercept, *X.columns)
    hint = (
        f"glmdiag does not evaluate {theirs.library}'s formulas on new rows. Give them a column for each "
        "coefficient, under its name, or fit with gd.lm or gd.glm."
    )
    refusal = "This fit's offset is not known for new rows. Fit with gd.glm, and name its column in offset=."
    return replace(
        design,
        frame=frame,
        rows=rows,
        labels=labels_at(frame.index, rows),
        n_missing=n_missing,
        names=names,
        term_of=names,
        formula=theirs.formula,
        effects=tuple(map(_effect_of, theirs.effects)),
        instruments=_instruments_of(theirs, names),
        encoding=MappedEncoding(
            design.encoding, np.arange(len(names)), refusal=refusal * (theirs.offset is not None), hint=hint
        ),
    )


def _effect_of(variables: Mapping[str, pd.Series]) -> Effect:
    nodes = [parse_expression(quote(name)) for name in variables]
    columns = {node.text: to_column(each) for node, each in zip(nodes, variables.values(), strict=True)}
    return Effect.learn(nodes, columns, np.arange(len(next(iter(variables.values())))))


def _instruments_of(theirs: ForeignFit, names: Sequence[str]) -> Instruments | None:
    if theirs.instruments is None or not theirs.endogenous:
        return None
    Z = design_from_matrix(
        theirs.instruments.reset_index(drop=True), theirs.y.to_numpy(float), intercept=False
    )
    return Instruments(Z.X, Z.names, Z.precision, np.isin(np.array(names, object), theirs.endogenous))


def _require_same_estimates(fit: Result, theirs: ForeignFit) -> None:
    params, model = theirs.reported.params, record_of(fit).model
    coef = params.reindex(fit.params.index, fill_value=0.0).to_numpy(float)
    gap = panel_gap_to(model, coef) if isinstance(model, PanelModel) else gap_to(cast(GLMResult, fit), coef)
    if not gap.errors <= NEGLIGIBLE:
        dropped = fit.params.dropna().index.difference(params.index)
        cause = (
            f"It dropped {listing(dropped)} as collinear, and glmdiag does not. Rescale or remove such columns"
            if len(dropped)
            else "It has not converged, or its data have changed since. Tighten its tolerances"
        )
        raise FitError(f"The coefficients from {theirs.library} {describe(gap)}. {cause}, and fit it again.")


def _comparable_errors(fit: Result, theirs: ForeignFit) -> Array:
    """Their standard errors; NaN for coefficients that mean something else there."""
    errors, model = theirs.reported.errors, record_of(fit).model
    shared = errors.index.intersection(fit.params.index)
    comparable = errors.reindex(fit.params.index).to_numpy(float)
    if set(fit.params.dropna().index) == set(shared):
        return comparable
    warn(
        f"The columns are linearly dependent, and {theirs.library} does not leave out the same ones as glmdiag. "
        "So some coefficients differ from yours, though the fitted values are the same."
    )
    return np.where(model.confounded(np.eye(len(comparable))), np.nan, comparable)


def _our_reasons(fit: Result, theirs: ForeignFit) -> Reasons:
    model, nobs = record_of(fit).model, theirs.reported.nobs
    is_repaired = (
        model.sandwich if isinstance(model, PanelModel) else model_of(cast(GLMResult, fit))
    ).is_repaired
    return {
        f"{fit.nobs:,.10g} observations count here, and {nobs:,.10g} there: as in fixest, rows that the effects "
        "fit perfectly do not.": fit.nobs < nobs,
        f"{theirs.library} keeps the negative eigenvalues of a two-way covariance.": is_repaired,
    }
