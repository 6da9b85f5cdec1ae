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
from gpubn._graphs import Graph, as_dag, variables_of
from gpubn._names import Name, listing
from gpubn._scoring.counter import Counter
from gpubn._scoring.definitions import as_score
from gpubn._scoring.scorer import Scorer, by_position, padded
from gpubn._table import Data, encode
from gpubn._table.encoded import GAP, Encoded
from gpubn.scores import LogLikelihood, Score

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
    backend: str = ...,
) -> float: ...
@overload
def score(
    graph: Graph,
    data: Data,
    score: str | Score = ...,
    *,
    by_node: Literal[True],
    backend: str = ...,
) -> pd.Series[float]: ...
def score(
    graph: Graph,
    data: Data,
    score: str | Score = "bic",
    *,
    by_node: bool = False,
    backend: str = "auto",
) -> float | pd.Series[float]:
    """The score of `graph` on `data` in nats, or each column's share if `by_node`.

    A column that the graph does not mention counts as a variable with no parents.

    Raises:
        GpubnError: The graph has a cycle, or names a column that the table lacks.

    >>> import numpy as np
    >>> rows = np.array([[0, 0]] * 3 + [[0, 1], [1, 0]] + [[1, 1]] * 3)
    >>> round(score([(0, 1)], rows), 6)
    -13.163021
    """
    named, score = as_dag(graph), as_score(score)
    encoded = encode(data, variables=variables_of(graph))
    dag = by_position(named, encoded.index, "the graph")
    children = np.arange(len(dag), dtype=np.int32)
    if encoded.has_gaps:
        warn(_GAPS_NOTE)
        shares = np.zeros(len(dag))
        for child, parents in enumerate(dag):
            scorer = Scorer(Counter(_complete(encoded, [child, *parents]), backend), score)
            shares[child] = scorer.precise(children[:1], children[None, 1 : len(parents) + 1])[0]
    else:
        shares = Scorer(Counter(encoded, backend), score).precise(children, padded(dag))
    if not by_node:
        return math.fsum(shares)
    import pandas as pd

    return pd.Series(shares[encoded.shown], index=list(encoded.columns), name="score")


def counts(data: Data, columns: Name | Iterable[Name], *, backend: str = "auto") -> NDArray[Any]:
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
    encoded = encode(data, columns=names or None)
    if encoded.has_gaps:
        warn(_GAPS_NOTE)
    counter = Counter(encoded, backend)
    table = counter.table([encoded.index.position(name) for name in names])
    return table.astype(np.int64) if counter.unit == 1 else table


def mutual_information(data: Data, *, backend: str = "auto") -> pd.DataFrame:
    """The mutual information of every pair of columns in nats, with entropies on the diagonal.

    >>> import numpy as np
    >>> mutual_information(np.array([[0, 0], [1, 1]])).round(4).to_numpy().tolist()
    [[0.6931, 0.6931], [0.6931, 0.6931]]
    """
    encoded = replace(encode(data), intervened=None)
    if encoded.has_gaps:
        values = _pair_by_pair(encoded, LogLikelihood(), backend, per_row=True)
    else:
        scorer = Scorer(Counter(encoded, backend), LogLikelihood())
        values = _gains(scorer, entropies=True) / scorer.counter.total
    return _square_frame(encoded, np.maximum(values, 0), "mutual_information")


def score_gains(data: Data, score: str | Score = "bic", *, backend: str = "auto") -> pd.DataFrame:
    """What each column (a row here) gains as the only parent of each other (a column here).

    >>> import numpy as np
    >>> round(float(score_gains(np.array([[0, 0], [1, 1]]), "loglik").loc[0, 1]), 4)
    1.3863
    """
    score, encoded = as_score(score), encode(data)
    if encoded.has_gaps:
        values = _pair_by_pair(encoded, score, backend, per_row=False)
    else:
        values = _gains(Scorer(Counter(encoded, backend), score), entropies=False)
    return _square_frame(encoded, values.T, "score_gains")


def without_gaps(encoded: Encoded) -> Encoded:
    """The rows that are complete in every column."""
    if not encoded.has_gaps:
        return encoded
    warn(_GAPS_NOTE)
    return replace(_complete(encoded, list(range(len(encoded.variables)))), columns=encoded.columns)


def _gains(scorer: Scorer, *, entropies: bool) -> Floats:
    """[child, parent], in nats. The diagonal is 0, or N times the entropy."""
    alone = scorer.singles.diagonal()
    values = (scorer.singles - alone[:, None]) / scorer.scale
    # A score held at the searches' floor is not the true one.
    children, parents = (at.astype(np.int32) for at in np.nonzero(scorer.singles == scorer.floor))
    if len(children):
        true = scorer.precise(children, np.where(children == parents, -1, parents)[:, None])
        values[children, parents] = true - alone[children] / scorer.scale
    np.fill_diagonal(values, -alone / scorer.scale if entropies else 0)
    return values


def _pair_by_pair(encoded: Encoded, score: Score, backend: str, *, per_row: bool) -> Floats:
    warn(_GAPS_NOTE)
    n = len(encoded.variables)
    values = np.zeros((n, n))
    for x, y in combinations_with_replacement(range(n), 2):
        pair = sorted({x, y})
        if (encoded.codes[pair] != GAP).all(axis=0).any():
            counter = Counter(_complete(encoded, pair), backend)
            gains = _gains(Scorer(counter, score), entropies=per_row)
            gains /= counter.total if per_row else 1
            values[x, y], values[y, x] = gains[0, -1], gains[-1, 0]
    return values


def _complete(encoded: Encoded, positions: list[int]) -> Encoded:
    """Those columns alone, in that order, with the rows that have no gap in them."""
    codes = encoded.codes[positions]
    kept = (codes != GAP).all(axis=0)
    names = tuple(encoded.names[position] for position in positions)
    if not kept.any():
        raise GpubnError(f"No row is complete in {listing(names)}. Use another `missing` policy.")
    moved = np.full(len(encoded.variables) + 1, -1, dtype=np.int32)
    moved[positions] = np.arange(len(positions))
    return Encoded(
        variables=tuple(encoded.variables[position] for position in positions),
        codes=np.ascontiguousarray(codes[:, kept]),
        columns=names,
        weights=None if encoded.weights is None else encoded.weights[kept],
        intervened=None if encoded.intervened is None else moved[encoded.intervened[kept]],
    )


def _square_frame(encoded: Encoded, values: Floats, kind: str) -> pd.DataFrame:
    import pandas as pd

    names = list(encoded.columns)
    frame = pd.DataFrame(values[np.ix_(encoded.shown, encoded.shown)], names, names, copy=False)
    frame.attrs["gpubn"] = kind
    return frame
