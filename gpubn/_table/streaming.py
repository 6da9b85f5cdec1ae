"""From a raw table to a dataset, block by block, so that no process holds a whole column.

The steps are those of `transform.py`. One pass summarises each column that has no variable yet
(`summaries.py`), and a second encodes the blocks and keeps them where they are (`stored.py`).
"""

from __future__ import annotations

import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions, module_of, to_host
from gpubn._blocks import added
from gpubn._errors import GpubnError
from gpubn._memory import give_back_memory
from gpubn._names import Name, NameIndex, canonical_key, name_key
from gpubn._notes import Level, Note
from gpubn._table import roles
from gpubn._table.binning import MAX_VALUES
from gpubn._table.building import DatasetBuilder, missing_value_error
from gpubn._table.dataset import Dataset
from gpubn._table.encoding import (
    Encoded,
    encode_column,
    encode_floats,
    missing_rows,
    reads_cell_by_cell,
    with_missing_as_state,
)
from gpubn._table.fitting import FIRST_ROWS, ColumnFitter, column_note, starts_as_measurement
from gpubn._table.options import FILLING_POLICIES, INFORMED_METHODS, Options
from gpubn._table.raw import RawBlocks, RawColumn, RawTable
from gpubn._table.schema import Schema
from gpubn._table.selection import WEIGHTLESS, Selection, loaded
from gpubn._table.stored import StoredDataset, StoredRows
from gpubn._table.summaries import Summary
from gpubn._table.transform import finished, selected
from gpubn._table.types.identifiers import is_identifier_unlisted
from gpubn._table.types.infer import FEW_VALUES
from gpubn._table.types.labels import find_labels
from gpubn._table.types.notation import Notation
from gpubn._table.types.notes import column_notes
from gpubn._table.variable import MISSING_CODE, OTHER, Variable


def can_stream(options: Options) -> bool:
    """Whether the options treat each row by itself, once the variables are decided."""
    methods = {options.bin_method.common, *options.bin_method.own.values()}
    needs_others = options.missing in FILLING_POLICIES or not methods.isdisjoint(INFORMED_METHODS)
    return not needs_others and options.group is None and options.weight_values is None


def fit_transform_in_blocks(
    source: RawBlocks, options: Options, like: Schema, fixed: Collection[str]
) -> Dataset:
    """As `fit_transform`, under options that `can_stream`."""
    table, chosen = selected(source.raw, options, like, None, fixed, ())
    options, builder, reader = table.options, DatasetBuilder(table), roles.RoleReader(table)
    weighing = (
        None if options.weight_column is None else table.index.position(options.weight_column)
    )
    rule = _RowRule(options, weighing)
    undecided = [at for at in chosen if table.variable_at(at) is None]
    survey = _survey(source, rule, undecided)
    if options.limits_missing or survey.rows.n_weightless:
        # Columns are screened on all rows, but states and bins come from the rows that stay.
        rule = replace(rule, checked=_screened(table, chosen, survey))
        chosen = list(rule.checked or ())
        survey = _survey(source, rule, [at for at in undecided if at in chosen])
    kind = _weight_kind(table, survey.rows)
    factor = survey.rows.n_staying / survey.rows.weight if kind == "survey" else 1.0
    for at in chosen:
        if variable := table.variable_at(at):
            builder.variables[at] = variable
        else:
            _decide(builder, at, survey, kind, factor)
    builder.check_any_left()

    order = sorted(builder.variables, key=lambda at: canonical_key(table.index.names[at]))
    variables, targets = {at: builder.variables[at] for at in order}, None
    shown, numbered = tuple(x.name for x in builder.variables.values()), tuple[Name, ...]()
    if weighing is not None:
        reader.weights_in(survey.stand_in(weighing))
    if options.intervention is not None:
        targets = table.index.position(options.intervention)
        index = NameIndex(x.name for x in variables.values())
        numbered = reader.interventions_in(survey.stand_in(targets), index).numbered
    blocks = source.blocks.mapped(
        _Encoder(rule, factor, variables, shown, table.advice, targets, numbered, source.on_device)
    )
    give_back_memory()
    if survey.rows.n_staying < source.raw.n_rows:
        blocks = blocks.only(blocks.listed(lambda block: block.n_rows > 0))
    rows = StoredRows.of(blocks, on_device=source.on_device)
    dataset = _with_policy(StoredDataset.of(rows, rows.empty), builder, order)
    # What was kept are the cells of stand-ins.
    origin = replace(builder.source(), kept={}, index=None)
    schema = reader.schema(dataset, kind, numbered)
    return finished(replace(dataset, loaded_by=schema, source=origin), table)


