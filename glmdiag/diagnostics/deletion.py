"""What deleting each case, or each group, does to the fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from glmdiag._typing import Array, IntArray, Matrix
from glmdiag._work import Work
from glmdiag.diagnostics.batches import Answers, per_case, per_set
from glmdiag.numerics.classifier import pairs_behind
from glmdiag.protocol import LinearShifts, Model, PairDesign, Paths, Shifts, Status, required

_MOST_OPERATIONS = 3e10

Reader = Callable[[Shifts], Array]  # one row of output per fit, such as `Measure.of` or `coef_of`


def coef_of(shifts: Shifts) -> Array:
    return shifts.coef()


def delete_cases(
    model: Model, readers: Sequence[Reader], work: Work, *, exact: bool = True, cases: IntArray | None = None
) -> Answers:
    """The status of each deletion, then what each of `readers` makes of it."""
    cases = np.arange(len(model.active)) if cases is None else cases
    if not exact and model.one_step is not None:
        return delete_sets(model, list(cases[:, None]), readers, work, exact=False)
    ask = partial(_deleted if exact else _extrapolated, readers)
    return per_case(model.paths(len(cases)), cases, ask, work, "Deleting cases")


def delete_leading_cases(model: Model, readers: Sequence[Reader], work: Work) -> tuple[Answers, IntArray]:
    """One step for every case, and then exact deletion for the `exact_cases` that lead. Those come second.

    Each column of each reader, and each coefficient, has its leaders in turn.
    """
    answers = delete_cases(model, [*readers, coef_of], work, exact=False)
    sizes = np.abs(np.nan_to_num(np.column_stack(answers[1:]), nan=np.inf))
    count = min(int(model.exact_cases), len(sizes) - 1)
    top = np.argpartition(-sizes, count, axis=0)[:count]
    top = np.take_along_axis(top, np.argsort(-np.take_along_axis(sizes, top, 0), axis=0), 0).ravel()
    leaders = top[np.sort(np.unique(top, return_index=True)[1])[:count]]
    for everyone, exact in zip(answers, delete_cases(model, readers, work, cases=leaders), strict=False):
        everyone[leaders] = exact
    return answers[:-1], leaders


def delete_sets(
    model: Model, sets: Sequence[IntArray], readers: Sequence[Reader], work: Work, *, exact: bool = True
) -> Answers:
    """As `delete_cases`, for whole sets."""
    if exact:
        paths = model.paths(len(sets))
        size = paths.batch_size if model.refits_only else max(1, min(paths.batch_size, len(sets) // 16))
        return per_set(sets, partial(_read_sets, paths.without, readers), work, size)
    one_step = required(model.one_step, "exact=False for groups", "one_step", "Use exact=True.")
    return per_set(sets, partial(_read_sets, one_step.without, readers), work)


def held_out_scores(model: Model, work: Work, readers: Sequence[Reader] = ()) -> Answers:
    """The status of each deletion, the case's score in the fit without it, then what `readers` give."""
    predictor = required(model.predictor, "Leaving one out", "predictor", "Use influence().dfbeta.")
    cases = np.arange(len(model.active))
    status, change, *others = per_case(
        model.paths(len(cases)), cases, partial(_held_out, readers), work, "Leaving out"
    )
    return status, np.where(status == 0, (predictor.scores + change).T, np.nan).T, *others


def held_out_classifications(model: Model, work: Work) -> Answers:
    """As `held_out_scores`, but a fit that is separated, or has lost rank or a class, gives what it still can.

    That takes a refit for each such case, and where there are very many they have no scores.
    """
    status, scores = held_out_scores(model.determined_part, work)
    is_open = ~np.isfinite(scores.reshape(len(status), -1)).all(axis=1) & (status != Status.NOT_CONVERGED)
    cases = np.flatnonzero(is_open & model.active)
    status[cases], scores[cases] = np.where(status[cases], status[cases], model.status), np.nan
    if len(cases) * model.refit_cost <= _MOST_OPERATIONS:
        scores[cases] = np.reshape(
            work.map(partial(_own_scores, model), cases.tolist(), "Refitting"), scores[cases].shape
        )
    return status, scores


def _own_scores(model: Model, case: int) -> Array:
    refit = model.refit(np.array([case]), np.zeros(1))
    scores = np.array(required(refit.predictor, "Leaving one out", "predictor").scores[case])
    if refit.status == Status.CLASS_LOST and model.classes is not None:
        pairs, own = pairs_behind(scores), model.classes[case]
        scores[pairs.own[own]] = -np.inf * pairs.signs[own]
    return scores if scores.ndim or refit.status != Status.CLASS_LOST else np.nan * scores


def derivatives(model: Model, work: Work) -> Array:
    """(n, q) the derivative of the coefficients in each case weight, from below."""
    cases = np.arange(len(model.active))
    (slopes,) = per_case(model.paths(0), cases, _coef_slopes, work, "Differentiating")
    slopes /= np.where(model.active, model.case_weights, 1.0)[:, None]
    return slopes


@dataclass(frozen=True)
class _Reversed:
    """Slopes in omega, followed in a straight line from 1 to 0."""

    slopes: Shifts

    @property
    def status(self) -> IntArray:
        return self.slopes.status

    def coef(self) -> Array:
        return -self.slopes.coef()

    def scores(self, fits: slice) -> Array:
        return -self.slopes.scores(fits)

    def score_of(self, cases: IntArray) -> Array:
        return -self.slopes.score_of(cases)

    def mean_square(self) -> Array:
        return self.slopes.mean_square()


@dataclass(frozen=True)
class _ReversedLinear(_Reversed):
    slopes: LinearShifts

    @property
    def moves(self) -> Array:
        return -self.slopes.moves

    def design(self) -> Matrix | PairDesign:
        return self.slopes.design()


def read(readers: Sequence[Reader], shifts: Shifts) -> Answers:
    return shifts.status, *(reader(shifts) for reader in readers)


def _deleted(readers: Sequence[Reader], paths: Paths, cases: IntArray) -> Answers:
    return read(readers, paths.at(cases, np.zeros(len(cases))))


def _extrapolated(readers: Sequence[Reader], paths: Paths, cases: IntArray) -> Answers:
    slopes = paths.slopes(cases)
    return read(readers, _ReversedLinear(slopes) if isinstance(slopes, LinearShifts) else _Reversed(slopes))


def _read_sets(
    delete: Callable[[Sequence[IntArray]], Shifts], readers: Sequence[Reader], sets: Sequence[IntArray]
) -> Answers:
    return read(readers, delete(sets))


def _held_out(readers: Sequence[Reader], paths: Paths, cases: IntArray) -> Answers:
    return _deleted([lambda shifts: shifts.score_of(cases), *readers], paths, cases)


def _coef_slopes(paths: Paths, cases: IntArray) -> Answers:
    return (paths.slopes(cases).coef(),)
