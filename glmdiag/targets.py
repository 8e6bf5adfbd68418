"""Targets: the quantity ``h`` whose change an influence or a most influential subset is about.

A coefficient's name, a linear combination such as ``"a - 2*b"``, a vector and a function of ``params``
can be passed as ``h`` directly. This module has the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

__all__ = ["first_stage_f", "function", "prediction", "t_statistic", "test_loss"]


@dataclass(frozen=True, eq=False, repr=False)
class TargetRequest:
    """A target as the user described it. A fit turns it into arrays."""

    kind: str
    subject: Any
    gradient: Callable[[Any], Any] | None = None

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


def prediction(newdata: Any) -> TargetRequest:
    """Target the mean score at some rows: the linear predictor, or the SVM's decision value.

    In R this is ``mean(predict(fit, newdata))``.

    Parameters
    ----------
    newdata : DataFrame or dict
        The predictors, with no missing values.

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
    return TargetRequest("prediction", newdata)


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
