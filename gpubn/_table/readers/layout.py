"""Finding the table in the first rows of a file: its title, its header and its width.

A row of names is told from a row of data by how its cells fit the columns below it (`_Body`).
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise, takewhile, zip_longest
from typing import TypeAlias

from gpubn._errors import GpubnError
from gpubn._notes import Level, Note
from gpubn._table.file_options import Request
from gpubn._table.raw import check_distinct
from gpubn._table.types.notation import DEFAULT_NA, may_be_na, plain
from gpubn._table.types.numerals import decimal_mark, parse_number
from gpubn._table.types.quantities import is_quantity

Row: TypeAlias = Sequence[str]

SAMPLE_ROWS = 100
# So many columns are evidence enough, however wide the table is.
_MAX_COLUMNS = 40
# The first rows may be further headers, so they do not show what data looks like.
_MAX_HEADER_ROWS = 3
# A column has few labels if each stands in this many rows on average.
_ROWS_PER_LABEL = 4
_MIN_ROWS = 10
_NO_HEADER = "If the first row is data, pass header=False."
# A Qualtrics export has two rows below its header: the questions, and then cells like this.
_QUALTRICS = '{"ImportId"'


@dataclass(frozen=True)
class Layout:
    # One for each cell of a row; empty where the header has no text, or there is no header.
    names: Sequence[str]
    has_header: bool = True
    # How many rows stand above the data.
    start: int = 0
    decimal: str | None = None
    notes: tuple[Note, ...] = ()
    # Whether a later row that equals the header is sure to be a copy of it, and no data.
    header_is_certain: bool = False


def skipped_note(text: str) -> Note:
    """It names rows by their numbers and quotes no cell, since notes are saved with models."""
    return Note(text, "skipped_rows", Level.DOUBT)


def header_note(text: str) -> Note:
    return Note(text, "header", Level.DOUBT)


def extent(row: Row) -> int:
    """The length of a row without its trailing empty cells."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def usual_length(rows: Sequence[Row]) -> int:
    """The commonest number of cells; of equally common ones, the last to appear."""
    return Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]


def find_layout(sample: Sequence[Row], request: Request) -> Layout:
    reading, source = request.reading, request.source
    places = [at for at, row in enumerate(sample) if extent(row)]
    if not places:
        skipping = " after skip_rows and comment" * bool(reading.skip_rows or reading.comment)
        raise GpubnError(f"{source} is empty{skipping}. It needs a header and at least one row.")
    rows = [sample[at] for at in places]
    # A table without a header comes back from gpubn sample with the header 0,1,2.
    has_header = reading.header or (
        request.inherited and len(rows[0]) > 2 and _is_numbered(rows[0])
    )
    first = 0 if isinstance(reading.skip_rows, int) else _first_row(rows, places, has_header)
    top, below = rows[first], rows[first + 1 :]
    notes = []
    if first:
        text = f"Skipped the text above row {places[first] + 1} of the file."
        notes.append(skipped_note(f"{text} To say where the table starts, pass skip_rows=."))
    # Cells past the header's last name count only if the rows have them too.
    width = max(extent(top), min(len(top), usual_length(below or [top])))
    names = [str(plain(cell)) if has_header else "" for cell in top[:width]]
    wanted = [name for name in names if name and request.wanted(name)]
    check_distinct(wanted, source, f"Rename them, or leave them out with drop=. {_NO_HEADER}")

    body, n_further, is_certain = _Body(top, below), 0, False
    if not has_header:
        if body.cannot_be_data(top):
            text = "The first row looks like column names. If it is, leave out header=False."
            notes.append(header_note(text))
    elif body.holds_data(top):
        notes.append(header_note(f"The column names look like the values below them. {_NO_HEADER}"))
    else:
        fits = body.fits(top)
        is_no_data = not fits[_Fit.RECURS] or fits[_Fit.WORD] > 0
        is_certain = width > 1 and is_no_data and not all(map(_is_numeral, names))
        n_further = 0 if reading.skip_rows is not None else _further_headers(names, below, body)
        notes += _about_further_headers(below, places[first + 1 :], n_further, body)
    decimal = decimal_mark(set(map(str.strip, set().union(*below[n_further:]))))
    start = places[first + n_further] + has_header
    return Layout(names, has_header, start, decimal, tuple(notes), is_certain)


