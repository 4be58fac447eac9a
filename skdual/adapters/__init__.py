"""Adapters: functions from a fitted model and its training data to a :class:`Route`."""

from skdual.adapters._data import TrainingData
from skdual.adapters._linear.embedding import EmbeddingModel
from skdual.adapters._registry import build_route
from skdual.adapters._registry import register_adapter as register_adapter
from skdual.adapters._route import Route

__all__ = ["EmbeddingModel", "Route", "TrainingData", "build_route"]
