"""Reading labels as times. pandas parses them; this module decides what to ask of it."""

import datetime
import re
import warnings
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from skdual._typing import Array

_YEARS = (1678, 2261)  # what pandas can hold at any resolution
_YEAR = r"(?<!\d)(?:1[6-9]|2[0-2])\d\d(?!\d)"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_QUARTER = r"\d{4}Q[1-4]"
#: Periods as statistical offices write them, and as pandas reads them.
_RESPELLINGS = {
    r"(?i)^(\d{4})[-:_ ]?Q([1-4])$": r"\1Q\2",
    r"(?i)^Q([1-4])[-/ ]?(\d{4})$": r"\2Q\1",
    r"(?i)^([1-4])Q(\d{4})$": r"\2Q\1",
    r"(?i)^(\d{4})[-:_ ]?M(\d\d?)$": r"\1-\2",
    r"(?i)^(\d{4})-?W(\d\d?)$": r"\1-W\2-1",
    r"(?i)^(\d{4})([a-z]{3})$": r"\2 \1",
    r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$": r"\1",
}
#: Starts with a day and a month, in either order.
DAY_AND_MONTH = re.compile(r"\s*(\d\d?)[-/. ](\d\d?)[-/. ]\d{4}(?!\d)")
#: Dates that leave their century open, or whether a number is a month or a quarter.
_INCOMPLETE = re.compile(
    rf"(?i)\d\d?([-/. ])(?:\d\d?|{_MONTH})\1\d\d(?:\s.*)?|{_MONTH}[- ]\d\d|{_YEAR}[.:]\d\d?"
    rf"|{_YEAR}[-: ]?[HS][12]"
)
_COMPLETE = re.compile(
    rf"(?i)(?=.*{_YEAR})(?!\d+$)(?:\d|[-+/.:,\s]|(?<=\d)(?:[TQ]|-W|Z$|st|nd|rd|th)|{_MONTH}"
    r"|[ap]m|utc|gmt|(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)+"
)
_OFFSET = r"\s*(?:Z|[+-]\d\d:?\d\d)$"
_N_SAMPLED = 32
_MICROSECONDS_A_YEAR = 365.25 * 86_400e6


class TimeError(ValueError):
    """The rows' times are needed, and their labels do not settle them."""


@dataclass(frozen=True)
class Reading:
    """What some distinct labels say about time.

    Attributes
    ----------
    options : list of Index
        The labels' times, under each way to read them.
    problem : str, optional
        Why there is not exactly one way, and the cure.
    dayfirst : bool, optional
        Which way round the day and the month stand, if the labels settle that.
    """

    options: list[pd.Index]
    problem: str | None = None
    dayfirst: bool | None = None


def sample(labels: pd.Index) -> pd.Index:
    """Return a few labels that are not missing, evenly spaced."""
    few = labels[:: max(len(labels) // _N_SAMPLED, 1)]
    return few[few.notna()]


def may_be_dates(labels: pd.Index) -> bool:
    """Say, from a few labels, whether :func:`read_dates` is worth calling on all."""
    if isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex):
        return True
    if pd.api.types.is_numeric_dtype(labels.dtype):
        return False
    return 2 * sum(map(_is_date, few := sample(labels))) > len(few)


def _looks_like_a_date(label: Any) -> bool:
    if not isinstance(label, str):
        return isinstance(label, datetime.date | np.datetime64 | pd.Period)
    text = _respelled(label)
    return bool(_INCOMPLETE.fullmatch(text) or _COMPLETE.fullmatch(text))


def _is_date(label: Any) -> bool:
    """Tell dates, even incomplete ones, from codes that only look so, such as 555-2008."""
    if not _looks_like_a_date(label):
        return False
    try:
        return bool(_INCOMPLETE.fullmatch(_respelled(str(label))) or as_time(label))
    except ValueError:
        return False


def _respelled(text: str) -> str:
    text = text.strip()
    for pattern, replacement in _RESPELLINGS.items():
        text = re.sub(pattern, replacement, text)
    return text


def read_dates(labels: pd.Index) -> Reading:
    """Read distinct labels, most of which are dates or periods in some spelling."""
    if isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex):
        return Reading([labels])
    labels = pd.Index(labels.to_numpy(dtype=object), dtype=object)
    try:
        if labels.inferred_type == "string":
            return _read_text(labels)
        if labels.inferred_type == "period":
            return Reading([pd.PeriodIndex(labels)])
        if all(isinstance(label, datetime.date | np.datetime64) for label in labels):
            return _read_clock(pd.Index([pd.Timestamp(label).isoformat() for label in labels]))
    except ValueError:
        pass
    is_date = np.array([_looks_like_a_date(label) for label in labels])
    if is_date.all() or not is_date.any():
        return read_order(labels, "they are not all valid dates, written one way")
    # If the dates ascend as they stand, the rows are in time order whatever the others are.
    options = read_dates(labels[is_date]).options
    ascend = options and all(option.is_monotonic_increasing for option in options)
    return Reading(
        [pd.RangeIndex(len(labels))] if ascend else [],
        f"The label {labels[~is_date][0]!r} stands among dates. Drop its row, or correct it.",
    )


