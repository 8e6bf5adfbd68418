"""Exact fits, and the exact path of every case's weight, for a sum of hinges with a ridge penalty.

That covers the SVM, support vector regression and quantile regression.

- `model`, `solved`, `paths`, `shifts`, `case_path`: what the diagnostics see, indexed by case.
- `hinges`, `kernels`, `data`: from cases to distinct rows in feature space, each with one kink.
- `solve`, `start`, `ascent`: the fit, by a warm start and then active-set ascent on the dual.
- `path_driver`, `path_state`, `homotopy`: the paths, with steps in `pivots`, `tableau`, `screening`,
  `jumps`, `certify` and `path_output`.
- `state`, `basis`, `ratio_test`, `vectors`: the state and compiled steps that the fit and the paths share.
- `verify`: an independent check by cvxpy.

Nothing is imported here, so that `kernels` loads without numba.
"""
