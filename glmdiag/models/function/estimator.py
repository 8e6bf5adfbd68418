"""Calling the user's function on some rows."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.formula.frames import require_rows, to_frame
from glmdiag.models.function.output import Output, read_output
from glmdiag.protocol import Status


@dataclass(frozen=True, eq=False)
class Estimator:
    function: Callable[..., Any]
    frame: pd.DataFrame
    native: Any = None  # the same rows as a narwhals frame, where they did not come from pandas

    @classmethod
    def of(cls, function: Callable[..., Any], data: Any) -> Self:
        import narwhals

        frame = to_frame(data)
        require_rows(len(frame), len(frame))
        given = narwhals.from_native(data, eager_only=True, pass_through=True)
        foreign = isinstance(given, narwhals.DataFrame) and not isinstance(data, pd.DataFrame)
        return cls(function, frame, given.clone() if foreign else None)

    @property
    def name(self) -> str:
        function = getattr(self.function, "func", self.function)
        return str(getattr(function, "__name__", type(function).__name__))

    @property
    def takes_weights(self) -> bool:
        """A `weights` argument that already has a value, as in a partial, is the user's own."""
        weights = inspect.signature(self.function).parameters.get("weights")
        return weights is not None and (weights.default is None or weights.default is weights.empty)

    def keeping(self, keep: BoolArray) -> Self:
        rows = np.flatnonzero(keep)
        return replace(
            self, frame=self.frame.iloc[rows], native=None if self.native is None else self.native[rows]
        )

    def fit(self, case_weights: Array) -> Output:
        """The function's own errors and warnings pass through."""
        rows = np.flatnonzero(case_weights)
        data, weights = self.frame.iloc[rows].copy(), case_weights[rows]
        if self.native is None:
            weights = pd.Series(weights, data.index, name="weights")
        else:
            data = self.native[rows].to_native()
        return read_output(
            self.function(data, weights=weights) if self.takes_weights else self.function(data)
        )

    def refit(self, change: tuple[IntArray, Array]) -> Output:
        """Fit with some cases at weights other than 1. What goes wrong is recorded, and never raised."""
        case_weights = np.ones(len(self.frame))
        case_weights[change[0]] = change[1]
        if not case_weights.any():
            return Output((), np.zeros(0), Status.RANK_LOST)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                output = self.fit(case_weights)
            except Exception as error:
                return Output((), np.zeros(0), Status.FAILED, complaint=(type(error).__name__, str(error)))
        ignored = DeprecationWarning, PendingDeprecationWarning, FutureWarning
        said = [
            (each.category.__name__, str(each.message))
            for each in caught
            if not issubclass(each.category, ignored)
        ]
        return replace(output, complaint=said[0] if said else None)
