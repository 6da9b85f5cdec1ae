"""How unusual each row is: Soltani's four measures, and its probability under a network."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpubn._analysis.projection import isolation, project
from gpubn._arrays import Codes, Flags, Floats, distinct_rows
from gpubn._errors import GpubnError, check_choice, check_whole, held_warnings
from gpubn._graphs import Graph, as_dag
from gpubn._learning.fit import fit
from gpubn._learning.learn import learn
from gpubn._names import Name
from gpubn._network.answers import log_slopes
from gpubn._network.conditionals.terms import Values, nearest_state
from gpubn._network.inference import rows
from gpubn._network.inference.propagation import log_sum
from gpubn._network.inference.sampling import forward_sample
from gpubn._network.inference.values import (
    is_missing,
    log_densities_by_state,
    members,
    rows_where,
)
from gpubn._network.model import Model
from gpubn._result import local_of, schema_of
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Data, Dataset, Table, encode_row, load
from gpubn._threads import obeying_threads

METHODS = ("network", "reference", "centre", "frequency", "projection")
_TAIL_SAMPLES, _CELLS_AT_ONCE = 50_000, 1 << 22
_MAX_BLAMED = 3
# A cell is blamed only if the rest of its row gives it less than this chance.
_BLAMED_BELOW = 0.2


@obeying_threads
def rarity(
    data: Data,
    method: str = "network",
    *,
    reference: Mapping[Any, Name] | None = None,
    graph: Graph | None = None,
    backend: str = "auto",
    threads: int | None = None,
    seed: int = 0,
    **preparation: Any,
) -> pd.DataFrame:
    """For each row: its `rarity`, its `rank` (1 is rarest), and its place `x`, `y` in a projection.

    Args:
        data: As for `learn`. The result keeps its index.
        method: `"network"` is −ln P(row), and adds `tail_probability`, the chance that the network
            draws a row as rare, and `blame`, the columns that fit the rest of the row least.
            `"reference"` counts the cells that differ from an ideal row. `"centre"` is the
            distance from the mean one-hot row. `"frequency"` sums −ln of each cell's share of
            its column. `"projection"` is the mean distance to the ten nearest rows in the plane.
            For `"network"`, continuous columns count by their density. For the other methods and
            the projection, each is cut into eight quantile bins.
        reference: The ideal row, for some or all columns. By default, the commonest states.
        graph: The network's graph. By default it is learned. A `Result` or a `Network` has the
            rows read as its first table was.
        backend: As for `learn`.
        seed: For the search and the tail probabilities.

    >>> rows = pd.DataFrame({"a": [0] * 50 + [1] * 51, "b": [0] * 50 + [1] * 50 + [0]})
    >>> int(rarity(rows)["rank"].idxmin())
    100
    """
    check_choice("method", method, METHODS)
    for option, value, needed in (
        ("reference", reference, "reference"),
        ("graph", graph, "network"),
    ):
        if value is not None and method != needed:
            raise GpubnError(f"{option} is used only by the method {needed!r}. Leave it out.")
    random = np.random.default_rng(check_whole("seed", seed))
    like = None if graph is None else schema_of(graph)
    loaded = load(data, preparation, seed=seed, like=like, new_labels=True)
    table, dataset = Table.of(loaded), loaded.in_octiles()
    packed = PackedTable(replace(dataset, intervened=None), backend, threads)
    counts = [packed.counts([at]) for at in range(len(dataset.variables))]
    shares = [own / (own.sum() or 1) for own in counts]
    points, extras, accuracy = project(dataset, shares), dict[str, Any](), {}

    if method == "network":
        options: Any = {"backend": backend, "threads": threads}
        if graph is None:
            with held_warnings():  # They would concern edges that the user never sees.
                graph = learn(table, seed=seed, **options)
        model = fit(as_dag(graph), table, local=local_of(graph), **options)._model
        # The rows keep the wild cells that the fit set aside, since those are what is sought.
        scaled = loaded.discretise(like=model.schema)
        logs, extras["tail_probability"], extras["blame"] = _by_network(model, scaled, random)
        values, accuracy = -logs.values, logs.attrs
    elif method == "reference":
        ideal = np.array([own.argmax() for own in shares])
        if reference is not None:
            ideal = encode_row(dataset.variables, reference, "reference")
        differs = (np.arange(MISSING_CODE) != ideal[:, None]) & (ideal[:, None] != MISSING_CODE)
        values = _summed(dataset.codes, differs.astype(np.float64))
    elif method == "centre":
        values = np.sqrt(np.abs(_summed(dataset.codes, (1 - 2 * p + p @ p for p in shares))))
    elif method == "frequency":
        values = _summed(dataset.codes, (-np.log(np.where(p > 0, p, 1)) for p in shares))
    else:
        values = isolation(points, dataset.weights)

    frame = pd.DataFrame({"rarity": values + 0.0}, index=loaded.row_index)
    frame["rank"] = frame["rarity"].round(9).rank(method="min", ascending=False).to_numpy(np.int64)
    frame = frame.assign(**extras, x=points[:, 0], y=points[:, 1])
    frame.attrs = {"gpubn": "rarity", **accuracy}
    return frame


def _summed(codes: Codes, costs: Iterable[Floats]) -> Floats:
    """Each row's total of its states' costs. A missing value costs nothing."""
    totals = np.zeros(codes.shape[1])
    for column, cost in zip(codes, costs, strict=True):
        totals += np.pad(cost, (0, MISSING_CODE + 1 - len(cost))).take(column)
    return totals


def _by_network(
    model: Model, dataset: Dataset, random: np.random.Generator
) -> tuple[rows.Estimate, Floats, list[tuple[Name, ...]]]:
    """For each row: its log-probability, its tail probability, and the columns to blame."""
    values = rows.values_of(dataset)[model.places_in(dataset)]
    step = _CELLS_AT_ONCE // len(values) + 1
    sizes = [min(step, _TAIL_SAMPLES - start) for start in range(0, _TAIL_SAMPLES, step)]
    samples = (forward_sample(model, size, random) for size in sizes)
    drawn = np.sort(np.concatenate([_log_densities(model, x) for x in samples]))
    firsts, kinds = distinct_rows(values)
    values = values.take(firsts, axis=1)
    # The drawn rows are whole, so these must be too.
    whole = rows.completed(model, values, random)
    places = np.searchsorted(drawn, _log_densities(model, whole) + 1e-9)
    tails, lacking = (places + 1) / (len(drawn) + 1), is_missing(values)
    chances = (
        _state_chances(model, values, lacking, at)
        if arity
        else np.where(lacking[at], 1.0, _number_chances(model, whole, at))
        for at, arity in enumerate(model.arities)
    )
    blame = _blame(model, chances, len(firsts))
    logs = rows.log_probabilities(model, values).at(kinds)
    logs = logs._replace(values=logs.values + log_slopes(model, dataset))
    return logs, tails[kinds], [blame[kind] for kind in kinds.tolist()]


def _log_densities(model: Model, whole: Values) -> Floats:
    """In the columns' own units."""
    logs = rows.log_probabilities(model, whole).values
    for at in model.continuous:
        if scale := model.variables[at].scale:
            logs += scale.log_slope(scale.inverse(whole[at]))
    return logs


