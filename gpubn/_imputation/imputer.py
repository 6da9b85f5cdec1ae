"""Best guesses and draws for a table that brings no network.

Values are [variable, row], as `Dataset.values` gives them.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._imputation.codings import Coding, Sampler
from gpubn._imputation.neighbours import neighbours_means
from gpubn._imputation.normal import Belief, Normal
from gpubn._memory import require_memory
from gpubn._network.conditionals.base import drawn_states
from gpubn._network.inference.rows import Estimate
from gpubn._table import Dataset

# Neighbours are tried on so many observed cells in all, and from so many to so many of a column.
_TRIAL_CELLS, _TRIAL_ROWS = 15_000, (150, 1000)
# Before that, the shares are thought to be 0 ± 1, 0 ± 1/3 and 0 ± 1/3.
_BLEND_PRIOR, _SWEEPS = np.array([1.0, 9.0, 9.0]), 20
# The fit for draws is shrunk in full only with no more rows for each column than this.
_ROWS_A_COLUMN = 3


class Imputer:
    def __init__(self, rows: Dataset, rng: np.random.Generator) -> None:
        """It learns from these rows, whose variables have their scales."""
        self._rows, self._values, self._rng = rows, rows.values(), rng
        pairs = zip(rows.variables, self._values, strict=True)
        self._codings = [Coding(*pair, rows.row_weights) for pair in pairs]
        ends = [0, *accumulate(own.width for own in self._codings)]
        n_bytes = 8.0 * ends[-1] * (10 * ends[-1] + 4 * rows.n_rows)
        require_memory(n_bytes, "Filling from so many columns", "Leave some out with drop=.")
        self._cells, self._spans = self._coded(self._values), [slice(*x) for x in pairwise(ends)]
        is_line = np.concatenate([own.is_line for own in self._codings])
        self._normal = Normal.start(self._spans, is_line).fit(self._cells, rows.row_weights)
        self._is_seen = ~np.isnan(self._values)
        self._is_label = np.array([own.is_label for own in self._codings])

    def guesses(
        self, values: Floats, lacking: Mapping[int, Flags], blend: bool
    ) -> dict[int, Estimate]:
        """For each variable in these of the rows that lack it. They `blend` in the neighbours."""
        cells, normal, found = self._coded(values), self._normal, {}
        places = self._places(values, cells) if blend else None
        trials = normal.beliefs(self._cells, {at: self._is_seen[at] for at in lacking})
        for at, belief in normal.beliefs(cells, lacking).items():
            # As if each row had been left out of the fit, as in generalised cross-validation.
            means, own = trials[at].means, self._cells[self._is_seen[at], self._spans[at]]
            means += (means - own) * (normal.leverage / (1 - normal.leverage))
            seekers = None if places is None else places[:, lacking[at]]
            found[at] = self._guess(at, belief, trials[at], seekers)
        return found

    def drawn(self, values: Floats) -> Floats:
        """The rows completed under a fit to resampled rows (Honaker and King 2010).

        Their numbers come in the columns' own units.
        """
        rows, rng, filled = self._rows, self._rng, values.copy()
        weights = resampled(rows, rng)
        normal, samplers = self._looser.fit(self._cells, weights, tunes=False), {}
        numbers = {at: self._is_seen[at] for at in rows.continuous if np.isnan(values[at]).any()}
        for at, theirs in normal.beliefs(self._cells, numbers).items():
            seen, own = self._values[at, numbers[at]], weights[numbers[at]]
            samplers[at] = Sampler(self._codings[at], seen, theirs, own, normal.leverage, rng)

        def choose(at: int, own: Integers, belief: Belief) -> Floats:
            if at in samplers:
                filled[at, own] = samplers[at].drawn(belief)
            else:
                chances = self._codings[at].chances(belief, normal.marginal(at))
                filled[at, own] = drawn_states(chances.T, rng.random(len(own)))
            return self._codings[at].cells(filled[at, own])

        normal.draw(self._coded(values), choose)
        # A variable that never varies has no column.
        for at in np.flatnonzero(np.isnan(filled).any(axis=1)).tolist():
            n = len(own := np.flatnonzero(np.isnan(filled[at])))
            choose(at, own, Belief(np.empty((n, 0)), np.empty((n, 0, 0))))
        for at in rows.continuous:
            filled[at] = self._codings[at].scale.inverse(filled[at])
        return filled

    def _guess(self, at: int, belief: Belief, trial: Belief, places: Floats | None) -> Estimate:
        """The blend that does best on the observed cells, which is stacking (Wolpert 1992).

        It lies between the model's two answers, and is moved towards the neighbours' values and
        by their errors.
        """
        coding, seen = self._codings[at], np.flatnonzero(self._is_seen[at])

        def middle_and_half(belief: Belief) -> tuple[Floats, Floats]:
            if coding.is_continuous:
                one = coding.means(belief, self._values[at, seen], trial)
            else:
                one = coding.chances(belief, self._normal.marginal(at))
            other = coding.linear_guesses(belief)
            return (one + other) / 2, (one - other) / 2

        (theirs, their_half), (guesses, half) = middle_and_half(trial), middle_and_half(belief)
        if len(seen) < 2:
            return Estimate(guesses + half)
        truth = coding.answers(self._values[at, seen])
        errors = truth - theirs

        def corrections(seekers: Floats, middles: Floats, selves: Integers | None) -> list[Floats]:
            both, relevance = np.stack([truth, errors], axis=1), self._relevances[at]
            donors = self._donors[:, seen]
            near = neighbours_means(both, donors, seekers, relevance, self._is_label, selves)
            return [near[:, 0] - middles, near[:, 1]]

        shares, variance = _best_shares(errors, [their_half])
        if places is not None:
            n_tried = int(np.clip(_TRIAL_CELLS // len(self._codings), *_TRIAL_ROWS))
            tried = self._rng.permutation(len(seen))[:n_tried]
            moves = corrections(self._own_places[:, seen[tried]], theirs[tried], tried)
            more, after = _best_shares(errors[tried], [their_half[tried], *moves])
            before = _best_shares(errors[tried], [their_half[tried]])[1]
            # They must save more than the squared error of one cell, as chance might.
            if len(tried) * (before - after) > before:
                guesses = guesses + np.tensordot(more[1:], corrections(places, guesses, None), 1)
                shares = more
        guesses = guesses + shares[0] * half
        if not coding.is_continuous:
            return Estimate(guesses)
        return Estimate(coding.scale.kept(guesses), None, np.full(len(guesses), variance**0.5))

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

    @cached_property
    def _own_places(self) -> Floats:
        return self._places(self._values, self._cells)

    @cached_property
    def _donors(self) -> Floats:
        return self._places(self._values, self._normal.expected(self._cells))

    @cached_property
    def _relevances(self) -> Floats:
        return self._normal.relevances()


def resampled(rows: Dataset, rng: np.random.Generator) -> Floats:
    """The weights of a bootstrap sample. None is quite 0, so that no state is lost."""
    counts = rows.observations(rows.row_weights)
    weights = rows.row_weights * (rng.poisson(counts) + 1e-3) / counts
    return np.asarray(weights * (rows.total_weight / weights.sum()))


def _best_shares(errors: Floats, moves: list[Floats]) -> tuple[Floats, float]:
    """How much of each move to take, and the mean squared error that is left.

    A share is at most 1, and only the first may be negative.
    """
    design, errors = np.array([x.ravel() for x in moves]), errors.ravel()
    shares, prior = np.zeros(len(moves)), (np.mean(errors**2) or 1.0) * _BLEND_PRIOR[: len(moves)]
    square, pulls = design @ design.T + np.diag(prior), design @ errors
    for at in [*range(len(moves))] * _SWEEPS:
        best = shares[at] + (pulls[at] - square[at] @ shares) / square[at, at]
        shares[at] = min(max(best, -(at == 0)), 1)
    return shares, float(np.mean((errors - shares @ design) ** 2))
