"""`score`: how well a given graph explains a table."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from gpubn._arrays import Floats
from gpubn._families import Dag, padded
from gpubn._graphs import Graph, as_dag
from gpubn._graphs.dag import by_position
from gpubn._result import local_of, schema_of
from gpubn._scoring.definitions import (
    as_score,
    check_score,
    has_regressions,
    local_score,
    modelled_for,
    refuse_family,
)
from gpubn._scoring.packed import PackedTable
from gpubn._table import Data, load
from gpubn._threads import obeying_threads
from gpubn.scores import Custom, Score

if TYPE_CHECKING:
    import pandas as pd


@overload
def score(
    graph: Graph,
    data: Data,
    score: str | Score = ...,
    *,
    by_node: Literal[False] = ...,
    local: str = ...,
    backend: str = ...,
    threads: int | None = ...,
    **preparation: Any,
) -> float: ...
@overload
def score(
    graph: Graph,
    data: Data,
    score: str | Score = ...,
    *,
    by_node: Literal[True],
    local: str = ...,
    backend: str = ...,
    threads: int | None = ...,
    **preparation: Any,
) -> pd.Series[float]: ...
@obeying_threads
def score(
    graph: Graph,
    data: Data,
    score: str | Score = "auto",
    *,
    by_node: bool = False,
    local: str = "auto",
    backend: str = "auto",
    threads: int | None = None,
    **preparation: Any,
) -> float | pd.Series[float]:
    """The score of `graph` on `data` in nats, or each column's share if `by_node`.

    A column that the graph does not mention counts as a variable with no parents. For a
    `Result`, `"auto"` is its `criterion`. `local` is as for `fit`. With missing values it is
    the score of the observed cells, under the network that EM fits.

    Raises:
        GpubnError: The graph has a cycle, names a column that the table lacks, or has a regression
            with too few rows.

    >>> import numpy as np
    >>> rows = np.array([[0, 0]] * 3 + [[0, 1], [1, 0]] + [[1, 1]] * 3)
    >>> round(score([(0, 1)], rows, "bic"), 6)
    -13.163021
    """
    named, score, local = as_dag(graph), as_score(score), local_of(graph, local)
    dataset, score = modelled_for(
        graph, load(data, preparation, like=schema_of(graph), in_blocks=True), score, local
    )
    dag = by_position(named, dataset.index, "the graph")
    shares = graph_score(PackedTable(dataset, backend, threads), dag, score, local)
    # A user's own score may rule a family out.
    if has_regressions(dataset, local) and not isinstance(score, Custom):
        for child in np.flatnonzero(shares == -np.inf).tolist():
            refuse_family(dataset, child, dag[child], local)
    if not by_node:
        return math.fsum(shares)
    import pandas as pd

    return pd.Series(shares[dataset.shown], index=list(dataset.columns), name="score")


def graph_score(table: PackedTable, dag: Dag, score: Score, local: str) -> Floats:
    """Each variable's share, which is −inf if its family has too few rows."""
    check_score(score, table.dataset, local)
    if not table.dataset.has_missing or isinstance(score, Custom):
        own = local_score(table, score, local=local)
        return own.precise(own.variables, padded(dag))
    # Only EM needs the compiled code.
    from gpubn._learning.incomplete.em import judged
    from gpubn._learning.incomplete.layouts import for_score

    return judged(for_score(table, score, local), dag, score).shares
