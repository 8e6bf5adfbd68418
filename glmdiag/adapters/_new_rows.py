"""New rows for a statsmodels fit: from what its own `predict` takes to the columns of our design."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from glmdiag._keys import Keys, State
from glmdiag._typing import Array, BoolArray
from glmdiag.errors import GlmdiagError, UnsupportedError
from glmdiag.formula import Design, Encoding, Environment, NewRows, build_design

_KEYS = Keys("inner columns response refusal hint")


@dataclass(frozen=True, eq=False)
class MappedEncoding(Encoding, kind="mapped"):
    """Another encoding's columns, mapped linearly to the fit's."""

    inner: Encoding
    columns: Array  # positions, or a matrix to multiply by
    response: str = "same"  # or "flipped" (1 - y), or "unknown"
    refusal: str = ""  # why no new rows can be encoded
    hint: str = ""  # what to add to the inner encoding's errors

    def encode(self, newdata: Any, *, response: bool = False) -> NewRows:
        if self.refusal:
            raise UnsupportedError(self.refusal)
        if response and self.response == "unknown":
            raise UnsupportedError(
                "glmdiag cannot compute the response of this statsmodels fit for new rows. Fit it with gd.glm."
            )
        try:
            rows = self.inner.encode(newdata, response=response)
        except GlmdiagError as error:
            if not self.hint:
                raise
            raise type(error)(f"{error} {self.hint}") from None
        X = rows.X[:, self.columns] if self.columns.ndim == 1 else rows.X @ self.columns
        flipped = rows.response is not None and self.response == "flipped"
        return replace(rows, X=X, response=1 - np.asarray(rows.response) if flipped else rows.response)

    def contents(self) -> State:
        return _KEYS.pack(self) | {"inner": self.inner.to_state()}

    @classmethod
    def from_contents(cls, state: State) -> "MappedEncoding":
        return cls(*_KEYS.unpack(state | {"inner": Encoding.from_state(state["inner"])}))


class Source(NamedTuple):
    """What a formula fit was made from."""

    formula: str  # with the response as we spell it
    offsets: list[Array]  # the offset and the logged exposure, where there are any
    env: Environment


def formula_encoding(design: Design, source: Source) -> MappedEncoding | None:
    """Read the formula ourselves, and keep the result only if it reproduces `design` on the fitted rows.

    The two readings may order columns or choose baselines differently; a linear map makes up for that.
    """
    fitted = np.zeros(len(design.frame), bool)
    fitted[design.rows] = True
    terms = [_offset_term(design.frame, fitted, each) for each in source.offsets]
    if not all(terms):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the user has had statsmodels' view of these data
            formula = " + ".join([source.formula, *terms])
            ours = build_design(formula, design.frame, source.env, subset=fitted, sparse=False)
    except GlmdiagError:
        return None
    if ours.X.shape != design.X.shape or (columns := _column_map(ours, design)) is None:
        return None
    return MappedEncoding(ours.encoding, columns, _response_map(ours.response.values, design.response.values))


def _offset_term(frame: Any, fitted: BoolArray, values: Array) -> str:
    """statsmodels keeps only an offset's values. Name the one column that gives them; "" if there is none."""
    found = []
    for name, column in frame.select_dtypes("number").items():
        given = column.to_numpy(float, na_value=np.nan)[fitted]
        with np.errstate(all="ignore"):
            candidates = {f"offset(`{name}`)": given, f"offset(log(`{name}`))": np.log(given)}
        found += [term for term, each in candidates.items() if _same(each, values)]
    return found[0] if len(found) == 1 and np.ptp(values) > 0 else ""


def _column_map(ours: Design, theirs: Design) -> Array | None:
    position = {name: j for j, name in enumerate(ours.names)}
    by_name = np.array([position.get(name, -1) for name in theirs.names])
    if (by_name >= 0).all() and _same(ours.X[:, by_name], theirs.X):
        return by_name
    norms = np.linalg.norm(ours.X, axis=0)
    if not norms.all() or len(ours.X) <= len(norms):
        return None
    matrix, _, rank, _ = np.linalg.lstsq(ours.X / norms, theirs.X, rcond=1e-10)
    matrix /= norms[:, None]
    return matrix if rank == len(norms) and _same(ours.X @ matrix, theirs.X) else None


def _response_map(ours: Array, theirs: Array) -> str:
    if ours.shape != theirs.shape:
        return "unknown"
    return "same" if _same(ours, theirs) else "flipped" if _same(1 - ours, theirs) else "unknown"


def _same(first: Array, second: Array) -> bool:
    """Equal to within rounding, each column on its own scale."""
    return bool((np.abs(first - second).max(axis=0) <= 1e-9 * np.abs(second).max(axis=0)).all())
