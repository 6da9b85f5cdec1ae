"""Posteriors and samples for one set of evidence, by rejection or weighting, to a stated error."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import NamedTuple, TypeAlias

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._network.conditionals.table import TableSampler, cell_numbers
from gpubn._network.evidence import Evidence
from gpubn._network.inference import exact, particles
from gpubn._network.inference.cases import Cases
from gpubn._network.inference.junction_tree import NoExactAnswer
from gpubn._network.inference.relevance import relevant
from gpubn._network.inference.sampling import BLOCK_ROWS, Draw, fill, forward_draws, known_lines
from gpubn._network.inference.values import EVERY_ROW, members, normalised, tallied
from gpubn._network.model import Lines, Model

# For each question, the variables whose joint posterior it asks for. A number stands alone.
Questions: TypeAlias = Sequence[Sequence[int]]

# The work before a query gives up, in draws from a table. Unlike time, it is fixed by the seed.
_MAX_WORK = 5e9
# A query that did not ask for sampling settles for a share of the samples, once it has done this
# much work and drawn so many times as many rows as would have been needed with even weights.
_SETTLING_WORK, _PATIENCE, _SETTLED_SHARE = 5e7, 5, 0.05
# In a network with scales it settles for any number of them after so many times that work.
_LAST_EFFORT = 2
# About what it costs to draw a value from a regression, and to draw one in a particle filter.
_REGRESSION_COST, _PARTICLE_COST = 5, 25
_BLOCK_BYTES, _ROWS_OF_NUMBERS = 1 << 24, 1 << 14
# Likelihood weighting is compared with nothing if this share of its draws is effective, and if its
# weights sum to so many times the greatest possible one that no unseen row could matter.
_GOOD_SHARE, _SAFE_WEIGHT = 0.05, 100
# Weighted rows yield at least this share of their effective number as unweighted ones.
_LEAST_YIELD = 0.25
# A number's draws are thinned to about so many for each effective one that is needed.
_KEPT_PER_NEEDED = 8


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


class Sampled(NamedTuple):
    # The probability of each combination of states; or a number's draws, groups and weights.
    values: Floats
    # The largest standard error of a probability.
    error: float


class Block(NamedTuple):
    lines: Lines
    logs: Floats
    # How many independent draws the rows are worth.
    effective: float
    # The greatest share of the weight that rests on one draw.
    heaviest: float
    # Only so many equal runs of rows are independent of each other; or, if 0, all rows are.
    n_islands: int = 0

    @classmethod
    def of(cls, lines: Lines, logs: Floats) -> "Block":
        _, shares = normalised(logs, np.zeros(1, np.int64))
        squares = float(shares @ shares)
        return cls(lines, logs, squares and 1 / squares, float(shares.max()))

    @classmethod
    def even(cls, lines: Lines, n_rows: int) -> "Block":
        return cls(lines, np.zeros(n_rows), n_rows, 1 / max(n_rows, 1))


class Sampler:
    """Blocks of weighted draws of some variables given the evidence, up to a limit on the work.

    It begins as likelihood weighting: the evidence is fixed, the rest is drawn given its parents,
    and a row's weight is the probability of the evidence in it.
    """

    def __init__(
        self, model: Model, evidence: Evidence, children: Sequence[int], rng: np.random.Generator
    ) -> None:
        self._model, self._evidence, self._children, self._rng = model, evidence, children, rng
        self.n_drawn = 0
        known = {*evidence.observed, *evidence.numbers, *model.fixed_numbers}
        drawn = set(children) - known
        row_bytes = len(model.variables) + 7 * len(model.continuous)
        self._n_rows = min(BLOCK_ROWS, max(1024, _BLOCK_BYTES // row_bytes))
        if model.continuous:
            self._n_rows = min(self._n_rows, _ROWS_OF_NUMBERS)
        self._lines = known_lines(model, evidence, self._n_rows)
        self._draws = forward_draws(model, filter(drawn.__contains__, model.order), self._n_rows)
        self._weighed = [at for at in children if at in known]
        self._cost = 8 + sum(
            1 if model.conditionals[at].is_table else _REGRESSION_COST for at in drawn
        )
        # A table with a likelihood is drawn from their product, however rare the favoured states
        # are. The row is then weighted by the sum of that product.
        self._log_sums: dict[int, Floats] = {}
        for step, (at, parents, _) in enumerate(self._draws):
            if at in evidence.likelihoods and model.conditionals[at].is_table:
                products = model.table(at) * evidence.likelihoods[at]
                self._draws[step] = Draw(at, parents, TableSampler(products, self._n_rows))
                with np.errstate(divide="ignore"):
                    self._log_sums[at] = np.log(products.sum(axis=-1))
        self._drawn = drawn

    @property
    def work(self) -> int:
        return self.n_drawn * self._cost

    def weighted(self) -> Iterator[Block]:
        """From likelihood weighting if that will do, or else from what does better for its cost."""
        forwards = (Block.of(*block) for block in self._forwards())
        first = next(forwards)
        ceiling = sum(self._model.conditionals[at].max_log_density for at in self._weighed)
        is_safe = np.exp(first.logs - ceiling).sum() > _SAFE_WEIGHT
        merit = first.effective / self.work
        if is_safe and first.effective >= _GOOD_SHARE * self._n_rows:
            return chain([first], forwards)
        cost, self.n_drawn = self._cost, 0
        with suppress(NoExactAnswer):
            return self._exact(exact.posterior_sampler(self._model, self._evidence, self._n_rows))
        other = next(filtered := self.filtered())
        if is_safe and merit > other.effective / self.work:
            self._cost, self.n_drawn = cost, self._n_rows
            return chain([first], forwards)
        return chain([other], filtered)

    def filtered(self) -> Iterator[Block]:
        """From a particle filter."""
        model, self._cost = self._model, 8 + _PARTICLE_COST * len(self._drawn)
        cases = Cases.of_evidence(model, self._evidence, self._children)
        for own in particles.stream(cases, self._rng):
            self.n_drawn += own.n
            values = np.nan_to_num(own.slots.values(own.draws, np.arange(1)), copy=False)
            lines = members(model, range(len(values)), values)
            yield Block(lines, own.logs[0], own.effective[0], own.lineages.max(), particles.ISLANDS)

    def accepted(self) -> Iterator[tuple[Lines, Integers]]:
        """Rejection sampling: blocks of rows, and the places of those that are kept.

        Keeping a row with the evidence's probability in it is the same as drawing the evidence too.
        """
        if self._evidence.numbers:
            name = self._model.variables[min(self._evidence.numbers)].name
            raise GpubnError(
                f"Rejection sampling never draws the very number that was observed for {name!r}. "
                'Give a range as slice(low, high), or use method="weighting".'
            )
        for lines, logs in self._forwards():
            is_kept = logs + self._rng.standard_exponential(len(logs)) > 0
            yield lines, np.flatnonzero(is_kept)

    def give_up_unless_near(
        self, found: float, needed: int, trouble: str, advice: str, least_rows: float = 0
    ) -> None:
        """Raise as soon as even a hopeful reading of the rate so far cannot reach `needed`."""
        hopeful_rate = (found + 3 * math.sqrt(found) + 5) / self.n_drawn
        if needed > hopeful_rate * max(_MAX_WORK / self._cost, least_rows):
            raise GpubnError(
                f"{trouble}: {self.n_drawn:,} rows gave {found:,.0f} of the {needed:,} "
                f"samples that are needed. {advice}"
            )

    def _forwards(self) -> Iterator[tuple[Lines, Floats]]:
        model, evidence, lines = self._model, self._evidence, self._lines
        while True:
            fill(lines, self._draws, self._rng)
            logs = model.log_density(self._weighed, lines)
            for at in self._drawn & evidence.likelihoods.keys():
                if at in self._log_sums:
                    logs += self._log_sums[at][tuple(lines[x] for x in model.parents[at])]
                else:
                    logs += evidence.log_likelihoods[at][lines[at]]
            for at in self._drawn & evidence.ranges.keys():
                low, high = evidence.ranges[at]
                logs[(lines[at] < low) | (lines[at] > high)] = -np.inf
            self.n_drawn += self._n_rows
            yield lines, logs

    def _exact(self, sample: Callable[[Lines, np.random.Generator], None]) -> Iterator[Block]:
        model, ancestors = self._model, self._model.ancestors(self._evidence.positions)
        later = [draw for draw in self._draws if draw.variable not in ancestors]
        self._cost += _PARTICLE_COST * len(ancestors.intersection(model.continuous))
        while True:
            sample(self._lines, self._rng)
            fill(self._lines, later, self._rng)
            self.n_drawn += self._n_rows
            yield Block.even(self._lines, self._n_rows)


class Tally:
    """What the weighted rows so far say about each question, in bounded memory."""

    def __init__(
        self, model: Model, questions: Questions, evidence: Evidence, accuracy: Accuracy
    ) -> None:
        self._questions, self._observed = questions, set(evidence.observed)
        self._discrete = [targets for targets in questions if model.arities[targets[0]]]
        self._shapes = [[model.arities[at] for at in targets] for targets in self._discrete]
        self._starts = [0, *accumulate(map(math.prod, self._shapes))]
        # Weights are held as multiples of the largest so far, whose logarithm is `_top`.
        self._top, self.total, self._unevenness = -math.inf, 0.0, 0.0
        # Over the independent groups of rows: a cell's weight, its square, and its product with the
        # group's weight; and the square of that.
        self._sums, self._squares, self._products = np.zeros((3, self._starts[-1]))
        self._total_squares, self._n_groups = 0.0, 0
        self._watched = self._possible(model, evidence) if accuracy.relative else None
        self._numeric = [at for at, *_ in questions if not model.arities[at]]
        # Blocks of draws of those, with the groups and the weights as last lines.
        self._kept: list[Floats] = []
        self._room = _KEPT_PER_NEEDED * accuracy.needed
        n_bytes = 48.0 * self._room * len(self._numeric)
        require_memory(n_bytes, "The sample behind the quantiles", "Use a larger epsilon.")

    def add(
        self, block: Block, rng: np.random.Generator, rows: Integers | slice = EVERY_ROW
    ) -> None:
        """The block's `logs` are the log-weights of these of its rows."""
        lines, logs, effective, _, n_islands = block
        if (top := float(logs.max(initial=self._top))) == -math.inf or not effective:
            return
        shrink, self._top = math.exp(self._top - top), top
        weights, n_groups = np.exp(logs - top), n_islands or len(logs)
        groups = np.arange(n_groups).repeat(len(logs) // n_groups)
        totals, is_even = weights.reshape(n_groups, -1).sum(axis=1), bool((weights == 1).all())
        self.total = self.total * shrink + float(totals.sum())
        self._unevenness = self._unevenness * shrink**2 + float(totals.sum()) ** 2 / effective
        self._total_squares = self._total_squares * shrink**2 + float(totals @ totals)
        if shrink < 1:
            self._sums *= shrink
            self._squares *= shrink**2
            self._products *= shrink**2
            for kept in self._kept:
                kept[-1] *= shrink
        for targets, shape, start in zip(self._discrete, self._shapes, self._starts, strict=False):
            cells = cell_numbers([lines[at][rows] for at in targets], shape, len(logs))
            cells = cells.astype(np.intp)
            if n_islands:
                own = tallied(groups, cells, weights, n_islands, int(cells.max()) + 1)
                sums, squares, products = own.sum(axis=0), (own**2).sum(axis=0), totals @ own
            else:
                sums = np.bincount(cells, None if is_even else weights)
                squares = products = sums if is_even else np.bincount(cells, weights**2)
            self._sums[start : start + len(sums)] += sums
            self._squares[start : start + len(sums)] += squares
            self._products[start : start + len(sums)] += products
        if self._numeric:
            numbers = (lines[at][rows] for at in self._numeric)
            self._kept.append(np.array([*numbers, self._n_groups + groups, weights]))
            if sum(kept.shape[1] for kept in self._kept) > 2 * self._room:
                self._thin(rng)
        self._n_groups += n_groups

    @property
    def effective(self) -> float:
        return float(self.total**2 / self._unevenness) if self.total else 0.0

    @property
    def found(self) -> float:
        """The samples that decide the error: all, or for a relative error the rarest state's."""
        if self._watched is None or not self._discrete or not self.total:
            return self.effective
        return self.effective * float(self._sums[self._watched].min()) / self.total

    def answers(self) -> list[Sampled]:
        found, total = {}, self.total
        for targets, start, end in zip(
            self._discrete, self._starts, self._starts[1:], strict=False
        ):
            chances = self._sums[start:end] / self._sums[start:end].sum()
            variances = self._squares[start:end] - 2 * chances * self._products[start:end]
            variances += chances**2 * self._total_squares
            # A state that was never drawn may still have about one draw's share.
            least = 0 if self._observed.issuperset(targets) else 1 / self.effective
            error = max(math.sqrt(max(variances.max(), 0)) / total, least)
            found[tuple(targets)] = Sampled(chances, error)
        if self._numeric:
            *lines, groups, weights = np.hstack(self._kept)
            groups, weights = np.unique(groups, return_inverse=True)[1], weights / weights.sum()
            for at, line in zip(self._numeric, lines, strict=True):
                found[at,] = Sampled(np.array([line, groups, weights]), 0.0)
        return [found[tuple(targets)] for targets in self._questions]

    def _thin(self, rng: np.random.Generator) -> None:
        """Russian roulette: a light draw stays by chance, and then weighs so much the more."""
        kept = np.hstack(self._kept)
        least = kept[-1].sum() / self._room
        kept = kept[:, kept[-1] > least * rng.random(kept.shape[1])]
        kept[-1] = np.maximum(kept[-1], least)
        self._kept = [kept]

    def _possible(self, model: Model, evidence: Evidence) -> Flags:
        """The combinations that a relative error can be asked of: sampling never finds others."""
        asked = list(chain(*self._discrete))
        if not set(evidence.positions).isdisjoint(asked) or any(
            model.has_zeros[at] for at in model.ancestors([*asked, *evidence.positions])
        ):
            with suppress(NoExactAnswer):
                answers = (exact.posterior(model, x, evidence) for x in self._discrete)
                return np.concatenate([np.zeros(0), *answers]) > 0
            return np.asarray(
                np.concatenate([_allowed(model, x, evidence) for x in self._discrete])
            )
        return np.ones(len(self._sums), dtype=np.bool_)


def _allowed(model: Model, targets: Sequence[int], evidence: Evidence) -> Flags:
    """The combinations of these variables that the evidence on them leaves."""
    allowed = np.ones(1, np.bool_)
    for at in targets:
        own = evidence.likelihoods.get(at, np.ones(model.arities[at])) > 0
        if at in evidence.observed:
            own = np.arange(len(own)) == evidence.observed[at]
        allowed = np.outer(allowed, own).ravel()
    return allowed


def posteriors(
    model: Model,
    questions: Questions,
    evidence: Evidence,
    method: str,
    accuracy: Accuracy,
    rng: np.random.Generator,
) -> tuple[list[Sampled], dict[str, float]]:
    """The answers from one sample, and its size: the effective `samples` and the rows `drawn`.

    Weighting also gives the `epsilon` that it reached.
    """
    tally, needed = Tally(model, questions, evidence, accuracy), accuracy.needed
    targets = list(chain(*questions))
    if method == "rejection":
        sampler = Sampler(model, evidence, model.ancestry([*targets, *evidence.positions]), rng)
        advice = 'Use method="exact" or method="weighting", or a larger epsilon.'
        for lines, rows in sampler.accepted():
            n_drawn = sampler.n_drawn
            if not accuracy.relative and len(rows) >= (short := needed - int(tally.total)):
                rows = rows[:short]
                n_drawn -= len(lines[0]) - int(rows[-1]) - 1
            tally.add(Block.even(lines, len(rows)), rng, rows)
            if tally.found >= needed:
                break
            trouble = _trouble("rejection sampling", accuracy, tally.total > 0)
            sampler.give_up_unless_near(tally.found, needed, trouble, advice)
        return tally.answers(), {"samples": int(tally.total), "drawn": n_drawn}
    sampler = Sampler(model, evidence, relevant(model, targets, evidence), rng)
    advice = "Use a larger epsilon, or give less evidence."
    is_forgiving = method == "exact" and model.has_scales
    for block in sampler.filtered() if method == "exact" else sampler.weighted():
        tally.add(block, rng)
        if tally.found >= needed:
            break
        effort = min(sampler.n_drawn / _PATIENCE / needed, sampler.work / _SETTLING_WORK)
        if method == "exact" and effort > 1 and tally.found >= _SETTLED_SHARE * needed:
            break
        if is_forgiving and tally.found and needed < _MAX_WORK:
            if effort > _LAST_EFFORT:
                break
            continue
        trouble = _trouble("weighted sampling", accuracy, tally.total > 0)
        sampler.give_up_unless_near(tally.found, needed, trouble, advice)
    if tally.effective < min(_SETTLED_SHARE * needed, particles.LEAST_EFFECTIVE**2):
        particles.warn_of_few_particles()
    reached = accuracy.epsilon * math.sqrt(max(needed / tally.found, 1))
    sizes = {"samples": tally.effective, "drawn": sampler.n_drawn, "epsilon": reached}
    return tally.answers(), sizes


def draw_ancestors(model: Model, evidence: Evidence, into: Lines, rng: np.random.Generator) -> None:
    """Fill the evidence's ancestors with draws from their posterior, by rejection within blocks.

    A row whose weight is far above the others' may be taken twice.
    """
    children, n = model.ancestry(evidence.positions), len(into[0])
    sampler, n_kept = Sampler(model, evidence, children, rng), 0
    for lines, logs, effective, heaviest, _ in sampler.weighted():
        _, shares = normalised(logs, np.zeros(1, np.int64))
        n_taken = effective and max(1 / heaviest, _LEAST_YIELD * effective)
        if model.has_scales:
            n_taken = max(
                n_taken, min(n * sampler.work / _SETTLING_WORK / _LAST_EFFORT, n) - n_kept
            )
        times = (n_taken * shares + rng.random(len(shares))).astype(np.int64)
        rows = rng.permutation(np.arange(len(shares)).repeat(times))[: n - n_kept]
        for at in children:
            into[at][n_kept : n_kept + len(rows)] = lines[at][rows]
        if (n_kept := n_kept + len(rows)) == n:
            if n and effective < particles.LEAST_EFFECTIVE < n_taken:
                particles.warn_of_few_particles()
            return
        trouble = "The evidence has probability zero, or is too rare to sample"
        if not (model.has_scales and effective):
            sampler.give_up_unless_near(
                n_kept, n, trouble, "Give less of it or a smaller n.", 100 * n
            )


def _trouble(method: str, accuracy: Accuracy, any_found: bool) -> str:
    if not any_found:
        return f"The evidence has probability zero, or is too rare for {method}"
    rare = "evidence, or one of the states asked about," if accuracy.relative else "evidence"
    return f"The {rare} is too rare for {method} to reach epsilon={accuracy.epsilon:g}"
