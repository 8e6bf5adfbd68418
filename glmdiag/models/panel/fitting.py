"""From a design in parts to a fitted model, with the checks and warnings that a first fit gets."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from glmdiag._checks import listing
from glmdiag._typing import Array
from glmdiag.errors import ConvergenceWarning, DataError, SeparationWarning, UnsupportedError, warn
from glmdiag.formula import Design
from glmdiag.models.panel.core.data import PanelData
from glmdiag.models.panel.core.factors import Factors
from glmdiag.models.panel.core.fit import PanelFit
from glmdiag.models.panel.core.model import Errors, PanelModel
from glmdiag.numerics.sandwich import REPAIRED, require_clusters
from glmdiag.protocol import Status
from glmdiag.report.numbers import count_of


class PanelSpec(NamedTuple):
    family: str
    cov: str
    ssc: str


def panel_data(design: Design, family: str) -> PanelData:
    response, instruments, count = design.response, design.instruments, len(design.rows)
    if response.values.ndim == 2 or response.levels not in (None, (False, True)):
        raise DataError(f"With | in the formula, the response {response.name} must be one number per row.")
    if family == "poisson" and instruments:
        raise UnsupportedError(
            "Instruments are for least squares, not family='poisson'. Use gd.lm, or gd.from_function."
        )
    if family == "poisson" and (negative := response.values < 0).any():
        raise DataError(
            f"family='poisson' needs values of 0 or more, but the response {response.name} is negative in rows "
            f"{listing(design.labels[negative])}. Check for a code that stands for missing."
        )
    return PanelData(
        X=design.X,
        Z=instruments.Z if instruments else np.zeros((count, 0)),
        endogenous=instruments.endogenous if instruments else np.zeros(len(design.names), bool),
        precision=np.r_[design.precision, instruments.precision if instruments else []],
        y=response.values,
        offset=np.zeros(count) if design.offset is None else design.offset,
        prior=np.ones(count) if design.weights is None else design.weights,
        factors=Factors([effect.codes for effect in design.effects], count),
        cluster=design.cluster,
        poisson=family == "poisson",
    )


def fit_panel_model(design: Design, spec: PanelSpec, case_weights: Array | None) -> PanelModel:
    case_weights = np.ones(len(design.rows)) if case_weights is None else case_weights
    model = PanelModel(PanelFit.of(panel_data(design, spec.family), case_weights), Errors(spec.cov, spec.ssc))
    _require_estimates(design, model)
    if note := alias_note(design, model):
        warn(note)
    if model.fit.data.poisson and spec.cov == "model" and (model.fit.data.y % 1).any():
        warn(
            f"The response {design.response.name} is not whole numbers, so the model's standard errors depend on its "
            "units. Use cov='HC1' or cluster=."
        )
    if model.sandwich.is_repaired:
        warn(REPAIRED)
    warn_of_problem(design, model)
    return model


def _require_estimates(design: Design, model: PanelModel) -> None:
    fit, regression = model.fit, model.fit.regression
    effects = listing(effect.name for effect in design.effects)
    if not fit.used.any():
        raise DataError(
            f"No row is left: the effects {effects} fit each one perfectly, as a singleton"
            f"{' or in a level of zeros' * fit.data.poisson}. An absorbed variable needs several rows to a level."
        )
    if not fit.rank:
        raise DataError(
            f"No regressor is left: {listing(design.names)} cannot be told from the effects {effects}. "
            "Absorb fewer effects, or use a regressor that varies within their levels."
        )
    if instruments := design.instruments:
        endogenous = list(compress(design.names, instruments.endogenous))
        if not instruments.endogenous[regression.coordinates.columns].any():
            raise DataError(
                f"No endogenous regressor is left: {listing(endogenous)} cannot be told from the effects or the "
                "intercept. Use one that varies within their levels."
            )
        if not regression.identified:
            enough = len(instruments.names) >= len(endogenous)
            raise DataError(
                f"There are too few instruments for {listing(endogenous)}: {listing(instruments.names)}"
                + (
                    " add too little to the effects, the exogenous regressors and each other."
                    if enough
                    else "."
                )
                + " Give at least one of its own for each endogenous regressor."
            )
    require_clusters(model.sandwich.small_sample.clusters)


def alias_note(design: Design, model: PanelModel) -> str:
    """Which regressors were dropped, and why; empty if none was."""
    regression, names = model.fit.regression, np.array(design.names, object)
    if model.status != Status.OK:
        return ""
    sentences, aliased = [], regression.aliases.involved & ~regression.absorbed
    if regression.absorbed.any():
        reason = "absorbed by the effects" if design.effects else "0 in every row"
        sentences.append(f"Dropped, because {reason}: {listing(names[regression.absorbed], 10)}.")
        if set(names[regression.absorbed]) & {effect.name for effect in design.effects}:
            sentences.append("What follows | is absorbed; instruments are written 'y ~ x | endogenous ~ z'.")
    if aliased.any():
        sentences.append(
            f"Dropped, because aliased with earlier columns{' and the effects' * bool(design.effects)}: "
            f"{listing(names[aliased & model.undetermined], 10)}. The coefficients of "
            f"{listing(names[aliased & ~model.undetermined], 10)} hang on which was left out."
        )
    return " ".join(sentences)


def explain_status(design: Design, model: PanelModel) -> str:
    """Empty if nothing is wrong."""
    lost = listing(compress(design.names, model.undetermined), 10)
    if model.status == Status.NOT_CONVERGED:
        return "The fit did not converge. Look for extreme values in the regressors or the offset."
    if model.status == Status.RANK_LOST:
        return f"The remaining rows do not determine {lost}."
    if count := np.count_nonzero(model.fit.separated):
        consequence = (
            f"there is no finite estimate for {lost}" if model.status else "some effects are infinite"
        )
        return (
            f"{count_of(count, 'zero')} can be fitted perfectly (separation), so {consequence}. The other "
            "estimates are those without such rows."
        )
    return ""


def warn_of_problem(design: Design, model: PanelModel) -> None:
    if not (problem := explain_status(design, model)):
        return
    if model.status == Status.RANK_LOST:
        warn(problem)
    else:
        warn(problem, ConvergenceWarning if model.status == Status.NOT_CONVERGED else SeparationWarning)
