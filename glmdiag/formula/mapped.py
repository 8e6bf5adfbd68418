"""The encoding of a fit made elsewhere: ours, followed by a linear map to its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmdiag._keys import Keys, State
from glmdiag._typing import Array
from glmdiag.errors import FormulaError, GlmdiagError, UnsupportedError
from glmdiag.formula.encoding import Encoding, FormulaEncoding, NewRows
from glmdiag.formula.model_data import ModelData

_KEYS = Keys("inner columns response refusal hint")


@dataclass(frozen=True, eq=False)
class MappedEncoding(Encoding, kind="mapped"):
    """Another encoding's columns, mapped linearly to the fit's."""

    inner: Encoding
    columns: Array  # positions, or a matrix to multiply by
    response: str = "same"  # or "flipped" (1 - y), or "unknown"
    refusal: str = ""  # why no new rows can be encoded
    hint: str = ""  # what to add to the inner encoding's errors

    @property
    def computes_response(self) -> bool:
        """Whether the response follows from the formula's, whichever rows there are."""
        formula = formula_of(self)
        return self.response != "unknown" and formula is not None and formula.response.levels is None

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


def formula_of(encoding: Encoding) -> FormulaEncoding | None:
    """The formula behind an encoding, if there is one."""
    inner = encoding.inner if isinstance(encoding, MappedEncoding) else encoding
    return inner if isinstance(inner, FormulaEncoding) else None


def in_their_columns(
    ours: ModelData, theirs: ModelData, names: Sequence[str], mapped: MappedEncoding
) -> ModelData:
    """Our reading of a formula on fewer rows, as the library that made the fit would have it.

    `theirs` is the fit's design on those rows, with nothing learnt again, and `names` were ours for its columns.
    """
    if mapped.computes_response:
        values = 1 - ours.response.values if mapped.response == "flipped" else ours.response.values
    else:
        values = theirs.response.values[np.searchsorted(theirs.rows, ours.rows)]
    result = replace(ours, response=replace(theirs.response, values=values), call=None)
    if mapped.columns.ndim == 1:
        place = {names[j]: k for k, j in enumerate(mapped.columns)}
        order = np.argsort([place.get(name, len(place)) for name in ours.names], kind="stable")
        X, their_names = ours.X[:, order], tuple(ours.names[j] for j in order)
    else:  # the two code or scale some term differently, so the map itself depends on the rows
        X, their_names = _by_patsy(ours)
    constant = int(theirs.has_intercept)
    result = replace(result, X=np.ascontiguousarray(X), names=their_names, term_of=their_names)
    if (columns := column_map(ours, result)) is None:
        encoding = replace(mapped, refusal="New rows cannot be encoded for this fit. Fit it with gd.glm.")
    else:
        encoding = replace(mapped, inner=ours.encoding, columns=columns)
    precision = dict(zip(theirs.names, theirs.precision, strict=True))
    return replace(
        result,
        encoding=encoding,
        has_intercept=theirs.has_intercept,
        numeric=np.arange(len(their_names)) >= constant,
        precision=np.array([precision.get(name, 0.0) for name in their_names]),
    )


def _by_patsy(ours: ModelData) -> tuple[Array, tuple[str, ...]]:
    """patsy's matrix at our cases. As in ours, a level that no row has gets no column."""
    import patsy

    encoding, frame = formula_of(ours.encoding), ours.frame.reset_index(drop=True)
    assert encoding is not None
    for name, column in frame.select_dtypes("category").items():
        frame[name] = column.cat.remove_unused_categories()
    names = patsy.EvalEnvironment([encoding.memory.captured, {"np": np}])
    try:
        X = patsy.dmatrix(ours.formula.partition("~")[2], frame, names, return_type="dataframe").loc[
            ours.rows
        ]
    except (patsy.PatsyError, KeyError) as error:
        raise FormulaError(f"patsy cannot evaluate {ours.formula!r} on these rows: {error}") from None
    return X.to_numpy(dtype=np.float64), tuple(X.columns)


def column_map(ours: ModelData, theirs: ModelData) -> Array | None:
    """The positions of their columns among ours, or else a matrix that gives them; None if neither does."""
    position = {name: j for j, name in enumerate(ours.names)}
    by_name = np.array([position.get(name, -1) for name in theirs.names])
    if (by_name >= 0).all() and same_values(ours.X[:, by_name], theirs.X):
        return by_name
    norms = np.linalg.norm(ours.X, axis=0)
    if not norms.all() or len(ours.X) <= len(norms):
        return None
    matrix, _, rank, _ = np.linalg.lstsq(ours.X / norms, theirs.X, rcond=1e-10)
    matrix /= norms[:, None]
    return matrix if rank == len(norms) and same_values(ours.X @ matrix, theirs.X) else None


def same_values(first: Array, second: Array) -> bool:
    """Equal to within rounding, each column on its own scale."""
    return bool((np.abs(first - second).max(axis=0) <= 1e-9 * np.abs(second).max(axis=0)).all())
