"""Errors and warnings raised by skdual."""

__all__ = ["ApproximationWarning", "ReconstructionError", "UnsupportedEstimatorError"]


class UnsupportedEstimatorError(TypeError):
    """The estimator's class, or one of its settings, has no route to weights.

    It is also raised where the data may be right and the fit cannot be followed.

    Examples
    --------
    >>> from sklearn.isotonic import IsotonicRegression
    >>> from skdual import DualExplainer
    >>> DualExplainer(IsotonicRegression()).fit([[0.0], [1.0]], [1.0, 2.0])
    Traceback (most recent call last):
    skdual.exceptions.UnsupportedEstimatorError: IsotonicRegression has no route to weights. ...
    """


class ReconstructionError(ValueError):
    """The data are not what the model was fitted on, or the model has changed.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from skdual import DualExplainer
    >>> X, y = [[0.0], [1.0], [2.0]], [1.0, 2.0, 6.0]
    >>> DualExplainer(LinearRegression().fit(X, y)).fit(X, y[::-1])
    Traceback (most recent call last):
    skdual.exceptions.ReconstructionError: These are not the data that this LinearRegression ...
    """


class ApproximationWarning(UserWarning):
    """The weights miss, or may miss, the model by over 1% of its spread.

    Examples
    --------
    To stop on any such gap:

    >>> import warnings
    >>> warnings.simplefilter("error", ApproximationWarning)
    """
