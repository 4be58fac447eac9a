"""Errors and warnings raised by skdual."""

__all__ = ["ApproximationWarning", "ReconstructionError", "UnsupportedEstimatorError"]


class UnsupportedEstimatorError(TypeError):
    """The estimator's class, or one of its settings, has no route to weights.

    It is also raised where the data may be right and the fit cannot be followed.
    """


class ReconstructionError(ValueError):
    """The data are not what the model was fitted on, or the model has changed."""


class ApproximationWarning(UserWarning):
    """The weights miss, or may miss, the model by over 1% of its spread."""
