"""From a raw table to a dataset. First rows and later ones take the same steps:

1. The options, the weights and the limits on missing values settle which columns and rows stay.
2. Each column is encoded. One whose variable is known is read in batches of rows (`encoding.py`).
   Any other is read whole, one column at a time, and fitted in the same pass (`fitting.py`).
3. The interventions and the groups are read, and missing values are filled if that is asked.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Codes, Flags, Floats, Positions
from gpubn._errors import GpubnError, check_choice
from gpubn._memory import require_memory
from gpubn._names import Name, NameIndex, canonical_key, listing
from gpubn._notes import Level, Note
from gpubn._table import roles
from gpubn._table.binning import Binning, discretised
from gpubn._table.dataset import Dataset, Group
from gpubn._table.encoding import (
    Encoded,
    encode_column,
    encode_floats,
    missing_rows,
    reads_cell_by_cell,
    with_missing_as_state,
    with_new_labels,
)
from gpubn._table.filling import fill_in_place
from gpubn._table.fitting import (
    ColumnFitter,
    FittedColumn,
    column_note,
    fit_plain_codes,
    fit_plain_floats,
)
from gpubn._table.inverse import state_cells
from gpubn._table.options import FILLING_POLICIES, INFORMED_METHODS, Options
from gpubn._table.raw import BATCH_ROWS, Origin, RawColumn, RawTable
from gpubn._table.schema import NO_SCHEMA, ROLES, Schema
from gpubn._table.source import KeptColumn, Source
from gpubn._table.types.infer import TypedColumn
from gpubn._table.types.notation import plain
from gpubn._table.variable import MISSING_CODE, MISSING_STATE, Variable

MAX_ROWS = 2**31 - 1
# Past so many cells, a binned column's numbers are not held, but read again when they are needed.
_MAX_HELD_CELLS = 10_000_000
_FATES = {
    "state": f", kept as the state {MISSING_STATE!r}",
    "marginal": ", filled by drawing from its distribution",
    "nearest": ", filled from the nearest complete row",
    "em": "",
}


def fit_transform(
    raw: RawTable,
    options: Options,
    like: Schema = NO_SCHEMA,
    *,
    prepared: Dataset | None = None,
    fixed: Collection[str] | None = None,
    keys: Sequence[Name] = (),
    new_labels: bool = False,
    fill: bool = True,
) -> Dataset:
    """Rows to learn from. The dataset's schema is `like`, with the columns that it lacks fitted.

    Args:
        prepared: The dataset from which `raw` was made. Its codes serve where they still apply.
        fixed: The variables of `like` that a graph needs as they are. By default, all.
        keys: Columns to keep at hand, such as that of `cluster`.
        new_labels: Whether a label that a variable of `like` lacks becomes a state.
        fill: Whether to apply a policy that fills missing values.
    """
    if not raw.n_rows or not raw.names:
        raise GpubnError("The table is empty: it needs at least one row and one column.")
    # Without the labels that are now missing values, a Table's column may have another type.
    free = (x for x in like.variables if fixed is not None and str(x.name) not in fixed)
    retyped = NameIndex(x.name for x in free if options.takes_states_of(x))
    known = [x for x in options.still_decided(like.variables) if x.name not in retyped]
    hidden = _hidden_variables(raw, options, known)
    advice = "Correct it, or pass the graph's edges alone to use the table's own states."
    table = _Selection(raw, options, like, [*known, *hidden], advice, prepared, fixed)
    table.add_latent(variable.name for variable in hidden)
    options.check_names(table.index)
    if hidden:
        text = (
            f"The table has no column {listing(x.name for x in hidden)}, so EM treats that as "
            "hidden. If it is meant to be observed, check the name; if not, an empty column avoids "
            "this warning."
        )
        table.notes.append(Note(text, "hidden", Level.DOUBT))
    chosen = table.choose_columns(keys)
    if new_labels:
        table.add_new_labels(chosen)
    dataset = _run(table, chosen, keys, needs_rows=True)
    if dataset.loaded_by.weight_kind == "frequency" and options.weight_kind == "auto":
        table.notes += roles.doubt_about_frequencies(dataset)
    if fill and dataset.has_missing and options.missing in FILLING_POLICIES:
        table.notes += fill_in_place(dataset)
        dataset = replace(dataset, has_missing=False)
    return replace(dataset, notes=table.sorted_notes())


def transform(
    schema: Schema,
    raw: RawTable,
    options: Options,
    *,
    unknown: str = "error",
    prepared: Dataset | None = None,
    keys: Sequence[Name] = (),
    ignore: Collection[Name] = (),
    batch_rows: int = BATCH_ROWS,
) -> Dataset:
    """Rows as exactly the schema's variables. One that has no column is missing in every row.

    Args:
        unknown: Whether a cell that fits no state is an `"error"`, or `"missing"`.
        prepared, keys: As for `fit_transform`.
        ignore: Variables whose columns are not read.
        batch_rows: How many rows are read at once. It does not change the result.
    """
    is_strict = check_choice("unknown", unknown, ("error", "missing")) == "error"
    advice = "Correct it, or pass unknown='missing' to treat it as a missing value."
    known = [options.rewritten(variable) for variable in schema.variables]
    table = _Selection(raw, options, schema, known, advice if is_strict else None, prepared, None)
    names, ignored = schema.index.names, NameIndex(ignore)
    table.add_latent(
        x for x in names if x not in table.index or x in ignored or not options.wants(x)
    )
    dataset = _run(table, [table.index.position(x) for x in names], keys, batch_rows)
    if dataset.has_missing and dataset.schema.fills:
        present = [at for at, name in enumerate(dataset.names) if name not in dataset.latent]
        values = dataset.values()
        values[present] = dataset.select(present).filled().values()
        dataset = dataset.with_values(values)
    return replace(dataset, notes=table.sorted_notes())


def _run(
    table: _Selection,
    chosen: list[int],
    keys: Sequence[Name],
    batch_rows: int = BATCH_ROWS,
    needs_rows: bool = False,
) -> Dataset:
    raw, options, reader, encoder = table.raw, table.options, _RoleReader(table), _Encoder(table)
    require_memory(
        raw.n_rows * (2 * len(chosen) + 24),
        f"A table of {raw.n_rows:,} rows and {len(chosen):,} columns",
        "Use fewer rows, or choose columns with columns=.",
    )
    # States and bins come from the rows that stay, so those are settled first.
    weights, weight_kind = reader.weights(), None
    if weights is not None:
        table.drop_rows(weights == 0, "have a weight of zero", needs_rows)
    if options.limits_missing:
        chosen = table.apply_limits(chosen, weights, needs_rows)
    if weights is not None:
        weights, weight_kind, note = roles.scale_weights(
            table.staying(weights), options.weight_kind
        )
        table.notes.append(note)
    table.fitter = ColumnFitter(options, weights, weight_kind == "frequency")

    dataset = encoder.encode(chosen, batch_rows)
    for name in (name for name in keys if name in table.index):
        table.kept[str(name)] = KeptColumn(raw.load(table.index.position(name)))
    intervened, numbered = reader.interventions(dataset.index)
    dataset = replace(dataset, weights=weights, intervened=intervened, group=reader.group())
    schema = reader.schema(dataset, weight_kind, numbered)
    dataset = replace(dataset, loaded_by=schema, source=encoder.source())
    has_target = options.bin_target is not None and options.bin_target in table.index
    classes = (
        reader.states_of(options.bin_target).codes if has_target and dataset.binnings else None
    )
    return encoder.with_last_bins(dataset, classes)


def _hidden_variables(raw: RawTable, options: Options, known: list[Variable]) -> list[Variable]:
    """Under EM, those without a column that `states` names, or that a network needs."""
    if options.missing != "em":
        return []
    present, needed = NameIndex(raw.names), NameIndex(options.columns or ())
    given = filter(None, map(options.given_variable, options.states))
    named = [*(x for x in known if x.arity and x.name in needed), *given]
    return [variable for variable in named if variable.name not in present]


class _Selection:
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
        self.known = {str(variable.name): variable for variable in known}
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
        in_roles = {str(x) for x in (options.weight_column, options.intervention) if x is not None}
        unwanted = {*in_roles, *map(str, options.drop), *map(str, keys)}
        chosen = dict.fromkeys(self.index.position(x) for x in named if str(x) not in unwanted)
        for at, name in enumerate(names):
            if at not in chosen and str(name) not in in_roles:
                self.note(name, "was left out, as asked", "left_out")
        return list(chosen)

    def add_new_labels(self, chosen: list[int]) -> None:
        for at in set(chosen) - self.latent:
            if (variable := self.variable_at(at)) and variable.arity:
                self.known[str(variable.name)] = with_new_labels(variable, self.raw.load(at))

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
            limit = None if str(name) in self.fixed else options.max_missing_share
            if limit is not None and (share := np.average(is_missing, weights=weights)) > limit:
                self.note(name, f"was left out: {share:.1%} of it is missing", "left_out")
            else:
                staying.append(at)
                per_row += is_missing
        if options.missing == "drop":
            self.drop_rows(per_row > 0, "have a missing value", needs_rows)
        elif (most := options.max_missing_per_row) is not None:
            self.drop_rows(per_row > most, f"have more missing values than {most}", needs_rows)
        return staying

    def drop_rows(self, unwanted: Flags, why: str, needs_rows: bool) -> None:
        if not (count := np.count_nonzero(self.staying(unwanted))):
            return
        self.stays = ~unwanted if self.stays is None else self.stays & ~unwanted
        if needs_rows and not self.stays.any():
            raise GpubnError(
                f"No row is left: all {why}. "
                "Check weights=, missing=, max_missing_per_row= and max_missing_share=."
            )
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
        self.notes.append(found)
        # An identifier can still serve as a Table's `cluster` or `unit`.
        if self._has_room():
            self.kept[str(column.name)] = KeptColumn(_unshared(column))
        return None

    def _has_room(self) -> bool:
        return (len(self.kept) + 1) * self.raw.n_rows <= _MAX_HELD_CELLS

    def variable_at(self, at: int) -> Variable | None:
        return self.known.get(str(self.index.names[at]))

    def load(self, at: int) -> RawColumn:
        return self.fitter.as_asked(self.options.with_recorded_mark(self.raw.load(at)))

    def keep(self, at: int, column: RawColumn) -> None:
        """Hold on to the cells that a variable's codes lose."""
        if self._has_room():
            kept = KeptColumn(replace(_unshared(column), dictionary=column.values, as_written=None))
        else:
            kept = KeptColumn(partial(_loaded, self.raw, at, self.fitter), column)
        self.kept[str(column.name)] = kept


