"""From the caller's ``h`` to a target on arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import listing, one_of
from glmdiag._typing import Array, BoolArray
from glmdiag.diagnostics.estimability import needs_of
from glmdiag.diagnostics.gradients import NumericalGradient
from glmdiag.diagnostics.targets import FirstStageF, HeldOutLoss, Linear, Smooth, Target, TStatistic
from glmdiag.errors import DataError, FitError, GlmdiagError
from glmdiag.formula import Design
from glmdiag.numerics.classifier import pairs_of
from glmdiag.protocol import required
from glmdiag.report.labels import label_text
from glmdiag.results.classes import Classes
from glmdiag.results.contrasts import as_vector, contrast_of
from glmdiag.results.marginal import one_effect
from glmdiag.results.record import Record
from glmdiag.results.restrictions import joint_test
from glmdiag.targets import TargetRequest


def resolve_target(h: Any, fit: Record) -> Target:
    if h is None:
        raise GlmdiagError(
            "h is required: the quantity to follow. Give a coefficient's name, a combination such as 'a - b', a "
            "function of params, or one of gd.targets."
        )
    request = (
        h if isinstance(h, TargetRequest) else TargetRequest("function" if callable(h) else "combination", h)
    )
    if request.kind == "function":
        return _smooth(request, fit)
    if request.kind in ("prediction", "test_loss"):
        return _at_new_rows(request, fit)
    if request.kind == "t_statistic":
        required(
            fit.model.wald, "A t statistic", "wald", "Target a coefficient, a prediction or a test loss."
        )
        combination = contrast_of(request.subject, fit.params, "term")
        return TStatistic(f"t statistic of {combination.name}", combination.contrast)
    if request.kind == "first_stage_f":
        return _first_stage_f(request.subject, fit)
    if request.kind == "wald":
        return joint_test(fit, request.subject, **request.options)
    if request.kind == "marginal_effect":
        return one_effect(fit, request.subject, **request.options)
    return contrast_of(request.subject, fit.params, "h")


def _first_stage_f(term: Any, fit: Record) -> FirstStageF:
    endogenous = [name for column, name in enumerate(fit.terms) if fit.model.first_stage(column)]
    advice = "Write the formula as 'y ~ x | endogenous ~ instruments'."
    required(endogenous or None, "A first-stage F", "instruments", advice)
    term = one_of("term", endogenous[0] if term is None and len(endogenous) == 1 else term, endogenous)
    return FirstStageF(f"first-stage F of {term}", fit.terms.index(term))


def require_identified(target: Target, fit: Record, argument: str) -> None:
    if reason := why_not_identified(target, fit):
        raise FitError(
            f"{argument}: {reason} Remove the redundant terms, or choose a combination that they leave fixed."
        )


def why_not_identified(target: Target, fit: Record) -> str:
    """Empty if the data determine the target."""
    confounded = fit.model.confounded(needs_of(target, fit.model))
    if fit.names is None or not confounded.any():
        return ""
    terms = np.array(
        fit.cases.term_of * len(fit.equations) if isinstance(fit.cases, Design) else fit.names, object
    )
    return (
        f"{target.name} is not identified. The columns of {listing(dict.fromkeys(terms[confounded]), 12)} depend on "
        "each other, so its value hangs on which of them was left out."
    )


@dataclass(frozen=True, eq=False)
class _OfParams:
    """A function of the `params` Series, as one of the model's coefficients."""

    function: Callable[[pd.Series], Any]
    names: pd.Index
    aliased: BoolArray

    def _call(self, coef: Array) -> Any:
        try:
            return self.function(pd.Series(np.where(self.aliased, np.nan, coef), self.names))
        except (KeyError, AttributeError) as error:
            raise GlmdiagError(
                f"h failed with {error!r}. The coefficients in params are {listing(self.names, 12)}."
            ) from error

    def value(self, coef: Array) -> float:
        result = np.asarray(self._call(coef))
        if result.size != 1 or result.dtype.kind not in "fiu":
            raise GlmdiagError(f"h must return one number, not {result.dtype} of shape {result.shape}.")
        return float(result.item())

    def vector(self, coef: Array) -> Array:
        return as_vector(self._call(coef), self.names, "The gradient of h")


def _smooth(request: TargetRequest, fit: Record) -> Smooth:
    if not callable(request.subject) or not (request.gradient is None or callable(request.gradient)):
        raise GlmdiagError("gd.targets.function(h, gradient=) takes functions of the params Series.")
    params = fit.params
    aliased = params.isna().to_numpy()
    value = _OfParams(request.subject, params.index, aliased).value
    if not np.isfinite(at_fit := value(params.to_numpy())):
        raise GlmdiagError(
            f"h is {at_fit} at the fitted coefficients. Check that it uses none that is NaN in params."
        )
    name = getattr(request.subject, "__name__", "h").replace("<lambda>", "h")
    if request.gradient is None:
        return Smooth(name, value, NumericalGradient(value, fit.model, name))
    return Smooth(name, value, _OfParams(request.gradient, params.index, aliased).vector)


def _at_new_rows(request: TargetRequest, fit: Record) -> Target:
    rows = fit.new_rows(request.subject, response=request.kind == "test_loss")
    if not len(rows.complete):
        raise DataError(f"gd.targets.{request.kind}: newdata has no rows.")
    if not rows.complete.all():
        raise DataError(
            f"gd.targets.{request.kind}: newdata has missing values in rows {listing(rows.labels[~rows.complete])}. "
            "Drop or complete them."
        )
    predictor = required(fit.model.predictor, "A prediction", "predictor")
    features, pairs = predictor.features(rows.X), predictor.scores.shape[1:]
    offset = 0.0 if rows.offset is None else rows.offset
    if rows.response is not None:
        loss = required(fit.model.loss, "A test loss", "loss")
        return HeldOutLoss("test loss", loss, features, offset, rows.response, pairs)
    name, sign, pair = "prediction", 1.0, request.options.get("pair")
    if pairs or pair is not None:
        place, sign, text = _pair_among(fit.classifier_for("pair=")[1], pair)
        features, name = features[place :: prod(pairs)], f"prediction of {text}"
    return Linear(name, sign * np.asarray(features.mean(axis=0)), sign * float(np.mean(offset)))


def _pair_among(classes: Classes, pair: Any) -> tuple[int, float, str]:
    """Its place among the scores, -1 if it is named the other way round, and its name."""
    names, pairs, texts = classes.pair_names, pairs_of(len(classes.labels)), classes.texts
    reverse = [f"{texts[a]} vs {texts[b]}" for a, b in zip(pairs.earlier, pairs.later, strict=True)]
    if pair is None and len(names) > 1:
        raise GlmdiagError(
            f"This fit has a score for each pair of classes. Choose one, as in gd.targets.prediction(newdata, "
            f"pair={names[0]!r}), or use gd.targets.test_loss."
        )
    text = " vs ".join(map(label_text, pair)) if isinstance(pair, tuple | list) else pair
    text = one_of("pair", names[0] if pair is None else text, [*names, *reverse])
    return (names.index(text), 1.0, text) if text in names else (reverse.index(text), -1.0, text)
