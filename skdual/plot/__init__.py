"""Displays in scikit-learn's style. They need matplotlib, from the ``plot`` extra."""

from skdual.plot._attribution import ImportanceDisplay, RightWrongDisplay, StabilityDisplay
from skdual.plot._bars import GroupWeightsDisplay, TopObservationsDisplay
from skdual.plot._changes import LeaveEpisodeOutDisplay, RevisionDisplay
from skdual.plot._features import JointDisplay, SimilarityDisplay
from skdual.plot._heatmaps import WeightsHeatmapDisplay
from skdual.plot._lines import CumulativeContributionsDisplay, DiagnosticsDisplay, WeightsDisplay

__all__ = [
    "CumulativeContributionsDisplay",
    "DiagnosticsDisplay",
    "GroupWeightsDisplay",
    "ImportanceDisplay",
    "JointDisplay",
    "LeaveEpisodeOutDisplay",
    "RevisionDisplay",
    "RightWrongDisplay",
    "SimilarityDisplay",
    "StabilityDisplay",
    "TopObservationsDisplay",
    "WeightsDisplay",
    "WeightsHeatmapDisplay",
]
