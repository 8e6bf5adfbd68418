"""From the arguments of `robustness`, through searches on arrays, to a `Robustness`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from glmdiag._checks import confidence_level, listing, number, one_of
from glmdiag._typing import IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.subsets.claims import CHANGES, Claim
from glmdiag.diagnostics.subsets.fewest import Overturn, overturn
from glmdiag.diagnostics.subsets.linear import count_from_alpha
from glmdiag.diagnostics.subsets.objective import without
from glmdiag.diagnostics.subsets.proving import Proving
from glmdiag.diagnostics.targets import FirstStageF, HeldOutLoss, Linear, Smooth
from glmdiag.errors import FitError, GlmdiagError
from glmdiag.protocol import Model, required
from glmdiag.results.labels import STATUS_NAMES
from glmdiag.results.record import Record
from glmdiag.results.relearning import Relearner, agrees_below, learnt_by
from glmdiag.results.relearnt_targets import relearnt_target
from glmdiag.results.robustness.evidence import Evidence
from glmdiag.results.robustness.findings import Outcome, Question
from glmdiag.results.subset.selection import LabelledUnits, lost_terms
from glmdiag.results.targets import contrast_of, require_identified, resolve_target
from glmdiag.results.wording import listed_labels
from glmdiag.targets import TargetRequest


def assess_robustness(
    fit: Record,
    term: Any,
    *,
    changes: Any,
    level: float,
    max_fraction: float,
    by: Any,
    effort: float,
    null: float,
    work: Work,
) -> tuple[Question, dict[str, Outcome], Evidence]:
    """Give the arguments of `Robustness`."""
    whole, fit = fit.model, fit.determined_part
    model = fit.model
    effort = number("effort", effort, 0)
    claim, changes = checked_claim(fit, term, changes, null, level)
    target = claim.target
    labelled = LabelledUnits.of(fit.cases, model.active, by)
    units = labelled.units
    total = replace(units, active=whole.active).count
    limit = min(deletion_limit(max_fraction, total, labelled.noun), units.count - 1)
    estimate, se, pvalue, _ = claim.test(model)
    _require_something_to_change(claim, model, changes)

    relearner, valid_below = Relearner(fit, labelled.row_groups), 0.0
    if isinstance(target, Linear):
        valid_below = agrees_below(fit, target.contrast, grouped=units.grouped)
    relearn = partial(relearnt_target, relearner, term, target)
    found = overturn(model, claim, changes, units, limit, work, relearn, Proving(effort, valid_below))
    evidence = Evidence(
        relearner, term, claim, units, {change: each.chosen for change, each in found.items()}
    )
    outcomes = {change: _outcome(change, each, labelled, evidence) for change, each in found.items()}
    rejected = sorted({status for each in found.values() for status in each.rejected})
    proof, *obstacles = _standing(found, outcomes, limit)
    question = Question(
        term=target.name,
        level=claim.level,
        noun=labelled.noun,
        total=total,
        limit=limit,
        estimate=estimate,
        se=se,
        pvalue=pvalue,
        errors=model.wald.kind if model.wald and claim.has_test else "",
        proof=proof,
        rejected=tuple(STATUS_NAMES[status] for status in rejected),
        learnt=tuple(learnt_by(fit)),
        caveat="" if model.wald is None or changes == ["sign"] else model.wald.caveat,
        obstacles=tuple(filter(None, obstacles)),
        null=claim.null,
        kind=_kind(claim, term),
        indispensable=_named(labelled, found[changes[0]].indispensable),
    )
    return question, outcomes, evidence


def checked_claim(fit: Record, term: Any, changes: Any, null: Any, level: Any) -> tuple[Claim, list[str]]:
    """With the changes: one name or several, without repeats; by default all that can be judged."""
    model, null, level = fit.model, number("null", null), confidence_level("level", level)
    if changes is not None:
        given = list(changes) if isinstance(changes, Iterable) and not isinstance(changes, str) else [changes]
        if not given:
            raise GlmdiagError(f"changes is empty; give one or more of {listing(CHANGES)}.")
        changes = list(dict.fromkeys(one_of("changes", each, CHANGES) for each in given))
        if changes != ["sign"]:
            required(model.wald, "Significance", "wald", "Ask for changes=['sign'].")
    model.require_optimum("a robustness check")
    target = contrast_of(term, fit.params, "term") if _is_combination(term) else resolve_target(term, fit)
    require_identified(target, fit, "term")
    claim = Claim(target, null, level)
    if claim.is_joint and null:
        raise GlmdiagError(
            "null= is for one quantity. Give a joint test its values as gd.targets.wald(terms, null=)."
        )
    if isinstance(target, FirstStageF | HeldOutLoss) and null <= 0:
        raise GlmdiagError(
            f"The {target.name} is never negative. Give the value that it should cross, as in null=10."
        )
    possible = (
        ["significance"] if claim.is_joint else list(CHANGES) if model.wald and claim.has_test else ["sign"]
    )
    if wrong := [each for each in changes or () if each not in possible]:
        raise GlmdiagError(
            f"changes={wrong} has no meaning for the {target.name}. Ask for changes={possible}."
        )
    return claim, changes or possible


def _kind(claim: Claim, term: Any) -> str:
    if _is_combination(term):
        return "coefficient"
    return "joint" if claim.is_joint else "function" if isinstance(claim.target, Smooth) else "named"


def _is_combination(term: Any) -> bool:
    return not (isinstance(term, TargetRequest) or callable(term))


def _require_something_to_change(claim: Claim, model: Model, changes: list[str]) -> None:
    target, (estimate, se, pvalue, _) = claim.target, claim.test(model)
    if np.isnan(estimate):
        raise FitError(
            f"The {target.name} has no value here. With G clusters, test at most G - 1 restrictions together."
        )
    if changes != ["sign"] and np.isnan(pvalue):
        raise FitError(
            f"The standard error of {target.name} is {se:.3g}, so significance means nothing here. Ask for "
            "changes=['sign'], or check for a perfect fit or, under HC2 and HC3, a case of leverage 1."
        )
    size = abs(target.contrast) @ model.coefficient_sizes() if isinstance(target, Linear) else 0.0
    if "sign" in changes and abs(estimate - claim.null) <= 1e-12 * claim.typical_change(model) + 1e-14 * size:
        raise FitError(
            f"The estimate for {target.name} is {claim.null:g} up to rounding, so it has no sign to change."
            + " Ask for changes=['significance']." * bool(model.wald)
            + " For a column that a lasso did not select, use selection().fewest()." * bool(model.largest_lam)
        )


def _named(labelled: LabelledUnits, units: IntArray) -> str:
    return listed_labels(labelled.labels[units], "or", noun=labelled.noun) if len(units) else ""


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
