"""A `Design` from a ready-made matrix, dense or sparse."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmdiag._checks import flag, listing
from glmdiag._keys import Keys, State
from glmdiag._memory import require_memory
from glmdiag._typing import Array, IntArray, Matrix
from glmdiag.errors import DataError
from glmdiag.formula.arguments import CaseArguments
from glmdiag.formula.cases import complete_rows
from glmdiag.formula.columns import Column, Numbers, as_numbers, is_narrow, to_column
from glmdiag.formula.design import Design
from glmdiag.formula.encoding import ARRAY_OFFSET, VARIABLE_KEYS, Encoding, NewRows, Variable, total_offset
from glmdiag.formula.frames import Table, per_row, require_rows, to_frame
from glmdiag.formula.layout import Part, TermLayout, fill
from glmdiag.formula.model_data import Response
from glmdiag.formula.precision import is_rounded, rounding_error

_KEYS = Keys("width frame_columns intercept sparse response has_offset")


class _Predictors:
    """The user's X. `columns` decide which rows are complete; `names` and `labels` are known for a frame."""

    def __init__(self, X: Any, wanted: Sequence[str] | None = None) -> None:
        self.names: list[str] | None = None
        self.labels: Any = X.index if isinstance(X, pd.DataFrame) else None
        self.sparse: Matrix = None
        if sparse.issparse(X):
            self._read_sparse(X)
        elif isinstance(X, Mapping) or hasattr(X, "columns"):
            self._read_frame(Table(to_frame(X, "X")), wanted)
        else:
            self._read_array(X)

    def _read_frame(self, table: Table, wanted: Sequence[str] | None) -> None:
        self.names = table.names if wanted is None else list(wanted)
        self.columns = {f"Column {name!r} of X": table[name] for name in self.names}
        self.columns = {name: as_numbers(column, name) for name, column in self.columns.items()}
        self.shape = len(table.labels), len(self.names)

    def _read_array(self, X: Any) -> None:
        try:
            array = np.ma.filled(X.astype(np.float64), np.nan) if np.ma.isMaskedArray(X) else np.asarray(X)
        except ValueError:
            raise DataError("The rows of X must all have the same length.") from None
        if array.ndim not in (1, 2):
            raise DataError(f"X must be a matrix, rows by columns, but has shape {array.shape}.")
        array = array[:, None] if array.ndim == 1 else array
        if array.dtype.kind not in "biuf":
            array = as_numbers(to_column(array.ravel()), "X").values.reshape(array.shape)
        self.columns, self.shape = {"X": Numbers(array)}, array.shape

    def _read_sparse(self, X: Any) -> None:
        if X.ndim != 2 or X.dtype.kind not in "biuf":
            raise DataError(
                f"X must be a matrix of real numbers, but has shape {X.shape} and dtype {X.dtype}."
            )
        self.sparse_dtype = X.dtype
        self.sparse = X = sparse.csr_array(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
        # One stand-in number per row: infinite or missing if the row holds such a value.
        stand_in = np.zeros(X.shape[0])
        for found, mark in ((np.isinf, np.inf), (np.isnan, np.nan)):
            stand_in[np.searchsorted(X.indptr, np.flatnonzero(found(X.data)), side="right") - 1] = mark
        self.columns, self.shape = {"X": Numbers(stand_in)}, X.shape

    def precision(self, rows: IntArray) -> Array:
        """The relative rounding error of each column at `rows`."""
        if self.sparse is None:
            values = [as_numbers(column, name).values for name, column in self.columns.items()]
            return np.hstack([np.zeros(0), *(rounding_error(each, rows) for each in values)])
        errors = np.zeros(self.shape[1])
        if is_narrow(dtype := self.sparse_dtype):
            X = self.sparse[rows]
            errors[X.indices[is_rounded(X.data, dtype)]] = np.finfo(dtype).eps
        return errors

    def matrix(self, rows: IntArray, intercept: bool) -> Matrix:
        if self.sparse is not None:
            X = self.sparse if len(rows) == self.shape[0] else self.sparse[rows]
            ones = sparse.csr_array(np.ones((len(rows), 1)))
            return sparse.csr_array(sparse.hstack([ones, X], format="csr")) if intercept else X
        values = [as_numbers(column, name).values for name, column in self.columns.items()]
        layouts = [
            TermLayout((Part(j, 1 if each.ndim == 1 else each.shape[1]),)) for j, each in enumerate(values)
        ]
        return fill([TermLayout(())] * intercept + layouts, list(self.columns), values, rows, sparse=False)


def _response_column(y: Any, table: Table) -> Column:
    if isinstance(y, str):
        raise DataError(f"y must hold the response's values, not a name ({y!r}).")
    if np.ndim(y) != 2:
        return to_column(per_row(y, "y", table))
    if isinstance(y, pd.DataFrame):
        given = [each for _, each in y.items()]
    elif hasattr(y, "columns"):  # another library's frame has no labels to match by
        given = [each.array for _, each in to_frame(y, "y").items()]
    else:
        given = list(np.asarray(y).T)
    columns = [to_column(per_row(each, "y", table)) for each in given]
    if len(columns) == 1:
        return columns[0]
    return Numbers(
        np.column_stack([as_numbers(column, "A y of several columns").values for column in columns])
    )


def _by_position(values: Any) -> Any:
    """Where X has no labels, a Series has nothing to be matched with."""
    return values.reset_index(drop=True) if isinstance(values, pd.Series | pd.DataFrame) else values


@dataclass(frozen=True, eq=False)
class MatrixEncoding(Encoding, kind="matrix"):
    """New rows come as X did, or as a pair (X, y). A frame is read by name if X was one."""

    width: int
    frame_columns: list[str] | None
    intercept: bool
    sparse: bool
    response: Variable
    has_offset: bool

    def encode(self, newdata: Any, *, response: bool = False) -> NewRows:
        if self.has_offset:
            raise DataError(ARRAY_OFFSET)
        paired = isinstance(newdata, tuple) and len(newdata) == 2 and not np.isscalar(newdata[0])
        if response and not paired:
            raise DataError("The response of the new rows is needed too: pass the pair (X, y).")
        X, y = newdata if paired else (newdata, None)
        if not sparse.issparse(X) and not hasattr(X, "columns") and np.ndim(X) == 1 and self.width > 1:
            X = np.asarray(X)[None, :]
        predictors = _Predictors(X, self.frame_columns)
        if predictors.shape[1] != self.width:
            raise DataError(
                f"The new X has {predictors.shape[1]:,} columns, but the fit's had {self.width:,}."
            )
        labels = pd.RangeIndex(predictors.shape[0]) if predictors.labels is None else predictors.labels
        outcome = {}
        if response:
            y = _by_position(y) if predictors.labels is None else y
            outcome["y"] = _response_column(y, Table(pd.DataFrame(index=labels)))
        complete = complete_rows(predictors.columns | outcome, labels)
        rows = np.flatnonzero(complete)
        values = self.response.response_values(outcome["y"], rows) if response else None
        return NewRows(
            self._as_fitted(predictors.matrix(rows, self.intercept)), None, values, None, labels, complete
        )

    def with_response(self, response: Variable) -> Encoding:
        return replace(self, response=response)

    def _as_fitted(self, X: Matrix) -> Matrix:
        if self.sparse or isinstance(X, np.ndarray):
            return sparse.csr_array(X) if self.sparse else X
        require_memory(
            float(X.shape[0]) * X.shape[1], "The new X, made dense as the fit's was,", "Use fewer rows."
        )
        return X.toarray()

    def contents(self) -> State:
        return _KEYS.pack(self) | {"response": VARIABLE_KEYS.pack(self.response)}

    @classmethod
    def from_contents(cls, state: State) -> "MatrixEncoding":
        response = Variable(*VARIABLE_KEYS.unpack(state["response"]))
        return cls(*_KEYS.unpack(state | {"response": response}))


def _column_names(names: Any, predictors: _Predictors, intercept: bool) -> tuple[str, ...]:
    width = predictors.shape[1]
    if names is None:
        names = predictors.names or [f"x{j}" for j in range(width)]
    if isinstance(names, str) or len(names) != width:
        raise DataError(f"names must be a list with one name for each of the {width:,} columns of X.")
    result = ("Intercept",) * intercept + tuple(map(str, names))
    if repeated := [name for name, count in Counter(result).items() if count > 1]:
        fix = "Pass intercept=False if X has its own." if "Intercept" in repeated else "Rename them."
        raise DataError(f"Two columns are named {listing(repeated)}. {fix}")
    if not result:
        raise DataError("X has no columns, and there is no intercept.")
    return result


def design_from_matrix(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    names: Sequence[str] | None = None,
    labels: Any = None,
    response_name: str | None = None,
    weights: Any = None,
    offset: Any = None,
    cluster: Any = None,
) -> Design:
    """Take the columns of `X` as they stand, after any intercept. Incomplete rows are dropped.

    Rows are known by the index of `X`, or else of `y`, and Series are matched to it. `labels` renames them.
    """
    intercept = flag("intercept", intercept)
    predictors = _Predictors(X)
    all_names = _column_names(names, predictors, intercept)
    n_rows, index = predictors.shape[0], predictors.labels
    if index is None and isinstance(y, pd.Series | pd.DataFrame) and len(y) == n_rows:
        index = y.index
    if index is None:
        y, weights, offset, cluster = map(_by_position, (y, weights, offset, cluster))
    table = Table(pd.DataFrame(index=pd.RangeIndex(n_rows) if index is None else index))
    outcome, arguments = _response_column(y, table), CaseArguments(table, weights, offset, cluster)
    if labels is not None:
        if len(labels) != n_rows:
            raise DataError(f"labels has {len(labels):,} values, but X has {n_rows:,} rows.")
        arguments.labels = labels if isinstance(labels, pd.Index) else pd.Index(labels, copy=True)
    name = response_name or (str(y.name) if isinstance(y, pd.Series) and y.name is not None else "y")
    require_rows(n_rows, n_rows)
    rows, flaws = arguments.choose({name: outcome} | predictors.columns, {}, {})
    flaws.report(n_complete=len(rows), drop=True)
    response = Response.learn(name, outcome, rows)
    encoding = MatrixEncoding(
        width=int(predictors.shape[1]),
        frame_columns=predictors.names,
        intercept=intercept,
        sparse=predictors.sparse is not None,
        response=Variable(name, response.levels),
        has_offset=offset is not None,
    )
    return Design(
        **arguments.at(rows),
        X=predictors.matrix(rows, intercept),
        names=all_names,
        has_intercept=intercept,
        formula=f"{name} ~ {'' if intercept else '0 + '}X",
        numeric=np.arange(len(all_names)) >= intercept,
        term_of=all_names,
        response=response,
        offset=total_offset(arguments.offsets, rows),
        n_missing=n_rows - len(rows),
        frame=pd.DataFrame(index=arguments.labels),
        encoding=encoding,
        precision=np.r_[np.zeros(int(intercept)), predictors.precision(rows)],
    )
