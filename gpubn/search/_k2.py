"""K2 (Cooper and Herskovits 1992): greedy parents from a fixed order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gpubn._arrays import Flags
from gpubn._names import Name
from gpubn._scoring.scorer import Dag, Parents
from gpubn.search._additions import with_parent
from gpubn.search._estimators import checked_order_option, starting_order
from gpubn.search._method import Method
from gpubn.search._run import Run


@dataclass(frozen=True)
class K2(Method):
    """Give each variable the predecessor that helps most, until none helps.

    Attributes:
        order: The name of an estimator (see `gpubn.estimate_order`), or every column, parents
            first.
    """

    order: str | Sequence[Name] = "oe1"

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", checked_order_option("order", self.order))

    def _search(self, run: Run) -> Dag:
        run.order = starting_order(run, self.order)

        def after_level(dag: list[Parents], scores: list[int]) -> None:
            run.iterations += 1
            run.offer(dag, sum(scores))

        return greedy_parents(run, range(run.n), predecessors(run.order), after_level)[0]


def predecessors(order: Sequence[int]) -> Flags:
    """[x, y] says whether y comes before x."""
    place = np.argsort(order)
    return place[:, None] > place


def greedy_parents(
    run: Run,
    children: Sequence[int],
    before: Flags,
    after_level: Callable[[list[Parents], list[int]], None] | None = None,
    most_parents: int | None = None,
) -> tuple[list[Parents], list[int]]:
    """Parents for each child among its row of `before`, and their scores. A level is one batch."""
    most = run.rules.most_parents if most_parents is None else most_parents
    parents = [run.rules.required[child] for child in children]
    scores = run.additions.scores(list(zip(children, parents, strict=True)))
    choices = before & run.rules.allowed[children]
    growing = list(range(len(children)))
    while True:
        if after_level:
            after_level(parents, scores)
        growing = [b for b in growing if len(parents[b]) < most]
        if not growing:
            return parents, scores
        run.tick("choosing parents")
        rows = np.array(run.additions.rows([(children[b], parents[b]) for b in growing]))
        rows[~choices[growing]] = run.scorer.floor
        bests = zip(growing, rows.argmax(axis=1).tolist(), rows.max(axis=1).tolist(), strict=True)
        growing = []
        for b, parent, score in bests:
            if score > scores[b] + run.tolerance:
                parents[b], scores[b] = with_parent(parents[b], parent), score
                growing.append(b)
