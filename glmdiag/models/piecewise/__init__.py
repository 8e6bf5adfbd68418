"""Regression with a piecewise linear loss: `rq` and `svr`."""
