"""Where every function's `data` comes in: it is opened, and its options are checked."""

import difflib
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeAlias

from gpubn._errors import GpubnError, warn
from gpubn._names import Name, NameIndex, canonical_key, listing, name_key
from gpubn._notes import Level, Note, announce
from gpubn._table.dataset import Dataset
from gpubn._table.file_options import STANDARD_INPUT, Reading
from gpubn._table.inverse import to_raw
from gpubn._table.keys import with_levels_as_columns
from gpubn._table.options import Options, PerColumn
from gpubn._table.raw import RawTable
from gpubn._table.readers import TableFile, is_kind, read_raw, with_reading
from gpubn._table.readers.blocks import blocks_elsewhere, blocks_if_large
from gpubn._table.roles import lost_roles
from gpubn._table.schema import NO_SCHEMA, Schema
from gpubn._table.stored import check_gathering
from gpubn._table.streaming import can_stream, fit_transform_in_blocks
from gpubn._table.transform import fit_transform
from gpubn._table.variable import Variable

# A path; a pandas, Polars, Dask or cuDF frame; an Arrow table; an array; or a Table.
Data: TypeAlias = Any


def load(
    data: Data,
    preparation: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    like: Schema | None = None,
    columns: Iterable[Name] | None = None,
    keys: Mapping[str, Name | None] | None = None,
    new_labels: bool = False,
    fill: bool = True,
    quiet: bool = False,
    in_blocks: bool = False,
) -> Dataset:
    """Rows to learn from, or to measure. The arguments are those of `open_table` and its `load`."""
    columns = None if columns is None else list(columns)
    opened = open_table(data, preparation, seed=seed, like=like, keys=keys, in_blocks=in_blocks)
    return opened.load(columns, new_labels=new_labels, fill=fill, quiet=quiet)


def load_rows(
    data: Data,
    schema: Schema,
    preparation: Mapping[str, Any] | None = None,
    *,
    unknown: str = "error",
    ignore: Collection[Name] = (),
    roles: bool = False,
) -> Dataset:
    """Rows for a fitted network. The arguments are those of `open_table` and its `load_rows`."""
    opened = open_table(data, preparation, like=schema)
    return opened.load_rows(unknown=unknown, ignore=ignore, roles=roles)


def open_table(
    data: Data,
    preparation: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    like: Schema | None = None,
    keys: Mapping[str, Name | None] | None = None,
    every_column: bool = False,
    in_blocks: bool = False,
) -> "OpenTable":
    """Check the keywords of `read_table`. No cell is read yet.

    Args:
        data: As for any public function, or a `Dataset`, a `RawTable` or an `OpenTable`.
        seed: The calling function's own.
        like: The schema of an earlier table, by which these rows are read. Keywords override it.
        keys: The column, if any, that each option such as `cluster` names. It is no variable.
        every_column: Whether the raw table must also have the columns that are left out.
        in_blocks: Whether the caller can take a table that is not in memory (`stored.py`).
    """
    data, given = with_reading(data, preparation or {})
    if isinstance(data, OpenTable):
        return data.with_keywords(given)
    named = {option: name for option, name in (keys or {}).items() if name is not None}
    for option, name in named.items():
        if not isinstance(name, Name):
            raise GpubnError(f"{option} must be a column's name, not a {type(name).__name__}.")
    # A frame may have a column of that name.
    prepared = vars(data).get("_dataset") if hasattr(data, "__dict__") else None
    data = (
        prepared if isinstance(prepared, Dataset) else with_levels_as_columns(data, named.values())
    )
    like = like or NO_SCHEMA
    if isinstance(data, Dataset) and not data.is_held:
        opened = OpenTable(data, given, like, named, every_column, in_blocks)
        if in_blocks and not named and opened._as_prepared():
            return opened
        data, own = data.source.made_of or (data.held(), {})
        # Only work that stays in blocks cannot start from the Table as it would be in memory.
        if in_blocks or named:
            given = {**own, **given}
        else:
            data = load(data, own, quiet=True)
    if seed and (given or not isinstance(data, Dataset)):
        given = {"seed": seed, **given}
    return OpenTable(data, given, like, named, every_column, in_blocks)


