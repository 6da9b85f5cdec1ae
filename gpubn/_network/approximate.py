"""Posteriors by rejection sampling and likelihood weighting, to a stated error."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers
from gpubn._errors import GpubnError
from gpubn._network.elimination import Evidence, TooLargeError
from gpubn._network.exact import log_posterior
from gpubn._network.model import Model
from gpubn._network.sampling import BLOCK_ROWS, cell_numbers, drawers, fill, log_cells

# Variables drawn before a query gives up. Counting work, not time, lets a seed fix the outcome.
_MOST_DRAWS = 5e9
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


class Sampler:
    """Blocks of rows over the variables in `drawn`, and a guard against drawing for ever."""

    def __init__(self, model: Model, drawn: Sequence[int], rng: np.random.Generator) -> None:
        self.n_drawn = 0
        self._rng = rng
        block_rows = min(BLOCK_ROWS, max(1024, _BLOCK_CELLS // len(model.variables)))
        self.codes: Codes = np.zeros((len(model.variables), block_rows), dtype=np.uint8)
        self._steps = drawers(model, drawn, block_rows)

    def draw(self) -> Codes:
        fill(self.codes, self._steps, self._rng)
        self.n_drawn += self.codes.shape[1]
        return self.codes

    def give_up_unless_near(self, found: float, needed: int, trouble: str, advice: str) -> None:
        """Raise as soon as even a hopeful reading of the rate so far cannot reach `needed`."""
        most_rows = _MOST_DRAWS / (len(self._steps) + 8)
        hopeful_rate = (found + 3 * math.sqrt(found) + 5) / self.n_drawn
        if needed > hopeful_rate * most_rows:
            raise GpubnError(
                f"{trouble}: {self.n_drawn:,} rows gave {found:,.0f} of the {needed:,} "
                f"samples that are needed. {advice}"
            )


def agreeing_rows(codes: Codes, evidence: Evidence) -> Integers:
    agrees = np.ones(codes.shape[1], dtype=np.bool_)
    for at, code in evidence.items():
        agrees &= codes[at] == code
    return np.flatnonzero(agrees)


def accepted_blocks(
    model: Model, evidence: Evidence, n: int, rng: np.random.Generator
) -> Iterator[Codes]:
    """`n` rows in all that agree with the evidence, in which only its ancestors are filled."""
    sampler, found = Sampler(model, model.ancestry(evidence), rng), 0
    while found < n:
        codes = sampler.draw()
        rows = agreeing_rows(codes, evidence)[: n - found]
        found += len(rows)
        yield codes[:, rows]
        if found < n:
            trouble = (
                "The network is too dense to condition exactly, and the evidence is impossible "
                "or too rare for rejection sampling"
            )
            sampler.give_up_unless_near(found, n, trouble, "Give less evidence or a smaller n.")


def by_rejection(
    model: Model,
    targets: Sequence[int],
    evidence: Evidence,
    accuracy: Accuracy,
    rng: np.random.Generator,
) -> tuple[Floats, dict[str, float]]:
    """The share of each combination among the rows that agree with the evidence."""
    sampler = Sampler(model, model.ancestry([*targets, *evidence]), rng)
    shape = [model.arities[at] for at in targets]
    counts = np.zeros(math.prod(shape))
    watched = _possible(model, targets, evidence) if accuracy.relative else None
    while True:
        codes = sampler.draw()
        rows, n_drawn = agreeing_rows(codes, evidence), sampler.n_drawn
        if watched is None and len(rows) >= (short := accuracy.needed - int(counts.sum())):
            rows = rows[:short]
            n_drawn -= codes.shape[1] - int(rows[-1]) - 1
        np.add.at(counts, cell_numbers(codes, targets, shape)[rows], 1.0)
        n_accepted = int(counts.sum())
        found = n_accepted if watched is None else counts[watched].min()
        if found >= accuracy.needed:
            return counts / n_accepted, {"samples": n_accepted, "drawn": n_drawn}
        trouble = _trouble("rejection sampling", accuracy, n_accepted > 0)
        advice = 'Use method="exact" or method="weighting", or a larger epsilon.'
        sampler.give_up_unless_near(found, accuracy.needed, trouble, advice)


def by_weighting(
    model: Model,
    targets: Sequence[int],
    evidence: Evidence,
    accuracy: Accuracy,
    rng: np.random.Generator,
) -> tuple[Floats, dict[str, float]]:
    """Fix the evidence, draw the rest, and weigh each row by the evidence's probability in it."""
    relevant = model.ancestry([*targets, *evidence])
    sampler = Sampler(model, [at for at in relevant if at not in evidence], rng)
    for at, code in evidence.items():
        sampler.codes[at] = code
    shape = [model.arities[at] for at in targets]
    watched = _possible(model, targets, evidence) if accuracy.relative else None
    # Weights are held as multiples of the largest so far, whose logarithm is `top`.
    sums, squares, top = np.zeros(math.prod(shape)), 0.0, -math.inf
    while True:
        codes = sampler.draw()
        logs = sum((log_cells(model, at, codes) for at in sorted(evidence)), np.zeros(len(codes.T)))
        found = 0.0
        if (new_top := max(top, float(logs.max()))) > -math.inf:
            shrink, top = math.exp(top - new_top), new_top
            weights = np.exp(logs - top)
            sums *= shrink
            np.add.at(sums, cell_numbers(codes, targets, shape), weights)
            squares = squares * shrink**2 + float(np.square(weights).sum())
            total = float(sums.sum())
            effective = total**2 / squares
            found = effective if watched is None else effective * sums[watched].min() / total
            if found >= accuracy.needed:
                return sums / total, {"samples": effective, "drawn": sampler.n_drawn}
        trouble = _trouble("likelihood weighting", accuracy, top > -math.inf)
        advice = 'Use method="exact", or a larger epsilon.'
        sampler.give_up_unless_near(found, accuracy.needed, trouble, advice)


def _possible(model: Model, targets: Sequence[int], evidence: Evidence) -> Flags:
    """The combinations that a relative error can be asked of: sampling never finds the others."""
    if any(at in evidence for at in targets) or any(
        model.has_zeros[at] for at in model.ancestry([*targets, *evidence])
    ):
        with suppress(TooLargeError):
            return log_posterior(model, targets, evidence) > -math.inf
    return np.ones(math.prod(model.arities[at] for at in targets), dtype=np.bool_)


def _trouble(method: str, accuracy: Accuracy, any_found: bool) -> str:
    if not any_found:
        return f"The evidence has probability zero, or is too rare for {method}"
    rare = "evidence, or one of the states asked about," if accuracy.relative else "evidence"
    return f"The {rare} is too rare for {method} to reach epsilon={accuracy.epsilon:g}"
