"""Giving states to the hidden discrete variables: every combination, or a weighted sample."""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._network.conditionals import Logistic
from gpubn._network.conditionals.base import drawn_states
from gpubn._network.mixed.relevance import Relevance
from gpubn._network.mixed.values import members, rows_where
from gpubn._network.model import Model


class Cases(NamedTuple):
    """Copies of rows, in which only continuous values are still hidden."""

    # The row that each is a copy of, ascending.
    rows: Integers
    values: Floats
    relevance: Relevance
    # What a sampled case must be weighted by, beside its density.
    log_weights: Floats


def n_combinations(model: Model, hidden: Flags) -> Floats:
    """For each row, how many combinations of states its hidden variables have."""
    logs = np.log(np.maximum(model.arities, 1)) @ hidden
    return np.asarray(np.rint(np.exp(np.minimum(logs, 100))))


def cases(
    model: Model, values: Floats, relevant: Relevance, limit: int, rng: np.random.Generator
) -> Cases:
    """A row with more than `limit` combinations gets so many drawn ones instead."""
    counts = n_combinations(model, relevant.hidden)
    times = np.minimum(counts, limit).astype(np.int64)
    rows = np.arange(len(times)).repeat(times)
    digits = np.arange(len(rows)) - (np.cumsum(times) - times)[rows]
    is_drawn = (counts > limit)[rows]
    found = Cases(rows, values.take(rows, axis=1), relevant.at(rows), -np.log(limit) * is_drawn)
    for at in model.order:
        if (arity := model.arities[at]) and relevant.hidden[at].any():
            listed = np.flatnonzero(found.relevance.hidden[at] & ~is_drawn)
            digits[listed], found.values[at, listed] = np.divmod(digits[listed], arity)
            if len(drawn := np.flatnonzero(found.relevance.hidden[at] & is_drawn)):
                _draw(model, at, found, drawn, rng)
    return found


def _draw(model: Model, at: int, found: Cases, rows: Integers, rng: np.random.Generator) -> None:
    """Draw a state in proportion to the families that it completes, and allow for that."""
    values, logs = found.values, np.zeros((model.arities[at], len(rows)))
    for child in (at, *model.children[at]):
        values[at, rows] = 0
        is_complete = ~np.isnan(values[np.array(model.families[child])[:, None], rows]).any(axis=0)
        counted = is_complete & found.relevance.active[child, rows]
        if counted.any():
            logs[:, rows_where(counted)] += _by_state(model, child, at, values, rows[counted])
    logs[:, logs.max(axis=0) == -np.inf] = 0  # The case is impossible, whatever is drawn.
    weights = np.exp(logs - logs.max(axis=0))
    values[at, rows] = states = drawn_states(weights, rng.random(len(rows)))
    found.log_weights[rows] -= np.log(weights[states, np.arange(len(rows))] / weights.sum(axis=0))


def _by_state(model: Model, child: int, at: int, values: Floats, rows: Integers) -> Floats:
    """[state, row]: a family's log-density with each state of its member `at`, which is now 0."""
    own, member = model.conditionals[child], model.families[child].index(at)
    family = members(model, model.families[child], values, rows)
    if isinstance(own, Logistic):
        return own.log_density_by_state(family, member)
    logs = np.empty((model.arities[at], len(rows)))
    for state in range(len(logs)):
        family[member][:] = state
        logs[state] = own.log_density(family)
    return logs
