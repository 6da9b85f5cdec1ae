"""From a raw table to a dataset. First rows and later ones take the same steps:

1. The options, the weights and the missing values settle what stays (`selection.py`).
2. Each column is encoded, and fitted first if it has no variable yet (`building.py`).
3. The interventions and the groups are read (`roles.py`), and missing values filled if asked.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from gpubn._errors import GpubnError, check_choice
from gpubn._memory import require_memory
from gpubn._names import Name, NameIndex, listing, name_key
from gpubn._notes import Level, Note
from gpubn._table import roles
from gpubn._table.building import DatasetBuilder
from gpubn._table.dataset import Dataset
from gpubn._table.filling import fill_in_place
from gpubn._table.fitting import ColumnFitter
from gpubn._table.options import FILLING_POLICIES, Options
from gpubn._table.raw import BATCH_ROWS, RawTable
from gpubn._table.schema import NO_SCHEMA, Schema
from gpubn._table.selection import WEIGHTLESS, Selection
from gpubn._table.source import KeptColumn
from gpubn._table.types.codes import measurements_among
from gpubn._table.variable import Variable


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
    table, chosen = selected(raw, options, like, prepared, fixed, keys)
    if new_labels:
        table.add_new_labels(chosen)
    return finished(_run(table, chosen, keys, needs_rows=True), table, fill=fill)


def selected(
    raw: RawTable,
    options: Options,
    like: Schema,
    prepared: Dataset | None,
    fixed: Collection[str] | None,
    keys: Sequence[Name],
) -> tuple[Selection, list[int]]:
    """The first step of `fit_transform`, with the columns that may become variables."""
    if not raw.n_rows or not raw.names:
        raise GpubnError("The table is empty: it needs at least one row and one column.")
    # Without the labels that are now missing values, a Table's column may have another type.
    free = (x for x in like.variables if fixed is not None and name_key(x.name) not in fixed)
    retyped = NameIndex(x.name for x in free if options.takes_states_of(x))
    known = [x for x in options.still_decided(like.variables) if x.name not in retyped]
    hidden = _hidden_variables(raw, options, known)
    advice = "Correct it, or pass the graph's edges alone to use the table's own states."
    table = Selection(raw, options, like, [*known, *hidden], advice, prepared, fixed)
    table.add_latent(variable.name for variable in hidden)
    options.check_names(table.index)
    if hidden:
        text = (
            f"The table has no column {listing(x.name for x in hidden)}, so EM treats that as "
            "hidden. If it is meant to be observed, check the name; if not, an empty column avoids "
            "this warning."
        )
        table.notes.append(Note(text, "hidden", Level.DOUBT))
    return table, table.choose_columns(keys)


def finished(dataset: Dataset, table: Selection, *, fill: bool = True) -> Dataset:
    """The last step of `fit_transform`, which looks at the columns together."""
    options = table.options
    dataset = _with_further_measurements(dataset, table)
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
    table = Selection(raw, options, schema, known, advice if is_strict else None, prepared, None)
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
    table: Selection,
    chosen: list[int],
    keys: Sequence[Name],
    batch_rows: int = BATCH_ROWS,
    needs_rows: bool = False,
) -> Dataset:
    raw, options = table.raw, table.options
    reader, builder = roles.RoleReader(table), DatasetBuilder(table)
    require_memory(
        raw.n_rows * (2 * len(chosen) + 24),
        f"A table of {raw.n_rows:,} rows and {len(chosen):,} columns",
        "Use fewer rows, or choose columns with columns=.",
    )
    # States and bins come from the rows that stay, so those are settled first.
    weights, weight_kind = reader.weights(), None
    if weights is not None:
        table.drop_rows(weights == 0, WEIGHTLESS, needs_rows)
    if options.limits_missing:
        chosen = table.apply_limits(chosen, weights, needs_rows)
    if weights is not None:
        weights, weight_kind, note = roles.scale_weights(
            table.staying(weights), options.weight_kind
        )
        table.notes.append(note)
    table.fitter = ColumnFitter(options, weights, weight_kind == "frequency")

    dataset = builder.encode(chosen, batch_rows)
    for name in (name for name in keys if name in table.index):
        table.kept[name_key(name)] = KeptColumn(raw.load(table.index.position(name)))
    intervened, numbered = reader.interventions(dataset.index)
    dataset = replace(dataset, weights=weights, intervened=intervened, group=reader.group())
    schema = reader.schema(dataset, weight_kind, numbered)
    dataset = replace(dataset, loaded_by=schema, source=builder.source())
    has_target = options.bin_target is not None and options.bin_target in table.index
    classes = (
        reader.states_of(options.bin_target).codes if has_target and dataset.binnings else None
    )
    return builder.with_last_bins(dataset, classes)


def _with_further_measurements(dataset: Dataset, table: Selection) -> Dataset:
    """Beside other measurements, whole numbers count as codes only if something shows that."""
    options = table.options
    doubts = [x for x in table.notes if x.kind == "codes" and options.is_left_open(x.columns[0])]
    if not doubts:
        return dataset
    candidates = [dataset.index.position(note.columns[0]) for note in doubts]
    found = measurements_among(dataset, candidates) if dataset.continuous else []
    table.notes = [note for note in table.notes if note not in doubts]
    for at in candidates:
        if at in found:
            table.note(dataset.names[at], "is kept as a number", "continuous")
            if dataset.is_held:
                place = table.index.position(dataset.names[at])
                table.keep(place, table.load(place))
        else:
            text = "has a state for each number, since they may be codes; scale= keeps the numbers"
            table.note(dataset.names[at], text, "codes")
    measured = dataset.discretise(dict.fromkeys(found))
    variables = (
        replace(x, binnable=True) if at in found else x for at, x in enumerate(measured.variables)
    )
    return replace(measured, variables=tuple(variables), source=dataset.source)


def _hidden_variables(raw: RawTable, options: Options, known: list[Variable]) -> list[Variable]:
    """Those without a column that `states` names, or that a network needs, if EM was asked for."""
    if options.missing != "em" or "missing" not in options.asked:
        return []
    present, needed = NameIndex(raw.names), NameIndex(options.columns or ())
    given = filter(None, map(options.given_variable, options.states))
    named = [*(x for x in known if x.arity and x.name in needed), *given]
    return [variable for variable in named if variable.name not in present]
