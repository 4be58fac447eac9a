"""Transformers from an :class:`~skdual.Attribution`, or a ``shap.Explanation``, to a table."""

from skdual.attribution._bootstrap import BootstrapImportance, RankingTest
from skdual.attribution._conviction import ConvictionSummary, RightWrongProfile
from skdual.attribution._importance import ConcentrationRisk, GlobalImportance, SignConsistency
from skdual.attribution._information import information_coefficient

__all__ = [
    "BootstrapImportance",
    "ConcentrationRisk",
    "ConvictionSummary",
    "GlobalImportance",
    "RankingTest",
    "RightWrongProfile",
    "SignConsistency",
    "information_coefficient",
]
