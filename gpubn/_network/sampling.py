"""Forward sampling of whole blocks of rows, in NumPy alone."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Codes
from gpubn._network.conditionals.base import Sampler
from gpubn._network.model import Model
from gpubn._table.dataset import MISSING_CODE

BLOCK_ROWS = 1 << 16  # A block's working arrays stay in the cache.


class Draw(NamedTuple):
    """One step of sampling: a variable, and the earlier ones on which its draw depends."""

    variable: int
    given: Sequence[int]
    sampler: Sampler


def forward_draws(model: Model, positions: Iterable[int], n_rows: int) -> list[Draw]:
    return [Draw(at, model.parents[at], model.conditionals[at].sampler(n_rows)) for at in positions]


def fill(codes: Codes, draws: Sequence[Draw], rng: np.random.Generator) -> None:
    for start in range(0, codes.shape[1], BLOCK_ROWS):
        block = codes[:, start : start + BLOCK_ROWS]
        for variable, given, sampler in draws:
            sampler.draw([block[at] for at in given], block[variable], rng)


def forward_codes(model: Model, n: int, rng: np.random.Generator) -> Codes:
    """`n` independent rows from the network, with the shape (variables, rows)."""
    codes = np.empty((len(model.variables), n), dtype=np.uint8)
    fill(codes, forward_draws(model, model.order, n), rng)
    return codes


def fill_gaps(model: Model, codes: Codes, rng: np.random.Generator) -> Codes:
    """Draw each missing value given its parents, in place.

    That is its posterior if none of its descendants is observed.
    """
    for variable, given, sampler in forward_draws(model, model.order, 0):
        rows = np.flatnonzero(codes[variable] == MISSING_CODE)
        drawn = np.empty(len(rows), dtype=codes.dtype)
        sampler.draw([codes[at, rows] for at in given], drawn, rng)
        codes[variable, rows] = drawn
    return codes
