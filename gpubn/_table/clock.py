"""The length of a step, on the calendar that the times keep to."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._names import Name, listing
from gpubn._table.times import YEARS, Form, Times, as_dates
from gpubn._table.types.dates import DAY, seconds_of
from gpubn._table.types.numerals import tidy

if TYPE_CHECKING:
    import pandas as pd

# What a clock counts. "local seconds" pass over the hour of daylight saving.
_SCALES = ("numbers", "labels", "seconds", "local seconds", "days", "months")
YEAR, _WEEK = 365.2425 * DAY, 7 * DAY
_MONTH = YEAR / 12
# Gaps within this ratio of the usual one are that gap, with jitter.
_ALIKE = 1.35
_WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
# The frequencies of R's series, whose times are such as 1, 1.083, 1.167.
_FREQUENCIES = (7, 12, 24, 52, 365)


@dataclass(frozen=True)
class Clock:
    """How a table's rows were put in order, by which later rows are too."""

    time: Name
    unit: Name | None = None
    # One of SCALES.
    scale: str = "numbers"
    # The length of a step on that scale, or None if each of a subject's rows is a step.
    step: float | None = 1.0
    # On the scale "labels", the times in order.
    labels: tuple[Name, ...] = ()
    decimal: str | None = None
    day_first: bool | None = None
    # The time of tick 0, as `numbers_of` gives it. Visits have none.
    origin: float | None = None
    # On the scale "days", those that count, such as "Mon Wed Fri". For months, any pandas
    # offset that names their day, such as "BME" for the last working day.
    days: str | None = None
    form: Form | None = None
    # The cycles in steps that other columns showed, such as the month beside numbered steps.
    cycles: tuple[float, ...] = ()

    def is_sound(self) -> bool:
        """Whether a clock that was read from a file can count and tell the time."""
        form, is_positive = (
            self.form or Form(),
            all(x > 0 for x in (self.step, *self.cycles) if x is not None),
        )
        if self.scale not in _SCALES or form.kind not in Form.KINDS or not is_positive:
            return False
        try:
            with np.errstate(all="raise"):
                self.times(self.counted(np.zeros(1)) * 0 + len(self.periods))
        except (ValueError, LookupError, TypeError, ArithmeticError):
            return False
        return True

    @property
    def periods(self) -> tuple[float, ...]:
        """The lengths in steps of the calendar's cycles, shortest first."""
        if self.step is None or self.origin is None or self.form is None:
            return self.cycles
        cycles: list[float] = []
        if self.scale == "months":
            cycles = [12]
        elif self.scale == "days":
            cycles = [n := len(str(self.days).split()), n * YEAR / _WEEK]
        elif self.form.is_dated:
            cycles = [DAY, _WEEK, YEAR]
        elif self.form.kind == "number":
            cycles = [1] * (int(self.origin) in YEARS or round(1 / self.step, 6) in _FREQUENCIES)
        found = {x for cycle in cycles if (x := round(cycle / self.step, 6)) >= 2}
        return tuple(sorted(found.union(self.cycles)))

    def describe(self) -> str:
        if self.step is None:
            return f"Each of a subject's rows is one step, in the order of {self.time!r}."
        if self.scale == "labels":
            return f"The steps of {self.time!r} are {listing(self.labels)}, in that order."
        return f"One step of {self.time!r} is {self.span()}."

    def span(self) -> str:
        length, unit = self.step or 1, self.scale.removesuffix("s").removeprefix("local ")
        if unit == "day" and self.days != " ".join(_WEEKDAYS):
            return f"1 working day ({self.days})"
        if unit == "second":
            sizes = {"day": DAY, "hour": 3600, "minute": 60}
            unit = next((name for name, size in sizes.items() if not length % size), "second")
            length /= sizes.get(unit, 1)
        text = str(tidy(float(f"{length:.6g}")))
        return text if unit in ("number", "label") else f"{text} {unit}{'s' * (length != 1)}"

    def numbers_of(self, times: Times) -> Floats:
        return times.numbers if self.scale == "seconds" else times.local

    def counted(self, numbers: Floats) -> Floats:
        """The times on the clock's scale."""
        if self.scale == "months":
            months, days = _months(numbers)
            return months + days / 31
        if self.scale == "days":
            dates, week = as_dates(numbers).astype("M8[D]"), str(self.days)
            # A day off lies halfway between two working days.
            counts = np.busday_count(np.datetime64(0, "D"), dates, week)
            # The hour counts only for enough to choose between two rows of one day.
            return np.asarray(counts - ~np.is_busday(dates, week) / 2 + numbers % DAY / DAY / 5)
        return numbers

    def is_unclear(self, numbers: Floats) -> Flags:
        """Which times would be a poor start: the 30th of April may stand for a 30th or a 31st."""
        if self.scale != "months":
            return np.zeros(numbers.shape, np.bool_)
        return np.asarray((_months(numbers)[1] == 30) & (_months(numbers - DAY)[1] < 29))

    def times(self, ticks: Floats, starts: Floats | None = None) -> "pd.Index[Any] | None":
        """The times that lie so many steps after the origin, or else after each of `starts`."""
        if starts is None and self.origin is not None:
            starts = np.full(len(ticks), self.origin)
        if self.step is None or starts is None or self.form is None:
            return None
        numbers = starts + (spans := ticks * self.step)
        if self.scale == "days":
            dates, n_days = as_dates(starts).astype("M8[D]"), np.rint(spans).astype(int)
            dates = np.busday_offset(dates, n_days, "forward", str(self.days))
            numbers = seconds_of(dates) + starts % DAY
        elif self.scale == "months":
            numbers = _day_in_month(self.counted(starts) + spans, self.days) + starts % DAY
        elif self.scale == "numbers" and (frequency := round(1 / self.step, 9)) in _FREQUENCIES:
            nearest = (
                np.rint(numbers * frequency) / frequency
            )  # The twelfths may have been rounded.
            numbers = np.where(np.abs(nearest - numbers) < 0.05 * self.step, nearest, numbers)
        return self.form.written(numbers, are_local=self.scale != "seconds")


