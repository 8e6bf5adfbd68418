"""The lasso on arrays: an exact solver, and exact paths in the case weights."""
