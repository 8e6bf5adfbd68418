"""Fit a GLM or an SVM from an R formula, then learn which cases the fit rests on.

The public interface is what this module exports, with `datasets`, `solvers` and `targets`. The other modules
are internal, and may change.
"""

from glmdiag import datasets, solvers, targets
from glmdiag.api import from_matrix, glm, lm, svm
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
    "datasets",
    "from_matrix",
    "glm",
    "lm",
    "solvers",
    "svm",
    "targets",
]
