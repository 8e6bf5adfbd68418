"""Scores from all pairs of units: deleting a set takes no more from a form than the sum of its members' scores.

Bounding a double sum over a set by each row's largest entries follows the ACRE algorithm of Rubinstein and Hopkins.
"""

from collections.abc import Sequence

import numpy as np

from glmdiag._typing import Array
from glmdiag.diagnostics.proofs.budget import Budget, require_room
from glmdiag.diagnostics.proofs.conditions import Form
from glmdiag.diagnostics.proofs.partialled import Partialled
from glmdiag.diagnostics.proofs.sums import row_blocks, top
from glmdiag.numerics.rows import squared_norms

_UNBOUNDED = 1e100  # a score that rules nothing out. Unlike infinity, multiples of it can be ranked.


def scoring_cost(fit: Partialled, forms: int, size: int) -> float:
    count, depth, width = fit.blocks.shape
    if fit.regression.problem.grouped:
        pairs = count**2 * (8 + width**2 / 24 + forms * (5 + width / 8))
        return 2e5 + pairs + count * width**2 * (3 + depth / 6)
    pairs = count**2 * (4 + width / 10 + 10 * forms) + 400 * count * (1 + 3 * forms) if size > 1 else 0
    return 8e4 * (1 + forms) + count * (width + 20 * forms) + pairs


def scores_of(fit: Partialled, forms: Sequence[Form], size: int, budget: Budget) -> Array:
    """(forms, free units), for sets of at most `size`."""
    budget.spend(scoring_cost(fit, len(forms), size))
    if fit.regression.problem.grouped:
        return _of_groups(fit, forms, size)
    scores = np.zeros((len(forms), len(fit.free)))
    scores[:, ~fit.inert] = _of_rows(fit.among(~fit.inert) if fit.inert.any() else fit, forms, size)
    return scores


def _of_rows(fit: Partialled, forms: Sequence[Form], size: int) -> Array:
    """Scale M to ``I - R``, with a zero diagonal in R, and u and w with it. Over a set, with d the row sums of ``|R|``,

    ``u' inv(I - R) u <= u'u + u'R u + sum((R u)^2 / (1 - d))`` and ``w' inv(I - R) w >= w'w + w'R w``.
    """
    rows, loadings, levels, count = fit.blocks[:, 0], fit.loadings, fit.levels, len(fit.free)
    slack = np.maximum(1 - loadings**2 - squared_norms(rows[:, :-2]), fit.errors[0])
    root = np.sqrt(slack)
    rows, loadings = rows / root[:, None], loadings / root
    one_level = not count or levels.min() == levels.max()
    Q = np.column_stack([rows[:, :-2], loadings]) if one_level else rows[:, :-2]
    vectors = [np.array([form.u, form.w]) @ rows[:, -2:].T for form in forms]
    d, (paired, pulled) = np.zeros(count), np.zeros((2, len(forms), count))
    for block in row_blocks(count if size > 1 else 0, count):
        R = Q[block] @ Q.T
        if not one_level:
            R += (levels[block, None] == levels) * np.outer(loadings[block], loadings)
        np.fill_diagonal(R[:, block], 0.0)
        d[block] = top(np.abs(R), size - 1)
        for each, both in enumerate(vectors):
            paired[each, block] = top(R * ((both[:, block].T * (1, -1)) @ both), size - 1)
            pulls = R * both[0]
            pulled[each, block] = np.maximum(top(pulls, size - 1), top(-pulls, size - 1))
    scores = paired + pulled**2 / np.maximum(1 - d, fit.errors[0])
    for score, form, (u, w) in zip(scores, forms, vectors, strict=True):
        score += u**2 - w**2 + form.allowance(slack * (1 - d))
    return np.minimum(scores, _UNBOUNDED * (1 + d))


def _of_groups(fit: Partialled, forms: Sequence[Form], size: int) -> Array:
    """With ``T = Q_S'Q_S`` and ``v = Q_S'z_S``, the sum of squares of z falls by ``|z_S|^2 + v' inv(I - T) v``."""
    count, p = len(fit.free), fit.width
    require_room(count * (p + 2) ** 2)
    grams = fit.blocks.transpose(0, 2, 1) @ fit.blocks
    parts = grams[:, :p, :p].reshape(count, p * p)
    trace = parts[:, :: p + 1].sum(axis=1)
    # The largest eigenvalue of T is its mean one, plus at most the Frobenius norm of what is left.
    parts[:, :: p + 1] -= trace[:, None] / max(p, 1)
    overlaps = _paired(parts, parts, size)
    spread = np.sqrt(top(overlaps, size) * (p - 1) / p) if p else 0.0
    least = 1 - min(top(trace, size) / max(p, 1) + spread, top(trace, size))
    scores = np.empty((len(forms), count))
    for score, form in zip(scores, forms, strict=True):
        if np.isinf(form.allowance(least)):
            score[:] = _UNBOUNDED * (1 + overlaps)
            continue
        v, v_bar = grams[:, :p, p:] @ form.u, grams[:, :p, p:] @ form.w
        score[:] = _own_part(fit, form) + form.allowance(least)
        score += _paired(np.hstack([v / least, -v_bar]), np.hstack([v, v_bar]), size)
    return scores


def coarse_group_bound(fit: Partialled, form: Form, size: int, budget: Budget) -> float:
    """The most that `size` groups take from a form, by the triangle inequality. It looks at no pairs."""
    budget.spend(1e5 + 10 * fit.blocks.size)
    Q, u = fit.blocks[..., :-2], fit.blocks[..., -2:] @ form.u
    least = 1 - top(np.einsum("grp,grp->g", Q, Q), size)
    if np.isinf(allowance := form.allowance(least)):
        return np.inf
    pulls = np.linalg.norm(np.einsum("grp,gr->gp", Q, u), axis=1)
    return float(top(_own_part(fit, form), size) + top(pulls, size) ** 2 / least + allowance)


def _own_part(fit: Partialled, form: Form) -> Array:
    return squared_norms(fit.blocks[..., -2:] @ form.u) - squared_norms(fit.blocks[..., -2:] @ form.w)


def _paired(left: Array, right: Array, size: int) -> Array:
    """For each row of ``left @ right.T``, its diagonal entry and the most that ``size - 1`` others add."""
    sums = np.einsum("ij,ij->i", left, right)
    for block in row_blocks(len(left) if size > 1 else 0, len(left)):
        products = left[block] @ right.T
        np.fill_diagonal(products[:, block], 0.0)
        sums[block] += top(products, size - 1)
    return sums
