"""A response as a family needs it: coded, and checked against the family's support."""

from typing import Any, NamedTuple

import numpy as np

from glmdiag._checks import listing
from glmdiag._typing import Array, BoolArray
from glmdiag.errors import DataError
from glmdiag.formula.model_data import Response


class Coded(NamedTuple):
    y: Array
    trials: Array | None


def code_response(family: str, support: str, response: Response, labels: Any) -> Coded:
    """`support` is "real", "proportion", "count" or "positive", and `family` is the name for messages."""
    name, values, levels = response.name, response.values, response.levels

    def refuse(bad: BoolArray, needs: str, fix: str) -> None:
        if bad.any():
            rows = bad if bad.ndim == 1 else bad.any(axis=1)
            raise DataError(
                f"family={family!r} needs {needs}, but the response {name} has {listing(np.unique(values[bad]))} "
                f"(rows {listing(labels[rows])}). {fix}"
            )

    if support == "proportion":
        if values.ndim == 2:
            refuse(
                values < 0, "counts of successes and failures", "The second column is failures, not trials."
            )
            trials = values.sum(axis=1)
            return Coded(np.divide(values[:, 0], trials, out=np.zeros(len(trials)), where=trials > 0), trials)
        if levels is not None and len(levels) != 2:
            raise DataError(
                f"family={family!r} needs two levels, but the response {name} has {len(levels)}: "
                f"{listing(levels)}. Say which is success, as in I({name} == {levels[-1]!r}) ~ ..."
                + ", or use gd.multinom."
                * (len(levels) > 2)
            )
        fix = "Code it 0/1, or write cbind(successes, failures), or give proportions with the trials as weights=."
        refuse((values < 0) | (values > 1), "values from 0 to 1", fix)
    elif values.ndim == 2:
        raise DataError(
            f"The response {name} has two columns, which only family='binomial' or 'quasibinomial' takes."
        )
    elif levels is not None and levels != (False, True):
        raise DataError(
            f"family={family!r} needs numbers, but the response {name} has the levels {listing(levels)}. "
            "For two classes use family='binomial'."
        )
    elif support == "count":
        refuse(values < 0, "counts of 0 or more", "Check for a code that stands for missing.")
    elif support == "positive":
        refuse(
            values <= 0, "positive values", "Leave out those rows, or use family='quasipoisson' for zeros."
        )
    return Coded(values, None)
