"""Generalised linear models: families, the Newton fit, covariance and exact deletion."""
