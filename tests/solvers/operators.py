"""Explicit Hessians for the solvers' tests."""

import numpy as np


class Rows:
    """``mean_i x_i x_i' + ridge I``, known only by its products, which it counts."""

    def __init__(self, X, ridge=0.0):
        self.X, self.ridge, self.count = X, ridge, 0
        self.n, self.dim = X.shape

    @property
    def matrix(self):
        return self.X.T @ self.X / self.n + self.ridge * np.eye(self.dim)

    def product(self, v):
        return self._product(self.X, v)

    def batch_product(self, v, cases):
        return self._product(self.X[cases], v)

    def _product(self, X, v):
        self.count += X.shape[0]
        return X.T @ (X @ v) / X.shape[0] + self.ridge * v


class RowsWithDiagonal(Rows):
    def diagonal(self):
        return (self.X**2).mean(axis=0) + self.ridge


class SinglePrecision(Rows):
    def _product(self, X, v):
        return super()._product(X.astype("f4"), v.astype("f4"))


def design(condition, n=600, dim=8, seed=0):
    """Rows whose mean outer product has eigenvalues from 1 down to exactly 1 / condition."""
    rng = np.random.default_rng(seed)
    left = np.linalg.qr(rng.standard_normal((n, dim)))[0]
    right = np.linalg.qr(rng.standard_normal((dim, dim)))[0]
    return np.sqrt(n) * left * np.geomspace(1, condition**-0.5, dim) @ right


def vector(dim=8, seed=1):
    return np.random.default_rng(seed).standard_normal(dim)


def error(got, want):
    return np.abs(got - want).max() / np.abs(want).max()
