"""The information coefficient of a cross-sectional forecast."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers.attribution import Attribution
from skdual._containers.record import Summarised
from skdual._containers.weights import WeightMatrix
from skdual._inputs import as_matrix, count_rows, require_count, row_labels
from skdual._optional import import_extra
from skdual._typing import Array
from skdual.attribution._inputs import aligned_outcomes, periods


@dataclass(frozen=True, eq=False, repr=False)
class InformationCoefficient(Summarised):
    """The result of :func:`information_coefficient`."""

    #: The Spearman correlation on each date; NaN where either side is constant.
    by_date: pd.Series
    mean: float
    #: The t-statistic of the mean if dates were independent.
    t_naive: float
    #: The Newey-West t-statistic, which allows for overlapping labels.
    t_hac: float
    lags: int
    n_dates: int

    def _facts(self) -> dict[str, str]:
        return {
            "mean": f"{self.mean:.4f} over {self.n_dates:,} dates",
            "t_naive": f"{self.t_naive:.2f}",
            "t_hac": f"{self.t_hac:.2f} with {self.lags} lags",
        }


def information_coefficient(
    prediction: Any, y: Any, *, by: Any = None, horizon: int = 1
) -> InformationCoefficient:
    """Return the rank correlation of prediction and outcome on each date, and its mean.

    Parameters
    ----------
    prediction : Series, array, Attribution or WeightMatrix
    y : Series or array
    by : optional
        An index level, or a date for each row; by default the index's dates.
    horizon : int
        The number of dates that each outcome spans. The HAC statistic uses
        ``max(horizon - 1, floor(4 (n_dates / 100)^(2/9)))`` lags.

    Returns
    -------
    result
        With the attributes ``by_date``, ``mean``, ``t_naive``, ``t_hac``, ``lags`` and
        ``n_dates``.
    """
    statsmodels = import_extra("statsmodels.regression.linear_model", "stats")
    horizon = require_count("horizon", horizon)
    if isinstance(prediction, Attribution | WeightMatrix):
        own = prediction.index if isinstance(prediction, Attribution) else prediction.test_index
        prediction = pd.Series(prediction.prediction, own)
    index = row_labels(prediction)
    if index is None or isinstance(index, pd.RangeIndex):
        labels = row_labels(y)
        index = labels if labels is not None else pd.RangeIndex(count_rows(prediction))
    forecast = np.ravel(as_matrix(prediction))
    if len(forecast) != len(index) or not np.isfinite(forecast).all():
        raise ValueError("prediction must hold one finite number for each row of y.")
    codes, dates = periods(by, index)
    correlations = _rank_correlations(forecast, aligned_outcomes(y, index).astype(float), codes)
    known = correlations[~np.isnan(correlations)]
    if len(known) < 2:
        raise ValueError(
            "A t-statistic needs at least two dates on which predictions and outcomes vary "
            f"across rows; got {len(known)}. The coefficient is for panels of many dates."
        )
    lags = max(horizon - 1, int(4 * (len(known) / 100) ** (2 / 9)))
    t_naive = t_hac = np.nan
    if np.ptp(known) > 1e-12:
        regression = statsmodels.OLS(known, np.ones(len(known)))
        t_naive = regression.fit().tvalues[0]
        if lags < len(known):  # else no two labels are free of overlap
            t_hac = regression.fit(cov_type="HAC", cov_kwds={"maxlags": lags}).tvalues[0]
    by_date = pd.Series(correlations, dates, name="ic")
    return InformationCoefficient(
        by_date, float(known.mean()), float(t_naive), float(t_hac), lags, len(known)
    )


def _rank_correlations(first: Array, second: Array, codes: Array) -> Array:
    ranks = pd.DataFrame({"first": first, "second": second}).groupby(codes).rank().to_numpy()
    a, b = (ranks - (np.bincount(codes)[codes, None] + 1) / 2).T
    scale = np.sqrt(np.bincount(codes, a * a) * np.bincount(codes, b * b))
    return np.asarray(np.bincount(codes, a * b) / np.where(scale > 0, scale, np.nan))
