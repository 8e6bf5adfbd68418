"""Running a fit's call again with another formula, other data or other options."""

import inspect
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import is_lazy, listing, suggestion
from glmdiag._typing import Array, IntArray
from glmdiag.errors import DataError, FormulaError, GlmdiagError, UnsupportedError, quietly
from glmdiag.formula import Design, Environment
from glmdiag.formula.encoding import FormulaEncoding
from glmdiag.formula.frames import Table, to_frame
from glmdiag.formula.model_terms import names_in
from glmdiag.formula.syntax import parse_formula
from glmdiag.formula.terms import expand
from glmdiag.formula.updating import completed, updated_formula
from glmdiag.results.estimates import record_of
from glmdiag.results.record import Record

_BY_ROW = ("weights", "offset", "cluster", "subset")
_SUPERSEDES = {"family": ("link", "theta", "variance"), "C": ("lam",)}


def update(
    fit: Record,
    called: tuple[str, dict[str, Any]],
    change: Any,
    data: Any,
    given: dict[str, Any],
    caller: Environment,
) -> Any:
    """`called` names the package's function that made the fit, with its options that have no value by row."""
    design = fit.formula_for("update()")
    if design.call is None or not isinstance(design.encoding, FormulaEncoding):
        raise UnsupportedError(
            "This fit does not hold the call that made it: it wraps another library's, or was saved by an earlier "
            "release. Fit it again with gd.glm, gd.lm or gd.svm."
        )
    function = _function(called[0], given)
    superseded = {name for option in given for name in _SUPERSEDES.get(option, ())}
    call = design.call
    kept = {
        "missing": "drop" if call.drop else "raise",
        "sparse": call.sparse,
        "coding": call.coding,
    } | called[1]
    takes = inspect.signature(function).parameters
    options = {name: value for name, value in kept.items() if name in takes and name not in superseded}
    formula = updated_formula(design.formula, Table(design.frame).names, change)
    environment = _environment(design, formula, change, given, caller)

    by_row = {
        name: value for name in _BY_ROW if name not in given and (value := getattr(call, name)) is not None
    }
    case_weights = np.full(len(design.frame), np.nan)
    case_weights[design.rows] = fit.model.case_weights
    frame, rows = design.frame, np.arange(len(design.frame))
    reweighted = (fit.model.case_weights != 1).any()
    if data is not None:
        carried = [name for name, value in by_row.items() if isinstance(value, np.ndarray)]
        if not (carried or reweighted):
            return environment.call(function, formula, data, **options | by_row | given)
        frame, rows = _matched(design.frame, data, carried + ["case weights"] * int(reweighted))
    left = np.flatnonzero(case_weights[rows] != 0)
    options |= {name: _at(value, rows[left]) for name, value in by_row.items()} | given
    if len(left) < len(frame):
        options |= {name: _cut(given[name], frame, left) for name in _BY_ROW if name in given}
    if "cluster" in by_row and isinstance(codes := options["cluster"], np.ndarray):
        options["cluster"] = _named_clusters(codes, design, frame.index[left])
    remaining = frame if len(left) == len(frame) else frame.iloc[left]
    if np.isin(fit.model.case_weights, (0, 1)).all():
        return environment.call(function, formula, remaining, **options)
    with quietly():
        plain = environment.call(function, formula, remaining, **options)
    return _with_frequencies(record_of(plain), case_weights[rows[left]])


def _function(name: str, given: Mapping[str, Any]) -> Callable[..., Any]:
    for function in map(resolve_name, [f"glmdiag:{name}", *["glmdiag:glm"] * (name == "lm")]):
        takes = list(inspect.signature(function).parameters)[2:]
        if not (unknown := [option for option in given if option not in takes]):
            return function
    raise GlmdiagError(
        f"update() got {listing(unknown)}, which gd.{function.__name__} does not take; it takes "
        f"{listing(takes, 20)}.{suggestion(unknown[0], takes)}"
    )


def _environment(
    design: Design, formula: str, change: Any, given: Mapping[str, Any], caller: Environment
) -> Environment:
    """The old terms keep the values that they were fitted with, and the new ones get the caller's."""
    assert design.call is not None and isinstance(design.encoding, FormulaEncoding)
    captured = {**design.call.captured, **design.encoding.memory.captured}
    sides = [] if change is None else list(filter(None, parse_formula(completed(change))))
    typed = {node for side in sides for node in side.walk()}
    with quietly():
        used = expand(formula, [], in_parts=True).used
    new, old = (
        set().union(*(names_in(node.text) for node in used if (node in typed) == is_new))
        for is_new in (True, False)
    )
    for name in _BY_ROW:
        if isinstance(text := given.get(name, getattr(design.call, name)), str):
            with suppress(FormulaError):  # a column's name need not be an expression
                (new if name in given else old).update(names_in(text))
    stale = {
        name
        for name in new & captured.keys()
        if name in caller.names and not _same(captured[name], caller.names[name])
    }
    if stale & old:
        raise FormulaError(
            f"{listing(sorted(stale & old))} has changed since the fit, and both old and new terms use it. Write the "
            "whole formula, or give the new value another name."
        )
    return Environment(
        ChainMap({name: value for name, value in captured.items() if name not in stale}, dict(caller.names))
    )


def _same(first: Any, second: Any) -> bool:
    try:
        return first is second or bool(np.array_equal(first, second))
    except (TypeError, ValueError):
        return False


def _matched(old: Any, data: Any, carried: list[str]) -> tuple[Any, IntArray]:
    """The new frame, and each of its rows' place in the old one."""
    if not is_lazy(data):
        new = to_frame(data)
        shared = old.columns.intersection(new.columns)
        if new.index.equals(old.index):
            rows = np.arange(len(old))
        else:
            rows = old.index.get_indexer(new.index) if old.index.is_unique else np.array([-1])
        if (
            (rows >= 0).all()
            and len(shared)
            and old.iloc[rows][shared].astype(object).equals(new[shared].astype(object))
        ):
            return new, rows
    raise DataError(
        f"The fit holds {listing(carried)} for each of its rows, and data= has other rows or other values. Pass "
        "such an argument again, or as a column's name; after a refit, delete the rows from data and fit that."
    )


def _at(value: Any, rows: IntArray) -> Any:
    return value[rows] if isinstance(value, np.ndarray) else value


def _cut(value: Any, frame: Any, left: IntArray) -> Any:
    """The caller's argument without the deleted rows, if it goes by position."""
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.iloc[left] if value.index.equals(frame.index) else value
    if isinstance(value, str) or not hasattr(value, "__len__"):
        return value
    if isinstance(value, list | tuple):
        is_by_row = len(value) == len(frame)
        return [value[row] for row in left] if is_by_row else [_cut(each, frame, left) for each in value]
    return value[left] if len(value) == len(frame) else value


def _named_clusters(codes: Array, design: Design, labels: Any) -> Any:
    names = str(design.cluster_name).split(" and ", 1) if codes.ndim == 2 else [design.cluster_name]
    return pd.DataFrame(codes.reshape(len(labels), -1), labels, names)


def _with_frequencies(plain: Record, by_row: Array) -> Any:
    case_weights = by_row[plain.cases.rows]
    if (unknown := np.isnan(case_weights)).any():
        raise DataError(
            f"The new fit also uses rows {listing(plain.cases.labels[unknown])}, which have no case weight. Update the "
            "first fit, and then call refit(case_weights=)."
        )
    assert plain.relearn is not None
    return plain.relearn(case_weights)
