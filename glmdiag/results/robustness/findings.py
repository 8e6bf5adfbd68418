"""What a robustness check asked and found, as plain values and as plain words."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import nan

from glmdiag.report.numbers import count_of, format_number, format_pvalue
from glmdiag.results.subset.selection import Selection


@dataclass(frozen=True)
class Question:
    """The result under test, and the limits of the search."""

    term: str
    level: float
    noun: str  # "case" or "group"
    total: int
    limit: int  # the most that may be deleted
    estimate: float
    se: float
    pvalue: float
    errors: str  # the kind of standard error in words; empty if there is none
    proof: str | None = None  # a key of PROOF_NOTES
    rejected: tuple[str, ...] = ()  # the statuses of sets that were tried and left no target
    learnt: tuple[str, ...] = ()  # what each refit learnt again
    caveat: str = ""
    obstacles: tuple[str, ...] = ()  # further keys, where only some changes have a proof
    null: float = 0.0
    kind: str = "coefficient"  # or a combination of them; a "function" of them; a "joint" test; another "named" target
    indispensable: str = ""  # in words, the units without any one of which there is no estimate

    @property
    def significant(self) -> bool:
        return self.pvalue < 1 - self.level


@dataclass(frozen=True)
class Outcome:
    """The smallest set found for one change, if any, and the refit without it."""

    selection: Selection | None = None
    estimate: float = nan
    se: float = nan
    pvalue: float = nan
    lower_bound: int | None = None
    lost: tuple[str, ...] = ()  # the other coefficients that the refit does not determine

    @property
    def count(self) -> int | None:
        return None if self.selection is None else len(self.selection.labels)


PROOF_NOTES = {
    "attained": "Each lower bound is proved: fewer cannot do it.",
    "proved": "Each lower bound is proved: fewer cannot do it. It need not be attainable, and a larger effort= may "
    "raise it.",
    "sandwich": "There is no proof for significance with sandwich errors, only with the model's own.",
    "penalty": "Under a penalty, the only proof about significance is for its loss, with the null value 0.",
    "nonlinear": "No lower bound is known: there is a proof only for a linear combination of coefficients.",
    "skipped": "No lower bound was sought, because effort=0.",
    "costly": "No lower bound was sought: the proof would take too long for data of this size.",
    "rounding": "A lower bound is missing because rounding error leaves it in doubt. Centre the columns, or remove "
    "those that nearly depend on others.",
    "relearnt": "No lower bound is known: a proof holds the columns fixed, and this formula learns them from the rows.",
    None: "No lower bound is known: there is a proof only for least squares, without instruments.",
    # Only results that were stored in format 1 have these.
    "exact": "The lower bound for the sign is proved, and exact.",
    "pairwise": "The lower bound for the sign is proved: fewer cannot do it. It need not be attainable.",
    "coarse": "The lower bound for the sign is proved, but coarse: a sharper one would take too long for data of "
    "this size.",
}
_IMPOSSIBLE = "it is proved that deleting up to {} never {}"
_NOT_FOUND = "a search found no set of up to {} whose deletion {}, though one may exist"


def proof_note(question: Question, outcomes: Mapping[str, Outcome]) -> str:
    """What is proved, and why the rest is not."""
    unsure = any(each.count not in (None, 1, each.lower_bound) for each in outcomes.values())
    notes = [PROOF_NOTES[key] for key in (question.proof, *question.obstacles)]
    return " ".join(["A set that was found need not be the smallest."] * unsure + notes)


def sentence(question: Question, outcomes: Mapping[str, Outcome]) -> str:
    """The findings in one sentence, fit for a paper."""
    found = sorted((each.count, change) for change, each in outcomes.items() if each.count is not None)
    clauses = [
        _success(question, change, outcomes[change], first=change == found[0][1]) for _, change in found
    ]
    failed = [change for change, each in outcomes.items() if each.count is None]
    proved = [change for change in failed if (outcomes[change].lower_bound or 0) > question.limit]
    unproved = [change for change in failed if change not in proved]
    for wording, changes in ((_IMPOSSIBLE, proved), (_NOT_FOUND, unproved)):
        if changes:
            # What cannot change the sign cannot do both, which then goes without saying.
            changes = [each for each in changes if each != "both" or "sign" not in proved]
            effects = " or ".join(_effect(question, change) for change in changes)
            clauses.append(wording.format(_share(question, question.limit, whole=not clauses), effects))
    against = f", against {question.null:.4g}" * (
        bool(question.null) or question.kind in ("named", "function")
    )
    estimate = format_number(question.estimate) + f" ({_p(question.pvalue)}{against})" * bool(question.errors)
    subject = (
        f"The {question.term}" if question.kind in ("joint", "named") else f"The estimate for {question.term}"
    )
    if question.indispensable:
        clauses.insert(
            0, f"without {question.indispensable} there is none, and among the sets that leave one"
        )
        clauses[:2] = [", ".join(clauses[:2])]
    return f"{subject} is {estimate}; {'; '.join(clauses)}."


def _success(question: Question, change: str, outcome: Outcome, *, first: bool) -> str:
    assert outcome.count is not None
    clause = f"deleting {_share(question, outcome.count, whole=first)} {_effect(question, change)}"
    if outcome.lower_bound == outcome.count > 1:
        return f"{clause}, and no fewer can"
    if outcome.lower_bound is not None and outcome.lower_bound > 1:
        return f"{clause}, which takes at least {outcome.lower_bound:,}"
    return clause


def _share(question: Question, count: int, *, whole: bool) -> str:
    """Such as "4 of the 445 cases (0.9%)", or just "4 (0.9%)" where the whole has been named."""
    among = f" of the {count_of(question.total, question.noun)}" if whole else ""
    percent = 100 * count / question.total
    return f"{count:,}{among} ({format_number(percent, 2)}%)"


def _effect(question: Question, change: str) -> str:
    level = f"at the {100 * (1 - question.level):.6g}% level"
    if question.null:
        own, other = ("above", "below")[:: 1 if question.estimate > question.null else -1]
        if change == "significance" and question.significant:
            return f"leaves it not significantly {own} {question.null:.4g} {level}"
        if change == "sign":
            return f"takes it {other} {question.null:.4g}"
        return f"puts it significantly {other if change == 'both' else own} {question.null:.4g} {level}"
    if change == "sign":
        return "changes its sign"
    if change == "both":
        return f"makes it significant {level} with the opposite sign"
    if question.significant:
        return f"removes its significance {level}"
    return f"makes it significant {level}" + " with the same sign" * (question.kind != "joint")


def _p(pvalue: float) -> str:
    text = format_pvalue(pvalue)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"
