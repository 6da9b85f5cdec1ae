"""`impute`: read the table, ask a network about its missing values, and write the answers in."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._backends import check_backend
from gpubn._errors import GpubnError, check_choice, check_whole, held_warnings, warn
from gpubn._imputation.filler import Filler
from gpubn._imputation.groups import Groups
from gpubn._imputation.imputer import even_sample, resampled
from gpubn._learning.fit import fit
from gpubn._learning.learn import learn
from gpubn._memory import require_memory
from gpubn._names import Name, name_key
from gpubn._network import Network
from gpubn._network.inference import rows, units
from gpubn._network.inference.rows import Estimate
from gpubn._network.model import Model
from gpubn._notes import Level, Note, announce, doubts
from gpubn._table import FEW_VALUES, Data, Dataset, OpenTable, Scale, Variable, open_table
from gpubn._table.write_back import Fills, IncompleteTable, holds_numbers
from gpubn._threads import obeying_threads, one_blas_thread

# Beside a given network, which knows its own limits, the range of so many cells counts.
_ROWS_FOR_A_RANGE = 100
_FEW_IN_ANY_TABLE = 5
_LIMITS = ("max_missing_per_row", "max_missing_share")


@overload
def impute(
    data: Data, network: Network | None = None, *, draws: None = None, **options: Any
) -> pd.DataFrame: ...
@overload
def impute(
    data: Data, network: Network | None = None, *, draws: int, **options: Any
) -> list[pd.DataFrame]: ...
@obeying_threads
def impute(
    data: Data,
    network: Network | None = None,
    *,
    draws: int | None = None,
    seed: int = 0,
    unknown: str = "error",
    backend: str = "auto",
    threads: int | None = None,
    **preparation: Any,
) -> pd.DataFrame | list[pd.DataFrame]:
    """A copy of the table in which each missing value is filled, given the rest of its row.

    A label gets its most probable value, an ordinal variable its median, and a measurement its
    mean. Each keeps to its column's range and grid, and to the totals and skip patterns that hold
    in all observed rows. The rows, the columns, their types and units, the index and every observed
    cell stay as they were.

    Args:
        network: The network to fill from. Without one, each variable is regressed on all the
            others, with shrinkage. Where it helps, a best guess also leans on similar rows.
        draws: For multiple imputation: a list of so many tables, in each of which the missing
            values of a row are drawn together from their posterior. Without a `network`, each
            table has a fit of its own, so that the doubt about the model is in the draws too.
        unknown: `"missing"` fills a cell whose label `network` lacks, which is else an error.
        preparation: The keywords of `read_table`. They say how the cells are written and what
            the model is learned from. A column that they leave out is returned as it is.

    Raises:
        GpubnError: A label is unknown, or a row with a missing value has probability zero.

    >>> import gpubn
    >>> rows = pd.DataFrame({"lung": ["yes", "no"], "tub": ["no", "no"], "xray": [None, None]})
    >>> impute(rows, gpubn.example())["xray"].tolist()
    ['yes', 'no']
    """
    frames = imputation(data, network, draws, seed, unknown, backend, threads, preparation).frames()
    return frames[0] if draws is None else frames


@dataclass(frozen=True, eq=False)
class Imputation:
    """A table and what a network says of its missing values."""

    table: IncompleteTable
    rng: np.random.Generator
    # The best guesses, or each draw.
    fillings: list[Fills]
    # Whether a network's guesses are exact, and else their standard error.
    attrs: dict[Any, Any] = field(default_factory=dict)

    def frames(self, *, as_written: bool = False) -> list[pd.DataFrame]:
        """`as_written` keeps the numbers of a text file as text. The answers are the same."""
        frames = list(self.table.frames(self.fillings, deepcopy(self.rng), as_written))
        frames[0].attrs |= self.attrs
        return frames


@one_blas_thread()  # The matrices are small, and threads would change their rounding.
def imputation(
    data: Data,
    network: Network | None,
    draws: int | None,
    seed: int,
    unknown: str,
    backend: str,
    threads: int | None,
    preparation: Mapping[str, Any],
) -> Imputation:
    draws = None if draws is None else check_whole("draws", draws, 1)
    rng, backend = np.random.default_rng(check_whole("seed", seed)), check_backend(backend)
    check_choice("unknown", unknown, ("error", "missing"))
    if not isinstance(network, Network | None):
        raise GpubnError(
            f"network must be a Network, not a {type(network).__name__}. gpubn.fit makes one of a "
            "graph, and gpubn.load reads one from a file."
        )
    like = None if network is None else network._schema
    opened = open_table(data, preparation, seed=seed, like=like, every_column=True)
    n_bytes = 16 * (draws or 1) * opened.raw.n_rows * len(opened.raw.names)
    require_memory(n_bytes, f"Filling {draws or 1:,} such tables", "Ask for fewer draws or rows.")
    if network is None:
        return _by_learning(opened, draws, rng, {"backend": backend, "seed": seed})
    if opened.given.get("missing", "em") not in ("em", "state") or opened.given.keys() & _LIMITS:
        text = "A network fills every row, so policies and limits for missing values do nothing."
        warn(Note(text, "options_ignored", Level.DOUBT))
    dataset = _every_row(opened, unknown)
    table = IncompleteTable(opened, dataset, network._model.index.names, refills=True)
    return _by_network(table, _without_missing_states(network._model), draws, rng)


def _every_row(opened: OpenTable, unknown: str) -> Dataset:
    """No option may drop or fill a row here, as a weight of zero or a policy would."""
    undone = dict.fromkeys(["weights", "reference", *_LIMITS]) | {"missing": "em"}
    has_roles = opened.options.intervention is not None
    return opened.with_keywords(undone).load_rows(unknown=unknown, roles=has_roles)


def _by_network(
    table: IncompleteTable,
    model: Model,
    draws: int | None,
    rng: np.random.Generator,
    refit: Callable[[], Model] | None = None,
) -> Imputation:
    """`refit` gives each draw a model of its own."""
    filler, guesses = Filler(table.rows, table.to_fill, _ROWS_FOR_A_RANGE, rng), {}
    given, intervened = table.values[:, filler.rows], table.rows.take(filler.rows).intervened
    for at, own in filler.to_fill.items():
        were_set = None if intervened is None else intervened[own]
        guesses[at] = rows.posteriors(model, given[:, own], at, were_set)
        table.check_possible(at, filler.rows[own], guesses[at].values[:, 0])
    if draws is None:
        attrs = Estimate.attrs_of(guesses.values())
        return Imputation(table, rng, [filler.guessed(guesses)], attrs)
    fillings = []
    for _ in range(draws):
        values = rows.completed(refit() if refit else model, given, rng, intervened)
        for at in table.rows.continuous:
            values[at] = units.cells(model, at, values[at])
        fillings.append(filler.drawn(values, guesses))
    return Imputation(table, rng, fillings)


def _without_missing_states(model: Model) -> Model:
    """Each family given that its child is not in the state `(missing)`, which is no answer."""
    conditionals = (
        own.without_last_state() if variable.arity > 1 and variable.has_missing_state else own
        for variable, own in zip(model.variables, model.conditionals, strict=True)
    )
    return replace(model, conditionals=tuple(conditionals))


def _by_learning(
    opened: OpenTable, draws: int | None, rng: np.random.Generator, how: Mapping[str, Any]
) -> Imputation:
    training, keys = _training_rows(opened)
    source = opened.raw if opened.prepared is None else opened.data
    # The options may have kept rows out of that, and with them some labels.
    with held_warnings():
        every_row = _every_row(open_table(source, like=training.schema), "missing")
    names = training.names if training.intervened is None else training.columns
    table = IncompleteTable(opened, every_row, names, refills=False, keys=keys)
    if not table.to_fill:
        return Imputation(table, rng, [{}] * (draws or 1))
    sample = training.take(even_sample(training))
    if sample.intervened is not None:  # Only a graph tells what a value that was set bears on.
        graph = learn(sample, **how)

        def fitted(weights: Floats | None) -> Model:
            return fit(graph, sample.reweighted(weights).detached(), **how)._model

        model = fitted(sample.weights)
        return _by_network(table, model, draws, rng, lambda: fitted(resampled(sample, rng)))
    filler = Filler(table.rows, table.to_fill, FEW_VALUES + 1, rng)
    given, fillings = table.values[:, filler.rows], []
    for name in (x for note in training.notes if note.kind == "wild_cells" for x in note.columns):
        scale = training.variables[at := training.index.position(name)].scale or Scale()
        given[at, given[at] != given[at].clip(*scale.forward(scale.span))] = np.nan
    imputer = Groups(sample, rng)
    # A weighted row may stand for many, and so be its own neighbour.
    guesses = imputer.guesses(given, filler.to_fill, not draws and sample.weights is None)
    for _ in range(draws or 0):
        values = imputer.drawn(given)
        for at in training.continuous:
            values[at] = units.raw_numbers(training.variables[at], values[at])
        fillings.append(filler.drawn(values, guesses))
    return Imputation(table, rng, fillings or [filler.guessed(guesses)])


def _training_rows(opened: OpenTable) -> tuple[Dataset, list[Name]]:
    """Missing values stay missing and numbers stay numbers, unless an option objects.

    Also the columns that number the rows or the subjects. They may be a clock, so they are used.
    """
    options = opened.options
    own: Any = {"missing": "em"} if opened.given.get("missing", "state") == "state" else {}
    dataset = opened.load(quiet=True, **own)
    left_out = [x.columns[0] for x in dataset.notes if x.kind == "identifier"]
    left_out = [x for x in left_out if x not in dataset.index and x in opened.names]
    if keys := [name for name in left_out if holds_numbers(opened, name)]:
        notes = [note for note in dataset.notes if not set(keys) & set(note.columns)]
        dataset = opened.with_keywords({"columns": [*dataset.columns, *keys]}).load(
            quiet=True, **own
        )
        dataset = dataset.described(notes=tuple(notes))
    bins_all = options.asked_bins_for_all or isinstance(opened.given.get("bin_method"), str)

    def is_number(variable: Variable) -> bool:
        name = name_key(variable.name)
        if bins_all or name in options.states or name in options.bins.own:
            return False
        if variable.cuts is not None:
            return variable.arity == variable.n_bins and not options.asks_bins_for(name)
        # Whole numbers that pass for codes, such as ages, but are too many to learn as states.
        return (
            not dataset.is_declared(dataset.index.position(variable.name))
            and variable.arity > min(FEW_VALUES, max(dataset.n_rows / 2, _FEW_IN_ANY_TABLE))
            and all(type(state) is int for state in variable.states)
        )

    numbers = {at: None for at, variable in enumerate(dataset.variables) if is_number(variable)}
    changed = {dataset.names[at] for at in numbers}
    announce(note for note in doubts(dataset.notes) if changed.isdisjoint(note.columns))
    return dataset.discretise(numbers).scaled(), keys
