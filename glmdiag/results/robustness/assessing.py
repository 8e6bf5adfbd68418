"""From the arguments of `robustness`, through searches on arrays, to a `Robustness`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from glmdiag._checks import listing, number, one_of
from glmdiag._work import Work
from glmdiag.diagnostics.batches import members_of
from glmdiag.diagnostics.subsets.fewest import CHANGES, Overturn, overturn, typical_change
from glmdiag.diagnostics.subsets.linear import count_from_alpha
from glmdiag.errors import FitError, GlmdiagError
from glmdiag.models.glm.core.wide import is_wide
from glmdiag.protocol import Status
from glmdiag.results.labels import STATUS_NAMES
from glmdiag.results.robustness.evidence import FitEvidence, WaldTest
from glmdiag.results.robustness.findings import Outcome, Question
from glmdiag.results.robustness.result import Robustness
from glmdiag.results.subset.selection import LabelledUnits
from glmdiag.results.targets import contrast_of

if TYPE_CHECKING:
    from glmdiag.models.glm.result import GLMResult


def assess_robustness(
    fit: "GLMResult", term: Any, *, changes: Any, level: float, max_fraction: float, by: Any, work: Work
) -> Robustness:
    changes, level = checked_changes(changes), number("level", level, 0, 1, strict=True)
    fit._require_optimum("a robustness check")
    model, labelled = fit._model, LabelledUnits.of(fit._design, fit._model.active, by)
    units = labelled.units
    limit = deletion_limit(max_fraction, units.count, labelled.noun)
    target = contrast_of(term, fit.params, "term")
    test = WaldTest(target.contrast, level, fit.use_t)
    estimate, se, pvalue = test.at(model)
    if changes != ["sign"] and not se > 0:
        raise FitError(
            f"The standard error of {target.name} is {se:.3g}, so significance means nothing here. Ask for "
            "changes=['sign'], or check for a perfect fit or, under HC2 and HC3, a case of leverage 1."
        )

    if "sign" in changes and abs(estimate) <= 1e-12 * typical_change(model, target):
        raise FitError(
            f"The estimate for {target.name} is 0 up to rounding, so it has no sign to change. Ask for "
            "changes=['significance']."
        )
    if units.grouped and _every_group_is_needed(fit, by):
        raise FitError(
            "Deleting any one group of by= leaves a coefficient undetermined, as when each has a fixed effect, "
            "so there is nothing to search. influence(by=, exact=True).dfbeta gives each group's effect on the "
            "other terms."
        )

    found = overturn(model, target, changes, test.critical, units, limit, work)
    evidence = FitEvidence(fit, test, units, {change: each.chosen for change, each in found.items()})
    outcomes = {change: _outcome(change, each, labelled, evidence) for change, each in found.items()}
    rejected = sorted({status for each in found.values() for status in each.rejected})
    question = Question(
        term=target.name,
        level=level,
        noun=labelled.noun,
        total=units.count,
        limit=limit,
        estimate=estimate,
        se=se,
        pvalue=pvalue,
        errors=fit.cov_type + (", clustered" if fit._design.cluster is not None else ""),
        proof=_kind_of_proof(found) if model.is_quadratic else None,
        rejected=tuple(STATUS_NAMES[status] for status in rejected),
    )
    return Robustness(question, outcomes, evidence)


def _every_group_is_needed(fit: "GLMResult", by: Any) -> bool:
    if is_wide(fit._model.block):  # finding out would take a p-by-p matrix
        return False
    codes, groups = fit._design.groups(by)
    occupied = np.unique(codes[fit._model.active])
    if len(occupied) > len(fit._names):  # each needed group takes up a coefficient
        return False
    sets = members_of(codes, len(groups))
    return all(
        fit._model.one_step([sets[group]]).status[0] == Status.RANK_LOST for group in occupied.tolist()
    )


def checked_changes(changes: Any) -> list[str]:
    """One name or several, without repeats."""
    given = list(changes) if isinstance(changes, Iterable) and not isinstance(changes, str) else [changes]
    if not given:
        raise GlmdiagError(f"changes is empty; give one or more of {listing(CHANGES)}.")
    return list(dict.fromkeys(one_of("changes", each, CHANGES) for each in given))


def deletion_limit(max_fraction: float, n: int, noun: str) -> int:
    """How many of n may be deleted; 1 means all but one."""
    share = min(number("max_fraction", max_fraction, 0, 1), 1 - 1e-12)
    return count_from_alpha(share, n, argument="max_fraction", noun=noun)


def _outcome(change: str, found: Overturn, labelled: LabelledUnits, evidence: FitEvidence) -> Outcome:
    bound = None if found.proof is None else found.proof.fewest
    if not found.reached:
        return Outcome(lower_bound=bound)
    return Outcome(labelled.select(found.chosen), *evidence.test.at(evidence.model_without(change)), bound)


def _kind_of_proof(found: dict[str, Overturn]) -> str | None:
    if "sign" not in found:
        return None
    sign = found["sign"]
    if sign.proof is None:
        return "costly"
    return "pairwise" if sign.proof.kind == "exact" and not sign.reached else sign.proof.kind
