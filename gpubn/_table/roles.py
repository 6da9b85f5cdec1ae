"""Columns that describe rows and are no variables: weights, interventions and groups."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._errors import GpubnError
from gpubn._names import Name, NameIndex, listing, name_key
from gpubn._notes import Level, Note
from gpubn._table.dataset import Dataset, Group
from gpubn._table.encoding import encode_column, with_missing_as_state, with_new_labels
from gpubn._table.options import FILLING_POLICIES, Options
from gpubn._table.raw import UNNAMED, Origin, RawColumn, RawTable
from gpubn._table.schema import ROLES, Schema
from gpubn._table.types.labels import find_labels
from gpubn._table.types.notation import Notation, plain
from gpubn._table.types.numerals import EXACT_FLOATS, parse_number
from gpubn._table.variable import MISSING_CODE, NUMERAL_KINDS, Variable

if TYPE_CHECKING:
    from gpubn._table.selection import Selection

_NOTHING_SET = ("0", "-", "none", "obs", "observational", "control")
# Whole numbers that average this much are more likely to stand for a population than to count rows.
_LARGE_WEIGHT = 1000
# A table of counts has a row for at least one in so many combinations of states.
_CELLS_PER_COUNT = 4
_WITHOUT = {
    "weights": "so each row counts once",
    "intervention": "so no variable counts as set from outside",
    "group": "so missing values are filled from all rows",
}


class RoleReader:
    """Reads the weights, the interventions and the groups, and records how they were written."""

    def __init__(self, table: Selection) -> None:
        self.table, self.raw, self.options = table, table.raw, table.options
        self.like, self.prepared, self.advice = table.like, table.prepared, table.advice
        self.role_columns = {name_key(column.name): column for column in table.like.role_columns}

    def _role_column(self, name: Name) -> RawColumn:
        return self.options.with_recorded_mark(self.raw.load(self.table.index.position(name)))

    def weights(self) -> Floats | None:
        """One for each raw row."""
        options = self.options
        if (name := options.weight_column) is not None:
            return self.weights_in(self._role_column(name))
        if options.weight_values is not None:
            return listed_weights(options.weight_values, self.raw)
        return None if "weights" in options.asked else self.raw.weights

    def weights_in(self, column: RawColumn) -> Floats:
        weights, written = column_weights(column, self.options.notation(column.name), self.raw)
        self.role_columns.setdefault(name_key(column.name), written)
        self.table.note(column.name, "holds the weights", "role")
        return weights

    def interventions(self, variables: NameIndex) -> tuple[Positions | None, tuple[Name, ...]]:
        """The variable that was set in each row, and the columns that numbers stood for."""
        if (name := self.options.intervention) is None:
            return None, ()
        prepared = self.prepared
        if (
            prepared
            and prepared.intervened is not None
            and name_key(name) == name_key(self.like.intervention)
        ):
            places = [variables.position(x) if x in variables else -1 for x in prepared.names]
            positions = np.array([*places, -1], np.int32)[prepared.intervened]
            return self.table.staying(positions), self.like.numbered
        found = self.interventions_in(self._role_column(name), variables)
        return self.table.staying(found.positions), found.numbered

    def interventions_in(self, column: RawColumn, variables: NameIndex) -> Interventions:
        notation = self.options.notation(column.name)
        numbered = numbered_columns(self.raw.names, self.options, self.like)
        found = read_interventions(column, notation, self.table.index, numbered, variables)
        self.role_columns[name_key(column.name)] = notation.variable(column.name, ())
        self.table.notes.append(found.note)
        return found

    def group(self) -> Group | None:
        if (name := self.options.group) is None:
            return None
        variable, codes = self.states_of(name)
        # Groups are often people, whose names must stay out of the schema.
        labelless = replace(variable, states=variable.states[: variable.n_bins], pooled=False)
        self.role_columns[name_key(name)] = replace(labelless, bin_means=None)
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
        if not variable and (recorded := self.role_columns.get(name_key(name))) and recorded.n_bins:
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
            missing=options.missing if "missing" in options.asked else None,
            max_missing_per_row=options.max_missing_per_row,
            reference=tuple((name, plain(value)) for name, value in options.reference.items()),
            seed=options.seed if options.missing in FILLING_POLICIES else 0,
            weight_kind=weight_kind,
            numbered=numbered,
            role_columns=tuple(self.role_columns[name_key(name)] for name in in_roles.values()),
            **in_roles,
        )


def lost_roles(earlier: Schema, present: Iterable[str]) -> list[Note]:
    """A note for each role of an earlier table that is neither present nor turned off."""
    had = {
        "weights": earlier.weight_kind is not None,
        "intervention": earlier.intervention is not None,
        "group": earlier.group is not None and earlier.fills,
    }
    notes = []
    for role in (role for role in _WITHOUT if had[role] and role not in present):
        column = getattr(earlier, role)
        what = "weights" if column is None else f"the column {column!r} as its {role}"
        text = (
            f"The first table had {what}, but these rows do not, {_WITHOUT[role]}. "
            f"Name their column with {role}=, or pass {role}=None if that is meant."
        )
        notes.append(Note(text, "lost_role", Level.DOUBT))
    return notes


def column_weights(column: RawColumn, notation: Notation, raw: RawTable) -> tuple[Floats, Variable]:
    """A weight for each raw row, and how the column is written."""
    # A weight of 99 is not missing, whatever 99 means in the other columns.
    notation = replace(notation, na_values=(), kind="number")
    column = replace(column.for_notation(notation, binned=True), origin=Origin.FILE)
    labels = find_labels(column, notation)
    if labels.notation.kind not in NUMERAL_KINDS:
        texts = [text for text in map(str, labels.values) if parse_number(text) is None]
        raise GpubnError(
            f"Weights must be numbers, but column {column.name!r} has {listing(texts)}."
        )
    weights = _checked(labels.row_numbers(column), f"Column {column.name!r}", raw)
    return weights, labels.notation.variable(column.name, ())


def listed_weights(given: Any, raw: RawTable) -> Floats:
    advice = f"weights must be a column's name, or {raw.n_rows:,} numbers: one for each row."
    try:
        if hasattr(given, "reindex") and raw.index is not None:
            given = given.reindex(raw.index)
        weights = np.array(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise GpubnError(advice) from error
    if weights.shape != (raw.n_rows,):
        raise GpubnError(advice)
    return _checked(weights, "weights", raw)


def _checked(weights: Floats, source: str, raw: RawTable) -> Floats:
    if (wrong := ~np.isfinite(weights) | (weights < 0)).any():
        row = int(wrong.argmax())
        found = "a missing value" if np.isnan(weights[row]) else f"{weights[row]:g}"
        raise GpubnError(
            f"{source} has {found} in {raw.row_name(row)}. Weights must be numbers, 0 or more."
        )
    return weights


def scale_weights(weights: Floats, kind: str) -> tuple[Floats, str, Note]:
    """Frequencies stay as they are. Survey weights are scaled to add up to the number of rows."""
    largest = weights.max(initial=0)
    # An exact sum does not depend on the order of the rows.
    total = math.fsum(weights) if largest < EXACT_FLOATS else math.inf
    kind, note = kind_of_weights(kind, (weights == np.rint(weights)).all(), total, len(weights))
    if kind == "survey":
        shares = weights / largest
        weights = shares * (len(shares) / (math.fsum(shares) or 1))
    return weights, kind, note


def kind_of_weights(kind: str, are_whole: bool, total: float, n_rows: int) -> tuple[str, Note]:
    if kind == "survey" or (kind == "auto" and not are_whole):
        text = f"The survey weights were scaled so that N is the number of rows, {n_rows:,}."
        return "survey", Note(text, "weights", Level.INFO)
    if total >= EXACT_FLOATS:
        raise GpubnError("The weights add up to more than 2^53. Pass weight_kind='survey'.")
    text = f"The weights are frequencies, so N is their sum, {total:,.15g}."
    return "frequency", Note(text, "weights", Level.INFO)


def doubt_about_frequencies(dataset: Dataset) -> list[Note]:
    """Survey weights are often whole numbers, and as frequencies they make every edge certain."""
    if (mean := dataset.total_weight / dataset.n_rows) < _LARGE_WEIGHT:
        return []
    n_cells = math.prod(variable.arity for variable in dataset.variables)
    if dataset.n_rows <= n_cells <= _CELLS_PER_COUNT * dataset.n_rows:
        cells = np.ravel_multi_index(tuple(dataset.codes), dataset.arities, mode="clip")
        if len(np.unique(cells)) == dataset.n_rows:
            return []
    text = (
        f"The weights are whole numbers, so each row counts as {mean:,.0f} observations on "
        "average, and the faintest dependence will make an edge. If they are sampling weights, "
        "pass weight_kind='survey'; if they are counts, weight_kind='frequency'."
    )
    return [Note(text, "weights", Level.DOUBT)]


class Interventions(NamedTuple):
    # For each raw row, the position of the variable that was set in it, or -1.
    positions: Positions
    # If the cells were numbers: the columns that 1, 2, … stood for.
    numbered: tuple[Name, ...]
    note: Note


def numbered_columns(names: Iterable[Name], options: Options, earlier: Schema) -> tuple[Name, ...]:
    """The columns that 1, 2, … would stand for in the intervention column."""
    if earlier.numbered and name_key(options.intervention) == name_key(earlier.intervention):
        return earlier.numbered
    skipped = {name_key(options.intervention), name_key(options.weight_column), f"{UNNAMED}0"}
    return tuple(name for name in names if name_key(name) not in skipped)


def read_interventions(
    column: RawColumn,
    notation: Notation,
    columns: NameIndex,
    numbered: Sequence[Name],
    variables: NameIndex,
) -> Interventions:
    """A cell names one of `columns`, or gives a place in `numbered`, from 1."""
    column = column.for_notation(notation, binned=False)
    labels = find_labels(column, notation)
    used = np.unique(labels.places[:-1][column.used()])
    used = used[used >= 0]
    listed = labels.listed(used.tolist())
    by_number = all(isinstance(parse_number(str(label)), int) for label in listed)

    def target(label: Name) -> Name | None:
        text = str(label)
        if not by_number:
            if text not in columns and text.lower() in _NOTHING_SET:
                return None
            return columns.names[columns.position(text, f"the intervention column {column.name!r}")]
        if not 0 <= (number := int(parse_number(text) or 0)) <= len(numbered):
            raise GpubnError(
                f"The intervention column {column.name!r} holds {text}. It takes a column's name, "
                f"its number from 1 to {len(numbered)}, or 0 or no value where nothing was set."
            )
        return numbered[number - 1] if number else None

    positions = np.full(len(labels.values) + 1, -1, np.int32)
    for place, name in zip(used, map(target, listed), strict=True):
        if name is not None and name in variables:
            positions[place] = variables.position(name)
    names = listing(variables.names[at] for at in np.unique(positions[positions >= 0])) or "none"
    text = f"Column {column.name!r} says which variable was set in each row: {names}."
    return Interventions(
        positions[labels.places][column.indices],
        tuple(numbered) if by_number else (),
        Note(text, "role", Level.INFO, [column.name]),
    )