def read_order(labels: pd.Index, why: str) -> Reading:
    """Read times that cannot be dated, as far as their order goes."""
    problem = (
        f"Labels such as {labels[0]!r} look like times, but {why}. Convert them, as in "
        "X.index = pd.to_datetime(X.index, format=...), or replace them with with_index."
    )
    texts = labels.astype(str).str.strip()
    if texts.str.replace(r"\d+", "0", regex=True).nunique() == 1 and re.match(
        rf"{_YEAR}[^.]", texts[0]
    ):
        # After a year, each number is a smaller unit, as in 2008:1 or the fiscal 2008-09.
        numbers = texts.str.extractall(r"(\d+)")[0].astype(int).unstack().to_numpy()
        return Reading(
            [pd.Index(np.unique(numbers, axis=0, return_inverse=True)[1].ravel())], problem
        )
    # Years of two digits are in order if they ascend as they stand, past at most one century.
    in_one_century = texts.str.replace(r"(?<=[-/. ])(\d\d)(?=$|\s)", r"20\1", regex=True)
    if (
        _INCOMPLETE.fullmatch(texts[0])
        and in_one_century.str.contains(_YEAR).all()
        and not re.search(_YEAR, texts[0])
    ):
        for option in read_dates(in_one_century).options:
            steps = np.diff(extents(option)[0]) / _MICROSECONDS_A_YEAR
            if ((steps > 0) | (steps < -90)).all() and np.count_nonzero(steps < 0) <= 1:
                return Reading([pd.RangeIndex(len(labels))], problem)
    return Reading([], problem)


def _read_text(labels: pd.Index) -> Reading:
    texts = labels.str.strip()
    if any(_respelled(text) != text for text in sample(texts)):
        texts = texts.map(_respelled)
    if _INCOMPLETE.fullmatch(texts[0]):
        return read_order(labels, "they leave the century or the month open")
    if not texts.str.contains(_YEAR).all():
        raise ValueError("a label has no year")
    if texts.str.fullmatch(_QUARTER).all():
        return Reading([pd.PeriodIndex(texts, freq="Q")])
    if not DAY_AND_MONTH.match(texts[0]):
        reading = _read_clock(texts)
        return reading if reading.problem else Reading([_as_periods(reading.options[0], texts[0])])
    # pandas swaps day and month label by label where it must, so hold each way to all labels.
    pairs = texts.str.extract(DAY_AND_MONTH).astype(float)
    ways = [dayfirst for dayfirst in (False, True) if (pairs[int(dayfirst)] <= 12).all()]
    if not ways:
        raise ValueError("some labels have the day first, and some the month")
    if len(ways) == 1:
        return replace(_read_clock(texts, ways[0]), dayfirst=ways[0])
    if (pairs[0] == pairs[1]).all():
        return _read_clock(texts)
    example = labels[np.argmax(pairs[0] != pairs[1])]
    month, day = (guess_datetime_format(example, dayfirst=way) or "mixed" for way in ways)
    return Reading(
        [_read_clock(texts, way).options[0] for way in ways],
        f"Dates such as {example!r} can be read with the month first or the day first. Convert "
        f'them, and those of y: X.index = pd.to_datetime(X.index, format="{month}"), or '
        + ("add dayfirst=True." if day == "mixed" else f'format="{day}" for the day first.'),
    )


def _read_clock(texts: pd.Index, dayfirst: bool = False) -> Reading:
    """Read text by its own clock. A zone with summer time is written with several offsets."""
    if ":" not in texts[0] or not re.search(_OFFSET, texts[0]):
        return Reading([_parse(texts, dayfirst)])
    local = _parse(texts.str.replace(_OFFSET, "", regex=True), dayfirst)
    instants = _parse(texts, dayfirst, utc=True)
    offsets = (local - instants.tz_localize(None)).unique()
    if len(offsets) == 1:
        return Reading([instants.tz_convert(datetime.timezone(offsets[0]))])
    if np.array_equal(*(pd.factorize(dates, sort=True)[0] for dates in (instants, local))):
        return Reading([local])
    return Reading(
        [instants],
        f"Times such as {texts[0]!r} have several offsets from UTC. Name their zone, as in "
        'X.index = pd.to_datetime(X.index, utc=True).tz_convert("Europe/Paris").',
    )


