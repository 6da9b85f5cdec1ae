"""The annealing search on a table: anneal on the cached sets, score more sets, and repeat.

Counting is most of the work on a long table. So where the score offers a coarser one, on a sample
of the rows, the whole search runs on that first. If hill climbing on all rows then adds no edge,
the graph has settled. Otherwise annealing goes on from there, and counts only the sets around it.
"""

from dataclasses import replace
from graphlib import TopologicalSorter

from gpubn._arrays import Positions
from gpubn._families import Dag, Families, as_batch, padded
from gpubn._local_score import Coarsenable, ScreensTriples
from gpubn.search._anneal.growth import GrowingCache
from gpubn.search._anneal.rounds import N_SWEEPS, Annealer, random_order
from gpubn.search._climb import climb
from gpubn.search._method import Outcome, Problem
from gpubn.search._monitor import Monitor

# The screen for interactions can be long, so it waits until a time limit would find a good graph.
_ROUND_OF_TRIPLES = 3
# The first round has few sets to choose among, and so is short.
_FIRST_SWEEPS = 10
# Below so many cells more rounds cost next to nothing, and the effort rises up to this many times.
_SMALL_TABLE, _MAX_EXTRA_EFFORT = 100_000, 6
# How many popular sets a round should extend, and how many it could afford at that size.
_N_POPULAR, _AFFORDABLE_POPULAR = 120, 400
# From a good start, the search gives up sooner, and extends only so many popular sets a variable.
_REFINING_EFFORT, _REFINING_POPULAR = 0.5, 0.2
# `annealed_order` is a short search.
_ORDER_ROUNDS, _ORDER_SWEEPS, _ORDER_CHAINS, _ORDER_BREADTH = 4, 12, 3, 0.5


def anneal_table(problem: Problem, monitor: Monitor, effort: float = 1.0) -> Outcome:
    """Refine the problem's own start, or else the answer for a sample, if either is to be had."""
    start = problem.start
    if (
        start is None
        and isinstance(problem.score, Coarsenable)
        and (coarser := problem.score.coarser())
    ):
        on_sample = monitor.inner()
        rough = anneal_table(replace(problem, score=coarser), on_sample, effort)
        monitor.count_iterations(on_sample.iterations)
        start = _climbed(problem, monitor, rough)
        if _skeleton(start.dag) <= _skeleton(rough.dag):
            return start  # The other rows show no dependence that the sample missed.
    if start is None or start.visited is None:
        found = _from_nothing(problem, monitor, effort)
    else:
        found = _refined(problem, monitor, effort, start.dag, start.visited)
    # The cache holds only the best few additions to each set, so a single edge may still help.
    return _climbed(problem, monitor, found)


def annealed_order(problem: Problem, monitor: Monitor, start: list[int]) -> list[int]:
    """A better order than `start`, from a few short rounds."""
    growing = GrowingCache(problem, _ORDER_BREADTH)
    growing.extend_smallest()
    annealer = Annealer(problem, monitor, growing.cache, problem.rules.repaired(start))
    for _ in range(_ORDER_ROUNDS):
        growing.extend_around([annealer.best])
        annealer.use(growing.cache)
        annealer.anneal(_ORDER_SWEEPS, _ORDER_CHAINS)
    return annealer.best.order


def _climbed(problem: Problem, monitor: Monitor, found: Outcome) -> Outcome:
    """After hill climbing, whose moves do not count as iterations."""
    n_rounds = monitor.iterations
    dag = climb(problem, monitor, found.dag)
    monitor.iterations = n_rounds
    return replace(found, dag=dag)


def _skeleton(dag: Dag) -> set[frozenset[int]]:
    return {frozenset((parent, child)) for child, parents in enumerate(dag) for parent in parents}


def _from_nothing(problem: Problem, monitor: Monitor, effort: float) -> Outcome:
    """Start from a random order, and a cache of each variable's best single parents."""
    monitor.tick("scoring pairs")
    growing = GrowingCache(problem)
    growing.extend_smallest()
    annealer = Annealer(problem, monitor, growing.cache, random_order(problem))
    extra_effort, n_popular = _affordable(problem)
    for number in annealer.rounds(effort * extra_effort, min_rounds=_ROUND_OF_TRIPLES + 1):
        found = annealer.anneal(_FIRST_SWEEPS if number == 1 else N_SWEEPS)
        monitor.tick("scoring parent sets")
        growing.grow(annealer.best, found, n_popular)
        if number == _ROUND_OF_TRIPLES:
            monitor.tick("screening pairs of parents")
            growing.add(*_interacting_families(problem, effort))
        annealer.use(growing.cache)
    return Outcome(annealer.best.dag, visited=growing.visited())


def _affordable(problem: Problem) -> tuple[float, int]:
    """A factor on the effort, and how many popular sets to extend in each round.

    Both are larger where counting is cheap. However costly it is, a round extends one popular set
    for each variable up to `_N_POPULAR`, and never fewer than one for every two variables.
    """
    n = problem.n
    smallness = _SMALL_TABLE / (n * max(problem.score.n_rows, 1))
    n_popular = min(max(n, int(_AFFORDABLE_POPULAR * smallness)), _N_POPULAR)
    return min(max(smallness, 1), _MAX_EXTRA_EFFORT), max(n_popular, n // 2)


def _refined(
    problem: Problem, monitor: Monitor, effort: float, dag: Dag, visited: Families
) -> Outcome:
    """Start from the graph that a similar score led to, and the sets visited on the way."""
    monitor.tick("scoring parent sets")
    growing = GrowingCache(problem)
    growing.add(problem.score.variables, padded(dag))
    order = list(TopologicalSorter(dict(enumerate(dag))).static_order())
    # Made before the cache grows, so that a time limit finds this graph already on offer.
    annealer = Annealer(problem, monitor, growing.cache, order)
    growing.add(visited.children, visited.parents)
    growing.extend_smallest()
    growing.extend_around([annealer.best])
    annealer.use(growing.cache)
    for _ in annealer.rounds(effort * _REFINING_EFFORT):
        found = annealer.anneal(N_SWEEPS)
        monitor.tick("scoring parent sets")
        growing.grow(annealer.best, found, int(problem.n * _REFINING_POPULAR))
        annealer.use(growing.cache)
    return Outcome(annealer.best.dag, visited=growing.visited())


def _interacting_families(problem: Problem, effort: float) -> tuple[Positions, Positions]:
    """Each member of each suspect triple with the other two, and any required ones, as parents."""
    rules = problem.rules
    triples = (
        problem.score.interacting_triples(effort)
        if rules.parent_limit > 1 and isinstance(problem.score, ScreensTriples)
        else None
    )
    return as_batch(
        [
            (child, tuple(sorted({*triple, *rules.required[child]} - {child})))
            for triple in ([] if triples is None else triples.tolist())
            for child in triple
        ]
    )
