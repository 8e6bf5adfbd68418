"""From a formula and a Dask frame to a fit."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import dask.dataframe as dd
import numpy as np
from dask.dataframe.dask_expr._expr import are_co_aligned
from dask.dataframe.utils import make_meta

from glmdiag.adapters.dask.cases import Cases
from glmdiag.adapters.dask.formula import Reader, learn_recipe
from glmdiag.adapters.dask.result import DaskGLMResult
from glmdiag.adapters.dask.rows import PartitionRows, Source
from glmdiag.adapters.dask.scheduling import Partitions, require_frame
from glmdiag.errors import UnsupportedError
from glmdiag.formula import Environment
from glmdiag.formula.encoding import FormulaEncoding
from glmdiag.models.glm.core.wide import WIDE
from glmdiag.models.glm.fitting import fit_rows
from glmdiag.models.glm.response import doubt_about_counts, warn_about_counts
from glmdiag.models.glm.spec import GlmSpec

_SAMPLE_NUMBERS = 1 << 21
_LEAST_STRIDE = 4
_EXAMPLES = 64


def fit_partitions(
    formula: str,
    data: Any,
    env: Environment,
    spec: GlmSpec,
    *,
    missing: str,
    sparse: bool | None,
    **given: Any,
) -> DaskGLMResult:
    """What `fit_glm` does for a frame in memory. `given` are the arguments that have a value for each row."""
    require_frame(data, "data")
    if spec.firth:
        raise UnsupportedError("firth=True needs the data in memory. Pass data.compute().")
    if spec.cov == "jackknife":
        raise UnsupportedError(
            "cov='jackknife' deletes every row or cluster in turn, which needs the data in memory. Use cov='HC3' or, "
            "with clusters, 'HC1'; or pass data.compute()."
        )
    if isinstance(ways := given["cluster"], list | tuple) and all(isinstance(way, str) for way in ways):
        if len(ways) != 1:
            raise UnsupportedError(
                f"A Dask frame cannot have two-way clusters, but cluster= names {len(ways)} columns. Name one, or "
                "pass data.compute()."
            )
        given["cluster"] = ways[0]
    if given["cluster"] is not None and spec.cov in ("HC2", "HC3"):
        raise UnsupportedError(
            f"cov={spec.cov!r} with clusters needs each cluster's rows together, and a Dask frame may split them. "
            "Use cov='HC0' or 'HC1'."
        )
    extended, columns = _as_columns(data, {name: value for name, value in given.items() if value is not None})
    unnamed = frozenset(name for name in columns if not isinstance(given[name], str))
    return _fit(formula, columns, unnamed, missing, sparse, extended, env, spec)


def _fit(
    formula: str,
    columns: dict[str, str],
    unnamed: frozenset[str],
    missing: str,
    sparse: bool | None,
    data: Any,
    env: Environment,
    spec: GlmSpec,
) -> DaskGLMResult:
    reader = Reader.of(formula, make_meta(data), env, columns, unnamed)
    partitions = Partitions(data, reader.columns)
    recipe, first_pass = learn_recipe(reader, partitions.reduce, missing=missing, sparse=sparse)
    design = recipe.blank
    if len(design.names) > WIDE:
        raise UnsupportedError(
            f"The model has {len(design.names):,} columns. Every pass over a Dask frame returns a p-by-p sum from "
            f"each partition, so {WIDE:,} is the most. Merge rare levels, or fit a sparse design in memory."
        )

    source = Source(partitions, recipe, first_pass, spec.loss.family)
    stride = max(_LEAST_STRIDE, -(-sum(first_pass.n_complete) * len(design.names) // _SAMPLE_NUMBERS))
    look = source.reduce(partial(FirstLook.of, stride))
    warn_about_counts(design.response.name, look.doubt)
    enough = len(look.sample) >= 10 * len(design.names)
    sample = look.sample.block if enough else None
    source = replace(source, sample=sample, nobs=look.nobs, examples=look.examples)
    captured = Environment(cast(FormulaEncoding, design.encoding).memory.captured)
    again = partial(_fit, formula, columns, unnamed, missing, sparse, env=captured, spec=spec)
    return DaskGLMResult(*fit_rows(PartitionRows.of(source), spec, look.examples.design), again)


def _as_columns(data: Any, given: dict[str, Any]) -> tuple[Any, dict[str, str]]:
    """The frame with any Dask Series among the per-row arguments added, and each argument's column."""
    columns = {}
    for name, value in given.items():
        if isinstance(value, dd.Series) and _lines_up(value, data):
            columns[name] = f"({name} given as a Series)"
            data = data.assign(**{columns[name]: value})
        elif isinstance(value, str):
            columns[name] = value
        else:
            raise UnsupportedError(
                f"With a Dask frame, {name} must be a column's name, or a Dask Series computed from the frame, "
                f"not a {type(value).__name__} from elsewhere. Make it a column first."
            )
    return data, columns


def _lines_up(series: Any, data: Any) -> bool:
    """Otherwise Dask would shuffle both, and match their rows by labels that may repeat."""
    paired = data.known_divisions or data.npartitions == 1 or are_co_aligned(series.expr, data.expr)
    return paired and series.npartitions == data.npartitions


@dataclass(frozen=True)
class FirstLook:
    """All that is wanted from the encoded rows before fitting, from one pass, which also checks the response."""

    nobs: float
    doubt: str
    sample: Cases
    examples: Cases

    @classmethod
    def of(cls, stride: int, cases: Cases) -> "FirstLook":
        block = cases.block
        # At random, because every k-th row may follow a pattern in the data.
        chosen = np.random.default_rng(int(cases.positions[0])).random(len(cases)) * stride < 1
        doubt = doubt_about_counts(cases.family, block)
        return cls(block.nobs, doubt, cases[np.flatnonzero(chosen)], _examples(cases))

    def __add__(self, later: "FirstLook") -> "FirstLook":
        examples = _examples(self.examples + later.examples)
        return FirstLook(
            self.nobs + later.nobs, self.doubt or later.doubt, self.sample + later.sample, examples
        )


def _examples(cases: Cases) -> Cases:
    """The first few, those of positive weight before the others."""
    return cases[np.argsort(cases.block.prior <= 0, kind="stable")[:_EXAMPLES]]
