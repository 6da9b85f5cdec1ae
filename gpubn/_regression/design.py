"""The design matrix: how variables become the columns of a regression.

A number is one standardised column, and a discrete variable has an indicator for each state. A
regression leaves out the indicator of each first state, and has its intercept first. Scores and the
textbook tests take their columns from here.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from gpubn._arrays import Codes, Floats, Integers, Positions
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


class Design:
    """The continuous variables' columns come first, then the indicators, then a column of zeros.

    That last one pads batches. In a design with curves, the bends of each continuous variable stand
    before it. A set of terms says what a regression holds: x is variable x, and n + x is its bends.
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
        self._sum_products = products or sum_products
        self.n, self.n_rows = codes.shape
        self.is_continuous = arities == 0
        self.n_continuous = len(numbers)
        self.splines = Splines(knots) if any(knots) else None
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

    def columns_of(self, sets: Positions) -> Positions:
        """For each set of terms, the columns that it adds to a regression, in turn, padded."""
        widths = self.term_widths[sets]
        totals, widths = widths.sum(axis=1), widths.ravel()
        shifts = self._term_starts[sets].ravel() - (np.cumsum(widths) - widths)
        columns = np.full((len(sets), totals.max(initial=0)), self.padding, dtype=np.int32)
        is_used = np.arange(columns.shape[1]) < totals[:, None]
        columns[is_used] = shifts.repeat(widths) + np.arange(totals.sum())
        return columns

    def lines(self, part: slice) -> Floats:
        """These of the continuous columns."""
        return (self.numbers[part] - self.centres[part, None]) / self.scales[part, None]

    def take(self, columns: Positions | Integers) -> Floats:
        """These lines of `matrix`. Of a large one, no others are made."""
        if "matrix" in self.__dict__ or self.n_columns * self.n_rows <= _MAX_CELLS_TO_KEEP:
            return self.matrix[columns]
        taken = np.zeros((*columns.shape, self.n_rows))
        for line, column in zip(
            taken.reshape(-1, self.n_rows), columns.ravel().tolist(), strict=True
        ):
            if column < self.n_continuous:
                line[:] = self.lines(slice(column, column + 1))
            elif column < self.first_bend:
                variable = np.flatnonzero((self.starts <= column) & ~self.is_continuous)[-1]
                line[:] = self.codes[variable] == column - self.starts[variable]
            elif self.splines and column < self.padding:
                at, bend = divmod(column - self.first_bend, MAX_BENDS)
                own = slice(at, at + 1)
                line[:] = self.splines.bends(self.numbers[own], own)[0, bend]
        return taken

    @cached_property
    def by_width(self) -> list[tuple[Positions, Positions]]:
        """The variables that add equally many columns, and those columns, a row for each."""
        widths = [width for width in np.unique(self.widths).tolist() if width]
        groups = [np.flatnonzero(self.widths == width).astype(np.int32) for width in widths]
        return [(variables, self.columns_of(variables[:, None])) for variables in groups]

    @cached_property
    def matrix(self) -> Floats:
        """[column, row]. Only logistic and conditional families need all of it at once."""
        require_memory(
            32.0 * self.n_columns * self.n_rows,
            f"A regression on {self.n_columns:,} columns of {self.n_rows:,} rows",
            "Use fewer rows, or leave out the columns with the most states.",
        )
        return self.columns(self.codes, self.numbers)

    @cached_property
    def by_row(self) -> Floats:
        """`matrix` without bends as [row, column], from which rows are gathered much faster."""
        return np.ascontiguousarray(self.matrix[: self.first_bend].T)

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

    def moments(self, weights: Floats | None) -> Moments:
        """The means and the covariance of every column."""
        total = float(self.n_rows if weights is None else weights.sum())
        products = self._sum_products(self, self.codes, self.numbers, weights)
        products /= total or 1.0
        products[:, -1] = 0.0
        means = products[-1].copy()
        products[-1] = 0.0
        products -= means[:, None] * means
        return Moments(total, means, products)

    def columns(self, codes: Codes, numbers: Floats) -> Floats:
        """[column, row], for any rows of the same variables."""
        block = np.zeros((self.n_columns, codes.shape[1]))
        standard = block[: self.n_continuous]
        np.subtract(numbers, self.centres[:, None], out=standard)
        standard /= self.scales[:, None]
        for variable in np.flatnonzero(~self.is_continuous).tolist():
            start, arity = int(self.starts[variable]), int(self.arities[variable])
            block[start : start + arity] = codes[variable] == np.arange(arity)[:, None]
        if self.splines:
            bends = block[self.first_bend : -1].reshape(len(numbers), MAX_BENDS, -1)
            for part in batches(len(numbers), _CELLS_A_BEND * numbers.shape[1]):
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
