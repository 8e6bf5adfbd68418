"""Targets: the quantity ``h`` whose change an influence or a most influential subset is about.

A coefficient's name, a linear combination such as ``"a - 2*b"``, a vector and a function of ``params``
can be passed as ``h`` directly. This module has the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

__all__ = ["first_stage_f", "function", "marginal_effect", "prediction", "t_statistic", "test_loss", "wald"]


@dataclass(frozen=True, eq=False, repr=False)
class TargetRequest:
    """A target as the user described it. A fit turns it into arrays."""

    kind: str
    subject: Any
    gradient: Callable[[Any], Any] | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        subject = repr(self.subject) if isinstance(self.subject, str) else "..."
        return f"gd.targets.{self.kind}({subject})"


def t_statistic(term: Any) -> TargetRequest:
    """Target a t (or z) statistic, ``estimate / standard error``.

    The standard error is of the fit's own kind (model, HC or clustered), and moves with the case weights.
    In R this is the third column of ``coef(summary(fit))``.

    Parameters
    ----------
    term : str or array_like
        A coefficient's name, or a linear combination.

    Returns
    -------
    target
        To pass as ``h``.

    Examples
    --------
    >>> fit = gd.lm("re78 ~ treat", gd.datasets.load("nsw"))
    >>> int(fit.influence().on(gd.targets.t_statistic("treat")).idxmax())
    131
    """
    return TargetRequest("t_statistic", term)


def wald(terms: Any, *, null: Any = 0.0) -> TargetRequest:
    """Target a joint test: the statistic of `wald_test`, ``d' (R V R')^-1 d`` with ``d = R b - null``.

    It is divided by the number of restrictions where it is an F statistic. V is each refit's own covariance. In R
    this is the statistic of ``car::linearHypothesis``.

    Parameters
    ----------
    terms : str, array_like or a list of them
        As in `wald_test`.
    null : float or array_like, default 0
        The values under the hypothesis.

    Returns
    -------
    target
        To pass as ``h``. A deletion after which some of the restrictions cannot be tested leaves it no value.

    Examples
    --------
    >>> fit = gd.lm("re78 ~ treat + age + educ", gd.datasets.load("nsw"))
    >>> weakest = fit.most_influential_subset(h=gd.targets.wald(["age", "educ"]), size=3, direction="decrease")
    >>> round(weakest.before, 2), round(weakest.after, 2)
    (3.13, 1.33)
    """
    return TargetRequest("wald", terms, options={"null": null})


def marginal_effect(
    column: str, *, level: Any = None, weighted: bool = False, outcome: Any = None
) -> TargetRequest:
    """Target an average marginal effect: the mean of ``d mu_i / d x_i`` over the rows that remain.

    For a factor or a 0/1 column it is the mean of ``mu_i(level) - mu_i(first level)``. These are the estimates of
    `marginal_effects`, and of R's ``marginaleffects::avg_slopes``.

    Parameters
    ----------
    column : str
        A column of the data, which may enter through several terms.
    level : optional
        For a factor of more than two levels, the one to compare with the first.
    weighted : bool, default False
        Whether the mean uses the prior weights and binomial trials.
    outcome : optional
        For `multinom`, the class whose probability is mu.

    Returns
    -------
    target
        To pass as ``h``.

    Examples
    --------
    >>> fit = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial")
    >>> left = fit.leave_out(gd.targets.marginal_effect("LI"))
    >>> left.table[["estimate", "se"]].loc[24].round(3).tolist()
    [0.575, 0.107]
    """
    return TargetRequest(
        "marginal_effect", column, options={"level": level, "weighted": weighted, "outcome": outcome}
    )


def first_stage_f(term: str | None = None) -> TargetRequest:
    """Target the strength of the instruments: the F statistic ``b' V^-1 b / m`` of the m excluded ones.

    b are their coefficients in the first stage, and V is of the fit's own kind (model, HC or clustered). In R
    this is ``fixest::fitstat(fit, "ivwald")``.

    Parameters
    ----------
    term : str, optional
        The endogenous regressor, if there are several.

    Returns
    -------
    target
        To pass as ``h``.

    Examples
    --------
    >>> fit = gd.lm("lwage ~ exper + black | educ ~ nearc4", gd.datasets.load("close_college"), cov="HC1")
    >>> weakest = fit.most_influential_subset(h=gd.targets.first_stage_f("educ"), size=10, direction="decrease")
    >>> round(weakest.before), round(weakest.after)
    (49, 41)
    """
    return TargetRequest("first_stage_f", term)


def prediction(newdata: Any, *, pair: Any = None) -> TargetRequest:
    """Target the mean score at some rows: the linear predictor, or the SVM's decision value.

    In R this is ``mean(predict(fit, newdata))``.

    Parameters
    ----------
    newdata : DataFrame or dict
        The predictors, with no missing values.
    pair : str or tuple, optional
        With more than two classes, whose score: ``"b vs a"`` or ``("b", "a")`` is positive in favour of b.

    Returns
    -------
    target
        To pass as ``h``.

    Examples
    --------
    >>> fit = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial")
    >>> int(fit.influence().on(gd.targets.prediction({"LI": [1.5]})).idxmin())
    24
    """
    return TargetRequest("prediction", newdata, options={"pair": pair})


def test_loss(newdata: Any) -> TargetRequest:
    """Target the unweighted mean loss at some rows: half the unit deviance, or the hinge.

    This is the test function of Fisher et al.; R has no counterpart.

    Parameters
    ----------
    newdata : DataFrame or dict
        The predictors and the response, with no missing values.

    Returns
    -------
    target
        To pass as ``h``.

    Examples
    --------
    >>> data = gd.datasets.load("stackloss")
    >>> fit = gd.lm("STACKLOSS ~ .", data[:15])
    >>> len(fit.influence().on(gd.targets.test_loss(data[15:])))
    15
    """
    return TargetRequest("test_loss", newdata)


test_loss.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it wherever it is imported


def function(h: Callable[[Any], float], *, gradient: Callable[[Any], Any] | None = None) -> TargetRequest:
    """Target a function of the coefficients, with its gradient.

    A bare function works as ``h`` too, and is differentiated numerically, as by R's ``numDeriv::grad``.

    Parameters
    ----------
    h : callable
        Maps the ``params`` Series to a number.
    gradient : callable, optional
        Maps ``params`` to the gradient: a vector, or a Series or dict by name, where absent names are 0.

    Returns
    -------
    target
        To pass as ``h``.

    Examples
    --------
    >>> fit = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial")
    >>> odds_ratio = gd.targets.function(lambda b: np.exp(b["LI"]), gradient=lambda b: {"LI": np.exp(b["LI"])})
    >>> int(fit.influence().on(odds_ratio).idxmin())
    24
    """
    return TargetRequest("function", h, gradient)
