"""Matrix-free weight matrices, in NumPy and SciPy alone. Provisional.

Most models are linear in parameters that are linear in the outcomes. Their weights
are a :class:`Factored` product of the queries' features and a :class:`ParameterMap`.
"""

from skdual.operators._base import Entries, Operator
from skdual.operators._factored import Factored, MatrixMap, ParameterMap
from skdual.operators._terms import Terms

__all__ = ["Entries", "Factored", "MatrixMap", "Operator", "ParameterMap", "Terms"]
