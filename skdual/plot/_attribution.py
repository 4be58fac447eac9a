"""Displays of the tables in ``skdual.attribution``."""

from itertools import cycle
from typing import Any, Self

import numpy as np
import pandas as pd

from skdual._containers import Timeline
from skdual._inputs import require_count
from skdual.plot._base import (
    BLUE,
    ORANGE,
    PALE_BLUE,
    Display,
    label_rows,
    legend_below,
    line_styles,
    require_columns,
    text,
    texts,
)

_IMPORTANCE = "mean absolute contribution"


def _leading(table: pd.DataFrame, column: str, count: int) -> pd.DataFrame:
    return table.nlargest(require_count("max_features", count), column).set_index("feature")


class ImportanceDisplay(Display):
    """The leading features, with intervals if the table has them.

    Parameters
    ----------
    data : DataFrame
        Features by ``mean_abs_shap``, and optionally ``ci_low`` and ``ci_high``.
    title : str
        The title of the plot.
    **details
        What else is drawn. The class methods fill these in.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skdual import LinearShapExplainer
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> attribution = LinearShapExplainer(Ridge()).fit(X, y).explain(X)
    >>> from skdual.attribution import GlobalImportance
    >>> table = GlobalImportance().transform(attribution)
    >>> display = ImportanceDisplay.from_table(table, max_features=2)
    >>> display.data.index.tolist()
    ['bmi', 's5']
    """

    _size = (7.0, 4.6)

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        *,
        max_features: int = 15,
        title: str | None = None,
        units: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the table of ``BootstrapImportance`` or ``GlobalImportance``.

        Parameters
        ----------
        table : DataFrame
            The table of ``BootstrapImportance`` or ``GlobalImportance``.
        max_features : int
            The number of features to show, from the largest down.
        title : str, optional
            A title in place of the display's own.
        units : str, optional
            The target's units, for the axis that is in them.
        ax : matplotlib Axes, optional
            Where to draw; by default on a new figure.

        Returns
        -------
        Display
            The display, already drawn.
        """
        require_columns(
            table, "BootstrapImportance or GlobalImportance", "feature", "mean_abs_shap"
        )
        if table["feature"].duplicated().any():
            raise ValueError("The table has several groups. Select one, or use StabilityDisplay.")
        heading = "Importance" + ", with bootstrap intervals" * ("ci_low" in table)
        return cls(_leading(table, "mean_abs_shap", max_features), title=heading).plot(
            ax, title=title, units=units
        )

    def _draw(self, ax: Any) -> None:
        data, rows = self.data, np.arange(len(self.data))
        colour = PALE_BLUE if "ci_low" in data else BLUE
        self.bars_ = ax.barh(rows, data["mean_abs_shap"], color=colour)
        if "ci_low" in data:
            self.intervals_ = ax.hlines(rows, data["ci_low"], data["ci_high"], color="black")
        ax.set_xlabel(self._in_units(_IMPORTANCE))
        ax.locator_params(axis="x", nbins=6)
        label_rows(ax, data.index)


class RightWrongDisplay(Display):
    """Each feature's size in confident calls that were right, and that were wrong.

    Parameters
    ----------
    data : DataFrame
        Features by ``shap_right`` and ``shap_wrong``.
    title : str
        The title of the plot.
    **details
        What else is drawn. The class methods fill these in.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skdual import LinearShapExplainer
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> excess = y - y.median()
    >>> attribution = LinearShapExplainer(Ridge()).fit(X, excess).explain(X)
    >>> from skdual.attribution import RightWrongProfile
    >>> table = RightWrongProfile().transform(attribution, excess)
    >>> display = RightWrongDisplay.from_table(table, max_features=2)
    >>> display.data.index.tolist()
    ['bmi', 's5']
    """

    _size = (7.0, 5.0)

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        *,
        max_features: int = 12,
        title: str | None = None,
        units: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the table of ``RightWrongProfile``.

        Parameters
        ----------
        table : DataFrame
            The table of ``RightWrongProfile``.
        max_features : int
            The number of features to show, from the largest down.
        title : str, optional
            A title in place of the display's own.
        units : str, optional
            The target's units, for the axis that is in them.
        ax : matplotlib Axes, optional
            Where to draw; by default on a new figure.

        Returns
        -------
        Display
            The display, already drawn.
        """
        require_columns(
            table, "RightWrongProfile", "feature", "shap_all", "shap_right", "shap_wrong"
        )
        data = _leading(table, "shap_all", max_features)
        return cls(data, title="Confident calls, right against wrong").plot(
            ax, title=title, units=units
        )

    def _draw(self, ax: Any) -> None:
        self.bars_ = []
        for side, shift, colour in (("right", -0.2, BLUE), ("wrong", 0.2, ORANGE)):
            values = self.data[f"shap_{side}"]
            label = side + " (no such calls)" * bool(values.isna().all())
            rows = np.arange(len(values)) + shift
            self.bars_.append(ax.barh(rows, values, 0.4, color=colour, label=label))
        ax.set_xlabel(self._in_units(_IMPORTANCE))
        ax.locator_params(axis="x", nbins=6)
        label_rows(ax, self.data.index)
        legend_below(ax)


class StabilityDisplay(Display):
    """The leading features' importance from fold to fold.

    Parameters
    ----------
    data : DataFrame
        Folds by features, holding their importance.
    title : str
        The title of the plot.
    **details
        What else is drawn. The class methods fill these in.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skdual import LinearShapExplainer
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> attribution = LinearShapExplainer(Ridge()).fit(X, y).explain(X)
    >>> from skdual.attribution import GlobalImportance
    >>> table = GlobalImportance(by=X.index // 150).transform(attribution)
    >>> display = StabilityDisplay.from_table(table, max_features=2)
    >>> display.data.round(1)
    feature   bmi    s5
    group
    0        11.4   9.8
    1        11.9   9.9
    2        12.0  11.0
    """

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        *,
        max_features: int = 6,
        title: str | None = None,
        units: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the table of ``GlobalImportance(by=...)``.

        Parameters
        ----------
        table : DataFrame
            The table of ``GlobalImportance(by=...)``.
        max_features : int
            The number of features to show, from the largest down.
        title : str, optional
            A title in place of the display's own.
        units : str, optional
            The target's units, for the axis that is in them.
        ax : matplotlib Axes, optional
            Where to draw; by default on a new figure.

        Returns
        -------
        Display
            The display, already drawn.
        """
        require_columns(table, "GlobalImportance(by=...)", "feature", "mean_abs_shap", "group")
        wide = table.pivot_table("mean_abs_shap", "group", "feature", sort=False, observed=True)
        wide = wide.iloc[Timeline(wide.index).order]
        leading = wide.mean().nlargest(require_count("max_features", max_features)).index
        return cls(wide[leading], title="Importance across folds").plot(
            ax, title=title, units=units
        )

    def _draw(self, ax: Any) -> None:
        groups = self.data.index
        markers = cycle("osD^vPX" if len(groups) <= 30 else [""])
        self.lines_ = [
            ax.plot(values.to_numpy(), marker=marker, markersize=5, label=text(name), **style)[0]
            for (name, values), style, marker in zip(
                self.data.items(), line_styles(), markers, strict=False
            )
        ]
        names = texts(groups)
        step = -(-len(names) * (max(map(len, names)) + 3) // 70)
        ax.set_xticks(range(0, len(names), step), names[::step])
        ax.set(ylabel=self._in_units(_IMPORTANCE), ylim=(0, None))
        legend_below(ax, 3)
