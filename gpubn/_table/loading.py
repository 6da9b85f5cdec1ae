"""Where every function's `data` comes in: it is opened, and its options are checked."""

import difflib
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from gpubn._errors import GpubnError, warn
from gpubn._names import Name, NameIndex, listing
from gpubn._notes import Level, Note, announce
from gpubn._table.dataset import Dataset
from gpubn._table.keys import with_levels_as_columns
from gpubn._table.options import Options
from gpubn._table.raw import Origin, RawColumn, RawTable, from_numbers
from gpubn._table.readers import TableFile, read_raw, with_reading
from gpubn._table.reading import STANDARD_INPUT, Reading
from gpubn._table.roles import lost_roles
from gpubn._table.schema import NO_SCHEMA, Schema
from gpubn._table.transform import fit_transform, transform
from gpubn._table.variable import MISSING_CODE, Variable

# A path, a pandas or Polars frame, an Arrow table, a NumPy or CuPy array, or a Table.
Data: TypeAlias = Any

# A fitted network's variables cannot change.
_DECIDING_STATES = ("bins", "bin_method", "bin_target", "states", "continuous")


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
) -> Dataset:
    """Rows to learn from, or to measure. The arguments are those of `open_table` and its `load`."""
    columns = None if columns is None else list(columns)
    opened = open_table(data, preparation, seed=seed, like=like, keys=keys)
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
) -> "OpenTable":
    """Check the keywords of `read_table`. No cell is read yet.

    Args:
        data: As for any public function, or a `Dataset`, a `RawTable` or an `OpenTable`.
        seed: The calling function's own.
        like: The schema of an earlier table, by which these rows are read. Keywords override it.
        keys: The column, if any, that each option such as `cluster` names. It is no variable.
        every_column: Whether the raw table must also have the columns that are left out.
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
    if seed and (given or not isinstance(data, Dataset)):
        given = {"seed": seed, **given}
    return OpenTable(data, given, like or NO_SCHEMA, named, every_column)


@dataclass(frozen=True, eq=False)
class OpenTable:
    """Data with its options. A `Table` stands for the rows and the keywords that it was made of."""

    data: Data
    given: Mapping[str, Any]
    like: Schema
    keys: Mapping[str, Name]
    every_column: bool

    def __post_init__(self) -> None:
        self._schema.options(self.given)

    @property
    def prepared(self) -> Dataset | None:
        return self.data if isinstance(self.data, Dataset) else None

    @cached_property
    def raw(self) -> RawTable:
        wants, keys = self._schema.options(self.given).wants, NameIndex(self.keys.values())
        if self.prepared is not None:
            return _raw_again(self.prepared, self._schema.options(self.given), self.keys)
        return _read(self.data, self.like, lambda x: self.every_column or wants(x) or x in keys)

    @cached_property
    def options(self) -> Options:
        return self._schema.options(self.given, self.raw.names)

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
        dataset, notes = opened._as_prepared(), []
        if dataset is None:
            dataset = opened._fit_transform(new_labels, fill)
            notes = list(dataset.notes)
        if (prepared := self.prepared) is not None:
            present = {*prepared.options.asked, *dataset.schema.keywords(), *opened.given, "group"}
            present |= {"weights"} if dataset.weights is not None else set()
            notes = [x for x in notes if x not in prepared.notes] + lost_roles(self.like, present)
            dataset = (
                replace(dataset, notes=(*prepared.notes, *notes))
                if notes or dataset is not prepared
                else dataset
            )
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
        if refused := [keyword for keyword in _DECIDING_STATES if keyword in self.given]:
            raise GpubnError(
                f"{refused[0]}= does not apply to rows for a network that is already fitted, "
                "since it would change the network's variables. Give it to fit."
            )
        raw, given, prepared = self.raw, dict(self.given), self.prepared
        self.options.check_names(NameIndex(raw.names))
        self._check_columns(ignore)
        recorded = self.like if prepared is None else prepared.schema
        schema = replace(recorded, variables=self.like.variables, group=None, reference=())
        schema = replace(schema, missing="state", max_missing_per_row=None, left_out=())
        if not roles:
            schema = replace(schema, weight_kind=None, intervention=None)
            given |= {"weights": None, "intervention": None}
        dataset = transform(
            schema,
            raw,
            schema.options(given, raw.names),
            unknown=unknown,
            prepared=prepared,
            keys=list(self.keys.values()),
            ignore=ignore,
        )
        notes = [note for note in dataset.notes if note.kind != "missing"]
        if roles and prepared is not None:
            present = {*prepared.options.asked, *dataset.schema.keywords(), *given, "group"}
            present |= {"weights"} if dataset.weights is not None else set()
            notes += lost_roles(self.like, present)
        announce(notes)
        return dataset

    @cached_property
    def _schema(self) -> Schema:
        """What is decided before any keyword: `like`, or a Table's roles and columns under it."""
        if (prepared := self.prepared) is None:
            return self.like
        index, chosen = self.like.index, prepared.source.chosen

        def wanted(own: Variable) -> Variable:
            other = self.like.variables[index.position(own.name)] if own.name in index else own
            # Bins that were asked for override the record, as the same keywords would. A variable
            # without a type is from a file that cannot say how numbers were binned.
            is_own = str(own.name) in chosen or not (other.kind or other.is_measurement)
            return (
                own
                if other == own or (is_own and (own.is_measurement or other.continuous))
                else other
            )

        return prepared.schema.with_variables(map(wanted, prepared.schema.variables))

    def _as_prepared(self) -> Dataset | None:
        """The Table's own dataset, if nothing would change it."""
        if (prepared := self.prepared) is None or self.given:
            return None
        has_keys = all(
            str(name) in prepared.source.kept and name not in prepared.index
            for name in self.keys.values()
        )
        is_same = self._schema.variables == prepared.schema.variables
        return prepared if has_keys and is_same else None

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
            fixed=list(map(str, self.like.index.names)),
            keys=list(self.keys.values()),
            new_labels=new_labels,
            fill=fill,
        )

    def _check_columns(self, ignore: Collection[Name]) -> None:
        """Refuse a table that is not for this network, and warn of a name that seems misspelt."""
        variables, names = self.like.index, self.names
        if not any(name in variables for name in names):
            raise GpubnError(
                f"The table has none of the network's variables: its columns are "
                f"{listing(names)}, and the network has {listing(variables.names)}."
            )
        found = NameIndex([*names, *ignore])
        absent = {str(name).casefold(): name for name in variables.names if name not in found}
        options = self.options
        in_roles = (options.weight_column, options.intervention, options.group)
        known = NameIndex([*variables.names, *self.like.left_out, *self.keys.values(), *in_roles])
        for name in (name for name in names if absent and name not in known):
            if close := difflib.get_close_matches(str(name).strip().casefold(), absent, 1, 0.8):
                warn(
                    f"Column {name!r} is not in the network and is ignored, while variable "
                    f"{absent[close[0]]!r} has no column. If they are the same, rename the column."
                )
                return


