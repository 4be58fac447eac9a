"""Adapters: functions from a fitted model and its training data to a :class:`Route`."""

from skdual.adapters._embedding import EmbeddingModel
from skdual.adapters._registry import build_route
from skdual.adapters._route import Route, TrainingData

__all__ = ["EmbeddingModel", "Route", "TrainingData", "build_route"]
