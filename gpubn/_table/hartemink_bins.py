"""Hartemink's (2001) bins: start from many, and merge the neighbours that differ least."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._memory import require_memory
from gpubn._table.mdl_bins import x_log_x
from gpubn._table.variable import MISSING_CODE

if TYPE_CHECKING:
    from gpubn._table.dataset import Dataset


class Merging(NamedTuple):
    # A column's first so many states are bins. Those for words and missing values stay apart.
    n_bins: int
    n_wanted: int


def hartemink_starts(
    dataset: Dataset, goals: Mapping[int, Merging], weights: Floats | None
) -> dict[int, list[int]]:
    """For each column in `goals`, the first of the present bins in each of its merged ones.

    In a round, every column picks the merge that loses least of its mutual information with all
    other columns, summed. The merges are made together, so the columns' order plays no part.
    """
    offsets = np.append(0, np.cumsum(dataset.arities))
    require_memory(
        8.0 * offsets[-1] * sum(int(dataset.arities[at]) for at in goals),
        f"Hartemink's bins for {len(goals):,} columns",
        "Name fewer columns in bin_method=, or use quantile bins.",
    )
    tables = {at: _against_all(dataset, at, goals[at].n_bins, offsets, weights) for at in goals}
    sizes = {
        at: np.bincount(dataset.codes[at], weights, MISSING_CODE + 1).astype(float) for at in goals
    }
    starts = {at: list(range(goal.n_bins)) for at, goal in goals.items()}
    column_starts = offsets[:-1][dataset.arities > 0]
    while pending := [at for at, goal in goals.items() if len(starts[at]) > goal.n_wanted]:
        merges = [
            (at, _cheapest(tables[at][starts[at]], sizes[at][starts[at]], column_starts))
            for at in pending
        ]
        into, absorbed = [], []
        for at, place in merges:
            low, high = starts[at][place], starts[at].pop(place + 1)
            tables[at][low] += tables[at][high]
            sizes[at][low] += sizes[at][high]
            into.append(offsets[at] + low)
            absorbed.append(offsets[at] + high)
        for table in tables.values():
            table[:, into] += table[:, absorbed]
            table[:, absorbed] = 0
    return starts


def _against_all(
    dataset: Dataset, at: int, n_bins: int, offsets: Integers, weights: Floats | None
) -> Floats:
    """[bin, state of any other column]: the weight of the rows that hold both."""
    table = np.zeros((n_bins, offsets[-1]))
    own = np.minimum(dataset.codes[at], n_bins).astype(np.intp)
    for other, arity in enumerate(dataset.arities.tolist()):
        if other != at and arity:
            cells = own * (arity + 1) + np.minimum(dataset.codes[other], arity)
            counts = np.bincount(cells, weights, (n_bins + 1) * (arity + 1))
            table[:, offsets[other] : offsets[other + 1]] = counts.reshape(-1, arity + 1)[:-1, :-1]
    return table


def _cheapest(table: Floats, sizes: Floats, column_starts: Integers) -> int:
    """The bin to merge with its next. Where nothing tells them apart, the smallest pair goes."""
    by_column = np.add.reduceat(table, column_starts, axis=1)
    losses = _growth(by_column) - _growth(table)
    is_least = losses <= losses.min() + 1e-11 * by_column.sum()
    return int(np.where(is_least, sizes[:-1] + sizes[1:], np.inf).argmin())


def _growth(counts: Floats) -> Floats:
    """By how much Σ n ln n grows if a row is added to the next."""
    own = x_log_x(counts).sum(axis=1)
    return np.asarray(x_log_x(counts[:-1] + counts[1:]).sum(axis=1) - own[:-1] - own[1:])
