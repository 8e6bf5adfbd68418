"""What a summary says about the model first, and the report."""

import html
import re

import numpy as np
import pytest

import glmdiag as gd
from glmdiag.report.numbers import format_number
from glmdiag.results.description import Description
from tests.samples import sample, two_classes

COUNTS = sample("poisson", 60)
SPREAD = COUNTS.assign(y=COUNTS.y * COUNTS.w**2, m=400)
BINARY = sample("binomial", 60)


def opening(fit):
    return getattr(fit.summary(top=0).blocks[0], "text", "")


def facts(fit):
    return {name: value for block in fit.summary(top=0).blocks for name, value in getattr(block, "items", ())}


@pytest.mark.parametrize(
    ("formula", "family", "same", "remedy"),
    [
        ("y ~ a", "poisson", "y ~ a", "quasipoisson"),
        ("cbind(y, m - y) ~ a", "binomial", "cbind(y, m - y) ~ a", "quasibinomial"),
        ("y ~ a | g", "poisson", "y ~ a + g", "cluster="),
    ],
)
def test_overdispersion_comes_first(formula, family, same, remedy):
    text, quasi = opening(gd.glm(formula, SPREAD, family)), gd.glm(same, SPREAD, f"quasi{family}")
    assert f"dispersion is {quasi.scale:.3g}," in text and remedy in text
    assert not opening(quasi) and not opening(gd.glm(formula, SPREAD, family, cov="HC1"))
    assert not opening(gd.glm(formula, COUNTS.assign(m=400), family))


def test_frequencies_of_a_binary_response_are_events_and_not_overdispersion():
    fit = gd.glm("y ~ a", BINARY, "binomial", weights="9 * w")
    assert not opening(fit)
    assert facts(fit)["Events"].startswith(f"{9 * BINARY.w @ BINARY.y:,.0f} of {9 * BINARY.w.sum():,.0f} (")


def test_events_are_counted_among_the_cases_in_use():
    fit, events = gd.glm("y ~ a", BINARY, "binomial"), int(BINARY.y.sum())
    assert facts(fit.refit(drop=BINARY.y.idxmax()))["Events"].startswith(f"{events - 1} of 59 (")
    surveyed = gd.glm("y ~ a", BINARY, "quasibinomial", weights="w / 7")
    assert facts(surveyed)["Events"].startswith(f"{events} of 60 rows, unweighted")
    assert "Events" not in facts(gd.glm("I(y / 40) ~ a", COUNTS, "quasibinomial"))


def test_few_events_are_those_of_the_rarer_class():
    rare = BINARY.assign(y=np.arange(60) % 5 > 0)
    assert "12 non-events for 2 slopes" in opening(gd.glm("y ~ a + b", rare, "binomial"))
    assert not opening(gd.glm("y ~ a", rare, "binomial"))


def test_few_clusters():
    assert "only 9 clusters" in opening(gd.lm("y ~ a", COUNTS, cluster="k"))
    assert not opening(gd.lm("y ~ a", COUNTS, cluster="k", cov="jackknife"))


@pytest.fixture
def page_of(tmp_path, monkeypatch):
    """A report's text. The figures of the cases are slow, and tested elsewhere."""

    def write(fit, **options):
        for kind in (Description, *Description.__subclasses__()):
            monkeypatch.setattr(kind, "figures", lambda *_: None)
        body = fit.report(tmp_path / "page.html", **options).read_text().partition("<body>")[2]
        return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", body, flags=re.DOTALL))

    return write


def test_a_report_says_each_thing_once_and_gives_no_advice(page_of):
    fit = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial")
    page = page_of(fit)
    assert "exact=True" in repr(fit.summary()) and "=True" not in page
    for part in ("r ~ LI", "9 events for 1 slope", "off by more than a quarter", "passes its cut-off"):
        assert page.count(part) == 1


@pytest.mark.parametrize(
    ("make", "name", "method"),
    [
        (lambda: gd.glm("y ~ b", BINARY[:19], "binomial", firth=True), "odds ratio", "profile"),
        (lambda: gd.glm("y ~ b | g", COUNTS[:19], "poisson"), "rate ratio", "wald"),
    ],
)
def test_a_report_gives_a_terms_ratio_and_robustness(page_of, make, name, method):
    fit = make()
    page, check = page_of(fit, term="b", level=0.9), fit.robustness("b", level=0.9)
    ratio, lower, upper = map(
        format_number, np.exp([fit.params["b"], *fit.conf_int(0.1, method=method).loc["b"]])
    )
    assert re.search(f"The {name} for b is {ratio}, with a 90% .* interval of {lower} to {upper}", page)
    assert page.count(check.summary().blocks[0].text) == 1


def test_a_report_without_ratios_or_intervals(page_of):
    fit = gd.lm("y ~ b", sample(n=30))
    page, (lower, upper) = page_of(fit, term="b", by="k"), map(format_number, fit.conf_int().loc["b"])
    assert f"{lower} to {upper}" in page and "ratio" not in page and "deleting groups" in page
    page = page_of(gd.svm("y ~ a + b", two_classes(24)), term="a")
    assert "Robustness of a" in page and "interval" not in page and "()" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [({"term": "z"}, "no coefficient 'z'"), ({"by": "k"}, "by="), ({"level": 95}, "level")],
)
def test_a_bad_argument_writes_no_report(tmp_path, options, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        gd.lm("y ~ a", COUNTS).report(tmp_path / "page.html", **options)
    assert not list(tmp_path.iterdir())
