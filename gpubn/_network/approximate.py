"""Posteriors by rejection sampling and likelihood weighting, to a stated error."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import TypeAlias

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers
from gpubn._errors import GpubnError
from gpubn._network.conditionals.table import TableSampler, cell_numbers
from gpubn._network.evidence import Evidence
from gpubn._network.exact import posterior
from gpubn._network.junction_tree import TooLargeError
from gpubn._network.model import Model
from gpubn._network.sampling import BLOCK_ROWS, Draw, fill, forward_draws

# For each question, the variables whose joint posterior it asks for.
Questions: TypeAlias = Sequence[Sequence[int]]

# Variables drawn before a query gives up. Counting work, not time, lets a seed fix the outcome.
_MAX_DRAWS = 5e9
_BLOCK_CELLS = 1 << 24


@dataclass(frozen=True)
class Accuracy:
    epsilon: float
    delta: float
    relative: bool

    @property
    def needed(self) -> int:
        """Samples in all (Hoeffding) or, for a relative error, in the rarest state (Chernoff).

        Chernoff's bound asks for M·p ≥ 3 ln(2/δ) / ε². The state's count stands in for M·p, and
        may overstate it by the factor 1 + ε.
        """
        scale = 3 * (1 + self.epsilon) if self.relative else 0.5
        bound = scale * (math.log(2) - math.log(self.delta)) / self.epsilon / self.epsilon
        return math.ceil(min(bound, 1e30))


class Blocks:
    """Blocks of rows in which some variables are drawn, and a guard against drawing for ever."""

    def __init__(self, model: Model, drawn: Sequence[int], rng: np.random.Generator) -> None:
        self.n_drawn = 0
        self._rng = rng
        block_rows = min(BLOCK_ROWS, max(1024, _BLOCK_CELLS // len(model.variables)))
        self.codes: Codes = np.zeros((len(model.variables), block_rows), dtype=np.uint8)
        self.draws = forward_draws(model, drawn, block_rows)

    def draw(self) -> Codes:
        fill(self.codes, self.draws, self._rng)
        self.n_drawn += self.codes.shape[1]
        return self.codes

    def give_up_unless_near(self, found: float, needed: int, trouble: str, advice: str) -> None:
        """Raise as soon as even a hopeful reading of the rate so far cannot reach `needed`."""
        max_rows = _MAX_DRAWS / (len(self.draws) + 8)
        hopeful_rate = (found + 3 * math.sqrt(found) + 5) / self.n_drawn
        if needed > hopeful_rate * max_rows:
            raise GpubnError(
                f"{trouble}: {self.n_drawn:,} rows gave {found:,.0f} of the {needed:,} "
                f"samples that are needed. {advice}"
            )


class Tally:
    """The weight of the rows so far in each combination of each question's variables."""

    def __init__(
        self, model: Model, questions: Questions, evidence: Evidence, accuracy: Accuracy
    ) -> None:
        self._questions = questions
        self._shapes = [[model.arities[at] for at in targets] for targets in questions]
        self._starts = [0, *accumulate(map(math.prod, self._shapes))]
        self.sums = np.zeros(self._starts[-1])
        self.ancestry = model.ancestry([*chain(*questions), *evidence.positions])
        self._watched = self._possible(model, evidence) if accuracy.relative else None

    def add(self, codes: Codes, rows: Integers | slice, weights: Floats | float) -> None:
        for targets, shape, start in zip(self._questions, self._shapes, self._starts, strict=False):
            columns = [codes[at, rows] for at in targets]
            np.add.at(self.sums[start:], cell_numbers(columns, shape, len(columns[0])), weights)

    @property
    def total(self) -> float:
        return float(self.sums[: self._starts[1]].sum())

    @property
    def rarest(self) -> float:
        """The weight that decides the error: all of it, or for a relative error the least."""
        return self.total if self._watched is None else float(self.sums[self._watched].min())

    def _possible(self, model: Model, evidence: Evidence) -> Flags:
        """The combinations that a relative error can be asked of: sampling never finds others."""
        if not set(evidence.positions).isdisjoint(chain(*self._questions)) or any(
            model.has_zeros[at] for at in self.ancestry
        ):
            with suppress(TooLargeError):
                return np.concatenate([posterior(model, x, evidence) for x in self._questions]) > 0
        return np.ones(len(self.sums), dtype=np.bool_)


def agreeing_rows(codes: Codes, evidence: Evidence, rng: np.random.Generator) -> Integers:
    """A row agrees with a likelihood by chance, in proportion to that of its state."""
    agrees = np.ones(codes.shape[1], dtype=np.bool_)
    for at, code in evidence.observed.items():
        agrees &= codes[at] == code
    for at, likelihood in evidence.likelihoods.items():
        agrees &= rng.random(len(agrees)) < likelihood[codes[at]]
    return np.flatnonzero(agrees)