def _state_chances(model: Model, values: Values, lacking: Flags, at: int) -> Floats:
    """The probability of each of a variable's cells given the rest of its row; 1 if missing."""
    near = [at, *model.children[at]]
    is_open = np.asarray(lacking[[x for own in near for x in model.families[own]]].any(axis=0))
    chances, plain = np.ones(len(is_open)), rows_where(~is_open)
    codes = nearest_state(np.where(lacking[at], 0, values[at]), model.arities[at])
    own = codes[plain]
    logs = np.asarray(sum(log_densities_by_state(model, at, x, values, plain) for x in near))
    chances[plain] = np.exp(logs[own, np.arange(len(own))] - log_sum(logs))
    if len(rest := np.flatnonzero(is_open & ~lacking[at])):
        found = rows.posteriors(model, values[:, rest], at).values
        chances[rest] = found[np.arange(len(rest)), codes[rest]]
    return chances


def _number_chances(model: Model, whole: Values, at: int) -> Floats:
    """Each cell's density given the rest of its row, against the highest that a number has there.

    A parabola finds that peak exactly for a normal. In a long tail it is flat, so the number that
    the parents expect is tried too. A point mass has its probability given the parents.
    """
    family = members(model, model.families[at], whole)
    means, sd = model.conditionals[at].moments(family, whole.shape[1])
    tried = (whole[at] - sd, whole[at], whole[at] + sd, means)
    below, own, above, expected = logs = np.zeros((len(tried), whole.shape[1]))
    for child in (at, *model.children[at]):
        lines = members(model, model.families[child], whole)
        for total, numbers in zip(logs, tried, strict=True):
            lines[model.families[child].index(at)] = numbers
            total += model.conditionals[child].log_density(lines)
    with np.errstate(over="ignore"):
        gains = (above - below) ** 2 / 8 / np.maximum(2 * own - below - above, 1)
    chances = np.exp(-np.maximum(gains, expected - own))
    if (scale := model.variables[at].scale) and (is_mass := scale.is_mass(whole[at])).any():
        chances[is_mass] = np.exp(model.conditionals[at].log_density(family)[is_mass])
    return np.asarray(chances)


def _blame(model: Model, by_variable: Iterable[Floats], n_rows: int) -> list[tuple[Name, ...]]:
    lowest = np.full((_MAX_BLAMED, n_rows), _BLAMED_BELOW)
    blamed = np.full(lowest.shape, -1)
    for at, chances in enumerate(by_variable):
        column = np.full(n_rows, at)
        for place in range(_MAX_BLAMED):
            lower = chances < lowest[place]
            lowest[place, lower], chances[lower] = chances[lower], lowest[place, lower]
            blamed[place, lower], column[lower] = column[lower], blamed[place, lower]
    return [tuple(model.index.names[at] for at in row if at >= 0) for row in blamed.T.tolist()]
