"""Building a dataset's matrix of codes, column by column.

A column whose variable is known is read in batches of rows (`encoding.py`). Any other is read
whole, and fitted in the same pass (`fitting.py`). Threads share the columns of a long table.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import compress, islice
from typing import TypeVar

import numpy as np

from gpubn._arrays import Codes, Flags, Floats
from gpubn._errors import GpubnError
from gpubn._memory import allowed_memory
from gpubn._names import Name, canonical_key, name_key
from gpubn._notes import Level, Note
from gpubn._table.binning import Binning, discretised
from gpubn._table.dataset import Dataset
from gpubn._table.encoding import (
    Encoded,
    encode_column,
    encode_floats,
    reads_cell_by_cell,
    with_missing_as_state,
)
from gpubn._table.fitting import (
    FIRST_ROWS,
    FittedColumn,
    fit_plain_codes,
    fit_plain_floats,
    starts_as_measurement,
)
from gpubn._table.inverse import state_cells
from gpubn._table.options import FILLING_POLICIES, INFORMED_METHODS
from gpubn._table.raw import Origin, RawColumn, RawTable
from gpubn._table.selection import Selection
from gpubn._table.source import KeptColumn, Source
from gpubn._table.variable import MISSING_CODE, MISSING_STATE, TIME_KINDS, Variable
from gpubn._threads import in_order, usable_threads

Answer = TypeVar("Answer")

# In a shorter table, a column's time goes to Python, which threads cannot share.
_LONG = 100_000
# The threads' columns get a quarter of the allowed memory, and take up to 32 bytes a row.
_MEMORY_A_ROW = 128

_FATES = {
    "state": f", kept as the state {MISSING_STATE!r}",
    "marginal": ", filled by drawing from its distribution",
    "nearest": ", filled from the nearest complete row",
    "em": "",
}


class _CodeMatrix:
    """Each column is written straight to its place, so that the table is never held twice.

    Different columns may be written by different threads.
    """

    def __init__(self, names: dict[int, Name], n_rows: int, measured: Collection[int]) -> None:
        """Columns go by their position in the raw table.

        `names` holds those that may come, and `measured` those that are expected to have numbers.
        """
        ordered = sorted(names, key=lambda at: canonical_key(names[at]))
        self._places = {at: place for place, at in enumerate(ordered)}
        self._codes = np.empty((len(names), n_rows), np.uint8)
        self._reserved = {at: place for place, at in enumerate(x for x in ordered if x in measured)}
        self._block = np.empty((len(self._reserved), n_rows))
        self._numbers: dict[int, Floats] = {}
        self._offsets: dict[int, Floats] = {}

    def line(self, at: int) -> Codes:
        return np.asarray(self._codes[self._places[at]])

    def write(self, at: int, encoded: Encoded, rows: slice = slice(None)) -> None:
        line = self.line(at)
        line[rows] = encoded.codes
        if encoded.numbers is not None:
            if at not in self._numbers:
                place = self._reserved.get(at)
                self._numbers[at] = np.empty(len(line)) if place is None else self._block[place]
            self._numbers[at][rows] = encoded.numbers
        if encoded.offsets is not None:
            self._offsets.setdefault(at, np.zeros(len(line)))[rows] = encoded.offsets

    def offsets(self, order: list[int]) -> Floats | None:
        none = np.zeros(self._codes.shape[1] if self._offsets else 0)
        return np.array([self._offsets.get(at, none) for at in order]) if self._offsets else None

    def closed(self, written: Collection[int]) -> tuple[list[int], Codes, Floats | None]:
        """The columns that came, sorted by name, with their codes and their numbers."""
        order = [at for at in self._places if at in written]
        for new, at in enumerate(order):
            if new != self._places[at]:
                self._codes[new] = self.line(at)
        continuous = [at for at in order if at in self._numbers]
        if continuous and continuous != list(self._reserved):
            self._rearrange(continuous)
        return order, self._codes[: len(order)], self._block if continuous else None

    def _rearrange(self, continuous: list[int]) -> None:
        """Close the block's gaps, and then make room in it for the numbers that were unexpected."""
        block, further = (
            self._block,
            {x: self._numbers[x] for x in continuous if x not in self._reserved},
        )
        self._numbers.clear()  # No view of the block may be left when it moves.
        places = {at: place for place, at in enumerate(x for x in continuous if x not in further)}
        for at, place in places.items():
            block[place] = block[self._reserved[at]]
        block.resize((len(continuous), block.shape[1]), refcheck=False)
        for place, at in reversed(list(enumerate(continuous))):
            block[place] = further.pop(at) if at in further else block[places[at]]