class _Rows(NamedTuple):
    """What the rule leaves of some rows."""

    n_weightless: int
    n_lacking: int
    n_staying: int
    weight: float
    n_fractions: int


@dataclass(frozen=True)
class _RowRule:
    """Which rows stay, and what they weigh."""

    options: Options
    # The column of weights.
    weighing: int | None
    # The columns whose missing values count against a row. Until they are known, every row stays.
    checked: dict[int, Variable] | None = None

    def apply(self, block: RawTable) -> tuple[Flags | slice, Floats | None, _Rows]:
        options, weights, stays = self.options, None, np.ones(block.n_rows, np.bool_)
        if self.weighing is not None:
            column = options.with_recorded_mark(_on_host(block.load(self.weighing)))
            weights = roles.column_weights(column, options.notation(column.name), block)[0]
            stays = weights > 0
        n_weighty, most = int(stays.sum()), options.most_missing_in_row
        if most is not None and self.checked:
            pairs = self.checked.items()
            stays &= sum(missing_rows(x, _on_host(block.load(at))) * 1 for at, x in pairs) <= most
        n_staying = block.n_rows if self.checked is None else int(stays.sum())
        kept = slice(None) if n_staying == block.n_rows else stays
        totals = _Rows(
            block.n_rows - n_weighty, max(n_weighty - n_staying, 0), n_staying, n_staying, 0
        )
        if weights is None:
            return kept, None, totals
        weights = weights[kept]
        n_fractions = int(np.count_nonzero(weights % 1))
        return kept, weights, totals._replace(weight=weights.sum(), n_fractions=n_fractions)


class _Survey(NamedTuple):
    rows: _Rows
    # An identifier has the note on which it is left out, once its values are too many to keep.
    columns: dict[int, Summary | Note]
    # What the first rows leave in doubt about a column that stays.
    doubts: dict[int, list[Note]]

    def stand_in(self, at: int) -> RawColumn:
        summary = self.columns[at]
        assert isinstance(summary, Summary)
        return summary.standing_in()[0]


def _survey(source: RawBlocks, rule: _RowRule, undecided: list[int]) -> _Survey:
    """One pass over the columns that are not decided and those in roles, if there are any."""
    options, index, n_rows = rule.options, NameIndex(source.raw.names), source.raw.n_rows
    in_roles = [x for x in (options.weight_column, options.intervention) if x is not None]
    if not (undecided or in_roles or rule.checked):
        return _Survey(_Rows(0, 0, n_rows, n_rows, 0), {}, {})
    first = source.blocks.only([False] * source.n_short + [True])
    suspects, doubts = first.summed(partial(_suspects, options, undecided))
    work = partial(_surveyed, rule, [*undecided, *map(index.position, in_roles)], suspects)
    survey: _Survey = source.blocks.summed(work, count(), add=partial(_joined, suspects))
    give_back_memory()
    return survey._replace(doubts=doubts)


def _suspects(
    options: Options, columns: list[int], block: RawTable
) -> tuple[dict[int, Note], dict[int, list[Note]]]:
    """The columns that some rows show to be identifiers, and those that they leave in doubt.

    That takes rows in their order, of which a thinned summary shows nothing.
    """
    fitter, found, doubts = ColumnFitter(options), dict[int, Note](), {}
    for at in columns:
        floats = block.floats(at)
        if floats is not None and starts_as_measurement(to_host(floats[:FIRST_ROWS])):
            continue
        column = loaded(block, at, fitter)
        if callable(column.dictionary) or len(column.values) > FEW_VALUES:
            typed = fitter.screened(_on_host(column.only(slice(MAX_VALUES))))
            if isinstance(typed, Note):
                found |= {at: typed} if typed.kind == "identifier" else {}
            elif not options.names_column(column.name):
                doubts[at] = [note for note in column_notes(typed) if note.kind == "identifier"]
    return found, doubts