class _CodeMatrix:
    """Each column is written straight to its place, so that the table is never held twice."""

    def __init__(self, names: dict[int, Name], n_rows: int) -> None:
        """`names` holds the columns that may come, by their position in the raw table."""
        ordered = sorted(names, key=lambda at: canonical_key(names[at]))
        self._places = {at: place for place, at in enumerate(ordered)}
        self._codes = np.empty((len(names), n_rows), np.uint8)
        self._numbers: dict[int, Floats] = {}

    def line(self, at: int) -> Codes:
        return np.asarray(self._codes[self._places[at]])

    def write(self, at: int, encoded: Encoded, rows: slice = slice(None)) -> None:
        line = self.line(at)
        line[rows] = encoded.codes
        if encoded.numbers is not None:
            if at not in self._numbers:
                self._numbers[at] = np.empty(len(line))
            self._numbers[at][rows] = encoded.numbers

    def closed(self, written: Collection[int]) -> tuple[list[int], Codes, Floats | None]:
        """The columns that came, sorted by name, with their codes and their numbers."""
        order = [at for at in self._places if at in written]
        for new, at in enumerate(order):
            if new != self._places[at]:
                self._codes[new] = self.line(at)
        continuous = [at for at in order if at in self._numbers]
        numbers = np.empty((len(continuous), self._codes.shape[1]))
        for line, at in zip(numbers, continuous, strict=True):
            line[:] = self._numbers.pop(at)
        return order, self._codes[: len(order)], numbers if continuous else None


