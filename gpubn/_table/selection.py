"""Which columns and rows of a raw table stay."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Flags, Floats
from gpubn._errors import GpubnError
from gpubn._names import Name, NameIndex, name_key
from gpubn._notes import Level, Note
from gpubn._table import roles
from gpubn._table.dataset import Dataset
from gpubn._table.encoding import (
    missing_rows,
    with_new_labels,
)
from gpubn._table.fitting import (
    ColumnFitter,
    column_note,
)
from gpubn._table.options import Options
from gpubn._table.raw import Origin, RawColumn, RawTable
from gpubn._table.schema import Schema
from gpubn._table.source import KeptColumn
from gpubn._table.types.infer import TypedColumn
from gpubn._table.variable import Variable

MAX_ROWS = 2**31 - 1
WEIGHTLESS = "have a weight of zero"
# Past so many cells, a binned column's numbers are not held, but read again when they are needed.
_MAX_HELD_CELLS = 10_000_000


class Selection:
    """The columns and rows of a raw table that stay, with a note on each step.

    Columns go by their position, and latent ones follow the rest.
    """

    def __init__(
        self,
        raw: RawTable,
        options: Options,
        like: Schema,
        known: Sequence[Variable],
        advice: str | None,
        prepared: Dataset | None,
        fixed: Collection[str] | None,
    ) -> None:
        """`advice` ends the error for a cell that fits no state. Without it, that is missing."""
        if raw.n_rows > MAX_ROWS:
            raise GpubnError(
                f"A table has at most {MAX_ROWS:,} rows. Count duplicates in weights=."
            )
        self.raw, self.like, self.prepared, self.advice = raw, like, prepared, advice
        # A column that is fitted anew is still written as it was.
        self.options = options.with_recorded((*like.variables, *like.role_columns))
        self.known = {name_key(variable.name): variable for variable in known}
        self.fixed = self.known.keys() if fixed is None else self.known.keys() & set(fixed)
        self.index, self.latent = NameIndex(raw.names), set[int]()
        # None while every row stays.
        self.stays: Flags | None = None
        self.fitter = ColumnFitter(self.options)
        self.kept: dict[str, KeptColumn] = {}
        present = {*options.asked, *["weights"] * (raw.weights is not None)}
        self.notes = [*raw.notes, *roles.lost_roles(like, present)]

    def sorted_notes(self) -> tuple[Note, ...]:
        """Those on the whole table, and then each column's."""

        def place(note: Note) -> int:
            is_placed = note.columns and note.columns[0] in self.index
            return self.index.position(note.columns[0]) if is_placed else -1

        return tuple(sorted(self.notes, key=place))

    def note(self, name: Name, text: str, kind: str, level: Level = Level.INFO) -> None:
        own = self.index.names[self.index.position(name)]
        self.notes.append(column_note(own, text, kind, level))

    def add_latent(self, names: Iterator[Name]) -> None:
        if not (listed := list(names)):
            return
        self.index = NameIndex([*self.index.names, *(x for x in listed if x not in self.index)])
        self.latent = set(map(self.index.position, listed))

    def choose_columns(self, keys: Sequence[Name]) -> list[int]:
        """The columns that the options leave as variables."""
        options, names = self.options, self.index.names
        named = names if options.columns is None else options.columns
        in_roles = {
            name_key(x) for x in (options.weight_column, options.intervention) if x is not None
        }
        unwanted = {*in_roles, *map(name_key, options.drop), *map(name_key, keys)}
        chosen = dict.fromkeys(self.index.position(x) for x in named if name_key(x) not in unwanted)
        for at, name in enumerate(names):
            if at not in chosen and name_key(name) not in in_roles:
                self.note(name, "was left out, as asked", "left_out")
        return list(chosen)

    def add_new_labels(self, chosen: list[int]) -> None:
        for at in set(chosen) - self.latent:
            if (variable := self.variable_at(at)) and variable.arity:
                self.known[name_key(variable.name)] = with_new_labels(variable, self.raw.load(at))

    def apply_limits(
        self, chosen: list[int], weights: Floats | None, needs_rows: bool
    ) -> list[int]:
        """Leave out the columns and then the rows with too many missing values."""
        options, staying = self.options, []
        per_row = np.zeros(self.raw.n_rows, np.int32)
        for at in chosen:
            name = self.index.names[at]
            if at in self.latent:
                staying.append(at)
                continue
            if variable := self.variable_at(at) or options.given_variable(name):
                is_missing = missing_rows(variable, self.raw.load(at))
            elif typed := self.screened(self.load(at)):
                is_missing = typed.missing()
            else:
                continue
            if not self.lacks_too_much(name, is_missing, weights):
                staying.append(at)
                per_row += is_missing
        if (most := options.most_missing_in_row) is not None:
            self.drop_rows(per_row > most, self.lacking, needs_rows)
        return staying

    def lacks_too_much(self, name: Name, is_missing: Flags, weights: Floats | None) -> bool:
        limit = None if name_key(name) in self.fixed else self.options.max_missing_share
        if limit is None or (share := np.average(is_missing, weights=weights)) <= float(limit):
            return False
        self.note(name, f"was left out: {share:.1%} of it is missing", "left_out")
        return True

    @property
    def lacking(self) -> str:
        """What the rows have that the limit on missing values leaves out."""
        if self.options.missing == "drop":
            return "have a missing value"
        return f"have more missing values than {self.options.max_missing_per_row}"

    def drop_rows(self, unwanted: Flags, why: str, needs_rows: bool) -> None:
        if count := int(np.count_nonzero(self.staying(unwanted))):
            self.stays = ~unwanted if self.stays is None else self.stays & ~unwanted
            self.note_dropped(count, why, not needs_rows or bool(self.stays.any()))

    def note_dropped(self, count: int, why: str, leaves_enough: bool) -> None:
        if not leaves_enough:
            raise GpubnError(
                f"No row is left: all {why}. "
                "Check weights=, missing=, max_missing_per_row= and max_missing_share=."
            )
        if count:
            text = f"Left out the rows that {why}: {count:,} of {self.raw.n_rows:,}."
            self.notes.append(Note(text, "rows_dropped", Level.INFO))

    def staying(self, rows: NDArray[Any]) -> NDArray[Any]:
        return rows if self.stays is None else rows[self.stays]

    def only_staying(self, column: RawColumn) -> RawColumn:
        return column if self.stays is None else column.only(self.stays)

    def screened(self, column: RawColumn) -> TypedColumn | None:
        found = self.fitter.screened(column)
        if isinstance(found, TypedColumn):
            return found
        self.leave_out(column, found)
        return None

    def leave_out(self, column: RawColumn, why: Note) -> None:
        self.notes.append(why)
        # An identifier can still serve as a Table's `cluster` or `unit`.
        if self._has_room():
            self.kept[name_key(column.name)] = KeptColumn(_unshared(column))

    def _has_room(self) -> bool:
        return (len(self.kept) + 1) * self.raw.n_rows <= _MAX_HELD_CELLS

    def variable_at(self, at: int) -> Variable | None:
        return self.known.get(name_key(self.index.names[at]))

    def load(self, at: int) -> RawColumn:
        return loaded(self.raw, at, self.fitter)

    def keep(self, at: int, column: RawColumn) -> None:
        """Hold on to the cells that a variable's codes lose."""
        if self._has_room():
            kept = KeptColumn(replace(_unshared(column), dictionary=column.values, as_written=None))
        else:
            kept = KeptColumn(partial(loaded, self.raw, at, self.fitter), column)
        self.kept[name_key(column.name)] = kept


def _unshared(column: RawColumn) -> RawColumn:
    """A categorical's indices are the user's own array, which may yet be written to."""
    is_shared = column.origin is Origin.DECLARED
    return replace(column, indices=column.indices.copy()) if is_shared else column


def loaded(raw: RawTable, at: int, fitter: ColumnFitter) -> RawColumn:
    return fitter.as_asked(fitter.options.with_recorded_mark(raw.load(at)))
