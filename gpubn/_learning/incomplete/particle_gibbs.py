"""Drawing missing values under any network, by a particle filter that runs along the graph.

Each missing value is drawn several times given its parents. An observed child then weighs those
particles, and they are resampled. Only values that the row's families have linked are resampled
together, so a row with many missing values is a few small problems. The first particle is the
row's last completion, which makes a sweep a step of particle Gibbs (Andrieu, Doucet and Holenstein
2010): it is valid with few particles, and keeps a close relation that fresh draws would miss.
"""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions, Words
from gpubn._network.conditionals.base import Values
from gpubn._network.inference.row_random import for_rows, generator
from gpubn._network.model import Model
from gpubn._progress import report_progress

# A sweep draws about so many values, with each missing value's particles within these limits.
_DRAWS, _FEWEST, _MOST = 400_000, 8, 64
_CELLS_AT_ONCE = 1 << 23


class Sweep(NamedTuple):
    # The rows completed anew.
    values: Floats
    # For each row, an estimate of −ln P(its last completion | its observed cells).
    surprisals: Floats


def particles_for(n_missing: int) -> int:
    return int(np.clip(_DRAWS // max(n_missing, 1), _FEWEST, _MOST))


def sweep(
    model: Model,
    values: Floats,
    is_missing: Flags,
    intervened: Positions | None,
    n_particles: int,
    seed: list[int],
    keys: Words | None,
) -> Sweep:
    """`values[variable, row]` is the last completion, and is possible under the model."""
    n, n_rows = values.shape
    were_set = np.full(n_rows, -1) if intervened is None else intervened
    found = Sweep(values.copy(), np.zeros(n_rows))
    step = _CELLS_AT_ONCE // (n * n_particles) + 1
    for start in range(0, n_rows, step):
        block = slice(start, start + step)
        particles = _Particles(model, values[:, block], is_missing[:, block], n_particles)
        own, labels = (None, [*seed, start]) if keys is None else (keys[block], seed)
        for child in model.order:
            report_progress()
            # A generator for each family, so that two graphs share the draws where they agree.
            random = generator(own, *labels, child)
            found.surprisals[block] += particles.advance(child, were_set[block] != child, random)
        chosen = particles.chosen(generator(own, *labels, n))
        found.values[:, block][is_missing[:, block]] = chosen
    return found


class _Particles:
    def __init__(self, model: Model, values: Floats, is_missing: Flags, n_particles: int) -> None:
        self._model, self._values, self._is_missing = model, values, is_missing
        self._size = n_particles
        # [missing value, particle], and each missing value's line in it.
        self._drawn = values[is_missing][:, None].repeat(n_particles, axis=1)
        self._lines = np.cumsum(is_missing).reshape(values.shape) - 1
        # The missing values of a row that are linked have one number here, and the rest have -1.
        self._groups = np.full(values.shape, -1, np.int32)

    def advance(self, child: int, counts: Flags, random: np.random.Generator) -> Floats:
        """Take in one family, and return what it adds to the surprisals where it `counts`."""
        model, is_missing = self._model, self._is_missing
        own, parents = model.conditionals[child], list(model.parents[child])
        surprisals = np.zeros(len(counts))
        if len(rows := np.flatnonzero(is_missing[child])):
            *given, line = family = self._family(child, rows)
            firsts = [member[:: self._size] for member in family]
            surprisals[rows] = np.where(counts[rows], -own.log_density(firsts), 0)
            # A table's quicker sampler takes raw bits, which only NumPy's generators have.
            sampler = own.sampler(len(line) * isinstance(random, np.random.Generator))
            sampler.draw(given, line, for_rows(random, rows, 0))
            self._drawn[self._lines[child, rows], 1:] = line.reshape(len(rows), -1)[:, 1:]
            self._link(child, rows)
            self._groups[child, rows] = child
        is_evidence = counts & ~is_missing[child] & is_missing[parents].any(axis=0)
        if len(rows := np.flatnonzero(is_evidence)):
            logs = own.log_density(self._family(child, rows)).reshape(len(rows), -1)
            top = logs.max(axis=1)
            weights = np.exp(logs - top[:, None])
            surprisals[rows] = top + np.log(weights.mean(axis=1)) - logs[:, 0]
            variables, places = self._link(child, rows)
            lines = self._lines[variables, rows[places]]
            picks = _resampled(weights, for_rows(random, rows, 1))
            self._drawn[lines] = self._drawn[lines[:, None], picks[places]]
        return surprisals

    def chosen(self, random: np.random.Generator) -> Floats:
        """The missing values of one particle for each row."""
        picks = np.asarray(random.integers(self._size, size=self._values.shape[1]))
        rows = np.nonzero(self._is_missing)[1]
        return np.asarray(self._drawn[np.arange(len(rows)), picks[rows]])

    def _family(self, child: int, rows: Integers) -> list[Values]:
        """Its members' values in each particle of these rows."""
        family = []
        for at in self._model.families[child]:
            line = np.empty((len(rows), self._size), self._model.dtypes[at])
            line[:] = self._values[at, rows, None]
            lacking = self._is_missing[at, rows]
            line[lacking] = self._drawn[self._lines[at, rows[lacking]]]
            family.append(line.ravel())
        return family

    def _link(self, child: int, rows: Integers) -> tuple[Integers, Integers]:
        """Join the groups of its parents. Returns each member's variable and place in `rows`."""
        groups = self._groups[:, rows]
        is_member = np.zeros(groups.shape, np.bool_)
        for parent in self._model.parents[child]:
            is_member |= groups == groups[parent]
        variables, places = np.nonzero(is_member & (groups >= 0))
        self._groups[variables, rows[places]] = child
        return variables, places


def _resampled(weights: Floats, random: np.random.Generator) -> Integers:
    """[row, particle]: systematic resampling that keeps the first (Chopin and Singh 2015)."""
    n_rows, size = weights.shape
    bounds = np.cumsum(weights, axis=1)
    bounds /= bounds[:, -1:]
    points = (random.random((n_rows, 1)) * bounds[:, :1] + np.arange(size) / size) % 1
    # One search serves all rows, since each row's points are moved to an interval of their own.
    offsets = np.arange(n_rows)[:, None]
    picks = np.searchsorted((bounds + offsets).ravel(), points + offsets, side="right")
    picks = np.minimum(picks - offsets * size, size - 1)
    picks[:, 0] = 0
    return np.asarray(picks)
