"""`estimate_order`: an order of the columns, parents first."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gpubn._errors import check_choice, check_whole
from gpubn._names import Name
from gpubn._scoring.definitions import as_score, local_score, modelled
from gpubn._scoring.measures import complete_cases
from gpubn._scoring.packed import PackedTable
from gpubn._table import Data, load
from gpubn._threads import obeying_threads
from gpubn.scores import BIC, K2, Score
from gpubn.search._method import Problem
from gpubn.search._monitor import Monitor
from gpubn.search._order_estimators import ESTIMATORS, estimate
from gpubn.search._rules import Rules

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Ordering:
    """An estimated order.

    Attributes:
        order: The columns, parents first.
        weights: For each column, what OE1 or OE2 sorts by, or else its place in the order. A
            reversed estimator has the weights of the one that it reverses.
    """

    order: list[Name]
    weights: pd.Series[float]


@obeying_threads
def estimate_order(
    data: Data,
    method: str = "oe1",
    *,
    score: str | Score = "k2",
    backend: str = "auto",
    seed: int = 0,
    threads: int | None = None,
    **preparation: Any,
) -> Ordering:
    """Estimate an order in which parents come before their children (Pačekajus 2009).

    Args:
        data: As for `learn`.
        method: `"oe1"` counts the columns that each one helps as an only parent, less those that
            it harms; `"oe2"` sums its mutual information; both put the lowest first. `"oe3"` reads
            the tree of most mutual information from its best-connected column. `"oe1r"`, `"oe2r"`
            and `"oe3r"` are their reverses. `"auto"` improves on OE1 by a short annealing.
            `"random"` shuffles.
        score: What `"oe1"` and `"auto"` judge parents by. The default `"k2"` bins
            measurements, and stands for `"bic"` if `continuous` keeps any.
        backend: As for `learn`.
        seed: For `"auto"` and `"random"`.
        threads: As for `learn`.

    >>> import gpubn
    >>> estimate_order(gpubn.example().sample(5000)).order[0]
    'asia'
    """
    import pandas as pd

    method, score = check_choice("method", method, ESTIMATORS), as_score(score)
    dataset, score = modelled(load(data, preparation, seed=seed), score)
    if dataset.continuous and score == K2():
        dataset, score = modelled(dataset, BIC())
    dataset = complete_cases(dataset)
    rules = Rules(dataset.index, None, None)
    table = PackedTable(dataset, backend, threads, rules.n**2 * (10 if method == "auto" else 0.5))
    problem = Problem(local_score(table, score), rules, check_whole("seed", seed), table.threads)
    order, weights = estimate(problem, Monitor(), method, score)
    if method.startswith("oe2"):
        weights = weights / table.total
    shown = pd.Series(weights[dataset.shown], index=list(dataset.columns), name="weight")
    return Ordering([dataset.names[x] for x in order], shown)
