"""Rounds of annealing, each spliced into the best graph."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpubn._arrays import Integers
from gpubn._errors import GpubnError
from gpubn._scoring.scorer import Dag
from gpubn._threads import in_chunks
from gpubn.search._climb import climb
from gpubn.search._gibbs import Chain, chain_from, lists_of, sweep
from gpubn.search._growth import GrowingPool
from gpubn.search._pool import Pool
from gpubn.search._run import Run
from gpubn.search._splice import Solution, even_keys, solution_of, splice
from gpubn.search._triples import joint_parents

_CHAINS, _SWEEPS = 4, 30
# A chain starts between these shares of what a variable typically gains from its parents.
_COLDEST, _HOTTEST = 1 / 300, 1 / 6
_COOLING = 50
_MOST_ROUNDS = 150
# A gain below this share of all that the graph has gained does not prolong the search.
_SLIGHT_GAIN = 1e-5
_ROUND_OF_TRIPLES = 3
_SMALL_TABLE = 100_000
_MOVES_AT_ONCE = 1 << 15


class Annealing:
    def __init__(self, run: Run, pool: Pool, order: Sequence[int]) -> None:
        """Each variable must have a set among those before it in `order`."""
        self._run = run
        # The share of the last round's chains that ended on the best score.
        self.returned = 0.0
        self.use(pool)
        self.best = self.ordered(order)
        self._offer()

    def use(self, pool: Pool) -> None:
        self._pool, self._lists = pool, lists_of(pool)

    def ordered(self, order: Sequence[int]) -> Solution:
        chain = chain_from(self._lists, even_keys(list(order)))
        return solution_of(self._pool, chain.rows, chain.keys)

    @property
    def score(self) -> int:
        return int(self.best.scores.sum())

    @property
    def gains(self) -> Integers:
        """What each variable has over its worst set, which as a rule is the empty one."""
        worst = self._pool.scores[self._pool.starts[1:] - 1]
        return np.asarray(np.maximum(self.best.scores - worst, 0))

    def round(self, n_sweeps: int, n_chains: int = _CHAINS) -> tuple[list[Solution], Integers]:
        """Anneal from the best order at a spread of temperatures; give the ends and the visits."""
        run, pool, lists = self._run, self._pool, self._lists
        gains = self.gains / pool.scale
        typical = max(float(gains.sum()) / max(int(np.count_nonzero(gains)), 1), 1e-3)
        heats = (np.arange(n_chains)[::-1] + run.random.random(n_chains)) / n_chains
        starts = typical * _COLDEST * (_HOTTEST / _COLDEST) ** heats
        temperatures = starts[:, None] * np.geomspace(1, 1 / _COOLING, n_sweeps)
        temperatures[:, -2:] = temperatures[:, -1:] * 1e-3
        chains = [chain_from(lists, self.best.keys) for _ in range(n_chains)]
        step = max(_MOVES_AT_ONCE // run.n, 1)
        for first in range(0, n_sweeps, step):
            run.tick("annealing")
            self._advance(chains, temperatures[:, first : first + step])
        ends = [solution_of(pool, chain.rows, chain.keys) for chain in chains]
        for end in ends:
            self.take(end)
        scores = np.array([end.scores.sum() for end in ends])
        self.returned = float(np.mean(scores >= self.score - run.tolerance))
        run.iterations += 1
        return ends, np.sum([chain.visits for chain in chains], axis=0)

    def take(self, other: Solution) -> None:
        self.best = splice(self.best, other)
        self._offer()

    def _advance(self, chains: list[Chain], temperatures: np.ndarray) -> None:
        uniforms = self._run.random.random((*temperatures.shape, self._run.n, 2))

        def work(first: int, last: int) -> None:
            for at in range(first, last):
                sweep(self._lists, chains[at], temperatures[at].copy(), uniforms[at])

        in_chunks(work, len(chains), 3e-7 * uniforms[0].size, self._run.threads, singly=True)

    def _offer(self) -> None:
        if self._run.best is None or self.score > self._run.best[1]:
            self._run.offer(self.best.dag, self.score)


def _rounds(annealing: Annealing, n: int, effort: float) -> Iterator[int]:
    """Round numbers, until enough in a row gain nothing. A clock would not let a seed fix it."""
    # A round over many variables is many small searches at once, and so says more.
    patience = effort * min(max(2000 / n, 6), 14)
    number, idle, score = 0, 0.0, annealing.score
    while number <= _ROUND_OF_TRIPLES or (idle < patience and number < effort * _MOST_ROUNDS):
        yield (number := number + 1)
        # Chains that come back to the best graph are more evidence that nothing is left to find.
        idle += 1 + annealing.returned
        if annealing.score > score + _SLIGHT_GAIN * annealing.gains.sum():
            score, idle = annealing.score, 0


def anneal_pool(run: Run, pool: Pool, effort: float = 1.0) -> Dag:
    """Choose among fixed sets."""
    annealing = Annealing(run, pool, feasible_order(run, pool))
    for _ in _rounds(annealing, run.n, 2 * effort):
        annealing.round(2 * _SWEEPS)
    return annealing.best.dag


def anneal_table(run: Run, effort: float = 1.0) -> Dag:
    growing = GrowingPool(run)
    order = run.rules.repaired(run.random.permutation(run.n).tolist())
    annealing = Annealing(run, growing.pool, order)
    # On a small table, more rounds and more sets cost next to nothing.
    cheapness = _SMALL_TABLE / run.scorer.counter.encoded.codes.size
    n_popular = max(run.n, int(min(400 * cheapness, 120)))
    for number in _rounds(annealing, run.n, effort * min(max(cheapness, 1), 3)):
        ends, visits = annealing.round(min(10 * number, _SWEEPS))
        growing.grow([annealing.best, *ends], visits, n_popular)
        # Late enough that a time limit finds a good graph, since this step can be long.
        if number == _ROUND_OF_TRIPLES:
            growing.add(joint_parents(run, effort))
        annealing.use(growing.pool)
    return climb(run, annealing.best.dag, aside=True)


def feasible_order(run: Run, pool: Pool) -> list[int]:
    """An order in which every variable has a set, or an error if the sets force a cycle."""
    placed, order = np.append(np.zeros(pool.n, dtype=np.bool_), True), list[int]()
    while len(order) < pool.n:
        ready = np.unique(pool.children[placed[pool.parents].all(axis=1) & ~placed[pool.children]])
        if not len(ready):
            name = run.rules.index.names[int(placed.argmin())]
            raise GpubnError(
                f"The parent sets allow no acyclic graph: none is left for {name!r}. "
                "Add its empty set, or loosen the constraints."
            )
        placed[ready] = True
        order += ready.tolist()
    return order
