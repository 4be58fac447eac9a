"""Where the report puts rows in time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers import Timeline, label_writer
from skdual._containers.groups import Groups
from skdual._typing import Array
from skdual.operators._base import indicator
from skdual.report._wording import short

_N_STRETCHES = 5
_MAX_BANDS = 20


@dataclass(frozen=True)
class Clock:
    """Each row's place among the times, and each time's position on an axis and its text."""

    codes: Array
    x: Array
    labels: pd.Index
    #: "dates", "numbers", or "order" where no more than that is known. None without times.
    kind: str | None

    @classmethod
    def of(cls, timeline: Timeline) -> "Clock":
        """Read the times, if every row has one. Otherwise all rows share one place."""
        if not (timeline.timed and timeline.has_order) or (timeline.codes < 0).any():
            return cls(np.zeros(len(timeline.index), dtype=int), np.zeros(1), pd.Index([""]), None)
        if timeline.problem:
            return cls(timeline.codes, np.arange(len(timeline.labels)), timeline.labels, "order")
        if (dates := timeline.calendar) is None:
            return cls(timeline.codes, np.asarray(timeline.times), timeline.labels, "numbers")
        dates = dates.to_timestamp() if isinstance(dates, pd.PeriodIndex) else dates
        milliseconds = dates.tz_localize(None).to_numpy().astype("datetime64[ms]").astype(np.int64)
        return cls(timeline.codes, milliseconds, timeline.labels, "dates")

    def texts(self, places: Any) -> list[str]:
        """Return the text of the times at these places."""
        write = label_writer(self.labels)
        return [short(write(label)) for label in self.labels[places]]

    def stretches(self) -> Groups:
        """Cut the times into a few equal stretches, to stand for episodes."""
        parts = np.array_split(np.arange(len(self.x)), min(_N_STRETCHES, len(self.x)))
        names = [" to ".join(self.texts(np.unique(part[[0, -1]]))) for part in parts]
        of_time = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        return Groups(pd.Index(names), indicator(of_time[self.codes], len(parts)))

    def bands(self, groups: Groups) -> list[list[Any]]:
        """Return the group, start and end of each run of times that wholly belong to one."""
        by_time = indicator(self.codes, len(self.x)).T
        members = groups.members[:, : len(groups.names) - groups.has_rest]
        inside = (by_time @ members).toarray() == np.bincount(self.codes)[:, None]
        bands = []
        for k, column in enumerate(inside.T):
            runs = np.flatnonzero(np.diff(np.r_[0, column, 0])).reshape(-1, 2)
            if len(runs) <= _MAX_BANDS:
                # A time's step on the path leads up to it, so a band starts at the time before.
                bands += [[k, *ends] for ends in self.x[np.maximum(runs - 1, 0)].tolist()]
        return bands
