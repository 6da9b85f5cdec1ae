"""A column of times as numbers, and numbers as times of the kind that the column holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError, warn
from gpubn._names import Name, NameIndex, listing
from gpubn._table.keys import key_labels
from gpubn._table.raw import Origin, RawColumn, RawTable
from gpubn._table.types.dates import seconds_of
from gpubn._table.types.labels import Labels, find_labels
from gpubn._table.types.notation import Notation
from gpubn._table.types.numerals import tidy

if TYPE_CHECKING:
    import pandas as pd

# A dash is a minus sign in "day -3", and none in "V-3".
_NUMBERED = re.compile(r"([^0-9]*?)((?:(?<![^\s(=])[-−])?[0-9]{1,15})([^0-9]*)")
# Without a year and something more, pandas would fill in a date around any number or month.
_WITH_YEAR = re.compile(r"(?=.*\D).*(?<!\d)(1[6-9]|2[01])\d\d(?!\d).*")
YEARS = range(1600, 2200)
# Whole numbers such as 202012 and 20201231, by their number of digits.
_PACKED = {6: "%Y%m", 8: "%Y%m%d"}


@dataclass(frozen=True)
class Form:
    """How a column writes its times.

    Attributes:
        kind: One of `KINDS`. Dates and durations are read as seconds, dates from 1970 on.
        parts: A period's frequency; the format of a packed date; the text on either side of the
            number in a numbered label; or the categories, in order.
        zone: The time zone of dates that have one.
    """

    kind: str = "number"
    parts: tuple[Name, ...] = ()
    zone: str | None = None

    KINDS = ("number", "numbered", "category", "duration", "date", "period", "packed")

    @property
    def is_dated(self) -> bool:
        return self.kind in ("date", "period", "packed")

    def written(self, numbers: Floats, *, are_local: bool = True) -> "pd.Index[Any]":
        """The inverse of `read_times`."""
        import pandas as pd

        if self.kind == "category":
            codes = np.where(numbers < len(self.parts), numbers, -1).astype(int)
            return pd.CategoricalIndex(pd.Categorical.from_codes(codes, pd.Index(self.parts), True))
        if self.kind in ("number", "numbered"):
            cells = [tidy(float(f"{x:.15g}")) for x in numbers.tolist()]
            if self.kind == "number":
                return pd.Index(cells)
            return pd.Index([f"{self.parts[0]}{cell}{self.parts[1]}" for cell in cells])
        if self.kind == "duration":
            return pd.Index(as_dates(numbers) - np.datetime64(0, "us"))
        dates = pd.DatetimeIndex(as_dates(numbers))
        if self.kind == "period":
            return dates.to_period(str(self.parts[0]))
        if self.kind == "packed":
            return dates.strftime(str(self.parts[0])).astype(np.int64)
        if self.zone is None or are_local:
            return _localized(dates, self.zone)
        return dates.tz_localize("UTC").tz_convert(self.zone)


class Times(NamedTuple):
    form: Form
    # For each row. Dates with a time zone are in UTC, and `local` is what their clocks showed.
    numbers: Floats
    local: Floats
    # For each row, the position of its cell.
    indices: Integers
    labels: Labels

    def cell(self, row: int) -> Name:
        return self.labels.listed([self.indices[row]])[0]


def as_dates(seconds: Floats) -> np.ndarray[Any, np.dtype[np.datetime64]]:
    return np.rint(seconds * 1e6).astype(np.int64).astype("M8[us]")


def read_times(raw: RawTable, name: Name, notation: Notation, like: Form | None = None) -> Times:
    """`like` is the form of an earlier table, which settles what these cells leave open."""
    column = raw.load(NameIndex(raw.names).position(name))
    # A categorical may hold numbers or dates too.
    origin = Origin.FRAME if column.origin is Origin.DECLARED else column.origin
    labels, indices = key_labels(replace(column, origin=origin), raw, notation, "time")
    used, places = np.unique(indices, return_inverse=True)
    if labels.numbers is None or not np.isfinite(labels.numbers).all():
        form, numbers, local = _of_texts(column, labels, used, notation, like)
    elif labels.notation.kind in ("date", "datetime"):
        form, numbers, local = _of_dates(column, labels, used)
    elif labels.notation.kind == "time":
        form, numbers, local = Form("duration"), labels.numbers[used], labels.numbers[used]
    else:
        form, numbers = _of_numbers(labels.numbers[used], like)
        local = numbers
    if like and like.zone and form.kind == "date" and not (form.zone and like.zone[:3] == "UTC"):
        form, numbers, local = _in_zone(like.zone, numbers, are_local=form.zone is None)
    return Times(form, numbers[places], local[places], indices, labels)


def _of_numbers(numbers: Floats, like: Form | None) -> tuple[Form, Floats]:
    """Such as 202012 are dates if every one of them is, and there are enough to be sure."""
    digits = len(str(tidy(numbers[0])))
    may_be_dates = like.is_dated if like else len(numbers) > 2
    if may_be_dates and digits in _PACKED and int(numbers[0] // 10 ** (digits - 4)) in YEARS:
        import pandas as pd

        texts, pattern = pd.Index([str(tidy(x)) for x in numbers.tolist()]), _PACKED[digits]
        dates = pd.to_datetime(texts, format=pattern, errors="coerce")
        if (dates.strftime(pattern) == texts).all():
            return Form("packed", (pattern,)), seconds_of(dates.to_numpy())
    return Form(), numbers


def _of_dates(column: RawColumn, labels: Labels, used: Integers) -> tuple[Form, Floats, Floats]:
    """Labels have lost the time zone and the length of a period, which the cells still show."""
    import pandas as pd

    assert labels.numbers is not None
    numbers, written = labels.numbers[used], column.as_written() if column.as_written else column
    cell = written.values[written.indices.max()]
    if isinstance(cell, pd.Period):
        periods = pd.PeriodIndex([pd.Period(str(x), cell.freqstr) for x in labels.listed(used)])
        # A fiscal quarter does not begin when the calendar's quarter of that name does.
        numbers = seconds_of(periods.to_timestamp().to_numpy())
        return Form("period", (cell.freqstr,)), numbers, numbers
    if isinstance(cell, str) and re.search(r":\d.*([-+]\d|Z$|UTC$)", cell):
        cells = written.values
        rows = np.unique(labels.places[column.indices], return_index=True)[1]
        if dates := _parsed([cells[at] for at in written.indices[rows]], labels.notation.day_first):
            return _of_timestamps(dates)
    if zone := column.zone or getattr(cell, "tzinfo", None):
        latest = pd.Timestamp(numbers[-1], unit="s", tz=zone)
        return _in_zone(_zone_name(latest), numbers, are_local=False)
    return Form("date"), numbers, numbers


def _of_texts(
    column: RawColumn, labels: Labels, used: Integers, notation: Notation, like: Form | None
) -> tuple[Form, Floats, Floats]:
    texts = [str(label) for label in labels.listed(used)]
    order = like.parts if like and like.kind == "category" else ()
    parts = [found for text in texts if (found := _NUMBERED.fullmatch(text))]
    is_numbered = len(parts) == len(texts) and len({(x[1], x[3]) for x in parts}) == 1
    # One month of one year is also a numbered label.
    may_be_dates = not order and (not is_numbered or (like and like.is_dated))
    if may_be_dates and not labels.doubt and (dates := _parsed(texts, notation.day_first)):
        if notation.day_first is None and dates != _parsed(texts, True):
            raise GpubnError(
                f"The dates in {column.name!r}, such as {texts[0]!r}, can start with the day or "
                "with the month. Say which with day_first=True or day_first=False."
            )
        return _of_timestamps(dates)
    if not order and column.origin is Origin.DECLARED:
        order = tuple(find_labels(column, notation).values)
        is_alphabetical = list(map(str, order)) == sorted(map(str, order))
        if is_alphabetical and is_numbered:
            order = ()
        elif is_alphabetical:
            warn(
                f"The categories of {column.name!r} give the order of time as {listing(order)}, "
                "which is alphabetical. If that is wrong, reorder them."
            )
    if order:
        known = NameIndex(order, "time")
        numbers = np.array([known.position(x, f"column {column.name!r}") for x in texts], float)
        return Form("category", order), numbers, numbers
    if not is_numbered:
        raise GpubnError(
            f"Column {column.name!r} gives no order of time: it "
            f"{labels.doubt or f'holds {listing(texts[:4])}'}. Use numbers, dates, labels such as "
            "'week 3', or a categorical whose categories are in order."
        )
    numbers = np.array([float(found[2].replace("−", "-")) for found in parts])
    return Form("numbered", (parts[0][1], parts[0][3])), numbers, numbers


def _parsed(texts: Sequence[str], day_first: bool | None) -> "list[pd.Timestamp] | None":
    """What pandas makes of the texts, if it can read them all."""
    import pandas as pd

    if not all(map(_WITH_YEAR.fullmatch, texts)):
        return None
    parse = partial(pd.to_datetime, format="mixed", dayfirst=bool(day_first))
    try:
        # A date that starts with its year goes on with its month.
        return [pd.Timestamp(x) if x[:4].isdecimal() else parse(x) for x in texts]
    except (ValueError, OverflowError):
        return None


def _of_timestamps(dates: "list[pd.Timestamp]") -> tuple[Form, Floats, Floats]:
    """Texts give no zone but only offsets from UTC, so the latest one stands for it."""
    numbers = np.array([date.timestamp() for date in dates])
    offsets = np.array([((x := date.utcoffset()) and x.total_seconds()) or 0 for date in dates])
    latest = dates[numbers.argmax()]
    return (
        Form("date", zone=_zone_name(latest) if latest.tzinfo else None),
        numbers,
        numbers + offsets,
    )


def _zone_name(date: datetime) -> str:
    offset = date.utcoffset()
    assert offset is not None
    zone = date.tzinfo
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or str(timezone(offset))


def _in_zone(zone: str, seconds: Floats, *, are_local: bool) -> tuple[Form, Floats, Floats]:
    import pandas as pd

    form = Form("date", zone=zone)
    dates = pd.DatetimeIndex(form.written(seconds, are_local=are_local))
    utc, local = dates.tz_convert(None), dates.tz_localize(None)
    return form, seconds_of(utc.to_numpy()), seconds_of(local.to_numpy())


def _localized(dates: "pd.DatetimeIndex", zone: str | None) -> "pd.DatetimeIndex":
    first = np.ones(len(dates), np.bool_)
    return dates.tz_localize(zone, ambiguous=first, nonexistent="shift_forward")
