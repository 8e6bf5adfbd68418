"""Least squares and Poisson regression with absorbed effects, and two-stage least squares."""
