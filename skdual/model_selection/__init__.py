"""Explanations across refits, a splitter for panels, and scorers."""

from skdual.model_selection._cross import cross_attribute, cross_explain
from skdual.model_selection._leave_out import leave_episode_out
from skdual.model_selection._scorer import make_dual_scorer
from skdual.model_selection._split import PanelTimeSeriesSplit

__all__ = [
    "PanelTimeSeriesSplit",
    "cross_attribute",
    "cross_explain",
    "leave_episode_out",
    "make_dual_scorer",
]