def accepted_blocks(
    model: Model, evidence: Evidence, n: int, rng: np.random.Generator
) -> Iterator[Codes]:
    """`n` rows in all that agree with the evidence, in which only its ancestors are filled."""
    blocks, found = Blocks(model, model.ancestry(evidence.positions), rng), 0
    while found < n:
        codes = blocks.draw()
        rows = agreeing_rows(codes, evidence, rng)[: n - found]
        found += len(rows)
        yield codes[:, rows]
        if found < n:
            trouble = (
                "The network is too dense to condition exactly, and the evidence is impossible "
                "or too rare for rejection sampling"
            )
            blocks.give_up_unless_near(found, n, trouble, "Give less evidence or a smaller n.")


def by_rejection(
    model: Model,
    questions: Questions,
    evidence: Evidence,
    accuracy: Accuracy,
    rng: np.random.Generator,
) -> tuple[Floats, dict[str, float]]:
    """The share of each combination among the rows that agree with the evidence."""
    tally = Tally(model, questions, evidence, accuracy)
    blocks = Blocks(model, tally.ancestry, rng)
    while True:
        codes = blocks.draw()
        rows, n_drawn = agreeing_rows(codes, evidence, rng), blocks.n_drawn
        if not accuracy.relative and len(rows) >= (short := accuracy.needed - int(tally.total)):
            rows = rows[:short]
            n_drawn -= codes.shape[1] - int(rows[-1]) - 1
        tally.add(codes, rows, 1.0)
        if tally.rarest >= accuracy.needed:
            return tally.sums / tally.total, {"samples": int(tally.total), "drawn": n_drawn}
        trouble = _trouble("rejection sampling", accuracy, tally.total > 0)
        advice = 'Use method="exact" or method="weighting", or a larger epsilon.'
        blocks.give_up_unless_near(tally.rarest, accuracy.needed, trouble, advice)


def by_weighting(
    model: Model,
    questions: Questions,
    evidence: Evidence,
    accuracy: Accuracy,
    rng: np.random.Generator,
) -> tuple[Floats, dict[str, float]]:
    """Fix the evidence, draw the rest, and weigh each row by the evidence's probability in it."""
    tally = Tally(model, questions, evidence, accuracy)
    blocks = Blocks(model, [at for at in tally.ancestry if at not in evidence.observed], rng)
    log_weights = _steer(blocks, model, evidence)
    # Weights are held as multiples of the largest so far, whose logarithm is `top`.
    squares, top = 0.0, -math.inf
    while True:
        codes = blocks.draw()
        logs, found = log_weights(codes), 0.0
        if (new_top := max(top, float(logs.max()))) > -math.inf:
            shrink, top = math.exp(top - new_top), new_top
            weights = np.exp(logs - top)
            tally.sums *= shrink
            tally.add(codes, slice(None), weights)
            squares = squares * shrink**2 + float(np.square(weights).sum())
            effective = tally.total**2 / squares
            found = effective * tally.rarest / tally.total
            if found >= accuracy.needed:
                return tally.sums / tally.total, {"samples": effective, "drawn": blocks.n_drawn}
        trouble = _trouble("likelihood weighting", accuracy, top > -math.inf)
        advice = 'Use method="exact", or a larger epsilon.'
        blocks.give_up_unless_near(found, accuracy.needed, trouble, advice)


def _steer(blocks: Blocks, model: Model, evidence: Evidence) -> Callable[[Codes], Floats]:
    """Make every row agree with the evidence, and return what gives each row's log-weight.

    A variable with a likelihood is drawn from its table times that likelihood, however rare the
    favoured states are, and the row is weighted by the sum of those products.
    """
    for at, code in evidence.observed.items():
        blocks.codes[at] = code
    log_sums = {}
    for step, (at, parents, _) in enumerate(blocks.draws):
        if at in evidence.likelihoods:
            products = model.table(at) * evidence.likelihoods[at]
            blocks.draws[step] = Draw(at, parents, TableSampler(products, blocks.codes.shape[1]))
            with np.errstate(divide="ignore"):
                log_sums[at] = np.log(products.sum(axis=-1))

    def log_weights(codes: Codes) -> Floats:
        logs = model.log_density(evidence.observed, codes)
        for at, by_parents in log_sums.items():
            logs += by_parents[tuple(codes[parent] for parent in model.parents[at])]
        return logs

    return log_weights


def _trouble(method: str, accuracy: Accuracy, any_found: bool) -> str:
    if not any_found:
        return f"The evidence has probability zero, or is too rare for {method}"
    rare = "evidence, or one of the states asked about," if accuracy.relative else "evidence"
    return f"The {rare} is too rare for {method} to reach epsilon={accuracy.epsilon:g}"
