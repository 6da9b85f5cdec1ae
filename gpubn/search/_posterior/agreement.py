"""How well independent chains agree, which is all that can be known of their error."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._family_scores import FamilyScores

# Each chain's draws are also compared in so many stretches, which shows a drift that all share.
_N_STRETCHES = 4
# The most that Gelman and Rubin's R-hat of the graphs' scores may be.
_MAX_R_HAT = 1.05


class Arcs(NamedTuple):
    """The arcs that some listed sets hold. There may be far fewer than pairs of variables."""

    children: Integers
    parents: Integers
    # For each parent in each of those sets: the set's row, and the arc.
    rows: Integers
    places: Integers

    @classmethod
    def among(cls, sets: FamilyScores, rows: Integers) -> "Arcs":
        held, places = np.nonzero(sets.parents[rows] >= 0)
        keys = sets.children[rows[held]].astype(np.int64) * sets.n
        keys, arcs = np.unique(keys + sets.parents[rows[held], places], return_inverse=True)
        return cls(keys // sets.n, keys % sets.n, rows[held], arcs)

    def summed(self, of_sets: Floats | Integers) -> Floats:
        return np.asarray(np.bincount(self.places, of_sets[self.rows], len(self.children)), float)


@dataclass(frozen=True, eq=False)
class Agreement:
    """On the arcs that some draw holds."""

    children: Integers
    parents: Integers
    # [chain, stretch, arc].
    shares: Floats
    # [chain, draw], in nats above the lowest.
    scores: Floats

    @classmethod
    def of(cls, sets: FamilyScores, draws: Positions) -> "Agreement":
        """`draws` is [chain, draw, variable], of rows of `sets`."""
        n_rows = len(sets.scores)
        arcs = Arcs.among(sets, np.flatnonzero(np.bincount(draws.ravel(), minlength=n_rows)))
        shares = [
            [
                arcs.summed(np.bincount(x.ravel(), minlength=n_rows)) / len(x)
                for x in np.array_split(chain, min(_N_STRETCHES, len(chain)))
            ]
            for chain in draws
        ]
        totals = np.array([sets.scores.take(chain).sum(axis=1) for chain in draws])
        return cls(
            arcs.children, arcs.parents, np.array(shares), (totals - totals.min()) / sets.scale
        )

    @cached_property
    def by_chain(self) -> Floats:
        return np.asarray(self.shares.mean(axis=1))

    @cached_property
    def errors(self) -> Floats:
        """Each arc's standard error. With so few chains, theirs may be small by luck."""
        n_chains, n_stretches, n_arcs = self.shares.shape
        stretches = self.shares.reshape(n_chains * n_stretches, n_arcs)
        return np.maximum(_error_of_mean(self.by_chain), _error_of_mean(stretches))

    @property
    def largest_error(self) -> float:
        return float(self.errors.max(initial=0.0))

    @property
    def scores_agree(self) -> bool:
        between, within = self.scores.mean(axis=1).var(ddof=1), self.scores.var(axis=1).mean()
        # Where a few graphs have all the weight, a hundredth of a nat is no disagreement.
        return bool(between <= (_MAX_R_HAT**2 - 1) * max(within, 1.0))

    def variances(self, n: int) -> Floats:
        """For each variable, the largest squared error of its arcs."""
        found = np.zeros(n)
        for ends in (self.children, self.parents):
            np.maximum.at(found, ends, self.errors**2)
        return found

    def worse_than(self, precision: float) -> Integers:
        """An arc for each pair of variables that has one with a larger error, the worst first."""
        arcs = np.flatnonzero(self.errors > precision)
        arcs = arcs[np.argsort(-self.errors[arcs], kind="stable")]
        pairs = np.sort([self.children[arcs], self.parents[arcs]], axis=0)
        return np.asarray(arcs[np.sort(np.unique(pairs, axis=1, return_index=True)[1])])


def _error_of_mean(estimates: Floats) -> Floats:
    return np.asarray(estimates.std(axis=0, ddof=1) / np.sqrt(len(estimates)))
