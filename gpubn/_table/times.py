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
from gpubn._table.types.quantities import is_quantity
from gpubn._table.variable import NUMERAL_KINDS

if TYPE_CHECKING:
    import pandas as pd

# A dash is a minus sign in "day -3", and none in "V-3".
_NUMBERED = re.compile(r"([^0-9]*?)((?:(?<![^\s(=])[-−])?[0-9]{1,15})([^0-9]*)")
# Without a year and something more, pandas would fill in a date around any number or month.
_WITH_YEAR = re.compile(r"(?=.*\D).*(?<!\d)(1[6-9]|2[01])\d\d(?!\d).*")
YEARS = range(1600, 2200)
# Such as 202012, 2020.12, 1990:3 and 2020 H2.
_IN_YEAR = re.compile(r"((?:1[6-9]|2[01])[0-9]{2})([^0-9]*)([0-9]{1,2})")
_WEEKS = 53
# A school or fiscal year, such as 2015/16 or 2015-2016.
_TWO_YEARS = re.compile(r"([0-9]{4})([^0-9]+)([0-9]{2}|[0-9]{4})")


@dataclass(frozen=True)
class Form:
    """How a column writes its times.

    Attributes:
        kind: One of `KINDS`. Durations and dates are read as seconds, dates from 1970 on.
        parts: For a label such as V07, the text before and after the number, and its width.
            For a year and a number within it, the text between them, the number's width, how many
            a year has, and whether the cell is a number. For 2015/16, the mark and the width.
            A period's frequency. The categories.
        zone: The time zone of dates that have one.
    """

    kind: str = "number"
    parts: tuple[Name, ...] = ()
    zone: str | None = None

    KINDS = (
        "number",
        "numbered",
        "two years",
        "category",
        "duration",
        "date",
        "period",
        "digits",
        "in year",
    )

    @property
    def is_dated(self) -> bool:
        return self.kind in self.KINDS[self.KINDS.index("date") :]

    def written(self, numbers: Floats, *, are_local: bool = True) -> "pd.Index[Any]":
        """The inverse of `read_times`."""
        import pandas as pd

        parts: Any = self.parts
        if self.kind == "category":
            codes = np.where(numbers < len(self.parts), numbers, -1).astype(int)
            return pd.CategoricalIndex(pd.Categorical.from_codes(codes, pd.Index(self.parts), True))
        if self.kind == "two years":
            return pd.Index(
                [f"{x}{parts[0]}{str(x + 1)[-parts[1] :]}" for x in map(round, numbers)]
            )
        if self.kind in ("number", "numbered"):
            cells = [tidy(float(f"{x:.15g}")) for x in numbers.tolist()]
            if self.kind == "number":
                return pd.Index(cells)
            return pd.Index([f"{parts[0]}{cell:0{parts[2]}}{parts[1]}" for cell in cells])
        if self.kind == "duration":
            return pd.Index(as_dates(numbers) - np.datetime64(0, "us"))
        dates = pd.DatetimeIndex(as_dates(numbers))
        if self.kind == "period":
            return dates.to_period(parts[0])
        if self.kind == "digits":
            return dates.strftime("%Y%m%d").astype(np.int64)
        if self.kind == "in year":
            mark, width, per_year, is_number = parts
            years, counts = dates.year, (dates.month - 1) * per_year // 12 + 1
            pairs = (
                dates.isocalendar().to_numpy()[:, :2]
                if per_year == _WEEKS
                else np.c_[years, counts]
            )
            texts = [f"{year}{mark}{count:0{width}}" for year, count in pairs.tolist()]
            return pd.Index(pd.to_numeric(pd.Series(texts)) if is_number else texts)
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
    is_used = np.bincount(indices) > 0
    used, places = np.flatnonzero(is_used), is_used.cumsum()[indices] - 1
    kind, numbers = labels.notation.kind, labels.numbers
    found = _of_school_years(labels, used, like)
    if not found and (kind in ("date", "datetime") or _are_periods(column)):
        form, numbers, local = _of_dates(column, labels, used)
    elif found := found or _of_digits(labels, used, like):
        (form, numbers), local = found, found[1]
    elif numbers is None or not np.isfinite(numbers).all():
        form, numbers, local = _of_texts(raw, column, labels, used, notation, like)
    else:
        form = Form("duration" if kind == "time" else "number")
        numbers = local = numbers[used]
    if like and like.zone and form.kind == "date" and not (form.zone and like.zone[:3] == "UTC"):
        form, numbers, local = _in_zone(like.zone, numbers, are_local=form.zone is None)
    return Times(form, numbers[places], local[places], indices, labels)


def _are_periods(column: RawColumn) -> bool:
    import pandas as pd

    return isinstance(column.values[column.indices.max()], pd.Period)


