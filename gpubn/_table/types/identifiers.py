"""Columns that name rows or subjects. They say nothing about them, and must not reach a model."""

import numpy as np

from gpubn._arrays import Floats
from gpubn._notes import Level, Note
from gpubn._table.raw import UNNAMED, Origin, RawColumn
from gpubn._table.types.infer import FEW_VALUES, TypedColumn, are_consecutive
from gpubn._table.types.numerals import LONG_NUMBER
from gpubn._table.types.quantities import is_quantity
from gpubn._table.variable import MAX_STATES, NUMERAL_KINDS

_ALL_DIFFER = "every value differs, so it is an identifier"
# A label with more rows than this is a category, such as a shop, whose table can be estimated.
_MAX_ROWS_PER_SUBJECT = 50
# Few categories have more labels than this, and few measurements have as many equally often.
_MANY_SUBJECTS = 100
# A label with fewer rows than this points to them, and has too few for a table of its own.
_FEW_VISITS = 10
# Fewer than this are too few for a category, even if it has a plain name.
_FEWEST_IN_CATEGORY = 5
# So many rows that each have their own label are no longer a small example of a category.
_FEWEST_NAMES = 10
_YEARS = 1500, 2200


def is_identifier_unlisted(column: RawColumn) -> Note | None:
    """As `identifier_note`, for a column whose very many texts a reader found all to differ."""
    return _left_out(column, _ALL_DIFFER) if callable(column.dictionary) else None


def identifier_note(typed: TypedColumn, has_weights: bool, keeps_numbers: bool) -> Note | None:
    """Why the column is left out unless an option names it, if it is.

    Unless all measurements are to be binned, years stay even if there is one for each row, and
    subjects' numbers go, since as a measurement they would get edges.
    """
    if _is_unnamed_index(typed):
        why: str | None = "it is an index without a name"
    elif (keeps_numbers and _are_years(typed)) or _are_places(typed):
        why = None
    elif len(typed.seen) <= FEW_VALUES:
        # A table of counts has a row for each category.
        why = None if has_weights or not _are_few_names(typed) else _why_own(typed)
    elif typed.labels.notation.kind == "text":
        why = _why_names(typed)
    elif typed.column.origin is Origin.DECLARED:
        why = _why_own(typed) if _are_long_keys(typed) and _nearly_all_differ(typed) else None
    elif keeps_numbers and _numbers_the_subjects(typed):
        why = "it only numbers subjects, who have a few rows each"
    else:
        why = "it only numbers the rows" if _numbers_the_rows(typed) else None
    return None if why is None else _left_out(typed.column, why)


def looks_like_identifier(typed: TypedColumn) -> bool:
    """Whether a column that stays may number subjects, by its counts and the order of its rows."""
    size, n_rows, kind = len(typed.seen), len(typed.column.indices), typed.labels.notation.kind
    if kind not in ("integer", "text") or not FEW_VALUES < size >= n_rows / _MAX_ROWS_PER_SUBJECT:
        return False
    if size == n_rows:
        return typed.numbers is not None and not _are_years(typed) and _is_sorted(typed)
    if n_rows < 2 * size:
        return False
    if _is_balanced(typed.rows) and size > _MANY_SUBJECTS:
        return True
    numbers = typed.numbers
    is_label = numbers is None or (numbers[0] in (0, 1) and are_consecutive(numbers))
    return bool(is_label and _stands_in_runs(typed))


def _left_out(column: RawColumn, why: str) -> Note:
    text = f"Column {column.name!r} was left out: {why}. To keep it, list it in columns=."
    return Note(text, "identifier", Level.DOUBT, [column.name])


def _is_unnamed_index(typed: TypedColumn) -> bool:
    """pandas and R write their index as a first column without a name."""
    if str(typed.column.name).partition(".")[0] != f"{UNNAMED}0":
        return False
    is_numeric = typed.labels.notation.kind in NUMERAL_KINDS and typed.numbers is not None
    return is_numeric or len(typed.seen) == len(typed.column.indices)


def _are_years(typed: TypedColumn) -> bool:
    numbers = typed.numbers
    if typed.labels.notation.kind != "integer" or numbers is None or not len(numbers):
        return False
    return bool(_YEARS[0] <= numbers[0] and numbers[-1] <= _YEARS[1])


def _are_places(typed: TypedColumn) -> bool:
    """Numbered parts of many named things, as in Ashford1, Ashford2 and Bexley1.

    Subjects' codes have a few prefixes at most, and few people share the name in their handle.
    """
    if typed.labels.notation.kind != "text" or not _MANY_SUBJECTS < len(typed.seen) <= MAX_STATES:
        return False
    stems = {str(label).rstrip("0123456789 -_") for label in typed.listed()}
    are_shared = FEW_VALUES < len(stems) <= len(typed.seen) / 2 and all(map(str.isalpha, stems))
    return are_shared and bool(np.median(typed.rows) >= _FEWEST_IN_CATEGORY)