def _parse(texts: pd.Index, dayfirst: bool = False, utc: bool = False) -> pd.DatetimeIndex:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the day coming first, which the caller has checked
        guess = "%G-W%V-%u" if "-W" in texts[0] else guess_datetime_format(texts[0], dayfirst)
        try:  # one format is far quicker
            return pd.to_datetime(texts, format=guess or "mixed", dayfirst=dayfirst, utc=utc)
        except ValueError:
            return pd.to_datetime(texts, format="mixed", dayfirst=dayfirst, utc=utc)


def _as_periods(dates: pd.DatetimeIndex, example: str) -> pd.Index:
    """Return periods if the text names months or weeks, and not days."""
    freq = "W" if "-W" in example else pd.Period(example).freqstr
    if freq[0] not in "MW":
        return dates
    periods = dates.to_period(freq)
    return periods if (periods.to_timestamp() == dates).all() else dates


def read_numbers(labels: pd.Index) -> pd.Index | None:
    """Return labels as numbers, if they are numbers or digits."""
    if labels.nlevels > 1:
        return None
    if pd.api.types.is_numeric_dtype(labels.dtype) and labels.dtype.kind != "b":
        numbers = labels.to_numpy()
    elif all(str(label).strip().isdecimal() for label in sample(labels)):
        numbers = pd.to_numeric(labels.to_numpy(dtype=object), errors="coerce")
    else:
        return None
    if numbers.dtype.kind not in "iuf" or not np.isfinite(numbers).all():
        return None
    return pd.Index(numbers if (numbers % 1).any() else numbers.astype(np.int64))


def read_digits(numbers: pd.Index | None) -> pd.Index | None:
    """Return the calendar of whole numbers that all read as 2008, 200801 or 20080131."""
    if numbers is None or numbers.dtype.kind != "i" or not len(numbers):
        return None
    for unit, format, freq in ((1, "%Y", "Y"), (100, "%Y%m", "M"), (10_000, "%Y%m%d", None)):
        if _YEARS[0] <= numbers.min() // unit and numbers.max() // unit <= _YEARS[1]:
            dates = pd.to_datetime(numbers.astype(str), format=format, errors="coerce")
            return None if dates.hasnans else dates if freq is None else dates.to_period(freq)
    return None


def as_time(label: Any, freq: str = "") -> pd.Period | pd.Timestamp:
    """Return the stretch of time, or the instant, that one label names.

    Among periods of a fiscal ``freq``, such as "Q-MAR", a quarter or a year is a fiscal one.
    """
    if isinstance(label, pd.Period):
        return label
    if isinstance(label, datetime.datetime | np.datetime64):
        return pd.Timestamp(label)
    if isinstance(label, datetime.date):
        return pd.Period(label, "D")
    if isinstance(label, Real) or str(label).strip().isdecimal():
        numbers = read_numbers(pd.Index([label]))
        if numbers is not None and numbers.dtype.kind == "i" and 999 < numbers[0] <= 9999:
            return pd.Period(str(numbers[0]), freq if freq.startswith("Y") else "Y")
        if (calendar := read_digits(numbers)) is not None:
            return pd.Period(calendar[0], getattr(calendar, "freq", None) or "D")
    elif isinstance(label, str) and re.search(_YEAR, text := _respelled(label)):
        if "-W" in text:
            return _parse(pd.Index([text])).to_period("W")[0]
        if re.fullmatch(_QUARTER, text):
            return pd.Period(text, freq if freq.startswith("Q") else "Q")
        if not _INCOMPLETE.fullmatch(text):
            return stamp if (stamp := pd.Timestamp(text)).tz else pd.Period(text)
    raise ValueError(f"{label!r} is not a date. Write dates as 2008, '2008-09' or '2008-09-15'.")


def extents(times: pd.Index, zone: Any = None) -> tuple[Array, Array]:
    """Return the first and the last microsecond of each date or period, in ``zone``."""

    def counted(instants: pd.DatetimeIndex, is_first: bool) -> Array:
        if zone is None:
            instants = instants.tz_localize(None)
        elif instants.tz is None:
            summer = np.full(len(instants), is_first)
            shift = "shift_forward" if is_first else "shift_backward"
            instants = instants.tz_localize(zone, ambiguous=summer, nonexistent=shift)
        return np.asarray(instants.as_unit("us").asi8)

    if isinstance(times, pd.PeriodIndex):
        first, last = (times.asfreq("us", how).asi8.astype("M8[us]") for how in ("start", "end"))
        return counted(pd.DatetimeIndex(first), True), counted(pd.DatetimeIndex(last), False)
    return counted(times, True), counted(times, False)
