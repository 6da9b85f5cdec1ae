"""What looks like a slip in a column, but may be meant, and so gets only a note."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from gpubn._arrays import Floats
from gpubn._names import Name, listing
from gpubn._notes import Level, Note
from gpubn._table.raw import Origin
from gpubn._table.types.identifiers import looks_like_identifier
from gpubn._table.types.infer import FEW_VALUES, TypedColumn
from gpubn._table.types.notation import may_be_na
from gpubn._table.types.quantities import is_quantity
from gpubn._table.variable import NUMERAL_KINDS

# A note's kind, and its words after the column's name.
_Findings: TypeAlias = Iterator[tuple[str, str]]

# Letters before a number, or one capital after it, make a code.
_WITH_UNIT = re.compile(
    r"(?P<before>[^\w\s#.+-]*=?\"?) ?[-+]?\d[\d.,]*(?![A-Z]$) ?(?P<after>[^\d.,]{0,10})"
)
_ENOUGH_LABELS = 200
# A label that only one row holds is out of place if the others have so many.
_MANY_ROWS = 20
_FOOTER_ROWS = 2
_NINES = frozenset(10.0**digits - 1 for digits in range(2, 10))
_ADVICE = "if that marks a missing value, add it to na_values"


def column_notes(typed: TypedColumn) -> list[Note]:
    """The doubts about a column that stays. Those of the kind "identifier" ask if it should."""
    name = typed.column.name
    return [
        Note(f"Column {name!r} {text}.", kind, Level.DOUBT, [name])
        for kind, text in _findings(typed)
    ]


def has_doubtful_ends(rows: Floats, least: float, greatest: float) -> bool:
    """Whether a column of floats may hold a code for a missing value, or a total."""
    if abs(least) in _NINES | {9} or abs(greatest) in _NINES:
        return True
    return bool(rows[-1] == greatest and np.isclose(np.nansum(rows), 2 * greatest, 1e-5, 0))


def _findings(typed: TypedColumn) -> _Findings:
    if typed.column.origin is not Origin.DECLARED:
        yield from _about_texts(typed) if typed.numbers is None else _about_numbers(typed)
    if looks_like_identifier(typed):
        advice = "leave it out with drop=, or name it in columns= if it is meant"
        yield "identifier", f"looks like an identifier, but is used as a variable; {advice}"


def _about_numbers(typed: TypedColumn) -> _Findings:
    labels, numbers = typed.labels, typed.numbers
    assert numbers is not None
    if labels.merged and not typed.is_measurement:
        pairs = ", ".join(f"{one!r} and {two!r}" for one, two in labels.merged[:3])
        advice = "if they differ, name it in as_text"
        yield "merged_spellings", f"has {pairs}, which were read as the same number; {advice}"
    if words := typed.listed(len(numbers)):
        text = f"has {listing(words)} among its numbers, kept beside the bins"
        yield "words_among_numbers", f"{text}; {_ADVICE}"
    elif labels.notation.kind in NUMERAL_KINDS and (code := _far_nines(numbers)):
        yield "missing_code", f"has {code}, far from its other numbers; {_ADVICE}"
    elif len(numbers) > FEW_VALUES and typed.bins is not None and not typed.is_measurement:
        text = f"has {len(numbers)} whole numbers without a break, which were taken for codes"
        yield "codes", f"{text}; if it is a measurement, name it in bins= or continuous="
    if _ends_in_its_sum(typed, numbers):
        yield "last_row", "ends in the sum of its other rows; if that row is a total, remove it"


def _far_nines(numbers: Floats) -> int | None:
    """A number such as 999 that lies further from the others than five times their range.

    For -9 or -99 it is enough that no other number is negative.
    """
    if len(numbers) < 3:
        return None
    if -float(numbers[0]) in _NINES | {9} and numbers[1] >= 0:
        return int(numbers[0])
    for end, nearest, farthest in ((0, 1, -1), (-1, -2, 0)):
        code, rest = float(numbers[end]), (float(numbers[nearest]), float(numbers[farthest]))
        if abs(code) in _NINES and abs(code - rest[0]) > 5 * abs(rest[0] - rest[1]):
            return int(code)
    return None


def _ends_in_its_sum(typed: TypedColumn, numbers: Floats) -> bool:
    if len(numbers) < 5 or not np.isfinite(numbers[[0, -1]]).all() or numbers[0] < 0:
        return False
    if typed.labels.places[typed.column.indices[-1]] != typed.seen[len(numbers) - 1]:
        return False
    return bool(np.isclose(numbers @ typed.rows[: len(numbers)], 2 * numbers[-1], 1e-6, 0))


def _about_texts(typed: TypedColumn) -> _Findings:
    labels = typed.listed()
    if typed.labels.doubt and len(labels) > FEW_VALUES:
        yield "ambiguous", typed.labels.doubt
    spellings = defaultdict(list)
    for label in labels:
        spellings[unicodedata.normalize("NFKC", str(label)).casefold().rstrip(".")].append(label)
    if len(spellings) < len(labels):
        alike = listing(label for same in spellings.values() if len(same) > 1 for label in same)
        text = "has labels that differ only in letter case, width or a last point"
        yield "similar_labels", f"{text}, kept apart: {alike}"
    if typed.column.origin is Origin.FILE and (remarks := _comments(labels)):
        advice = "if such lines are comments, pass comment='#'"
        yield "comments", f"has {listing(remarks[:3])}; {advice}"

    words = [at for at, label in enumerate(labels) if not _looks_numeric(label)]
    marks = [label for label in labels if may_be_na(str(label))]
    if 0 < len(words) < len(labels) and _are_slips(typed, words):
        text = f"was read as text because of {listing(labels[at] for at in words)}"
        yield "words_among_numbers", f"{text}; correct that, or add it to na_values"
    elif len(labels) > FEW_VALUES and (example := _number_with_unit(labels)):
        text = f"was read as text because of cells such as {example!r}"
        yield "units", f"{text}; for a measurement, use plain numbers"
    elif marks and "**" not in labels:  # Those would be a rating in stars.
        yield "missing_code", f"has {listing(marks)} as a state; {_ADVICE}"
    elif (last := _lone_last_label(typed)) is not None:
        text = f"has one row that says {last!r} at its end, which looks like a footnote or a total"
        yield "last_row", f"{text}; if it is one, remove it or leave it out with skip_rows="


def _lone_last_label(typed: TypedColumn) -> Name | None:
    """A label that only one row has, if all such rows stand at the end, below common labels."""
    indices = typed.column.indices
    if len(indices) < max(_MANY_ROWS, 5 * len(typed.seen)):
        return None
    last = typed.labels.places[indices[-_FOOTER_ROWS:]]
    # Most columns end in labels that the first rows have too, and need not be counted.
    if set(last.tolist()) <= {-1, *typed.labels.places[indices[:-_FOOTER_ROWS][:1000]].tolist()}:
        return None
    lone = typed.seen[typed.rows == 1]
    if not 0 < len(lone) < len(typed.seen) or not np.isin(lone, last).all():
        return None
    return typed.labels.listed(last[np.isin(last, lone)].tolist())[0]


def _comments(labels: list[Name]) -> list[str]:
    """The labels that start a remark, or a row that was commented out."""
    texts = dict.fromkeys(map(str, labels))
    found = [x for x in texts if x.startswith("# ") or (x.startswith("#") and x[1:] in texts)]
    return found if len(found) < len(labels) / 2 else []


def _number_with_unit(labels: list[Name]) -> str | None:
    """An example, if nearly all labels are numbers with the same unit or mark, such as 70 kg."""
    first = labels[:_ENOUGH_LABELS]
    matches = [match for label in first if (match := _WITH_UNIT.fullmatch(str(label)))]
    marked = [match for match in matches if match["before"] or match["after"]]
    if not marked or 10 * len(matches) < 9 * len(first):
        return None
    units = {(match["before"], match["after"]) for match in marked}
    return marked[0][0] if len(units) <= 2 else None


def _are_slips(typed: TypedColumn, words: list[int]) -> bool:
    """Whether the words are few beside the numbers. One such as 3+ or >5 is a top category."""
    n_labels = len(typed.seen)
    if n_labels > FEW_VALUES:
        return len(words) <= n_labels // 5
    labels = typed.labels.listed(typed.seen[words].tolist())
    if 2 * len(words) < n_labels and not any(re.search(r"\d", str(label)) for label in labels):
        return True
    return bool(typed.rows[words].sum() == 1 and typed.rows.sum() >= _MANY_ROWS)


def _looks_numeric(label: Name) -> bool:
    text = str(label)
    return text.lower() == "inf" if text.isalpha() else text.isdecimal() or is_quantity(text)
