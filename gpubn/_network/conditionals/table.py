"""The conditional probability table: a discrete variable with discrete parents."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpubn._arrays import Codes, Floats
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._network.conditionals.base import Conditional, FamilyData, FitOptions
from gpubn._network.conditionals.terms import Term, nearest_state
from gpubn._network.labels import table_frame
from gpubn._table import Variable

if TYPE_CHECKING:
    import pandas as pd

    from gpubn.scores import Score

_SLOTS = 256
_UNSETTLED = 255  # No state has this code.
_EVERY_STATE = slice(None)
# Three thirds written as 0.33 pass; a row that is short by more than rounding explains does not.
_ROUNDING = 0.0101
# One minus a sum of rounded numbers, which is how some tools fill a row, can fall below zero.
_BELOW_ZERO = 5e-4
# A row this close to 1 is left alone, so that saving and loading changes no digit.
_FLOAT_NOISE = 1e-12


@dataclass(frozen=True, eq=False)
class ProbabilityTable(Conditional):
    # One axis for each parent, then the variable's own; sums to 1 over the last.
    probabilities: Floats
    support: Floats | None = None

    is_table = True

    @property
    def form(self) -> str:
        return "table"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.probabilities.shape

    @cached_property
    def has_zeros(self) -> bool:
        return not self.probabilities.all()

    @classmethod
    def fit(cls, form: str, data: FamilyData, options: FitOptions) -> Self:
        counts = data.counts()
        return cls.from_counts(counts, pseudo_count(options.prior, counts.size))

    @classmethod
    def from_counts(cls, counts: Floats, pseudo_counts: Floats | float) -> Self:
        """The posterior mean under a Dirichlet prior. A row with no weight at all is uniform."""
        padded = counts + pseudo_counts
        totals = padded.sum(axis=-1, keepdims=True)
        uniform = np.full(padded.shape, 1 / padded.shape[-1])
        probabilities = np.divide(padded, totals, out=uniform, where=totals > 0)
        return cls(probabilities, np.asarray(counts.sum(axis=-1)))

    @classmethod
    def checked(
        cls, family: Sequence[Variable], table: ArrayLike, support: ArrayLike | None = None
    ) -> Self:
        """A table from outside. Rows that rounding left a little off 1 are renormalised."""
        probabilities = _checked_table(family, table)
        return cls(probabilities, checked_support(family, support))

    @classmethod
    def from_json(cls, form: str, family: Sequence[Variable], entry: Mapping[str, Any]) -> Self:
        return cls.checked(family, entry.get("table", []), entry.get("rows"))

    def to_json(self) -> dict[str, Any]:
        rows = None if self.support is None else self.support.tolist()
        return {"table": self.probabilities.tolist(), "rows": rows}

    def frame(self, family: Sequence[Variable]) -> pd.DataFrame:
        return table_frame(family, self.probabilities, self.support)

    def log_prior(self, prior: Score) -> float:
        added = pseudo_count(prior, self._logs.size)
        return added * float(self._logs.sum()) if added else 0.0

    def log_density(self, family: Sequence[Codes]) -> Floats:
        return self._logs.take(cell_numbers(family, self._logs.shape, len(family[-1])))

    def log_factor(self, observed: Sequence[float | None]) -> Floats:
        return self._logs[*self._picks(observed), ...]

    def factor(self, observed: Sequence[float | None]) -> Floats:
        return self.probabilities[*self._picks(observed), ...]

    def sampler(self, n_rows: int) -> TableSampler:
        return TableSampler(self.probabilities, n_rows)

    def with_parent(self, term: Term) -> ProbabilityTable | None:
        """Each row is repeated for the new parent's states."""
        if not (arity := term.arity):
            return None
        require_memory(32 * arity * self.probabilities.size, "The table", "Remove a parent.")
        probabilities = self.probabilities[..., np.newaxis, :].repeat(arity, axis=-2)
        return ProbabilityTable(probabilities, shared_support(self.support, arity))

    def given(self, place: int, value: float) -> ProbabilityTable:
        support = None if self.support is None else np.asarray(self.support.take(int(value), place))
        return ProbabilityTable(np.asarray(self.probabilities.take(int(value), place)), support)

    def without_last_state(self) -> ProbabilityTable:
        table = self.probabilities.copy()
        table[~table[..., :-1].any(axis=-1)] = 1  # These parents never came with another state.
        table[..., -1] = 0
        return ProbabilityTable(table / table.sum(axis=-1, keepdims=True))

    def copy_of_parent(self) -> ProbabilityTable:
        support = None if self.support is None else self.probabilities * self.support
        return ProbabilityTable(np.eye(len(self.probabilities)), support)

    def _picks(self, observed: Sequence[float | None]) -> list[int | slice]:
        pairs = zip(observed, self.probabilities.shape, strict=True)
        return [
            _EVERY_STATE if x is None else nearest_state(x, arity) if isinstance(x, float) else x
            for x, arity in pairs
        ]

    @cached_property
    def _logs(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.probabilities)


def pseudo_count(prior: Score, n_cells: int) -> float:
    """What a score's Dirichlet prior adds to each cell of a table."""
    weight, is_shared = prior._dirichlet()
    return weight / n_cells if is_shared else weight


def shared_support(support: Floats | None, arity: int) -> Floats | None:
    """With a further parent, whose states share the rows equally."""
    if support is None or not arity:
        return None
    return np.asarray(support[..., np.newaxis].repeat(arity, axis=-1) / arity)


