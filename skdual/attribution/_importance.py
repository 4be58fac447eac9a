"""Which features matter, in which direction, and whether one dominates."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers import labelled_table, name_index, partition
from skdual._inputs import require_count
from skdual._transformer import TableTransformer
from skdual._typing import Array
from skdual.attribution._inputs import read_attribution, read_by, require_share
from skdual.operators._base import indicator

_SIGNS = {"+": 1, "positive": 1, "-": -1, "negative": -1}


def absolute_totals(values: Array, codes: Array, n_groups: int) -> tuple[Array, Array]:
    """Return each group's sums of absolute values, and its number of rows."""
    return indicator(codes, n_groups).T @ np.abs(values), np.bincount(codes, minlength=n_groups)


class GlobalImportance(TableTransformer):
    """Rank features by mean absolute value: ``feature, mean_abs_shap, rank``.

    Parameters
    ----------
    by : object, optional
        A label for each row (such as ``attribution.fold``), an index level or a ``pd.Grouper``.
        Features are then ranked within each ``group``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skdual import LinearShapExplainer
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> attribution = LinearShapExplainer(Ridge()).fit(X, y).explain(X)
    >>> GlobalImportance().transform(attribution).head(2).round(1)
      feature  mean_abs_shap  rank
    0     bmi           11.8     1
    1      s5           10.2     2
    """

    def __init__(self, by: Any = None) -> None:
        self.by = by

    def transform(self, attribution: Any) -> pd.DataFrame:
        """Return the table of this attribution.

        Parameters
        ----------
        attribution : Attribution or shap.Explanation
            The values to summarise.

        Returns
        -------
        DataFrame
            The table, with the columns that the class lists.
        """
        a = read_attribution(attribution)
        if self.by is None:
            codes, groups = np.zeros(len(a), dtype=int), pd.RangeIndex(1)
        else:
            codes, groups = partition(read_by(self.by, a.axis, a.fold))
        if codes.min() < 0:
            raise ValueError("by is missing for some rows. Give every row a label.")
        totals, counts = absolute_totals(a.values, codes, len(groups))
        means = totals / counts[:, None]
        order = np.argsort(-means, axis=1, kind="stable")
        table = pd.DataFrame(
            {
                "feature": name_index(a.feature_names).take(order.ravel()),
                "mean_abs_shap": np.take_along_axis(means, order, axis=1).ravel(),
                "rank": np.tile(np.arange(1, means.shape[1] + 1), len(groups)),
            }
        )
        return table if self.by is None else table.assign(group=groups.repeat(means.shape[1]))


class SignConsistency(TableTransformer):
    """Compare coefficients' signs with those that theory expects.

    The columns are ``feature, expected, actual, coefficient, consistent``, and ``fold``
    if there are several. A feature with no single coefficient, such as a one-hot
    encoded one, has NaN for ``actual`` and a missing ``consistent``.

    Parameters
    ----------
    expected : dict
        From feature to 1 or -1; "+", "-", "positive" and "negative" also work.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skdual import LinearShapExplainer
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> attribution = LinearShapExplainer(Ridge()).fit(X, y).explain(X)
    >>> table = SignConsistency({"bmi": "+", "s3": "+"}).transform(attribution)
    >>> table[["feature", "actual", "consistent"]]
      feature  actual  consistent
    0     bmi     1.0        True
    1      s3    -1.0       False
    """

    def __init__(self, expected: Mapping[Any, Any]) -> None:
        self.expected = expected

    def transform(self, attribution: Any) -> pd.DataFrame:
        """Return the table of this attribution.

        Parameters
        ----------
        attribution : Attribution or shap.Explanation
            The values to summarise.

        Returns
        -------
        DataFrame
            The table, with the columns that the class lists.
        """
        a, expected = read_attribution(attribution), dict(self.expected)
        if a.coefficients is None:
            raise ValueError(
                "Signs need coefficients, and this attribution has none. Use one of a linear "
                "model, on its link scale, as from LinearShapExplainer or cross_attribute."
            )
        if unknown := [name for name in expected if name not in a.feature_names]:
            raise ValueError(
                f"expected names the unknown features {unknown}. The features include "
                f"{a.feature_names[:20]}."
            )
        signs = [_SIGNS.get(sign, sign) for sign in expected.values()]
        if not all(isinstance(sign, Real) and sign in (1, -1) for sign in signs):
            raise ValueError(f"Expected signs must be 1 or -1; got {list(expected.values())}.")
        n_folds = len(a.coefficients)
        slopes = a.coefficients[:, [a.feature_names.index(name) for name in expected]].ravel()
        wanted = np.tile(np.array(signs, dtype=int), n_folds)
        table = pd.DataFrame(
            {
                "feature": name_index(list(expected) * n_folds),
                "expected": wanted,
                "actual": np.sign(slopes),
                "coefficient": slopes,
                "consistent": pd.arrays.BooleanArray(np.sign(slopes) == wanted, np.isnan(slopes)),
            }
        )
        folds = np.repeat(np.arange(n_folds), len(signs))
        return table.assign(fold=folds) if n_folds > 1 else table


class ConcentrationRisk(TableTransformer):
    """Flag predictions that rest on few features: ``top_feature, share, concentrated``.

    Parameters
    ----------
    threshold : float
        A row is concentrated if its ``share`` is above this.
    top_k : int
        ``share`` is the ``top_k`` largest absolute values over the sum of all.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skdual import LinearShapExplainer
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> attribution = LinearShapExplainer(Ridge()).fit(X, y).explain(X)
    >>> table = ConcentrationRisk(threshold=0.3).transform(attribution)
    >>> table[["top_feature", "share", "concentrated"]].head(2).round(2)
      top_feature  share  concentrated
    0         bmi   0.43          True
    1          s5   0.26         False
    """

    def __init__(self, threshold: float = 0.6, top_k: int = 1) -> None:
        self.threshold = threshold
        self.top_k = top_k

    def transform(self, attribution: Any) -> pd.DataFrame:
        """Return the table of this attribution.

        Parameters
        ----------
        attribution : Attribution or shap.Explanation
            The values to summarise.

        Returns
        -------
        DataFrame
            The table, with the columns that the class lists.
        """
        a = read_attribution(attribution)
        threshold = require_share("threshold", self.threshold)
        sizes = np.abs(a.values)
        top_k, totals = min(require_count("top_k", self.top_k), sizes.shape[1]), sizes.sum(axis=1)
        leaders = name_index(a.feature_names).take(sizes.argmax(axis=1)).where(totals > 0)
        largest = np.partition(sizes, -top_k)[:, -top_k:].sum(axis=1)
        share = largest / np.where(totals, totals, np.nan)
        columns = {"top_feature": leaders, "share": share, "concentrated": share > threshold}
        return labelled_table("test", a.index, np.arange(len(a)), **columns)