def _shared(
    work: Callable[[int], Answer], columns: list[int], n_rows: int
) -> closing[Generator[Answer, None, None]]:
    """`work` on each column in turn, with threads ahead if they are long."""
    threads = (
        min(usable_threads(None), allowed_memory() // (_MEMORY_A_ROW * n_rows))
        if n_rows >= _LONG
        else 1
    )
    return closing(in_order(work, columns, threads))


def missing_value_error(name: Name, row: str) -> GpubnError:
    return GpubnError(
        f"Column {name!r} has a missing value in {row}. "
        "Fill it, or choose missing='em', 'state', 'drop', 'marginal' or 'nearest'."
    )


class DatasetBuilder:
    """Turns the chosen columns into codes and numbers, and fits those that have no variable yet."""

    def __init__(self, table: Selection) -> None:
        self.table, self.raw, self.options = table, table.raw, table.options
        self.prepared, self.advice = table.prepared, table.advice
        self.variables: dict[int, Variable] = {}
        self.binnings: dict[str, Binning] = {}
        self.origins = dict(table.prepared.source.origins if table.prepared else {})

    def encode(self, chosen: list[int], batch_rows: int) -> Dataset:
        n_rows = (
            self.raw.n_rows if self.table.stays is None else int(np.count_nonzero(self.table.stays))
        )
        names = {at: self.table.index.names[at] for at in chosen}
        new = [at for at in chosen if self.table.variable_at(at) is None]
        measured = {at for at in chosen if (x := self.table.variable_at(at)) and x.continuous}
        matrix = _CodeMatrix(names, n_rows, measured.union(self._sampled_measurements(new)))
        unread, complete = [], set()
        with _shared(partial(self._fit, matrix), new, self.raw.n_rows) as fits:
            for at, (column, fitted) in zip(new, fits, strict=True):
                self.record(at, column, fitted)
                if isinstance(fitted, FittedColumn) and fitted.is_complete:
                    complete.add(at)
        for at in chosen:
            if (variable := self.table.variable_at(at)) is None:
                continue
            self.variables[at] = variable
            if encoded := self._at_hand(at, variable, n_rows):
                matrix.write(at, encoded)
            else:
                unread.append(at)
            if at not in self.table.latent and variable.loses_cells:
                self.table.kept[name_key(variable.name)] = KeptColumn(partial(self.raw.load, at))
        self._read_in_batches(unread, matrix, batch_rows)
        self.variables = {at: self.variables[at] for at in chosen if at in self.variables}
        self.check_any_left()
        for at in filter(self._is_outdated, self.variables):
            self._drop_unused_states(at, matrix.line(at))
        unchecked = (at for at in self.variables if at not in complete)
        stay_missing = [self._apply_policy(at, matrix.line(at)) for at in unchecked]
        order, codes, numbers = matrix.closed(self.variables)
        return Dataset(
            tuple(self.variables[at] for at in order),
            codes,
            columns=tuple(variable.name for variable in self.variables.values()),
            has_missing=any(stay_missing),
            numbers=numbers,
            offsets=matrix.offsets(order),
        )

    def check_any_left(self) -> None:
        if not self.variables:
            reasons = (note for note in self.table.sorted_notes() if note.columns)
            raise GpubnError(f"No column is left. {' '.join(list(reasons)[:5])}")

    def _may_take_floats(self, at: int) -> bool:
        name = self.table.index.names[at]
        return self.table.stays is None and self.options.takes_plain_floats(name)

    def _is_plain(self, name: Name) -> bool:
        return self.table.stays is None and self.options.has_defaults_for(name)

    def _sampled_measurements(self, columns: list[int]) -> Iterable[int]:
        """Those whose first rows show them to be continuous. A wrong guess only costs a copy."""
        columns = list(filter(self._may_take_floats, columns)) if self.raw.n_rows >= _LONG else []
        for first in islice(self.raw.batches(columns, FIRST_ROWS), 1) if columns else ():
            for place, at in enumerate(columns):
                if (floats := first.floats(place)) is not None and starts_as_measurement(floats):
                    yield at

    def _fit(self, matrix: _CodeMatrix, at: int) -> tuple[RawColumn | None, FittedColumn | Note]:
        """The column if it had to be loaded, and what it became or why it is left out.

        It changes nothing but the column's own line of the matrix.
        """
        name, column, fitted = self.table.index.names[at], None, None
        if self._may_take_floats(at) and (floats := self.raw.floats(at)) is not None:
            fitted = fit_plain_floats(name, floats, self.options.is_left_open(name))
        if fitted is None:
            column = self.table.load(at)
            if isinstance(found := self.fit_cells(name, column), Note):
                return column, found
            fitted = found
        matrix.write(at, fitted.encoded)
        return column, fitted

    def fit_cells(self, name: Name, column: RawColumn) -> FittedColumn | Note:
        options, fitter, typed = self.options, self.table.fitter, None
        is_named = name_key(name) in options.continuous
        if (
            not is_named
            and self._is_plain(name)
            and (fitted := fit_plain_codes(column, options.finds_order))
        ):
            return fitted
        # With limits on missing values, the columns have been screened already.
        if not (options.limits_missing or is_named or name_key(name) in options.states):
            if isinstance(screened := fitter.screened(column), Note):
                return screened
            typed = screened if self.table.stays is None and fitter.weights is None else None
        return fitter.fit(self.table.only_staying(column), typed)

    def record(self, at: int, column: RawColumn | None, fitted: FittedColumn | Note) -> None:
        name, options = self.table.index.names[at], self.options
        if column is not None:
            self.origins.pop(name_key(name), None)
            if column.origin is not Origin.DECLARED and name_key(name) not in options.states:
                self.origins[name_key(name)] = column.origin
        if isinstance(fitted, Note):
            assert column is not None
            self.table.leave_out(column, fitted)
            return
        self.variables[at] = variable = fitted.variable
        if column is not None:
            # Bins are named as the cells were written, which their numbers no longer show.
            is_spelled = isinstance(column.values, list) or variable.kind in TIME_KINDS
            if variable.loses_cells or (variable.binnable and is_spelled):
                self.table.keep(at, column)
        self.table.notes += fitted.notes
        if variable.arity == 1 and options.missing != "state" and not variable.pooled:
            self.table.note(name, "never varies, so it can have no edge", "constant", Level.ROUTINE)
        if fitted.binning:
            self.binnings[name_key(name)] = fitted.binning

    def _at_hand(self, at: int, variable: Variable, n_rows: int) -> Encoded | None:
        """The rows of a known variable, if no cell has to be read for them."""
        if at in self.table.latent:
            numbers = np.full(n_rows, np.nan) if variable.continuous else None
            return Encoded(np.full(n_rows, MISSING_CODE, np.uint8), numbers)
        if self.prepared is None or variable.name not in (prepared := self.prepared).index:
            return None
        own = prepared.variables[place := prepared.index.position(variable.name)]
        key = name_key(own.name)
        if own.cuts == variable.cuts and (binning := prepared.source.binnings.get(key)):
            self.binnings[key] = binning
        codes = self.table.staying(prepared.observed_codes(place))
        if own.reads_like(variable):
            numbers = self.table.staying(prepared.numbers_of(place)) if own.continuous else None
            return Encoded(codes, numbers)
        # A network from a file without cut points knows the bins only by their names.
        if own.cuts is not None and variable.cuts is None and own.states[0] in variable.states:
            return encode_column(variable, state_cells(own, codes), self.advice)
        return None

    def _is_outdated(self, at: int) -> bool:
        """Whether a Table's variable was decided from other rows or weights than count now."""
        name, asked = name_key(self.table.index.names[at]), self.options.asked
        if self.prepared is None or name not in self.table.known or name in self.table.fixed:
            return False
        return self.table.stays is not None or not asked.isdisjoint({"weights", "na_values"})

    def _drop_unused_states(self, at: int, codes: Codes) -> None:
        variable = self.variables[at].without_missing_state()
        if variable.arity and name_key(variable.name) in self.origins and not variable.pooled:
            is_used = np.bincount(codes, minlength=MISSING_CODE + 1)[: variable.arity] > 0
            is_used[: variable.n_bins] = True
            moved = np.full(MISSING_CODE + 1, MISSING_CODE, np.uint8)
            moved[: variable.arity] = is_used.cumsum() - 1
            codes[:] = moved[codes]
            variable = replace(variable, states=tuple(compress(variable.states, is_used)))
        self.variables[at] = variable

    def _read_in_batches(self, columns: list[int], matrix: _CodeMatrix, batch_rows: int) -> None:
        whole, start = set[int](), 0
        for batch in self.raw.batches(columns, batch_rows) if columns else ():
            first = batch.first_row - self.raw.first_row
            stays = (
                slice(None)
                if self.table.stays is None
                else self.table.stays[first : first + batch.n_rows]
            )
            size = batch.n_rows if isinstance(stays, slice) else int(np.count_nonzero(stays))
            rows, start = slice(start, start + size), start + size
            places = [place for place, at in enumerate(columns) if at not in whole]
            work = partial(
                self._read_column, columns, batch, stays, partial(matrix.write, rows=rows)
            )
            with _shared(work, places, batch.n_rows) as unclear:
                whole.update(at for at in unclear if at is not None)
        for at in whole:
            matrix.write(
                at, self._encoded(self.variables[at], self.table.only_staying(self.raw.load(at)))
            )

    def _read_column(
        self,
        columns: list[int],
        batch: RawTable,
        stays: Flags | slice,
        write: Callable[[int, Encoded], None],
        place: int,
    ) -> int | None:
        """Returns the column if its cells can only be understood all together."""
        variable = self.variables[at := columns[place]]
        floats = batch.floats(place) if variable.is_measurement else None
        if not (encoded := encode_floats(variable, None if floats is None else floats[stays])):
            column = batch.load(place)
            if batch.n_rows < self.raw.n_rows and not reads_cell_by_cell(variable, column):
                return at
            encoded = self._encoded(variable, column.only(stays))
        write(at, encoded)
        return None

    def _encoded(self, variable: Variable, column: RawColumn) -> Encoded:
        fitted = fit_plain_codes(column, finds_order=False)
        if fitted and fitted.variable.reads_like(variable):
            return fitted.encoded
        return encode_column(variable, column, self.advice)

    def _apply_policy(self, at: int, codes: Codes) -> bool:
        """Give the missing values their state, if they are to have one. Returns if any are left."""
        if at in self.table.latent or codes.max(initial=0) != MISSING_CODE:
            return at in self.table.latent
        if self.options.missing == "error":
            row = self.table.staying(np.arange(self.raw.n_rows))[codes.argmax()]
            raise missing_value_error(self.table.index.names[at], self.raw.row_name(row))
        count = int(np.count_nonzero(codes == MISSING_CODE))
        if not (stay_missing := self.settle_missing(at, count, len(codes))):
            codes[:] = with_missing_as_state(self.variables[at], codes)
        return stay_missing

    def settle_missing(self, at: int, count: int, n_rows: int) -> bool:
        """Note a column's missing values. They stay missing unless its variable has their state."""
        variable, name = self.variables[at], self.table.index.names[at]
        policy = self.options.missing
        is_decided = name_key(name) in self.table.fixed or variable.continuous
        is_decided |= self.options.is_ordinal(name)
        if is_decided and policy not in FILLING_POLICIES:
            if variable.has_missing_state:
                return False
            policy = "em"
        is_asked = "missing" in self.options.asked and policy == self.options.missing
        text = f"has {count:,} missing value{'s' * (count > 1)}{_FATES.get(policy, '')}"
        self.table.note(name, text, "missing", Level.INFO if is_asked else Level.ROUTINE)
        if policy != "state":
            return True
        if count == n_rows and variable.without_missing_state().arity > 1:
            text = "is empty; if it is a hidden variable, pass missing='em'"
            self.table.note(name, text, "empty", Level.DOUBT)
        self.variables[at] = variable.with_missing_state()
        return False

    def with_last_bins(self, dataset: Dataset, classes: Codes | None) -> Dataset:
        """Find the cut points that need the other columns, and a Table's that are outdated."""

        def is_due(name: Name, binning: Binning) -> bool:
            if name_key(name) not in self.table.known:
                return binning.method in INFORMED_METHODS
            has_target = binning.method != "mdl" or binning.target in dataset.index
            return has_target and self._is_outdated(self.table.index.position(name))

        binnings = {at: x for at, x in dataset.binnings.items() if is_due(dataset.names[at], x)}
        if not binnings:
            return dataset
        dataset = discretised(dataset, binnings, dataset.weights, classes)
        notes = [
            self.table.fitter.note_on_bins(dataset.variables[at], x) for at, x in binnings.items()
        ]
        self.table.notes[:0] = notes
        return dataset

    def source(self) -> Source:
        names = self.table.index.names
        chosen = self.options.chosen_treatments(names)
        return Source(
            names,
            self.raw.n_rows,
            self.raw.index,
            rows=None if self.table.stays is None else np.flatnonzero(self.table.stays),
            kept=self.table.kept,
            options=self.options,
            binnings=self.binnings,
            origins=self.origins,
            chosen=frozenset(chosen.union(self.prepared.source.chosen if self.prepared else ())),
            latent=tuple(self.variables[at].name for at in sorted(self.table.latent)),
        )
