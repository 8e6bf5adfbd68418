"""Every bound against enumeration. Each question is set so that the best set only just answers it."""

from collections import Counter
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy import stats

from glmdiag.diagnostics.proofs import controls, knapsack, sums
from glmdiag.diagnostics.proofs.branching import candidates
from glmdiag.diagnostics.proofs.budget import Budget
from glmdiag.diagnostics.proofs.conditions import Beyond, Insignificant, Significant, TTest
from glmdiag.diagnostics.proofs.controls import CoarseControls, PairedControls
from glmdiag.diagnostics.proofs.knapsack import best_total, priced_total
from glmdiag.diagnostics.proofs.levels import LevelBound
from glmdiag.diagnostics.proofs.maximum import prove_maximum
from glmdiag.diagnostics.proofs.minimum import prove_minimum
from glmdiag.diagnostics.proofs.pairs import coarse_group_bound, scores_of
from glmdiag.diagnostics.proofs.partialled import IllConditioned, partial_out
from glmdiag.diagnostics.proofs.problem import Problem
from glmdiag.diagnostics.proofs.prover import Prover
from tests.diagnostics.proofs.awkward import draw

HAIR = 1e-9  # by which the best set passes, relatively


def examine(seed):
    """Assert that no bound is false, and count what was checked. Every third seed takes the routes for large data."""
    if seed % 3:
        return _examine(seed)
    with (
        patch.multiple(sums, _BLOCK_NUMBERS=128),
        patch.multiple(controls, _MOST_STORED=0, _MOST_PAIRED=4),
        patch.multiple(knapsack, _MOST_LEVELS=2),
    ):
        return _examine(seed)


def _examine(seed):
    awkward, tally = draw(seed), Counter()
    problem, fits = Problem(awkward.given, awkward.contrast, awkward.groups), awkward.fits
    prover = Prover(problem, fits.estimate[0], Budget(1e13))
    rng = np.random.default_rng(seed)
    size, sign = int(rng.integers(1, awkward.sizes[-1] + 1, 2).max()), float(rng.choice([-1, 1]))
    try:
        roots = [
            prover.root,
            *(partial_out(problem.absorbing(each), prover.budget) for each in problem.factors[1:2]),
        ]
    except IllConditioned:
        return Counter(declined=1)
    _check_degrees_of_freedom(awkward, prover.root, size)
    place_of = {chosen: place for place, chosen in enumerate(awkward.sets)}

    def read(values, chosen):
        return values[place_of[tuple(sorted(problem.labels[chosen].tolist()))]]

    for name, condition, meets in _questions(awkward, problem, size, sign):
        root = roots[rng.integers(len(roots))]
        forms = condition.forms(root, size)
        falls = [_true_falls(awkward, root, form) for form in forms]
        lost = np.any([fall >= form.needed for fall, form in zip(falls, forms, strict=True)], axis=0)
        assert lost[meets].all(), f"{name}: a set meets the condition and keeps every form positive"
        which = rng.integers(len(forms))
        tally.update(_check_falls(awkward, root, forms[which], falls[which], size))

        with prover.budget.attempt():
            listed = {
                read(range(len(meets)), each) for each in candidates(root, condition, size, prover.budget)
            }
            assert listed >= set(np.flatnonzero(meets)), f"{name}: branching missed a set"
            tally["branch and bound"] += 1
        fewest = awkward.sizes[meets].min()
        bound = prove_minimum(prover, condition, size, partial(read, meets))
        assert bound <= fewest, f"{name}: proved {bound}, but {fewest} do it"
        tally.update({name: 1, f"{name}, exact": int(bound == fewest)})

    changes = np.nan_to_num(sign * (fits.estimate - fits.estimate[0]), nan=-np.inf)
    best = changes[awkward.sizes <= size].max()
    if best > 1e-6 * abs(fits.estimate[0]) + 1e-9:
        for change_of in (None, partial(read, changes)):
            bound = prove_maximum(prover, sign, size, best * rng.choice([0.5, 0.99]), best * HAIR, change_of)
            assert bound >= best * (1 - HAIR), f"upper bound: proved {bound}, but a set does {best}"
        tally.update({"upper bound": 1, "upper bound, exact": int(bound <= best * (1 + 1e-6))})
    return tally


def _questions(awkward, problem, size, sign):
    """Names, conditions, and which sets meet them: some do, and the empty set does not."""
    fits, allowed = awkward.fits, awkward.sizes <= size
    values = np.where(allowed, sign * fits.estimate, np.nan)
    threshold = np.nanmax(values) - HAIR * (np.nanmax(np.abs(values)) + 1e-3)
    if values[0] < threshold:
        yield "estimate", Beyond(sign * threshold, sign), values > threshold
    pvalues = np.where(allowed, fits.pvalue, np.nan)
    if np.isnan(pvalues[0]):
        return
    alpha = min(np.nanmax(pvalues) * (1 - HAIR), 0.5)
    if max(pvalues[0], 1e-7) < alpha:
        yield "loss of significance", Insignificant(TTest(problem, 1 - alpha, fits.df[0])), pvalues >= alpha
    pvalues = np.nan_to_num(np.where(values > 0, pvalues, 1.0), nan=1.0)
    alpha = max(pvalues.min() * (1 + HAIR), 1e-7)
    if alpha < min(pvalues[0], 0.99) and not problem.ridge.any():
        yield (
            "gain of significance",
            Significant(TTest(problem, 1 - alpha, fits.df[0]), sign),
            pvalues < alpha,
        )