def _surveyed(
    rule: _RowRule, columns: list[int], suspects: dict[int, Note], block: RawTable, number: int
) -> _Survey:
    stays, weights, rows = rule.apply(block)
    options, fitter, found = rule.options, ColumnFitter(rule.options), dict[int, Summary | Note]()
    for at in columns:
        name, summary = block.names[at], None
        floats = block.floats(at) if options.takes_plain_floats(name) else None
        if floats is not None:
            summary = Summary.of_measurement(name, _kept(floats, stays), weights, number)
        if summary is None:
            column = loaded(block, at, fitter)
            if at in suspects and is_identifier_unlisted(column):
                found[at] = suspects[at]
                continue
            column = replace(column, indices=_kept(column.indices, stays))
            summary = Summary.of(column, options.notation(name), weights, number)
        found[at] = _bounded(summary, suspects.get(at))
    return _Survey(rows, found, {})


def _joined(suspects: dict[int, Note], one: _Survey, other: _Survey) -> _Survey:
    def joined(at: int) -> Summary | Note:
        ours, theirs = one.columns[at], other.columns[at]
        if isinstance(ours, Note) or isinstance(theirs, Note):
            return suspects[at]
        return _bounded(ours.joined(theirs), suspects.get(at))

    return _Survey(added(one.rows, other.rows), {at: joined(at) for at in one.columns}, {})


def _bounded(summary: Summary, suspicion: Note | None) -> Summary | Note:
    has_many = len(summary.column.values) > MAX_VALUES
    return suspicion if suspicion and has_many else summary.bounded()


def _screened(table: Selection, chosen: list[int], survey: _Survey) -> dict[int, Variable]:
    """The columns that do not lack too much, each with a variable that knows its missing values."""
    staying = {}
    for at in chosen:
        if (summary := survey.columns.get(at)) is None:
            staying[at] = table.known[name_key(table.index.names[at])]
        elif isinstance(summary, Note):
            table.notes.append(summary)
        else:
            column, _, weights = summary.standing_in()
            if variable := table.options.given_variable(column.name):
                is_missing = missing_rows(variable, column)
            elif typed := table.screened(column):
                variable, is_missing = table.fitter.fit(column).variable, typed.missing()
            if variable and not table.lacks_too_much(column.name, is_missing, weights):
                staying[at] = variable
    return staying


def _weight_kind(table: Selection, rows: _Rows) -> str | None:
    """It notes which rows went, and what the others weigh."""
    options = table.options
    table.note_dropped(rows.n_weightless, WEIGHTLESS, rows.n_staying + rows.n_lacking > 0)
    table.note_dropped(rows.n_lacking, table.lacking, rows.n_staying > 0)
    if options.weight_column is None:
        return None
    kind, note = roles.kind_of_weights(
        options.weight_kind, not rows.n_fractions, rows.weight, rows.n_staying
    )
    table.notes.append(note)
    return kind


def _decide(
    builder: DatasetBuilder, at: int, survey: _Survey, kind: str | None, factor: float
) -> None:
    table, summary = builder.table, survey.columns[at]
    if isinstance(summary, Note):
        table.notes.append(summary)
        return
    column, repeats, weights = summary.standing_in()
    own = None if (weights == 1).all() else weights * factor
    table.fitter = ColumnFitter(table.options, own, kind == "frequency", repeats)
    fitted = builder.fit_cells(column.name, column)
    if summary.is_thinned and not isinstance(fitted, Note):
        # These notes would count the labels, or look at the order, of the stand-in.
        notes = [x for x in fitted.notes if x.kind not in ("pooled", "identifier")]
        if fitted.variable.pooled:
            text = f"has over {MAX_VALUES:,} values, so its rarest labels were pooled as {OTHER!r}"
            notes.append(column_note(column.name, text, "pooled", Level.DOUBT))
        fitted.notes = notes + survey.doubts.get(at, [])
    builder.record(at, column, fitted)


