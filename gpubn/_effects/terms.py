"""The terms from which an effect's regressions are made: lines, curves, steps and products."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from functools import cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._memory import require_memory
from gpubn._regression.batches import batches
from gpubn._regression.design import centres_and_sds
from gpubn._regression.splines import Knots, bends, knots_of
from gpubn._table import FEW_VALUES, MAX_STATES, Scale, Tally

# A product stops growing where a factor is so many standard deviations out.
MAX_FACTOR = 4.0
# A step in a dose takes so many standard deviations. Otherwise a rise of one small unit would carry
# the rows at its edge over all of it.
_RAMP = 0.1
# The knots of the finer splines. Only a dose gets the finest, since its curve is itself the answer.
_FINER_KNOTS, _ROWS_A_KNOT = (14, 36), 15
# Knots are so many standard deviations apart, and a finer bend adds this share to the coarser ones.
_CLOSEST_KNOTS, _NEW = 0.03, 0.02
# Whole numbers may be codes if a shift for each takes at most so many columns, or so many cells.
_MAX_CODES, _MAX_CODE_CELLS = 1000, 1 << 26
# Scales and knots are chosen on so many rows.
ROWS_FOR_SHAPES = 50_000


class Kind(Enum):
    # A number on its scale, a point mass, or an indicator for each state.
    MAIN = auto()
    # What a number adds to its line: a spline's bends, its raw value, or its few values' shifts.
    CURVE = auto()
    # The bends of a spline with more knots, as far as the first one cannot make them.
    DETAIL = auto()
    # A shift for each of a number's many values, in case they are codes.
    CODES = auto()
    # A step or a kink, which is too sharp for a spline.
    THRESHOLD = auto()


class Block(NamedTuple):
    """Some columns that one variable gives a regression. All but a threshold's have the mean 0."""

    variable: int
    kind: Kind
    width: int
    # [line, row], from the variable's values.
    lines: Callable[[Floats], Floats]
    # If the lines are indicators: the largest value of each level.
    levels: Floats | None = None


# A product of lines, each given by its block and its place in it. The intercept has no factors.
Product: TypeAlias = tuple[tuple[int, int], ...]
# Columns that enter a regression together, and are shrunk alike.
Term: TypeAlias = tuple[Product, ...]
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

    def threshold(self, variable: int, low: float, high: float, *, is_kink: bool) -> Term:
        """A new block: a step between two values of a number, or how far it is below them."""
        line = next(block.lines for block in self.blocks if block.variable == variable)
        ends = line(np.array([low, high]))[0]
        middle, width = ends.mean(), max(np.ptp(ends), _RAMP * (variable == TREATMENT), 1e-12)

        def lines(values: Floats) -> Floats:
            below = middle - line(values)
            return np.asarray(below.clip(0) if is_kink else (below / width + 0.5).clip(0, 1))

        self.blocks.append(Block(variable, Kind.THRESHOLD, 1, lines))
        return self.term(len(self.blocks) - 1)

    def variables(self, column: Product) -> list[int]:
        return [self.blocks[block].variable for block, _ in column]

    def involving(self, variable: int, columns: Sequence[Product]) -> list[int]:
        return [at for at, column in enumerate(columns) if variable in self.variables(column)]

    def matrix(self, values: Sequence[Floats] | Floats, columns: Sequence[Product]) -> Floats:
        """[column, row], from `values[variable][row]`."""
        n_rows = len(values[TREATMENT])
        require_memory(
            20.0 * len(columns) * n_rows,
            f"A regression on {len(columns):,} columns of {n_rows:,} rows",
            "Use fewer rows, or leave out the columns with the most states.",
        )
        matrix = np.ones((len(columns), n_rows))
        for rows in batches(n_rows, len(columns), at_least=16_384):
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
    yield from _curves(variable, tally, scaled)
    if scale.kind != "linear":
        yield Block(variable, Kind.CURVE, 1, scaled if is_dose else raw)
    for mass in scale.masses:
        share = whole.counts[whole.numbers == mass.number].sum() / whole.total
        width = _RAMP * centres_and_sds(tally.numbers[None], tally.counts)[1].item() * is_dose
        lines = partial(_is_mass, mass.number, share, width)
        yield Block(variable, Kind.CURVE if is_dose else Kind.MAIN, 1, lines)
    if not is_dose and _may_be_codes(tally):
        yield _indicators(variable, Kind.CODES, tally)


