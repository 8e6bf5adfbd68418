"""A response as a family needs it: coded, and checked against the family's range."""

from dataclasses import replace
from typing import Any

import numpy as np

from glmdiag._typing import Array
from glmdiag.errors import warn
from glmdiag.formula import Design, NewRows, Response, support
from glmdiag.models.glm.core.families import Binomial, Family, Gaussian, Poisson, is_whole
from glmdiag.models.glm.core.losses import Loss
from glmdiag.numerics.coordinates import NullSpace
from glmdiag.numerics.rows import Block
from glmdiag.results.prediction import warn_of_aliased_rows

_SUPPORTS = {Binomial: "proportion", Poisson: "count", Gaussian: "real"}


def make_block(family: Family, design: Design, case_weights: Array | None = None) -> Block:
    y, trials = code_response(family, design.response, design.labels)
    ones = np.ones(len(y))
    prior = ones if design.weights is None else design.weights
    prior, case = prior if trials is None else prior * trials, ones if case_weights is None else case_weights
    offset = np.zeros(len(y)) if design.offset is None else design.offset
    return Block(design.X, y, prior, case, offset, trials, design.cluster)


def encode_rows(
    design: Design, loss: Loss, aliases: NullSpace | None, newdata: Any, response: bool
) -> NewRows:
    """New rows, their response coded as the fit's."""
    return coded_rows(design, loss, aliases, design.encoding.encode(newdata, response=response))


def coded_rows(design: Design, loss: Loss, aliases: NullSpace | None, rows: NewRows) -> NewRows:
    warn_of_aliased_rows(aliases, rows)
    if rows.response is None:
        return rows
    y, trials = code_response(
        loss.family, replace(design.response, values=rows.response), rows.labels[rows.complete]
    )
    weights = np.ones(len(y)) if rows.weights is None else rows.weights
    return replace(rows, response=y, weights=weights if trials is None else weights * trials)


def code_response(family: Family, response: Response, labels: Any) -> support.Coded:
    kinds = (name for kind, name in _SUPPORTS.items() if isinstance(family, kind))
    return support.code_response(family.name, next(kinds, "positive"), response, labels)


def doubt_about_counts(family: Family, block: Block) -> str:
    """What is odd about counts that are not whole numbers; empty if nothing is."""
    if not family.fixed_dispersion:
        return ""
    if isinstance(family, Binomial):
        partial = np.flatnonzero(block.y * (1 - block.y))
        successes = block.y[partial] * (block.prior if block.trials is None else block.trials)[partial]
        if (np.abs(successes - np.round(successes)) > 1e-3).any():
            return "does not give whole numbers of successes. Give the trials as weights=, or use 'quasibinomial'"
    elif not is_whole(block.y).all():
        return (
            "is not whole numbers, so it is not counts. For rates use an offset; otherwise use 'quasipoisson'"
        )
    return ""


def warn_about_counts(name: str, doubt: str) -> None:
    if doubt:
        warn(f"The response {name} {doubt}. As it stands, standard errors and the AIC may mean little.")
