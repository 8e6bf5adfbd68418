"""The support vector machine: its exact fit, and the exact path of every case's weight.

- `model`, `paths`, `shifts`, `case_path`: what the diagnostics see, indexed by case.
- `kernels`, `space`: from cases to distinct rows in feature space.
- `solve`, `start`, `ascent`: the fit, by a rough start and then active-set ascent on the dual.
- `tracer`, `route`, `walk`: the paths. A walk's steps are in `pivots`, `tableau`, `scan`, `jumps`,
  `certify` and `logbook`.
- `state`, `basis`, `moves`, `vectors`: the state and the compiled steps that the fit and the paths share.
- `verify`: a second opinion from cvxpy.

Nothing is imported here, so that `kernels` loads without numba.
"""
