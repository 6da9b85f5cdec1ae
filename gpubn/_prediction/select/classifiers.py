"""Classifiers that can be written as networks: a logistic regression, and smoothed tables."""

import math
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from gpubn._arrays import Codes, Floats
from gpubn._families import Dag, Parents
from gpubn._memory import require_memory
from gpubn._network.conditionals import (
    Conditional,
    LinearGaussian,
    Logistic,
    ProbabilityTable,
    plain_terms,
)
from gpubn._network.conditionals.table import cell_numbers
from gpubn._network.inference.rows import posteriors
from gpubn._network.model import Model
from gpubn._regression.design import Design, step_coding
from gpubn._regression.logistic import WideCoefficients, WideLogistic, softmax
from gpubn._table import Dataset, Variable


class Classifier(Protocol):
    def posteriors(self, rows: Dataset) -> Floats:
        """[row, class]."""

    def model(self) -> Model: ...


class Features:
    """Complete training rows, with the design matrix of every variable but the class."""

    def __init__(self, dataset: Dataset, target: int) -> None:
        self.dataset, self.target, self.weights = dataset, target, dataset.row_weights
        self.classes, self.n_classes = dataset.codes[target], int(dataset.arities[target])
        require_memory(
            dataset.n_rows * (32.0 * len(dataset.variables) + 48.0 * self.n_classes),
            f"A classifier on {dataset.n_rows:,} rows and {len(dataset.variables):,} columns",
            'Use fewer rows, or the method "tan".',
        )
        self._positions = [at for at in range(len(dataset.variables)) if at != target]
        (codes, numbers), arities = self._values(dataset), dataset.arities[self._positions]
        self.design = Design(codes, arities, numbers, weights=self.weights)
        # Each discrete feature's indicators.
        self.states = {
            at: self.design.states_of(x) for x, at in enumerate(self._positions) if arities[x]
        }
        self._designs = {dataset: self.design}

    def design_of(self, rows: Dataset) -> Design:
        """Every candidate is judged by the same rows, so their design is kept."""
        if rows not in self._designs:
            self._designs[rows] = self.design.on_rows(*self._values(rows))
        return self._designs[rows]

    def logistic(self, n_components: int, seed: int) -> WideLogistic:
        discrete = (self.dataset.variables[at] for at in self.states)
        return WideLogistic(
            self.design,
            [step_coding(x.arity, x.n_bins) for x in discrete],
            self.classes,
            self.weights,
            n_classes=self.n_classes,
            n_components=n_components,
            seed=seed,
        )

    def _values(self, rows: Dataset) -> tuple[Codes, Floats]:
        numbers = np.empty((0, rows.n_rows)) if rows.numbers is None else rows.numbers
        return rows.codes[self._positions], numbers


class LogisticClassifier:
    """The class is the child of every feature, or of a latent component that is."""

    def __init__(self, features: Features, coefficients: WideCoefficients) -> None:
        self._features, self._coefficients = features, coefficients

    def posteriors(self, rows: Dataset) -> Floats:
        chances = softmax(self._coefficients.logits(self._features.design_of(rows)))[0]
        return np.asarray(chances.reshape(self._features.n_classes, -1, rows.n_rows).sum(axis=1).T)

    def model(self) -> Model:
        """The features are independent roots, by which a missing one is averaged out."""
        features, (intercepts, slopes, shifts) = self._features, self._coefficients
        dataset, design = features.dataset, features.design
        slopes = slopes / design.scales[:, None]
        intercepts, blocks = intercepts - design.centres @ slopes, [slopes]
        conditionals: dict[int, Conditional] = {}
        for at, centre, sd in zip(dataset.continuous, design.centres, design.scales, strict=True):
            conditionals[at] = LinearGaussian((), np.array([[centre]]), np.array([sd]))
        for at, states in features.states.items():
            intercepts = intercepts + shifts[states][0]
            blocks.append(shifts[states][1:] - shifts[states][0])
            conditionals[at] = backed_off(dataset, [at], 1.0)
        parents, coefficients = tuple(conditionals), np.vstack([intercepts, *blocks]).T
        arities = tuple(dataset.arities[list(parents)].tolist())
        variables, child = dataset.variables, features.target
        dag = dict.fromkeys(parents, tuple[int, ...]())
        if (n_components := len(intercepts) // features.n_classes) > 1:
            child, variables = len(variables), with_components(variables, len(intercepts))
            dag[features.target] = (child,)
            classes = np.eye(features.n_classes).repeat(n_components, axis=0)
            conditionals[features.target] = ProbabilityTable(classes)
        dag[child] = parents
        conditionals[child] = Logistic(plain_terms(arities), coefficients[1:] - coefficients[0])
        return as_model(variables, dag, conditionals)


class TableClassifier:
    """Probability tables, smoothed so that a rare combination does no harm."""

    def __init__(self, dataset: Dataset, target: int, dag: Dag, strength: float) -> None:
        # The class is the last parent to be given up.
        parents = tuple(tuple(sorted(own, key=lambda at: at != target)) for own in dag)
        tables = (backed_off(dataset, [*own, at], strength) for at, own in enumerate(parents))
        self._model, self._target = Model(dataset.variables, parents, tuple(tables)), target

    def posteriors(self, rows: Dataset) -> Floats:
        return posteriors(self._model, rows.codes, self._target).values

    def model(self) -> Model:
        return self._model


def backed_off(dataset: Dataset, family: Sequence[int], strength: float) -> ProbabilityTable:
    """The table of the family's last member, whose prior is its table without the last parent.

    That prior is worth `strength` rows, and is estimated in the same way. With one parent or none,
    the prior is worth a single row.
    """
    shape = dataset.arities[list(family)].tolist()
    cells = cell_numbers([dataset.codes[at] for at in family], shape, dataset.n_rows)
    counts = np.bincount(cells.astype(np.intp), dataset.weights, math.prod(shape)).reshape(shape)
    levels = [counts.astype(np.float64)]
    while levels[-1].ndim > 1:
        levels.append(levels[-1].sum(axis=-2))
    table = ProbabilityTable.from_counts(levels.pop(), 1 / shape[-1])
    for level in reversed(levels):
        worth = 1.0 if level.ndim == 2 else strength
        table = ProbabilityTable.from_counts(level, worth * table.probabilities[..., None, :])
    return table


def with_components(variables: tuple[Variable, ...], n_states: int) -> tuple[Variable, ...]:
    """With a last, latent variable, whose name no column has."""
    name = "(component)"
    while any(str(variable.name) == name for variable in variables):
        name += "_"
    return *variables, Variable(name, tuple(range(n_states)), kind="integer")


def as_model(
    variables: tuple[Variable, ...],
    parents: Mapping[int, Parents],
    conditionals: Mapping[int, Conditional],
) -> Model:
    every = range(len(variables))
    return Model(variables, tuple(parents[x] for x in every), tuple(conditionals[x] for x in every))
