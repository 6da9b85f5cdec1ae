"""Rounds of annealing. In each, several chains leave the best order, cool, and are spliced in."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Integers
from gpubn._families import Dag, set_sizes
from gpubn._family_scores import FamilyScores
from gpubn._threads import for_each
from gpubn.search._anneal.chain import Chain, new_chain, new_scratch, sets_of, uses_of
from gpubn.search._anneal.patches import Patches, anneal_patches
from gpubn.search._anneal.plans import PATCH_SIZE, Planner
from gpubn.search._anneal.splice import Solution, even_keys, splice
from gpubn.search._method import Problem
from gpubn.search._monitor import Monitor

N_CHAINS, N_SWEEPS = 4, 20
_MAX_TANGLED, _TANGLED_PARENTS = 200, 2.5
_MAX_ROUNDS = 150
# The search ends after idle rounds that add up to so many variables, within these limits. A round
# over many variables is many small searches at once, and so says more.
_IDLE_VARIABLES, _MIN_PATIENCE, _MAX_PATIENCE = 2000, 6, 14
# A gain below this share of all that the graph has gained does not prolong the search.
_SLIGHT_GAIN = 1e-5
# The rough cost of a move, which decides whether threads and compiling would pay.
_SECONDS_A_MOVE, _STEPS_A_MOVE = 3e-7, 150


class Round(NamedTuple):
    """What a round saw, which tells `GrowingCache` where to score more sets."""

    # Where each chain ended.
    ends: list[Solution]
    # [row of the cache]: how many sweeps ended with that set in use.
    visits: Integers


class Annealer:
    """Holds the best graph so far, improves it a round at a time, and offers it to the monitor.

    The caller writes the loop: `for _ in annealer.rounds(effort): annealer.anneal(n_sweeps)`.
    Between rounds it may hand over a larger cache by `use`.
    """

    def __init__(
        self, problem: Problem, monitor: Monitor, cache: FamilyScores, order: Sequence[int]
    ) -> None:
        """Each variable must have a cached set among those before it in `order`."""
        self._problem, self._monitor, self._random = problem, monitor, problem.random()
        self.use(cache)
        rows = cache.rows_for_order(order)
        self.best = Solution(cache.parents[rows], cache.scores[rows], even_keys(list(order)))
        self._offer()
        # The share of the last round's roaming chains that ended on the best score.
        self._share_returned = 0.0

    def use(self, cache: FamilyScores) -> None:
        """Choose among these sets from now on."""
        self._cache, self._sets, self._uses = cache, sets_of(cache), uses_of(cache)

    def rounds(self, effort: float, min_rounds: int = 0) -> Iterator[int]:
        """Round numbers, until enough in a row gain nothing. No clock decides, only the seed."""
        n = self._problem.n
        patience = effort * min(max(_IDLE_VARIABLES / n, _MIN_PATIENCE), _MAX_PATIENCE)
        number, idle, to_beat = 0, 0.0, self.best.total
        while number < min_rounds or (idle < patience and number < effort * _MAX_ROUNDS):
            number += 1
            yield number
            # Chains that come back to the best graph are more evidence that nothing is left.
            idle += 1 + self._share_returned
            if self.best.total > to_beat + _SLIGHT_GAIN * self._gains().sum():
                to_beat, idle = self.best.total, 0

    def anneal(self, n_sweeps: int, n_chains: int = N_CHAINS) -> Round:
        """One round. Half of the chains mend patches, unless one patch would be everything."""
        n_mending = n_chains // 2 if self._problem.n > PATCH_SIZE else 0
        if self._is_tangled():
            n_mending, n_sweeps = 0, 2 * n_sweeps
        n_roaming, cache = n_chains - n_mending, self._cache
        planner = Planner(self.best.parents, self._typical_gain(), n_sweeps, self._random)
        plans = [*planner.roaming(n_roaming), *(planner.mending() for _ in range(n_mending))]
        rows = cache.rows_for_order(self.best.order)
        chains = [new_chain(self.best.keys, rows, len(cache.scores)) for _ in plans]
        for pieces in zip(*plans, strict=True):
            self._monitor.tick("annealing")
            self._advance(chains, pieces)
        ends = [Solution(cache.parents[x.rows], cache.scores[x.rows], x.keys) for x in chains]
        for end in ends:
            self.best = splice(self.best, end)
        self._offer()
        as_good = self.best.total - self._problem.score.tolerance
        self._share_returned = sum(end.total >= as_good for end in ends[:n_roaming]) / n_roaming
        self._monitor.count_iterations()
        return Round(ends, np.sum([chain.visits for chain in chains], axis=0))

    def _advance(self, chains: list[Chain], pieces: Sequence[Patches]) -> None:
        """Have each chain do one piece of its plan.

        Random numbers are drawn here and not in the threads, so threads change no answer.
        """
        shapes = [(*x.temperatures.shape, x.members.shape[1], 2) for x in pieces]
        uniforms = [self._random.random(shape) for shape in shapes]
        n_moves = sum(each.size for each in uniforms) // 2
        run = anneal_patches.for_steps(n_moves * _STEPS_A_MOVE)

        def advance(number: int) -> None:
            scratch = new_scratch(self._problem.n)
            run(self._sets, self._uses, chains[number], scratch, pieces[number], uniforms[number])

        for_each(advance, range(len(chains)), n_moves * _SECONDS_A_MOVE, self._problem.threads)

    def _is_tangled(self) -> bool:
        """Whether the graph is so small and dense that no patch can move apart from the rest.

        Cooling the whole order more slowly then does better than mending.
        """
        mean_parents = float(set_sizes(self.best.parents).mean())
        return self._problem.n <= _MAX_TANGLED and mean_parents > _TANGLED_PARENTS

    def _typical_gain(self) -> float:
        """The mean of `_gains` over the variables that have parents, in nats."""
        gains = self._gains() / self._cache.scale
        return max(float(gains.sum()) / max(int(np.count_nonzero(gains)), 1), 1e-3)

    def _gains(self) -> Integers:
        """What each variable has over its worst set, which as a rule is the empty one."""
        worst = self._cache.scores[self._cache.starts[1:] - 1]
        return np.asarray(np.maximum(self.best.scores - worst, 0))

    def _offer(self) -> None:
        if (nats := self.best.total / self._cache.scale) > self._monitor.best_score:
            self._monitor.offer(self.best.dag, nats)


def random_order(problem: Problem) -> list[int]:
    """One in which every variable follows its required parents."""
    return problem.rules.repaired(problem.random().permutation(problem.n).tolist())


def anneal_cache(
    problem: Problem, monitor: Monitor, cache: FamilyScores, effort: float = 1.0
) -> Dag:
    """Choose among fixed sets. With no counting to pay for, it anneals longer."""
    annealer = Annealer(problem, monitor, cache, problem.feasible_order(cache))
    for _ in annealer.rounds(2 * effort, min_rounds=4):
        annealer.anneal(3 * N_SWEEPS)
    return annealer.best.dag
