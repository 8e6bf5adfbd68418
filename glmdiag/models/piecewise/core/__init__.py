"""Quantile and support vector regression on arrays. `numerics.active_set` solves them.

- `data`, `model`: the loss, and the fit with a penalty.
- `unpenalised`, `linear_programme`, `steps`, `nid`: quantile regression without one, its certificate, its paths
  and its standard errors.
"""