@dataclass(frozen=True, eq=False)
class OpenTable:
    """Data with its options. A `Table` stands for the rows and the keywords that it was made of."""

    data: Data
    given: Mapping[str, Any]
    like: Schema
    keys: Mapping[str, Name]
    every_column: bool
    in_blocks: bool = False

    def __post_init__(self) -> None:
        self._schema.options(self.given)

    @property
    def prepared(self) -> Dataset | None:
        return self.data if isinstance(self.data, Dataset) else None

    @cached_property
    def raw(self) -> RawTable:
        wants, keys = self._schema.options(self.given).wants, NameIndex(self.keys.values())
        if self.prepared is not None:
            return to_raw(self.prepared, self._schema.options(self.given), self.keys)
        return _read(self.data, self.like, lambda x: self.every_column or wants(x) or x in keys)

    @cached_property
    def options(self) -> Options:
        prepared = self.prepared
        earlier = prepared.options.model_keywords(prepared.index) if prepared else {}
        return self._schema.options({**earlier, **self.given}, self.raw.names)

    @property
    def names(self) -> list[Name]:
        """The columns that the options do not leave out."""
        return [name for name in self.raw.names if self.options.wants(name)]

    def with_keywords(self, preparation: Mapping[str, Any]) -> "OpenTable":
        """With further keywords. A file that is already open is not opened again."""
        if not preparation:
            return self
        is_open = "raw" in vars(self) and self.prepared is None
        data = self.raw if is_open else self.data
        return replace(self, data=data, given={**self.given, **preparation})

    def load(
        self,
        columns: Iterable[Name] | None = None,
        *,
        new_labels: bool = False,
        fill: bool = True,
        quiet: bool = False,
        **preparation: Any,
    ) -> Dataset:
        """The variables of `like`, as far as the options leave them, and the rest fitted afresh.

        Args:
            columns: The only ones that are needed.
            new_labels: Whether a label that a variable of `like` lacks becomes a state.
            fill: Whether to apply a policy that fills missing values.
            quiet: Whether the notes raise no warning.
        """
        names = None if columns is None else list(columns)
        # Missing values in any column can decide which rows stay, or how they are filled.
        is_alone = self.like.variables or {*self.given, *preparation} <= {"seed"}
        if names is not None and self.prepared is None and is_alone:
            preparation["columns"] = names
        opened = self.with_keywords(preparation)
        if dataset := opened._as_prepared():
            notes = opened._lost_roles(dataset)
            dataset = replace(dataset, notes=(*dataset.notes, *notes)) if notes else dataset
        else:
            dataset = (None if new_labels else opened._stored()) or opened._fit_transform(
                new_labels, fill
            )
            earlier = opened._notes_that_hold(dataset)
            notes = [x for x in dataset.notes if x not in earlier] + opened._lost_roles(dataset)
            dataset = replace(dataset, notes=(*earlier, *notes))
        if not quiet:
            announce(notes)
        if names is None:
            return dataset
        return dataset.select(sorted({dataset.index.position(name) for name in names}))

    def load_rows(
        self, *, unknown: str = "error", ignore: Collection[Name] = (), roles: bool = False
    ) -> Dataset:
        """Exactly the variables of `like`. Its policy for missing values is not applied again.

        Args:
            unknown: Whether a cell that fits no state is an `"error"`, or `"missing"`.
            ignore: Variables whose columns are not read, such as the one that is predicted.
            roles: Whether weights and interventions count.
        """
        raw, given, prepared = self.raw, dict(self.given), self.prepared
        self._check_columns(ignore)
        recorded = self.like if prepared is None else self._schema
        schema = replace(recorded, variables=self.like.variables, group=None, reference=())
        schema = replace(schema, missing=None, max_missing_per_row=None)
        if not roles:
            schema = replace(schema, weight_kind=None, intervention=None)
            given |= {"weights": None, "intervention": None}
        options, keys = schema.options(given, raw.names), list(self.keys.values())
        dataset = schema.transform(
            raw, options, unknown=unknown, prepared=prepared, keys=keys, ignore=ignore
        )
        notes = [note for note in dataset.notes if note.kind != "missing"]
        if names := [x.name for x in schema.variables if options.contradicts(x)]:
            is_on_bins = options.ordinal is None and options.scale == PerColumn("auto")
            own = "states or bins" if is_on_bins else "states or scales"
            text = (
                f"The network has its own {own} for {listing(names)}, so the options that "
                "ask for others have no effect on these rows. To change them, fit it again."
            )
            notes.append(Note(text, "options_ignored", Level.DOUBT))
        announce(notes + self._lost_roles(dataset) * roles)
        return dataset

    def _lost_roles(self, dataset: Dataset) -> list[Note]:
        """The roles of `like` that a Table lacks. For other data, `transform` notes them."""
        if self.prepared is None:
            return []
        present = {*self.prepared.options.asked, *dataset.schema.keywords(), *self.given, "group"}
        return lost_roles(self.like, present | {*["weights"] * (dataset.empty.weights is not None)})

    def _notes_that_hold(self, dataset: Dataset) -> list[Note]:
        """A Table's notes, but for those on a column that has now become another variable."""
        if self.prepared is None:
            return []
        same = set(self.prepared.variables)
        changed = NameIndex(x.name for x in dataset.variables if x not in same)
        return [x for x in self.prepared.notes if not any(name in changed for name in x.columns)]

    @cached_property
    def _schema(self) -> Schema:
        """What is decided before any keyword: `like`, or a Table's roles and columns under it."""
        if (prepared := self.prepared) is None:
            return self.like
        index, chosen = self.like.index, prepared.source.chosen

        def wanted(own: Variable) -> Variable:
            if own.name not in index:
                return own
            other = self.like.variables[index.position(own.name)]
            # Bins that were asked for override the record, as the same keywords would. A variable
            # without a type is from a file that cannot say how numbers were binned.
            if prepared.options.is_ordinal(own.name) and not other.ordinal:
                return own
            is_own = name_key(own.name) in chosen or not (other.kind or other.is_measurement)
            is_kept = is_own and (own.is_measurement or other.continuous)
            if own.continuous and other.continuous:
                own = replace(own, scale=other.scale)
            return own if is_kept or other == own else other

        variables = tuple(map(wanted, prepared.schema.variables))
        return replace(prepared.schema, variables=variables, left_out=())

    def _as_prepared(self) -> Dataset | None:
        """The Table's own dataset, if nothing would change it."""
        if (prepared := self.prepared) is None or self.given:
            return None
        has_keys = all(
            name_key(name) in prepared.source.kept and name not in prepared.index
            for name in self.keys.values()
        )
        variables, own = self._schema.variables, prepared.schema.variables
        if variables == own or prepared.is_held:
            return prepared if has_keys and variables == own else None
        # A result's scales are no reason to read a table in blocks again.
        pairs = zip(variables, own, strict=True)
        if not all(x.reads_like(other) and x.states == other.states for x, other in pairs):
            return None
        return prepared.described(
            variables=tuple(sorted(variables, key=lambda x: canonical_key(x.name)))
        )

    def _stored(self) -> Dataset | None:
        """The rows in blocks, if they are on a cluster or a GPU, or too many for memory."""
        options = self._schema.options(self.given)
        if not self.in_blocks or self.keys or self.prepared is not None:
            return None
        source = blocks_elsewhere(self.data, options.wants) if can_stream(options) else None
        # Its owner may go on to assign to a Dask DataFrame. The copy is only of its recipe.
        data = self.data.copy() if is_kind(self.data, "dask", "DataFrame") else self.data
        if source is None:
            data, source = self.raw, blocks_if_large(self.raw, options.wants)
        if source is None:
            return None
        raw, like = source.raw, self.like
        options = like.options(self.given, raw.names)
        named, present = [*like.index.names, *options.states], NameIndex(raw.names)
        may_be_hidden = "missing" in options.asked and not all(x in present for x in named)
        if may_be_hidden or raw.weights is not None or not can_stream(options):
            check_gathering(source.n_bytes, raw.n_rows)
            return None
        dataset = fit_transform_in_blocks(source, options, like, {*map(name_key, like.index.names)})
        return dataset.described(source=replace(dataset.source, made_of=(data, self.given)))

    def _fit_transform(self, new_labels: bool, fill: bool) -> Dataset:
        index = NameIndex(self.raw.names)
        for option, name in self.keys.items():
            index.position(name, option)
        like = self._schema
        if new_labels and self.prepared is None:
            # A variable without a type is from a file that keeps no record.
            like = like.with_variables(variable for variable in like.variables if variable.kind)
        return fit_transform(
            self.raw,
            self.options,
            like,
            prepared=self.prepared,
            fixed=set(map(name_key, self.like.index.names)),
            keys=list(self.keys.values()),
            new_labels=new_labels,
            fill=fill,
        )

    def _check_columns(self, ignore: Collection[Name]) -> None:
        """Refuse a table that is not for this network, and warn of a name that seems misspelt."""
        variables, names = self.like.index, self.names
        self.options.check_names(
            NameIndex([*self.raw.names, *variables.names, *self.like.left_out])
        )
        if not any(name in variables for name in names):
            raise GpubnError(
                f"The table has none of the network's variables: its columns are "
                f"{listing(names)}, and the network has {listing(variables.names)}."
            )
        found = NameIndex([*names, *ignore])
        lacking = {name_key(name).casefold(): name for name in variables.names if name not in found}
        options = self.options
        in_roles = (options.weight_column, options.intervention, options.group)
        known = NameIndex([*variables.names, *self.like.left_out, *self.keys.values(), *in_roles])
        for name in (name for name in names if lacking and name not in known):
            if close := difflib.get_close_matches(
                name_key(name).strip().casefold(), lacking, 1, 0.8
            ):
                warn(
                    f"Column {name!r} is not in the network and is ignored, while variable "
                    f"{lacking[close[0]]!r} has no column. If they are the same, rename the column."
                )
                return


