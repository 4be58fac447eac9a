"""One forecast by feature: against episodes, and against its similar rows."""

from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from skdual._containers import largest
from skdual._inputs import require_count
from skdual._tolerances import NOTICEABLE
from skdual.plot._base import (
    Display,
    decimals_for,
    label_rows,
    one_query,
    require_columns,
    signed_image,
    table_labels,
    text,
    texts,
)

#: The weight that a row has before anything is known of the query.
_UNCONDITIONAL = "for any query"


class JointDisplay(Display):
    """One forecast, by feature and by episode.

    Parameters
    ----------
    data : DataFrame
        Features by episodes, with totals in the last row and the last column.
    title : str
        The title of the plot.
    **details
        What else is drawn. The class methods fill these in.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from skdual import DualExplainer
    >>> X, y = [[0.0], [1.0], [2.0]], [1.0, 2.0, 6.0]
    >>> table = DualExplainer(LinearRegression()).fit(X, y).explain_joint([[3.0]], {"late": [2]})
    >>> display = JointDisplay.from_table(table)
    >>> display.data.loc["total"].round(2).to_dict()
    {'late': 4.0, 'other': 1.0, 'base': 3.0, 'total': 8.0}
    """

    _size = (8.0, 5.2)

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        query: Any = 0,
        *,
        max_features: int = 12,
        max_groups: int = 10,
        title: str | None = None,
        units: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the table of ``explain_joint``, for the query at a position or label.

        The largest features and episodes are shown, and the others are summed, so that each
        row and column adds up to its total. The last cell is the forecast.

        Parameters
        ----------
        table : DataFrame
            The table of ``DualExplainer.explain_joint``.
        query : int or label
            The forecast: an integer is its position, and anything else its label.
        max_features : int
            The number of features to show, from the largest down.
        max_groups : int
            The number of episodes to show, from the largest down.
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
            table, "explain_joint", "test_row", "feature", "episode_group", "contribution"
        )
        rows, label = one_query(table, query)
        cells = rows.pivot_table("contribution", "feature", "episode_group", sort=False)
        n_features = require_count("max_features", max_features)
        cells = _summed_up(cells, n_features, "(intercept)", "features")
        cells = _summed_up(cells.T, require_count("max_groups", max_groups), "base", "episodes").T
        heading = f"Forecast for {text(label)}, by feature and episode"
        return cls(cells, title=heading).plot(ax, title=title, units=units)

    def _draw(self, ax: Any) -> None:
        values = self.data.to_numpy()
        # Totals and the base are of another size than the cells, so they get no colour.
        coloured = values.copy()
        coloured[-1] = coloured[:, -1] = 0
        coloured[np.ix_(self.data.index == "(intercept)", self.data.columns == "base")] = 0
        named = coloured[:, self.data.columns != "other"]  # which would leave them all pale
        limit = largest(named) or largest(coloured)
        self.image_ = signed_image(ax, coloured, limit, self._in_units("contribution"))
        label_rows(ax, self.data.index)
        names = texts(self.data.columns)
        ax.set_xticks(range(len(names)), names, **_slant(names, 40))
        ax.axhline(len(values) - 1.5, color="black", linewidth=0.8)
        ax.axvline(len(names) - 1.5, color="black", linewidth=0.8)
        decimals = decimals_for(limit)
        for (row, column), value in np.ndenumerate(values):
            is_total = row == len(values) - 1 or column == len(names) - 1
            if is_total or round(value, decimals):
                weight = "bold" if is_total else "normal"
                colour = "white" if coloured[row, column] > 0.55 * limit else "black"
                style = {"ha": "center", "va": "center", "size": "x-small", "weight": weight}
                ax.text(column, row, f"{value:+z,.{decimals}f}", color=colour, **style)


