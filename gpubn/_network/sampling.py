"""Forward sampling of whole blocks of rows, in NumPy alone."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Codes, Floats
from gpubn._network.model import Model
from gpubn._table.encoded import GAP

BLOCK_ROWS = 1 << 16  # A block's working arrays stay in the cache.
_SLOTS = 256


def cell_numbers(
    codes: Codes, members: Sequence[int], shape: Sequence[int]
) -> NDArray[np.unsignedinteger]:
    """Where each row falls in a flattened table whose leading axes are `members`.

    The type is the narrowest that holds every cell of `shape`, since narrow sums are quickest.
    """
    cells = np.zeros(codes.shape[1], dtype=np.min_scalar_type(math.prod(shape)))
    for member, arity in zip(members, shape, strict=False):
        cells *= arity
        cells += codes[member]
    return cells


def log_cells(model: Model, child: int, codes: Codes) -> Floats:
    """ln P(child's cell | its parents' cells) in each row; none of these may be a gap."""
    table = model.log_tables[child]
    return table.take(cell_numbers(codes, model.families[child], table.shape))


class Drawer:
    """Draws one variable given its parents, by inverting the cumulative distribution.

    The unit interval is cut into 256 slots. Most slots lie within one state, so one random byte
    and one look-up settle the row. The few others draw the rest of their digits and search.
    """

    def __init__(self, child: int, parents: Sequence[int], table: Floats, n_rows: int) -> None:
        self.child, self._parents = child, parents
        self._shape, self._arity = table.shape[:-1], table.shape[-1]
        bounds = np.cumsum(table.reshape(-1, self._arity), axis=1)
        # Dividing makes the last possible state end at exactly 1, so none after it is drawn.
        self._bounds = (bounds / bounds[:, -1:]).ravel()
        self._slots = None
        if 4 * _SLOTS * len(bounds) <= n_rows:
            combination, slot = np.divmod(np.arange(len(bounds) * _SLOTS), _SLOTS)
            first = self._search(combination, slot / _SLOTS)
            last = self._search(combination, np.nextafter((slot + 1) / _SLOTS, 0))
            self._slots = np.where(first == last, first, GAP).astype(np.uint8)

    def draw(self, codes: Codes, rng: np.random.Generator) -> None:
        """Fill the child's line of `codes`, whose parents' lines are filled already."""
        drawn = codes[self.child]
        if self._slots is None:
            combinations = cell_numbers(codes, self._parents, self._shape).astype(np.intp)
            drawn[:] = self._search(combinations, rng.random(len(drawn)))
            return
        cells = cell_numbers(codes, self._parents, (*self._shape, _SLOTS))
        cells *= _SLOTS
        cells += rng.bit_generator.random_raw(len(drawn) // 8 + 1).view(np.uint8)[: len(drawn)]
        self._slots.take(cells, out=drawn, mode="clip")
        unsettled = np.flatnonzero(drawn == GAP)
        combinations, slot = np.divmod(cells[unsettled].astype(np.intp), _SLOTS)
        # 45 more bits fill a float64 exactly, so no point is rounded up into the next slot.
        points = (slot + rng.integers(1 << 45, size=len(slot)) / (1 << 45)) / _SLOTS
        drawn[unsettled] = self._search(combinations, points)

    def draw_gaps(self, codes: Codes, rng: np.random.Generator) -> None:
        """Fill only the gaps in the child's line."""
        gaps = np.flatnonzero(codes[self.child] == GAP)
        combinations = cell_numbers(codes, self._parents, self._shape)[gaps].astype(np.intp)
        codes[self.child, gaps] = self._search(combinations, rng.random(len(gaps)))

    def _search(self, combinations: NDArray[np.intp], points: Floats) -> NDArray[np.intp]:
        """For each point, the first state whose upper bound lies above it."""
        start = combinations * self._arity
        found, span = start.copy(), self._arity
        while span > 1:
            half = span // 2
            found += half * (self._bounds[found + (half - 1)] <= points)
            span -= half
        return np.asarray(found - start)


def drawers(model: Model, positions: Sequence[int], n_rows: int) -> list[Drawer]:
    return [Drawer(at, model.parents[at], model.tables[at], n_rows) for at in positions]


def fill(codes: Codes, steps: Sequence[Drawer], rng: np.random.Generator) -> None:
    for start in range(0, codes.shape[1], BLOCK_ROWS):
        block = codes[:, start : start + BLOCK_ROWS]
        for step in steps:
            step.draw(block, rng)


def forward_codes(model: Model, n: int, rng: np.random.Generator) -> Codes:
    """`n` independent rows from the network, with the shape (variables, rows)."""
    codes = np.empty((len(model.variables), n), dtype=np.uint8)
    fill(codes, drawers(model, model.order, n), rng)
    return codes


def fill_gaps(model: Model, codes: Codes, rng: np.random.Generator) -> Codes:
    """Draw each gap given its parents, in place. That is its posterior if nothing below is seen."""
    for step in drawers(model, model.order, 0):
        step.draw_gaps(codes, rng)
    return codes
