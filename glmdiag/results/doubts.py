"""What a summary says about the model before it turns to the cases. Each gives a list of one doubt, or of none."""

from collections.abc import Sequence
from typing import NamedTuple

from scipy import special

from glmdiag.report.numbers import count_of, format_number

_LARGE_DISPERSION, _BEYOND_CHANCE = 1.5, 0.01
_EVENTS_PER_COEFFICIENT = 10
_FEW_CLUSTERS = 20


class Doubt(NamedTuple):
    finding: str
    remedy: str  # for the analyst, so a report leaves it out


def overdispersion(family: str, pearson: float, df: float, remedy: str, *, weighted: bool) -> list[Doubt]:
    """For a fit whose standard errors take the dispersion to be 1."""
    if not (df > 0 and pearson > _LARGE_DISPERSION * df and special.chdtrc(df, pearson) < _BEYOND_CHANCE):
        return []
    finding = (
        f"The counts are overdispersed: Pearson's dispersion is {format_number(pearson / df, 3)}, where the {family} "
        f"model assumes 1{' (with the weights read as precisions)' * weighted}. So the standard errors should be "
        f"about {format_number((pearson / df) ** 0.5, 2)} times as large, and cases look more "
        "influential than they are."
    )
    return [Doubt(finding, f"Use {remedy}, or look for a missing term.")]


def few_events(events: float, others: float, coefficients: int, remedy: str) -> list[Doubt]:
    """`coefficients` does not count the intercept."""
    fewer, noun = min((events, "event"), (others, "non-event"))
    if fewer >= _EVENTS_PER_COEFFICIENT * coefficients:
        return []
    finding = (
        f"The data have {fewer:,.10g} {noun}{'s' * (fewer != 1)} for {count_of(coefficients, 'slope')}, fewer than "
        f"the usual {_EVENTS_PER_COEFFICIENT} for each, so Wald tests and intervals may be unreliable."
    )
    return [Doubt(finding, remedy)]


def few_clusters(cov: str, counts: Sequence[int], *, in_memory: bool = True) -> list[Doubt]:
    """`counts` has the number of clusters in each way."""
    if cov not in ("HC0", "HC1") or min(counts, default=_FEW_CLUSTERS) >= _FEW_CLUSTERS:
        return []
    finding = f"With only {min(counts)} clusters, {cov} standard errors tend to be too small."
    return [Doubt(finding, f"Compare cov='jackknife'{'' if in_memory else ', in memory'}.")]
