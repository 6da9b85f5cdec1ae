"""From a column's raw values to its labels: their type, their order, and which are missing."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Floats
from gpubn._names import Name
from gpubn._table.raw import Indices, Origin, RawColumn, Values, index_type
from gpubn._table.types.dates import date_kind, seconds_of
from gpubn._table.types.notation import ALWAYS_NA, Notation, may_be_na, plain
from gpubn._table.types.numerals import SHORT_DECIMAL, parse_number, tidy
from gpubn._table.types.quantities import Ambiguous, read_quantities
from gpubn._table.variable import NUMERAL_KINDS

Item = TypeVar("Item")

_DIGITS = re.compile(r"([0-9]{1,18})")
_NEEDLESS_ZEROS = re.compile(r"(-?[0-9]+)\.0")


@dataclass(frozen=True)
class Labels:
    # Distinct as text, in the order of the states.
    values: Values
    # If the column holds quantities, the number behind each label, rising. Any labels past the
    # last number are words that stood among them.
    numbers: Floats | None
    # For each raw value, and last for an empty cell: the position of its label, or -1 if missing.
    places: Indices
    notation: Notation
    # Pairs of spellings that share a label, such as 1.5 and 1.50.
    merged: tuple[tuple[str, str], ...] = ()
    # Why texts that look like quantities were not read as such.
    doubt: str | None = None

    def listed(self, chosen: Iterable[int]) -> list[Name]:
        if isinstance(self.values, list):
            return [self.values[place] for place in chosen]
        return [plain(self.values[place]) for place in chosen]

    @property
    def words(self) -> list[Name]:
        return [] if self.numbers is None else list(self.values[len(self.numbers) :])

    def row_numbers(self, column: RawColumn) -> Floats:
        """Each row's number before any binning, with NaN for a missing value or a word."""
        by_label = np.full(len(self.values) + 1, np.nan)
        if self.numbers is not None:
            by_label[: len(self.numbers)] = self.numbers
        return by_label[self.places][column.indices]


def natural_key(text: str) -> tuple[list[str | int], str]:
    """Sort key that puts 'x2' before 'x10'."""
    parts = _DIGITS.split(text)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], text


def label_order(cells: Sequence[Any]) -> Indices:
    """How to sort a dictionary so that, in a column of mere labels, its indices are the codes."""
    return np.array(sorted(range(len(cells)), key=lambda at: natural_key(str(cells[at]))), np.intp)


def without_needless_zeros(text: str) -> str:
    """12 for 12.0, which is how a whole number comes back from a column of floats."""
    return match[1] if (match := _NEEDLESS_ZEROS.fullmatch(text)) else text


def declared_kind(labels: Iterable[Name]) -> str:
    types = set(map(type, labels))
    return (
        "integer" if types == {int} else "number" if types - {int} == {float} and types else "text"
    )


