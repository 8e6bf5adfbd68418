"""A response as a family needs it: coded, and checked against the family's range."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from glmdiag._checks import listing
from glmdiag._typing import Array, BoolArray
from glmdiag.errors import DataError, warn
from glmdiag.formula import Design, NewRows, Response
from glmdiag.models.glm.core.families import Binomial, Family, Gaussian, Poisson, is_whole
from glmdiag.models.glm.core.losses import Loss
from glmdiag.numerics.coordinates import NullSpace
from glmdiag.numerics.rows import Block
from glmdiag.report.numbers import count_of


class Coded(NamedTuple):
    y: Array
    trials: Array | None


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
    if aliases is not None and (odd := np.count_nonzero(aliases.components(rows.X).any(axis=1))):
        warn(
            f"In {count_of(odd, 'row')} of newdata the columns do not depend on each other as they did in the "
            "fit, so results there hang on which coefficient was aliased. Remove the redundant term."
        )
    if rows.response is None:
        return rows
    y, trials = code_response(
        loss.family, replace(design.response, values=rows.response), rows.labels[rows.complete]
    )
    weights = np.ones(len(y)) if rows.weights is None else rows.weights
    return replace(rows, response=y, weights=weights if trials is None else weights * trials)


def code_response(family: Family, response: Response, labels: Any) -> Coded:
    name, values, levels = response.name, response.values, response.levels

    def refuse(bad: BoolArray, needs: str, fix: str) -> None:
        if bad.any():
            rows = bad if bad.ndim == 1 else bad.any(axis=1)
            raise DataError(
                f"family={family.name!r} needs {needs}, but the response {name} has {listing(np.unique(values[bad]))} "
                f"(rows {listing(labels[rows])}). {fix}"
            )

    if isinstance(family, Binomial):
        if values.ndim == 2:
            refuse(
                values < 0, "counts of successes and failures", "The second column is failures, not trials."
            )
            trials = values.sum(axis=1)
            return Coded(np.divide(values[:, 0], trials, out=np.zeros(len(trials)), where=trials > 0), trials)
        if levels is not None and len(levels) != 2:
            raise DataError(
                f"family={family.name!r} needs two levels, but the response {name} has {len(levels)}: "
                f"{listing(levels)}. Say which is success, as in I({name} == {levels[-1]!r}) ~ ..."
            )
        fix = "Code it 0/1, or write cbind(successes, failures), or give proportions with the trials as weights=."
        refuse((values < 0) | (values > 1), "values from 0 to 1", fix)
    elif values.ndim == 2:
        raise DataError(
            f"The response {name} has two columns, which only family='binomial' or 'quasibinomial' takes."
        )
    elif levels is not None and levels != (False, True):
        raise DataError(
            f"family={family.name!r} needs numbers, but the response {name} has the levels {listing(levels)}. "
            "For two classes use family='binomial'."
        )
    elif isinstance(family, Poisson):
        refuse(values < 0, "counts of 0 or more", "Check for a code that stands for missing.")
    elif not isinstance(family, Gaussian):
        refuse(
            values <= 0, "positive values", "Leave out those rows, or use family='quasipoisson' for zeros."
        )
    return Coded(values, None)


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