def with_usual_step(clock: Clock, times: Times, before: Integers, after: Integers) -> Clock:
    """The clock whose step is the usual gap from the rows `before` to the rows `after`."""

    def gaps(own: Clock) -> Floats:
        counted = own.counted(own.numbers_of(times))
        return np.asarray(counted[after] - counted[before])

    def n_steps(own: Clock, tolerance: float = 1e-4) -> int:
        return int(np.isclose(gaps(own), own.step or 1, tolerance, 0).sum())

    if clock.scale == "labels" or not len(before):
        return clock
    near = _commonest(gaps(clock))
    if clock.scale == "numbers":
        return replace(clock, step=_plainest(near, _fractions(near, times.numbers.min())))
    # As seconds since 1970, times are no finer than a microsecond.
    near = near.round(6) if near.min() > 1e-6 else near
    mean = near.mean()
    clock = replace(clock, step=_plainest(near, [x * round(mean / x) for x in (DAY, 3600, 60)]))
    if not times.form.is_dated:
        return clock
    local = replace(clock, scale="local seconds")
    if times.form.zone and n_steps(local) + (mean > DAY / 2) > n_steps(clock):
        clock = local
    if DAY / 2 < mean < 5 * DAY:
        # One weekend shows the usual week. Other days may be missing by chance.
        for days, n_more in ((_WEEKDAYS[:5], 1), (_days_with_rows(times.local), 3)):
            daily = replace(clock, scale="days", step=1.0, days=" ".join(days))
            clock = daily if n_steps(daily, 0.25) >= n_steps(clock, 0.25) + n_more else clock
        return clock
    n_months = float(round(mean / _MONTH)) if mean > 0.75 * _MONTH else 0.5
    monthly = replace(clock, scale="months", step=n_months)
    n_fixed, n_monthly = n_steps(clock), n_steps(monthly)
    is_near = abs(mean / _MONTH / n_months - 1) < 0.05 or 2 * n_monthly > len(near)
    if not is_near or n_fixed > max(0.75 * len(near), n_monthly):
        return clock
    return replace(monthly, days=_offset(times.local, is_half=n_months < 1))


