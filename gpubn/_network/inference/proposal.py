"""Importance sampling: weighted draws of all that is hidden in some cases.

`Guided` draws from close to the posterior. Its states come exactly from the product of the
`Factors`, so rare evidence is no obstacle, and its numbers follow from `Normals`. The weights make
up for tilts, and for factors that were too large. What those would have said of each state is
learned from one sample for the next (the cross-entropy method). Plain likelihood weighting may
still do better, and `merits` tells which did.
"""

from functools import cached_property
from typing import TypeAlias

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._network.inference import elimination
from gpubn._network.inference.cases import Cases, explored
from gpubn._network.inference.factors import CELLS_AT_ONCE, Factors, Limits
from gpubn._network.inference.normal import WIDE_EVERY, Normals
from gpubn._network.inference.propagation import ImpossibleError, conditionals
from gpubn._network.inference.values import (
    batches,
    log_densities,
    members,
    normalised,
    rows_where,
    tallied,
)

# Where a factor was left out, about so many of a draw's states are drawn evenly. A rare state that
# explains the evidence then shows itself by its weight, and is not simply never seen.
_EXPLORED_STATES = 0.5
# An odd number without pattern, for hashing a draw's states.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# Weights are flattened until this share of a sample is effective, before it is learned from.
_TEACHING_SHARE, _FLATTENINGS = 0.125, 40

# For each hidden discrete variable, a log-factor [case, state].
StandIns: TypeAlias = dict[int, Floats]