class _Encoder:
    """Turns the chosen columns into codes and numbers, and fits those that have no variable yet."""

    def __init__(self, table: _Selection) -> None:
        self.table, self.raw, self.options = table, table.raw, table.options
        self.prepared, self.advice = table.prepared, table.advice
        self.variables: dict[int, Variable] = {}
        self.binnings: dict[str, Binning] = {}
        self.origins = dict(table.prepared.source.origins if table.prepared else {})

    def encode(self, chosen: list[int], batch_rows: int) -> Dataset:
        n_rows = (
            self.raw.n_rows if self.table.stays is None else int(np.count_nonzero(self.table.stays))
        )
        matrix = _CodeMatrix({at: self.table.index.names[at] for at in chosen}, n_rows)
        unread, complete = [], set()
        for at in chosen:
            if (variable := self.table.variable_at(at)) is None:
                if fitted := self._fit(at):
                    self.variables[at] = fitted.variable
                    matrix.write(at, fitted.encoded)
                    if fitted.is_complete:
                        complete.add(at)
                continue
            self.variables[at] = variable
            if encoded := self._at_hand(at, variable, n_rows):
                matrix.write(at, encoded)
            else:
                unread.append(at)
            if at not in self.table.latent and (variable.cuts is not None or variable.pooled):
                self.table.kept[str(variable.name)] = KeptColumn(partial(self.raw.load, at))
        self._read_in_batches(unread, matrix, batch_rows)
        if not self.variables:
            reasons = (note for note in self.table.sorted_notes() if note.columns)
            raise GpubnError(
                f"No column is left. {' '.join(list(reasons)[:5])} Name those to keep in columns=."
            )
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
        )

    def _fit(self, at: int) -> FittedColumn | None:
        """None if the column is left out."""
        name, options = self.table.index.names[at], self.options
        is_plain = self.table.stays is None and options.has_defaults_for(name)
        is_named, fitted = str(name) in options.continuous, None
        if is_plain and (is_named or (options.finds_continuous and options.bins.of(name))):
            fitted = fit_plain_floats(name, self.raw.floats(at))
        if fitted is None:
            column = self.table.load(at)
            self.origins.pop(str(name), None)
            if column.origin is not Origin.DECLARED and str(name) not in options.states:
                self.origins[str(name)] = column.origin
            fitted = fit_plain_codes(column) if is_plain and not is_named else None
        if fitted is None:
            typed = None
            # With limits on missing values, the columns have been screened already.
            is_screened = not (options.limits_missing or is_named or str(name) in options.states)
            if is_screened and not (typed := self.table.screened(column)):
                return None
            is_same = self.table.stays is None and self.table.fitter.weights is None
            fitted = self.table.fitter.fit(
                self.table.only_staying(column), typed if is_same else None
            )
            if fitted.variable.cuts is not None or fitted.variable.pooled:
                self.table.keep(at, column)
        self.table.notes += fitted.notes
        if fitted.binning:
            self.binnings[str(name)] = fitted.binning
        return fitted

    def _at_hand(self, at: int, variable: Variable, n_rows: int) -> Encoded | None:
        """The rows of a known variable, if no cell has to be read for them."""
        if at in self.table.latent:
            numbers = np.full(n_rows, np.nan) if variable.continuous else None
            return Encoded(np.full(n_rows, MISSING_CODE, np.uint8), numbers)
        if self.prepared is None or variable.name not in (prepared := self.prepared).index:
            return None
        own = prepared.variables[place := prepared.index.position(variable.name)]
        if own.cuts == variable.cuts and (binning := prepared.source.binnings.get(str(own.name))):
            self.binnings[str(own.name)] = binning
        codes = self.table.staying(prepared.observed_codes(place))
        if own.without_missing_state() == variable.without_missing_state():
            numbers = self.table.staying(prepared.numbers_of(place)) if own.continuous else None
            return Encoded(codes, numbers)
        # A network from a file without cut points knows the bins only by their names.
        if own.cuts is not None and variable.cuts is None and own.states[0] in variable.states:
            return encode_column(variable, state_cells(own, codes), self.advice)
        return None

    def _is_outdated(self, at: int) -> bool:
        """Whether a Table's variable was decided from other rows or weights than count now."""
        name, asked = str(self.table.index.names[at]), self.options.asked
        if self.prepared is None or name not in self.table.known or name in self.table.fixed:
            return False
        return self.table.stays is not None or not asked.isdisjoint({"weights", "na_values"})

    def _drop_unused_states(self, at: int, codes: Codes) -> None:
        variable = self.variables[at].without_missing_state()
        if variable.arity and str(variable.name) in self.origins and not variable.pooled:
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
            for place, at in enumerate(columns):
                variable = self.variables[at]
                if at in whole:
                    continue
                floats = batch.floats(place) if variable.is_measurement else None
                if encoded := encode_floats(variable, None if floats is None else floats[stays]):
                    matrix.write(at, encoded, rows)
                    continue
                column = batch.load(place)
                if batch.n_rows == self.raw.n_rows or reads_cell_by_cell(variable, column):
                    matrix.write(at, self._encoded(variable, column.only(stays)), rows)
                else:
                    whole.add(at)
        for at in whole:
            matrix.write(
                at, self._encoded(self.variables[at], self.table.only_staying(self.raw.load(at)))
            )

    def _encoded(self, variable: Variable, column: RawColumn) -> Encoded:
        if (fitted := fit_plain_codes(column)) and fitted.variable == variable:
            return fitted.encoded
        return encode_column(variable, column, self.advice)

    def _apply_policy(self, at: int, codes: Codes) -> bool:
        """Give the missing values their state, if they are to have one. Returns if any are left."""
        if at in self.table.latent or codes.max(initial=0) != MISSING_CODE:
            return at in self.table.latent
        variable, policy, name = (
            self.variables[at],
            self.options.missing,
            self.table.index.names[at],
        )
        if policy == "error":
            row = self.table.staying(np.arange(self.raw.n_rows))[codes.argmax()]
            raise GpubnError(
                f"Column {name!r} has a missing value in {self.raw.row_name(row)}. "
                "Fill it, or choose missing='state', 'drop', 'marginal', 'nearest' or 'em'."
            )
        is_decided = str(name) in self.table.fixed or variable.continuous
        if is_decided and policy not in FILLING_POLICIES:
            if variable.has_missing_state:
                codes[:] = with_missing_as_state(variable, codes)
                return False
            policy = "em"
        count = int(np.count_nonzero(codes == MISSING_CODE))
        is_asked = "missing" in self.options.asked and policy == self.options.missing
        text = f"has {count:,} missing value{'s' * (count > 1)}{_FATES.get(policy, '')}"
        self.table.note(name, text, "missing", Level.INFO if is_asked else Level.ROUTINE)
        if policy != "state":
            return True
        if count == len(codes) and variable.without_missing_state().arity > 1:
            text = "is empty; if it is a hidden variable, pass missing='em'"
            self.table.note(name, text, "empty", Level.DOUBT)
        self.variables[at] = variable.with_missing_state()
        codes[:] = with_missing_as_state(self.variables[at], codes)
        return False

    def with_last_bins(self, dataset: Dataset, classes: Codes | None) -> Dataset:
        """Find the cut points that need the other columns, and a Table's that are outdated."""

        def is_due(name: Name, binning: Binning) -> bool:
            if str(name) not in self.table.known:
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


