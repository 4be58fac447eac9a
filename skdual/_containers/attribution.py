"""Predictions split among features or episodes."""

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers.archive import read_archive, write_archive
from skdual._containers.axis import Axis, Origin
from skdual._containers.record import Record, Summarised
from skdual._optional import import_extra
from skdual._typing import Array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Attribution(Record, Summarised):
    """Predictions split among features or episodes.

    Get one from :meth:`DualExplainer.explain_features`, :meth:`LinearShapExplainer.explain` or
    :meth:`WeightMatrix.attribute`.

    Attributes
    ----------
    values : array of rows by features
    base_values, prediction, error : arrays over rows
    data : array of rows by features
        The features' own values; for episodes, their total weights.
    feature_names : list
    index : pandas.Index
    fold : array over rows
        Which model made each prediction; all 0 for one model.
    scale : str
    positive_class : label or None
        The class whose score is explained.
    coefficients : array of folds by features, or None
        NaN where a feature has no single slope. Only linear models have any.

    Notes
    -----
    ``prediction = base_values + values.sum(axis=1) + error``, row by row.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> W.attribute({"early": [0, 1], "late": [2]}).to_frame()
       early  late
    0  -2.00 -0.75
    1  -1.25  0.75
    """

    values: Array
    base_values: Array
    prediction: Array
    error: Array
    data: Array
    feature_names: list[Any]
    index: pd.Index
    fold: Array
    scale: str
    positive_class: Any = None
    coefficients: Array | None = None
    #: :meta private:
    origin: Origin | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and value.flags.writeable:  # it is the caller's
                object.__setattr__(self, name, value.copy())
        super().__post_init__()

    @cached_property
    def axis(self) -> Axis:
        """The rows' labels and times, for the package's own tables.

        :meta private:
        """
        return Axis(self.index, self.origin)

    def __len__(self) -> int:
        return len(self.values)

    def with_index(self, index: Any) -> "Attribution":
        """Return the same attribution with these row labels.

        Parameters
        ----------
        index : array-like
            One label for each row, in order.

        Returns
        -------
        Attribution
            The relabelled values. This attribution is unchanged.
        """
        rows = self.axis.relabel(index, "index")
        return replace(self, index=rows.index, origin=rows.origin)

    def to_frame(self) -> pd.DataFrame:
        """Return the values, labelled by row and by feature.

        Returns
        -------
        DataFrame
            A copy of ``values``.
        """
        return pd.DataFrame(self.values, self.index, self.feature_names, copy=True)

    def to_shap(self) -> Any:
        """Return a ``shap.Explanation``, with the row labels as its ``instance_names``.

        Returns
        -------
        shap.Explanation
            A copy, for shap's plots.
        """
        shap = import_extra("shap", "shap")
        data, display = self.data.copy(), None
        if data.dtype == object:  # shap colours by number, and prints the original
            frame, display = pd.DataFrame(data).infer_objects(), data
            for name in frame.select_dtypes(exclude=["number", "bool"]):
                frame[name] = pd.factorize(frame[name])[0]
            data = frame.to_numpy(dtype=float)
        return shap.Explanation(
            self.values.copy(),
            base_values=self.base_values.copy(),
            data=data,
            display_data=display,
            instance_names=self.index.tolist() if self.axis.origin.labelled else None,
            feature_names=[str(name) for name in self.feature_names],
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write a NumPy ``.npz`` archive, with no pickles, at exactly this path.

        Parameters
        ----------
        path : path-like
            The file.
        """
        write_archive(path, vars(self))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Attribution":
        """Read what :meth:`save` wrote.

        Parameters
        ----------
        path : path-like
            The file.

        Returns
        -------
        Attribution
            The saved values and labels.
        """
        return cls(**read_archive(path))

    def _facts(self) -> dict[str, str]:
        leading = self.to_frame().abs().mean().nlargest(3).index
        return {
            "rows": f"{len(self):,}, {self.axis.timeline}",
            "features": f"{len(self.feature_names):,}, led by {', '.join(map(str, leading))}",
            "scale": self.scale,
            "largest error": f"{pd.Series(self.error).abs().max():.1e}",
        }