def _first_row(rows: Sequence[Row], places: Sequence[int], has_header: bool) -> int:
    """The position of the header or, if there is none, of the first row of data."""
    first = _comment_rows(rows, has_header) or _set_apart(rows, places, has_header)
    first += title_rows(rows[first:], has_header)
    while (
        has_header and first + 2 < len(rows) and _is_better_header(rows[first + 1 :], rows[first])
    ):
        first += 1
    return first


def _set_apart(rows: Sequence[Row], places: Sequence[int], has_header: bool) -> int:
    """How many rows make a title that an empty row separates from the table."""
    end = next((at for at in range(1, len(rows)) if places[at] > places[at - 1] + 1), len(rows))
    if end + 2 > len(rows) or places[end + 1] > places[end] + 1:
        return 0  # No empty row, or one after every row.
    n_filled = [sum(bool(cell.strip()) for cell in row) for row in rows[: end + 1]]
    if max(n_filled[:-1]) == 1 < n_filled[-1]:
        return end
    if not has_header or end > 1 or n_filled[1] < len(rows[1]):
        return 0
    body = _Body(rows[1], rows[2:])
    return int(body.fits(rows[1])[_Fit.WORD] > 0 and body.holds_names(rows[1]))


def _comment_rows(rows: Sequence[Row], has_header: bool) -> int:
    marked = list(takewhile(lambda row: row[0].startswith(("#", "// ")), rows))
    if len(marked) in (0, len(rows)):
        return 0
    length, after = usual_length(rows[len(marked) :]), rows[len(marked) :]
    # A name such as #id starts with the mark too, and so does the header that NumPy writes.
    count = len(
        list(takewhile(lambda row: len(row) != length or row[0][1:2] in ("#", "/", " "), marked))
    )
    if has_header and count == len(marked) and extent(marked[-1]) == length > 1:
        return count - (not _Body(after[0], after[1:]).holds_names(after[0]))
    return count


def title_rows(rows: Sequence[Row], has_header: bool) -> int:
    """How many of these rows, none of them empty, are too short or long to be part of the table."""
    length = usual_length(rows)
    if not has_header:
        return next(at for at, row in enumerate(rows) if len(row) > 1 or length == 1)
    width = max(extent(row) for row in rows if len(row) == length)
    first = next(at for at, row in enumerate(rows) if extent(row) == width)
    if first == 0:
        return 0
    if (header := _header_of_fewer_columns(rows, first)) is not None:
        return header
    if not _could_be_header(rows[first], rows[first + 1 :]):
        return 0
    # A line of several cells may be the header of a ragged table, so it takes more to skip it.
    lone = all(sum(bool(cell.strip()) for cell in row) == 1 for row in rows[:first])
    return first if len(rows) - first > (1 if lone else 3) else 0


def _header_of_fewer_columns(rows: Sequence[Row], widest: int) -> int | None:
    """The widest row may be data, with a remark in a column that has no name."""
    filled = usual_length([row[: extent(row)] for row in rows])
    body = _Body(rows[widest], rows[widest + 1 :])
    if filled >= extent(rows[widest]) or filled < 2 or body.holds_names(rows[widest]):
        return None
    for at, row in enumerate(rows[:widest]):
        if extent(row) >= filled and all(map(str.strip, row[1:filled])) and body.holds_names(row):
            return at
    return None


def _is_numbered(row: Row) -> bool:
    names = [cell.strip() for cell in row if cell.strip()]
    return names == [str(at) for at in range(len(names))]


