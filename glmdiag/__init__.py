"""Fit a GLM or an SVM from an R formula, then learn which cases the fit rests on."""

from glmdiag.errors import (
    ConvergenceWarning,
    DataError,
    FitError,
    FormulaError,
    GlmdiagError,
    GlmdiagWarning,
    SeparationWarning,
    UnsupportedError,
)

__all__ = [
    "ConvergenceWarning",
    "DataError",
    "FitError",
    "FormulaError",
    "GlmdiagError",
    "GlmdiagWarning",
    "SeparationWarning",
    "UnsupportedError",
]
