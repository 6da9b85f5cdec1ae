"""Best guesses that lean on the most similar rows, as far as a trial shows that to help.

Regressions miss curves, interactions and repeated visits of one subject, all of which neighbours
see. So both guess some observed cells, and each column gets the blend that does best on those.
This is stacking (Wolpert 1992).
"""

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._imputation.chain import Chain
from gpubn._progress import report_progress

# The weight of each neighbour, nearest first.
_BY_RANK = 1 / np.arange(2, 42)
# In the trial, one observed cell in so many is hidden. A short table is gone through repeatedly.
_HIDE_ONE_IN, _TRIAL_ROWS = 10, 1500
# The neighbours' share is lowered by so many standard errors, and so is 0 where they add nothing.
_CAUTION = 0.5
# Two draws from a standard normal distribution lie this far apart on average.
_MEAN_DISTANCE = 1.13
# A mismatch in a column that is nearly constant counts as no more than four usual ones.
_LEAST_MISMATCH = 0.25
_ROWS_AT_ONCE = 64


def blended_guesses(chain: Chain, values: Floats, rng: np.random.Generator) -> dict[int, Floats]:
    """As `Chain.posteriors` gives them. The chain was learned from these rows, without weights."""
    n_trials = min(_HIDE_ONE_IN * len(chain.rows), _TRIAL_ROWS)
    tried = np.resize(rng.permutation(chain.rows), n_trials)
    is_hidden = rng.integers(_HIDE_ONE_IN, size=(len(values), n_trials)) == 0
    is_hidden &= ~np.isnan(values[:, tried]) & np.isnan(values).any(axis=1, keepdims=True)
    tried, is_hidden = tried[is_hidden.any(axis=0)], is_hidden[:, is_hidden.any(axis=0)]
    trial = np.where(is_hidden, np.nan, values[:, tried])

    found, shares = chain.posteriors(np.hstack([values, trial])), {}
    neighbours = _Neighbours(chain, values)
    nearest = neighbours.nearest(trial, tried)
    for at, answers in found.items():
        found[at], in_trial = np.split(answers, [np.isnan(values[at]).sum()])
        own = in_trial[is_hidden[at, np.isnan(trial[at])]]
        truth = neighbours.as_answers(at, values[at, tried[is_hidden[at]]])
        other = neighbours.guesses(at, nearest[is_hidden[at]], own)
        if share := _best_share(truth - own, other - own):
            shares[at] = share

    rows = np.flatnonzero(np.isnan(values[list(shares)]).any(axis=0))
    nearest = neighbours.nearest(values[:, rows], rows)
    for at, share in shares.items():
        other = neighbours.guesses(at, nearest[np.isnan(values[at, rows])], found[at])
        found[at] = found[at] + share * (other - found[at])
    return found


def _best_share(errors: Floats, moves: Floats) -> float:
    """How much of `moves` takes the most off the squared `errors`, from 0 to 1."""
    if not (size := np.vdot(moves, moves)):
        return 0.0
    standard_error = np.sqrt(np.vdot(errors, errors) / len(errors) / size)
    return float(np.clip(np.vdot(errors, moves) / size - _CAUTION * standard_error, 0, 1))


class _Neighbours:
    """They come from the rows that the chain learns from, and are compared as it completed them."""

    def __init__(self, chain: Chain, values: Floats) -> None:
        self._chain, self._values, self._arities = chain, values, chain.dataset.arities

    def nearest(self, values: Floats, own_rows: Integers) -> Integers:
        """[row, rank], by the values that each row has. No row is its own neighbour."""
        chain, count = self._chain, min(len(_BY_RANK), len(self._chain.rows) - 1)
        units = [_usual_distance(*own) for own in zip(chain.filled, self._arities, strict=True)]
        centres, scales = chain.filled.mean(axis=1, keepdims=True), np.array(units)[:, None]
        donors = ((chain.filled - centres) / scales).astype(np.float32)
        seekers = ((chain.scales.inward(values) - centres) / scales).astype(np.float32)
        found = np.empty((len(own_rows), count), np.intp)
        for start in range(0, len(own_rows), _ROWS_AT_ONCE):
            report_progress()
            part = slice(start, start + _ROWS_AT_ONCE)
            distances = np.where(own_rows[part, None] == chain.rows, np.float32(np.inf), 0)
            for at, line in enumerate(seekers[:, part]):
                apart = np.abs(line[:, None] - donors[at])
                if self._arities[at]:
                    np.minimum(apart, 1 / units[at], out=apart)  # Any two states are equally far.
                apart[np.isnan(line)] = 0
                distances += apart
            near = np.argpartition(distances, count, axis=1)[:, :count]
            order = np.take_along_axis(distances, near, axis=1).argsort(axis=1)
            found[part] = chain.rows[np.take_along_axis(near, order, axis=1)]
        return found

    def guesses(self, at: int, nearest: Integers, otherwise: Floats) -> Floats:
        """The weighted average over the neighbours that have a value; `otherwise` if none has."""
        sums, totals = np.zeros_like(otherwise), np.zeros((len(otherwise), 1))
        for weight, rows in zip(_BY_RANK, nearest.T, strict=False):
            sums += weight * self.as_answers(at, self._values[at, rows])
            totals += weight * ~np.isnan(self._values[at, rows, None])
        return np.asarray(np.divide(sums, totals, out=otherwise.copy(), where=totals > 0))

    def as_answers(self, at: int, line: Floats) -> Floats:
        """[row, state] as indicators, or a column of numbers. A missing value gives zeros."""
        if arity := self._arities[at]:
            return np.asarray(line[:, None] == np.arange(arity), np.float64)
        return np.nan_to_num(line)[:, None]


def _usual_distance(line: Floats, arity: int) -> float:
    """Between two random rows. Dividing by it gives every column the same say."""
    if not arity:
        return float(_MEAN_DISTANCE * line.std()) or 1.0
    shares = np.bincount(line.astype(np.intp)) / len(line)
    return max(1 - float(shares @ shares), _LEAST_MISMATCH)
