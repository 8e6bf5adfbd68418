"""GLMs on Dask frames: the passes that a fit in memory makes over blocks of rows, made over partitions.

`scheduling` is the only module that builds Dask graphs. `rows` turns partitions into rows to pass over.
`totals` is what the workers get of a fit, and `gathering` brings a few rows to the client as a model's cases.
"""

from glmdiag.adapters.dask.fitting import fit_partitions
from glmdiag.adapters.dask.result import DaskGLMResult

__all__ = ["DaskGLMResult", "fit_partitions"]
