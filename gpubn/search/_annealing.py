"""Rounds of annealing, each spliced into the best graph."""

import math, os
from collections.abc import Sequence

import numpy as np

from gpubn._arrays import Integers
from gpubn._errors import GpubnError
from gpubn._scoring.scorer import Dag, padded
from gpubn._threads import in_chunks
from gpubn.search._climb import climb
from gpubn.search._gibbs import Chain, Lists, chain_from, lists_of, sweep
from gpubn.search._growth import GrowingPool
from gpubn.search._pool import Pool
from gpubn.search._run import Run
from gpubn.search._splice import Solution, even_keys, solution_of, splice, with_keys
from gpubn.search._triples import cost_of_triples, joint_parents

E=lambda k,d: float(os.environ.get(k,d))
_CHAINS = int(E("CH",4))
_SWEEPS = E("SW",60)
_COLDEST, _HOTTEST, _COOLING = E("TL",1/300), E("TH",1/4), E("CO",100)
_MOVES_AT_ONCE = 1 << 15


class Annealing:
    def __init__(self, run: Run, pool: Pool, order: Sequence[int]) -> None:
        """Each variable must have a set among those before it in `order`."""
        self._run = run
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

    def round(self, n_sweeps: int, n_chains: int = _CHAINS) -> tuple[list[Solution], Integers]:
        """Anneal from the best order at a spread of temperatures; give the ends and the visits."""
        run, pool, lists = self._run, self._pool, self._lists
        gains = (self.best.scores - pool.scores[pool.starts[1:] - 1]) / pool.scale
        typical = max(float(gains.sum()) / max(np.count_nonzero(gains), 1), 1e-3)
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


class _Patience:
    """Counts rounds, never seconds, so that a seed fixes the result."""

    def __init__(self, run: Run, effort: float) -> None:
        self._effort, self._tolerance = effort, run.tolerance
        self.rounds = self._last_gain = 0
        self._score = -math.inf

    def goes_on(self, score: int) -> bool:
        if score > self._score + self._tolerance:
            self._score, self._last_gain = score, self.rounds
        self.rounds += 1
        idle = self.rounds - self._last_gain
        return idle <= E("PA",10) * self._effort and self.rounds <= E("MX",80) * self._effort


def anneal_pool(run: Run, pool: Pool, effort: float = 1.0) -> Dag:
    """Choose among fixed sets."""
    annealing = Annealing(run, pool, feasible_order(run, pool))
    patience = _Patience(run, 2 * effort)
    while patience.goes_on(annealing.score):
        annealing.round(int(_SWEEPS))
    return annealing.best.dag


def anneal_table(run: Run, effort: float = 1.0) -> Dag:
    growing = GrowingPool(run)
    annealing = Annealing(run, growing.pool, run.rules.repaired(run.random.permutation(run.n).tolist()))
    if run.rules.most_parents > 1 and cost_of_triples(run) <= E("TR",4e9) * effort:
        growing.add([joint_parents(run)])
        annealing.use(growing.pool)
    patience = _Patience(run, effort)
    while patience.goes_on(annealing.score):
        t0=run.seconds
        ends, visits = annealing.round(int(min(_SWEEPS, 10*patience.rounds)))
        t1=run.seconds
        k=growing.grow([annealing.best, *ends[-int(E("EN",4)):]], visits, int(run.n*E("PO",1)))
        annealing.use(growing.pool)
        if os.environ.get("V"): print(patience.rounds, round(annealing.score/run.scale,1), [round((int(e.scores.sum())-annealing.score)/run.scale) for e in ends], len(growing.pool.scores), k, f"{t1-t0:.3f} {run.seconds-t1:.3f} {run.seconds:.2f}")
    return climb(run, annealing.best.dag)


def feasible_order(run: Run, pool: Pool) -> list[int]:
    """An order in which every variable has a set, or an error if the sets force a cycle."""
    placed, order = np.append(np.zeros(pool.n, dtype=np.bool_), True), []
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
