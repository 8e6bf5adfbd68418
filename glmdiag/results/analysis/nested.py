"""Comparing nested fits."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from glmdiag._checks import listing
from glmdiag._typing import Array, Matrix
from glmdiag.errors import DataError, FitError, GlmdiagError
from glmdiag.formula import Design
from glmdiag.formula.varying import fitted_rows
from glmdiag.numerics.rows import dense
from glmdiag.protocol import Status, required
from glmdiag.results.analysis.deviance import Row, deviance_row, result_of, sequential, uses_deviance
from glmdiag.results.analysis.wald_tests import wald_columns
from glmdiag.results.estimates import Estimates, record_of
from glmdiag.results.hypothesis import HypothesisTests
from glmdiag.results.record import Record
from glmdiag.results.regression import Regression

_WHAT = "gd.anova of several fits"
_OUTSIDE = 1e-7  # of a column's norm


class _Compared(NamedTuple):
    number: int
    record: Record
    regression: Regression
    design: Design  # at the rows that the fit keeps
    case_weights: Array

    @classmethod
    def of(cls, number: int, record: Record) -> "_Compared":
        regression, design, weights = (
            record.regression_for(_WHAT, in_memory=True),
            record.cases,
            record.model.case_weights,
        )
        assert isinstance(design, Design)
        kept = np.flatnonzero((weights > 0) & (True if design.weights is None else design.weights > 0))
        return cls(number, record, regression, design.take(kept), weights[kept])


def anova(*fits: Any, test: str | None = None) -> HypothesisTests:
    """Test nested fits, each against the next larger.

    Where the family fixes the dispersion, the statistic is the fall of the deviance, by chi-squared. Otherwise it
    is ``F = (fall / df) / phi``, with phi from the largest fit. A negative binomial's theta is estimated in each
    fit, and the likelihoods are compared. R: ``anova(small, large)``; for Wald tests, ``lmtest::waldtest``.

    Parameters
    ----------
    *fits : GLMResult, PanelResult or MultinomResult
        In any order. They must have the same family, link, rows, response, weights and absorbed effects, and each
        must be a special case of the next. One fit alone gives its `anova` method's table.
    test : {"deviance", "wald"}, optional
        By default the deviance, unless the fits have robust standard errors, a penalty or instruments. A Wald test
        uses the covariance of the larger fit of each pair.

    Returns
    -------
    HypothesisTests
        A row per fit, from the smallest, which has no test. The index counts the fits as they were given.

    Examples
    --------
    >>> data = gd.datasets.load("nsw")
    >>> small, large = gd.lm("re78 ~ treat", data), gd.lm("re78 ~ treat + age + educ", data)
    >>> gd.anova(small, large).table.loc[2, ["statistic", "df", "pvalue"]].round(3).tolist()
    [3.132, 2.0, 0.045]
    """
    if len(fits) == 1 and isinstance(fits[0], list | tuple):
        fits = tuple(fits[0])
    if not fits or not all(isinstance(fit, Estimates) for fit in fits):
        given = listing(type(fit).__name__ for fit in fits) or "nothing"
        raise GlmdiagError(
            f"anova takes fits from gd.lm, gd.glm or gd.multinom, but got {given}. Give the test as test=."
        )
    if len(fits) == 1:
        return sequential(record_of(fits[0]), test)
    compared = [_Compared.of(number, record_of(fit)) for number, fit in enumerate(fits, 1)]
    for other in compared[1:]:
        _require_comparable(compared[0], other)
    kinds = {each.number: required(each.record.model.wald, _WHAT, "wald").kind for each in compared}
    mixed = len(set(kinds.values())) > 1
    if mixed and test is None:
        raise GlmdiagError(
            f"The fits have different kinds of standard error ({listing(dict.fromkeys(kinds.values()))}). Give them "
            "the same cov= and cluster=, or choose test='wald' or test='deviance'."
        )
    (by_deviance,) = {uses_deviance(each.record, test, "an analysis of deviance") for each in compared}
    goodness = {each.number: each.regression.goodness(relearn=by_deviance) for each in compared}
    compared.sort(key=lambda each: -goodness[each.number].df_resid)
    largest, rows = goodness[compared[-1].number], list[Row]([{}])
    for small, large in pairwise(compared):
        within = _coefficients_within(small, large)
        if by_deviance:
            rows.append(
                deviance_row(
                    goodness[small.number], goodness[large.number], largest.dispersion, largest.df_resid
                )
            )
        else:
            rows.append(_wald_row(large, within))
    table = pd.DataFrame(rows, pd.Index([each.number for each in compared], name="fit"))
    if by_deviance:
        table["deviance"] = [goodness[number].deviance for number in table.index]
        table["theta"] = np.array([goodness[number].theta for number in table.index], float)
    notes = [
        f"Fit {each.number}: {each.design.formula}" + f" (errors: {kinds[each.number]})" * mixed
        for each in compared
    ]
    return result_of("Nested fits", compared[-1].record, table, by_deviance, notes)


def _require_comparable(first: _Compared, other: _Compared) -> None:
    pair, one, two = f"Fits {first.number} and {other.number}", first.design, other.design
    families = first.regression.family, other.regression.family
    if families[0] != families[1]:
        raise GlmdiagError(
            f"{pair} are not nested: one is {families[0]}, and the other {families[1]}. Compare their aic instead; "
            "for Poisson against negative binomial, use dispersion_test()."
        )
    if not one.labels.equals(two.labels):
        odd = one.labels.difference(two.labels, sort=False).append(
            two.labels.difference(one.labels, sort=False)
        )
        how = (
            f"rows {listing(odd)} are in only one of them"
            if len(odd)
            else "they are in another order, or repeat"
        )
        raise DataError(
            f"{pair} use different rows ({len(one.rows):,} and {len(two.rows):,}): {how}. Missing values often cause "
            "this. Fit both to the same rows, such as data.dropna(subset=[...])."
        )
    ones = np.ones(len(one.rows))
    priors = [ones if each.weights is None else each.weights for each in (one, two)]
    values = {
        "responses": (one.response.values, two.response.values),
        "weights": priors,
        "case weights": (first.case_weights, other.case_weights),
    }
    for name, (mine, theirs) in values.items():
        if mine.shape != theirs.shape or not np.allclose(mine, theirs, rtol=1e-12, atol=0):
            raise DataError(
                f"{pair} have different {name}, so their deviances cannot be compared. Use the same."
            )
    effects = [{pd.factorize(effect.codes)[0].tobytes() for effect in each.effects} for each in (one, two)]
    if effects[0] != effects[1]:
        raise GlmdiagError(
            f"{pair} absorb different effects. Write those to be tested as factor(g), before the |."
        )


def _coefficients_within(small: _Compared, large: _Compared) -> Array:
    """The coefficients of `large` that give each column of `small`, and last the difference of their offsets."""
    inner, outer = small.design, large.design
    sources, targets = (_usable(each) for each in (large, small))
    within = np.zeros((len(outer.names), len(targets) + 1))
    places, others = {outer.names[j]: j for j in sources}, []
    for k, j in enumerate(targets):
        place = places.get(inner.names[j])
        if place is not None and np.array_equal(_column(inner.X, j), _column(outer.X, place)):
            within[place, k] = 1.0
        else:
            others.append(k)
    gap = fitted_rows(inner).offset - fitted_rows(outer).offset
    gap[np.abs(gap) < 1e-12 * np.abs(fitted_rows(outer).offset)] = 0.0
    if not others and not gap.any():
        return within
    # Absorbed effects hold a constant.
    X = np.hstack([dense(outer.X[:, sources]), np.ones((len(gap), int(bool(outer.effects))))])
    wanted, norms = np.column_stack([dense(inner.X[:, targets[others]]), gap]), _norms(X)
    solution = linalg.lstsq(X / norms, wanted, cond=1e-13)[0]
    outside = np.linalg.norm(wanted - X / norms @ solution, axis=0) > _OUTSIDE * _norms(wanted)
    if outside.any():
        names = np.array([*(inner.names[j] for j in targets[others]), "the offset"], object)
        raise GlmdiagError(
            f"Fit {small.number} is not a special case of fit {large.number}, whose columns do not give "
            f"{listing(names[outside])}. There is no test for fits that are not nested; compare their aic."
        )
    within[np.ix_(sources, np.array([*others, len(targets)]))] = (solution / norms[:, None])[: len(sources)]
    return within


def _usable(fit: _Compared) -> Array:
    """The columns, less any aliased ones."""
    model = fit.record.model
    return np.flatnonzero(~model.undetermined[: len(fit.design.names)] | (model.status != Status.OK))


def _column(X: Matrix, place: int) -> Array:
    return dense(X[:, [place]])


def _norms(X: Matrix) -> Array:
    norms = np.sqrt(np.asarray((X * X).sum(axis=0)))
    return np.where(norms > 0, norms, 1.0)


def _wald_row(large: _Compared, within: Array) -> Row:
    model, kept = large.record.model, _usable(large)
    if model.status != Status.OK:
        raise FitError(
            f"Fit {large.number} has the status {model.status.name.lower()!r}, so it has no Wald test against another "
            "fit. Name the terms in its wald_test(), or use test='deviance'."
        )
    norms = _norms(large.design.X)[kept]
    spanned = within[kept, :-1] * norms[:, None]
    rows = linalg.null_space((spanned / _norms(spanned)).T, 1e-11).T
    restrictions, equations = np.zeros((len(rows), len(within))), len(large.record.equations)
    restrictions[:, kept] = np.where(np.abs(rows) > 1e-14, rows, 0.0) * norms
    return wald_columns(
        model, np.kron(np.eye(equations), restrictions), np.tile(restrictions @ within[:, -1], equations)
    )