class Guided:
    def __init__(self, cases: Cases, limits: Limits, stand_ins: StandIns | None = None) -> None:
        self._cases, self._max_cells, self._stand_ins = cases, limits.messages, stand_ins or {}
        if cases.hidden_states and self._max_cells:
            self._factors = Factors(cases, limits, "laplace", split=True, stand_ins=stand_ins)
        # As the latest draw found them: the cases that are certainly impossible.
        self.is_impossible = np.zeros(len(cases), np.bool_)

    def draw(self, n_draws: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Values with so many copies of each case in turn, and their log-weights.

        The mean of a case's weights estimates its density. `n_draws` must be a multiple of
        `WIDE_EVERY`.
        """
        cases = self._cases
        sources = np.arange(len(cases)).repeat(n_draws)
        if not cases.hidden_states:
            self.is_impossible = log_densities(cases.model, cases.values, cases.complete) == -np.inf
            return _with_numbers(cases, sources, rng)
        drawn = cases.take(sources)
        n_states = np.count_nonzero(cases.hidden[cases.hidden_states], axis=0)
        shares = _EXPLORED_STATES / np.maximum(n_states, 1)
        if not self._max_cells:
            log_chances = np.zeros(len(drawn))
        elif len(cases) == 1:
            log_chances = self._from_tree(drawn, rng, shares[0] * self._factors.is_partial[0])
        else:
            exploring = shares * self._factors.is_partial
            totals, log_chances = elimination.draw_states(
                self._factors, self._max_cells, drawn, rng, exploring
            )
            self.is_impossible = (totals == -np.inf) | (self._factors.constants == -np.inf)
        log_chances += drawn.draw_states(rng, shares[sources])
        # Equal states share the work on their normal.
        keys = sources.astype(np.uint64)
        for at in cases.hidden_states:
            keys *= _MIXER
            keys ^= keys >> np.uint64(29)
            keys += np.where(drawn.hidden[at], drawn.values[at], 0).astype(np.uint64) * _MIXER >> 1
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        values, logs = _with_numbers(drawn.take(firsts), kinds, rng)
        return values, logs - log_chances

    def learned(self, values: Floats, logs: Floats) -> StandIns:
        """What brings each state's share of the next draws to its share of these ones' weight."""
        cases = self._cases
        if not (cases.hidden_states and self._max_cells and self._factors.is_partial.any()):
            return {}
        logs = logs.reshape(len(cases), -1).copy()
        for _ in range(_FLATTENINGS):
            logs[effective_shares(logs)[0] < _TEACHING_SHARE] *= 0.7
        n_draws, found = logs.shape[1], {}
        _, weights = normalised(logs.ravel(), np.arange(len(cases)) * n_draws)
        owners, padding = np.arange(len(cases)).repeat(n_draws), 0.5 / (_TEACHING_SHARE * n_draws)
        for at in cases.hidden_states:
            states, shape = np.nan_to_num(values[at]), (len(cases), cases.model.arities[at])
            wanted = tallied(owners, states, weights, *shape)
            drawn = tallied(owners, states, np.full(len(owners), 1 / n_draws), *shape)
            found[at] = self._stand_ins.get(at, 0) + np.log((wanted + padding) / (drawn + padding))
        return found

    def _from_tree(self, into: Cases, rng: np.random.Generator, exploring: float) -> Floats:
        """What `elimination.draw_states` does, for one case, which needs no compiled code."""
        log_chances = np.zeros(len(into))
        for at, given, weights in self._steps:
            own = weights[tuple(members(into.model, given, into.values))].reshape(
                -1, weights.shape[-1]
            )
            own = np.broadcast_to(own, (len(into), own.shape[1]))
            into.values[at], logs = explored(own.T, exploring, rng)
            log_chances += logs
        return log_chances

    @cached_property
    def _steps(self) -> list[tuple[int, list[int], Floats]]:
        try:
            product = self._factors.product()
            return (
                list(conditionals(product)) if product.tree.n_cells <= 8 * self._max_cells else []
            )
        except ImpossibleError:
            self.is_impossible[0] = True
            return []


def likelihood_weighted(
    cases: Cases, n_draws: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """As `Guided.draw` for rows of a table, but each value is drawn given its parents alone."""
    model, drawn = cases.model, cases.take(np.arange(len(cases)).repeat(n_draws))
    for at in filter(cases.is_ever_hidden.__getitem__, model.order):
        rows = rows_where(drawn.hidden[at])
        line = np.empty(np.count_nonzero(drawn.hidden[at]), model.dtypes[at])
        parents = members(model, model.parents[at], drawn.values, rows)
        model.conditionals[at].sampler(len(line)).draw(parents, line, rng)
        drawn.values[at, rows] = line
    return drawn.values, log_densities(model, drawn.values, drawn.active & ~drawn.hidden)


def effective_shares(logs: Floats) -> tuple[Floats, Floats]:
    """For log-weights on the last axis: the effective share of the draws, and the log-mean."""
    tops = logs.max(axis=-1, keepdims=True)
    weights = np.exp(logs - np.where(tops > -np.inf, tops, 0))
    means = np.maximum(weights.mean(axis=-1), 1 / logs.shape[-1])
    shares = weights.mean(axis=-1) ** 2 / np.maximum((weights**2).mean(axis=-1), 1e-300)
    return shares, tops[..., 0] + np.log(means)


def merits(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The effective shares of two samples of the same cases, marked down for what they missed.

    Even weights prove nothing if no draw came near the posterior. But such a sample then finds the
    evidence much less likely than the other does.
    """
    (one, log_one), (other, log_other) = effective_shares(first), effective_shares(second)
    top = np.maximum(np.maximum(log_one, log_other), np.finfo(np.float64).min / 4)
    return one * np.exp(2 * (log_one - top)), other * np.exp(2 * (log_other - top))


def _with_numbers(cases: Cases, picks: Integers, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A weighted draw of the numbers for each pick among cases whose states are known."""
    values, logs = np.empty((len(cases.values), len(picks))), np.empty(len(picks))
    sizes, places = cases.n_numbers, np.empty(len(cases), np.int64)
    for part in batches(sizes, (sizes + 1) ** 2, CELLS_AT_ONCE):
        places[:] = -1
        places[part] = np.arange(len(part))
        draws = np.flatnonzero(places[picks] >= 0)
        normals = Normals(cases.take(part))
        noise = rng.standard_normal((len(draws), normals.size))
        found = normals.weighted(places[picks[draws]], noise, draws % WIDE_EVERY == 0)
        if len(draws) == len(picks):
            return found
        values[:, draws], logs[draws] = found
    return values, logs
