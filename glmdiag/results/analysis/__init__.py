"""Everyday analysis of any fit: tests, analyses of deviance, updating, intervals and marginal effects."""

from glmdiag.results.analysis.methods import Analysis
from glmdiag.results.analysis.nested import anova

__all__ = ["Analysis", "anova"]
