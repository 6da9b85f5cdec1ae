"""Dates, times of day and durations as people write them, as seconds and back."""

import re
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Floats

DAY = 86_400
_MICROSECONDS = 10**6
_EPOCH = datetime(1970, 1, 1)
# As in POSIX, a two-digit year from here on belongs to the 1900s.
_CENTURY_PIVOT = 69
_SHORTEST_DATE = len("Jan-24")
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, len(name))
}

_CLOCK = (
    r"(?P<hour>\d{1,4})(?:[:h](?P<minute>[0-5]\d)|(?= ?[ap]\.?m))"
    r"(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,9}))?)?(?: ?(?P<half>[ap])\.?m\.?)?"
)
# A zone's name, such as CET, is passed over, since one name can stand for several offsets.
_ZONE = (
    r"(?: ?(?:z|utc|gmt)| (?-i:[A-Z]{2,3}T))?"
    r"(?: ?(?P<sign>[-+])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d))?)?"
)
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? )?"
_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_DAYS = (
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    r"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<next>\d\d?)(?P=mark) ?(?P<year>\d{4})",
    # With a short year, only leading zeros tell 01.02.10 from the version 1.2.10.
    r"(?P<first>\d\d?)(?P<mark>/)(?P<next>\d\d?)/(?P<year>\d\d)",
    r"(?P<first>\d\d)(?P<mark>[-.])(?P<next>\d\d)(?P=mark)(?P<year>\d\d)",
    rf"{_DAY}\.?[- /]?(?P<month>[a-z]{{3,9}})\.?,?[- /]?(?P<year>\d{{4}}|\d\d)",
    rf"(?P<month>[a-z]{{3,9}})\.?[- ](?:{_DAY},? )?(?P<year>\d{{4}})",
    r"(?P<year>\d{4})[年년] ?(?P<month>\d\d?)[月월](?: ?(?P<day>\d\d?)[日일])?",
)
_PERIODS = (
    rf"{_YEAR}(?:(?:[-/](?=\d\d)|\W?m)(?P<month>\d\d?)|\W?q(?P<quarter>[1-4]))",
    rf"{_YEAR}\W?w(?P<week>\d\d?)",
    rf"(?:(?P<month>\d\d?)/|q(?P<quarter>[1-4])[- ]){_YEAR}",
    # Excel's default for a month.
    r"(?P<month>[a-z]{3})-(?P<year>\d\d)",
    # pandas's week, from its first day to its last.
    rf"{_YEAR}-(?P<month>\d\d)-(?P<day>\d\d)/\d{{4}}-\d\d-\d\d",
)
_TIMESTAMPS = (
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)t(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?{_ZONE}",
    # C's ctime and Unix's date put the year last.
    rf"{_WEEKDAY}(?P<month>[a-z]{{3}})  ?{_DAY} {_CLOCK}{_ZONE} {_YEAR}",
)
_FLAGS = re.ASCII | re.IGNORECASE
_TIME = re.compile(rf"(?:(?P<days>-?\d{{1,6}}) days?(?:,? \+?|$))?(?:{_CLOCK})?", _FLAGS)


@cache
def _date_patterns() -> list[re.Pattern[str]]:
    """Compiled at first use, since most tables hold no date."""
    days = [rf"{_WEEKDAY}{day}(?:(?:t|,? +| at |:){_CLOCK}{_ZONE})?" for day in _DAYS]
    return [re.compile(pattern, _FLAGS) for pattern in (*days, *_PERIODS, *_TIMESTAMPS)]


def read_date(text: str, day_first: bool) -> float | None:
    """Seconds since 1970 in UTC. A week, a month or a quarter counts from its first day."""
    if len(text) < _SHORTEST_DATE:
        return None
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _date_patterns())), None)
    if match is None:
        return None
    parts = _parts(match)
    try:
        days = (_calendar_day(parts, day_first) - _EPOCH.date()).days
    except ValueError:
        return None
    zone = 3600 * int(parts.get("zone_hour", 0)) + 60 * int(parts.get("zone_minute", 0))
    return _seconds(days * DAY + (zone if parts.get("sign") == "-" else -zone), parts)


def _parts(match: re.Match[str]) -> dict[str, str]:
    return {name: part for name, part in match.groupdict().items() if part is not None}


def _calendar_day(parts: dict[str, str], day_first: bool) -> date:
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 1900 if year >= _CENTURY_PIVOT else 2000
    if "week" in parts:
        return date.fromisocalendar(year, int(parts["week"]), 1)
    day, month = parts.get("day", "1"), parts.get("month", "1")
    if "first" in parts:
        # Nobody writes the month first between points.
        order = ("first", "next") if day_first or parts["mark"] == "." else ("next", "first")
        day, month = (parts[name] for name in order)
    month_number = int(month) if month.isdecimal() else _MONTHS.get(month.lower(), 0)
    return date(year, month_number + 3 * (int(parts.get("quarter", 1)) - 1), int(day))


def read_time(text: str) -> float | None:
    """The seconds in a time of day, such as 2:30 pm, or a duration, such as 3 days 02:00:00."""
    match = _TIME.fullmatch(text) if text else None
    return None if match is None else _seconds(int(match["days"] or 0) * DAY, _parts(match))


def _seconds(start: int, clock: dict[str, str]) -> float:
    hour, minute, second = (int(clock.get(part, 0)) for part in ("hour", "minute", "second"))
    if "half" in clock:
        hour = hour % 12 + 12 * (clock["half"].lower() == "p")
    whole = start + 3600 * hour + 60 * minute + second
    fraction = int(clock.get("fraction", "").ljust(6, "0")[:6])
    return (whole * _MICROSECONDS + fraction) / _MICROSECONDS


def seconds_of(values: NDArray[Any]) -> Floats:
    """The seconds in an array of datetime64 or timedelta64."""
    return values.astype(f"{values.dtype.kind}8[us]").astype(np.int64) / _MICROSECONDS


def date_kind(seconds: Floats) -> str:
    return "datetime" if (seconds % DAY).any() else "date"


def time_label(seconds: float, kind: str) -> str:
    """Such as 2020-02-19, 2020-02-19T13:30, 13:30 or 3d02:00."""
    span = timedelta(microseconds=round(seconds * _MICROSECONDS))
    if kind == "time" and seconds < 0:
        return "-" + time_label(-seconds, kind)
    day, clock = (_EPOCH + span).isoformat().split("T")
    clock = clock.rstrip("0") if "." in clock else clock.removesuffix(":00")
    if kind != "time":
        return day if kind == "date" and clock == "00:00" else f"{day}T{clock}"
    return (
        f"{span.days}d{clock}".removesuffix("00:00" * (not seconds % DAY)) if span.days else clock
    )