def _numbers_the_rows(typed: TypedColumn) -> bool:
    """A rank has the same values, but in an order that says something."""
    numbers = typed.numbers
    if typed.labels.notation.kind != "integer" or numbers is None or not len(numbers):
        return False
    if 2 * len(typed.seen) <= len(typed.column.indices) or not are_consecutive(numbers):
        return False
    return _is_sorted(typed)


def _numbers_the_subjects(typed: TypedColumn) -> bool:
    """As 1, 1, 2, 2, 2, 3 does in a table of visits."""
    numbers = typed.numbers
    if typed.labels.notation.kind != "integer" or numbers is None or len(numbers) <= _MANY_SUBJECTS:
        return False
    if numbers[0] not in (0, 1) or not are_consecutive(numbers):
        return False
    return bool(1 < np.median(typed.rows) < _FEW_VISITS and _stands_in_runs(typed))


def _are_few_names(typed: TypedColumn) -> bool:
    if len(typed.seen) < _FEWEST_NAMES or typed.column.origin is Origin.DECLARED:
        return False
    if typed.labels.notation.kind != "text":
        return _are_long_keys(typed) and _nearly_all_differ(typed)
    return _nearly_all_differ(typed) and not _are_mostly_quantities(typed)


def _are_mostly_quantities(typed: TypedColumn) -> bool:
    return 2 * sum(is_quantity(str(label)) for label in typed.listed()) >= len(typed.seen)


def _are_long_keys(typed: TypedColumn) -> bool:
    """Long whole numbers of one length, as of accounts and telephones. Amounts vary more."""
    if typed.labels.notation.kind != "integer":
        return False
    texts = list(map(str, typed.listed()))
    if len(set(map(len, texts))) > 1 or not all(map(str.isdecimal, texts)):
        return False
    return int(texts[0]) >= LONG_NUMBER


def _nearly_all_differ(typed: TypedColumn) -> bool:
    n_labels = np.count_nonzero(typed.rows)
    return bool(n_labels >= max(_FEWEST_NAMES, 0.9 * typed.rows.sum()))


def _why_own(typed: TypedColumn) -> str:
    return (
        _ALL_DIFFER if typed.rows.max() == 1 else "few rows share a value, so it is an identifier"
    )


def _why_names(typed: TypedColumn) -> str | None:
    if not _are_names(typed):
        return None
    if typed.labels.doubt:
        return f"it {typed.labels.doubt}" if typed.rows.max() == 1 else None
    if _are_mostly_quantities(typed) and not all(is_quantity(str(x)) for x in typed.listed()):
        return f"{_why_own(typed)}, unless the words among its numbers belong in na_values"
    return _why_own(typed)


def _are_names(typed: TypedColumn) -> bool:
    """The more rows share a text, the more signs it takes that it is a subject's."""
    rows = np.sort(typed.rows[typed.rows > 0])
    if len(rows) <= FEW_VALUES:
        return _nearly_all_differ(typed)
    typical = rows[np.searchsorted(rows.cumsum(), rows.sum() / 2, side="right")]
    are_many = len(rows) > _MANY_SUBJECTS
    if typical < _FEWEST_IN_CATEGORY:
        is_planned = 2 * len(rows) > _MANY_SUBJECTS and _is_balanced(rows)
        return bool(typical == 1 or are_many or is_planned or _stands_in_runs(typed))
    if typical > _MAX_ROWS_PER_SUBJECT or _are_plain_words(typed):
        return False
    if typical < _FEW_VISITS:
        return are_many or _stands_in_runs(typed)
    return are_many and _stands_in_runs(typed)


def _are_plain_words(typed: TypedColumn) -> bool:
    """Most countries and diagnoses are one word. Codes, addresses and full names are not."""
    # A script without capitals may write a full name with no space.
    words = [x for x in map(str, typed.listed()) if x.isalpha() and x.lower() != x.upper()]
    return 2 * len(words) > len(typed.seen)


def _is_balanced(rows: Floats) -> bool:
    """Whether nearly all labels have the same number of rows, as in a planned study."""
    usual = np.median(rows)
    return bool(usual > 1 and (rows == usual).mean() >= 0.8)


def _is_sorted(typed: TypedColumn) -> bool:
    """Whether the numbers rise, or fall, from each row that has one to the next."""
    numbers = typed.labels.row_numbers(typed.column)
    steps = np.diff(numbers[~np.isnan(numbers)])
    return bool((steps > 0).all() or (steps < 0).all())


def _stands_in_runs(typed: TypedColumn) -> bool:
    """In a table of repeated measures, each subject's rows stand together."""
    places = typed.labels.places[typed.column.indices]
    places = places[places >= 0]
    return bool(np.count_nonzero(places[1:] != places[:-1]) < np.count_nonzero(typed.rows))
