"""What looks like a slip in a text column, but may be meant, and so gets only a note."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from gpubn._arrays import Floats
from gpubn._names import Name, listing
from gpubn._table.numerals import spelled

_TOTALS = ("total", "totals", "grand total", "sum")
# A word among numbers is a slip if it is one label of many, or holds one row of many.
_MANY_LABELS, _MANY_ROWS = 20, 20


def doubts(labels: list[Name], rows: Callable[[], Floats]) -> Iterator[str]:
    """Each is worded to follow the column's name. `rows` counts the rows of each label."""
    spellings = defaultdict(list)
    for at, label in enumerate(labels):
        spellings[str(label).casefold()].append(at)
    if len(spellings) < len(labels):
        alike = listing(labels[at] for same in spellings.values() if len(same) > 1 for at in same)
        yield f"has labels that differ only in letter case, kept apart: {alike}"
    for at in (at for word in _TOTALS for at in spellings.get(word, ())):
        if rows()[at] == 1:
            yield f"has one row that says {labels[at]!r}; if it sums up the others, remove it"

    words = [at for at, label in enumerate(labels) if not _looks_numeric(str(label))]
    if 0 < len(words) < len(labels):
        few_labels = len(labels) > _MANY_LABELS and len(words) <= len(labels) // 5
        if few_labels or (rows()[words].sum() == 1 and rows().sum() >= _MANY_ROWS):
            found = listing(labels[at] for at in words)
            yield f"was read as text because of {found}; correct that, or add it to na_values"


def _looks_numeric(text: str) -> bool:
    is_code = text.isascii() and text.isdecimal()
    return is_code or spelled(text) is not None or spelled(text, ",") is not None
