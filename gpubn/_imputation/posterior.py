"""What a network says of the missing values in `values[variable, row]`, where they are NaN."""

from dataclasses import replace

import numpy as np

from gpubn._arrays import Floats
from gpubn._network.inference import rows
from gpubn._network.model import Model
from gpubn._table.variable import MISSING_STATE


def posteriors(model: Model, values: Floats, target: int) -> Floats:
    """[row, state], or a column of means, for the rows that lack the target; NaN if impossible."""
    return rows.posteriors(model, values[:, np.isnan(values[target])], target).values


def drawn(model: Model, values: Floats, rng: np.random.Generator) -> Floats:
    """The rows with all their missing values drawn together. An impossible row keeps them."""
    return rows.completed(model, values, rng)


def without_missing_states(model: Model) -> Model:
    """Each family given that its child is not in the state `(missing)`, which is no answer."""
    pairs = zip(model.variables, model.conditionals, strict=True)
    conditionals = (
        own.without_last_state() if x.arity > 1 and x.states[-1] == MISSING_STATE else own
        for x, own in pairs
    )
    return replace(model, conditionals=tuple(conditionals))
