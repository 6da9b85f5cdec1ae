"""A classifier of probability tables, smoothed so that a rare combination does no harm."""

from collections.abc import Sequence

from gpubn._arrays import Floats
from gpubn._families import Dag
from gpubn._network.conditionals import ProbabilityTable
from gpubn._network.conditionals.table import cell_counts
from gpubn._network.inference.rows import posteriors
from gpubn._network.model import Model
from gpubn._table import Dataset


class TableClassifier:
    def __init__(self, dataset: Dataset, target: int, dag: Dag, strength: float) -> None:
        # The class is the last parent to be given up.
        parents = tuple(tuple(sorted(own, key=lambda at: at != target)) for own in dag)
        tables = (backed_off(dataset, [*own, at], strength) for at, own in enumerate(parents))
        self._model, self._target = Model(dataset.variables, parents, tuple(tables)), target

    def posteriors(self, rows: Dataset) -> Floats:
        return posteriors(self._model, rows.codes, self._target).values

    def model(self, of_features: Model) -> Model:
        return self._model


def backed_off(dataset: Dataset, family: Sequence[int], strength: float) -> ProbabilityTable:
    """The table of the family's last member, whose prior is its table without the last parent.

    That prior is worth `strength` rows, and is estimated in the same way. With one parent or none,
    the prior is worth a single row.
    """
    shape = dataset.arities[list(family)].tolist()
    levels = [cell_counts([dataset.codes[at] for at in family], shape, dataset.row_weights)]
    while levels[-1].ndim > 1:
        levels.append(levels[-1].sum(axis=-2))
    table = ProbabilityTable.from_counts(levels.pop(), 1 / shape[-1])
    for level in reversed(levels):
        worth = 1.0 if level.ndim == 2 else strength
        table = ProbabilityTable.from_counts(level, worth * table.probabilities[..., None, :])
    return table
