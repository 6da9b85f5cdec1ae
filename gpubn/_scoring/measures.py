"""The public measures of a table: counts, mutual information and gains."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._families import padded
from gpubn._names import Name, listing, name_key
from gpubn._notes import Level, Note, announce
from gpubn._scoring.available_cases import AvailableCases
from gpubn._scoring.definitions import as_score, modelled
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Data, Dataset, load
from gpubn._threads import obeying_threads
from gpubn.scores import LogLikelihood, Score

if TYPE_CHECKING:
    import pandas as pd

_AVAILABLE_CASES = Note(
    "The table has missing values, so this uses the rows that are complete in the columns at hand.",
    "available_cases",
    Level.ROUTINE,
)


@obeying_threads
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
    if len(set(map(name_key, names))) < len(names):
        raise GpubnError(f"A column is named twice among {listing(names)}.")
    dataset = load(data, preparation, columns=names or None).binned()
    table = _packed(dataset, backend, threads, 1)
    cells = table.counts([dataset.index.position(name) for name in names])
    return cells.astype(np.int64) if table.unit >= 1 else cells


@obeying_threads
def mutual_information(
    data: Data, *, backend: str = "auto", threads: int | None = None, **preparation: Any
) -> pd.DataFrame:
    """The mutual information of every pair of columns in nats, with entropies on the diagonal.

    Measurements are binned. For a pair with a column that `continuous` keeps, it is what the best
    linear family of the two gains in log-likelihood a row. Such a column's entropy is that of its
    normal distribution.

    >>> import numpy as np
    >>> mutual_information(np.array([[0, 0], [1, 1]])).round(4).to_numpy().tolist()
    [[0.6931, 0.6931], [0.6931, 0.6931]]
    """
    dataset = replace(load(data, preparation).binned(), intervened=None)
    table = _packed(dataset, backend, threads, len(dataset.variables) ** 2 / 2)
    cases = AvailableCases(table, LogLikelihood())
    variables = np.arange(len(dataset.variables), dtype=np.int32)
    values, alone = cases.single_gains(), cases.scores(variables, padded([()] * len(variables)))
    np.fill_diagonal(values, np.where(np.isfinite(alone), -alone, 0))
    if dataset.has_missing:
        for x, row in enumerate(values):
            n_rows = table.weight_in(table.masks.of_families(x, variables[:, None]))
            row /= np.where(n_rows > 0, n_rows, 1)
    else:
        values /= table.total
    diagonal = values.diagonal().copy()
    # With regressions the two directions are different models, and the better one counts.
    values = np.maximum(np.maximum(values, values.T) if dataset.continuous else values, 0)
    values[dataset.continuous, dataset.continuous] = diagonal[dataset.continuous]
    return _square_frame(dataset, values, "mutual_information")


@obeying_threads
def score_gains(
    data: Data,
    score: str | Score = "auto",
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
    score = as_score(score)
    dataset, score = modelled(load(data, preparation), score)
    table = _packed(dataset, backend, threads, len(dataset.variables) ** 2 / 2)
    return _square_frame(dataset, AvailableCases(table, score).single_gains().T, "score_gains")


def complete_cases(dataset: Dataset) -> Dataset:
    """The rows that are complete in every column, for work that compares all families."""
    if not dataset.has_missing:
        return dataset
    announce([_AVAILABLE_CASES])
    kept = (dataset.codes.max(axis=0) != MISSING_CODE) & (dataset.row_weights > 0)
    if not kept.any():
        _refuse_incomplete(dataset, dataset.shown)
    return dataset.take(kept)


def _packed(dataset: Dataset, backend: str, threads: int | None, n_tables: float) -> PackedTable:
    if dataset.has_missing:
        announce([_AVAILABLE_CASES])
    return PackedTable(dataset, backend, threads, n_tables)


def _refuse_incomplete(dataset: Dataset, positions: list[int]) -> NoReturn:
    names = listing(dataset.names[position] for position in positions)
    raise GpubnError(f"No row is complete in {names}. Use another `missing` policy.")


def _square_frame(dataset: Dataset, values: Floats, kind: str) -> pd.DataFrame:
    import pandas as pd

    names = list(dataset.columns)
    frame = pd.DataFrame(values[np.ix_(dataset.shown, dataset.shown)], names, names, copy=False)
    frame.attrs["gpubn"] = kind
    return frame
