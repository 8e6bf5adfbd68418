"""What `gd.table` shows, and in which row. Its numbers are compared with R's in tests/r."""

import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import glmdiag as gd
from glmdiag.models.glm.result import GLMResult
from glmdiag.results.coefficient_names import pieces_of

MEN = gd.datasets.load("nsw").assign(
    employed=lambda d: d["re78"] > 0,
    band=lambda d: np.select([d["age"] < 21, d["age"] < 28], ["a", "b:c"], "d"),
)
TIMES = "\N{MULTIPLICATION SIGN}"


def lm(terms, data=MEN, **options):
    return gd.lm(f"re78 ~ {terms}", data, **options)


def cells(*fits, **options):
    """By the name of each row that has one."""
    frame = gd.table(fits, **{"stars": False, "digits": 0, **options}).blocks[0].frame
    return {name: list(row) for name, row in zip(frame.index, frame.to_numpy(), strict=True) if name}


def terms(*fits, **options):
    rows = list(cells(*fits, **options))
    return rows[: rows.index("Observations")]


def notes(*fits, **options):
    return " ".join(block.text for block in gd.table(fits, **options).blocks[1:])


@pytest.mark.parametrize(
    "parts",
    [
        ["a[T.b:c]", "x"],
        ["cut(x)[T.[0,2)]", "z"],
        ["`a:b`", "I(x == ':)')"],
        ["o.Linear", "p(x)[1]"],
        ["a (b"],
    ],
)
def test_names_split_at_the_colons_between_variables(parts):
    assert ["".join(piece) for piece in pieces_of(":".join(parts))] == parts


def test_an_interaction_has_one_row_however_it_was_typed():
    one, other = lm("treat * band"), lm("band * treat + educ")
    want = [f"{one.params['treat:band[T.b:c]']:.0f}", f"{other.params['band[T.b:c]:treat']:.0f}"]
    assert cells(one, other)["treat:band[T.b:c]"] == want and len(terms(one, other)) == 7
    for keep in ("band:treat", re.compile("^treat:")):
        assert cells(one, other, keep=keep)["treat:band[T.b:c]"] == want
    both = gd.from_function(lambda rows: {"a:b": 1.0, "b:a": 2.0}, MEN)
    assert list(cells(both).items())[:2] == [("a:b", ["1"]), ("b:a", ["2"])]


def test_keep_orders_and_drop_hides():
    fit = lm("treat * educ + factor(nodegree) + band")
    kept = ["band[T.b:c]", "band[T.d]", "factor(nodegree)[T.1]", "treat"]
    assert terms(fit, keep=["band", "nodegree", "treat"]) == kept
    shown = cells(fit, drop=["Intercept", re.compile("educ|band"), "AIC"])
    assert list(shown) == ["treat", "factor(nodegree)[T.1]", "Observations", "R-squared"]


def test_a_variables_label_reaches_its_levels_and_interactions():
    rename = {"treat": "Training", "band": "Age", "band[T.d]": "Oldest", "Observations": "Men"}
    assert list(cells(lm("treat * band"), rename=rename, drop="Intercept"))[:6] == [
        *("Training", "Age: b:c", "Oldest"),
        *(f"Training {TIMES} Age: b:c", f"Training {TIMES} Oldest", "Men"),
    ]
    fits = lm("educ"), lm("age")
    joined = cells(*fits, rename={"educ": "Years", "age": "Years"})["Years"]
    assert joined == [f"{fit.params.iloc[1]:.0f}" for fit in fits]
    assert terms(*fits, rename=str.upper) == ["INTERCEPT", "EDUC", "AGE"]


def test_reference_levels():
    fit, other = lm("band"), lm("band", MEN.assign(band=pd.Categorical(MEN["band"], ["d", "a", "b:c"])))
    assert "band[T.a]" not in cells(fit) and cells(fit, interval=True)["band[T.a]"] == ["ref."]
    mixed, gap = cells(fit, other), fit.params["band[T.d]"]
    assert (mixed["band[T.a]"], mixed["band[T.d]"]) == (["ref.", f"{-gap:.0f}"], [f"{gap:.0f}", "ref."])
    assert list(cells(lm("C(band, contr.SAS)"), reference=True).values())[3] == ["ref."]
    with pytest.warns(gd.GlmdiagWarning):
        emptied = fit.refit(drop=MEN["band"] == "a")
    aliased = lm('I(band == "a") + band')
    assert "band[T.a]" not in cells(aliased, reference=True)
    for without in (emptied, lm("0 + band"), lm("C(band, contr.sum)")):
        assert ["ref."] not in cells(without, reference=True).values()


def test_stars_are_chosen():
    fit = lm("treat")  # p = 0.0048
    for stars, mark in [((0.01, 0.1, 0.05), "***"), ({"†": 0.1, "*": 0.001}, "†"), (0.001, ""), (True, "**")]:
        assert cells(fit, stars=stars)["treat"] == [f"1794{mark}"]
    assert notes(fit, stars=(0.01, 0.1)).endswith("* p < 0.1, ** p < 0.01.")


def test_the_note_names_the_ratio():
    kinds = [("binomial", "logit"), ("quasibinomial", "log"), ("poisson", "log"), ("gaussian", "identity")]
    fits = [gd.glm("employed ~ treat", MEN, family, link=link) for family, link in kinds]
    assert notes(*fits, exponentiate=[True, True, True, False], keep="treat").startswith(
        "Odds ratios in (1); risk ratios in (2); rate ratios in (3); coefficients in (4). 95% Wald"
    )
    with pytest.warns(gd.GlmdiagWarning, match="under the identity link"):
        gd.table(fits, exponentiate=True)