def _check_degrees_of_freedom(awkward, root, size):
    fits, problem = awkward.fits, root.regression.problem
    df = fits.df[(awkward.sizes <= size) & (fits.df > 0.5) & np.isfinite(fits.estimate)]
    rho, test = 1 / np.sqrt(1 + df / stats.t.ppf(0.975, df) ** 2), TTest(problem, 0.95, fits.df[0])
    assert (rho <= test.largest_rho(root, size)).all(), "a set leaves fewer degrees of freedom"
    assert problem.ridge.any() or (rho >= test.smallest_rho(root, size)).all(), "a set leaves more of them"


def _true_falls(awkward, root, form):
    """By set, what it takes from the form."""
    fits = awkward.fits
    a, e = fits.x / root.lengths[0], (fits.y - root.estimate * fits.x) / root.lengths[1]
    u, w = (each[0] * a + each[1] * e for each in (form.u, form.w))
    return form.margin - (u * u - w * w).sum(axis=1)


def _check_falls(awkward, root, form, falls, size):
    """The names of the bounds that were finite, and so could have been false."""
    budget, labels, allowed = Budget(np.inf), root.regression.problem.labels, awkward.sizes <= size
    scores = dict(zip(labels.tolist(), scores_of(root, [form], size, budget)[0], strict=True))
    totals = np.array([sum(map(scores.get, chosen)) for chosen in awkward.sets])
    worst, slack = falls[allowed].max(), form.margin - form.needed
    assert (totals + slack >= falls)[allowed].all(), "pairs: a set takes more than its scores"
    if awkward.groups is None:
        barely = form._replace(margin=worst)
        _check_level_parts(awkward, root, form, size)
        bounds = {
            "levels, coarse": LevelBound(root, barely, awkward.sizes[-1], budget, paired=False).fall(size),
            "levels, paired": LevelBound(root, barely, awkward.sizes[-1], budget, paired=True).fall(size),
        }
    else:
        bounds = {"groups, coarse": coarse_group_bound(root, form, size, budget)}
    for name, bound in bounds.items():
        assert bound + slack >= worst, f"{name}: a set takes {worst}, and the bound is {bound}"
    bounds["pairs of rows" if awkward.groups is None else "pairs of groups"] = totals[allowed].max()
    return [name for name, bound in bounds.items() if bound < 1e6]


def _check_level_parts(awkward, root, form, size):
    """The level bound has slack enough to hide a false step, so each step is checked on its own."""
    bound, rng = LevelBound(root, form, size, Budget(np.inf), paired=False), np.random.default_rng(0)
    Q, u, w, strata = root.blocks[:, 0, :-2], bound._u, bound._w, bound._strata
    labels, sets = root.regression.problem.labels, awkward.sets[: np.count_nonzero(awkward.sizes <= size)]
    gone = np.array([[label in chosen for label in labels.tolist()] for chosen in sets]) * 1.0
    effects = (root.levels[:, None] == np.arange(len(root.totals))) * root.loadings[:, None]
    kept = 1 - gone @ effects**2
    if ((kept > 1e-14) & (kept < 1e-4)).any():
        return  # the formula below would lose too many digits
    shifts = gone[..., None] * effects / np.sqrt(np.where(kept > 1e-14, kept, np.inf))[:, None]
    D = gone[..., None] * np.eye(len(u)) + shifts @ shifts.swapaxes(1, 2)
    slack = 1e-9 + 1e4 * form.error

    made_up = rng.standard_normal(len(u)) * rng.choice([0.02, 0.3])
    made_up -= effects @ (effects.T @ made_up)
    scores = [bound._scores(each, np.array([made_up, -made_up]), 3.0, size) for each in strata]
    totals = sum(
        np.take_along_axis(
            np.pad(table, ((1, 0), (0, 0))), gone[:, each.rows].sum(axis=2).astype(int), 0
        ).sum(1)
        for each, table in zip(strata, scores, strict=True)
    )
    exact = D @ u @ (u + made_up) - D @ w @ w + 3.0 * D @ made_up @ made_up
    assert (totals + slack >= exact).all(), "levels: a set takes more than its scores"
    assert best_total(scores, size) + slack >= totals.max(), "levels: the knapsack's total is too small"
    assert priced_total(scores, size)[0] + slack >= totals.max(), "levels: Lagrange's bound is false"

    if not root.width:
        return
    f, needed = D @ u @ Q @ Q.T, np.quantile(totals, 0.97)
    for kind in (CoarseControls, PairedControls):
        part = kind(Q, u, strata, size, Budget(np.inf))
        assert part.eigenvalue(size) + slack >= np.linalg.eigvalsh(Q.T @ D @ Q).max(), "levels: |T| is larger"
        limits = part.limits(size)
        assert (limits + slack >= [f.max(axis=0), -f.min(axis=0)]).all(), "levels: f passes its limits"
    limits, f = part.tightened(limits, scores, needed, size), f[totals >= needed]
    assert np.all(limits + slack >= np.array([f.max(axis=0), -f.min(axis=0)])), (
        "levels: f passes its tighter limits"
    )
