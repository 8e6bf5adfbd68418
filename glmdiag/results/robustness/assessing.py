"""From the arguments of `robustness`, through searches on arrays, to a `Robustness`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from glmdiag._checks import listing, number, one_of
from glmdiag._work import Work
from glmdiag.diagnostics.subsets.fewest import CHANGES, Overturn, overturn, typical_change
from glmdiag.diagnostics.subsets.linear import count_from_alpha
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.wald import WaldTest
from glmdiag.errors import FitError, GlmdiagError
from glmdiag.protocol import Model, Status, required
from glmdiag.results.labels import STATUS_NAMES
from glmdiag.results.record import Record
from glmdiag.results.robustness.evidence import Evidence
from glmdiag.results.robustness.findings import Outcome, Question
from glmdiag.results.subset.selection import LabelledUnits
from glmdiag.results.targets import contrast_of


def assess_robustness(
    fit: Record, term: Any, *, changes: Any, level: float, max_fraction: float, by: Any, work: Work
) -> tuple[Question, dict[str, Outcome], Evidence]:
    """Give the arguments of `Robustness`."""
    model = fit.model
    changes, level = checked_changes(changes, model), number("level", level, 0, 1, strict=True)
    model.require_optimum("a robustness check")
    labelled = LabelledUnits.of(fit.cases, model.active, by)
    units = labelled.units
    limit = deletion_limit(max_fraction, units.count, labelled.noun)
    target = contrast_of(term, fit.params, "term")
    estimate, se, pvalue, _ = WaldTest.of(model, target.contrast, level)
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
    if units.grouped and _every_group_is_needed(model, units):
        raise FitError(
            "Deleting any one group of by= leaves a coefficient undetermined, as when each has a fixed effect, "
            "so there is nothing to search. influence(by=, exact=True).dfbeta gives each group's effect on the "
            "other terms."
        )

    found = overturn(model, target, changes, level, units, limit, work)
    evidence = Evidence(
        fit, target.contrast, level, units, {change: each.chosen for change, each in found.items()}
    )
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
        errors="" if model.wald is None else model.wald.kind,
        proof=_kind_of_proof(found) if model.quadratic and model.quadratic.exact else None,
        rejected=tuple(STATUS_NAMES[status] for status in rejected),
    )
    return question, outcomes, evidence


def _every_group_is_needed(model: Model, units: Units) -> bool:
    # Each needed group takes up a coefficient, and finding out takes a p-by-p matrix.
    if not (model.one_step and model.quadratic and model.quadratic.can_whiten) or units.count > len(
        model.coef
    ):
        return False
    sets = units.sets(np.flatnonzero(units.eligible))
    return all(model.one_step.without([each]).status[0] == Status.RANK_LOST for each in sets)


def checked_changes(changes: Any, model: Model) -> list[str]:
    """One name or several, without repeats; by default all that the model can judge."""
    if changes is None:
        return ["sign"] if model.wald is None else list(CHANGES)
    given = list(changes) if isinstance(changes, Iterable) and not isinstance(changes, str) else [changes]
    if not given:
        raise GlmdiagError(f"changes is empty; give one or more of {listing(CHANGES)}.")
    checked = list(dict.fromkeys(one_of("changes", each, CHANGES) for each in given))
    if checked != ["sign"]:
        required(model.wald, "Significance", "wald", "Ask for changes=['sign'].")
    return checked


def deletion_limit(max_fraction: float, n: int, noun: str) -> int:
    """How many of n may be deleted; 1 means all but one."""
    share = min(number("max_fraction", max_fraction, 0, 1), 1 - 1e-12)
    return count_from_alpha(share, n, argument="max_fraction", noun=noun)


def _outcome(change: str, found: Overturn, labelled: LabelledUnits, evidence: Evidence) -> Outcome:
    bound = None if found.proof is None else found.proof.fewest
    if not found.reached:
        return Outcome(lower_bound=bound)
    test = WaldTest.of(evidence.model_without(change), evidence.contrast, evidence.level)
    return Outcome(labelled.select(found.chosen), test.estimate, test.se, test.pvalue, bound)


def _kind_of_proof(found: dict[str, Overturn]) -> str | None:
    if "sign" not in found:
        return None
    sign = found["sign"]
    if sign.proof is None:
        return "costly"
    return "pairwise" if sign.proof.kind == "exact" and not sign.reached else sign.proof.kind
