"""A best guess is the blend that does best on the observed cells, which is stacking (Wolpert 1992).

The model's answer is moved towards the values of the most similar rows, and by their errors. They
see what no sum of curves does, such as interactions and the other visits of one subject.
"""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._imputation.codings import Coding
from gpubn._imputation.normal import Belief
from gpubn._regression.batches import batches

# Neighbours are tried on so many observed cells in all, and from so many to so many of a column.
_TRIAL_CELLS, _TRIAL_ROWS = 15_000, (150, 1000)
# Before that, the share of each move is thought to be 0 ± 1/3.
_PRIOR, _SWEEPS = 9.0, 20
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
        self._fitted = self._modelled(trial)
        self._errors = coding.answers(seen) - self._fitted
        self.sd = float(np.linalg.norm(self._errors) / np.sqrt(self._errors.size or 1))
        self._leaning: tuple[Neighbours, Floats] | None = None

    def try_neighbours(
        self, neighbours: Neighbours, places: Floats, n_columns: int, rng: np.random.Generator
    ) -> None:
        """They are kept if they save more than the squared error of one cell, as chance might."""
        n_tried = np.clip(_TRIAL_CELLS // n_columns, *_TRIAL_ROWS)
        tried = rng.permutation(len(self._errors))[:n_tried]
        seekers = places[:, np.flatnonzero(neighbours.is_donor)[tried]]
        moves = self._moves(neighbours, seekers, self._fitted[tried], tried).reshape(2, -1)
        before = np.mean((errors := self._errors[tried].ravel()) ** 2)
        square, shares = moves @ moves.T + (before or 1) * _PRIOR * np.eye(2), np.zeros(2)
        for at in [0, 1] * _SWEEPS:  # Least squares, with shares between 0 and 1.
            step = (moves[at] @ errors - square[at] @ shares) / square[at, at]
            shares[at] = min(max(shares[at] + step, 0), 1)
        if len(tried) * (before - np.mean((errors - shares @ moves) ** 2)) > before:
            self._leaning = neighbours, shares

    def guesses(self, belief: Belief, places: Floats) -> Floats:
        guesses = self._modelled(belief)
        if self._leaning:
            neighbours, shares = self._leaning
            guesses += np.tensordot(shares, self._moves(neighbours, places, guesses), 1)
        return self._coding.scale.kept(guesses) if self._coding.is_continuous else guesses

    def _modelled(self, belief: Belief) -> Floats:
        if self._quantiles is None:
            return self._coding.chances(belief, self._marginal)
        return self._coding.means(belief, self._quantiles)

    def _moves(
        self, neighbours: Neighbours, places: Floats, own: Floats, selves: Integers | None = None
    ) -> Floats:
        """From the model's `own` answers to the neighbours' values; and the neighbours' errors."""
        answers = np.stack([self._fitted + self._errors, self._errors], axis=1)
        near = neighbours.means(answers, places, selves)
        return np.array([near[:, 0] - own, near[:, 1]])
