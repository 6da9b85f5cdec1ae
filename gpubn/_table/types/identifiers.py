"""Columns that name rows or subjects. They say nothing about them, and must not reach a model."""

import numpy as np

from gpubn._notes import Level, Note
from gpubn._table.raw import UNNAMED, RawColumn
from gpubn._table.types.infer import FEW_VALUES, TypedColumn, are_consecutive
from gpubn._table.types.quantities import is_quantity
from gpubn._table.variable import NUMERAL_KINDS

_ALL_DIFFER = "every value differs, so it is an identifier"
# A label with more rows than this is a category, such as a shop, whose table can be estimated.
_MAX_ROWS_PER_SUBJECT = 50
# Few categories have more labels than this, and few measurements have as many equally often.
_MANY_SUBJECTS = 100
# A label with fewer rows than this points to them, and has too few for a table of its own.
_FEW_VISITS = 10


def is_identifier_unlisted(column: RawColumn) -> Note | None:
    """As `identifier_note`, for a column whose very many texts a reader found all to differ."""
    return _left_out(column, _ALL_DIFFER) if callable(column.dictionary) else None


def identifier_note(typed: TypedColumn) -> Note | None:
    """Why the column is left out unless an option names it, if it is."""
    if _is_unnamed_index(typed):
        why: str | None = "it is an index without a name"
    elif len(typed.seen) <= FEW_VALUES:
        why = None
    elif typed.labels.notation.kind == "text":
        why = _why_names(typed)
    else:
        why = "it only numbers the rows" if _numbers_the_rows(typed) else None
    return None if why is None else _left_out(typed.column, why)


def looks_like_identifier(typed: TypedColumn) -> bool:
    """Whether a column that stays may number subjects, by its counts and the order of its rows."""
    size, n_rows, kind = len(typed.seen), len(typed.column.indices), typed.labels.notation.kind
    if kind not in ("integer", "text") or not FEW_VALUES < size >= n_rows / _MAX_ROWS_PER_SUBJECT:
        return False
    if size == n_rows:
        return typed.numbers is not None and _is_sorted(typed)
    if n_rows < 2 * size:
        return False
    usual = np.median(typed.rows)
    is_balanced = usual > 1 and (typed.rows == usual).mean() >= 0.8
    if is_balanced and size > _MANY_SUBJECTS:
        return True
    numbers = typed.numbers
    is_label = numbers is None or (numbers[0] in (0, 1) and are_consecutive(numbers))
    return bool(is_label and _stands_in_runs(typed))


def _left_out(column: RawColumn, why: str) -> Note:
    text = f"Column {column.name!r} was left out: {why}."
    return Note(text, "identifier", Level.DOUBT, [column.name])


def _is_unnamed_index(typed: TypedColumn) -> bool:
    """pandas and R write their index as a first column without a name."""
    if str(typed.column.name).partition(".")[0] != f"{UNNAMED}0":
        return False
    is_numeric = typed.labels.notation.kind in NUMERAL_KINDS and typed.numbers is not None
    return is_numeric or len(typed.seen) == len(typed.column.indices)


def _numbers_the_rows(typed: TypedColumn) -> bool:
    """A rank has the same values, but in an order that says something."""
    numbers = typed.numbers
    if typed.labels.notation.kind != "integer" or numbers is None or not len(numbers):
        return False
    if 2 * len(typed.seen) <= len(typed.column.indices) or not are_consecutive(numbers):
        return False
    return _is_sorted(typed)


def _why_names(typed: TypedColumn) -> str | None:
    """Texts are names if the typical row has one to itself.

    So they are if it shares it with few rows, and the texts are very many or stand in runs.
    """
    rows = np.sort(typed.rows[typed.rows > 0])
    if len(rows) <= FEW_VALUES:
        return None
    typical = rows[np.searchsorted(rows.cumsum(), rows.sum() / 2, side="right")]
    if typical >= _FEW_VISITS:
        return None
    if typical > 1 and len(rows) <= _MANY_SUBJECTS and not _stands_in_runs(typed):
        return None
    if typed.labels.doubt:
        return f"it {typed.labels.doubt}" if rows[-1] == 1 else None
    words = [label for label in typed.listed() if not is_quantity(str(label))]
    why = _ALL_DIFFER if rows[-1] == 1 else "few rows share a value, so it is an identifier"
    if 0 < len(words) <= len(rows) // 2:
        return f"{why}, unless the words among its numbers belong in na_values"
    return why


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
