"""Scoring a model by the shape of its weights."""

from typing import Any, Self

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from skdual._explainers.dual import DualExplainer
from skdual._sklearn.walk import transform, unwrap_once
from skdual._typing import Rows
from skdual.diagnostics._forecast import METRICS, ForecastDiagnostics, read_metrics


def make_dual_scorer(
    metric: str, *, greater_is_better: bool = False, **diagnostic_params: Any
) -> Any:
    """Return a scorer: the mean of a ``ForecastDiagnostics`` column over the test rows.

    The estimator being scored must be a :class:`~skdual.DualExplainer`, or a pipeline
    that ends in one.

    Parameters
    ----------
    metric : str
        A column such as "concentration", "short_position_abs" or "turnover".
    greater_is_better : bool
        If false the mean is negated, since searches maximise.
    **diagnostic_params
        Passed to :class:`~skdual.diagnostics.ForecastDiagnostics`.

    Returns
    -------
    callable
        A scorer, for the ``scoring`` of a search.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from skdual import DualExplainer
    >>> X, y = [[0.0], [1.0], [2.0]], [1.0, 2.0, 6.0]
    >>> explainer = DualExplainer(LinearRegression()).fit(X, y)
    >>> round(make_dual_scorer("short_position_abs")(explainer, [[3.0]]), 2)
    -0.67
    """
    if metric not in METRICS:
        raise ValueError(f"metric must be one of {METRICS}; got {metric!r}.")
    sign = 1 if greater_is_better else -1
    return _DualScorer(metric, sign, ForecastDiagnostics(**diagnostic_params))


class _DualScorer:
    def __init__(self, metric: str, sign: int, diagnostics: ForecastDiagnostics) -> None:
        self.metric, self.sign, self.diagnostics = metric, sign, diagnostics
        self._request: bool | str | None = None

    def __call__(self, estimator: Any, X: Rows, y: Any = None, sample_weight: Any = None) -> float:
        while not isinstance(estimator, DualExplainer):
            if (inside := unwrap_once(estimator)) is None:
                raise TypeError(
                    f"A dual scorer needs the training rows, which {type(estimator).__name__} does "
                    "not keep. Search over DualExplainer(model), and its estimator__* parameters."
                )
            X, estimator = transform(inside.steps, X), inside.model
        table = read_metrics(self.diagnostics, estimator.explain(X), [self.metric])
        values = table[self.metric].to_numpy()
        known = ~np.isnan(values)
        if not known.any():
            raise ValueError(
                f"{self.metric} is undefined on these {len(values)} test rows. Use more."
            )
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return self.sign * float(np.average(values[known], weights=weights))

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether to receive ``sample_weight`` when metadata routing is on."""
        self._request = sample_weight
        return self

    def get_metadata_routing(self) -> Any:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Searches ask this of every scorer when routing is off."""
        return True

    def __repr__(self) -> str:
        return f"make_dual_scorer({self.metric!r}, greater_is_better={self.sign > 0})"
