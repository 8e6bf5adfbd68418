"""How fast estimated influence settles, measured on a fit's own data."""

from collections.abc import Collection
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from glmdiag._checks import listing, number, whole_number
from glmdiag._keys import Keys, State
from glmdiag._memory import require_memory
from glmdiag._typing import IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.convergence import Experiment, Trials, choose_points, log_log_slope, mean_and_error
from glmdiag.errors import GlmdiagError, UnsupportedError, warn
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.core.population import Population
from glmdiag.models.glm.core.wide import is_wide
from glmdiag.protocol import Status
from glmdiag.report.document import Facts, Note, Paragraph, Summary, SummaryBlock, Table
from glmdiag.report.numbers import format_count
from glmdiag.results.display import Shown
from glmdiag.results.labels import STATUS_NAMES
from glmdiag.results.record import Record
from glmdiag.results.storage import Stored
from glmdiag.results.targets import resolve_target

_FAILURES = (Status.RANK_LOST, Status.SEPARATED, Status.NOT_CONVERGED)

_KEYS = Keys("status influence subset")


class InfluenceConvergence(Shown, Stored):
    """The squared error of estimated influence, by sample size, with the full fit as the population.

    The errors are those of Fisher et al.: ``|I_n(z) - I(z)|^2`` in the norm of the population's mean Hessian,
    averaged over its cases z, and ``(I_alpha,n(h) - I_alpha(h))^2``. A GLM's `influence_convergence` method
    makes one. R has no counterpart.

    Examples
    --------
    >>> fit = gd.lm("got ~ any", gd.datasets.load("thornton_hiv"))
    >>> result = fit.influence_convergence([100, 400, 1600])
    >>> round(result.slope), round(result.subset_slope), result.table["used"].tolist()
    (-1, -1, [30, 30, 30])
    """

    def __init__(self, sizes: IntArray, trials: Trials, setting: State) -> None:
        self._sizes, self._trials, self._setting = sizes, trials, setting

    @property
    def table(self) -> pd.DataFrame:
        """A row per sample size n.

        `influence_error` and `subset_error` are mean squared errors, each with its Monte Carlo standard error.
        They are over the `used` samples; `rank_lost`, `separated` and `not_converged` count the others.
        """
        columns = {}
        for name, errors in (("influence", self._trials.influence), ("subset", self._trials.subset)):
            columns[f"{name}_error"], columns[f"{name}_se"] = mean_and_error(errors)
        columns["used"] = np.count_nonzero(self._trials.status == Status.OK, axis=1)
        for status in _FAILURES:
            columns[STATUS_NAMES[status]] = np.count_nonzero(self._trials.status == status, axis=1)
        return pd.DataFrame(columns, pd.Index(self._sizes, name="n", copy=True))

    @property
    def slope(self) -> float:
        """The log-log slope of the influence function's error against n. Theory has -1."""
        return log_log_slope(self._sizes, self._trials.influence)[0]

    @property
    def subset_slope(self) -> float:
        """The same slope for the value of the most influential subset."""
        return log_log_slope(self._sizes, self._trials.subset)[0]

    def summary(self) -> Summary:
        """Give the slopes, the table, and what became of the samples.

        Returns
        -------
        Summary
            It prints as text and shows as HTML in a notebook.
        """
        setting, table = self._setting, self.table
        facts = [
            ("Population", f"the {format_count(setting['nobs'])} cases of the fit, sampled with replacement"),
            (
                "Subset",
                f"the {100 * setting['alpha']:g}% of cases whose deletion raises {setting['target']} most",
            ),
            ("Slope, influence function", self._slope_text(self._trials.influence)),
            ("Slope, subset value", self._slope_text(self._trials.subset)),
        ]
        unused = [STATUS_NAMES[status] for status in _FAILURES if not table[STATUS_NAMES[status]].any()]
        table = table.drop(columns=unused)
        blocks: list[SummaryBlock] = [
            Facts(facts),
            Table(table, "Mean squared errors", dict.fromkeys(table.columns[4:], "count")),
        ]
        if failures := _failures(self._sizes, self._trials.status):
            blocks.append(Paragraph(failures))
        if setting["clustered"]:
            blocks.append(Paragraph("Cases were drawn one by one, so this ignores the fit's clusters."))
        blocks.append(Note("Slopes are of log error on log n. Theory has -1, once n is large enough."))
        return Summary(f"Convergence of influence: {setting['formula']}", blocks)

    def plot(self, *, ax: Any = None) -> Any:
        """Draw both errors against the sample size on log scales, with a 1/n guide.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Examples
        --------
        >>> ax = gd.lm("got ~ any", gd.datasets.load("thornton_hiv")).influence_convergence([100, 400]).plot()
        """
        from glmdiag.report.plots import convergence_plot

        slopes = {"Influence function": self.slope, "Subset value": self.subset_slope}
        errors = self.table[["influence_error", "subset_error"]].set_axis(list(slopes), axis=1)
        failed = np.count_nonzero(self._trials.status)
        left_out = f" ({failed:,} of {self._trials.status.size:,} samples had no fit)" if failed else ""
        return convergence_plot(errors, slopes=slopes, ylabel=f"Mean squared error{left_out}", ax=ax)

    def _slope_text(self, errors: Any) -> str:
        slope, error = log_log_slope(self._sizes, errors)
        return (
            f"{slope:.2f} (Monte Carlo standard error {error:.2f})" if np.isfinite(slope) else "not available"
        )

    def _state(self) -> State:
        return {"sizes": self._sizes, "trials": _KEYS.pack(self._trials), "setting": self._setting}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(state["sizes"], Trials(*_KEYS.unpack(state["trials"])), state["setting"])


