"""What a network says of the missing values in `values[variable, row]`, where they are NaN."""

from dataclasses import replace

import numpy as np

from gpubn._arrays import Codes, Flags, Floats
from gpubn._network import rows
from gpubn._network.conditionals import ProbabilityTable
from gpubn._network.mixed import rows as mixed_rows
from gpubn._network.model import Model
from gpubn._table.dataset import MISSING_CODE
from gpubn._table.variable import MISSING_STATE


def posteriors(model: Model, values: Floats, target: int) -> Floats:
    """[row, state], or a column of means, for the rows that lack the target; NaN if impossible."""
    lacking = values[:, np.isnan(values[target])]
    if _has_only_tables(model):
        return rows.posteriors(model, _codes(lacking), target)
    return mixed_rows.posteriors(model, lacking, target)


def drawn(model: Model, values: Floats, rng: np.random.Generator) -> Floats:
    """The rows with all their missing values drawn together. An impossible row keeps them."""
    filled, gapped = values.copy(), np.flatnonzero(np.isnan(values).any(axis=0))
    if not len(gapped):
        return filled
    if not _has_only_tables(model):
        filled[:, gapped] = mixed_rows.completed(model, values[:, gapped], rng)
        return filled
    from gpubn._network.gaps import GappedRows  # Only tables need the compiled code.

    found = GappedRows(model, _codes(values[:, gapped]))
    codes = found.completed(rng)
    is_possible: Flags = found.totals > -np.inf
    filled[:, gapped[is_possible]] = codes[:, is_possible]
    return filled


def without_missing_states(model: Model) -> Model:
    """Each family given that its child is not in the state `(missing)`, which is no answer."""
    pairs = zip(model.variables, model.conditionals, strict=True)
    conditionals = (
        own.without_last_state() if x.arity > 1 and x.states[-1] == MISSING_STATE else own
        for x, own in pairs
    )
    return replace(model, conditionals=tuple(conditionals))


def _has_only_tables(model: Model) -> bool:
    return all(isinstance(own, ProbabilityTable) for own in model.conditionals)


def _codes(values: Floats) -> Codes:
    return np.nan_to_num(values, nan=MISSING_CODE).astype(np.uint8, order="C")
