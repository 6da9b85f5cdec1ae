"""Finding the table in the first rows of a file: its title, its header and its width."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from gpubn._errors import GpubnError
from gpubn._table.column import check_distinct
from gpubn._table.labels import plain
from gpubn._table.numerals import decimal_mark, spelled

Row: TypeAlias = Sequence[str]

SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Layout:
    # One for each cell of a row; empty where the header has no text, or there is no header.
    names: Sequence[str]
    has_header: bool = True
    # How many rows stand above the data.
    start: int = 0
    decimal: str | None = None
    notes: tuple[str, ...] = ()

    def fit(self, row: Row, where: str) -> Row:
        """A row of another length, without its trailing empty cells, or an error."""
        width = len(self.names)
        if extent(row) <= width <= len(row):
            return row[:width]
        raise GpubnError(
            f"Ragged rows: {where} has {len(row)} cell{'s' * (len(row) != 1)}, but the "
            f"{'header' if self.has_header else 'first row'} has {width}. Mend that line, "
            "put cells that hold the separator in double quotes, or name the separator with sep=."
        )


def extent(row: Row) -> int:
    """The length of a row without its trailing empty cells."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def usual_length(rows: Sequence[Row]) -> int:
    """The commonest number of cells; of equally common ones, the last to appear."""
    return Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]


def title_rows(rows: Sequence[Row], has_header: bool) -> int:
    """How many of these rows, none of them empty, stand above the table."""
    length = usual_length(rows)
    if not has_header:
        return next(at for at, row in enumerate(rows) if len(row) > 1 or length == 1)
    width = max(extent(row) for row in rows if len(row) == length)
    first = next(at for at, row in enumerate(rows) if extent(row) == width)
    if first == 0 or not _looks_like_header(rows[first], rows[first + 1 :]):
        return 0
    # A line of several cells may be the header of a ragged table, so it takes more to skip it.
    lone = all(sum(bool(cell.strip()) for cell in row) == 1 for row in rows[:first])
    return first if len(rows) - first > (1 if lone else 3) else 0


def _recurring(row: Row, below: Sequence[Row]) -> list[str]:
    """The cells of `row` that occur again further down their column."""
    return [
        text
        for at, cell in enumerate(row)
        if (text := cell.strip())
        and any(at < len(own) and own[at].strip() == text for own in below)
    ]


def _is_word(text: str) -> bool:
    return spelled(text) is None and spelled(text, ",") is None


def _looks_like_header(row: Row, below: Sequence[Row]) -> bool:
    names = [cell.strip() for cell in row if cell.strip()]
    if names == [str(at) for at in range(len(names))]:
        return True
    distinct = len(set(names)) == len(names)
    return distinct and any(map(_is_word, names)) and not any(map(_is_word, _recurring(row, below)))


def find_layout(sample: Sequence[Row], has_header: bool, source: str) -> Layout:
    places = [at for at, row in enumerate(sample) if extent(row)]
    if not places:
        raise GpubnError(f"{source} is empty. It needs a header and at least one row.")
    rows = [sample[at] for at in places]
    first = title_rows(rows, has_header)
    top, below = rows[first], rows[first + 1 :]
    notes = []
    if first:
        title = " ".join(cell.strip() for cell in rows[0] if cell.strip())
        notes.append(f"Skipped the text above the table, which starts {title[:60]!r}.")
    # Cells past the header's last name count only if the rows have them too.
    width = max(extent(top), min(len(top), usual_length(below or [top])))
    names = [str(plain(cell)) if has_header else "" for cell in top[:width]]
    advice = "If the first row is data, pass header=False (--no-header)."
    check_distinct([name for name in names if name], source, f"Rename them. {advice}")
    if has_header and len(below) >= 10:
        recurring = _recurring(top, below)
        if 2 * len(recurring) >= width and any(map(_is_word, recurring)):
            notes.append(f"The column names occur again as values. {advice}")
    decimal = decimal_mark({cell.strip() for row in below for cell in row})
    return Layout(names, has_header, places[first] + has_header, decimal, tuple(notes))
