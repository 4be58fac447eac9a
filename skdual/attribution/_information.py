"""The information coefficient of a cross-sectional forecast."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import fft, special

from skdual._containers import Attribution, Axis, WeightMatrix
from skdual._containers.record import Summarised
from skdual._inputs import as_matrix, require_count, row_labels
from skdual._optional import import_extra
from skdual._typing import Array
from skdual.attribution._inputs import aligned_outcomes, periods, read_attribution


@dataclass(frozen=True, eq=False, repr=False)
class InformationCoefficient(Summarised):
    """The result of :func:`information_coefficient`."""

    #: The Spearman correlation on each date; NaN where either side is constant.
    by_date: pd.Series
    mean: float
    #: Two-sided, of a mean of zero. It allows for persistence and for overlapping labels.
    p_value: float
    #: The t-statistic of the mean if dates were independent.
    t_naive: float
    #: The Newey-West t-statistic. On persistent forecasts it overstates the evidence.
    t_hac: float
    lags: int
    n_dates: int

    def _facts(self) -> dict[str, str]:
        return {
            "mean": f"{self.mean:.4f} over {self.n_dates:,} dates",
            "p_value": f"{self.p_value:.2g}, the one to quote",
            "t_hac": f"{self.t_hac:.2f} with {self.lags} lags",
            "t_naive": f"{self.t_naive:.2f}",
        }


def information_coefficient(
    prediction: Any, y: Any, *, by: Any = None, horizon: int = 1
) -> InformationCoefficient:
    """Return the rank correlation of prediction and outcome on each date, and its mean.

    Parameters
    ----------
    prediction : Series, array, Attribution, WeightMatrix or shap.Explanation
        One prediction for each row of a panel.
    y : array-like
        One outcome for each row.
    by : object, optional
        An index level, or a date for each row; by default the index's dates.
    horizon : int
        The number of dates that each outcome spans. The HAC statistic uses ``max(horizon - 1,
        floor(4 (n_dates / 100)^(2/9)))`` lags.

    Returns
    -------
    result
        With the attributes ``by_date``, ``mean``, ``p_value``, ``t_naive``, ``t_hac``,
        ``lags`` and ``n_dates``.

    Notes
    -----
    ``p_value`` divides the mean's cosine coefficient by the root mean square of the next
    ``k = min(0.4 n^(2/3), n / (2 horizon))``, and refers that to Student's t on k degrees of
    freedom. It is NaN if k is under 1.

    Examples
    --------
    >>> by = [2021, 2021, 2021, 2022, 2022, 2022]
    >>> result = information_coefficient([1, 2, 3, 1, 2, 3], [1, 5, 6, 2, 1, 9], by=by)
    >>> result.by_date.tolist(), result.mean
    ([1.0, 0.5], 0.75)
    """
    statsmodels = import_extra("statsmodels.regression.linear_model", "stats")
    horizon = require_count("horizon", horizon)
    forecast, rows, fold = _read_prediction(prediction)
    if len(forecast) != len(rows.index) or not np.isfinite(forecast).all():
        raise ValueError("prediction must hold one finite number for each row of y.")
    outcomes = aligned_outcomes(y, rows).astype(float)
    if not rows.has_labels and row_labels(y) is not None:
        rows = rows.relabel(rows.match(y, "y", outcomes=True).index, "y")  # the dates may be there
    timeline = periods(by, rows, fold).complete()
    correlations = _rank_correlations(forecast, outcomes, timeline.codes)
    known = correlations[~np.isnan(correlations)]
    if len(known) < 2:
        raise ValueError(
            "A t-statistic needs at least two dates on which predictions and outcomes vary "
            f"across rows; got {len(known)}. The coefficient is for panels of many dates."
        )
    lags = max(horizon - 1, int(4 * (len(known) / 100) ** (2 / 9)))
    t_naive = t_hac = p_value = np.nan
    if np.ptp(known) > 1e-12:
        regression = statsmodels.OLS(known, np.ones(len(known)))
        p_value = _cosine_test(known, horizon)
        t_naive = regression.fit().tvalues[0]
        if lags < len(known):  # else no two labels are free of overlap
            t_hac = regression.fit(cov_type="HAC", cov_kwds={"maxlags": lags}).tvalues[0]
    by_date = pd.Series(correlations, timeline.labels, name="ic")
    return InformationCoefficient(
        by_date, float(known.mean()), p_value, float(t_naive), float(t_hac), lags, len(known)
    )


def _read_prediction(prediction: Any) -> tuple[Array, Axis, Array | None]:
    """Return the predictions, their rows, and their folds if they have any."""
    if isinstance(prediction, WeightMatrix):
        return prediction.prediction, prediction.internals.queries, prediction.fold
    if isinstance(prediction, Attribution) or hasattr(prediction, "base_values"):
        a = read_attribution(prediction)
        return a.prediction, a.axis, a.fold
    return np.ravel(as_matrix(prediction)), Axis.of(prediction), None


def _cosine_test(series: Array, horizon: int) -> float:
    """Return the p-value of a zero mean, from the series' slowest cosine waves."""
    n_waves = int(min(0.4 * len(series) ** (2 / 3), len(series) / (2 * horizon)))
    if not n_waves:
        return np.nan
    waves = fft.dct(series, norm="ortho")
    t = waves[0] / np.sqrt(np.mean(waves[1 : n_waves + 1] ** 2))
    return float(2 * special.stdtr(n_waves, -abs(t)))


def _rank_correlations(first: Array, second: Array, codes: Array) -> Array:
    ranks = pd.DataFrame({"first": first, "second": second}).groupby(codes).rank().to_numpy()
    a, b = (ranks - (np.bincount(codes)[codes, None] + 1) / 2).T
    scale = np.sqrt(np.bincount(codes, a * a) * np.bincount(codes, b * b))
    return np.asarray(np.bincount(codes, a * b) / np.where(scale > 0, scale, np.nan))
