"""Which cases decide what a lasso selects."""

from itertools import compress
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from glmdiag._checks import listing, suggestion
from glmdiag._keys import State
from glmdiag._typing import BoolArray, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.subsets.claims import Claim
from glmdiag.diagnostics.subsets.fewest import overturn
from glmdiag.diagnostics.subsets.proving import Proving
from glmdiag.diagnostics.targets import Linear, Target
from glmdiag.errors import GlmdiagError
from glmdiag.formula import index_from_state, index_to_state
from glmdiag.models.lasso.core.model import LassoModel
from glmdiag.models.lasso.core.threshold import BeyondThreshold
from glmdiag.models.lasso.switches import Switches
from glmdiag.protocol import Model, Status
from glmdiag.report.document import Note, Paragraph, Summary, SummaryBlock, Table
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import count_of
from glmdiag.results.display import Shown
from glmdiag.results.distances import Groups
from glmdiag.results.estimates import record_of
from glmdiag.results.labels import marked, status_series
from glmdiag.results.record import Record
from glmdiag.results.relearning import Relearner, learnt_by
from glmdiag.results.relearnt_targets import relearnt_target
from glmdiag.results.robustness.assessing import deletion_limit
from glmdiag.results.storage import Stored
from glmdiag.results.subset.selection import LabelledUnits
from glmdiag.results.wording import describe_losses, joined

_KEYS = "row_groups", "relearnt", "status", "unique", "unit", "term"
_ROWS_SHOWN, _LABELS_SHOWN = 15, 4


