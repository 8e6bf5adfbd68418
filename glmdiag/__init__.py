"""Fit a regression or an SVM from an R formula, then learn which cases the fit rests on.

The public interface is what this module exports, with `datasets`, `solvers` and `targets`. The other modules
are internal, and may change.
"""

from glmdiag import datasets, solvers, targets
from glmdiag.adapters.linearmodels import from_linearmodels
from glmdiag.adapters.pyfixest import from_pyfixest
from glmdiag.adapters.sklearn import from_sklearn
from glmdiag.adapters.statsmodels import from_statsmodels
from glmdiag.adapters.torch import from_torch
from glmdiag.api import glm, lm
from glmdiag.errors import (
    ConvergenceWarning,
    DataError,
    FitError,
    FormulaError,
    GlmdiagError,
    GlmdiagWarning,
    MissingCapabilityError,
    SeparationWarning,
    UnsupportedError,
)
from glmdiag.models.function.api import from_function
from glmdiag.models.glm.api import from_matrix
from glmdiag.models.lasso.api import lasso
from glmdiag.models.multinom.api import multinom
from glmdiag.models.piecewise.api import rq, svr
from glmdiag.models.svm.api import svm
from glmdiag.results.analysis import anova
from glmdiag.results.comparison import table
from glmdiag.results.tuning import tune

__all__ = [
    "ConvergenceWarning",
    "DataError",
    "FitError",
    "FormulaError",
    "GlmdiagError",
    "GlmdiagWarning",
    "MissingCapabilityError",
    "SeparationWarning",
    "UnsupportedError",
    "anova",
    "datasets",
    "from_function",
    "from_linearmodels",
    "from_matrix",
    "from_pyfixest",
    "from_sklearn",
    "from_statsmodels",
    "from_torch",
    "glm",
    "lasso",
    "lm",
    "multinom",
    "rq",
    "solvers",
    "svm",
    "svr",
    "table",
    "targets",
    "tune",
]
