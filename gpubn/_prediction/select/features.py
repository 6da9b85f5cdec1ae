"""What the classifiers share: the features as matrices, and the way back to a network."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from gpubn._arrays import Floats
from gpubn._families import Parents
from gpubn._memory import require_memory
from gpubn._network.conditionals import Conditional
from gpubn._network.model import Model
from gpubn._regression.design import centres_and_sds
from gpubn._table import Dataset, Variable

Indicators: TypeAlias = Floats | csr_array

# With more states for each variable, or more cells in all, the indicators are sparse.
_DENSE_STATES, _DENSE_CELLS = 8, 1 << 24


class Matrices(NamedTuple):
    # [row, continuous feature], standardised as the training rows were.
    numbers: Floats
    # [row, state], for every state of every discrete feature.
    indicators: Indicators


class Features:
    """Complete training rows, with the matrices of every variable but the class."""

    def __init__(self, dataset: Dataset, target: int) -> None:
        self.dataset, self.target, self.weights = dataset, target, dataset.row_weights
        self.classes, self.n_classes = dataset.codes[target], int(dataset.arities[target])
        require_memory(
            dataset.n_rows * (32.0 * len(dataset.variables) + 48.0 * self.n_classes),
            f"A classifier on {dataset.n_rows:,} rows and {len(dataset.variables):,} columns",
            'Use fewer rows, or the method "tan".',
        )
        discrete = [at for at in np.flatnonzero(dataset.arities).tolist() if at != target]
        ends = np.cumsum([0, *dataset.arities[discrete]]).tolist()
        # Each discrete feature's columns among the indicators.
        self.states = dict(zip(discrete, map(slice, ends, ends[1:]), strict=True))
        self.centres, self.sds = centres_and_sds(scores_of(dataset), self.weights)
        self._matrices: dict[Dataset, Matrices] = {}

    def matrices(self, rows: Dataset) -> Matrices:
        """Every candidate is judged by the same rows, so theirs are kept."""
        if rows not in self._matrices:
            numbers = (scores_of(rows).T - self.centres) / self.sds
            self._matrices[rows] = Matrices(numbers, self._indicators(rows))
        return self._matrices[rows]

    def _indicators(self, rows: Dataset) -> Indicators:
        discrete = list(self.states)
        starts = np.array([own.start for own in self.states.values()], np.intp)
        columns, n_states = (rows.codes[discrete].T + starts).ravel(), rows.arities[discrete].sum()
        parts = np.ones(len(columns)), columns, np.arange(rows.n_rows + 1) * len(discrete)
        found = csr_array(parts, (rows.n_rows, int(n_states)))
        is_dense = n_states <= min(_DENSE_STATES * len(discrete), _DENSE_CELLS / rows.n_rows)
        return found.toarray() if is_dense else found


def scores_of(rows: Dataset) -> Floats:
    """[continuous variable, row], each on its scale."""
    return np.empty((0, rows.n_rows)) if rows.scaled_numbers is None else rows.scaled_numbers


def softmax(logits: Floats) -> tuple[Floats, Floats]:
    """The probabilities of `logits[state, row]`, and the logarithms of their denominators."""
    tops = logits.max(axis=0)
    chances = logits - tops
    np.exp(chances, out=chances)
    totals = chances.sum(axis=0)
    chances /= totals
    return chances, tops + np.log(totals)


def with_families(
    model: Model, families: Mapping[int, tuple[Parents, Conditional]], n_components: int = 0
) -> Model:
    """With these families in place of its own, and any latent variable of components last."""
    variables = model.variables
    if n_components:
        name = "(component)"
        while name in model.index:
            name += "_"
        variables += (Variable(name, tuple(range(n_components)), kind="integer"),)
    merged = dict(enumerate(zip(model.parents, model.conditionals, strict=True))) | dict(families)
    parents, conditionals = zip(*(merged[at] for at in range(len(variables))), strict=True)
    return replace(model, variables=variables, parents=parents, conditionals=conditionals)
