"""A graph's tables: from the back end's counts or, where the data has gaps, by EM."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Codes, Floats, Positions
from gpubn._families import Dag, Parents
from gpubn._memory import require_memory
from gpubn._network.model import Model
from gpubn._network.probability_table import ProbabilityTable
from gpubn._network.rows import distinct_rows
from gpubn._scoring.packed import PackedTable
from gpubn._table.dataset import Dataset
from gpubn.scores import Score

# EM has settled when a step's `change` is no more than this.
EM_TOLERANCE = 1e-7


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


def counted_model(packed: PackedTable, dag: Dag, prior: Score) -> Model:
    """Each table from the rows that are complete in its family."""
    variables = packed.dataset.variables
    with np.errstate(over="ignore"):
        arities = packed.dataset.arities.astype(np.float64)
        sizes = [arities[[*parents, child]].prod() for child, parents in enumerate(dag)]
    work = f"The table of {variables[int(np.argmax(sizes))].name!r}"
    require_memory(32 * sum(sizes), work, "Give it fewer parents, as max_parents does in learn.")
    counts = [packed.counts([*parents, child], child) for child, parents in enumerate(dag)]
    return _estimated(Model(variables, tuple(dag), ()), counts, prior)


def counted_table(
    packed: PackedTable, child: int, parents: Parents, prior: Score
) -> ProbabilityTable:
    return _table(packed.counts([*parents, child], child), prior)


def tally(dataset: Dataset) -> Tally:
    weights = np.ones(dataset.n_rows) if dataset.weights is None else dataset.weights
    # Ascending, so that sums do not depend on the order of the rows.
    rows = np.argsort(weights)[np.count_nonzero(weights == 0) :]
    keys = dataset.codes[:, rows]
    if dataset.intervened is not None:
        keys = np.vstack([keys, dataset.intervened[rows, None].view(np.uint8).T])
    firsts, kinds = distinct_rows(keys)
    intervened = None if dataset.intervened is None else dataset.intervened[rows[firsts]]
    totals = np.bincount(kinds, weights[rows]).astype(np.float64)
    return Tally(dataset.codes[:, rows[firsts]], intervened, totals)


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
    return replace(model, conditionals=tuple(_table(each, prior) for each in counts))


def _table(counts: Floats, prior: Score) -> ProbabilityTable:
    weight, shared = prior._dirichlet()
    return ProbabilityTable.fit(counts, weight / counts.size if shared else weight)
