"""The scores of HC2 and HC3, by rows or by clusters, with the effects in the hat matrix."""

from typing import NamedTuple

import numpy as np

from glmdiag._memory import require_memory
from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.batches import members_of
from glmdiag.errors import UnsupportedError
from glmdiag.models.panel.core.fit import PanelFit
from glmdiag.numerics.removal import padded
from glmdiag.numerics.sandwich import LEVERAGE_ONE


class Scores(NamedTuple):
    sums: Array  # by row or cluster
    alone: Array  # root-weighted regressors along directions of leverage 1, whose residual is 0


def corrected_scores(fit: PanelFit, keys: IntArray | None, cov: str) -> Scores:
    """Residuals times a power of ``I - H_gg``, as Bell and McCaffrey have it."""
    regression, power = fit.regression, -0.5 if cov == "HC2" else -1.0
    if not regression.projection.is_exact:
        raise UnsupportedError(
            f"cov={cov!r} needs every row's leverage, which is out of reach here. Use cov='HC1'."
        )
    if keys is None:
        inflation = _inflation(fit.unit_weights * fit.leverages(), power)
        scores = fit.unit_weights * np.sqrt(fit.case_weights) * regression.residuals * inflation
        alone = regression.fitted[inflation == 0] * np.sqrt(fit.unit_weights[inflation == 0, None])
        return Scores(regression.fitted * scores[:, None], alone)

    cases, parts = np.flatnonzero(regression.weights > 0), [Scores(regression.X[:0], regression.X[:0])]
    members = [cases[each] for each in members_of(keys[cases], int(keys.max()) + 1) if len(each)]
    for _, rows, filled in padded(members):
        what = f"cov={cov!r} with clusters of {rows.shape[1]:,} rows"
        require_memory(4 * rows.size * rows.shape[1], what, "Use cov='jackknife' or 'HC1'.", UnsupportedError)
        rows = np.where(filled, rows, rows[:, :1])
        roots = np.sqrt(regression.weights[rows] * filled)[:, :, None]
        x, r = regression.fitted[rows] * roots, regression.residuals[rows, None] * roots
        values, vectors = np.linalg.eigh(regression.projection.blocks(rows) * roots * roots.mT + x @ x.mT)
        x, inflation = vectors.mT @ x, _inflation(values, power)
        parts.append(Scores(((r.mT @ vectors * inflation[:, None]) @ x)[:, 0], x[inflation == 0]))
    return Scores(*map(np.vstack, zip(*parts, strict=True)))


def _inflation(leverages: Array, power: float) -> Array:
    return np.where(1 - leverages > LEVERAGE_ONE, 1 - leverages, np.inf) ** power
