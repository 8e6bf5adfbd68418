"""A few rows of a fit to partitions, dressed as a result in memory, so that its per-case code serves as it is.

On a worker the rows are a partition, and what comes out is a partition of a lazy collection. On the client
they are named cases or candidates. Users never hold one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.adapters.dask.cases import Cases
from glmdiag.adapters.dask.model import PartModel, source_of
from glmdiag.adapters.dask.rows import Loader, Source, on_cases
from glmdiag.adapters.dask.scheduling import Partitions
from glmdiag.errors import UnsupportedError
from glmdiag.models.glm.core.covariance import Covariance
from glmdiag.models.glm.influence import GLMInfluence
from glmdiag.models.glm.result import GLMResult
from glmdiag.models.glm.spec import GlmSpec
from glmdiag.numerics.coordinates import NullSpace
from glmdiag.numerics.rows import Block
from glmdiag.results.labels import STATUS_NAMES
from glmdiag.results.wording import describe_counts

QUIET = Work(n_jobs=1, progress=False)


def refuse_pickling() -> NoReturn:
    raise UnsupportedError(
        "This result cannot be saved, because it holds a Dask frame. Save what you need from it, such as tidy(), "
        "cov_params() or augment().to_parquet(...)."
    )


class Excerpt(GLMResult):
    """`whole` makes the result that users get for a refit."""

    _model: PartModel

    def __init__(self, model: PartModel, spec: GlmSpec, aliases: NullSpace | None, whole: Any = None) -> None:
        super().__init__(model.cases.design, model, spec, aliases)
        self._whole = whole

    @property
    def nobs(self) -> int | float:
        total = self._inference.nobs
        return int(total) if total.is_integer() else total

    def _describe_cases(self) -> str:
        source = source_of(self._inference)
        census, reweighting = source.census, source.reweighting
        n_rows, n_chosen, n_complete = map(sum, (census.n_rows, census.n_chosen, census.n_complete))
        if reweighting.column is None and not len(reweighting.positions):
            deleted, weightless = 0, n_complete - int(self.nobs)
        else:
            deleted, weightless = self._inference.problem.rows.reduce(_idle_rows, split=False)
        missing, outside = n_chosen - n_complete, n_rows - n_chosen
        return describe_counts(
            self.nobs, missing=missing, outside=outside, deleted=deleted, weightless=weightless
        )

    def _with(self, model: Any) -> Any:
        return self._whole(model.covariance)

    def _influence(self, exact: bool | None, solver: Any, by: Any, work: Work) -> GLMInfluence:
        return _ExcerptInfluence(self, exact, solver, by, work)

    def _state(self) -> NoReturn:
        refuse_pickling()


def _idle_rows(block: Block) -> tuple[int, int]:
    deleted = int(np.count_nonzero(block.case == 0))
    return deleted, int(np.count_nonzero(block.weight == 0)) - deleted


class _ExcerptInfluence(GLMInfluence):
    """The influence of named cases of a fit to a Dask frame."""

    def at(self, newdata: Any, *, se: bool = False) -> Any:
        if se:
            self._refuse("se=True", "it needs the data in memory. Fit a sample of the rows.")
        return super().at(newdata, se=se)


@dataclass(frozen=True)
class Envoy:
    """A fit without its data, to be sent to each partition."""

    covariance: Covariance  # detached
    spec: GlmSpec
    aliases: NullSpace | None
    known: dict[str, Any] = field(default_factory=dict)  # a `PartModel`'s variances and sensitivities

    def excerpt(self, cases: Cases) -> Excerpt:
        return Excerpt(PartModel(self.covariance, cases, **self.known), self.spec, self.aliases)

    def answer(self, ask: Callable[[Excerpt], Any], cases: Cases) -> Any:
        with np.errstate(all="ignore"):
            return _with_every_status(ask(self.excerpt(cases)))

    def collection(self, source: Source, ask: Callable[[Excerpt], Any]) -> Any:
        """What `ask` gives for each partition's cases, as a lazy collection."""
        answer = partial(self.answer, ask)
        return source.partitions.collection(source.jobs(partial(on_cases, answer)), answer(source.examples))

    def augmented(self, source: Source) -> Any:
        """Every column and every row of the data, with the case statistics."""
        data, reader = source.partitions.data, source.recipe.reader
        own = [key for key in data.columns if str(key) in reader.all_columns]
        blank = self.answer(Excerpt._case_columns, source.examples).iloc[:0]
        job = partial(self._augment, own, blank)
        return Partitions(data).collection(source.jobs(job), _joined(data._meta[own], blank))

    def _augment(self, own: list[Any], blank: pd.DataFrame, load: Loader, frame: Any) -> pd.DataFrame:
        cases = load(frame)
        added = self.answer(Excerpt._case_columns, cases) if len(cases) else blank
        return _joined(frame[own], added.set_axis(cases.positions - load.start))

    def predictions(self, source: Source, newdata: Any, type: str) -> Any:
        """Lazy predictions for the rows of another Dask frame."""
        reader, examples = source.recipe.reader, source.examples[np.arange(1)]
        job = partial(self._predict, examples, type)
        name = "score" if type == "link" else examples.design.response.name
        meta = pd.Series(index=newdata._meta.index, name=name, dtype=float)
        job(newdata._meta)  # so that a missing column is reported now
        return Partitions(newdata, reader.columns).collection(job, meta)

    def _predict(self, examples: Cases, type: str, frame: Any) -> pd.Series:
        return self.excerpt(examples).predict(frame, type)

    def scoring(self, score: Callable[[Excerpt], list[Array]]) -> Callable[[Cases], Array]:
        """Columns of scores, for `leading_cases`."""
        return partial(self._scores, score)

    def _scores(self, score: Callable[[Excerpt], list[Array]], cases: Cases) -> Array:
        return np.column_stack(score(self.excerpt(cases)))


def _joined(frame: Any, added: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{name: column.array for name, column in added.reindex(range(len(frame))).items()})


def _with_every_status(output: Any) -> Any:
    """Partitions must agree on their categories."""
    statuses = pd.CategoricalDtype(STATUS_NAMES)
    if isinstance(output, pd.DataFrame):
        return output.astype(dict.fromkeys(output.select_dtypes("category"), statuses))
    return output.astype(statuses) if isinstance(output.dtype, pd.CategoricalDtype) else output
