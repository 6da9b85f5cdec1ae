"""Answers for every row of a table at once. Complete rows need only look-ups, and no Numba."""

import numpy as np

from gpubn._arrays import Codes, Floats, Integers
from gpubn._network.model import Model
from gpubn._network.propagation import log_sum
from gpubn._table.dataset import MISSING_CODE

# With more gaps than this, rows repeat and each is costly, so finding the repeats pays.
_SPARSE_SHARE = 0.3


def log_probabilities(model: Model, codes: Codes) -> Floats:
    """ln P(row), with its gaps summed out."""
    if codes.max(initial=0) != MISSING_CODE:
        return model.log_density(range(len(codes)), codes)
    from gpubn._network.gaps import GappedRows

    codes, places = _without_costly_repeats(codes)
    return GappedRows(model, codes).log_probabilities()[places]


def posteriors(model: Model, codes: Codes, target: int) -> Floats:
    """P(target | the rest of the row), a row each; NaN where the rest is impossible.

    The target's line of `codes` is overwritten.
    """
    codes[target] = 0
    if codes.max(initial=0) != MISSING_CODE:
        return _complete_posteriors(model, codes, target)
    from gpubn._network.gaps import GappedRows

    codes[target] = MISSING_CODE
    codes, places = _without_costly_repeats(codes)
    rows = GappedRows(model, codes, target=target)
    chances = rows.posteriors()
    chances[rows.totals == -np.inf] = np.nan
    return chances[places]


def distinct_rows(codes: Codes) -> tuple[Integers, Integers]:
    """One row of each kind, in an order that ignores the table's own; and each row's kind."""
    rows = np.ascontiguousarray(codes.T).view(f"V{len(codes)}").ravel()
    _, firsts, kinds = np.unique(rows, return_index=True, return_inverse=True)
    return firsts, kinds


def _without_costly_repeats(codes: Codes) -> tuple[Codes, Integers | slice]:
    if np.count_nonzero(codes == MISSING_CODE) < _SPARSE_SHARE * codes.size:
        return codes, slice(None)
    firsts, kinds = distinct_rows(codes)
    return codes[:, firsts], kinds


def _complete_posteriors(model: Model, codes: Codes, target: int) -> Floats:
    near = [child for child, family in enumerate(model.families) if target in family]
    # The other tables only scale the answer, unless one of them rules the row out.
    vetoes = [child for child, zeros in enumerate(model.has_zeros) if zeros and child not in near]
    logs = np.tile(model.log_density(vetoes, codes), (model.arities[target], 1))
    for state, line in enumerate(logs):
        codes[target] = state
        line += model.log_density(near, codes)
    with np.errstate(invalid="ignore"):
        return np.exp(logs - log_sum(logs)).T
