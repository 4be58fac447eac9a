"""What sets the confident calls that were wrong apart from those that were right."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers import Attribution, name_index
from skdual._transformer import TableTransformer
from skdual._typing import Array
from skdual.attribution._inputs import aligned_outcomes, read_attribution, require_share


@dataclass(frozen=True)
class _Calls:
    """Signed calls, their outcomes, and the positions of the confident ones."""

    attribution: Attribution
    call: Array
    actual: Array
    right: Array
    wrong: Array


class _Conviction(TableTransformer):
    def __init__(self, quantile: float = 0.8) -> None:
        self.quantile = quantile

    def fit_transform(self, attribution: Any, y: Any = None) -> pd.DataFrame:
        """Return ``transform(attribution, y)``.

        Parameters
        ----------
        attribution : Attribution or shap.Explanation
            The values to summarise.
        y : array-like
            One outcome for each row.

        Returns
        -------
        DataFrame
            The table, with the columns that the class lists.
        """
        return self.transform(attribution, y)

    def _calls(self, attribution: Any, y: Any) -> _Calls:
        a = read_attribution(attribution)
        actual = _signed_outcomes(a, aligned_outcomes(y, a.axis))
        call = a.prediction - (0.5 if a.scale == "probability" else 0)
        if np.isnan(call).any():
            raise ValueError("Some predictions are NaN or unknown. Drop those rows first.")
        quantile = require_share("quantile", self.quantile)
        confident = np.abs(call) >= np.quantile(np.abs(call), quantile)
        agree = np.sign(call) == np.sign(actual)
        right, wrong = np.flatnonzero(confident & agree), np.flatnonzero(confident & ~agree)
        return _Calls(a, call, actual, right, wrong)


def _signed_outcomes(a: Attribution, outcomes: Array) -> Array:
    if a.positive_class is not None:
        if outcomes.dtype.kind == "f" and (outcomes % 1).any():
            raise ValueError(
                "y is continuous, but the model is a classifier. Pass its class labels."
            )
        positive = outcomes == a.positive_class
        if not positive.any() and len(set(outcomes.tolist())) > 1:
            raise ValueError(
                f"y never holds the explained class {a.positive_class!r}. Pass the labels as "
                "the model knows them."
            )
        return np.where(positive, 1.0, -1.0)
    if a.scale in ("log", "link", "transformed"):
        raise ValueError(
            f"The predictions are on the {a.scale} scale, where their sign is not that of y. "
            "Right and wrong need a model of y itself."
        )
    try:
        values = outcomes.astype(float)
    except ValueError:
        raise ValueError("y holds labels, not numbers. Code the classes as +1 and -1.") from None
    if not values.min() < 0 < values.max():
        raise ValueError(
            "The outcomes all have one sign, so every call of that sign would count as right. "
            "Model changes or excess returns; for classes, pass +1 and -1 with log-odds."
        )
    between_0_and_1 = (abs(a.prediction - 0.5) < 0.501).all()
    if a.scale == "unknown" and (abs(values) == 1).all() and between_0_and_1:
        raise ValueError(
            "The predictions look like probabilities, whose sign says nothing. Explain the "
            "log-odds, or subtract 0.5 from the explanation's base_values."
        )
    return values


def _mean(values: Array) -> Any:
    """Return the mean over rows, or NaN if there are none."""
    return values.sum(axis=0) / (len(values) or np.nan)


class RightWrongProfile(_Conviction):
    """Compare each feature's values in confident calls that were right and wrong.

    ``shap_all`` (all rows), ``shap_right`` and ``shap_wrong`` are mean absolute values,
    and ``wrong_vs_right`` is the ratio of the last two. ``signed_shap_right`` and
    ``signed_shap_wrong`` are plain means, and ``direction_diff`` is wrong less right.

    Parameters
    ----------
    quantile : float
        A call is confident if ``|prediction|`` is at or above this quantile.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skdual import LinearShapExplainer
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> excess = y - y.median()
    >>> attribution = LinearShapExplainer(Ridge()).fit(X, excess).explain(X)
    >>> table = RightWrongProfile(quantile=0.5).transform(attribution, excess)
    >>> table[["feature", "shap_right", "shap_wrong"]].head(2).round(1)
      feature  shap_right  shap_wrong
    0     bmi        15.8        12.0
    1      s5        13.7        10.3
    """

    def transform(self, attribution: Any, y: Any) -> pd.DataFrame:
        """Return the table of this attribution, given the outcomes of its rows.

        Parameters
        ----------
        attribution : Attribution or shap.Explanation
            The values to summarise.
        y : array-like
            One outcome for each row.

        Returns
        -------
        DataFrame
            The table, with the columns that the class lists.
        """
        calls = self._calls(attribution, y)
        values = calls.attribution.values
        right, wrong = values[calls.right], values[calls.wrong]
        size_right, size_wrong = _mean(np.abs(right)), _mean(np.abs(wrong))
        table = pd.DataFrame(
            {
                "feature": name_index(calls.attribution.feature_names),
                "shap_all": _mean(np.abs(values)),
                "shap_right": size_right,
                "shap_wrong": size_wrong,
                "wrong_vs_right": size_wrong / np.where(size_right > 0, size_right, np.nan),
                "signed_shap_right": _mean(right),
                "signed_shap_wrong": _mean(wrong),
                "direction_diff": _mean(wrong) - _mean(right),
            }
        )
        return table.sort_values("shap_all", ascending=False, kind="stable", ignore_index=True)


class ConvictionSummary(_Conviction):
    """Count the confident calls, in the rows "right" and "wrong".

    The columns are ``n, share, baseline_share, mean_abs_prediction, mean_actual,
    median_row``. ``baseline_share`` is the share that always calling the commoner sign
    would get on the same rows. ``median_row`` is the position of the call of median
    size, for a waterfall plot.

    Parameters
    ----------
    quantile : float
        A call is confident if ``|prediction|`` is at or above this quantile.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skdual import LinearShapExplainer
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> excess = y - y.median()
    >>> attribution = LinearShapExplainer(Ridge()).fit(X, excess).explain(X)
    >>> table = ConvictionSummary().transform(attribution, excess)
    >>> table[["n", "share", "baseline_share"]].round(2)
            n  share  baseline_share
    right  84   0.94            0.79
    wrong   5   0.06            0.21
    """

    def transform(self, attribution: Any, y: Any) -> pd.DataFrame:
        """Return the table of this attribution, given the outcomes of its rows.

        Parameters
        ----------
        attribution : Attribution or shap.Explanation
            The values to summarise.
        y : array-like
            One outcome for each row.

        Returns
        -------
        DataFrame
            The table, with the columns that the class lists.
        """
        calls = self._calls(attribution, y)
        sides, size = (calls.right, calls.wrong), np.abs(calls.call)
        actual = calls.actual[np.concatenate(sides)]
        baseline = max((actual > 0).mean(), (actual < 0).mean())
        typical = [
            rows[np.argsort(size[rows], kind="stable")[len(rows) // 2]] if len(rows) else pd.NA
            for rows in sides
        ]
        return pd.DataFrame(
            {
                "n": [len(rows) for rows in sides],
                "share": [len(rows) / len(actual) for rows in sides],
                "baseline_share": [baseline, 1 - baseline],
                "mean_abs_prediction": [_mean(size[rows]) for rows in sides],
                "mean_actual": [_mean(calls.actual[rows]) for rows in sides],
                "median_row": pd.array(typical, dtype="Int64"),
            },
            index=["right", "wrong"],
        )
