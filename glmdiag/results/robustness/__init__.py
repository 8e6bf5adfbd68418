"""How few cases overturn a result: what users hold, and the way from their arguments to it."""

from glmdiag.results.robustness.assessing import assess_robustness
from glmdiag.results.robustness.result import Robustness

__all__ = ["Robustness", "assess_robustness"]
