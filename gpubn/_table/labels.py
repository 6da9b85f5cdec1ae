"""From a column's raw values to its labels: spaces, gaps, spellings of one number, and order."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from gpubn._arrays import Floats
from gpubn._names import Name
from gpubn._table.column import Column, Origin, Picks, Values, pick_type
from gpubn._table.numerals import read_numbers, spelled, tidy
from gpubn._table.variable import MISSING

Item = TypeVar("Item")

ALWAYS_GAPS = frozenset({"", MISSING})
# "nan" and "#N/A" are how NumPy and spreadsheets write two of the others.
USUAL_GAPS = ALWAYS_GAPS | {"NA", "N/A", "NaN", "?", "nan", "#N/A"}

_DIGITS = re.compile(r"([0-9]{1,18})")
_NEEDLESS_ZEROS = re.compile(r"(-?[0-9]+)\.0+")


def plain(value: object) -> Name:
    """A value as a label: a bool, an int, a float or text without spaces round it."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", str.strip(value))
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating):
        # Through text, so that a float32 0.1 does not become 0.10000000149.
        return "" if value != value else tidy(float(str(value)))
    if isinstance(value, bytes):
        return plain(value.decode(errors="backslashreplace"))
    return "" if value is None else str(value).strip().removesuffix(" 00:00:00")


def natural_key(text: str) -> tuple[list[str | int], str]:
    """Sort key that puts 'x2' before 'x10'."""
    parts = _DIGITS.split(text)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], text


@dataclass(frozen=True)
class Notation:
    """How gaps and numbers are written in a column."""

    na_values: tuple[str, ...] = ()
    keep_default_na: bool = True
    decimal: str | None = None

    @cached_property
    def gap_numbers(self) -> list[float]:
        return [number for text in self.na_values if (number := spelled(text)) is not None]

    def is_own_gap(self, label: Name) -> bool:
        """Whether a label is one of the user's codes; 99 is also 99.0 and 99,0."""
        text = str(label)
        if not self.gap_numbers:
            return text in self.na_values
        number = spelled(text, self.decimal or ("," if "," in text else "."))
        return text in self.na_values or number in self.gap_numbers


@dataclass(frozen=True)
class Labels:
    # Distinct as text, in the order of the states.
    values: Values
    # The number behind each label, if the column is numeric.
    numbers: Floats | None
    # For each raw value, and last for an empty cell: the position of its label, or -1 for a gap.
    places: Picks

    def listed(self, chosen: Iterable[int]) -> list[Name]:
        if isinstance(self.values, list):
            return [self.values[place] for place in chosen]
        return [plain(self.values[place]) for place in chosen]


def find_labels(column: Column, notation: Notation) -> Labels:
    if not isinstance(column.values, list):
        kept = ~np.isin(column.values, notation.gap_numbers) if notation.gap_numbers else None
        values = column.values if kept is None else column.values[kept]
        places = np.full(len(column.values) + 1, -1, pick_type(len(values)))
        places[:-1][slice(None) if kept is None else kept] = np.arange(len(values))
        return Labels(values, values.astype(np.float64, copy=False), places)

    declared = column.origin is Origin.DECLARED
    gaps = USUAL_GAPS if notation.keep_default_na and not declared else ALWAYS_GAPS
    cells = [plain(value) for value in column.values]
    texts = [str(cell) for cell in cells]
    present = {text: cell for text, cell in zip(texts, cells, strict=True) if text not in gaps}
    if notation.na_values:
        present = {text: cell for text, cell in present.items() if not notation.is_own_gap(text)}
    if declared:
        labels, numbers, place_of = list(present.values()), None, _numbered(present)
    else:
        labels, numbers, place_of = _ordered(column, present, notation.decimal)
    return Labels(labels, numbers, np.array([*(place_of.get(text, -1) for text in texts), -1]))


def _ordered(
    column: Column, present: dict[str, Name], decimal: str | None
) -> tuple[list[Name], Floats | None, dict[str, int]]:
    """Labels in order, their numbers, and the position of each text among them."""
    written = [text for text, cell in present.items() if isinstance(cell, str | bool)]
    found = read_numbers(column.name, written, decimal, column.decimal)
    if found is None:
        return _ordered_texts(present)
    number_of = {text: found.get(text, cell) for text, cell in present.items()}
    numbers = sorted(set(number_of.values()))  # type: ignore[type-var]
    place_of = _numbered(numbers)
    labels = list(numbers)
    if column.origin is Origin.FRAME and len(written) == len(present):
        # A frame's text stays text, in its shortest spelling.
        for text in sorted(written, key=lambda text: (len(text), text), reverse=True):
            labels[place_of[number_of[text]]] = text
    places = {text: place_of[number] for text, number in number_of.items()}
    return labels, np.array(numbers, dtype=np.float64), places


def _ordered_texts(present: dict[str, Name]) -> tuple[list[Name], None, dict[str, int]]:
    twins = {
        text: match[1]
        for text in present
        if (match := _NEEDLESS_ZEROS.fullmatch(text)) and match[1] in present
    }
    texts = sorted(present.keys() - twins.keys(), key=natural_key)
    place_of = _numbered(texts)
    place_of |= {text: place_of[twin] for text, twin in twins.items()}
    all_flags = all(isinstance(cell, bool) for cell in present.values())
    return [present[text] if all_flags else text for text in texts], None, place_of


def _numbered(items: Iterable[Item]) -> dict[Item, int]:
    return {item: place for place, item in enumerate(items)}
