"""How the rows of a model matrix change with one column of the data, through every term and offset that uses it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmdiag._checks import listing, suggestion
from glmdiag._typing import Array, Matrix
from glmdiag.errors import DataError, UnsupportedError, quietly
from glmdiag.formula.columns import Factor, Numbers, as_factor, level_text
from glmdiag.formula.design import Design
from glmdiag.formula.encoding import Encoding, FormulaEncoding
from glmdiag.formula.frames import Table
from glmdiag.formula.mapped import MappedEncoding, formula_of
from glmdiag.formula.model_terms import names_in

_STEP = 1e-5  # of the column's spread: near the best for a central difference
_ACCURATE, _TOLERATED = 1e-8, 1e-4


class ScoreRows(NamedTuple):
    """Rows whose scores are ``X @ coef + offset``."""

    X: Matrix
    offset: Array


def fitted_rows(design: Design) -> ScoreRows:
    return ScoreRows(design.X, np.zeros(len(design.rows)) if design.offset is None else design.offset)


def predictor_columns(design: Design) -> list[str]:
    """The data's columns that the terms are made of, in the formula's order."""
    encoding = _formula(design)
    used = [names_in(variable.text) for variable in encoding.variables]
    return list(dict.fromkeys(name for names in used for name in encoding.memory.columns if name in names))


@dataclass(frozen=True, eq=False)
class VariedColumn:
    design: Design
    name: str

    def __post_init__(self) -> None:
        design, name, known = self.design, self.name, predictor_columns(self.design)
        if name not in known:
            raise DataError(
                f"column={name!r} must be a column of the data that the model's terms use: one of "
                f"{listing(known, 12)}.{suggestion(name, known)}"
            )
        if any(name in names_in(each.text) for effect in design.effects for each in effect.variables):
            raise UnsupportedError(
                f"{name} is among the absorbed effects. Write it as factor({name}) instead."
            )
        for text in sorted(_formula(design).memory.recomputed):
            if name in names_in(text):
                raise UnsupportedError(
                    f"{text} depends on other rows, so {name} cannot be changed for one row at a time. Make that "
                    "term a column of the data."
                )

    @cached_property
    def levels(self) -> dict[str, int] | None:
        """Each value that a factor, a logical or a 0/1 column takes, with a case that has it. None for a number."""
        column = self._table[self.name]
        if not isinstance(column, Numbers | Factor):
            raise UnsupportedError(f"{self.name} holds {column.what}. Convert it to numbers or levels first.")
        if isinstance(column, Numbers):
            values = np.unique(column.floats)
            variables = [each for each in _formula(self.design).variables if self.name in names_in(each.text)]
            factors = [each for each in variables if each.levels is not None]
            if not factors and values.tolist() != [0, 1]:
                return None
            if factors and all(len(each.levels or ()) < len(values) for each in factors):
                raise self._not_smooth(factors[0].text)
        factor = as_factor(column)
        codes, cases = np.unique(factor.codes, return_index=True)
        pairs = zip(codes.tolist(), cases.tolist(), strict=True)
        return {text_of_level(factor.levels[code]): case for code, case in pairs if code >= 0}

    def at_level(self, level: str) -> ScoreRows:
        """The cases, had they all that level."""
        assert self.levels is not None
        everyone = np.full(len(self.design.rows), self.levels[level])
        rows = self._encoded(self._table.series(self.name).iloc[everyone].array)
        if rows is None:
            raise UnsupportedError(f"The formula has no value for some rows once {self.name} is {level}.")
        return ScoreRows(rows.X, fitted_rows(self.design).offset + rows.offset)

    def derivative(self) -> ScoreRows:
        """By central differences. Where the usual step is too long, as for log(x) near 0, a shorter one is tried."""
        x = self._values
        spread = float(x.std()) or float(np.abs(x).max()) or 1.0
        slopes, errors = self._differences(np.full(len(x), _STEP * spread))
        if not _within(_ACCURATE, slopes, errors):
            finer = self._differences(_STEP * np.minimum(np.where(x == 0, spread, np.abs(x)), spread / 100))
            better = finer[1] < errors
            slopes, errors = np.where(better, finer[0], slopes), np.where(better, finer[1], errors)
        if not slopes.any() or not _within(_TOLERATED, slopes, errors):
            raise self._not_smooth("the formula")
        X = (
            sparse.csr_array(slopes[:, :-1])
            @ sparse.eye_array(len(self.design.names), format="csr")[self._moving]
        )
        return ScoreRows(X if sparse.issparse(self.design.X) else X.toarray(), slopes[:, -1])

    def _differences(self, step: Array) -> tuple[Array, Array]:
        """The slopes of the `_moving` columns and of the offset, and estimates of their errors."""
        x, quotients = self._values, []
        for up, down in ((x + step, x - step), (x + 2 * step, x - 2 * step)):
            above, below = self._moved(up), self._moved(down)
            with np.errstate(all="ignore"):
                quotients.append((above - below) / (up - down)[:, None])
        rounding = np.finfo(float).eps * np.abs(above).mean(axis=0) * quotients[0].any(axis=0) / step[:, None]
        errors = np.abs(quotients[1] - quotients[0]) + rounding
        return np.nan_to_num(quotients[0]), np.where(np.isnan(errors), np.inf, errors)

    def _moved(self, values: Array) -> Array:
        if (rows := self._encoded(values)) is None:
            return np.full((len(values), len(self._moving) + 1), np.nan)
        X = rows.X[:, self._moving]
        return np.column_stack([X.toarray() if sparse.issparse(X) else X, rows.offset])

    @cached_property
    def _moving(self) -> Array:
        """The columns of the terms that use it."""
        if isinstance(self.design.encoding, MappedEncoding):
            return np.arange(len(self.design.names))
        encoding = _formula(self.design)
        return np.flatnonzero(
            encoding.by_column([self.name in names_in(each.text) for each in encoding.variables])
        )

    def _encoded(self, values: Any) -> ScoreRows | None:
        """The cases at other values, with the change of their offset. None if the formula is undefined for some."""
        frame = self._table.frame.copy(deep=False)
        frame[self._table.series(self.name).name] = pd.Series(values, frame.index)
        fitted, rows = self._as_fitted, self._encode(frame)
        return rows and ScoreRows(rows.X, rows.offset - fitted.offset)

    @cached_property
    def _as_fitted(self) -> ScoreRows:
        rows, X = self._encode(self._table.frame), self.design.X
        if rows is None or (abs(rows.X - X).max(axis=0) - 1e-8 * abs(X).max(axis=0)).max() > 0:
            raise UnsupportedError(
                f"{self.design.formula!r} does not give the fit's columns again from its cases alone. Compute any "
                "term that is random, or that looks across rows, as a column of the data."
            )
        return rows

    def _encode(self, frame: Any) -> ScoreRows | None:
        with quietly():
            rows = _without_array_offset(self.design.encoding).encode(frame)
        if not rows.complete.all():
            return None
        return ScoreRows(rows.X, np.zeros(len(frame)) if rows.offset is None else rows.offset)

    @cached_property
    def _table(self) -> Table:
        return Table(self.design.frame.iloc[self.design.rows].reset_index(drop=True))

    @property
    def _values(self) -> Array:
        column = self._table[self.name]
        assert isinstance(column, Numbers)
        return column.floats

    def _not_smooth(self, where: str) -> UnsupportedError:
        return UnsupportedError(
            f"In {where}, the prediction jumps with {self.name} or has no derivative in it, so there is no slope to "
            "average. Make the steps a column of their own, or compare predict() at two values."
        )


def text_of_level(level: Any) -> str:
    return str(level) if isinstance(level, bool | np.bool_ | str) else level_text(level)


def _within(tolerance: float, slopes: Array, errors: Array) -> bool:
    return bool((errors <= tolerance * (np.abs(slopes) + np.abs(slopes).mean(axis=0))).all())


def _formula(design: Design) -> FormulaEncoding:
    encoding = formula_of(design.encoding)
    assert encoding is not None
    return encoding


def _without_array_offset(encoding: Encoding) -> Encoding:
    """Such an offset stays as it is, whichever column changes."""
    if isinstance(encoding, MappedEncoding):
        return replace(encoding, inner=_without_array_offset(encoding.inner))
    assert isinstance(encoding, FormulaEncoding)
    return replace(encoding, offset_is_array=False)
