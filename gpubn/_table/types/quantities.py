"""Reading a column's texts as one kind of quantity: numbers, percentages, money, dates or times."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from gpubn._errors import GpubnError
from gpubn._names import Name
from gpubn._table.types.dates import date_kind, read_date, read_time, time_label
from gpubn._table.types.notation import Notation
from gpubn._table.types.numerals import Number, parse_number, tidy
from gpubn._table.variable import AMOUNT_KINDS, NUMERAL_KINDS, TIME_KINDS

Convention = TypeVar("Convention", str, bool)
Numbers = dict[str, Number]

_CURRENCY_CODES = (
    "AED ARS AUD BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR JPY KES KRW MXN "
    "MYR NGN NOK NZD PHP PKR PLN RMB RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR"
)
_CURRENCY_WORDS = r"Rs\.?|Rp|RM|kr\.?|Fr\.|Ft|zł|Kč|lei|руб\.?|元|円|원"
_UNIT = rf"%|[A-Z]{{0,2}}[$€£¥￥₹₩₽₺₪₫₱₦₴฿]|{_CURRENCY_CODES.replace(' ', '|')}|{_CURRENCY_WORDS}"
# Accountants write a dash for nothing.
_DIGITS = r"[-−+]?[\d.,][\d.,'’\s]*?|-"
_AMOUNT = re.compile(
    rf"(?P<sign>[-−+]?)(?P<before>{_UNIT})?\s{{0,20}}(?P<digits>{_DIGITS})\s{{0,20}}(?P<after>{_UNIT})?"
)
_BRACKETED = re.compile(r"([^\d()]*)\(([^()]*)\)([^\d()]*)")
# Where these are used, $3.459 is a little over three dollars.
_POINT_CURRENCIES = ("$", "US$", "£", "USD", "GBP")


class Ambiguous(GpubnError):
    """The texts are quantities under either of two conventions, with different values."""

    def __init__(self, name: Name, text: str, question: str) -> None:
        super().__init__(f"In column {name!r}, {text!r} {question}.")
        # For a note, which quotes no cell of a column that may be left out.
        self.doubt = f"was read as text, since its cells {question}"


class Quantities(NamedTuple):
    # The texts that are left out are words.
    numbers: Numbers
    notation: Notation


def read_quantities(
    name: Name, texts: Collection[str], given: Notation, likely: Notation, max_words: int = 0
) -> Quantities | None:
    """The first kind of quantity that all the texts are, but for at most `max_words`.

    A kind, decimal mark or order of dates in `given` is binding. One in `likely` settles only what
    the texts leave open.
    """
    readers = {
        NUMERAL_KINDS: _numerals,
        AMOUNT_KINDS: _amounts,
        ("date", "datetime"): _dates,
        ("time",): _times,
    }
    for kinds, read in readers.items():
        if given.kind in (None, *kinds) and (found := read(name, texts, given, likely, max_words)):
            return found
    return None


def is_quantity(text: str) -> bool:
    if parse_number(text) is not None or parse_number(text, ",") is not None or _split_amount(text):
        return True
    return any(read_date(text, first) is not None for first in (True, False)) or (
        read_time(text) is not None
    )


def quantity_label(number: float, notation: Notation) -> str:
    """A number as the column writes it, but with no space or comma."""
    if notation.kind in TIME_KINDS:
        return time_label(number, notation.kind)
    if notation.kind == "percent":
        return f"{tidy(number)}%"
    unit = notation.currency or ""
    return f"{tidy(number)}{unit}" if unit.isalpha() else f"{unit}{tidy(number)}"


def _read_most(
    read: Callable[[str], Number | None], texts: Collection[str], max_words: int
) -> Numbers | None:
    numbers = {}
    for n_seen, text in enumerate(texts, 1):
        if (number := read(text)) is not None:
            numbers[text] = number
        elif n_seen - len(numbers) > max_words:
            return None
    return numbers


def _fullest(
    readers: Mapping[Convention, Callable[[str], Number | None]],
    texts: Collection[str],
    max_words: int,
) -> dict[Convention, Numbers]:
    """The conventions under which the most texts are quantities, each with its reading."""
    readings: dict[Convention, Numbers] = {}
    for convention, read in readers.items():
        if (numbers := _read_most(read, texts, max_words)) is not None:
            if len(texts) - len(numbers) < max_words:
                readings, max_words = {}, len(texts) - len(numbers)
            readings[convention] = numbers
    return readings


def _first_difference(one: Numbers, other: Numbers) -> str | None:
    return min((text for text in one if one[text] != other.get(text)), default=None)


def _numerals(
    name: Name, texts: Collection[str], given: Notation, likely: Notation, max_words: int
) -> Quantities | None:
    may_be_comma = likely.decimal == "," or any("," in text for text in texts)
    marks = given.decimal or (".," if may_be_comma else ".")
    readings = _fullest(
        {mark: partial(parse_number, decimal=mark) for mark in marks}, texts, max_words
    )
    if not readings:
        return None
    mark = likely.decimal if likely.decimal in readings else next(iter(readings))
    numbers = readings[mark]
    if len(readings) == 2 and likely.decimal is None:
        with_comma = [text for text in numbers if "," in text]
        if (text := min(with_comma, default=None)) is not None:
            advice = "Say which mark is the decimal one: decimal='.' or decimal=','"
            raise Ambiguous(name, text, f"can have a comma for thousands or for decimals. {advice}")
    shown = given.decimal or likely.decimal or any("." in text or "," in text for text in numbers)
    kind = "integer" if all(isinstance(number, int) for number in numbers.values()) else "number"
    return Quantities(numbers, replace(given, kind=kind, decimal=mark if shown else None))


def _split_amount(text: str) -> tuple[str, str] | None:
    """The unit and the signed numeral of a percentage or a sum of money."""
    match = _match_amount(text)
    if match is None or bool(match["before"]) == bool(match["after"]):
        return None
    numeral = "0" if match["digits"] == "-" else match["sign"] + match["digits"]
    return match["before"] or match["after"], numeral


def _match_amount(text: str) -> re.Match[str] | None:
    """Accountants write ($5) or $(5) for -$5."""
    if bracketed := _BRACKETED.fullmatch(text):
        text = "-" + "".join(bracketed.groups())
    return _AMOUNT.fullmatch(text)


def _amounts(
    name: Name, texts: Collection[str], given: Notation, likely: Notation, max_words: int
) -> Quantities | None:
    if given.kind is None and _read_most(_is_amount_or_numeral, texts, max_words) is None:
        return None
    parts = {text: split for text in texts if (split := _split_amount(text))}
    units = Counter(unit for unit, _ in parts.values())
    if given.kind is None and len(units) != 1:
        return None
    unit = next(iter(units)) if given.kind is None else given.currency or "%"
    # A bare 0.25 beside 25% may mean the same or a hundredth of it.
    bare = texts if given.kind or unit != "%" else {"0"}.intersection(texts)
    numeral_of = {text: text for text in bare if text not in parts}
    numeral_of |= {text: numeral for text, (own, numeral) in parts.items() if own == unit}
    numerals = set(numeral_of.values())
    likely = replace(likely, decimal=likely.decimal or _usual_mark(unit, numerals))
    found = _numerals(name, numerals, given, likely, max_words)
    if found is None:
        return None
    numbers = {text: found.numbers[own] for text, own in numeral_of.items() if own in found.numbers}
    kind, currency = ("percent", None) if unit == "%" else ("money", unit)
    notation = replace(found.notation, kind=kind, currency=currency)
    return Quantities(numbers, notation) if len(texts) - len(numbers) <= max_words else None


def _is_amount_or_numeral(text: str) -> int | None:
    return 0 if _match_amount(text) else None


def _usual_mark(unit: str, numerals: Collection[str]) -> str:
    """Three digits after a mark are thousands in a sum of money, and decimals in a percentage."""
    has_comma = any("," in numeral for numeral in numerals)
    if unit == "%":
        return "," if has_comma else "."
    has_point = any("." in numeral for numeral in numerals)
    return "," if has_point and not has_comma and unit not in _POINT_CURRENCIES else "."


def _dates(
    name: Name, texts: Collection[str], given: Notation, likely: Notation, max_words: int
) -> Quantities | None:
    orders = (True, False) if given.day_first is None else (given.day_first,)
    readers = {first: partial(read_date, day_first=first) for first in orders}
    readings = _fullest(readers, texts, max_words)
    if not readings:
        return None
    if given.kind is None and _may_be_days(texts):
        question = "can end in a year or in a day. Write years with four digits"
        raise Ambiguous(name, min(texts), question)
    day_first = next(iter(readings)) if len(readings) == 1 else likely.day_first
    if day_first is None and (text := _first_difference(readings[True], readings[False])):
        advice = "Say which with day_first=True or day_first=False"
        raise Ambiguous(name, text, f"can start with the day or with the month. {advice}")
    numbers = readings[bool(day_first)]
    kind = date_kind(np.array(list(numbers.values())))
    return Quantities(numbers, replace(given, kind=kind, decimal=None, day_first=day_first))


def _may_be_days(texts: Collection[str]) -> bool:
    """Whether texts such as Jan-21, which is how Excel writes a month, run like days instead."""
    if not all(re.fullmatch(r"[A-Za-z]{3}-(0[1-9]|[12]\d|3[01])", text) for text in texts):
        return False
    return len({text[4:] for text in texts}) > len({text[:3] for text in texts})


def _times(
    name: Name, texts: Collection[str], given: Notation, likely: Notation, max_words: int
) -> Quantities | None:
    numbers = _read_most(read_time, texts, max_words)
    if numbers is None:
        return None
    short = [text for text in numbers if re.fullmatch(r"(2[5-9]|[3-5]\d):\d\d", text)]
    if short and any(text.count(":") == 2 for text in numbers):
        question = "can be hours and minutes, or minutes and seconds. Write times as H:MM:SS"
        raise Ambiguous(name, min(short), question)
    return Quantities(numbers, replace(given, kind="time", decimal=None))
