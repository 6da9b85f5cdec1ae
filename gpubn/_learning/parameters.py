"""A graph's tables: from the back end's counts or, where the data has gaps, by EM."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Codes, Floats, Positions
from gpubn._memory import require_memory
from gpubn._network.model import Model
from gpubn._network.rows import distinct_rows
from gpubn._scoring.counter import Counter
from gpubn._scoring.scorer import Dag
from gpubn._table.encoded import Encoded
from gpubn.scores import Score


class Tally(NamedTuple):
    """A table's distinct rows, in an order that ignores its own, and the weight of each."""

    codes: Codes
    intervened: Positions | None
    weights: Floats


class Step(NamedTuple):
    """One round of EM."""

    model: Model
    # Of the observed cells, under the tables that the round began with.
    log_likelihood: float
    # The most that any expected count moved, as a share of all rows.
    change: float


def counted_model(counter: Counter, dag: Dag, prior: Score) -> Model:
    """Each table from the rows that are complete in its family."""
    variables = counter.encoded.variables
    with np.errstate(over="ignore"):
        arities = counter.encoded.arities.astype(np.float64)
        sizes = [arities[[*parents, child]].prod() for child, parents in enumerate(dag)]
    work = f"The table of {variables[int(np.argmax(sizes))].name!r}"
    require_memory(32 * sum(sizes), work, "Give it fewer parents, as max_parents does in learn.")
    counts = [counter.table([*parents, child], child) for child, parents in enumerate(dag)]
    return _estimated(Model(variables, tuple(dag), ()), counts, prior)


def tally(encoded: Encoded) -> Tally:
    weights = np.ones(encoded.n_rows) if encoded.weights is None else encoded.weights
    # Ascending, so that sums do not depend on the order of the rows.
    rows = np.argsort(weights)[np.count_nonzero(weights == 0) :]
    keys = encoded.codes[:, rows]
    if encoded.intervened is not None:
        keys = np.vstack([keys, encoded.intervened[rows, None].view(np.uint8).T])
    firsts, kinds = distinct_rows(keys)
    intervened = None if encoded.intervened is None else encoded.intervened[rows[firsts]]
    totals = np.bincount(kinds, weights[rows]).astype(np.float64)
    return Tally(encoded.codes[:, rows[firsts]], intervened, totals)


def em_steps(rows: Tally, model: Model, prior: Score) -> Iterator[Step]:
    """Rounds of EM without end, from a model under which no row is impossible."""
    from gpubn._network.gaps import GappedRows

    gapped = GappedRows(model, rows.codes, rows.intervened)
    before = [np.zeros_like(table) for table in model.tables]
    while True:
        counts = gapped.expected_counts(rows.weights)
        moved = max(np.abs(new - old).max() for new, old in zip(counts, before, strict=True))
        model, before = _estimated(model, counts, prior), counts
        yield Step(model, float((gapped.totals * rows.weights).sum()), moved / rows.weights.sum())
        gapped.use(model)


def _estimated(model: Model, counts: Sequence[Floats], prior: Score) -> Model:
    weight, shared = prior._dirichlet()
    tables = []
    for cells in counts:
        padded = cells + (weight / cells.size if shared else weight)
        totals = padded.sum(axis=-1, keepdims=True)
        uniform = np.full(cells.shape, 1 / cells.shape[-1])
        tables.append(np.divide(padded, totals, out=uniform, where=totals > 0))
    support = tuple(np.asarray(cells.sum(axis=-1)) for cells in counts)
    return replace(model, tables=tuple(tables), support=support)
