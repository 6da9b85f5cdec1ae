"""The public measures of a table: scores, counts, mutual information and gains."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Floats
from gpubn._errors import GpubnError, warn
from gpubn._families import padded
from gpubn._graphs import Graph, as_dag, variables_of
from gpubn._graphs.dag import by_position
from gpubn._local_score import LocalScore
from gpubn._names import Name, listing
from gpubn._result import recipe_of
from gpubn._scoring.definitions import as_score, check_score, local_score, refuse_family
from gpubn._scoring.packed import PackedTable
from gpubn._table import Data, encode
from gpubn._table.dataset import Dataset
from gpubn.scores import Custom, LogLikelihood, Score

if TYPE_CHECKING:
    import pandas as pd

_GAPS_NOTE = "The table keeps its gaps, so this uses the rows complete in the columns at hand."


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
def score(
    graph: Graph,
    data: Data,
    score: str | Score = "bic",
    *,
    by_node: bool = False,
    local: str = "auto",
    backend: str = "auto",
    threads: int | None = None,
    **preparation: Any,
) -> float | pd.Series[float]:
    """The score of `graph` on `data` in nats, or each column's share if `by_node`.

    A column that the graph does not mention counts as a variable with no parents. `local` is as for
    `fit`.

    Raises:
        GpubnError: The graph has a cycle, names a column that the table lacks, or has a regression
            with too few rows.

    >>> import numpy as np
    >>> rows = np.array([[0, 0]] * 3 + [[0, 1], [1, 0]] + [[1, 1]] * 3)
    >>> round(score([(0, 1)], rows), 6)
    -13.163021
    """
    named, score = as_dag(graph), as_score(score)
    dataset = encode(
        data, preparation, variables=variables_of(graph), recipe=recipe_of(graph), local=local
    )
    dag = by_position(named, dataset.index, "the graph")
    children = np.arange(len(dag), dtype=np.int32)
    check_score(score, dataset)
    if dataset.has_missing:
        warn(_GAPS_NOTE)
        shares, score = np.zeros(len(dag)), score._on_part_of(len(dag))
        for child, parents in enumerate(dag):
            table = PackedTable(_complete(dataset, [child, *parents]), backend, threads, 1)
            family = children[:1], children[None, 1 : len(parents) + 1]
            shares[child] = local_score(table, score).precise(*family)[0]
    else:
        table = PackedTable(dataset, backend, threads)
        shares = local_score(table, score).precise(children, padded(dag))
    if dataset.is_regressed and not isinstance(score, Custom):
        for child in np.flatnonzero(shares == -np.inf).tolist():
            refuse_family(dataset, child, dag[child])
    if not by_node:
        return math.fsum(shares)
    import pandas as pd

    return pd.Series(shares[dataset.shown], index=list(dataset.columns), name="score")


def counts(
    data: Data,
    columns: Name | Iterable[Name],
    *,
    backend: str = "auto",
    threads: int | None = None,
    **preparation: Any,
) -> NDArray[Any]:
    """How many rows have each combination of states: an axis a column, in `Table.states` order.

    The array holds integers, unless the table has fractional weights.

    >>> import numpy as np
    >>> counts(np.array([[0, 0], [0, 1], [1, 1], [1, 1]]), [0, 1]).tolist()
    [[1, 1], [0, 2]]
    """
    given: Any = columns
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if len(set(map(str, names))) < len(names):
        raise GpubnError(f"A column is named twice among {listing(names)}.")
    dataset = encode(data, preparation, columns=names or None)
    if dataset.has_missing:
        warn(_GAPS_NOTE)
    table = PackedTable(dataset, backend, threads, 1)
    cells = table.counts([dataset.index.position(name) for name in names])
    return cells.astype(np.int64) if table.unit >= 1 else cells


def mutual_information(
    data: Data, *, backend: str = "auto", threads: int | None = None, **preparation: Any
) -> pd.DataFrame:
    """The mutual information of every pair of columns in nats, with entropies on the diagonal.

    For a pair with a continuous column, it is what the best family of the two gains in
    log-likelihood a row. Such a column's entropy is that of its normal distribution.

    >>> import numpy as np
    >>> mutual_information(np.array([[0, 0], [1, 1]])).round(4).to_numpy().tolist()
    [[0.6931, 0.6931], [0.6931, 0.6931]]
    """
    dataset = replace(encode(data, preparation), intervened=None)
    if dataset.has_missing:
        values = _pair_by_pair(dataset, LogLikelihood(), backend, threads, per_row=True)
    else:
        table = _for_pairs(dataset, backend, threads)
        values = _gains(local_score(table, LogLikelihood()), entropies=True) / table.total
    diagonal = values.diagonal().copy()
    # With regressions the two directions are different models, and the better one counts.
    values = np.maximum(np.maximum(values, values.T) if dataset.is_regressed else values, 0)
    values[dataset.continuous, dataset.continuous] = diagonal[dataset.continuous]
    return _square_frame(dataset, values, "mutual_information")


def score_gains(
    data: Data,
    score: str | Score = "bic",
    *,
    backend: str = "auto",
    threads: int | None = None,
    **preparation: Any,
) -> pd.DataFrame:
    """What each column (a row here) gains as the only parent of each other (a column here).

    >>> import numpy as np
    >>> round(float(score_gains(np.array([[0, 0], [1, 1]]), "loglik").loc[0, 1]), 4)
    1.3863
    """
    score, dataset = as_score(score), encode(data, preparation)
    if dataset.has_missing:
        values = _pair_by_pair(dataset, score, backend, threads, per_row=False)
    else:
        values = _gains(local_score(_for_pairs(dataset, backend, threads), score), entropies=False)
    return _square_frame(dataset, values.T, "score_gains")


def without_gaps(dataset: Dataset) -> Dataset:
    """The rows that are complete in every column."""
    if not dataset.has_missing:
        return dataset
    warn(_GAPS_NOTE)
    return replace(_complete(dataset, list(range(len(dataset.variables)))), columns=dataset.columns)


def _for_pairs(dataset: Dataset, backend: str, threads: int | None) -> PackedTable:
    return PackedTable(dataset, backend, threads, len(dataset.variables) ** 2 / 2)


def _gains(score: LocalScore, *, entropies: bool) -> Floats:
    """[child, parent], in nats. The diagonal is 0, or N times the entropy."""
    alone = score.singles.diagonal()
    values = (score.singles - alone[:, None]) / score.scale
    # A score held at the searches' floor is not the true one.
    children, parents = (at.astype(np.int32) for at in np.nonzero(score.singles == score.floor))
    if len(children):
        true = score.precise(children, np.where(children == parents, -1, parents)[:, None])
        values[children, parents] = true - alone[children] / score.scale
    np.fill_diagonal(values, -alone / score.scale if entropies else 0)
    return values


def _pair_by_pair(
    dataset: Dataset, score: Score, backend: str, threads: int | None, *, per_row: bool
) -> Floats:
    warn(_GAPS_NOTE)
    n = len(dataset.variables)
    values, score = np.zeros((n, n)), score._on_part_of(n)
    for x, y in combinations_with_replacement(range(n), 2):
        pair = sorted({x, y})
        if dataset.complete_in(pair).any():
            table = _for_pairs(_complete(dataset, pair), backend, threads)
            gains = _gains(local_score(table, score), entropies=per_row)
            gains /= table.total if per_row else 1
            values[x, y], values[y, x] = gains[0, -1], gains[-1, 0]
    return values


def _complete(dataset: Dataset, positions: list[int]) -> Dataset:
    """Those columns alone, in that order, with the rows that have no gap in them."""
    if not (kept := dataset.complete_in(positions)).any():
        names = listing(dataset.names[position] for position in positions)
        raise GpubnError(f"No row is complete in {names}. Use another `missing` policy.")
    return dataset.part(positions, kept)


def _square_frame(dataset: Dataset, values: Floats, kind: str) -> pd.DataFrame:
    import pandas as pd

    names = list(dataset.columns)
    frame = pd.DataFrame(values[np.ix_(dataset.shown, dataset.shown)], names, names, copy=False)
    frame.attrs["gpubn"] = kind
    return frame
