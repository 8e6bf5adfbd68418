"""Choosing the penalty, and a kernel's gamma, by exact leave-one-out."""

from glmdiag.results.tuning.api import tune
from glmdiag.results.tuning.criteria import is_weighted
from glmdiag.results.tuning.result import Tuning

__all__ = ["Tuning", "is_weighted", "tune"]
