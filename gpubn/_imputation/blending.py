"""A best guess is the blend that does best on the observed cells, which is stacking (Wolpert 1992).

It lies between the model's two answers. It is then moved towards the values of the most similar
rows, and by their errors. They see what no sum of curves does, such as interactions and the other
visits of one subject.
"""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._imputation.codings import Coding
from gpubn._imputation.normal import Belief
from gpubn._regression.batches import batches

# Neighbours are tried on so many observed cells in all, and from so many to so many of a column.
_TRIAL_CELLS, _TRIAL_ROWS = 15_000, (150, 1000)
# Before that, the three shares are thought to be 0 ± 1, 0 ± 1/3 and 0 ± 1/3.
_PRIOR, _SWEEPS = np.array([1.0, 9.0, 9.0]), 20
_N_NEIGHBOURS, _MAX_VARIABLES = 20, 16
# Every variable has some say in the distance, for interactions show in no correlation.
_LEAST_SAY = 0.4
# Two different labels count as so many standard deviations apart.
_MISMATCH = 2


class Neighbours(NamedTuple):
    """Rows are compared in the variables that bear most on the one that is asked for."""

    # [variable, row], as standard scores or codes.
    places: Floats
    is_donor: Flags
    # Each variable's. That of the one asked for is NaN.
    relevance: Floats
    is_label: Flags

    def means(self, answers: Floats, seekers: Floats, selves: Integers | None = None) -> Floats:
        """For each seeker, a weighted mean of `answers[donor, ...]`, by the places that it has.

        `selves` are the donors that the seekers are, and which are no neighbours of theirs.
        """
        used = np.argsort(-self.relevance, kind="stable")[:-1][:_MAX_VARIABLES]
        says = np.sqrt(self.relevance[used, None] + _LEAST_SAY)
        donors = (says * self.places[used][:, self.is_donor]).astype(np.float32)
        own_places, mismatches = (says * seekers[used]).astype(np.float32), _MISMATCH * says[:, 0]
        count, found = min(_N_NEIGHBOURS, len(answers) - 1), [answers[:0]]
        weights = 1 / np.arange(2, count + 2)
        for part in batches(seekers.shape[1], 4 * len(answers)):
            distances, apart = np.zeros((2, seekers[:, part].shape[1], len(answers)), np.float32)
            for at, (own, theirs) in enumerate(zip(own_places[:, part, None], donors, strict=True)):
                if self.is_label[used[at]]:
                    np.multiply(own != theirs, np.float32(mismatches[at]), out=apart)
                else:
                    np.abs(np.subtract(own, theirs, out=apart), out=apart)
                apart[np.isnan(own[:, 0])] = 0
                distances += apart
            if selves is not None:
                distances[np.arange(len(distances)), selves[part]] = np.inf
            near = np.argpartition(distances, count, axis=1)[:, :count]
            near = np.take_along_axis(near, np.take_along_axis(distances, near, 1).argsort(), 1)
            found.append(np.tensordot(weights / weights.sum(), answers[near.T], 1))
        return np.concatenate(found)


class Blend:
    """For one variable. `sd` is about the error of its guesses."""

    def __init__(self, coding: Coding, marginal: Belief, seen: Floats, trial: Belief) -> None:
        """The `trial` has what the model believes about the `seen` values."""
        self._coding, self._marginal = coding, marginal
        self._quantiles = coding.error_quantiles(seen, trial) if coding.is_continuous else None
        self._middles, self._halves = self._two_answers(trial)
        self._errors = coding.answers(seen) - self._middles
        self._shares, variance = _best_shares(self._errors, [self._halves])
        self.sd = variance**0.5
        self._neighbours: Neighbours | None = None

    def try_neighbours(
        self, neighbours: Neighbours, places: Floats, n_columns: int, rng: np.random.Generator
    ) -> None:
        """They are kept if they save more than the squared error of one cell, as chance might."""
        tried = rng.permutation(len(self._errors))[
            : np.clip(_TRIAL_CELLS // n_columns, *_TRIAL_ROWS)
        ]
        seekers = places[:, np.flatnonzero(neighbours.is_donor)[tried]]
        moves = self._moves(neighbours, seekers, self._middles[tried], tried)
        shares, after = _best_shares(self._errors[tried], [self._halves[tried], *moves])
        before = _best_shares(self._errors[tried], [self._halves[tried]])[1]
        if len(tried) * (before - after) > before:
            self._shares, self._neighbours = shares, neighbours

    def guesses(self, belief: Belief, places: Floats) -> Floats:
        middles, halves = self._two_answers(belief)
        moves = self._moves(self._neighbours, places, middles) if self._neighbours else []
        guesses = middles + np.tensordot(self._shares, [halves, *moves], 1)
        return self._coding.scale.kept(guesses) if self._coding.is_continuous else guesses

    def _two_answers(self, belief: Belief) -> tuple[Floats, Floats]:
        """Their middle, and half their difference."""
        if self._quantiles is None:
            one = self._coding.chances(belief, self._marginal)
        else:
            one = self._coding.means(belief, self._quantiles)
        other = self._coding.linear_guesses(belief)
        return (one + other) / 2, (one - other) / 2

    def _moves(
        self,
        neighbours: Neighbours,
        places: Floats,
        middles: Floats,
        selves: Integers | None = None,
    ) -> list[Floats]:
        answers = np.stack([self._middles + self._errors, self._errors], axis=1)
        near = neighbours.means(answers, places, selves)
        return [near[:, 0] - middles, near[:, 1]]


def _best_shares(errors: Floats, moves: list[Floats]) -> tuple[Floats, float]:
    """How much of each move to take, and the mean squared error that is left.

    A share is at most 1, and only the first may be negative.
    """
    if not errors.size:
        return np.zeros(len(moves)), 0.0
    design, errors = np.array([x.ravel() for x in moves]), errors.ravel()
    shares, prior = np.zeros(len(moves)), (np.mean(errors**2) or 1.0) * _PRIOR[: len(moves)]
    square, pulls = design @ design.T + np.diag(prior), design @ errors
    for at in [*range(len(moves))] * _SWEEPS:
        best = shares[at] + (pulls[at] - square[at] @ shares) / square[at, at]
        shares[at] = min(max(best, -(at == 0)), 1)
    return shares, float(np.mean((errors - shares @ design) ** 2))