class SimilarityDisplay(Display):
    """One query's values beside those of its similar rows, and which features make the match.

    Parameters
    ----------
    data : DataFrame
        The parts of the weights, as features by training rows. The last row holds the weights.
    title : str
        The title of the plot.
    **details
        What else is drawn. The class methods fill these in.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> from skdual import DualExplainer
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0.0, 2.0, 4.0, 6.0]
    >>> explainer = DualExplainer(DecisionTreeRegressor(max_depth=1)).fit(X, y)
    >>> display = SimilarityDisplay.from_table(explainer.explain_similarity([[1, 1]], n=2))
    >>> display.data
                      2     3
    x0             0.25  0.25
    x1             0.00  0.00
    for any query  0.25  0.25
    weight         0.50  0.50
    """

    _size = (9.0, 6.0)

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        query: Any = 0,
        *,
        max_features: int = 8,
        max_rows: int = 6,
        title: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the table of ``explain_similarity``, for the query at a position or label.

        A cell gives the training row's value and, below it and in colour, the part of the row's
        weight that is due to that feature. Each column adds up to its weight. Rows without a
        positive weight are not similar, and are left out.

        Parameters
        ----------
        table : DataFrame
            The table of ``DualExplainer.explain_similarity``.
        query : int or label
            The query: an integer is its position, and anything else its label.
        max_features : int
            The number of features to show, from the largest parts down. The others are summed.
        max_rows : int
            The number of training rows to show, from the largest weight down.
        title : str, optional
            A title in place of the display's own.
        ax : matplotlib Axes, optional
            Where to draw; by default on a new figure.

        Returns
        -------
        Display
            The display, already drawn.
        """
        columns = ("rank", "weight", "train_y", "feature", "value", "train_value", "part")
        require_columns(table, "explain_similarity", "test_row", "train_row", *columns)
        rows, label = one_query(table, query)
        rows = rows[rows["weight"] > 0]
        if rows.empty:
            raise ValueError(f"No training row has a positive weight for {text(label)}.")
        similar = rows.drop_duplicates("rank").nsmallest(
            require_count("max_rows", max_rows), "rank"
        )
        order = pd.Index(rows["feature"].unique(), tupleize_cols=False)
        parts, values = (
            rows.pivot(index="feature", columns="rank", values=name).loc[order, similar["rank"]]
            for name in ("part", "train_value")
        )
        values.insert(0, "query", rows.groupby("feature", sort=False)["value"].first())
        n_features, is_split = (
            require_count("max_features", max_features),
            parts.notna().any(axis=None),
        )
        if is_split:
            parts = _summed_up(parts, n_features, "(intercept)", "features").iloc[:-1]
        parts = pd.concat(
            [parts if is_split else parts[:n_features], similar.set_index("rank")[["weight"]].T]
        )
        note = "" if is_split else "\nThis model does not say which features make the match"
        if not is_split and len(order) > n_features:
            note += f". These are the first {n_features} of {len(order)}"
        if is_split and similar["weight"].max() < NOTICEABLE * largest(parts.to_numpy()):
            note = "\nThe query is unlike them all: even these have almost no weight"
        outcomes, name = similar["train_y"].to_numpy(), table.attrs.get("train_y", "outcome")
        return cls(
            parts.rename({"(intercept)": _UNCONDITIONAL}).set_axis(
                table_labels(similar, "train").tolist(), axis=1
            ),
            title=f"Training rows most like {text(label)}{note}",
            values=values.reindex(parts.index).to_numpy(dtype=object),
            query=label,
            outcomes=pd.Series(
                np.where(outcomes > 0, "yes", "no") if name.startswith("outcome is") else outcomes,
                name=name,
            ),
        ).plot(ax, title=title)

    def _draw(self, ax: Any) -> None:
        outcomes, (n_rows, n_similar) = self.details.get("outcomes"), self.data.shape
        parts = np.full((n_rows + (outcomes is not None), n_similar + 1), np.nan)
        parts[:n_rows, 1:] = 100 * self.data.to_numpy(dtype=float)
        coloured = np.nan_to_num(parts)
        coloured[n_rows - 1] = 0
        limit = largest(coloured)
        self.image_ = signed_image(ax, coloured, limit, "part of the weight, in percent")
        if not limit:
            self.image_.colorbar.remove()
        label_rows(ax, [*self.data.index, *([] if outcomes is None else [outcomes.name])])
        names = texts([self.details.get("query", ""), *self.data.columns])
        names[0] = f"query\n{names[0]}".strip()
        ax.set_xticks(range(len(names)), names, **_slant(names, 75))
        ax.axhline(n_rows - 1.5, color="black", linewidth=0.8)
        ax.axvline(0.5, color="black", linewidth=0.8)
        shown = np.full(parts.shape, "", dtype=object)
        for row, values in enumerate(self.details.get("values", ())):
            shown[row] = _cells(values)
        if outcomes is not None:
            shown[-1, 1:] = _cells(outcomes)
        decimals = decimals_for(limit or largest(parts))
        for (row, column), part in np.ndenumerate(parts):
            is_weight, value = row == n_rows - 1, shown[row, column]
            share = "" if np.isnan(part) else f"{part:{'' if is_weight else '+'}z,.{decimals}f}%"
            colour = "white" if coloured[row, column] > 0.55 * limit else "black"
            style = {"ha": "center", "va": "center", "color": colour}
            gap = 0.2 * bool(value and share)
            ax.text(column, row - gap, value, size="small", **style)
            weight, size = ("bold", "small") if is_weight else ("normal", "x-small")
            ax.text(column, row + gap, share, size=size, weight=weight, **style)


def _cells(values: Any) -> list[str]:
    """Return one feature's values as text, with the decimals that tell them apart."""
    known = [value for value in values if not pd.isna(value)]
    numbers = np.array([v for v in known if isinstance(v, Real) and np.isfinite(float(v))], float)
    scale = np.ptp(numbers) / 5 or largest(numbers) / 50 if len(numbers) else 1
    decimals = (
        0 if (numbers == numbers.round()).all() else decimals_for(min(scale, largest(numbers)) * 10)
    )

    def written(value: Any) -> str:
        if pd.isna(value):
            return "missing" if known else ""
        if isinstance(value, bool | np.bool_) or not isinstance(value, Real):
            return text(value, 14)
        return f"{value:z{',' * (largest(numbers) >= 1e4)}.{decimals}f}"

    return list(map(written, values))


def _slant(names: list[str], room: int) -> dict[str, Any]:
    is_crowded = sum(map(len, names)) > room
    return {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}


def _summed_up(cells: pd.DataFrame, n_kept: int, apart: str, plural: str) -> pd.DataFrame:
    """Return the largest rows, the sum of the others, the row ``apart``, and the total."""
    is_apart = cells.index == apart
    own = cells[~is_apart]
    n_kept += len(own) == n_kept + 1  # one other may as well be named
    ranked = np.argsort(-own.abs().sum(axis=1).to_numpy(), kind="stable")
    # Features go by size. Episodes keep their order, which is usually that of time.
    kept = ranked[:n_kept] if plural == "features" else np.sort(ranked[:n_kept])
    parts = [own.iloc[kept]]
    if len(rest := own.iloc[ranked[n_kept:]]):
        parts.append(rest.sum().to_frame(f"{len(rest)} other {plural}").T)
    return pd.concat([*parts, cells[is_apart], cells.sum().to_frame("total").T])
