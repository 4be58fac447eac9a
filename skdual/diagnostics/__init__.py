"""Transformers from a :class:`~skdual.WeightMatrix` to a table."""

from skdual.diagnostics._forecast import ForecastDiagnostics
from skdual.diagnostics._groups import GroupWeights
from skdual.diagnostics._importance import HistoricalImportance
from skdual.diagnostics._pairs import (
    CumulativeContributions,
    ObservationContributions,
    ObservationWeights,
)
from skdual.diagnostics._revision import ForecastRevision
from skdual.diagnostics._stability import AnalogyStability
from skdual.diagnostics._top import TopObservations

__all__ = [
    "AnalogyStability",
    "CumulativeContributions",
    "ForecastDiagnostics",
    "ForecastRevision",
    "GroupWeights",
    "HistoricalImportance",
    "ObservationContributions",
    "ObservationWeights",
    "TopObservations",
]
