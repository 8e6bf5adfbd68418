"""Names for the kinds of array that the numerics pass around."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]  # float64
IntArray: TypeAlias = NDArray[Any]
BoolArray: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a 2-D float64 array, or a scipy.sparse.csr_array