def cell_numbers(
    columns: Sequence[Codes], shape: Sequence[int], n_rows: int
) -> NDArray[np.unsignedinteger]:
    """Where each row falls in a flattened table whose leading axes are the `columns`.

    The type is the narrowest that holds every cell of `shape`, since narrow sums are quickest.
    """
    cells = np.zeros(n_rows, dtype=np.min_scalar_type(math.prod(shape)))
    for codes, arity in zip(columns, shape, strict=False):
        cells *= arity
        cells += nearest_state(codes, arity)
    return cells


def cell_counts(columns: Sequence[Codes], shape: Sequence[int], weights: Floats) -> Floats:
    cells = cell_numbers(columns, shape, len(weights)).astype(np.intp)
    return np.bincount(cells, weights, math.prod(shape)).reshape(shape).astype(np.float64)


class TableSampler:
    """Draws one variable given its parents, by inverting the cumulative distribution.

    The unit interval is cut into 256 slots. Most slots lie within one state, so one random byte
    and one look-up settle the row. The few others draw the rest of their digits and search.
    The table's rows need not sum to 1.
    """

    def __init__(self, table: Floats, n_rows: int) -> None:
        self._shape, self._arity = table.shape[:-1], table.shape[-1]
        bounds = np.cumsum(table.reshape(-1, self._arity), axis=1)
        bounds[bounds[:, -1] == 0] = 1  # An impossible combination: any state will do for it.
        # Dividing makes the last possible state end at exactly 1, so none after it is drawn.
        self._bounds = (bounds / bounds[:, -1:]).ravel()
        self._slots = None
        if 4 * _SLOTS * len(bounds) <= n_rows:
            combination, slot = np.divmod(np.arange(len(bounds) * _SLOTS), _SLOTS)
            first = self._search(combination, slot / _SLOTS)
            last = self._search(combination, np.nextafter((slot + 1) / _SLOTS, 0))
            self._slots = np.where(first == last, first, _UNSETTLED).astype(np.uint8)

    def draw(self, parents: Sequence[Codes], out: Codes, rng: np.random.Generator) -> None:
        if self._slots is None:
            combinations = cell_numbers(parents, self._shape, len(out)).astype(np.intp)
            out[:] = self._search(combinations, rng.random(len(out)))
            return
        cells = cell_numbers(parents, (*self._shape, _SLOTS), len(out))
        cells *= _SLOTS
        cells += rng.bit_generator.random_raw(len(out) // 8 + 1).view(np.uint8)[: len(out)]
        self._slots.take(cells, out=out, mode="clip")
        unsettled = np.flatnonzero(out == _UNSETTLED)
        combinations, slot = np.divmod(cells[unsettled].astype(np.intp), _SLOTS)
        # 45 more bits fill a float64 exactly, so no point is rounded up into the next slot.
        points = (slot + rng.integers(1 << 45, size=len(slot)) / (1 << 45)) / _SLOTS
        out[unsettled] = self._search(combinations, points)

    def _search(self, combinations: NDArray[np.intp], points: Floats) -> NDArray[np.intp]:
        """For each point, the first state whose upper bound lies above it."""
        start = combinations * self._arity
        found, span = start.copy(), self._arity
        while span > 1:
            half = span // 2
            found += half * (self._bounds[found + (half - 1)] <= points)
            span -= half
        return np.asarray(found - start)


def _numbers(given: ArrayLike, axes: Sequence[Variable], what: str) -> Floats:
    shape = tuple(variable.arity for variable in axes)
    try:
        numbers = np.array(given, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise GpubnError(f"{what} must be an array of numbers with the shape {shape}.") from None
    if numbers.shape != shape:
        raise GpubnError(f"{what} must have the shape {shape}, not {numbers.shape}.")
    return numbers


def _checked_table(family: Sequence[Variable], given: ArrayLike) -> Floats:
    what = f"The table of {family[-1].name!r}"
    if any(member.continuous for member in family):
        raise GpubnError(f"{what} must be a regression, since its family has a continuous member.")
    table = _numbers(given, family, what)
    rows = table.reshape(-1, family[-1].arity)
    wrong = ~((rows >= -_BELOW_ZERO) & (rows <= 1 + _ROUNDING))
    if wrong.any():
        row, state = np.argwhere(wrong)[0]
        raise GpubnError(
            f"{what} holds {rows[row, state]:g} in {_describe_row(family, row)}. "
            "A probability lies between 0 and 1."
        )
    rows[rows < 0] = 0
    sums = rows.sum(axis=1)
    miss = np.abs(sums - 1)
    if (miss > _ROUNDING).any():
        row = np.argmax(miss > _ROUNDING)
        raise GpubnError(
            f"{what} sums to {sums[row]:g} in {_describe_row(family, row)}. "
            "Mend that row so that it sums to 1."
        )
    rows /= np.where(miss > _FLOAT_NOISE, sums, 1.0)[:, None]
    return table


def checked_support(family: Sequence[Variable], given: ArrayLike | None) -> Floats | None:
    if given is None:
        return None
    what = f"The row counts of {family[-1].name!r}"
    support = _numbers(given, family[:-1], what)
    if not (np.isfinite(support) & (support >= 0)).all():
        raise GpubnError(f"{what} must be finite, and 0 or more.")
    return support


def _describe_row(family: Sequence[Variable], row: np.intp) -> str:
    parents = family[:-1]
    if not parents:
        return "its only row"
    codes = np.unravel_index(row, [parent.arity for parent in parents])
    settings = (f"{a.name}={a.states[code]}" for a, code in zip(parents, codes, strict=True))
    return f"row {row + 1} ({', '.join(settings)})"
