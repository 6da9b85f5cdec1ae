"""Best guesses and draws for a table that brings no network.

Values are [variable, row], as `Dataset.values` gives them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._imputation.blending import Blend, Neighbours
from gpubn._imputation.codings import Coding, Sampler
from gpubn._imputation.normal import Belief, Normal
from gpubn._memory import require_memory
from gpubn._network.conditionals.base import drawn_states
from gpubn._network.inference.rows import Estimate
from gpubn._table import MISSING_CODE, Dataset, row_hashes

# A longer table is learned from so many rows, and so many of each rarely observed column.
_MAX_ROWS, _LEAST_SEEN = 20_000, 500
# The more cells are missing, the fewer rows are compared with each.
_PAIRS, _LEAST_DONORS = 300_000_000, 2000
# No more columns than this stand for curves.
_MAX_CURVES = 40
_CELLS_AT_ONCE = 1 << 23
# The fit for draws is shrunk in full only with no more rows for each column than this.
_ROWS_A_COLUMN = 3


class Imputer:
    def __init__(self, rows: Dataset, rng: np.random.Generator) -> None:
        """It learns from these rows, whose variables have their scales."""
        self._rows, self._values, self._rng = rows, rows.values(), rng
        pairs = zip(rows.variables, self._values, strict=True)
        self._codings = [Coding(*pair, rows.row_weights) for pair in pairs]
        size = sum(own.width for own in self._codings)
        n_bytes = 8.0 * size * (10 * size + 4 * rows.n_rows)
        require_memory(n_bytes, "Filling from so many columns", "Leave some out with drop=.")
        is_line = np.concatenate([own.is_line for own in self._codings])
        is_kept = _useful(cells := self._coded(self._values), is_line)
        for coding, span in zip(self._codings, _spans(self._codings), strict=True):
            coding.keep(is_kept[span])
        self._cells, self._spans, is_line = (
            cells[:, is_kept],
            _spans(self._codings),
            is_line[is_kept],
        )
        self._normal = Normal.of(self._spans, is_line, self._cells, rows.row_weights)
        self._is_seen = ~np.isnan(self._values)
        self._row_size = sum(own.width**2 + 4 for own in self._codings)
        self._is_label = np.array([own.is_label for own in self._codings])

    def guesses(
        self, values: Floats, lacking: Mapping[int, Flags], leans: bool
    ) -> dict[int, Estimate]:
        """For each variable in these of the rows that lack it. With `leans`, neighbours count."""
        normal, n_cells = self._normal, sum(map(np.count_nonzero, lacking.values()))
        most = min(_PAIRS // (n_cells + 1), _CELLS_AT_ONCE // self._row_size)
        donors = {at: _thinned(self._is_seen[at], max(most, _LEAST_DONORS)) for at in lacking}
        own = self._places(self._values, self._cells)
        completed = self._places(self._values, normal.expected(self._cells))
        relevances, blends = normal.relevances(), {}
        for at, trial in normal.beliefs(self._cells, donors).items():
            # As if each row had been left out of the fit, as in generalised cross-validation.
            errors = trial.means - self._cells[donors[at], self._spans[at]]
            trial.means[:] += errors * (normal.leverage / (1 - normal.leverage))
            seen, coding = self._values[at, donors[at]], self._codings[at]
            blends[at] = Blend(coding, normal.marginal(at), seen, trial)
            if leans and len(seen) > 1:
                neighbours = Neighbours(completed, donors[at], relevances[at], self._is_label)
                blends[at].try_neighbours(neighbours, own, len(lacking), self._rng)
        parts: dict[int, list[Floats]] = {at: [] for at in lacking}
        for rows in self._runs(values):
            cells, wanted = self._coded(values[:, rows]), {x: lacking[x][rows] for x in lacking}
            places = self._places(values[:, rows], cells)
            for at, belief in normal.beliefs(cells, wanted).items():
                parts[at].append(blends[at].guesses(belief, places[:, wanted[at]]))
        found = {at: np.concatenate(own) for at, own in parts.items()}
        return {at: Estimate(x, None, np.full(len(x), blends[at].sd)) for at, x in found.items()}

    def drawn(self, values: Floats) -> Floats:
        """The rows completed under a fit to resampled rows (Honaker and King 2010)."""
        rows, rng, filled = self._rows, self._rng, values.copy()
        weights = resampled(rows, rng)
        normal, samplers = self._looser.fit(self._cells, weights, tunes=False), {}
        numbers = {at: self._is_seen[at] for at in rows.continuous if np.isnan(values[at]).any()}
        for at, theirs in normal.beliefs(self._cells, numbers).items():
            seen, own = self._values[at, numbers[at]], weights[numbers[at]]
            samplers[at] = Sampler(self._codings[at], seen, theirs, own, normal.leverage, rng)

        def choose(filled: Floats, at: int, own: Integers, belief: Belief) -> Floats:
            if at in samplers:
                filled[at, own] = samplers[at].drawn(belief)
            else:
                chances = self._codings[at].chances(belief, normal.marginal(at))
                filled[at, own] = drawn_states(chances.T, rng.random(len(own)))
            return self._codings[at].cells(filled[at, own])

        for run in self._runs(values):
            normal.draw(self._coded(values[:, run]), partial(choose, filled[:, run]))
        # A variable that never varies has no column.
        for at in np.flatnonzero(np.isnan(filled).any(axis=1)).tolist():
            n = len(own := np.flatnonzero(np.isnan(filled[at])))
            choose(filled, at, own, Belief(np.empty((n, 0)), np.empty((n, 0, 0))))
        return filled

    def _runs(self, values: Floats) -> Iterator[slice]:
        step = max(_CELLS_AT_ONCE // self._row_size, 1)
        return (slice(start, start + step) for start in range(0, values.shape[1], step))

    def _coded(self, values: Floats) -> Floats:
        return np.hstack([own.cells(x) for own, x in zip(self._codings, values, strict=True)])

    def _places(self, values: Floats, cells: Floats) -> Floats:
        """Where rows lie for their neighbours: labels' codes, and the others' standard scores."""
        places = np.zeros(values.shape)
        for at, span in enumerate(self._spans):
            is_score = span.stop > span.start and not self._is_label[at]
            places[at] = cells[:, span.start] if is_score else values[at] * self._is_label[at]
        return places

    @cached_property
    def _looser(self) -> Normal:
        """Draws from a shrunk fit would weaken later analyses, so this one is shrunk less."""
        share = min(_ROWS_A_COLUMN * self._cells.shape[1] / self._rows.total_weight, 1)
        start = self._normal._replace(penalties=share * self._normal.penalties)
        return start.fit(self._cells, self._rows.row_weights, tunes=False)


def _spans(codings: list[Coding]) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *accumulate(own.width for own in codings)])]


def _useful(cells: Floats, is_line: Flags) -> Flags:
    """The lines, and those of the other columns that go best with what the lines leave over."""
    lines = (filled := np.nan_to_num(cells))[:, is_line]
    left = lines @ np.linalg.inv(lines.T @ lines + len(lines) / 100 * np.eye(lines.shape[1]))
    evidence = (filled.T @ left) ** 2 / ((filled**2).T @ left**2 + 1e-300)
    order = np.argsort(np.where(is_line, -np.inf, -evidence.max(axis=1, initial=0)), kind="stable")
    return np.asarray(np.argsort(order) < is_line.sum() + _MAX_CURVES)


def resampled(rows: Dataset, rng: np.random.Generator) -> Floats:
    """The weights of a bootstrap sample. None is quite 0, so that no state is lost."""
    counts = rows.observations(rows.row_weights)
    weights = rows.row_weights * (rng.poisson(counts) + 1e-3) / counts
    return np.asarray(weights * (rows.total_weight / weights.sum()))


def even_sample(rows: Dataset) -> Integers:
    """All rows, or enough of a long table, in an order that ignores the table's own."""
    order = np.argsort(row_hashes(rows), kind="stable")
    is_kept = _thinned(np.ones(len(order), np.bool_), _MAX_ROWS)
    for codes in rows.codes:
        if np.count_nonzero((is_seen := codes[order] != MISSING_CODE) & is_kept) < _LEAST_SEEN:
            is_kept |= _thinned(is_seen, _LEAST_SEEN)
    return order[is_kept]


def _thinned(rows: Flags, most: int) -> Flags:
    return rows & (np.diff(np.cumsum(rows) * most // max(rows.sum(), 1), prepend=0) > 0)
