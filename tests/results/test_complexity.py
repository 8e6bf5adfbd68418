"""`complexity()` against its definition, by differences of refits."""

import numpy as np
import pytest

import glmdiag as gd
from glmdiag.results.estimates import record_of
from tests.contract.models import MODELS, data

DATA = data()


def pulls(model):
    if hasattr(model, "dual"):
        return np.abs(model.dual)
    return np.abs(model.total_weights * model.loss.slope(model.predictor.scores, model.loss.y))


def by_definition(fit, step=1e-6):
    model = record_of(fit).model
    before, total = pulls(model), 0.0
    for case in np.flatnonzero(before):
        after = pulls(model.refit(np.array([case]), np.array([1 - step])))
        total += 1 - np.log(after[case] / before[case]) / np.log1p(-step)
    return total


@pytest.mark.parametrize("name", ["lm", "ridge", "probit", "counts", "linear svm", "kernel svm"])
def test_it_is_the_sum_of_sensitivities(name):
    fit = MODELS[name](DATA)
    assert fit.complexity() == pytest.approx(by_definition(fit), abs=1e-3)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_a_penalised_glm_uses_the_observed_hessian(link):
    fit = gd.glm("binary ~ a + b", DATA, "binomial", link=link, lam=3.0)
    assert fit.complexity() == pytest.approx(by_definition(fit), abs=1e-4)


def test_aliased_columns_and_equal_cases_add_nothing():
    assert gd.lm("y ~ a + b + I(a + b)", DATA).complexity() == 3
    once = gd.svm("binary ~ a + b", DATA, scale=False)
    twice = gd.svm("binary ~ a + b", DATA.iloc[[*range(30)] * 2].reset_index(), scale=False, lam=2.0)
    assert twice.complexity() == once.complexity()


@pytest.mark.parametrize("name", ["function", "firth", "absorbed"])
def test_a_model_without_it_refuses_by_name(name):
    with pytest.raises(gd.MissingCapabilityError, match=r"complexity\(\)"):
        MODELS[name](DATA).complexity()
