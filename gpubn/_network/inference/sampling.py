"""Forward sampling of whole blocks of rows, in NumPy alone."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpubn._network.conditionals.base import Sampler, Values
from gpubn._network.evidence import Evidence
from gpubn._network.inference.row_random import for_rows
from gpubn._network.inference.values import is_missing, members, rows_where
from gpubn._network.model import Lines, Model

BLOCK_ROWS = 1 << 16  # A block's working arrays stay in the cache.


class Draw(NamedTuple):
    """One step of sampling: a variable, and the earlier ones on which its draw depends."""

    variable: int
    given: Sequence[int]
    sampler: Sampler


def empty_lines(model: Model, n_rows: int) -> Lines:
    if not model.continuous:
        return np.zeros((len(model.variables), n_rows), dtype=np.uint8)
    return [np.zeros(n_rows, dtype) for dtype in model.dtypes]


def known_lines(model: Model, evidence: Evidence, n_rows: int) -> Lines:
    """Rows that hold what is known for certain."""
    lines = empty_lines(model, n_rows)
    for at, value in {**model.fixed_numbers, **evidence.observed, **evidence.numbers}.items():
        lines[at][:] = value
    if between := evidence.between:
        return [np.full(n_rows, between[at]) if at in between else x for at, x in enumerate(lines)]
    return lines


def forward_draws(model: Model, positions: Iterable[int], n_rows: int) -> list[Draw]:
    return [Draw(at, model.parents[at], model.conditionals[at].sampler(n_rows)) for at in positions]


def fill(lines: Lines, draws: Sequence[Draw], rng: np.random.Generator) -> None:
    for start in range(0, len(lines[0]), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        for variable, given, sampler in draws:
            sampler.draw([lines[at][block] for at in given], lines[variable][block], rng)


def forward_sample(model: Model, n: int, rng: np.random.Generator) -> Values:
    """`n` independent rows from the network, as codes unless it has continuous variables."""
    lines = empty_lines(model, n)
    fill(lines, forward_draws(model, model.order, n), rng)
    return np.asarray(lines)


def draw_missing(model: Model, values: Values, rng: np.random.Generator) -> Values:
    """Draw each missing value given its parents, in place.

    That is its posterior if none of its descendants is observed.
    """
    for variable, given, sampler in forward_draws(model, model.order, 0):
        lacking = is_missing(values[variable])
        if n_rows := int(np.count_nonzero(lacking)):
            rows = rows_where(lacking)
            drawn = np.empty(n_rows, model.dtypes[variable])
            sampler.draw(
                members(model, given, values, rows), drawn, for_rows(rng, rows, 1, variable)
            )
            values[variable, rows] = drawn
    return values
