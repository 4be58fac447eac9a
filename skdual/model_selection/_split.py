"""Time-series splits counted in dates."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator, TimeSeriesSplit

from skdual._containers import Axis, Timeline, as_index, require_same_order
from skdual._inputs import count_rows
from skdual._typing import Array, Rows


class PanelTimeSeriesSplit(BaseCrossValidator):
    """Split as ``TimeSeriesSplit`` does, counting in dates instead of rows.

    A date's rows are never split. Dates come from ``groups``, or else from the index of
    X or y. Rows may be unsorted and the panel unbalanced; each side of a split lists
    its rows in date order.

    Parameters
    ----------
    n_splits : int
        The number of splits.
    gap : int
        The number of dates left out before each test set, to purge overlapping labels.
    test_size : int, optional
        The number of dates in each test set.
    max_train_size : int, optional
        The most dates in a training set.

    Examples
    --------
    >>> years = [2021, 2021, 2022, 2023, 2023, 2023]
    >>> for train, test in PanelTimeSeriesSplit(2).split([[0]] * 6, groups=years):
    ...     print(train, test)
    [0 1] [2]
    [0 1 2] [3 4 5]
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        n_splits: int = 5,
        *,
        gap: int = 0,
        test_size: int | None = None,
        max_train_size: int | None = None,
    ) -> None:
        self.n_splits = n_splits
        self.gap = gap
        self.test_size = test_size
        self.max_train_size = max_train_size

    def get_n_splits(self, X: Rows = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X : object, optional
            Ignored.
        y : object, optional
            Ignored.
        groups : object, optional
            Ignored.

        Returns
        -------
        int
            The value of ``n_splits``.
        """
        return self.n_splits

    def split(self, X: Rows, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Yield the positions of each split's training and test rows.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix
            The rows, in the form that the model takes.
        y : array-like, optional
            The outcomes, whose index may hold the dates.
        groups : array-like, optional
            Each row's date.

        Yields
        ------
        tuple of ndarray
            The training rows and the test rows.
        """
        timeline = _timeline(X, y, groups).complete()
        codes, dates = timeline.codes, timeline.labels
        if self.gap < 0:
            raise ValueError(
                f"gap must not be negative, which would train on test dates; got {self.gap}."
            )
        order = np.argsort(codes, kind="stable")
        starts = np.r_[0, np.cumsum(np.bincount(codes))]
        sizes = {"test_size": self.test_size, "max_train_size": self.max_train_size}
        by_date = TimeSeriesSplit(self.n_splits, gap=self.gap, **sizes)
        try:
            splits = list(by_date.split(np.arange(len(dates))))
        except ValueError as error:
            raise ValueError(
                f"With each of the {len(dates)} dates as one sample: {error}"
            ) from None
        for split in splits:
            train, test = (order[starts[side[0]] : starts[side[-1] + 1]] for side in split)
            yield train, test


def _timeline(X: Rows, y: Any, groups: Any) -> Timeline:
    if groups is not None:
        require_same_order(X, groups=groups)
        return Timeline(as_index(groups, count_rows(X), "groups"), is_time=True)
    if (timeline := Axis.of(X, y).origin.find_timeline()) is not None:
        return timeline
    raise ValueError("No dates were found in the index of X or y. Pass each row's date as groups.")
