"""Every bound against enumeration. Each question is set so that the best set only just answers it."""

from collections import Counter
from functools import partial

import numpy as np

from glmdiag.diagnostics.proofs.branching import candidates
from glmdiag.diagnostics.proofs.budget import Budget
from glmdiag.diagnostics.proofs.conditions import Beyond, Insignificant, Significant, TTest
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
    """Assert that no bound is false, and count what was checked."""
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
