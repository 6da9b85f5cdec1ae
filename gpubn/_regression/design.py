"""The design matrix: how variables become the columns of a regression.

A number is one standardised column, and a discrete variable has an indicator for each state. A
regression leaves out the indicator of each first state, and has its intercept first. Scores and the
textbook tests take their columns from here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers, Positions
from gpubn._memory import require_memory
from gpubn._regression.batches import batches
from gpubn._regression.splines import MAX_BENDS, Knots, Splines, n_bends

# No residual variance counts as less than this share of its column's variance. A parent that the
# other parents explain as well as that is collinear with them, and adds nothing.
VARIANCE_FLOOR = 1e-10
# The range of the floor within one combination of discrete parents; see `Design.group_floors`.
_GROUP_FLOORS = VARIANCE_FLOOR, 1e-3
_MAX_CELLS_TO_KEEP, _CELLS_A_BEND = 1 << 24, 20

SumProducts: TypeAlias = Callable[["Design", Codes, Floats, Floats | None], Floats]


class Moments(NamedTuple):
    # The weight of the rows.
    total: float
    means: Floats
    # Divided by `total`, as maximum likelihood has it.
    covariance: Floats

    @classmethod
    def of(cls, products: Floats, total: float) -> Moments:
        """From what `sum_products` gives, which is overwritten."""
        products /= total or 1.0
        products[:, -1] = 0.0
        means = products[-1].copy()
        products[-1] = 0.0
        products -= means[:, None] * means
        return cls(total, means, products)


class Design:
    """The continuous variables' columns come first, then the indicators, then a column of zeros.

    That last one pads batches. In a design with curves, the bends of each continuous variable stand
    before it. A set of terms says what a regression holds: x is variable x, and n + x is its bends.

    The design of a long table holds its sample, and `on` gives it each part of the rows in turn.
    """

    def __init__(
        self,
        codes: Codes,
        arities: Positions,
        numbers: Floats,
        *,
        weights: Floats | None = None,
        knots: Sequence[Knots] = (),
        products: SumProducts | None = None,
    ) -> None:
        """A continuous variable has the arity 0, and a row of `numbers`. No value is missing.

        `weights` only bear on how the numbers are standardised. `knots` are for each row of them.
        `products` does what `sum_products` does, but elsewhere.
        """
        self.codes, self.arities, self.numbers = codes, arities, numbers
        self.products = products
        self.n, self.n_rows = codes.shape
        self.is_continuous = arities == 0
        self.n_continuous = len(numbers)
        self.splines = Splines(knots) if any(knots) else None
        # The numbers whose bends `columns` makes.
        self._curved: slice | Integers = slice(None)
        self.first_bend = self.n_continuous + int(arities.sum())
        self.padding = self.first_bend + (MAX_BENDS * len(knots) if self.splines else 0)
        self.n_columns = self.padding + 1
        # Each variable's first column, and how many it adds to a regression.
        self.starts = self.n_continuous + np.cumsum(arities) - arities
        self.starts[self.is_continuous] = np.arange(self.n_continuous)
        self.widths = np.where(self.is_continuous, 1, arities - 1)
        self.n_bends = np.zeros(self.n, dtype=np.int32)
        if self.splines:
            self.n_bends[self.is_continuous] = [n_bends(own) for own in knots]
        # The same for each term, and then for the padding of a batch.
        self.term_widths = np.concatenate([self.widths, self.n_bends, [0]])
        bends = self.first_bend + MAX_BENDS * self.starts
        self._term_starts = np.concatenate([self.starts + ~self.is_continuous, bends, [0]])
        self.centres, self.scales = centres_and_sds(numbers, weights)

    def on(self, codes: Codes, numbers: Floats) -> Design:
        """The same columns, of other rows."""
        other = copy(self)
        for name in vars(self).keys() & vars(Design).keys():  # The cached properties.
            delattr(other, name)
        other.codes, other.numbers, other.n_rows = codes, numbers, codes.shape[1]
        return other

    def without_rows(self) -> Design:
        return self.on(self.codes[:, :0].copy(), self.numbers[:, :0].copy())

    def with_bends_of(self, curved: Integers) -> tuple[Design, Integers]:
        """A design for sums of products with these numbers' bends only, and its columns here."""
        other = self.without_rows()
        bends = (self.first_bend + MAX_BENDS * curved[:, None] + np.arange(MAX_BENDS)).ravel()
        knots = [self.splines.knots[x] for x in curved.tolist()] if self.splines else []
        other.splines, other._curved = Splines(knots) if knots else None, curved
        other.padding = self.first_bend + len(bends)
        other.n_columns = other.padding + 1
        return other, np.concatenate([np.arange(self.first_bend), bends, [self.padding]])

    def columns_of(self, sets: Positions) -> Positions:
        """For each set of terms, the columns that it adds to a regression, in turn, padded."""
        widths = self.term_widths[sets]
        totals, widths = widths.sum(axis=1), widths.ravel()
        shifts = self._term_starts[sets].ravel() - (np.cumsum(widths) - widths)
        columns = np.full((len(sets), totals.max(initial=0)), self.padding, dtype=np.int32)
        is_used = np.arange(columns.shape[1]) < totals[:, None]
        columns[is_used] = shifts.repeat(widths) + np.arange(totals.sum())
        return columns

    def take(self, columns: Positions | Integers) -> Floats:
        """These lines of `matrix`. No others are made, and those of a large one are not kept."""
        if "matrix" in vars(self):
            return self.matrix[columns]
        if self.n_columns * self.n_rows > _MAX_CELLS_TO_KEEP:
            lines = np.empty((columns.size, self.n_rows))
            self._fill(lines, columns.ravel().tolist())
            return lines.reshape(*columns.shape, self.n_rows)
        kept, is_made = self._kept
        if not is_made[columns].all():
            new = np.unique(columns[~is_made[columns]]).tolist()
            self._fill([kept[x] for x in new], new)
            is_made[new] = True
        return kept[columns]

    @cached_property
    def _kept(self) -> tuple[Floats, Flags]:
        return np.empty((self.n_columns, self.n_rows)), np.zeros(self.n_columns, np.bool_)

    def _fill(self, lines: Iterable[Floats], columns: list[int]) -> None:
        last, bends = -1, np.zeros(0)
        for line, column in zip(lines, columns, strict=True):
            if column < self.n_continuous:
                np.subtract(self.numbers[column], self.centres[column], out=line)
                line /= self.scales[column]
            elif column < self.first_bend:
                variable = np.flatnonzero((self.starts <= column) & ~self.is_continuous)[-1]
                line[:] = self.codes[variable] == int(column - self.starts[variable])
            elif self.splines and column < self.padding:
                at, bend = divmod(column - self.first_bend, MAX_BENDS)
                if at != last:
                    last, own = at, slice(at, at + 1)
                    (bends,) = self.splines.bends(self.numbers[own], own)
                line[:] = bends[bend]
            else:
                line[:] = 0.0

    @cached_property
    def by_width(self) -> list[tuple[Positions, Positions]]:
        """The variables that add equally many columns, and those columns, a row for each."""
        widths = [width for width in np.unique(self.widths).tolist() if width]
        groups = [np.flatnonzero(self.widths == width).astype(np.int32) for width in widths]
        return [(variables, self.columns_of(variables[:, None])) for variables in groups]

    @cached_property
    def matrix(self) -> Floats:
        """[column, row]."""
        self._require_memory(self.n_columns)
        return self.columns(self.codes, self.numbers)

    @cached_property
    def by_row(self) -> Floats:
        """`matrix` without bends as [row, column], from which rows are gathered much faster."""
        self._require_memory(self.first_bend)
        straight, _ = self.with_bends_of(np.zeros(0, np.int64))
        return np.ascontiguousarray(straight.columns(self.codes, self.numbers)[:-1].T)

    def _require_memory(self, n_columns: int) -> None:
        require_memory(
            32.0 * n_columns * self.n_rows,
            f"A regression on {n_columns:,} columns of {self.n_rows:,} rows",
            "Use fewer rows, or leave out the columns with the most states.",
        )

    @cached_property
    def squares(self) -> Floats:
        """The continuous columns of `matrix`, squared. An indicator is its own square."""
        return self.matrix[: self.n_continuous] ** 2

    @cached_property
    def group_floors(self) -> Floats:
        """For each continuous column, the least variance within a combination of discrete parents.

        A few rounded values are often equal by chance. Rounding to steps of h hides a variance of
        h²/12, so no group is credited with less.
        """
        floors = np.zeros(self.n_continuous)
        for at, (values, scale) in enumerate(zip(self.numbers, self.scales, strict=True)):
            steps = np.diff(np.unique(values) / scale)
            floors[at] = steps.min() ** 2 / 12 if len(steps) else 0.0
        return np.clip(floors, *_GROUP_FLOORS)

    def columns(self, codes: Codes, numbers: Floats) -> Floats:
        """[column, row], for any rows of the same variables."""
        block = np.empty((self.n_columns, n_rows := codes.shape[1]))
        standard, block[-1] = block[: self.n_continuous], 0.0
        np.subtract(numbers, self.centres[:, None], out=standard)
        standard /= self.scales[:, None]
        for variable in np.flatnonzero(~self.is_continuous).tolist():
            start, arity = int(self.starts[variable]), int(self.arities[variable])
            states = np.arange(arity, dtype=np.uint8)[:, None]
            block[start : start + arity] = codes[variable] == states
        if self.splines:
            numbers = numbers[self._curved]
            bends = block[self.first_bend : -1].reshape(len(numbers), MAX_BENDS, n_rows)
            for part in batches(len(numbers), _CELLS_A_BEND * n_rows):
                bends[part] = self.splines.bends(numbers[part], part)
        return block


