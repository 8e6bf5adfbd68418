"""Most influential subsets of partitioned data: gather the likely rows, then search among them.

The search is the one used in memory. Each of its refits is a fit to all the partitions, so whatever it
reports is exact. It cannot choose a row that was not gathered, and so it proves nothing.
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd

from glmdiag._checks import number, one_of
from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.adapters.dask.cases import Cases
from glmdiag.adapters.dask.excerpt import Excerpt, refuse_pickling
from glmdiag.adapters.dask.gathering import Leaders, cases_at, leading_cases
from glmdiag.adapters.dask.rows import Source
from glmdiag.diagnostics.subsets.linear import allowance, share_of
from glmdiag.diagnostics.subsets.methods import METHODS
from glmdiag.diagnostics.targets import Target, total_derivatives
from glmdiag.errors import DataError, UnsupportedError
from glmdiag.results.robustness import Robustness, assess_robustness
from glmdiag.results.robustness.assessing import checked_changes, deletion_limit
from glmdiag.results.robustness.evidence import FitEvidence, WaldTest
from glmdiag.results.subset import Subset, find_subset
from glmdiag.results.targets import contrast_of

if TYPE_CHECKING:
    from glmdiag.adapters.dask.result import DaskGLMResult

_SPARE_CANDIDATES = 2_000
_MOST_NUMBERS = 1 << 23  # of the model matrix, in the rows that a robustness check may delete


class DaskSubset(Subset):
    """A `Subset` of a Dask frame. Its `positions` count through the partitions, as ``data.compute()`` does."""

    _starts: IntArray

    @property
    def locations(self) -> pd.DataFrame:
        """Each case's `partition` and its `position` there, which identify it even where labels repeat."""
        partition = np.searchsorted(self._starts, self.positions, side="right") - 1
        return pd.DataFrame(
            {"partition": partition, "position": self.positions - self._starts[partition]}, self.cases
        )

    def _state(self) -> NoReturn:
        refuse_pickling()


def cases_of(subset: Subset, source: Source) -> Cases:
    """The cases of a subset that was found in the same rows, by a fit of any formula, in memory or not."""
    selection = subset._selection
    origin = selection.design
    assert origin is not None
    n_rows = subset._starts[-1] if isinstance(subset, DaskSubset) else len(origin.frame)
    if n_rows == source.starts[-1]:
        cases = cases_at(source, selection.positions)
        there, here = np.searchsorted(origin.rows, selection.positions), cases.design
        comparable = origin.response.name == here.response.name
        if origin.labels[there].tolist() == here.labels.tolist() and (
            not comparable or np.array_equal(origin.response.values[there], here.response.values)
        ):
            return cases
    raise DataError(
        "This subset was found in other data, or in the same rows in another order. To delete the rows here that "
        "have its labels, pass subset.cases."
    )


def _rises(target: Target, signs: tuple[float, ...], excerpt: Excerpt) -> list[Array]:
    """For each sign, the rise of ``sign * target`` on deleting each case: to first order, then by one step."""
    model = excerpt._model
    gradient, direct = target.partials(model)
    first_order = -model.case_weights * total_derivatives(model, target)
    one_step = np.nan_to_num(model.deletion_effects(gradient) - direct * model.case_weights)
    return [sign * each for sign in signs for each in (first_order, one_step)]


def _candidates(fit: "DaskGLMResult", target: Target, signs: tuple[float, ...], count: int) -> Leaders:
    return leading_cases(fit._source, fit._envoy().scoring(partial(_rises, target, signs)), count)


def find_dask_subset(
    fit: "DaskGLMResult",
    alpha: float | None,
    h: Any,
    size: int | None,
    direction: str,
    method: str,
    work: Work,
) -> DaskSubset:
    sign = 1.0 if one_of("direction", direction, ("increase", "decrease")) == "increase" else -1.0
    if one_of("method", method, METHODS) not in ("greedy", "linear"):
        raise UnsupportedError(
            f"method={method!r} refits too often for a Dask frame, where each refit reads all the data. Use "
            "'greedy' or 'linear'."
        )
    fit._require_optimum("a most influential subset")
    n = fit._n_active
    allowed, share = allowance(alpha, size, n)
    # Greedy deletion moves the fit, after which other rows may lead.
    count = allowed * (2 if method == "greedy" else 1) + _SPARE_CANDIDATES
    leaders = _candidates(fit, fit._target(h), (sign,), count)
    found = find_subset(
        fit._excerpt(leaders.cases),
        None,
        h,
        size=allowed,
        direction=direction,
        method=method,
        by=None,
        work=work,
    )
    # The search takes the candidates for all the cases. That cancels everywhere but in these facts.
    facts = replace(found._facts, total=n, superquantile=_superquantile(leaders, share))
    subset = DaskSubset(facts, found._selection, found._make_refit, found._make_curve)
    subset._starts = fit._source.starts
    return subset


def _superquantile(leaders: Leaders, share: float) -> float:
    """From the total of the influence values and the lowest of them, which are those of the leading rows."""
    n = leaders.n_active
    count, lowest = share_of(share, n), np.sort(-n * leaders.scores[:, 0])
    split = max(share * n - count, 0.0)
    return float(
        (-n * leaders.totals[0] - lowest[:count].sum() - split * lowest[count]) / (n - count - split)
    )


class _Evidence(FitEvidence):
    @property
    def can_draw_rows(self) -> bool:
        return False  # only the candidates are at hand


def assess_dask_robustness(
    fit: "DaskGLMResult", term: Any, changes: Any, level: float, max_fraction: float, work: Work
) -> Robustness:
    changes, level = checked_changes(changes), number("level", level, 0, 1, strict=True)
    fit._require_optimum("a robustness check")
    n, target = fit._n_active, contrast_of(term, fit.params, "term")
    test = WaldTest(target.contrast, level, fit.use_t)
    estimate, _, upper = test.interval(fit._home._model)
    size, reach = abs(estimate), upper - estimate
    distances = {"sign": size, "significance": abs(size - reach), "both": size + reach}
    most = min(deletion_limit(max_fraction, n, "case"), _MOST_NUMBERS // len(fit._names))
    leaders, limit = _enough_candidates(fit, target, max(distances[change] for change in changes), most)

    share = min((limit + 0.5) / len(leaders.cases), 1.0)
    found = assess_robustness(
        fit._excerpt(leaders.cases),
        term,
        changes=changes,
        level=level,
        max_fraction=share,
        by=None,
        work=work,
    )
    proof = "costly" if "sign" in changes and fit._spec.least_squares else None
    question = replace(found._question, total=n, proof=proof)
    return Robustness(question, found._outcomes, _Evidence(**vars(found._evidence)))


def _enough_candidates(
    fit: "DaskGLMResult", target: Target, distance: float, most: int
) -> tuple[Leaders, int]:
    """Gather from both tails until, to first order, half of the rows allowed would move the target far enough."""
    limit = min(_SPARE_CANDIDATES, most)
    while True:
        leaders = _candidates(fit, target, (1.0, -1.0), limit + _SPARE_CANDIDATES)
        rises = np.sort(leaders.scores[:, 0])
        if limit == most or min(-rises[: limit // 2].sum(), rises[::-1][: limit // 2].sum()) > distance:
            return leaders, limit
        limit = min(4 * limit, most)