@dataclass(frozen=True)
class _Encoder:
    """Turns a raw block into a dataset."""

    rule: _RowRule
    # What the weights are multiplied by.
    factor: float
    # By their places in the raw table, in the dataset's order; and their names in the user's.
    variables: dict[int, Variable]
    shown: tuple[Name, ...]
    advice: str | None
    # The column of interventions, and what its numbers stand for.
    targets: int | None
    numbered: tuple[Name, ...]
    on_device: bool

    def __call__(self, block: RawTable) -> Dataset:
        stays, weights, rows = self.rule.apply(block)
        options, variables = self.rule.options, tuple(self.variables.values())
        xp = sys.modules["cupy"] if self.on_device else np
        codes = xp.empty((len(variables), rows.n_staying), np.uint8)
        numbers = xp.empty((sum(x.continuous for x in variables), rows.n_staying))
        lines, has_missing = iter(numbers), False
        for line, (at, variable) in zip(codes, self.variables.items(), strict=True):
            encoded = self._encoded(variable, block, at, stays)
            line[:] = encoded.codes
            if variable.continuous:
                next(lines)[:] = encoded.numbers
            if len(line) and line.max() == MISSING_CODE:
                if options.missing == "error":
                    row = np.arange(block.n_rows)[stays][int(line.argmax())]
                    raise missing_value_error(variable.name, block.row_name(row))
                has_missing = True
        dataset = Dataset(variables, codes, self.shown, has_missing=has_missing)
        return replace(
            dataset,
            numbers=numbers if len(numbers) else None,
            weights=None if weights is None else xp.asarray(weights * self.factor),
            intervened=None
            if self.targets is None
            else xp.asarray(self._intervened(block, self.targets, dataset.index)[stays]),
        )

    def _encoded(
        self, variable: Variable, block: RawTable, at: int, stays: Flags | slice
    ) -> Encoded:
        takes_floats = variable.continuous or (variable.is_measurement and not self.on_device)
        floats = block.floats(at) if takes_floats else None
        if floats is not None and (encoded := encode_floats(variable, _kept(floats, stays))):
            return encoded
        column = block.load(at)
        if not self.on_device:
            _check_notation(variable, column)
            return encode_column(variable, column.only(stays), self.advice)
        # Each value that occurs is encoded once, on the host.
        xp, indices = module_of(column.indices), _kept(column.indices, stays)
        used = np.append(np.flatnonzero(replace(column, indices=indices).tally()[:-1]), -1)
        of_values = encode_column(variable, replace(column, indices=used), self.advice)

        def by_row(own: Any) -> Any:
            table = np.zeros(len(column.values) + 1, own.dtype)
            table[used] = own
            return xp.asarray(table)[indices]

        numbers = None if of_values.numbers is None else by_row(of_values.numbers)
        return Encoded(by_row(of_values.codes), numbers)

    def _intervened(self, block: RawTable, at: int, variables: NameIndex) -> Positions:
        column = _on_host(block.load(at))
        notation, columns = self.rule.options.notation(column.name), NameIndex(block.names)
        return roles.read_interventions(
            column, notation, columns, self.numbered, variables
        ).positions


def _check_notation(variable: Variable, column: RawColumn) -> None:
    """Only some blocks may show that a column is not written as recorded, and all must agree."""
    if not (variable.decimal or variable.day_first is not None) or reads_cell_by_cell(
        variable, column
    ):
        return
    try:
        seen = find_labels(
            replace(column, decimal=variable.decimal), Notation(), allow_words=True
        ).notation
    except GpubnError:  # The block shows nothing.
        return
    for option in ("decimal", "day_first"):
        ours, theirs = getattr(variable, option), getattr(seen, option)
        if None not in (ours, theirs) and ours != theirs:
            raise GpubnError(
                f"Column {variable.name!r} is not written as in the first table. A table that is "
                f"read in blocks must be told so: pass {option}={theirs!r}."
            )


def _with_policy(dataset: Dataset, builder: DatasetBuilder, order: list[int]) -> Dataset:
    """Note the missing values, and give them their states if they are to have any."""
    incomplete = np.flatnonzero(dataset.is_incomplete).tolist()
    if not incomplete:
        return dataset
    counts = dataset.select(incomplete).in_blocks(on_device=True).summed(_n_missing)
    stay_missing = [
        builder.settle_missing(order[at], count, dataset.n_rows)
        for at, count in zip(incomplete, counts.tolist(), strict=True)
    ]
    if all(stay_missing):
        return dataset
    return dataset.changed(partial(_with_states, tuple(builder.variables[at] for at in order)))


def _n_missing(block: Dataset) -> Integers:
    return to_host((block.codes == MISSING_CODE).sum(axis=1))


def _with_states(variables: tuple[Variable, ...], block: Dataset) -> Dataset:
    codes = np.array([*map(with_missing_as_state, variables, block.codes)])
    return replace(block.with_codes(codes), variables=variables)


def _kept(cells: Any, stays: Flags | slice) -> Any:
    return cells if isinstance(stays, slice) else cells[module_of(cells).asarray(stays)]


def _on_host(column: RawColumn) -> RawColumn:
    return replace(column, indices=to_host(column.indices))
