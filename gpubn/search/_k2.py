"""K2 (Cooper and Herskovits 1992): greedy parents from a fixed order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpubn._arrays import Flags
from gpubn._families import Parents, with_parent
from gpubn._names import Name
from gpubn.search._cache import FamilyCache
from gpubn.search._method import Method, Outcome, Problem
from gpubn.search._monitor import Monitor
from gpubn.search._order_estimators import checked_order_option, starting_order


@dataclass(frozen=True)
class K2(Method, name="k2"):
    """Give each variable the predecessor that helps most, until none helps.

    Attributes:
        order: The name of an estimator (see `gpubn.estimate_order`), or every column, parents
            first.
    """

    order: str | Sequence[Name] = "oe1"

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", checked_order_option("order", self.order))

    def _search(self, problem: Problem, monitor: Monitor) -> Outcome:
        order = starting_order(problem, monitor, self.order)
        cache, limit = FamilyCache(problem), problem.rules.parent_limit
        for dag, scores in greedy_levels(
            problem, cache, limit, range(problem.n), predecessors(order)
        ):
            monitor.count_iterations()
            monitor.offer(dag, sum(scores) / problem.score.scale)
            monitor.tick("choosing parents")
        return Outcome(dag, order)


def predecessors(order: Sequence[int]) -> Flags:
    """[x, y] says whether y comes before x."""
    place = np.argsort(order)
    return place[:, None] > place


def greedy_levels(
    problem: Problem, cache: FamilyCache, parent_limit: int, children: Sequence[int], before: Flags
) -> Iterator[tuple[list[Parents], list[int]]]:
    """Each child's parents among its row of `before`, and its score, after each round of additions.

    All the children take their next parent at once, so that a round is one batch.
    """
    parents = [problem.rules.required[child] for child in children]
    scores = cache.smallest.scores[list(children)].tolist()
    choices = before & problem.rules.allowed[children]
    growing = list(range(len(children)))
    while True:
        yield parents, scores
        growing = [b for b in growing if len(parents[b]) < parent_limit]
        if not growing:
            return
        rows = np.array(cache.additions([(children[b], parents[b]) for b in growing]))
        rows[~choices[growing]] = problem.score.floor
        bests = zip(growing, rows.argmax(axis=1).tolist(), rows.max(axis=1).tolist(), strict=True)
        growing = []
        for b, parent, score in bests:
            if score > scores[b] + problem.score.tolerance:
                parents[b], scores[b] = with_parent(parents[b], parent), score
                growing.append(b)
