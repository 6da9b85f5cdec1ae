"""What a network says of the missing values in `values[variable, row]`, where they are NaN."""

from dataclasses import replace

import numpy as np

from gpubn._arrays import Codes, Flags, Floats
from gpubn._network import rows
from gpubn._network.conditional import Conditional
from gpubn._network.mixed import rows as mixed_rows
from gpubn._network.model import Model
from gpubn._network.probability_table import ProbabilityTable
from gpubn._network.regressions import Logistic
from gpubn._table.dataset import MISSING_CODE
from gpubn._table.variable import MISSING_STATE

# Log-odds at which a state's chance rounds to 0.
_NEVER = -1e6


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
        _without_last_state(own) if x.arity > 1 and x.states[-1] == MISSING_STATE else own
        for x, own in pairs
    )
    return replace(model, conditionals=tuple(conditionals))


def _without_last_state(own: Conditional) -> Conditional:
    if isinstance(own, Logistic):
        coefficients = own.coefficients.copy()
        coefficients[-1], coefficients[-1, 0] = 0, _NEVER
        return replace(own, coefficients=coefficients)
    assert isinstance(own, ProbabilityTable)
    table = own.probabilities.copy()
    table[~table[..., :-1].any(axis=-1)] = 1  # These parents never came with a value.
    table[..., -1] = 0
    return ProbabilityTable(table / table.sum(axis=-1, keepdims=True))


def _has_only_tables(model: Model) -> bool:
    return all(isinstance(own, ProbabilityTable) for own in model.conditionals)


def _codes(values: Floats) -> Codes:
    return np.nan_to_num(values, nan=MISSING_CODE).astype(np.uint8, order="C")
