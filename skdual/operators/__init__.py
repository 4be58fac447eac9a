"""Matrix-free weight matrices, in NumPy and SciPy alone. Provisional.

Most models are linear in parameters that are linear in the outcomes. Their weights
are a :class:`Factored` product of the queries' features and a :class:`ParameterMap`.
"""

from skdual.operators._base import Entries, Operator
from skdual.operators._combine import OnResiduals, Placed, Stack, Sum
from skdual.operators._factored import Factored, InverseMap, MatrixMap, ParameterMap
from skdual.operators._ridge import RidgeMap
from skdual.operators._softmax import SoftmaxMap
from skdual.operators._stages import Blend, Stage
from skdual.operators._stagewise import StagewiseMap
from skdual.operators._terms import Terms

__all__ = [
    "Blend",
    "Entries",
    "Factored",
    "InverseMap",
    "MatrixMap",
    "OnResiduals",
    "Operator",
    "ParameterMap",
    "Placed",
    "RidgeMap",
    "SoftmaxMap",
    "Stack",
    "Stage",
    "StagewiseMap",
    "Sum",
    "Terms",
]
