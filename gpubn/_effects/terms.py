"""The terms from which an effect's regressions are made: lines, curves, steps and products."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from functools import cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._memory import require_memory
from gpubn._regression.arrays import batches
from gpubn._regression.design import centres_and_sds
from gpubn._regression.splines import bends, knots_of
from gpubn._table import FEW_VALUES, MAX_STATES, Scale, Tally

# A product stops growing where a factor is so many standard deviations out.
MAX_FACTOR = 4.0
# Scales and knots are chosen on so many rows.
ROWS_FOR_SHAPES = 50_000


class Kind(Enum):
    # A number on its scale, a point mass, or an indicator for each state.
    MAIN = auto()
    # What a number adds to its line: a spline's bends, its raw value, or its few values' shifts.
    CURVE = auto()
    # A shift for each of a number's many values, in case they are codes.
    CODES = auto()
    # A jump at a threshold, which is too sharp for a spline.
    STEP = auto()


class Block(NamedTuple):
    """Some columns that one variable gives a regression. Each has the mean 0."""

    variable: int
    kind: Kind
    width: int
    # [line, row], from the variable's values.
    lines: Callable[[Floats], Floats]
    # If the lines are indicators: the largest value of each level.
    levels: Floats | None = None


# A product of lines, each given by its block and its place in it. The intercept has no factors.
Column: TypeAlias = tuple[tuple[int, int], ...]
# Columns that enter a regression together, and are shrunk alike.
Term: TypeAlias = tuple[Column, ...]
INTERCEPT: Term = ((),)
TREATMENT = 0


class Basis:
    """The blocks of a study's variables. A variable without a scale has states, and not numbers."""

    def __init__(self, values: Floats, scales: Sequence[Scale | None], weights: Floats) -> None:
        self.scales, self.blocks = scales, list[Block]()
        for at, (line, scale) in enumerate(zip(values, scales, strict=True)):
            tally = Tally.of(line, None if (weights == 1).all() else weights)
            if len(tally.numbers) < 2:
                continue
            if scale is None or len(tally.numbers) == 2:
                self.blocks.append(_indicators(at, Kind.MAIN, tally))
            else:
                self.blocks += _of_numbers(at, tally, scale)

    def term(self, block: int) -> Term:
        return tuple(((block, line),) for line in range(self.blocks[block].width))

    def step(self, variable: int, threshold: float, share: float) -> Term:
        """A new block: whether the variable is above a threshold, as this share of the rows is."""
        tally = Tally(np.array([threshold, np.inf]), np.array([1 - share, share]))
        self.blocks.append(_indicators(variable, Kind.STEP, tally))
        return self.term(len(self.blocks) - 1)

    def variables(self, column: Column) -> list[int]:
        return [self.blocks[block].variable for block, _ in column]

    def involving(self, variable: int, columns: Sequence[Column]) -> list[int]:
        return [at for at, column in enumerate(columns) if variable in self.variables(column)]

    def matrix(self, values: Sequence[Floats] | Floats, columns: Sequence[Column]) -> Floats:
        """[column, row], from `values[variable][row]`."""
        n_rows = len(values[TREATMENT])
        require_memory(
            20.0 * len(columns) * n_rows,
            f"A regression on {len(columns):,} columns of {n_rows:,} rows",
            "Use fewer rows, or leave out the columns with the most states.",
        )
        matrix = np.ones((len(columns), n_rows))
        for rows in batches(np, n_rows, len(columns), at_least=16_384):
            lines = cache(partial(self._lines, values, rows))
            for product, column in zip(matrix[:, rows], columns, strict=True):
                for block, line in column:
                    is_held = len(column) > 1 and self.blocks[block].variable != TREATMENT
                    factor = lines(block)[line]
                    product *= factor.clip(-MAX_FACTOR, MAX_FACTOR) if is_held else factor
        return matrix

    def _lines(self, values: Sequence[Floats] | Floats, rows: slice, block: int) -> Floats:
        return self.blocks[block].lines(values[self.blocks[block].variable][rows])


