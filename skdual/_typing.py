"""Type names shared by the package."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: A NumPy array or a SciPy sparse array.
Matrix: TypeAlias = Any
#: Whatever the model accepts as X: a frame, an array, a sparse matrix, a list of texts.
Rows: TypeAlias = Any
