"""How few cases overturn a result: what users hold, and the way from their arguments to it."""

from glmdiag.results.robustness.assessing import assess_robustness
from glmdiag.results.robustness.findings import Outcome, Question
from glmdiag.results.robustness.result import Evidence, Robustness

__all__ = ["Evidence", "Outcome", "Question", "Robustness", "assess_robustness"]
