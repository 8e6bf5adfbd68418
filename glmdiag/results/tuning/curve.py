"""Leave-one-out fits along a grid of penalties."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from glmdiag._typing import Array
from glmdiag._work import Progress, Work
from glmdiag.diagnostics.deletion import held_out_scores
from glmdiag.errors import FitError, UnsupportedError, quietly
from glmdiag.protocol import Status, required
from glmdiag.results.estimates import record_of
from glmdiag.results.record import Record
from glmdiag.results.tuning.criteria import MOST_DECADES, assess, best_row, is_flat

_CLOSE = 1.001  # times the best loss: at an edge, the curve may yet fall below that


class Curve:
    """The held-out scores and the complexity at the penalties tried so far."""

    def __init__(self, fit: Record, criterion: str, n_jobs: int | None) -> None:
        self.fit, self.criterion, self._work = fit, criterion, Work(n_jobs, False)
        self._points: dict[float, tuple[Array, float]] = {}

    def add(self, grid: Iterable[float], bar: Progress) -> None:
        with_lam = required(self.fit.with_lam, "tune", "penalty")
        for lam in grid:
            model, complexity = record_of(with_lam(lam)).model, np.nan
            scores = np.full_like(required(model.predictor, "tune", "predictor").scores, np.nan)
            if model.status == Status.OK:
                scores = held_out_scores(model, self._work)[1]
                with suppress(UnsupportedError):
                    complexity = model.complexity()
            self._points[lam] = scores, complexity
            bar.advance()

    def table(self) -> pd.DataFrame:
        grid = sorted(self._points)
        scores, complexity = zip(*map(self._points.__getitem__, grid), strict=True)
        means = assess(self.fit.model, np.array(scores), self.criterion)
        return pd.DataFrame(means).assign(complexity=complexity, lam=grid)

    def best(self) -> int:
        """Its row in the table."""
        return best_row(self.table(), self.criterion, self.fit.model)


def explore(curve: Curve, bar: Progress) -> None:
    """Try a geometric grid, and extend it by a decade at a time."""
    largest = curve.fit.model.largest_lam
    anchor, steps = (largest, 6) if largest else (curve.fit.result().lam or 1.0, 3)
    ends = {-1: -2, 1: 0 if largest else 2}  # in decades from the anchor, by direction

    def add(first: int, last: int) -> None:
        for step in range(first, last + 1):
            with suppress(FitError), quietly():  # the caller did not choose this penalty
                curve.add([anchor * 10 ** (step / steps)], bar)

    add(ends[-1] * steps, ends[1] * steps)
    for _ in range(MOST_DECADES):
        losses, best = curve.table()["loss"].to_numpy(), curve.best()
        ways = [
            way
            for way, edge, decade in (
                (-1, 0, losses[: steps + 1]),
                (1, len(losses) - 1, losses[-steps - 1 :]),
            )
            if (is_flat(losses) and not largest)
            or ((best == edge or losses[edge] <= _CLOSE * losses[best]) and not is_flat(decade))
        ]
        for way in ways:
            add(*sorted([ends[way] * steps + way, (ends[way] + way) * steps]))
            ends[way] += way
        if not ways:
            break
