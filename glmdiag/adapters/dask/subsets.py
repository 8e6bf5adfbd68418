"""Most influential subsets of partitioned data: gather the likely rows, then search among them.

The search is the one used in memory. Each of its refits is a fit to all the partitions, so whatever it
reports is exact. It cannot choose a row that was not gathered, and so it proves nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from glmdiag._checks import one_of
from glmdiag._typing import IntArray
from glmdiag._work import Work
from glmdiag.adapters.dask.cases import Cases
from glmdiag.adapters.dask.gathering import Leaders, cases_at, leading_cases
from glmdiag.adapters.dask.influence import WHY_UNSAVED
from glmdiag.adapters.dask.rows import Source
from glmdiag.adapters.dask.totals import Derivatives
from glmdiag.diagnostics.subsets.linear import allowance, share_of
from glmdiag.diagnostics.subsets.methods import METHODS
from glmdiag.diagnostics.targets import Target
from glmdiag.errors import DataError
from glmdiag.formula import Design
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.protocol import refuse
from glmdiag.results.record import Record
from glmdiag.results.relearning import learnt_by
from glmdiag.results.robustness import Robustness, assess_robustness
from glmdiag.results.robustness.assessing import checked_claim, deletion_limit
from glmdiag.results.storage import Unsaved
from glmdiag.results.subset import Subset, SubsetQuestion, find_subset, selection_of
from glmdiag.results.subset.finding import FoundSubset
from glmdiag.results.subset.selection import LabelledUnits
from glmdiag.results.targets import resolve_target

_SPARE_CANDIDATES = 2_000
_MOST_NUMBERS = 1 << 23  # of the model matrix, in the rows that a robustness check may delete


class DaskSubset(Unsaved, Subset):
    """A `Subset` of a Dask frame. Its `positions` count through the partitions, as ``data.compute()`` does."""

    _WHY_UNSAVED = WHY_UNSAVED

    def __init__(self, found: FoundSubset, starts: IntArray) -> None:
        super().__init__(*found._replace(selection=replace(found.selection, n_rows=int(starts[-1]))))
        self._starts = starts

    @property
    def locations(self) -> pd.DataFrame:
        """Each case's `partition` and its `position` there, which identify it even where labels repeat."""
        partition = np.searchsorted(self._starts, self.positions, side="right") - 1
        return pd.DataFrame(
            {"partition": partition, "position": self.positions - self._starts[partition]}, self.cases
        )


def cases_of(subset: Subset, source: Source) -> Cases:
    """The cases of a subset that was found in the same rows, by a fit of any formula, in memory or not."""
    selection = selection_of(subset)
    origin = selection.origin
    if (selection.n_rows or len(origin.frame)) == source.starts[-1]:
        cases = cases_at(source, selection.positions)
        there, here = np.searchsorted(origin.rows, selection.positions), cases.design
        response = origin.response if isinstance(origin, Design) else None
        if origin.labels[there].tolist() == here.labels.tolist() and (
            response is None
            or response.name != here.response.name
            or np.array_equal(response.values[there], here.response.values)
        ):
            return cases
    raise DataError(
        "This subset was found in other data, or in the same rows in another order. To delete the rows here that "
        "have its labels, pass subset.cases."
    )


@dataclass(frozen=True)
class Search:
    """A fit's record, with the way to the record of any rows that are gathered."""

    fit: Record
    source: Source
    record_of: Callable[[Cases], Record]
    n_active: int

    def _leaders(self, target: Target, signs: tuple[float, ...], count: int) -> Leaders:
        derivatives = Derivatives.of(cast(GlmModel, self.fit.model), target)
        return leading_cases(self.source, partial(derivatives.rises, signs), count)

    def subset(
        self, alpha: float | None, h: Any, size: int | None, direction: str, method: str, work: Work
    ) -> DaskSubset:
        sign = 1.0 if one_of("direction", direction, ("increase", "decrease")) == "increase" else -1.0
        if one_of("method", method, METHODS) not in ("greedy", "linear"):
            refuse(
                f"method={method!r}",
                "memory",
                "Each refit reads the whole Dask frame, so use 'greedy' or 'linear'.",
            )
        self.fit.model.require_optimum("a most influential subset")
        allowed, share = allowance(alpha, size, self.n_active)
        # Greedy deletion moves the fit, after which other rows may lead.
        count = allowed * (2 if method == "greedy" else 1) + _SPARE_CANDIDATES
        leaders = self._leaders(resolve_target(h, self.fit.determined_part), (sign,), count)
        record = self.record_of(leaders.cases)
        labelled = LabelledUnits.of(record.cases, record.model.active, None)
        found = find_subset(record, SubsetQuestion(labelled, direction, method, allowed, share), h, work)
        # The search takes the candidates for all the cases. That cancels everywhere but in these facts.
        facts = replace(found.facts, total=self.n_active, superquantile=_superquantile(leaders, share))
        return DaskSubset(found._replace(facts=facts), self.source.starts)

    def robustness(
        self, term: Any, changes: Any, null: float, level: float, max_fraction: float, work: Work
    ) -> Robustness:
        model = cast(GlmModel, self.fit.model)
        claim, changes = checked_claim(self.fit.determined_part, term, changes, null, level)
        target, test = claim.target, claim.test(model)
        size, reach = abs(test.estimate - null), test.half_width if not claim.is_joint else 0.0
        distances = {"sign": size, "significance": abs(size - reach), "both": size + reach}
        most = min(deletion_limit(max_fraction, self.n_active, "case"), _MOST_NUMBERS // len(model.coef))
        leaders, limit = self._enough_leaders(target, max(distances[change] for change in changes), most)

        options = {
            "changes": changes,
            "level": level,
            "null": null,
            "max_fraction": min((limit + 0.5) / len(leaders.cases), 1.0),
        }
        question, outcomes, evidence = assess_robustness(
            self.record_of(leaders.cases), term, **options, by=None, effort=0.0, work=work
        )
        proof = (
            question.proof if learnt_by(self.fit) else "costly" if model.inference.loss.quadratic else None
        )
        return Robustness(replace(question, total=self.n_active, proof=proof), outcomes, evidence)

    def _enough_leaders(self, target: Target, distance: float, most: int) -> tuple[Leaders, int]:
        """Gather from both tails until, to first order, half of the rows allowed would move the target enough."""
        limit = min(_SPARE_CANDIDATES, most)
        while True:
            leaders = self._leaders(target, (1.0, -1.0), limit + _SPARE_CANDIDATES)
            rises = np.sort(leaders.scores[:, 0])
            if limit == most or min(-rises[: limit // 2].sum(), rises[::-1][: limit // 2].sum()) > distance:
                return leaders, limit
            limit = min(4 * limit, most)


def _superquantile(leaders: Leaders, share: float) -> float:
    """From the total of the influence values and the lowest of them, which are those of the leading rows."""
    n = leaders.n_active
    count, lowest = share_of(share, n), np.sort(-n * leaders.scores[:, 0])
    split = max(share * n - count, 0.0)
    return float(
        (-n * leaders.totals[0] - lowest[:count].sum() - split * lowest[count]) / (n - count - split)
    )
