"""A GLM's options, checked: family, link, penalty and covariance."""

import math
from dataclasses import dataclass, replace
from typing import Any

from glmdiag._checks import flag, listing, number, one_of
from glmdiag._typing import IntArray
from glmdiag.errors import GlmdiagError, UnsupportedError
from glmdiag.models.glm.core.covariance import ErrorSpec
from glmdiag.models.glm.core.families import FAMILIES, VARIANCES, make_family
from glmdiag.models.glm.core.links import LINKS
from glmdiag.models.glm.core.losses import Loss, make_loss
from glmdiag.numerics.sandwich import CONVENTIONS, checked_kind, ways_of

_POWER_LINKS = {1.0: "identity", -1.0: "inverse", 0.5: "sqrt", -2.0: "1/mu^2"}
_ALIASES = {"inversegaussian": "inverse_gaussian", "negativebinomial": "negative_binomial"}


@dataclass(frozen=True)
class GlmSpec:
    family: str
    link: str
    theta: float | None  # None until a negative binomial's is estimated
    lam: float
    cov: str
    theta_estimated: bool = False
    variance: str | None = None  # only the family "quasi" has one
    ssc: str | None = None  # None if the call named no convention
    sandwich_default: str | None = None  # that convention's `cov`, if the call gave clusters and no cov
    firth: bool = False

    def __post_init__(self) -> None:
        if self.firth:
            _check_firth(self)

    @property
    def loss(self) -> Loss:
        return make_loss(make_family(self.family, self.theta, self.variance), self.link)

    def as_called(self) -> "GlmSpec":
        """Without what the fit filled in."""
        return replace(self, theta=None) if self.theta_estimated else self

    def under(self, ssc: str) -> "GlmSpec":
        """What the same call gives with this `ssc`: fixest clusters by HC1, whatever the family."""
        default = self.sandwich_default and ("HC1" if ssc == "fixest" else self.sandwich_default)
        return replace(self, ssc=ssc, cov=default or self.cov)

    def errors(self, cluster: IntArray | None) -> ErrorSpec:
        other = self.under("sandwich" if self.ssc == "fixest" else "fixest")
        return ErrorSpec(self.cov, ways_of(cluster), self.ssc, other.cov)

    @property
    def least_squares(self) -> bool:
        return self.loss.quadratic


def check_spec(
    family: Any,
    link: Any,
    theta: Any,
    lam: Any,
    cov: Any,
    *,
    clustered: bool,
    variance: Any = None,
    ssc: Any = None,
    cluster_default: str = "HC0",
    firth: Any = False,
) -> GlmSpec:
    if _is_from_statsmodels(family):
        family, link, theta = _from_statsmodels(family, link, theta)
    if isinstance(family, str):
        folded = family.lower().replace(".", "_").replace(" ", "_")
        if folded == "multinomial":
            raise GlmdiagError(
                f"family={family!r} has a function of its own. Use gd.multinom(formula, data)."
            )
        family = _ALIASES.get(folded, folded) if _ALIASES.get(folded, folded) in FAMILIES else family
    kind = FAMILIES[one_of("family", family, FAMILIES)]

    link = _link_name(link) if _is_from_statsmodels(link) else kind.default_link if link is None else link
    link = one_of("link", link, LINKS)
    if family == "quasi":
        variance = _check_variance(variance, link)
    elif variance is not None:
        raise GlmdiagError(f"variance= belongs to family='quasi', not to {family!r}. Leave it out.")
    elif link not in kind.links:
        raise GlmdiagError(
            f"link={link!r} does not suit family={family!r}; use one of {listing(kind.links, 9)}."
        )
    if theta is not None and family != "negative_binomial":
        raise GlmdiagError(f"theta= belongs to family='negative_binomial', not to {family!r}. Leave it out.")
    if theta is not None and theta != math.inf:
        theta = number("theta", theta, 0, strict=True)

    default = cluster_default if clustered and cov is None else None
    cov = checked_kind(cov, cluster_default if clustered else None)
    theta_estimated = family == "negative_binomial" and theta is None
    spec = GlmSpec(family, link, theta, number("lam", lam, 0), cov, theta_estimated, variance, None, default)
    spec = replace(spec, firth=flag("firth", firth))
    if spec.firth and ssc is not None:
        raise UnsupportedError("ssc= corrects standard errors that firth=True does not have. Leave it out.")
    return spec if ssc is None else spec.under(one_of("ssc", ssc, CONVENTIONS))


def _check_firth(spec: GlmSpec) -> None:
    if (spec.family, spec.link) != ("binomial", "logit"):
        raise UnsupportedError(
            f"firth=True is for logistic regression, not family={spec.family!r} with link={spec.link!r}. Use "
            "family='binomial' with its default link, or shrink the estimates with lam > 0 instead."
        )
    if spec.lam:
        raise UnsupportedError(f"firth=True and lam={spec.lam:g} are two different penalties. Give only one.")
    if spec.cov not in ("model", "jackknife"):
        given = "cluster= asks for" if spec.sandwich_default else f"cov={spec.cov!r} is"
        raise UnsupportedError(
            f"{given} a sandwich, which needs a score for each case, but the penalty of firth=True is shared among "
            "them. Use cov='jackknife', with or without cluster=."
        )


def _check_variance(variance: Any, link: str) -> str:
    variance = variance.replace(" ", "") if isinstance(variance, str) else variance
    variance = one_of("variance", "constant" if variance is None else variance, VARIANCES)
    if variance == "mu(1-mu)" and LINKS[link].decreasing:
        raise GlmdiagError(
            f"link={link!r} does not suit variance='mu(1-mu)', whose mean is a probability. Use link='logit' or 'log'."
        )
    return variance


def _is_from_statsmodels(value: Any) -> bool:
    kind = value if isinstance(value, type) else type(value)
    return any(base.__module__.startswith("statsmodels.") for base in kind.__mro__)


def _from_statsmodels(family: Any, link: Any, theta: Any) -> tuple[str, Any, Any]:
    """Read a family object. It is never used or changed: statsmodels' families keep state between fits."""
    family = family() if isinstance(family, type) else family
    name = type(family).__name__
    if (
        not type(family).__module__.startswith("statsmodels.")
        or name == "Tweedie"
        or not hasattr(family, "link")
    ):
        raise UnsupportedError(f"family={name} is not supported; use one of {listing(FAMILIES, 9)}.")
    if name == "NegativeBinomial" and theta is None:
        theta = 1 / family.alpha
    return name, family.link if link is None else link, theta


def _link_name(link: Any) -> str:
    link = link() if isinstance(link, type) else link
    name = type(link).__name__.lower().replace("cauchy", "cauchit")
    name = _POWER_LINKS.get(link.power, name) if hasattr(link, "power") else name
    if name not in LINKS or not type(link).__module__.startswith("statsmodels."):
        raise UnsupportedError(
            f"The link {type(link).__name__} is not supported; use one of {listing(LINKS, 9)}."
        )
    return name