def sum_products(design: Design, codes: Codes, numbers: Floats, weights: Floats | None) -> Floats:
    """[column, column]: weighted sums over these rows, with ones in the column of zeros.

    They add up across blocks of rows.
    """
    size, rows = design.n_columns, None if weights is None else np.flatnonzero(weights)
    products = np.zeros((size, size))
    for part in batches(codes.shape[1] if rows is None else len(rows), size, at_least=2048):
        chosen = part if rows is None else rows[part]
        block = design.columns(codes[:, chosen], numbers[:, chosen])
        block[-1] = 1.0
        if weights is not None:
            block *= np.sqrt(weights[chosen])
        products += block @ block.T
    return products


def centres_and_sds(numbers: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Means and standard deviations. A constant column has its value, exactly, and the sd 1."""
    centres, scales = numbers[:, 0].copy(), np.ones(len(numbers))
    total = numbers.shape[1] if weights is None else weights.sum()
    for at, values in enumerate(numbers):
        if (span := values.max() - values.min()) > 0:
            shares = (values - values[0]) / span  # So that no square overflows or vanishes.
            mean = (shares.sum() if weights is None else shares @ weights) / total
            shares -= mean
            centres[at] += mean * span
            squares = shares @ (shares if weights is None else shares * weights)
            scales[at] = np.sqrt(squares / total) * span or 1.0
    return centres, scales
