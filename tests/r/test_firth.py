"""Firth's logistic regression against logistf. firth.R wrote the values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from glmdiag.models.glm.firth import penalised_test
from glmdiag.report.document import Table
from glmdiag.results.estimates import record_of

R = pd.read_csv(Path(__file__).with_name("firth.csv"), index_col="model")
DATA = gd.datasets.load("remission").eval("low = 1 * (LI < 0.7)").eval("split = 1 * (LI > 0.95)")
DATA = DATA.assign(w=1 + (DATA.index + 1) % 3, o=np.cos(DATA.index + 1))


def firth(formula, **options):
    return gd.glm(formula, DATA, "binomial", firth=True, **options)


FITS = {
    "plain": lambda: firth("r ~ LI"),
    "quasi_separated": lambda: firth("r ~ LI + low"),
    "separated": lambda: firth("split ~ LI + o"),
    "weighted": lambda: firth("r ~ LI + low", weights="w"),
    "offset": lambda: firth("r ~ LI + offset(o)"),
    "deleted": lambda: firth("r ~ LI + low").refit(drop=24),
}


@pytest.mark.parametrize("model", FITS)
def test_logistfs_numbers(model):
    fit, theirs = FITS[model](), R.loc[model]
    record = record_of(fit)
    assert_allclose(fit.params, theirs["estimate"], rtol=1e-8)
    assert_allclose(fit.bse, theirs["se"], rtol=1e-8)
    limits = theirs[["lower", "upper"]].to_numpy()  # NaN for the three that logistf fails to find
    assert_allclose(fit.conf_int(method="profile").mask(np.isnan(limits)), limits, rtol=1e-6)
    table = next(block for block in fit.summary(top=0).blocks if isinstance(block, Table))
    assert_allclose(table.frame["Pr(>Chisq)"], theirs["p"], rtol=1e-6)
    assert_allclose(record.model.inference.penalised_log_likelihood, theirs["loglik"], rtol=1e-9)
    assert_allclose(penalised_test(record, np.arange(1, len(theirs))).statistic, theirs["ratio"], rtol=1e-7)


def test_exact_deletion_is_logistf_without_the_row():
    fit = FITS["quasi_separated"]()
    assert_allclose(
        fit.params - fit.influence(exact=True).dfbeta.loc[24], R.loc["deleted", "estimate"], rtol=1e-7
    )
