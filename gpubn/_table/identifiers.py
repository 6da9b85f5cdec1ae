"""Columns that name rows or subjects, and so say nothing about them."""

import re

import numpy as np

from gpubn._names import listing
from gpubn._table.census import FEW_VALUES, Census, are_consecutive
from gpubn._table.column import UNNAMED, Origin
from gpubn._table.dataset import MAX_STATES
from gpubn._table.quantities import is_quantity

ALL_DIFFER = "every value differs, so it is an identifier"
# A label with more rows than this is a category, such as a shop, whose table can be estimated.
_MAX_ROWS_PER_SUBJECT = 50
_FEW_SUBJECTS = 10
# Hardly any measurement has more values than this, and nearly all of them equally often.
_MANY_SUBJECTS = 100
_NAME = re.compile(
    r"(.*[\W_])?(?i:id|uid|uuid)_?|.*[a-z](Id|ID)|(?i:id([\W_].*|no|nr|num)|seqn|mrn"
    r"|(p|e|f|pt|pat|sub|u?subj|case|record|study|cust|emp|hh|pers|resp|member|student|child)id"
    r"|(subj|subject|patient|participant|respondent|person|user|customer|household)"
    r"[\W_]?(id|no|nr|nbr|num|number|code)?)"
)


def identifies_rows(census: Census) -> str | None:
    """Why the column says nothing but which row this is, if that is so."""
    column, kind = census.column, census.labels.notation.kind
    size, origin = len(census.seen), column.origin
    if str(column.name).partition(".")[0] == f"{UNNAMED}0" and (
        (kind in ("integer", "number") and census.numbers is not None) or size == len(column.picks)
    ):
        return "it is an index without a name"
    if size <= (MAX_STATES if origin is Origin.DECLARED else FEW_VALUES) or origin is Origin.ARRAY:
        return None
    if census.rows.max() > 1 or 2 * census.rows.sum() <= len(column.picks):
        return None
    if census.numbers is not None:
        counts_up = kind == "integer" and are_consecutive(census.numbers)
        return "it only numbers the rows" if counts_up else None
    if census.labels.doubt:
        return f"it {census.labels.doubt}"
    words = [label for label in census.listed() if not is_quantity(str(label))]
    if len(words) == 1:
        return None  # Too few numbers for bins, and a stray word, which gets a note of its own.
    if 0 < len(words) <= size // 2:
        return f"{ALL_DIFFER}, unless {listing(words)} belong in na_values"
    return ALL_DIFFER


def identifies_subjects(census: Census) -> bool:
    """Whether a column that stays looks like an identifier, by its name, counts or order."""
    column, size = census.column, len(census.seen)
    if size < _FEW_SUBJECTS or column.origin is Origin.ARRAY:
        return False
    if census.labels.notation.kind not in ("integer", "text"):
        return False
    few_rows_each = len(column.picks) <= _MAX_ROWS_PER_SUBJECT * size
    if _NAME.fullmatch(str(column.name)):
        # A dozen words under the name "subject" are more likely to be school subjects.
        is_numbered = size > FEW_VALUES or all(re.search(r"\d", str(x)) for x in census.listed())
        return is_numbered and (few_rows_each or size > MAX_STATES)
    if size <= FEW_VALUES or not few_rows_each or len(column.picks) < 2 * size:
        return False
    return _is_balanced(census) or _is_numbered_in_runs(census)


def _is_balanced(census: Census) -> bool:
    """As in a panel, where nearly every subject has the same number of rows."""
    rows = census.rows
    usual = np.median(rows)
    return bool(len(rows) > _MANY_SUBJECTS and usual > 1 and (rows == usual).mean() >= 0.8)


def _is_numbered_in_runs(census: Census) -> bool:
    """In a table of repeated measures, each subject's rows stand together."""
    picks = census.column.picks
    if 1 + np.count_nonzero(picks[1:] != picks[:-1]) > len(census.seen):
        return False
    if census.numbers is None:
        return len({re.sub(r"[0-9]+", "0", str(label)) for label in census.listed()}) == 1
    return census.numbers[0] in (0, 1) and are_consecutive(census.numbers)
