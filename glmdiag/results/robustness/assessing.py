"""From the arguments of `robustness`, through searches on arrays, to a `Robustness`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from glmdiag._checks import confidence_level, listing, number, one_of
from glmdiag._work import Work
from glmdiag.diagnostics.subsets.fewest import CHANGES, Overturn, overturn, typical_change
from glmdiag.diagnostics.subsets.linear import count_from_alpha
from glmdiag.diagnostics.subsets.objective import without
from glmdiag.diagnostics.subsets.proving import Proving
from glmdiag.diagnostics.wald import WaldTest
from glmdiag.errors import FitError, GlmdiagError
from glmdiag.protocol import Model, required
from glmdiag.results.labels import STATUS_NAMES
from glmdiag.results.record import Record
from glmdiag.results.relearning import Relearner, agrees_below, learnt_by
from glmdiag.results.robustness.evidence import Evidence
from glmdiag.results.robustness.findings import Outcome, Question
from glmdiag.results.subset.selection import LabelledUnits, lost_terms
from glmdiag.results.targets import contrast_of, require_identified


def assess_robustness(
    fit: Record,
    term: Any,
    *,
    changes: Any,
    level: float,
    max_fraction: float,
    by: Any,
    effort: float,
    work: Work,
) -> tuple[Question, dict[str, Outcome], Evidence]:
    """Give the arguments of `Robustness`."""
    whole, fit = fit.model, fit.determined_part
    model = fit.model
    changes, level = checked_changes(changes, model), confidence_level("level", level)
    effort = number("effort", effort, 0)
    model.require_optimum("a robustness check")
    labelled = LabelledUnits.of(fit.cases, model.active, by)
    units = labelled.units
    total = replace(units, active=whole.active).count
    limit = min(deletion_limit(max_fraction, total, labelled.noun), units.count - 1)
    target = contrast_of(term, fit.params, "term")
    require_identified(target, fit, "term")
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

    relearner = Relearner(fit)
    proving = Proving(effort, agrees_below(fit, target.contrast, grouped=units.grouped))
    found = overturn(
        model, target, changes, level, units, limit, work, partial(relearner.term_without, target), proving
    )
    chosen = {change: each.chosen for change, each in found.items()}
    evidence = Evidence(relearner, target.contrast, level, units, chosen)
    outcomes = {change: _outcome(change, each, labelled, evidence) for change, each in found.items()}
    rejected = sorted({status for each in found.values() for status in each.rejected})
    proof, *obstacles = _standing(found, outcomes, limit)
    question = Question(
        term=target.name,
        level=level,
        noun=labelled.noun,
        total=total,
        limit=limit,
        estimate=estimate,
        se=se,
        pvalue=pvalue,
        errors="" if model.wald is None else model.wald.kind,
        proof=proof,
        rejected=tuple(STATUS_NAMES[status] for status in rejected),
        learnt=tuple(learnt_by(fit)),
        caveat="" if model.wald is None or changes == ["sign"] else model.wald.caveat,
        obstacles=tuple(filter(None, obstacles)),
    )
    return question, outcomes, evidence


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
    bound = found.proof.fewest
    if not found.reached:
        return Outcome(lower_bound=bound)
    test, cases = evidence.test_without(found.chosen), labelled.units.cases(found.chosen)
    lost = lost_terms(evidence.fit, without(evidence.fit.model, cases))
    return Outcome(labelled.select(found.chosen), test.estimate, test.se, test.pvalue, bound, lost)


def _standing(found: dict[str, Overturn], outcomes: dict[str, Outcome], limit: int) -> list[str | None]:
    """Keys of `PROOF_NOTES`: one for the bounds if there are any, and one for each reason why some are missing."""
    met = [each.lower_bound == (each.count or limit + 1) for each in outcomes.values() if each.lower_bound]
    obstacles = dict.fromkeys(each.proof.obstacle for each in found.values() if not each.proof.fewest)
    return [*(["attained" if all(met) else "proved"] if met else []), *obstacles]
