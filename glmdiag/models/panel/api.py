"""Where `gd.lm` and `gd.glm` send a formula with ``|``."""

from itertools import compress
from typing import Any

from glmdiag.errors import UnsupportedError
from glmdiag.formula import Environment, build_design
from glmdiag.models.panel.fitting import PanelSpec
from glmdiag.models.panel.result import PanelResult, fit_panel

_LINKS = {"gaussian": "identity", "poisson": "log"}
_ADVICE = {
    "binomial": "With few rows to a level, its estimates would be inconsistent (incidental parameters). "
    "Use gd.lm for a linear probability model, or factor(g) if the levels are large.",
    "quasipoisson": "Use family='poisson' with cov='HC1' or cluster=, which allow for any dispersion.",
}


def fit_in_parts(
    formula: str, data: Any, env: Environment, asked: Any, *, sparse: bool | None, **rows: Any
) -> PanelResult:
    """`asked` has the call's checked `family`, `link`, `lam`, `cov` and `ssc`."""
    if _LINKS.get(asked.family) != asked.link:
        raise UnsupportedError(
            f"A formula with | is for least squares and Poisson regression, not family={asked.family!r} with "
            f"link={asked.link!r}. {_ADVICE.get(asked.family, 'For fixed effects add factor(g).')}"
        )
    for name in compress(("lam", "sparse"), (asked.lam, sparse)):
        raise UnsupportedError(
            f"{name}= does not apply to a formula with |. Leave it out, or write factor(g)."
        )
    design = build_design(formula, data, env, **rows, sparse=False, in_parts=True)
    return fit_panel(design, PanelSpec(asked.family, asked.cov, asked.ssc))