def _read(data: Data, like: Schema, wanted: Callable[[Name], bool]) -> RawTable:
    """A file is read with the recorded options, unless only the defaults find its columns."""
    if isinstance(data, str | os.PathLike):
        data = TableFile(os.fspath(data), Reading())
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


def _raw_again(dataset: Dataset, options: Options, keys: Mapping[str, Name]) -> RawTable:
    """A dataset's rows as a raw table, with the columns of the roles and the keys."""
    schema, source = dataset.schema, dataset.source
    loaders: dict[Name, Callable[[], RawColumn]] = {
        dataset.names[at]: partial(_column_again, dataset, at) for at in dataset.shown
    }
    for option, name in keys.items():
        if name in NameIndex(schema.left_out) and str(name) not in source.kept:
            raise GpubnError(
                f"This Table no longer holds the cells of {name!r}, which {option}= needs. "
                "Pass the frame or the file itself, with the Table's keywords."
            )
    in_roles = (options.weight_column, options.intervention, options.group)
    needed = NameIndex([*keys.values(), *(options.columns or ()), *options.drop, *in_roles])
    for name in source.names:
        is_asked = name in needed and (name not in options.drop or name in NameIndex(keys.values()))
        if is_asked and name not in dataset.index and str(name) in source.kept:
            loaders[name] = partial(_kept_again, dataset, name)
    weights, intervened, group = dataset.weights, dataset.intervened, dataset.group
    if weights is not None and schema.weights is not None and schema.weights in needed:
        loaders[schema.weights] = partial(from_numbers, schema.weights, weights)
    if intervened is not None and schema.intervention in needed:
        cells = list(dataset.names), intervened, Origin.DECLARED
        loaders[schema.intervention] = partial(RawColumn, schema.intervention, *cells)
    if group is not None and schema.group in needed and schema.group not in dataset.index:
        loaders[schema.group] = partial(_labels_again, *group)
    names, listed = list(loaders), list(loaders.values())
    return RawTable(
        names,
        dataset.n_rows,
        lambda at: listed[at](),
        dataset.row_index if source.rows is not None else source.index,
        reading=schema.reading,
        weights=weights if schema.weights is None else None,
    )


def _column_again(dataset: Dataset, at: int) -> RawColumn:
    variable = dataset.variables[at]
    if variable.continuous:
        return from_numbers(variable.name, dataset.numbers_of(at))
    if str(variable.name) in dataset.source.kept:
        return _kept_again(dataset, variable.name)
    column = _labels_again(variable.without_missing_state(), dataset.observed_codes(at))
    if not dataset.is_numeric(at) or list(column.values) != sorted(column.values):
        return column
    # As numbers, so that they can be binned.
    return replace(column, origin=Origin.FRAME)


def _kept_again(dataset: Dataset, name: Name) -> RawColumn:
    column, rows = dataset.source.kept[str(name)].load(), dataset.source.rows
    return column if rows is None else column.take(rows)


def _labels_again(variable: Variable, codes: Any) -> RawColumn:
    indices = np.where(codes == MISSING_CODE, np.int16(-1), codes)
    return RawColumn(variable.name, list(variable.states), indices, Origin.DECLARED)