def test_fits_on_different_rows_get_a_note():
    fit, halves = lm("treat"), [MEN.iloc[start:440:2].reset_index(drop=True) for start in (0, 1)]
    same = [
        (fit, gd.glm("employed ~ age", MEN.iloc[::-1], "binomial")),
        (fit, lm("age", MEN.assign(age=MEN["age"] - 25))),
        (fit.refit(drop=3), lm("treat", MEN.drop(3).reset_index(drop=True))),
    ]
    different = [
        (fit, lm("age", MEN.assign(age=MEN["age"].mask(MEN.index == 5)))),
        (fit.refit(drop=3), fit.refit(drop=4)),
        [lm("treat", half) for half in halves],
    ]
    assert ["different rows" in notes(*pair) for pair in same + different] == [False] * 3 + [True] * 3


def test_absorbed_effects_are_yes_or_no():
    def absorbing(*effects):
        class Absorbing(GLMResult):
            _record = property(lambda self: replace(super()._record, absorbed=effects))

        fit = lm("treat")
        return Absorbing(fit._cases, fit._model, fit._spec)

    fits = (
        absorbing("educ", "age^band"),
        absorbing("band^age"),
        lm("treat + factor(educ)"),
        lm("treat + educ"),
    )
    assert list(cells(*fits, keep="treat", rename={"age": "Age"}).items())[1:3] == [
        ("educ fixed effects", ["yes", "no", "yes", "no"]),
        (f"Age {TIMES} band fixed effects", ["yes", "yes", "no", "no"]),
    ]


@pytest.mark.parametrize(("by", "noun", "total"), [(None, "Cases", 445), ("age", "Groups", 34)])
def test_the_robustness_rows_are_each_fits_own(by, noun, total):
    fits = lm("factor(treat)"), lm("treat", MEN, lam=1.0), lm("age")
    options = {"by": by, "max_fraction": 0.3, "level": 0.9}
    shown = cells(*fits, robustness="treat", **options)
    check = fits[0].robustness("factor(treat)[T.1]", changes=["sign", "significance"], **options)
    for change, row in [("significance", "lose significance"), ("sign", "change sign")]:
        count = len(check.cases[change])
        assert shown[f"{noun} to {row}"][0] == f"{count} ({100 * count / total:.2g}%)"
    assert shown[f"{noun} to lose significance"][1:] == ["", ""] and shown[f"{noun} to change sign"][1]


def test_a_result_that_is_not_significant_or_not_overturned():
    fit = lm("age")
    assert fit.pvalues["age"] > 0.05 and "Cases to gain significance" in cells(fit, robustness="age")
    options = {"robustness": "treat", "max_fraction": 0.005}
    assert cells(lm("treat"), **options)["Cases to change sign"] == ["none found"]
    assert "went up to 0.5% of the cases" in notes(lm("treat"), **options)


def test_a_fit_without_coefficients_or_without_a_sign_leaves_the_others_their_rows():
    data = pd.DataFrame({"x": [-1.0, 1] * 10, "flat": [0, 0, 1, 1] * 5}).assign(y=lambda d: d["x"] + d.index)
    fits = gd.lm("y ~ x", data), gd.lm("flat ~ x", data), gd.svm("I(y > 9) ~ x + flat", data, kernel="rbf")
    with pytest.warns(gd.GlmdiagWarning, match="has no sign to change"):
        shown = cells(*fits, flip="x", max_fraction=0.5)
    count = fits[0].robustness("x", changes="sign", max_fraction=0.5).table["n_dropped"].item()
    assert shown["Cases to flip x"] == [str(count), "NA", ""]


def test_users_text_stays_text(tmp_path):
    text = r"<i>$a_b$</i> & \bf |*c*| 5%"
    options = {"rename": {"treat": text}, "stars": {"<&": 0.05}, "interval": True, "pvalues": True}
    table = gd.table({text: lm("treat + band")}, robustness="treat", **options)
    for page in (table.as_html(), table.as_markdown()):
        assert "<i>" not in page and "<&" not in page and page.count("&lt;i&gt;") == 3
    latex = table.as_latex(caption=text, label="tab:a")
    assert latex.count(r"\$a\_b\$") == 4 and r"\bf" not in latex
    if shutil.which("pdflatex"):
        source = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{latex}\end{{document}}"
        (tmp_path / "a.tex").write_text(source)
        subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, check=True, capture_output=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "traet"}, "keep: 'traet' matches no.*Did you mean 'treat'"),
        ({"drop": [3]}, "drop must hold names"),
        ({"rename": {"aeg": "Age"}}, "rename: 'aeg'"),
        ({"rename": ["Age"]}, "rename must be a dict"),
        ({"rename": {"treat": None}}, "must be text"),
        ({"rename": {"treat": "A", "band[T.d]": "A"}}, "the same label"),
        ({"exponentiate": [True, False]}, "2 values for 1 fits"),
        ({"interval": 0.9}, "interval=True, level=0.9"),
        ({"interval": "profile"}, "Use interval='wald'"),
        ({"stars": {"1": 0.05}}, "cannot follow a number"),
        ({"stars": (0.05, 0.05)}, "repeats a limit"),
        ({"stars": (5, 1)}, "below 1"),
        ({"digits": -1}, "digits=-1"),
        ({"robustness": "band"}, "must name one coefficient"),
        ({"by": "educ"}, "Give one of those too"),
        ({"by": "edu", "cooks": True}, "Did you mean 'educ'"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        gd.table([lm("treat + band", cov="HC1")], **options)
