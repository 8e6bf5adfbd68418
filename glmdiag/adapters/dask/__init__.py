"""GLMs on Dask frames: the passes that a fit in memory makes over blocks of rows, made over partitions.

`scheduling` is the only module that builds Dask graphs. `rows` turns partitions into rows to pass over, and
`excerpt` lets a few rows of such a fit, on a worker or on the client, stand in for a fit in memory.
"""

from glmdiag.adapters.dask.fitting import fit_partitions
from glmdiag.adapters.dask.result import DaskGLMResult

__all__ = ["DaskGLMResult", "fit_partitions"]