class SelectionChanges(Shown, Stored):
    """The columns that enter or leave a lasso when each case, or group, is deleted exactly.

    A lasso's `selection` method makes one. A column whose coefficient is not unique is never counted.

    Examples
    --------
    >>> changes = gd.lasso("progression ~ .", gd.datasets.load("diabetes"), lam=1400).selection()
    >>> changes.table.columns.tolist()
    ['entered', 'left', 'n_changes', 'unique', 'status']
    """

    def __init__(self, fit: Record, switches: Switches) -> None:
        self._fit, self._switches, self._model = fit, switches, cast(LassoModel, fit.model)
        self._labels, self._noun = (
            switches.groups.labels,
            "case" if switches.groups.codes is None else "group",
        )
        self._selected = set(compress(fit.terms, self._model.selected))
        self._names = list(
            dict.fromkeys([*compress(fit.terms, ~self._model.fit.problem.free), *switches.term])
        )
        self._units_of: dict[str, list[int]] = {name: [] for name in self._names}
        for unit, name in zip(switches.unit.tolist(), switches.term, strict=True):
            self._units_of[name].append(unit)

    @property
    def table(self) -> pd.DataFrame:
        """By case or group: the columns that have `entered` and `left` without it, and how many those are.

        `unique` says whether both fits have only one optimum. Where `status` is not "ok", `n_changes` is missing.
        """
        switches, count = self._switches, len(self._labels)
        entered, left = [()] * count, [()] * count  # type: list[Any], list[Any]
        for unit, name in zip(switches.unit, switches.term, strict=True):
            (left if name in self._selected else entered)[unit] += (name,)
        changes = pd.array(np.bincount(switches.unit, minlength=count), "Int64")
        changes[switches.status != Status.OK] = pd.NA
        status = status_series(switches.status, self._labels).array
        columns = {
            "entered": entered,
            "left": left,
            "n_changes": changes,
            "unique": switches.unique,
            "status": status,
        }
        return marked(pd.DataFrame(columns, self._labels), exact=True)

    @property
    def terms(self) -> pd.DataFrame:
        """By column: whether it is `selected`, its `estimate`, and the single deletions that change that.

        `n_deletions` counts them, and is missing if the coefficient is not unique; `cases` lists their labels.
        """
        units, names = self._units_of.values(), self._names
        counts = pd.array([len(each) for each in units], "Int64")
        counts[self._is_open] = pd.NA
        columns = {
            "selected": [name in self._selected for name in names],
            "estimate": self._fit.params.reindex(names).to_numpy(),
            "n_deletions": counts,
            "cases": [self._labels[each].tolist() for each in units],
        }
        return marked(pd.DataFrame(columns, pd.Index(names, name="term")), exact=True)

    @property
    def _is_open(self) -> BoolArray:
        return np.isin(self._names, list(compress(self._fit.terms, self._model.fit.open)))

    def fewest(
        self, terms: Any = None, *, max_fraction: float = 0.1, progress: bool | None = None
    ) -> pd.DataFrame:
        """Find few cases whose joint deletion makes a column leave, or enter: ``min |S|`` with ``b_(-S)`` switched.

        Each set comes from the search of `robustness`, and is confirmed by a refit. R has no counterpart.

        Parameters
        ----------
        terms : str or list of str, optional
            The columns; by default the selected ones.
        max_fraction : float, default 0.1
            Give up beyond this share of the cases.
        progress : bool, optional
            Whether to show a bar; by default, after two seconds.

        Returns
        -------
        DataFrame
            By column: `selected`, `n_dropped` (missing if no set was found), `cases`, and `minimal`, which says
            whether it is proved that no smaller set will do. That is so for 1 and 2 only.

        Examples
        --------
        >>> changes = gd.lasso("progression ~ .", gd.datasets.load("diabetes"), lam=2000).selection()
        >>> changes.fewest("sex")["n_dropped"].tolist()
        [8]
        """
        labelled = LabelledUnits.of(self._fit.cases, self._model.active, self._switches.groups)
        limit = min(deletion_limit(max_fraction, labelled.units.count, self._noun), labelled.units.count - 1)
        names, work, rows = self._checked(terms), Work(1, progress), []
        all_known = bool(self._switches.unique.all())
        with work.bar("Searching", len(names)) as bar:
            for name in names:
                chosen = self._units_of[name][:1] or self._search(name, labelled, limit, work)
                minimal = len(chosen) == 1 or (len(chosen) == 2 and all_known)
                rows.append(
                    (name in self._selected, len(chosen) or pd.NA, self._labels[chosen].tolist(), minimal)
                )
                bar.advance()
        table = pd.DataFrame(
            rows, pd.Index(names, name="term"), ["selected", "n_dropped", "cases", "minimal"]
        )
        return table.astype({"n_dropped": "Int64"})

    def _checked(self, terms: Any) -> list[str]:
        known = [name for name in compress(self._names, ~self._is_open) if name in self._fit.terms]
        if terms is None:
            return [name for name in known if name in self._selected]
        names = list(terms) if pd.api.types.is_list_like(terms) else [terms]
        for name in names:
            if name not in known:
                why = "is not unique" if name in self._names else "is not a penalised column"
                raise GlmdiagError(
                    f"terms: {name!r} {why}; use one of {listing(known)}.{suggestion(name, known)}"
                )
        return list(dict.fromkeys(names))

    def _search(self, name: str, labelled: LabelledUnits, limit: int, work: Work) -> list[int]:
        fit, column = self._model.fit, self._fit.terms.index(name)
        side = np.sign(fit.beta[column] or fit.solution.correlations[column]) or 1.0
        term, relearner = (
            Linear(name, np.eye(1, len(fit.beta), column)[0]),
            Relearner(self._fit, self._switches.row_groups),
        )

        def confirm(cases: IntArray) -> tuple[Model, BeyondThreshold] | None:
            fresh: Any = self._without(relearner, term, cases)
            return fresh and (fresh[0], BeyondThreshold(name, fresh[1].contrast, side))

        claim = Claim(BeyondThreshold(name, term.contrast, side), 0.0, 0.95)
        found = overturn(self._model, claim, ["sign"], labelled.units, limit, work, confirm, Proving(0.0, 0))[
            "sign"
        ]
        if not found.reached or (fresh := confirm(labelled.units.cases(found.chosen))) is None:
            return []
        # A coefficient can pass through 0 to the other sign, and so be selected still.
        switched = bool(fresh[0].coef @ fresh[1].contrast) != (name in self._selected)
        return found.chosen.tolist() if switched else []

    def _without(self, relearner: Relearner, term: Linear, cases: IntArray) -> tuple[Model, Target] | None:
        if self._switches.relearnt:
            return relearnt_target(relearner, term.name, term, cases)
        refit = self._model.refit(cases, np.zeros(len(cases)))
        return (refit, term) if refit.determines(term.contrast[None]) else None

    def plot(self, *, label: int = 3, ax: Any = None) -> Any:
        """Draw a line for each column that some deletion switches, with a mark at each case that does.

        Parameters
        ----------
        label : int, default 3
            How many cases to name: those that switch the most columns.
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        from glmdiag.report.plots import selection_plot

        lines = [(name, name in self._selected, self._units_of[name]) for name in self._switched]
        return selection_plot(lines, self._labels, noun=self._noun, label=label, ax=ax)

    @property
    def _switched(self) -> list[str]:
        """The columns that some deletion switches, most often first."""
        return sorted(filter(self._units_of.get, self._names), key=lambda name: -len(self._units_of[name]))

    def summary(self) -> Summary:
        """Say how many deletions change the selection, and list the columns that they change.

        Returns
        -------
        Summary
            It prints as text and shows as HTML in a notebook; see also its `as_latex` and `as_markdown`.
        """
        switches, names, noun = self._switches, self._switched, self._noun
        blocks: list[SummaryBlock] = [Paragraph(" ".join(findings_of(self._fit, switches)))]
        if names:
            shown = names[:_ROWS_SHOWN]
            columns = {
                "Without one, it": ["leaves" if name in self._selected else "enters" for name in shown],
                f"{noun.capitalize()}s that do this": [len(self._units_of[name]) for name in shown],
                "Which": [self._some_labels(self._units_of[name]) for name in shown],
            }
            blocks.append(
                Table(pd.DataFrame(columns, shown), formats={f"{noun.capitalize()}s that do this": "count"})
            )
        notes = [f"{count_of(len(names) - _ROWS_SHOWN, 'more column')} not shown."] * (
            len(names) > _ROWS_SHOWN
        )
        notes.append(f"Each {noun} was deleted exactly, at the same lam.")
        if learnt := learnt_by(self._fit):
            notes.append(
                f"Each fit learns {joined(learnt)} again."
                if switches.relearnt
                else f"Each fit keeps {joined(learnt)}."
            )
        return Summary(f"Which {noun}s decide the selection", [*blocks, Note(" ".join(notes))])

    def _some_labels(self, units: list[int]) -> str:
        return ", ".join(
            [*map(label_text, self._labels[units[:_LABELS_SHOWN]]), *["..."] * (len(units) > _LABELS_SHOWN)]
        )

    def _state(self) -> State:
        groups, *rest = self._switches
        state = dict(zip(_KEYS, rest, strict=True))
        return {
            "fit": self._fit.result(),
            "codes": groups.codes,
            "labels": index_to_state(groups.labels),
            **state,
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        groups = Groups(state["codes"], index_from_state(state["labels"]))
        rest = (state[key] for key in _KEYS)
        return cls(record_of(state["fit"]), Switches(groups, *rest))


def findings_of(fit: Record, switches: Switches) -> list[str]:
    """In sentences, what single deletions do to the selection."""
    model, (codes, labels) = cast(LassoModel, fit.model), switches.groups
    noun, total = (
        ("case", int(model.active.sum())) if codes is None else ("group", len(set(codes[model.active])))
    )
    selected = list(compress(fit.terms, model.selected))
    switched, changing = dict.fromkeys(switches.term), len(np.unique(switches.unit))
    leaving, entering = (
        [name for name in selected if name in switched],
        [name for name in switched if name not in selected],
    )
    doubtful = np.count_nonzero(~switches.unique & (switches.status == Status.OK))
    sentences = [
        f"The fit selects {len(selected):,} of {count_of(int((~model.fit.problem.free).sum()), 'column')}."
    ]
    if not changing:
        sentences.append(
            f"No single {noun} {'is found to change' if doubtful else 'changes'} that when it is deleted."
        )
    else:
        sentences.append(
            f"Deleting one {noun} changes the selection for {changing:,} of the {total:,} {noun}s."
        )
        sentences += [f"One deletion can remove {listing(leaving)}."] * bool(leaving)
        sentences += [f"One deletion can bring in {listing(entering)}."] * bool(entering)
    if doubtful:
        sentences.append(
            f"For {count_of(doubtful, noun)} the optimum is not unique, and the columns concerned are not counted."
        )
    return sentences + describe_losses(labels, switches.status, noun)
