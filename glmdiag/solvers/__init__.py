"""Solvers for ``H^-1 v`` that know only Hessian-vector products."""
