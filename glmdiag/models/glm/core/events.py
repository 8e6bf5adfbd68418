"""How many events a binomial response has, from one pass over the rows."""

from typing import NamedTuple

import numpy as np

from glmdiag.numerics.rows import Block, Rows


class Events(NamedTuple):
    events: float
    trials: float
    grouped: bool  # whether some row holds several trials, so that the dispersion can be judged
    unweighted: bool  # whether rows were counted, because their weights are not counts


def count_events(rows: Rows) -> Events | None:
    """None for proportions that come from no whole counts."""
    events, trials, row_events, row_trials, fractional, grouped = rows.reduce(_counts)
    if not fractional:
        return Events(float(np.round(events)), float(np.round(trials)), grouped > 0, unweighted=False)
    return None if grouped else Events(row_events, row_trials, grouped=False, unweighted=True)


def _counts(block: Block) -> tuple[float, float, float, float, int, int]:
    used, counts = block.weight > 0, block.weight * np.array([block.y, 1 - block.y])
    several = (block.y * (1 - block.y) > 0) | (False if block.trials is None else block.trials > 1)
    return (
        float(counts[0].sum()),
        float(block.weight.sum()),
        float(block.y[used].sum()),
        float(used.sum()),
        int(np.count_nonzero(np.abs(counts - np.round(counts)) > 1e-3)),
        int(np.count_nonzero(several & used)),
    )
