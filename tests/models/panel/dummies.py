"""The same models with a dummy for every level, by dense least squares and plain Newton steps."""

import numpy as np
import pandas as pd
from scipy import linalg

import glmdiag as gd

# The response, regressors, effects, and instruments for the first regressor.
MODELS = {
    "one factor": ("y", ["x", "u"], ["unit"], []),
    "two factors": ("y", ["x", "u"], ["year", "unit"], []),
    "three factors": ("y", ["x"], ["unit", "firm", "year"], []),
    "two stages": ("y", ["x", "u"], [], ["z1", "z2"]),
    "two stages, absorbed": ("y", ["x", "u"], ["unit", "year"], ["z1", "z3"]),
    "poisson": ("count", ["x", "u"], ["unit"], []),
    "poisson, two factors": ("count", ["x", "u"], ["unit", "year"], []),
}


def fit_of(name, data, **options):
    response, regressors, effects, instruments = MODELS[name]
    parts = [" + ".join(regressors[bool(instruments) :]), " + ".join(effects)]
    parts.append(instruments and f"{regressors[0]} ~ {' + '.join(instruments)}")
    formula = f"{response} ~ {' | '.join(filter(None, parts))}"
    return gd.glm(formula, data, "poisson" if response == "count" else "gaussian", weights="w", **options)


def dummies(data, effects):
    columns = [pd.get_dummies(data[effect]).to_numpy(float) for effect in effects]
    return np.hstack(columns or [np.ones((len(data), 1))])


def slopes(name, data):
    """Those of the regressors."""
    response, regressors, effects, instruments = MODELS[name]
    root, y, p = np.sqrt(data[["w"]].to_numpy()), data[response].to_numpy(), len(regressors)
    D = linalg.orth(dummies(data, effects))
    X = np.hstack([data[regressors], D])
    if response == "count":
        coef = np.zeros(X.shape[1])
        for _ in range(45):  # a level of zeros loses a factor e each time
            mean = np.exp(X @ coef)
            scale = root[:, 0] * np.sqrt(mean)
            step = np.linalg.lstsq(X * scale[:, None], (y / mean - 1) * scale, rcond=1e-7)[0]
            coef += step / max(1, (X @ step).max())
        return coef[:p]
    if instruments:
        Z = linalg.orth(np.hstack([data[regressors[1:] + instruments], D]) * root)
        X = Z @ Z.T @ (X * root) / root
    return np.linalg.lstsq(X * root, y * root[:, 0])[0][:p]