def _read(data: Data, like: Schema, wanted: Callable[[Name], bool]) -> RawTable:
    """A file is read with the recorded options, unless only the defaults find its columns."""
    if isinstance(data, str | os.PathLike):
        data = TableFile(os.fspath(data), Reading())
    if like.variables and getattr(getattr(data, "columns", None), "nlevels", 1) > 1:
        # The variables of an unrolled network are named by pairs, which pandas makes into levels.
        data = data.set_axis(data.columns.to_flat_index(), axis=1)
    if not isinstance(data, TableFile) or like.reading == Reading():
        return read_raw(data, None, wanted)
    own = {each.name: getattr(data.reading, each.name) for each in fields(Reading)}
    own = {name: value for name, value in own.items() if value != getattr(Reading, name)}
    recorded = replace(like.reading, **own)
    # Any bytes are valid cp1252, so a UTF-8 file would be misread if that came first.
    readings = [replace(recorded, encoding=data.reading.encoding), recorded, data.reading]
    outcomes: dict[Reading, RawTable | GpubnError] = {}
    for reading in [recorded] if data.path == STANDARD_INPUT else dict.fromkeys(readings):
        try:
            raw = read_raw(data, reading, wanted, inherited=reading != data.reading)
        except GpubnError as error:
            outcomes[reading] = error
            continue
        if any(name in like.index for name in raw.names):
            return _with_note_on_skipped_rows(raw, data.reading)
        outcomes[reading] = raw
    if isinstance(outcome := outcomes[recorded], GpubnError):
        raise outcome
    return outcome


def _with_note_on_skipped_rows(raw: RawTable, own: Reading) -> RawTable:
    """Nothing shows whether the same rows of another file are data."""
    rows = raw.reading.skip_rows
    if not (rows and isinstance(rows, tuple) and own.skip_rows is None):
        return raw
    text = (
        f"Skipped the rows {listing(rows)}, as in the first table. "
        "To keep them, read the file with skip_rows=[]."
    )
    return replace(raw, notes=(Note(text, "rows_skipped", Level.DOUBT), *raw.notes))