def _could_be_header(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row's words are new to their columns. A few may recur, as "ill" in `ill` does."""
    cells = {at: text for at, cell in enumerate(row) if (text := cell.strip())}
    words = {at: text for at, text in cells.items() if not _is_numeral(text)}
    others = [other for other in below if other != row or 4 * below.count(row) > len(below)]
    n_new = sum(
        not any(at < len(other) and other[at].strip() == text for other in others)
        for at, text in words.items()
    )
    return _is_numbered(row) or (n_new > 0 and (n_new == len(words) or 2 * n_new >= len(cells)))


def _is_complete(row: Row, width: int) -> bool:
    """Whether the row gives each column a word of its own. An index column needs none."""
    names = [cell.strip() for cell in row[:width]]
    return len(set(names)) == width and all(names[1:]) and not any(map(_is_numeral, names))


def _is_better_header(rows: Sequence[Row], above: Row) -> bool:
    """Whether `above` is a title with separators in it, or names groups of columns."""
    width = max(extent(above), extent(rows[0]))
    if _is_complete(above, width) or not _is_complete(rows[0], width) or _is_numbered(above):
        return False
    is_qualtrics = any(row[0].startswith(_QUALTRICS) for row in rows[:2])
    return not is_qualtrics and _Body(rows[0], rows[1:]).holds_names(rows[0])


def _further_headers(names: Sequence[str], below: Sequence[Row], body: "_Body") -> int:
    """How many rows under the header hold questions or units."""
    for count, row in enumerate(below[:2], 1):
        if row[0].startswith(_QUALTRICS):
            return count
    if below and body.holds_captions(below[0], names):
        return 1
    is_text = [body.cannot_be_data(row) or _is_rule(row) for row in below[:3]]
    return len(list(takewhile(bool, is_text)))


def _is_rule(row: Row) -> bool:
    """Markdown and database shells draw a line under the header."""
    return all(re.fullmatch(r":?-{3,}:?|", cell.strip()) for cell in row) and len(row) > 1


def _about_further_headers(
    below: Sequence[Row], places: Sequence[int], n_skipped: int, body: "_Body"
) -> Iterator[Note]:
    if n_skipped:
        yield skipped_note(
            f"Skipped {n_skipped} row{'s' * (n_skipped > 1)} of text below the header. If row "
            f"{places[0] + 1} of the file names the columns, pass skip_rows={places[0]}; "
            "if it is data, skip_rows=[]."
        )
    elif below and body.holds_names(below[0]):
        yield header_note(
            f"Row {places[0] + 1} of the file is unlike those below it. If it is the "
            f"header, pass skip_rows={places[0]}; to leave it out, skip_rows=[{places[0]}]."
        )
    elif below and body.holds_arities(below[0]):
        yield header_note(
            f"Row {places[0] + 1} of the file may give each column's number of states, as "
            f"GOBNILP's files do. To leave it out, pass skip_rows=[{places[0]}]."
        )


class _Fit(Enum):
    """How a cell compares with its column."""

    RECURS = auto()
    QUANTITY = auto()  # One more among varied quantities.
    NEW_QUANTITY = auto()  # None of the column's few quantities.
    NEW_LABEL = auto()  # None of the column's few labels.
    WORD = auto()  # A word among quantities.
    UNCLEAR = auto()


def _is_numeral(text: str) -> bool:
    return parse_number(text) is not None or parse_number(text, ",") is not None


def _is_filled(text: str) -> bool:
    return text not in DEFAULT_NA and not may_be_na(text)


class _Column:
    """The filled cells of one column of the sample."""

    def __init__(self, cells: Row) -> None:
        counts = Counter(map(str.strip, cells))
        self.counts = {text: count for text, count in counts.items() if _is_filled(text)}
        self._size = sum(self.counts.values())

    @cached_property
    def _is_like(self) -> Callable[[str], bool] | None:
        """The test for the kind of quantity that nine cells in ten are, if there is one."""
        for is_like in (_is_numeral, is_quantity):
            n_like = sum(count for text, count in self.counts.items() if is_like(text))
            if 10 * n_like >= 9 * self._size > 0:
                return is_like
        return None

    def fit(self, text: str) -> _Fit:
        if text in self.counts:
            return _Fit.RECURS
        few = self._size >= max(_MIN_ROWS, _ROWS_PER_LABEL * len(self.counts))
        if self._is_like is None:
            return _Fit.NEW_LABEL if few else _Fit.UNCLEAR
        if self._is_like(text):
            return _Fit.NEW_QUANTITY if few else _Fit.QUANTITY
        return _Fit.UNCLEAR if text[0] in "<>≤≥" or text.isdecimal() else _Fit.WORD


class _Body:
    """The rows below a row that may be a header."""

    def __init__(self, top: Row, below: Sequence[Row]) -> None:
        rows = below[min(_MAX_HEADER_ROWS, len(below) // 3) :]
        names = [cell.strip() for cell in top[:_MAX_COLUMNS]]
        others = [row for row in rows if [cell.strip() for cell in row[:_MAX_COLUMNS]] != names]
        # A few copies of the top row are headers of files that were joined.
        self._rows = others if 4 * len(others) >= 3 * len(rows) else rows
        columns = zip_longest(*(row[:_MAX_COLUMNS] for row in self._rows), fillvalue="")
        self._columns = [_Column(cells) for cells in columns]

    def fits(self, row: Row) -> Counter[_Fit]:
        pairs = zip(map(str.strip, row), self._columns, strict=False)
        return Counter(column.fit(text) for text, column in pairs if _is_filled(text))

    def holds_names(self, row: Row) -> bool:
        """Whether enough cells of the row are unlike their columns, and hardly any is like it."""
        fits = self.fits(row)
        if (
            fits[_Fit.RECURS] > fits[_Fit.WORD] / 2
            or fits[_Fit.QUANTITY]
            or fits[_Fit.NEW_QUANTITY]
        ):
            return False
        unlike = fits[_Fit.WORD] + fits[_Fit.NEW_LABEL]
        return self.cannot_be_data(row) or (unlike >= 2 and 2 * unlike >= len(self._columns))

    def cannot_be_data(self, row: Row) -> bool:
        """Whether the row has words in all columns of quantities, and nothing that recurs."""
        fits = self.fits(row)
        if fits[_Fit.RECURS] or fits[_Fit.QUANTITY] or fits[_Fit.NEW_QUANTITY]:
            return False
        alone = fits[_Fit.WORD] == 1 and not fits[_Fit.UNCLEAR] and len(self._columns) > 1
        return len(self._rows) >= 3 and (fits[_Fit.WORD] >= 2 or alone)

    def holds_captions(self, row: Row, names: Sequence[str]) -> bool:
        """Whether the row is the second half of a survey's header.

        It names the columns over which a question extends, or gives several the same caption.
        """
        cells, fits = [cell.strip() for cell in row], self.fits(row)
        words = list(filter(None, cells))
        if not fits[_Fit.NEW_LABEL] + fits[_Fit.WORD] or any(map(is_quantity, words)):
            return False
        if len(set(words)) < len(words) and self.holds_names(row):
            return True
        # A box that was ticked holds its own caption.
        is_caption = [
            bool(cell)
            and (list(column.counts) == [cell] or column.fit(cell) in (_Fit.NEW_LABEL, _Fit.WORD))
            for name, cell, column in zip(names[1:], cells[1:], self._columns[1:], strict=False)
            if not name and column.counts
        ]
        return bool(is_caption) and all(is_caption)

    def holds_arities(self, row: Row) -> bool:
        """Whether every cell is a count that exceeds its column's codes, which run from 0."""
        pairs = list(zip(map(str.strip, row), (x.counts for x in self._columns), strict=False))
        if len(pairs) < 2 or len(self._rows) < _MIN_ROWS:
            return False
        return all(
            "0" in column
            and all(text.isdecimal() and len(text) < 4 for text in (count, *column))
            and int(count) > max(map(int, column))
            and int(count) > 1
            for count, column in pairs
        )

    def holds_data(self, row: Row) -> bool:
        """Whether the row is like those below it, and its numbers do not number the columns."""
        fits = self.fits(row)
        if fits[_Fit.WORD]:
            return False
        alike = fits[_Fit.QUANTITY] + fits[_Fit.RECURS] * (len(self._rows) >= _MIN_ROWS / 2)
        numerals = [number for cell in row if (number := parse_number(cell.strip())) is not None]
        if _count_up(numerals):
            words = [cell if not _is_numeral(cell.strip()) else "" for cell in row]
            if not self.fits(words)[_Fit.RECURS]:
                return False
        unlike = fits[_Fit.NEW_LABEL] + fits[_Fit.NEW_QUANTITY]
        # A column of names or identifiers shows nothing either way, and must not outvote the rest.
        is_measured = any("." in cell and _is_numeral(cell.strip()) for cell in row)
        n_telling = len(self._columns) - is_measured * fits[_Fit.UNCLEAR]
        return 2 * alike >= n_telling and alike > unlike


def _count_up(numbers: Sequence[float]) -> bool:
    """As names such as 2019, 2020 or wavelengths do."""
    steps = [high - low for low, high in pairwise(numbers)]
    if not steps or min(steps) <= 0:
        return False
    return steps == [1] or len(steps) >= 5 or (len(steps) > 1 and len(set(steps)) == 1)