def level_of(levels: Floats, values: Floats) -> Integers:
    return np.searchsorted(levels[:-1], values)


def _indicators(variable: int, kind: Kind, tally: Tally) -> Block:
    """Shrinkage treats all levels alike, so only a pair or the treatment needs a reference."""
    levels, shares = tally.numbers, tally.counts / tally.total
    places = np.arange(len(levels) == 2 or variable == TREATMENT, len(levels))[:, None]
    size = 2.0 if len(levels) == 2 else 1.0

    def lines(values: Floats) -> Floats:
        return np.asarray(size * ((level_of(levels, values) == places) - shares[places]))

    return Block(variable, kind, len(places), lines, levels if len(places) == len(levels) else None)


def _of_numbers(variable: int, tally: Tally, scale: Scale) -> Iterator[Block]:
    whole, step = tally, -(-len(tally.numbers) // ROWS_FOR_SHAPES)
    tally = Tally(tally.numbers[::step], tally.counts[::step] * step)
    scaled, raw = (_standardised(how, tally) for how in (scale.forward, np.asarray))
    # An effect is for each unit of the dose, so the dose's line is in its own units.
    is_dose = variable == TREATMENT
    yield Block(variable, Kind.MAIN, 1, raw if is_dose else scaled)
    if not is_dose and len(tally.numbers) <= FEW_VALUES:
        yield _indicators(variable, Kind.CURVE, tally)
        return
    yield from _curve(variable, tally, scaled)
    if scale.kind != "linear":
        yield Block(variable, Kind.CURVE, 1, scaled if is_dose else raw)
    for mass in scale.masses:
        share = whole.counts[whole.numbers == mass.number].sum() / whole.total
        lines = partial(_is_mass, mass.number, share)
        yield Block(variable, Kind.CURVE if is_dose else Kind.MAIN, 1, lines)
    if not is_dose and _may_be_codes(tally):
        yield _indicators(variable, Kind.CODES, tally)


def _standardised(how: Callable[[Floats], Floats], tally: Tally) -> Callable[[Floats], Floats]:
    (centre,), (sd,) = centres_and_sds(how(tally.numbers)[None], tally.counts)
    return lambda values: (how(values)[None] - centre) / sd


def _is_mass(number: float, share: float, values: Floats) -> Floats:
    return np.asarray(2 * ((values == number)[None] - share))


def _curve(variable: int, tally: Tally, line: Callable[[Floats], Floats]) -> Iterator[Block]:
    """Bends that are orthogonal to the line, and smaller the more they wiggle.

    So shrinking them all alike smooths the curve. Far beyond the rows only the line goes on.
    """
    (scores,), roots = line(tally.numbers), np.sqrt(tally.counts / tally.total)
    if not (knots := knots_of(scores, tally.counts, rounded=False)):
        return

    def spline(z: Floats) -> Floats:
        z = z.clip(scores[0] - 1, scores[-1] + 1)
        return np.vstack([np.ones(len(z)), z, bends(z, knots)])

    orthonormal, upper = np.linalg.qr((spline(scores) * roots).T)
    degrees = np.arange(2, len(upper))
    powers = scores.clip(knots[0], knots[-1]) ** degrees[:, None] * roots
    by_degree = np.linalg.qr((powers @ orthonormal[:, 2:]).T)[0]
    mixing = (np.linalg.inv(upper)[:, 2:] @ by_degree / (degrees - 1)).T
    yield Block(variable, Kind.CURVE, len(mixing), lambda x: mixing @ spline(line(x)[0]))


def _may_be_codes(tally: Tally) -> bool:
    numbers = tally.numbers
    repeat = len(numbers) <= min(MAX_STATES, tally.total / 3)
    return repeat and bool((numbers == np.rint(numbers)).all())