def _standardised(how: Callable[[Floats], Floats], tally: Tally) -> Callable[[Floats], Floats]:
    (centre,), (sd,) = centres_and_sds(how(tally.numbers)[None], tally.counts)
    return lambda values: (how(values)[None] - centre) / sd


def _is_mass(number: float, share: float, width: float, values: Floats) -> Floats:
    near = (1 - np.abs(values - number) / width).clip(0) if width else values == number
    return np.asarray(2 * (near[None] - share))


def _curves(variable: int, tally: Tally, line: Callable[[Floats], Floats]) -> Iterator[Block]:
    """Bends that are orthogonal to the line, and then finer ones that are orthogonal to those.

    The first are smaller the more they wiggle, so that shrinking them alike smooths the curve.
    """
    (scores,), roots = line(tally.numbers), np.sqrt(tally.counts / tally.total)
    if not (knots := knots_of(scores, tally.counts, rounded=False)):
        return

    def splines(each: Sequence[Knots], values: Floats) -> Floats:
        # Far beyond the rows only the line goes on.
        z = line(values)[0].clip(scores[0] - 1, scores[-1] + 1)
        return np.vstack([np.ones(len(z)), z, *(bends(z, own) for own in each)])

    def mixed(mixing: Floats, each: Sequence[Knots], values: Floats) -> Floats:
        return np.asarray(mixing @ splines(each, values))

    each = [knots]
    orthonormal, upper = np.linalg.qr((splines(each, tally.numbers) * roots).T)
    degrees, known = np.arange(2, len(upper)), np.linalg.inv(upper).T
    powers = scores.clip(knots[0], knots[-1]) ** degrees[:, None] * roots
    by_degree = np.linalg.qr((powers @ orthonormal[:, 2:]).T)[0]
    mixing = (by_degree / (degrees - 1)).T @ known[2:]
    yield Block(variable, Kind.CURVE, len(mixing), partial(mixed, mixing, each))

    for n_knots in _FINER_KNOTS[: 1 + (variable == TREATMENT)]:
        if tally.total < _ROWS_A_KNOT * n_knots or len(scores) <= len(known):
            return
        shares = np.linspace(0.002, 0.998, n_knots) * tally.total
        places = scores[np.searchsorted(np.cumsum(tally.counts), shares)]
        places = places[np.diff(places, prepend=-np.inf) > _CLOSEST_KNOTS]
        if len(places) <= len(knots):
            return
        each = [*each, tuple(places.tolist())]
        lines = splines(each, tally.numbers) * roots
        products, known = lines @ lines.T, np.pad(known, [(0, 0), (0, len(places) - 2)])
        left = np.eye(len(lines))[-len(places) + 2 :]
        left -= left @ products @ known.T @ known
        sizes, directions = np.linalg.eigh(left @ products @ left.T)
        is_new = sizes > _NEW * products.diagonal()[-len(left) :].mean()
        mixing = (directions[:, is_new] / np.sqrt(sizes[is_new])).T @ left
        known = np.vstack([known, mixing])
        if len(mixing):
            yield Block(variable, Kind.DETAIL, len(mixing), partial(mixed, mixing, each))


def _may_be_codes(tally: Tally) -> bool:
    numbers = tally.numbers
    most = np.clip(_MAX_CODE_CELLS / tally.total, MAX_STATES, _MAX_CODES)
    repeat = bool(len(numbers) <= min(most, tally.total / 3))
    return repeat and bool((numbers == np.rint(numbers)).all())
