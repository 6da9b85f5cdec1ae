"""`impute`: read the table, ask a network about its missing values, and write the answers in."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._backends import check_backend
from gpubn._errors import GpubnError, check_choice, check_whole, held_warnings, warn
from gpubn._imputation.chain import Chain
from gpubn._imputation.neighbours import blended_guesses
from gpubn._memory import require_memory
from gpubn._names import name_key
from gpubn._network import Network
from gpubn._network.inference import rows, units
from gpubn._network.model import Model
from gpubn._notes import Level, Note, announce, doubts
from gpubn._table import FEW_VALUES, Data, Dataset, OpenTable, Variable, open_table
from gpubn._table.write_back import IncompleteTable
from gpubn._threads import obeying_threads, usable_threads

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

    A label gets its most probable value, and a number its mean. The rows, the columns, their types
    and units, the index and every observed cell stay as they were.

    Args:
        network: The network to fill from. Without one, several networks of linear and logistic
            regressions are learned from the table itself, and their answers are averaged. Where
            it helps, a best guess also leans on the most similar rows.
        draws: For multiple imputation: a list of so many tables, in each of which the missing
            values of a row are drawn together from their posterior. Without a `network`, each
            table has its own, so that the doubt about the network is in the draws too.
        unknown: `"missing"` fills a cell whose label `network` lacks, which is else an error.
        preparation: The keywords of `read_table`. They say how the cells are written and what
            the networks are learned from. A column that they leave out is returned as it is.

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
    # For each variable, [row, state] or a column of means, in the rows where it is NaN.
    guesses: Mapping[int, Floats] = field(default_factory=dict)
    # In place of those, each draw of all the values.
    draws: list[Floats] | None = None
    # Whether the guesses are exact, and else their standard error.
    attrs: dict[Any, Any] = field(default_factory=dict)

    def frames(self, *, as_written: bool = False) -> list[pd.DataFrame]:
        """`as_written` keeps the numbers of a text file as text. The answers are the same."""
        filler = self.table.filler(deepcopy(self.rng), as_written)
        if self.draws is not None:
            return list(map(filler.with_draw, self.draws))
        frame = filler.with_guesses(self.guesses)
        frame.attrs |= self.attrs
        return [frame]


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
    threads = usable_threads(threads)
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
        return _by_learning(opened, draws, backend, threads, rng)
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
    table: IncompleteTable, model: Model, draws: int | None, rng: np.random.Generator
) -> Imputation:
    values, intervened = table.values, table.intervened
    if draws is not None:
        drawn = [rows.completed(model, values, rng, intervened) for _ in range(draws)]
        for at, lacking in table.to_fill.items():
            table.check_possible(at, drawn[0][at, lacking])
            for own in drawn if model.variables[at].continuous else ():
                own[at] = units.cells(model, at, own[at])
        return Imputation(table, rng, draws=drawn)
    found = {}
    for at, lacking in table.to_fill.items():
        were_set = None if intervened is None else intervened[lacking]
        found[at] = rows.posteriors(model, values[:, lacking], at, were_set)
        table.check_possible(at, found[at].values[:, 0])
    guesses = {at: estimate.values for at, estimate in found.items()}
    return Imputation(table, rng, guesses, attrs=rows.Estimate.attrs_of(found.values()))


def _without_missing_states(model: Model) -> Model:
    """Each family given that its child is not in the state `(missing)`, which is no answer."""
    conditionals = (
        own.without_last_state() if variable.arity > 1 and variable.has_missing_state else own
        for variable, own in zip(model.variables, model.conditionals, strict=True)
    )
    return replace(model, conditionals=tuple(conditionals))


def _by_learning(
    opened: OpenTable, draws: int | None, backend: str, threads: int, rng: np.random.Generator
) -> Imputation:
    training = _training_rows(opened)
    source = opened.raw if opened.prepared is None else opened.data
    # The options may have kept rows out of that, and with them some labels.
    with held_warnings():
        every_row = _every_row(open_table(source, like=training.schema), "missing")
    table = IncompleteTable(opened, every_row, training.names, refills=False)
    values, intervened = table.values, table.intervened
    if not table.to_fill:
        return Imputation(table, rng, draws=None if draws is None else [values] * draws)
    chain = Chain(training, backend, threads, rng)
    if draws is not None:
        return Imputation(table, rng, draws=[chain.drawn(values, intervened) for _ in range(draws)])
    # A weighted row may stand for many and be its own neighbour, and one that was set is like none.
    if training.weights is None and intervened is None and training.n_rows == every_row.n_rows:
        return Imputation(table, rng, blended_guesses(chain, values, rng))
    return Imputation(table, rng, chain.posteriors(values, intervened))


def _training_rows(opened: OpenTable) -> Dataset:
    """Missing values stay missing and numbers stay numbers, unless an option objects."""
    options = opened.options
    own: Any = {"missing": "em"} if opened.given.get("missing", "state") == "state" else {}
    dataset = opened.load(quiet=True, **own)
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
    return dataset.discretise(numbers)
