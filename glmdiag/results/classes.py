"""The classes of a response, as the numbers 0, 1, ... and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag._typing import Array, IntArray
from glmdiag.errors import DataError
from glmdiag.formula import Response
from glmdiag.numerics.classifier import pairs_of
from glmdiag.report.labels import label_text

_MOST_NUMBERS = 20  # a numeric response with more values than this is a measurement


@dataclass(frozen=True)
class Classes:
    labels: tuple[Any, ...]
    values: tuple[float, ...]  # how the response holds them: the numbers themselves, or level codes

    @classmethod
    def of(cls, response: Response, model: str = "An SVM", regression: str = "gd.svr") -> "Classes":
        """`model` begins the error messages, and `regression` is what they advise for a measurement."""
        if response.values.ndim != 1:
            raise DataError(
                f"{model} needs one column of classes, but the response {response.name} has two. Give each class "
                "its own row, with the counts as weights=."
            )
        values, name = np.unique(response.values).tolist(), response.name
        whole = all(value.is_integer() for value in values)
        if response.levels is not None:
            labels = [response.levels[int(code)] for code in values]
        else:
            labels = [int(value) for value in values] if whole else values
        found = f"the response {name} has {len(values):,}"
        if len(values) < 2:
            raise DataError(
                f"{model} needs two classes, but {found}: {listing(labels)}. Include cases of another."
            )
        mostly_single = 2 * len(values) > len(response.values)
        if (
            response.levels is None
            and len(values) > 2
            and (len(values) > _MOST_NUMBERS or mostly_single or not whole)
        ):
            raise DataError(
                f"{model} needs classes, but {found} different numbers: {listing(labels)}. For a measurement, use "
                f"{regression}. If they are classes, write factor({name})."
            )
        if mostly_single and len(values) > _MOST_NUMBERS:
            raise DataError(
                f"{model} needs classes, but {found} different values in {len(response.values):,} rows: "
                f"{listing(labels)}. Check that it is no identifier, nor a number read as text, or merge rare classes."
            )
        return cls(tuple(labels), tuple(values))

    @classmethod
    def binary(cls, response: Response) -> "Classes":
        """Of a binomial model, whose failure and success are coded 0 and 1."""
        return cls(response.levels or (0, 1), (0.0, 1.0))

    def codes(self, values: Array, name: str) -> IntArray:
        if len(unknown := np.setdiff1d(values, self.values)):
            raise DataError(
                f"The response {name} has {listing(unknown)}, but the classes are {listing(self.labels)}."
            )
        return np.searchsorted(self.values, values)

    def require_weight(self, codes: IntArray, weights: Array, name: str) -> None:
        for label, total in zip(self.labels, np.bincount(codes, weights, len(self.labels)), strict=True):
            if not total:
                fate = "leaves one class" if len(self.labels) == 2 else "empties that class"
                raise DataError(
                    f"Every case with {name} = {label!r} has weight 0, which {fate}. Check weights=."
                )

    def named(self, codes: IntArray) -> Any:
        """The labels, as an array of their own type unless a code is -1, for a missing one."""
        labels = pd.Series(self.labels).to_numpy()[codes]
        return pd.Series(labels).mask(codes < 0).to_numpy() if (codes < 0).any() else labels

    @property
    def texts(self) -> list[str]:
        return [label_text(label) for label in self.labels]

    @property
    def pair_names(self) -> tuple[str, ...]:
        """The class that a positive score favours comes first."""
        pairs, texts = pairs_of(len(self.labels)), self.texts
        return tuple(f"{texts[b]} vs {texts[a]}" for a, b in zip(pairs.earlier, pairs.later, strict=True))
