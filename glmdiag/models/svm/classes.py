"""The two classes of a response, as -1 and +1 and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag._typing import Array, BoolArray
from glmdiag.errors import DataError
from glmdiag.formula import Response


@dataclass(frozen=True)
class Classes:
    labels: tuple[Any, Any]
    values: tuple[float, float]  # how the response holds them: the numbers themselves, or level codes

    @classmethod
    def of(cls, response: Response) -> "Classes":
        if response.values.ndim != 1:
            raise DataError(f"An SVM needs one column of classes, but the response {response.name} has two.")
        values = np.unique(response.values).tolist()
        if response.levels is not None:
            labels = [response.levels[int(code)] for code in values]
        else:
            labels = (
                [int(value) for value in values] if all(value.is_integer() for value in values) else values
            )
        if len(values) != 2:
            fix = (
                "Include cases of the other."
                if len(values) < 2
                else f"Choose, as in I({response.name} == {labels[-1]!r}) ~ ..."
            )
            raise DataError(
                f"An SVM needs two classes, but the response {response.name} has {len(values):,}: "
                f"{listing(labels)}. {fix}"
            )
        return cls((labels[0], labels[1]), (values[0], values[1]))

    def signs(self, values: Array, name: str) -> Array:
        if len(unknown := np.setdiff1d(values, self.values)):
            raise DataError(
                f"The response {name} has {listing(unknown)}, but the classes are {listing(self.labels)}."
            )
        return np.where(values == self.values[1], 1.0, -1.0)

    def named(self, positive: BoolArray, missing: BoolArray) -> Any:
        """The labels, as an array of their own type where none is missing."""
        labels = pd.Series(self.labels).to_numpy()[positive.astype(int)]
        return pd.Series(labels).mask(missing).to_numpy() if missing.any() else labels
