"""The support vector machine: its exact fit, and the exact path of every case's weight.

=========================================  ===========================================================
`model`, `paths`, `shifts`, `case_path`    what the diagnostics see, indexed by case
`kernels`, `space`                         from cases to distinct rows in feature space
`solve`, `start`, `ascent`                 the fit: a rough start, then active-set ascent on the dual
`tracer`, `walk`, `tableau`, `certify`     the paths, and the tableau that shortens their steps
`state`, `basis`, `moves`, `vectors`       the state and the compiled steps that fit and paths share
`verify`                                   a second opinion from cvxpy
=========================================  ===========================================================

Nothing is imported here, so that `kernels` loads without numba.
"""
