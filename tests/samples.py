"""Seeded data, and a refit by statsmodels, for the tests of the GLM and the diagnostics."""

import warnings

import numpy as np
import pandas as pd

import glmdiag as gd

PAIRS = [
    ("gaussian", "identity"),
    ("gaussian", "log"),
    ("binomial", "logit"),
    ("binomial", "probit"),
    ("binomial", "cloglog"),
    ("binomial", "cauchit"),
    ("quasibinomial", "log"),
    ("poisson", "log"),
    ("poisson", "sqrt"),
    ("quasipoisson", "identity"),
    ("gamma", "log"),
    ("gamma", "inverse"),
    ("inverse_gaussian", "1/mu^2"),
    ("inverse_gaussian", "log"),
    ("negative_binomial", "log"),
]
THETA = 4.0


def sample(family="gaussian", n=40, seed=0, link=None):
    """Columns y, a, b, a factor g, a cluster k, weights w and a small offset o."""
    rng = np.random.default_rng(seed)
    a, b = rng.standard_normal((2, n))
    mu = np.exp(2 + 0.2 * a - 0.1 * b)
    if "binomial" in family and family != "negative_binomial":
        y = rng.beta(mu / 2, 15) if link == "log" else rng.random(n) < 1 / (1 + np.exp(0.3 * b - 0.8 * a))
    elif family == "gaussian":
        y = mu + rng.standard_t(5, n)
    else:
        y = rng.gamma(20, mu / 20) if family in ("gamma", "inverse_gaussian") else rng.poisson(mu)
    columns = {"y": y.astype(float), "a": a, "b": b, "g": rng.permutation(np.resize(list("uvw"), n))}
    columns |= {"k": np.arange(n) % 9, "w": rng.integers(1, 4, n) * 1.0, "o": rng.uniform(0, 1e-3, n)}
    return pd.DataFrame(columns, [f"c{i}" for i in range(n)])


def fit_to(data, family="gaussian", link=None, formula="y ~ a + b", **options):
    return gd.glm(
        formula, data, family, link=link, theta=THETA if family == "negative_binomial" else None, **options
    )


def statsmodels_params(fit, data, case_weights, prior=1.0, offset=None):
    """The coefficients at other case weights, by statsmodels."""
    import statsmodels.api as sm

    links, families = sm.families.links, sm.families
    named = {"inverse": "InversePower", "1/mu^2": "InverseSquared", "cloglog": "CLogLog", "cauchit": "Cauchy"}
    link = getattr(links, named.get(fit.link, fit.link.title()))()
    family = getattr(families, fit.family.removeprefix("quasi").title().replace("_", ""))
    keep = np.asarray(case_weights) > 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = sm.GLM(
            data["y"][keep],
            fit.model_matrix[keep],
            family(link, alpha=1 / THETA) if fit.family == "negative_binomial" else family(link),
            var_weights=np.asarray(case_weights * prior)[keep],
            offset=None if offset is None else offset[keep],
        )
        return model.fit(fit.params.to_numpy(), maxiter=500, tol=1e-13, tol_criterion="params").params


def without(fit, *cases):
    """Case weights that delete some cases."""
    return np.where(fit.model_matrix.index.isin(cases), 0.0, 1.0)


def two_classes(n=40, p=2, seed=0, shift=0.8):
    rng = np.random.default_rng(seed)
    y = np.where(rng.random(n) < 0.55, "yes", "no")
    X = rng.standard_normal((n, p)) + shift * np.where(y == "yes", 1, -1)[:, None] / np.sqrt(p)
    return pd.DataFrame(X, [f"c{i}" for i in range(n)], list("abcdefgh"[:p])).assign(y=y)


def panel(n=60, seed=0):
    """An unbalanced panel with singletons, levels of zeros, units nested in regions, and instruments for x and u."""
    rng = np.random.default_rng(seed)
    unit, year = rng.integers(0, n // 4, n), rng.integers(0, 5, n)
    firm = np.where(rng.random(n) < 0.3, rng.integers(0, n // 12, n), unit % (n // 12))
    z1, z2, z3, shock, noise, other = rng.standard_normal((6, n))
    x, u = z1 + z2 / 2 + shock + np.sin(unit), (z3 - z2 + other + shock) / 3
    return pd.DataFrame(
        {
            "y": x - u + np.cos(unit) + year / 3 + np.sin(firm) + shock + noise,
            "count": rng.poisson(np.exp(x / 4 + u / 2 + 1.5 * np.cos(unit) + 0.3)),
            "x": x,
            "u": u,
            "z1": z1,
            "z2": z2,
            "z3": z3,
            "fixed": unit % 5 * 1.5,
            "w": rng.uniform(0.3, 3, n),
            "unit": unit,
            "year": year,
            "firm": firm,
            "region": unit % 7,
        }
    )


def several_classes(n=60, count=3, seed=0, spread=1.0):
    """As `sample`, with y drawn from a multinomial logit."""
    data, rng = sample(n=n, seed=seed), np.random.default_rng(seed + 1)
    angles = 2 * np.pi * np.arange(count) / count
    utilities = spread * data[["a", "b"]].to_numpy() @ [np.cos(angles), np.sin(angles)] + rng.gumbel(
        size=(n, count)
    )
    return data.assign(y=np.array(list("pqrstu"))[utilities.argmax(axis=1)])
