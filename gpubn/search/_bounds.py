"""What no parent set can beat, and how many sets that leaves to score."""

import math
from collections import Counter
from functools import cached_property

import numpy as np

from gpubn._arrays import Flags, Integers
from gpubn._scoring.scorer import Scorer, padded
from gpubn.scores import LogLikelihood
from gpubn.search._run import Run

# With more columns, the others determine each one in any real table, and the ceiling is 0.
_MOST_FOR_CEILINGS = 100


class Bounds:
    def __init__(self, run: Run) -> None:
        self._run, self._scorer = run, run.scorer
        self.required = padded(run.rules.required)
        # [child, parent]: what may join the required parents. A constant changes no score.
        self.free: Flags = run.rules.allowed & (run.scorer.arities > 1)
        for child, parents in enumerate(run.rules.required):
            self.free[child, list(parents)] = False

    @cached_property
    def ceilings(self) -> Integers:
        """LL(X | every parent that it may have), which is above any score before its penalty.

        That holds for K2 and BDeu too: a likelihood's mean under a prior is below its maximum.
        """
        n = self._run.n
        if n > _MOST_FOR_CEILINGS:
            return np.zeros(n, dtype=np.int64)
        others = padded([np.flatnonzero(row).tolist() for row in self._run.rules.allowed])
        likelihood = Scorer(self._scorer.counter, LogLikelihood())
        nats = likelihood.precise(np.arange(n, dtype=np.int32), others)
        return np.asarray(np.rint(nats * self._scorer.scale), dtype=np.int64)

    def with_more_parents(self, n_more: int) -> Integers:
        """For each child, the most that it can score with at least so many free parents."""
        scorer = self._scorer
        least = np.sort(np.where(self.free, scorer.arities, 255.0), axis=1)[:, :n_more]
        with np.errstate(over="ignore"):
            q = np.minimum(scorer.combinations(self.required) * least.prod(axis=1), 1e280)
        return scorer.penalised(self.ceilings.copy(), np.arange(scorer.n, dtype=np.int32), q)

    def level_sizes(self, most: int, enough: float) -> list[float]:
        """At most how many families have 1, 2, … free parents. It stops at `enough` in all."""
        scorer, rules = self._scorer, self._run.rules
        alone = scorer.dag(rules.required)
        per_combination = scorer.parameter_costs * (scorer.arities - 1.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            widest = np.where(
                per_combination > 0, (self.ceilings - alone) / per_combination, np.inf
            )
        widest /= scorer.combinations(self.required)
        sizes = np.zeros(most + 1)
        for child in np.flatnonzero(scorer.arities > 1).tolist():
            room = most - len(rules.required[child])
            counts = _count_sets(scorer.arities[self.free[child]].tolist(), room, widest[child])
            sizes[: len(counts)] += counts
            if sizes.sum() > enough:
                break
        return list(sizes[1:].tolist())


def _count_sets(arities: list[int], most: int, widest: float) -> list[float]:
    """By size, the sets of at most `most` variables with no more than `widest` combinations."""
    if widest == math.inf:
        return [float(min(math.comb(len(arities), size), 10**30)) for size in range(most + 1)]
    ways = Counter({(0, 1): 1})
    for arity, available in Counter(arities).items():
        for (size, q), count in list(ways.items()):
            for taken in range(1, min(available, most - size) + 1):
                if q * arity**taken > widest:
                    break
                ways[size + taken, q * arity**taken] += count * math.comb(available, taken)
    counts = [0.0] * (most + 1)
    for (size, _), count in ways.items():
        counts[size] += min(count, 10**30)
    return counts
