"""Ordering search (Teyssier and Koller 2005; Pačekajus 2009, figures 2.4 to 2.6)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from gpubn._arrays import Flags
from gpubn._errors import check_choice
from gpubn._names import Name
from gpubn._scoring.scorer import Dag, Parents
from gpubn.search._estimators import checked_order_option, starting_order
from gpubn.search._k2 import greedy_parents, predecessors
from gpubn.search._method import Method
from gpubn.search._pool import Pool
from gpubn.search._run import Run

# Given children and a row of predecessors for each: their parents, and their scores.
Chooser: TypeAlias = Callable[[Sequence[int], Flags], tuple[list[Parents], list[int]]]

_DEFAULT_MOST_PARENTS = 3


@dataclass(frozen=True)
class OrderSearch(Method):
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

    def _search(self, run: Run) -> Dag:
        order = starting_order(run, self.start)
        if self.parents == "greedy":
            return swap_neighbours(run, order, partial(greedy_parents, run))
        from gpubn.search._enumeration import enumerate_sets

        most = run.rules.most_parents
        if run.rules.max_parents is None:
            most = max(min(most, _DEFAULT_MOST_PARENTS), *map(len, run.rules.required))
        # Something to return if time runs out while the sets are being scored.
        dag, scores = greedy_parents(run, range(run.n), predecessors(order), most_parents=most)
        run.offer(dag, sum(scores))
        return swap_neighbours(run, order, partial(best_sets, enumerate_sets(run, most)))


def best_sets(
    pool: Pool, children: Sequence[int], before: Flags
) -> tuple[list[Parents], list[int]]:
    rows = [pool.best_within(child, flags) for child, flags in zip(children, before, strict=True)]
    return pool.sets(rows), pool.scores[rows].tolist()


def swap_neighbours(run: Run, order: list[int], choose: Chooser) -> Dag:
    before = predecessors(order)
    dag, scores = choose(range(run.n), before)
    # For each place: what swapping it with the next gains, and the two families after that.
    gains = np.zeros(run.n, dtype=np.int64)
    outcomes: dict[int, list[tuple[int, Parents, int]]] = {}
    stale = range(run.n - 1)
    while True:
        run.offer(dag, sum(scores))
        run.tick("swapping neighbours")
        gains[stale] = 0
        places = [at for at in stale if order[at] not in run.rules.required[order[at + 1]]]
        pairs = [x for at in places for x in order[at : at + 2]]
        swapped = before[pairs]
        swapped[range(0, len(pairs), 2), pairs[1::2]] = True
        swapped[range(1, len(pairs), 2), pairs[::2]] = False
        families = list(zip(pairs, *choose(pairs, swapped), strict=True))
        for number, at in enumerate(places):
            outcomes[at] = families[2 * number : 2 * number + 2]
            gains[at] = sum(score - scores[x] for x, _, score in outcomes[at])

        at = int(gains.argmax())
        if gains[at] <= run.tolerance:
            run.order = order
            return dag
        for x, parents, score in outcomes[at]:
            dag[x], scores[x] = parents, score
        first, second = order[at : at + 2]
        order[at : at + 2] = second, first
        before[first, second], before[second, first] = True, False
        stale = range(max(at - 1, 0), min(at + 2, run.n - 1))
        run.iterations += 1