def find_labels(column: RawColumn, notation: Notation, *, allow_words: bool = False) -> Labels:
    """Type a column. With `allow_words`, a few words do not keep the rest from being quantities."""
    if not isinstance(column.values, list):
        if notation.kind != "text":
            return _of_array(column.values, notation)
        column = replace(column, dictionary=list(column.values))
    if column.origin is Origin.FILE and (labels := _of_plain_numerals(column, notation)):
        return labels
    declared = column.origin is Origin.DECLARED
    missing = ALWAYS_NA if declared else notation.default_na
    cells = [plain(value) for value in column.values]
    texts = [str(cell) for cell in cells]
    present = {text: cell for text, cell in zip(texts, cells, strict=True) if text not in missing}
    if notation.na_values or notation.kind:
        present = {text: cell for text, cell in present.items() if not notation.is_na_value(cell)}
    if declared:
        notation = replace(notation, kind=declared_kind(present.values()), decimal=None)
        return Labels(list(present.values()), None, _places(texts, _numbered(present)), notation)
    # A column of words is the commonest, and needs no attempt at each kind of quantity.
    if notation.kind == "text" or (present and not any(map(_may_be_quantity, present))):
        return _of_texts(texts, present, notation)
    filled = present
    if notation.keep_default_na and any(map(may_be_na, present)):
        filled = {text: cell for text, cell in present.items() if not may_be_na(text)} or present
    n = len(filled)
    max_words = min(n // 5, max(5, n // 50)) if allow_words else 0
    try:
        found = _of_quantities(column, texts, filled, notation, max_words)
    except Ambiguous as error:
        # A column of nothing but numerals is not text, under either decimal mark.
        if all(parse_number(text, mark) is not None for text in filled for mark in ".,"):
            raise
        return replace(_of_texts(texts, present, notation), doubt=error.doubt)
    return found or _of_texts(texts, present, notation)


def _may_be_quantity(text: str) -> bool:
    return not text.isalpha() or text.lower().startswith("inf")


def _of_array(values: NDArray[Any], notation: Notation) -> Labels:
    is_time = values.dtype.kind in "mM"
    kept: Any = slice(None)
    if is_time and notation.na_values:
        kept = np.array([not notation.is_na_value(plain(value)) for value in values], np.bool_)
    elif notation.na_numbers:
        kept = ~np.isin(values, notation.na_numbers)
    places = np.full(len(values) + 1, -1, index_type(len(values)))
    values = values[kept]
    places[:-1][kept] = np.arange(len(values))
    numbers = seconds_of(values) if is_time else values.astype(np.float64, copy=False)
    if is_time:
        kind = "time" if values.dtype.kind == "m" else date_kind(numbers)
    else:
        kind = "integer" if values.dtype.kind != "f" or _are_whole(numbers) else "number"
    return Labels(values, numbers, places, replace(notation, kind=kind))


def _of_plain_numerals(column: RawColumn, notation: Notation) -> Labels | None:
    """A short cut for the commonest column of a file: numerals such as -1.5, each spelled once."""
    is_open = notation.kind in (None, *NUMERAL_KINDS) and not notation.na_values
    if not is_open or "," in (notation.decimal, column.decimal):
        return None
    missing = notation.default_na
    filled = [at for at, cell in enumerate(column.values) if cell not in missing]
    texts = [column.values[at] for at in filled]
    if set(map(type, texts)) != {str} or not all(map(SHORT_DECIMAL.fullmatch, texts)):
        return None
    numbers = np.array(list(map(float, texts)))
    order = numbers.argsort()
    numbers = numbers[order]
    if (numbers[1:] == numbers[:-1]).any():
        return None
    places = np.full(len(column.values) + 1, -1)
    places[np.array(filled)[order]] = np.arange(len(order))
    has_mark = notation.decimal or column.decimal or "." in "".join(texts)
    kind = "integer" if _are_whole(numbers) else "number"
    notation = replace(notation, kind=kind, decimal="." if has_mark else None)
    return Labels(list(map(tidy, numbers.tolist())), numbers, places, notation)


def _are_whole(numbers: Floats) -> bool:
    return bool((numbers == np.rint(numbers)).all())


def _of_quantities(
    column: RawColumn,
    texts: list[str],
    present: dict[str, Name],
    notation: Notation,
    max_words: int,
) -> Labels | None:
    written = [text for text, cell in present.items() if isinstance(cell, str | bool)]
    all_written = len(written) == len(present)
    given = notation if all_written else replace(notation, kind="number")
    found = read_quantities(
        column.name, written, given, Notation(decimal=column.decimal), max_words
    )
    if found is None:
        return None
    words = sorted(set(written) - found.numbers.keys(), key=natural_key)
    number_of: dict[str, Any] = present | found.numbers
    for word in words:
        del number_of[word]
    numbers = sorted(set(number_of.values()))
    place_of = _numbered(numbers)
    spelling: dict[int, str] = {}
    merged = []
    # Sorted only if a number has several spellings: the shortest stands for the others.
    for text in number_of if len(numbers) == len(number_of) else sorted(number_of, key=_by_length):
        if (first := spelling.setdefault(place_of[number_of[text]], text)) != text:
            merged.append((first, text))
    floats, notation = np.array(numbers, dtype=np.float64), found.notation
    labels = numbers
    if notation.kind in NUMERAL_KINDS:
        notation = replace(notation, kind="integer" if _are_whole(floats) else "number")
    # A frame's text stays text, and so does anything that is more than a numeral.
    if notation.kind not in NUMERAL_KINDS or (column.origin is Origin.FRAME and all_written):
        labels = [spelling[place] for place in range(len(numbers))]
    places = {text: place_of[number] for text, number in number_of.items()}
    places |= {word: place for place, word in enumerate(words, len(numbers))}
    return Labels([*labels, *words], floats, _places(texts, places), notation, tuple(merged))


def _by_length(text: str) -> tuple[int, str]:
    return len(text), text


def _of_texts(texts: list[str], present: dict[str, Name], notation: Notation) -> Labels:
    distinct = sorted(present, key=natural_key)
    all_flags = all(isinstance(cell, bool) for cell in present.values())
    return Labels(
        [present[text] if all_flags else text for text in distinct],
        None,
        _places(texts, _numbered(distinct)),
        replace(notation, kind="text", decimal=None, day_first=None),
    )


def _places(texts: list[str], place_of: dict[str, int]) -> Indices:
    return np.array([*(place_of.get(text, -1) for text in texts), -1])


def _numbered(items: Iterable[Item]) -> dict[Item, int]:
    return {item: place for place, item in enumerate(items)}
