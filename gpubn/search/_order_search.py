"""Ordering search (Teyssier and Koller 2005; Pačekajus 2009, figures 2.4 to 2.6)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from gpubn._arrays import Flags
from gpubn._errors import check_choice
from gpubn._families import Parents
from gpubn._family_scores import FamilyScores
from gpubn._names import Name
from gpubn.search._cache import FamilyCache
from gpubn.search._enumeration import enumerate_sets, n_subsets
from gpubn.search._k2 import greedy_levels, predecessors
from gpubn.search._method import Method, Outcome, Problem
from gpubn.search._monitor import Monitor
from gpubn.search._order_estimators import checked_order_option, starting_order

# Given children and a row of predecessors for each: their parents, and their scores.
Chooser: TypeAlias = Callable[[Sequence[int], Flags], tuple[list[Parents], list[int]]]

_DEFAULT_MAX_PARENTS = 3


@dataclass(frozen=True)
class OrderSearch(Method, name="order"):
    """Apply the best swap of two neighbours in an order, until none helps.

    Attributes:
        start: The name of an estimator (see `gpubn.estimate_order`), or every column, parents
            first.
        parents: `"exhaustive"` gives each variable its best set of at most `max_parents`
            predecessors, or 3 if that is not given. `"greedy"` picks sets as K2 does.
    """

    start: str | Sequence[Name] = "oe1"
    parents: str = "exhaustive"

    def __post_init__(self) -> None:
        object.__setattr__(self, "start", checked_order_option("start", self.start))
        check_choice("parents", self.parents, ("exhaustive", "greedy"))

    def _search(self, problem: Problem, monitor: Monitor) -> Outcome:
        order, rules = starting_order(problem, monitor, self.start), problem.rules
        limit, cache = rules.parent_limit, FamilyCache(problem)
        if self.parents == "greedy":
            return swap_neighbours(
                problem, monitor, order, partial(_greedy_sets, problem, cache, limit)
            )
        if rules.max_parents is None:
            limit = max(
                min(limit, _DEFAULT_MAX_PARENTS + len(rules.covariates)), *map(len, rules.required)
            )
        # Something to return if time runs out while the sets are being scored.
        dag, scores = _greedy_sets(problem, cache, limit, range(problem.n), predecessors(order))
        monitor.offer(dag, sum(scores) / problem.score.scale)
        sets = enumerate_sets(problem, monitor, limit)
        return swap_neighbours(problem, monitor, order, partial(best_sets, sets))

    def _n_families(self, n: int, max_parents: int | None) -> float:
        if self.parents == "greedy":
            return 6.0 * n * n
        return n_subsets(n, _DEFAULT_MAX_PARENTS if max_parents is None else max_parents)


def _greedy_sets(
    problem: Problem, cache: FamilyCache, parent_limit: int, children: Sequence[int], before: Flags
) -> tuple[list[Parents], list[int]]:
    *_, last = greedy_levels(problem, cache, parent_limit, children, before)
    return last


def best_sets(
    sets: FamilyScores, children: Sequence[int], before: Flags
) -> tuple[list[Parents], list[int]]:
    rows = [sets.best_within(child, flags) for child, flags in zip(children, before, strict=True)]
    return sets.parent_sets(rows), sets.scores[rows].tolist()


def swap_neighbours(
    problem: Problem, monitor: Monitor, order: list[int], choose: Chooser
) -> Outcome:
    before = predecessors(order)
    dag, scores = choose(range(problem.n), before)
    # For each place: what swapping it with the next gains, and the two families after that.
    gains = np.zeros(problem.n, dtype=np.int64)
    outcomes: dict[int, list[tuple[int, Parents, int]]] = {}
    stale = range(problem.n - 1)
    while True:
        monitor.offer(dag, sum(scores) / problem.score.scale)
        monitor.tick("swapping neighbours")
        gains[stale] = 0
        places = [at for at in stale if order[at] not in problem.rules.required[order[at + 1]]]
        pairs = [x for at in places for x in order[at : at + 2]]
        swapped = before[pairs]
        swapped[range(0, len(pairs), 2), pairs[1::2]] = True
        swapped[range(1, len(pairs), 2), pairs[::2]] = False
        families = list(zip(pairs, *choose(pairs, swapped), strict=True))
        for number, at in enumerate(places):
            outcomes[at] = families[2 * number : 2 * number + 2]
            gains[at] = sum(score - scores[x] for x, _, score in outcomes[at])

        at = int(gains.argmax())
        if gains[at] <= problem.score.tolerance:
            return Outcome(dag, order)
        for x, parents, score in outcomes[at]:
            dag[x], scores[x] = parents, score
        first, second = order[at : at + 2]
        order[at : at + 2] = second, first
        before[first, second], before[second, first] = True, False
        stale = range(max(at - 1, 0), min(at + 2, problem.n - 1))
        monitor.count_iterations()
