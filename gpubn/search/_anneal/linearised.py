"""Annealing where exact scores are costly, since each logistic family takes a fit to all rows.

A linear stand-in for the score, which needs only the covariance, finds nearly the right edges. That
graph is the sketch. Then only the families next to it are fitted, and annealing chooses among them,
until the best graph has no neighbour left to fit.

A family has interactions if it scores best with a distribution of its own for each combination of
its discrete parents. No linear model shows that, so more families are tried around such a one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import networkx as nx
import numpy as np

from gpubn._arrays import Integers
from gpubn._families import Dag, Families, Family, as_batch, set_sizes, with_parent, without_parent
from gpubn._family_scores import FamilyScores
from gpubn._local_score import Linearisable, LocalScore
from gpubn.search._anneal.growth import GrowingCache
from gpubn.search._anneal.rounds import Annealer, random_order
from gpubn.search._anneal.splice import Solution
from gpubn.search._method import Problem
from gpubn.search._monitor import Monitor

# How many new parents each variable tries in a round, and takes on when an edge is turned.
_N_ADDITIONS, _MAX_SPOUSES = 3, 1
_N_SWEEPS, _N_CHAINS = 12, 2
# The sketch ends after so many rounds that gain less than so many nats for each variable.
# A dense graph has deeper traps, and gets a round for each parent that a variable has.
_PATIENCE, _SLIGHT_GAIN = 3, 0.05
_PATIENCE_WITH_INTERACTIONS = 12


def anneal_linearised(
    problem: Problem, monitor: Monitor, linear: LocalScore, effort: float = 1.0
) -> Dag:
    sketch = _sketch(replace(problem, score=linear), monitor.inner(), effort)
    fitted = _Fitted(problem, monitor)
    fitted.add(enumerate(sketch.dag))
    annealer = Annealer(problem, monitor, fitted.cache, sketch.order)
    idle = 0
    # Interactions may call for quite another graph than the sketch, which takes longer to find.
    while idle < effort * (_PATIENCE_WITH_INTERACTIONS if fitted.saw_interactions else 1):
        while fitted.add_around(annealer.best.dag):
            annealer.use(fitted.cache)
            annealer.anneal(_N_SWEEPS, _N_CHAINS)
        before = annealer.best.total
        annealer.anneal(3 * _N_SWEEPS, 2 * _N_CHAINS)
        idle = 0 if annealer.best.total > before + problem.score.tolerance else idle + 1
    return annealer.best.dag


def _sketch(problem: Problem, monitor: Monitor, effort: float) -> Solution:
    """Short rounds on the stand-in, whose last few nats are not worth looking for."""
    monitor.tick("scoring pairs")
    growing = GrowingCache(problem)
    growing.extend_smallest()
    annealer, idle = Annealer(problem, monitor, growing.cache, random_order(problem)), 0
    while idle < effort * max(_PATIENCE, set_sizes(annealer.best.parents).mean()):
        before = annealer.best.total
        found = annealer.anneal(2 * _N_SWEEPS, _N_CHAINS)
        growing.grow(annealer.best, found, problem.n // 2)
        annealer.use(growing.cache)
        gain = (annealer.best.total - before) / problem.score.scale
        idle = 0 if gain > _SLIGHT_GAIN * problem.n else idle + 1
    return annealer.best


class _Fitted:
    """The families that have exact scores. It begins with each variable's required parents."""

    def __init__(self, problem: Problem, monitor: Monitor) -> None:
        assert isinstance(problem.score, Linearisable)
        self._score, self._rules, self._monitor = problem.score, problem.rules, monitor
        smallest = list(enumerate(self._rules.required))
        self._seen = set(smallest)
        # For each family, a guess at its score with each other variable as one more parent.
        self._estimates: dict[Family, Integers] = {}
        self.saw_interactions = False
        self.cache = FamilyScores.of(problem.n, [self._scored(smallest)], self._score.scale)

    def add(self, families: Iterable[Family]) -> bool:
        """Fit and cache those that are new and within the rules, and say if there were any."""
        new = [x for x in dict.fromkeys(families) if x not in self._seen and self._is_lawful(*x)]
        if new:
            self._seen.update(new)
            self.cache = self.cache.merged(self._scored(new))
        return bool(new)

    def add_around(self, dag: Dag) -> bool:
        """Fit the nearest families that are left, and say whether there were any."""
        self._monitor.tick("fitting regressions")
        graph, families = _digraph(dag), list(enumerate(dag))
        return (
            self.add(_rewired(dag, graph))
            or self.add(self._enlarged(families, graph))
            or self.add(self._around_interactions(dag, graph))
        )

    def _enlarged(self, families: list[Family], graph: nx.DiGraph[int] | None) -> Iterator[Family]:
        """Each family with its likeliest new parents, which close no cycle in `graph` if given."""
        if new := [family for family in dict.fromkeys(families) if family not in self._estimates]:
            rows = self._score.estimated_additions(*as_batch(new))
            self._estimates.update(zip(new, rows, strict=True))
        for child, parents in families:
            row = self._estimates[child, parents]
            helps = (row > row[child] + self._score.tolerance) & self._rules.allowed[child]
            if graph is not None:
                helps[list(nx.descendants(graph, child))] = False
            ranked = np.flatnonzero(helps)[np.argsort(-row[helps], kind="stable")].tolist()
            yield from ((child, with_parent(parents, x)) for x in ranked[:_N_ADDITIONS])

    def _around_interactions(self, dag: Dag, graph: nx.DiGraph[int]) -> Iterator[Family]:
        """The stand-in is blind to interactions, so beside one, parents are exchanged too."""
        families = list(enumerate(dag))
        children, parents = as_batch([*families, *self._enlarged(families, None)])
        interacting = children[self._score.has_interactions(children, parents)].tolist()
        self.saw_interactions |= bool(interacting)
        near = {x for child in interacting for x in (child, *nx.all_neighbors(graph, child))}
        stems: list[Family] = []
        for x in sorted(near):
            stems += [(x, dag[x]), (x, ()), *((x, without_parent(dag[x], p)) for p in dag[x])]
            yield from ((p, with_parent(without_parent(dag[x], p), x)) for p in dag[x])
        yield from self._enlarged(stems, graph)
        yield from self._enlarged(stems, None)

    def _is_lawful(self, child: int, parents: tuple[int, ...]) -> bool:
        rules = self._rules
        is_allowed = (
            len(parents) <= rules.parent_limit and rules.allowed[child, list(parents)].all()
        )
        return bool(is_allowed) and set(rules.required[child]) <= set(parents)

    def _scored(self, families: list[Family]) -> Families:
        children, parents = as_batch(families)
        return Families(children, parents, self._score.families(children, parents))


def _rewired(dag: Dag, graph: nx.DiGraph[int]) -> Iterator[Family]:
    """The families that it takes to drop an edge, or to turn one."""
    for x, parents in enumerate(dag):
        yield from ((x, without_parent(parents, parent)) for parent in parents)
        for child in graph.successors(x):
            yield x, with_parent(parents, child)
            # Turning an edge loses nothing if x takes on the child's other parents too.
            spouses = set(dag[child]) - {x, *parents}
            if len(spouses) <= _MAX_SPOUSES:
                yield x, tuple(sorted({*parents, child, *spouses}))
            # Without any, a whole path may turn, and then x also loses a parent.
            for parent in () if spouses else parents:
                yield x, with_parent(without_parent(parents, parent), child)


def _digraph(dag: Dag) -> nx.DiGraph[int]:
    graph: nx.DiGraph[int] = nx.empty_graph(len(dag), nx.DiGraph)
    graph.add_edges_from((parent, child) for child, own in enumerate(dag) for parent in own)
    return graph