def _of_school_years(
    labels: Labels, used: Integers, like: Form | None
) -> tuple[Form, Floats] | None:
    """Alone, 2001-02 is a month."""
    if like.kind != "two years" if like else len(used) < 2:
        return None
    years = []
    for at in used:
        found = _TWO_YEARS.fullmatch(str(labels.values[at]))
        if not (found and str(int(found[1]) + 1).endswith(found[3])):
            return None
        years.append(float(found[1]))
    assert found
    return Form("two years", (found[2], len(found[3]))), np.array(years)


def _of_digits(labels: Labels, used: Integers, like: Form | None) -> tuple[Form, Floats] | None:
    """Such as 20201231 and 202012 are dates if all of them are, and are enough to show it."""
    import pandas as pd

    if (like and not like.is_dated) or (not like and len(used) < 3):
        return None
    is_number = labels.notation.kind in NUMERAL_KINDS and labels.numbers is not None
    first = str(labels.listed(used[:1])[0])
    if not (_IN_YEAR.fullmatch(first) or (len(first) == 8 and _IN_YEAR.match(first))):
        return None
    texts = [str(label) for label in labels.listed(used)]
    if is_number and all(len(text) == 8 and text.isdecimal() for text in texts):
        dates = pd.to_datetime(texts, format="%Y%m%d", errors="coerce")
        return None if dates.hasnans else (Form("digits"), seconds_of(dates.to_numpy()))
    known: Any = like.parts if like and like.kind == "in year" else None
    if is_number and "." in texts[0]:  # 2020.10 has lost its last digit.
        width = max(known[1] + 5 if known else 0, *map(len, texts))
        texts = [text.ljust(width, "0") for text in texts]
    found = [match for text in texts if (match := _IN_YEAR.fullmatch(text))]
    if len(found) < len(texts) or len({match[2] for match in found}) > 1:
        return None
    years, counts = np.array([[int(match[1]), int(match[3])] for match in found]).T
    width = min(len(match[3]) for match in found)
    per_year = next((x for x in (2, 4, 12, _WEEKS) if counts.max() <= x >= 12 * (width - 1)), 0)
    if known and per_year:
        width, per_year = known[1], known[2] * (counts.max() <= known[2])
    # Within one year, only months are plain. Numbers that end in every digit are just numbers.
    elif not np.ptp(counts) or not (np.ptp(years) or (per_year, width) == (12, 2)):
        return None
    if not (per_year and counts.min()) or (is_number and width == 1 and per_year > 4):
        return None
    firsts = (years - 1970).astype("M8[Y]")
    if per_year == _WEEKS:  # The first is the one with the 4th of January.
        starts = np.busday_offset(firsts.astype("M8[D]") + 3, counts - 1, "backward", "Mon")
    else:
        starts = firsts.astype("M8[M]") + (counts - 1) * (12 // per_year)
    return Form("in year", (found[0][2], width, int(per_year), is_number)), seconds_of(starts)


def _of_dates(column: RawColumn, labels: Labels, used: Integers) -> tuple[Form, Floats, Floats]:
    """Labels have lost the time zone and the length of a period, which the cells still show."""
    import pandas as pd

    written = column.as_written() if column.as_written else column
    cell = written.values[written.indices.max()]
    if isinstance(cell, pd.Period):
        periods = pd.PeriodIndex([pd.Period(str(x), cell.freqstr) for x in labels.listed(used)])
        # A fiscal quarter does not begin when the calendar's quarter of that name does.
        numbers = seconds_of(periods.to_timestamp().to_numpy())
        return Form("period", (cell.freqstr,)), numbers, numbers
    assert labels.numbers is not None
    numbers = labels.numbers[used]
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
    raw: RawTable,
    column: RawColumn,
    labels: Labels,
    used: Integers,
    notation: Notation,
    like: Form | None,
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
        raise _no_order(raw, column, labels, texts)
    numbers = np.array([float(found[2].replace("−", "-")) for found in parts])
    width = min(len(found[2]) for found in parts) if any(x[2][0] == "0" for x in parts) else 1
    return Form("numbered", (parts[0][1], parts[0][3], width)), numbers, numbers


def _no_order(raw: RawTable, column: RawColumn, labels: Labels, texts: list[str]) -> GpubnError:
    """If most cells are times, it names one that is none."""
    why = labels.doubt or f"holds {listing(texts[:4])}"
    odd = [x for x in texts if not (is_quantity(x) or _NUMBERED.fullmatch(x) or _parsed([x], None))]
    if not labels.doubt and 0 < 2 * len(odd) < len(texts):
        place = [str(label) for label in labels.values].index(odd[0])
        row = int((labels.places[column.indices] == place).argmax())
        why = f"holds {odd[0]!r} in {raw.row_name(row)}"
    return GpubnError(
        f"Column {column.name!r} gives no order of time: it {why}. Use numbers, dates, labels such "
        "as 'week 3', or a categorical whose categories are in order."
    )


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