def _commonest(gaps: Floats) -> Floats:
    """The gaps around the commonest one, or around the longest of several that are as common."""
    gaps = np.sort(gaps)
    counts = gaps.searchsorted(gaps * 1.1) - gaps.searchsorted(gaps / 1.1)
    middle = gaps[len(gaps) - 1 - counts[::-1].argmax()]
    for _ in range(2):
        near = gaps[np.abs(gaps / middle - 1) < _ALIKE - 1]
        middle = near[len(near) // 2]
    return np.asarray(near)


def _fractions(gaps: Floats, time: float) -> list[float]:
    """R writes the months of a year as twelfths, which a file may have rounded."""
    frequency = round(1 / gaps.mean())
    return (
        [1 / frequency] if frequency in _FREQUENCIES or (frequency and time // 1 in YEARS) else []
    )


def _plainest(gaps: Floats, likely: list[float]) -> float:
    """The likeliest or else the roundest length that agrees with the mean of the gaps."""
    mean, median = gaps.mean(), float(f"{gaps[len(gaps) // 2]:.9g}")
    error = 3 * gaps.std() / np.sqrt(len(gaps)) + 1e-7 * mean
    # A few odd gaps say nothing against the one that most have, but rounded decimals do.
    if np.isclose(gaps, median, 1e-6, 0).mean() > (0.95 if median % 1 else 0.6):
        mean, error = median, 1e-7 * median
    rounded = [float(f"{mean:.{digits}g}") for digits in range(2, 10)]
    return next(float(x) for x in (*likely, median, *rounded) if x and abs(x - mean) <= error)


def _days_with_rows(seconds: Floats) -> list[str]:
    """The days of the week that have more than the odd row."""
    counts = np.bincount((seconds // DAY + 3).astype(int) % 7, minlength=7)
    return [day for day, n in zip(_WEEKDAYS, counts, strict=True) if 5 * n > counts.max()]


def _months(seconds: Floats) -> tuple[Floats, Floats]:
    """Each time's month since 1970, and its day from 0, which for any month's last day is 30."""
    dates = as_dates(seconds).astype("M8[D]")
    months = dates.astype("M8[M]")
    is_last = (dates + 1).astype("M8[M]") != months
    return months.astype(float), np.where(is_last, 30.0, (dates - months).astype(float))


def _offset(seconds: Floats, *, is_half: bool) -> str | None:
    """The rule, such as "the last working day", that gives more dates than a fixed day does."""
    import pandas as pd

    days, counts = np.unique(seconds // DAY, return_counts=True)
    # The dates that most rows have, and the latest of those.
    dates = pd.DatetimeIndex(as_dates(DAY * days[2 * counts >= np.quantile(counts, 0.9)][-120:]))
    rules = ["SMS-15", "SMS-16", "SME-15", "SME-14"]
    if not is_half:
        weekday = _WEEKDAYS[np.bincount(dates.day_of_week).argmax()].upper()
        rules = ["BME", "BMS", f"LWOM-{weekday}", *(f"WOM-{x}{weekday}" for x in range(1, 5))]
    offsets = map(pd.tseries.frequencies.to_offset, rules)
    hits = [sum(map(offset.is_on_offset, dates)) for offset in offsets]
    n_fixed = max((dates.day == np.minimum(x, dates.days_in_month)).sum() for x in range(1, 32))
    return rules[np.argmax(hits)] if max(hits) > max(n_fixed, len(dates) / 2) else None


def _day_in_month(counted: Floats, rule: str | None) -> Floats:
    """The inverse of counting in months, or else the nearest day that the offset allows."""
    import pandas as pd

    counted, places = np.unique(counted, return_inverse=True)
    months = np.floor(counted + 0.5 / 31)
    firsts, nexts = ((months + x).astype(int).astype("M8[M]").astype("M8[D]") for x in (0, 1))
    dates = np.minimum(firsts + np.rint(31 * (counted - months)).astype(int), nexts - 1)
    if rule:
        offset = pd.tseries.frequencies.to_offset(rule)
        pairs = [(x, offset.rollback(x), offset.rollforward(x)) for x in pd.DatetimeIndex(dates)]
        dates = pd.DatetimeIndex([a if x - a < b - x else b for x, a, b in pairs]).to_numpy()
    return seconds_of(dates)[places]