class _RoleReader:
    """Reads the weights, the interventions and the groups, and records how they were written."""

    def __init__(self, table: _Selection) -> None:
        self.table, self.raw, self.options = table, table.raw, table.options
        self.like, self.prepared, self.advice = table.like, table.prepared, table.advice
        self.role_columns = {str(column.name): column for column in table.like.role_columns}

    def _role_column(self, name: Name) -> RawColumn:
        return self.options.with_recorded_mark(self.raw.load(self.table.index.position(name)))

    def weights(self) -> Floats | None:
        """One for each raw row."""
        options = self.options
        if (name := options.weight_column) is not None:
            column, notation = self._role_column(name), options.notation(name)
            weights, written = roles.column_weights(column, notation, self.raw)
            self.role_columns.setdefault(str(name), written)
            self.table.note(name, "holds the weights", "role")
            return weights
        if options.weight_values is not None:
            return roles.listed_weights(options.weight_values, self.raw)
        return None if "weights" in options.asked else self.raw.weights

    def interventions(self, variables: NameIndex) -> tuple[Positions | None, tuple[Name, ...]]:
        """The variable that was set in each row, and the columns that numbers stood for."""
        if (name := self.options.intervention) is None:
            return None, ()
        prepared = self.prepared
        if (
            prepared
            and prepared.intervened is not None
            and str(name) == str(self.like.intervention)
        ):
            places = [variables.position(x) if x in variables else -1 for x in prepared.names]
            positions = np.array([*places, -1], np.int32)[prepared.intervened]
            return self.table.staying(positions), self.like.numbered
        column, notation = self._role_column(name), self.options.notation(name)
        numbered = roles.numbered_columns(self.raw.names, self.options, self.like)
        found = roles.read_interventions(column, notation, self.table.index, numbered, variables)
        self.role_columns[str(name)] = notation.variable(column.name, ())
        self.table.notes.append(found.note)
        return self.table.staying(found.positions), found.numbered

    def group(self) -> Group | None:
        if (name := self.options.group) is None:
            return None
        variable, codes = self.states_of(name)
        # Groups are often people, whose names must stay out of the schema.
        labelless = replace(variable, states=variable.states[: variable.n_bins], pooled=False)
        self.role_columns[str(name)] = replace(labelless, bin_means=None)
        self.table.note(name, "gives the groups", "role")
        if codes.max(initial=0) == MISSING_CODE:
            variable = variable.with_missing_state()
        return Group(variable, with_missing_as_state(variable, codes))

    def states_of(self, name: Name) -> Group:
        """A column's state or MISSING_CODE in each row, whether or not it is a variable too."""
        at = self.table.index.position(name)
        variable = self.table.variable_at(at) or self.options.given_variable(
            self.table.index.names[at]
        )
        column = self.table.only_staying(self.raw.load(at))
        if not variable and (recorded := self.role_columns.get(str(name))) and recorded.n_bins:
            variable = with_new_labels(recorded, column)
        if variable and variable.arity:
            return Group(variable, encode_column(variable, column, self.advice).codes.copy())
        fitted = self.table.fitter.discrete(
            self.table.fitter.typed(self.table.only_staying(self.table.load(at)))
        )
        return Group(fitted.variable, fitted.encoded.codes.copy())

    def schema(
        self, dataset: Dataset, weight_kind: str | None, numbered: tuple[Name, ...]
    ) -> Schema:
        options, names = self.options, self.table.index.names
        given = (options.weight_column, options.intervention, options.group)
        in_roles: Any = {
            role: names[self.table.index.position(name)]
            for role, name in zip(ROLES, given, strict=True)
            if name is not None
        }
        used = NameIndex([*dataset.names, *in_roles.values()])
        earlier: tuple[Name, ...] = ()
        if self.prepared is not None:
            earlier = (
                *self.prepared.schema.left_out,
                *(column.name for column in self.like.role_columns),
            )
        return Schema(
            reading=self.raw.reading,
            left_out=tuple(name for name in dict.fromkeys([*earlier, *names]) if name not in used),
            missing=options.missing,
            max_missing_per_row=options.max_missing_per_row,
            reference=tuple((name, plain(value)) for name, value in options.reference.items()),
            seed=options.seed if options.missing in FILLING_POLICIES else 0,
            weight_kind=weight_kind,
            numbered=numbered,
            role_columns=tuple(self.role_columns[str(name)] for name in in_roles.values()),
            **in_roles,
        )


def _unshared(column: RawColumn) -> RawColumn:
    """A categorical's indices are the user's own array, which may yet be written to."""
    is_shared = column.origin is Origin.DECLARED
    return replace(column, indices=column.indices.copy()) if is_shared else column


def _loaded(raw: RawTable, at: int, fitter: ColumnFitter) -> RawColumn:
    return fitter.as_asked(fitter.options.with_recorded_mark(raw.load(at)))