def measure_convergence(
    fit: Record, sizes: Any, repeats: int, seed: int, *, h: Any, alpha: float, work: Work
) -> InfluenceConvergence:
    model = cast(GlmModel, fit.model)
    sizes = _checked_sizes(sizes, model.cases.block.width)
    repeats, seed = whole_number("repeats", repeats, 2), whole_number("seed", seed, 0)
    alpha = number("alpha", alpha, 0, 1, strict=True)
    model.require_optimum("the convergence of influence")
    if is_wide(model.cases.block):
        raise UnsupportedError(
            f"influence_convergence() compares all {len(model.coef):,} coefficients' influence in every sample, "
            "which is out of reach for a model this wide. Try it on a model with fewer columns."
        )
    model.inference.warn_if_perfect()
    target = resolve_target(fit.params.last_valid_index() if h is None else h, fit)

    experiment = Experiment(Population.of(model, *choose_points(model, seed)), target, alpha, seed)
    setting = {
        "formula": fit.result().formula,
        "nobs": fit.nobs,
        "target": target.name,
        "alpha": alpha,
        "clustered": bool(model.errors.ways),
    }
    trials = experiment.run(sizes, repeats, work)
    if failures := _failures(np.array(sizes), trials.status):
        warn(failures)
    return InfluenceConvergence(np.array(sizes), trials, setting)


def _checked_sizes(sizes: Any, width: int) -> list[int]:
    """By default six, doubling from where samples are likely to have a fit."""
    if sizes is None:
        return [100 * (1 + width // 4) * 2**step for step in range(6)]
    listed = isinstance(sizes, Collection) and not isinstance(sizes, str) and getattr(sizes, "ndim", 1) == 1
    distinct = sorted({whole_number("each of sizes", _as_int(size), 2) for size in sizes}) if listed else []
    if len(distinct) < 2:
        raise GlmdiagError(f"sizes={sizes!r} must list two or more sample sizes, such as [100, 400, 1600].")
    require_memory(4.0 * distinct[-1], f"A sample of {distinct[-1]:,} cases", "Use smaller sizes.")
    return distinct


def _as_int(size: Any) -> Any:
    """Sizes such as 1e4, or those of ``np.geomspace``, come as floats."""
    return round(size) if isinstance(size, float) and np.isfinite(size) else size


def _failures(sizes: IntArray, status: IntArray) -> str:
    counts = [f"{count:,} {STATUS_NAMES[each]}" for each in _FAILURES if (count := np.sum(status == each))]
    if not counts:
        return ""
    return (
        f"Of {status.size:,} samples, some had no fit ({', '.join(counts)}), at n = "
        f"{listing(sizes[status.any(axis=1)], 8)}. The errors there are over the other samples, and so "
        "too hopeful. Use larger sizes."
    )
