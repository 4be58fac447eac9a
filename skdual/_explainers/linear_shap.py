"""Exact SHAP values for linear models inside pipelines."""

from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from skdual._config import require_room
from skdual._containers import Attribution, Axis, require_same_order
from skdual._explainers.base import Explainer, chosen_output
from skdual._explainers.decomposition import Decomposition, Functions
from skdual._explainers.own_values import with_own_values
from skdual._explainers.tracing import Trace
from skdual._inputs import (
    as_rows,
    column_labels,
    count_rows,
    dtype_names,
    named_columns,
    private_copy,
    read_only,
    read_sample_weight,
    take_rows,
)
from skdual._sklearn.design import require_row_wise
from skdual._sklearn.fitting import fit_clone, is_fitted
from skdual._sklearn.walk import copy_if_edited
from skdual._tolerances import CHAINED_ROUNDINGS, FLOAT32_EPS
from skdual._typing import Rows
from skdual.adapters._held import background_rows, held_by
from skdual.adapters._linear.coefficients import LinearModel, read_linear_model
from skdual.exceptions import ReconstructionError


class LinearShapExplainer(Explainer):
    """Explain a linear model's predictions by feature: ``beta_j * (x_j - mean_j)``.

    The mean is taken over the whole background. Values are reported for the user's own
    columns wherever the pipeline's steps allow.

    Parameters
    ----------
    estimator : object
        A linear model, alone or inside pipelines and searches. A fitted one is used as it is. An
        unfitted one is cloned and fitted.
    output : int, str or class label, optional
        The target column or the class to explain.

    Attributes
    ----------
    estimator_ : object
        The fitted model.

    Notes
    -----
    The values are exact interventional SHAP values. With the mean prediction over the background as
    base value, they sum to the prediction.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = [[0.0], [1.0], [2.0]], [1.0, 2.0, 6.0]
    >>> attribution = LinearShapExplainer(LinearRegression()).fit(X, y).explain([[3.0]])
    >>> attribution.base_values.round(2), attribution.values.round(2)
    (array([3.]), array([[5.]]))
    """

    def __init__(self, estimator: Any, *, output: Any = None) -> None:
        self.estimator = estimator
        self.output = output

    def fit(self, X: Rows, y: Any = None, sample_weight: Any = None) -> Self:
        """Take X as the background, and fit the model if it is not fitted.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix
            The background, usually the training rows.
        y : array-like, optional
            The outcomes, to fit an unfitted model.
        sample_weight : array-like, optional
            Their weights in that fit. The background mean is not weighted.

        Returns
        -------
        self
            This object.
        """
        X, model = as_rows(X), self.estimator
        if not count_rows(X):
            raise ValueError("X has 0 samples. Pass the background rows, usually the training set.")
        if not is_fitted(model):
            if y is None:
                raise NotFittedError("The model is not fitted. Fit it first, or pass y.")
            require_same_order(X, y=y, sample_weight=sample_weight)
            model = fit_clone(model, X, y, read_sample_weight(sample_weight, count_rows(X)))
        output, held = chosen_output(self.output, y), held_by(model, X, y)
        rows = background_rows(model, X, y)
        X = named_columns(X if rows is None else take_rows(X, rows), held.columns)
        linear = read_linear_model(model, output)
        require_row_wise(linear.steps, X)
        first = take_rows(X, np.arange(min(count_rows(X), 32)))
        linear.predict(private_copy(first))  # lets the model validate the columns
        decomposition = Decomposition(Trace(linear.steps, X))
        function = decomposition.functions(linear.params[:, None])
        _attribute(linear, decomposition, function, first)
        self.estimator_, self._output, self._columns = model, output, column_labels(X)
        self._decomposition, self._function = decomposition, function
        self._by_name = held.columns is not None
        return self

    def explain(self, X: Rows) -> Attribution:
        """Return the SHAP values of these rows.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix
            The rows, in the form that the model takes.

        Returns
        -------
        Attribution
            Rows by features.
        """
        check_is_fitted(self)
        linear = read_linear_model(self.estimator_, self._output)
        return _attribute(linear, self._decomposition, self._function, self._read_queries(X))


def _attribute(
    linear: LinearModel, decomposition: Decomposition, function: Functions, X: Rows
) -> Attribution:
    n_rows, names = count_rows(X), decomposition.names
    require_room(24 * n_rows * len(names), "The attribution", "Explain fewer rows at a time")
    rows = copy_if_edited([*linear.steps, linear.final], X)
    prediction = np.array(linear.predict(rows), dtype=float)
    X = decomposition.trace.in_training_order(X)
    values, size, data = decomposition.split(X, function)
    base = np.full(n_rows, function.mean[0])
    error = prediction - base - values[:, :, 0] @ np.ones(len(names))
    rel_eps = FLOAT32_EPS if "float32" in dtype_names(X) else linear.rel_eps
    size += function.size + (linear.scale == "log")
    if not (np.abs(error) <= CHAINED_ROUNDINGS * rel_eps * size).all():
        raise ReconstructionError(
            f"The SHAP values miss the model's predictions by up to {np.abs(error).max():.3g}. "
            "Either the model was refitted after this explainer's fit (call fit again), or it "
            "is not linear on these rows, as when a custom step treats some rows specially."
        )
    if any(source.path for source in decomposition.sources) or np.isnan(data[0]).any():
        data = with_own_values(data, names, X, decomposition.trace.inputs)
    rows = Axis.of(X)
    return Attribution(
        values=read_only(values[:, :, 0]),
        base_values=base,
        prediction=prediction,
        error=error,
        data=read_only(data),
        feature_names=list(names),
        index=rows.index,
        origin=rows.origin,
        fold=np.zeros(n_rows, dtype=int),
        scale=linear.scale,
        positive_class=linear.positive_class,
        coefficients=decomposition.coefficients(function)[None, :],
    )
