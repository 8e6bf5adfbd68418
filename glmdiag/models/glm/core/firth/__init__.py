"""Firth's logistic regression. It replaces the parts of the GLM that the penalty changes, and shares the rest."""
