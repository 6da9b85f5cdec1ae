"""Posteriors and samples for one set of evidence, by rejection or weighting, to a stated error."""

import math
from collections.abc import Iterator, Sequence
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
from gpubn._network.inference import exact
from gpubn._network.inference.cases import Cases
from gpubn._network.inference.factors import CELLS_AT_ONCE, QUERY_LIMITS
from gpubn._network.inference.junction_tree import NoExactAnswer
from gpubn._network.inference.proposal import Guided, effective_shares, merits
from gpubn._network.inference.relevance import relevant
from gpubn._network.inference.sampling import BLOCK_ROWS, Draw, fill, forward_draws, known_lines
from gpubn._network.inference.values import members
from gpubn._network.model import Lines, Model

# For each question, the variables whose joint posterior it asks for. A number stands alone.
Questions: TypeAlias = Sequence[Sequence[int]]

# The work before a query gives up, in draws from a table. Unlike time, it is fixed by the seed.
_MAX_WORK = 5e9
# A query that did not ask for sampling settles for a share of the samples, once it has done this
# much work and drawn so many times as many rows as would have been needed with even weights.
_SETTLING_WORK, _PATIENCE, _SETTLED_SHARE = 2e8, 50, 0.05
# About what it costs to draw a value from a regression, and to draw one by `Guided`.
_REGRESSION_COST, _GUIDED_COST = 5, 25
_BLOCK_BYTES, _PILOT_DRAWS, _GUIDED_DRAWS = 1 << 24, 1 << 10, 1 << 14
# Likelihood weighting is compared with nothing if this share of its draws is effective, and if its
# weights sum to so many times the greatest possible one that no unseen row could matter.
_GOOD_SHARE, _SAFE_WEIGHT = 0.05, 100
# `Guided` learns from up to so many more pilot samples, until this share of one is effective.
_MAX_PILOTS, _GOOD_PILOT_SHARE = 4, 0.3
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
    # The probability of each combination of states; or a number's draws, and then their weights.
    values: Floats
    # The largest standard error of a probability, or that of the mean.
    error: float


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
            self._n_rows = min(self._n_rows, _GUIDED_DRAWS)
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

    def weighted(self) -> Iterator[tuple[Lines, Floats]]:
        """Rows and their log-weights, from whichever proposal does better for its cost."""
        forwards = self._forwards()
        first = next(forwards)
        share, log_mean = effective_shares(first[1])
        ceiling = sum(self._model.conditionals[at].max_log_density for at in self._weighed)
        is_safe = log_mean - ceiling > math.log(_SAFE_WEIGHT / self._n_rows)
        if is_safe and share >= _GOOD_SHARE:
            return chain([first], forwards)
        cases = Cases.of_evidence(self._model, self._evidence, self._children)
        guided = Guided(cases, QUERY_LIMITS)
        values, pilot = guided.draw(_PILOT_DRAWS, self._rng)
        if guided.is_impossible[0]:
            raise self._evidence.impossible()
        for _ in range(_MAX_PILOTS):
            is_good = effective_shares(pilot)[0] >= _GOOD_PILOT_SHARE
            if is_good or not (stand_ins := guided.learned(values, pilot)):
                break
            guided = Guided(cases, QUERY_LIMITS, stand_ins)
            values, pilot = guided.draw(_PILOT_DRAWS, self._rng)
        plain, better = merits(first[1], pilot)
        cost = 8 + _GUIDED_COST * len(self._drawn)
        if plain > better or (is_safe and plain * cost > better * self._cost):
            return chain([first], forwards)
        self._cost, self.n_drawn = cost, 0
        return self._guided(guided)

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

    def _guided(self, guided: Guided) -> Iterator[tuple[Lines, Floats]]:
        model = self._model
        n_rows = _PILOT_DRAWS * max(CELLS_AT_ONCE // len(model.variables) // _PILOT_DRAWS, 1)
        while True:
            values, logs = guided.draw(min(n_rows, _GUIDED_DRAWS), self._rng)
            self.n_drawn += len(logs)
            yield members(model, range(len(values)), np.nan_to_num(values, copy=False)), logs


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
        self._top, self.total, self._total_squares = -math.inf, 0.0, 0.0
        self._sums, self._squares = np.zeros((2, self._starts[-1]))
        self._watched = self._possible(model, evidence) if accuracy.relative else None
        self._numeric = [at for at, *_ in questions if not model.arities[at]]
        # Blocks of draws of those, with the weights as a last line.
        self._kept: list[Floats] = []
        self._room = _KEPT_PER_NEEDED * accuracy.needed
        n_bytes = 48.0 * self._room * len(self._numeric)
        require_memory(n_bytes, "The sample behind the quantiles", "Use a larger epsilon.")

    def add(
        self, lines: Lines, rows: Integers | slice, logs: Floats, rng: np.random.Generator
    ) -> None:
        """`logs` are the log-weights of these rows."""
        if (top := float(logs.max(initial=self._top))) == -math.inf:
            return
        shrink, self._top = math.exp(self._top - top), top
        weights = np.exp(logs - top)
        squares, is_even = weights**2, bool((weights == 1).all())
        self.total = self.total * shrink + float(weights.sum())
        self._total_squares = self._total_squares * shrink**2 + float(squares.sum())
        if shrink < 1:
            self._sums *= shrink
            self._squares *= shrink**2
            for block in self._kept:
                block[-1] *= shrink
        for targets, shape, start in zip(self._discrete, self._shapes, self._starts, strict=False):
            cells = cell_numbers([lines[at][rows] for at in targets], shape, len(logs))
            cells = cells.astype(np.intp)
            sums = np.bincount(cells, None if is_even else weights)
            self._sums[start : start + len(sums)] += sums
            self._squares[start : start + len(sums)] += (
                sums if is_even else np.bincount(cells, squares)
            )
        if self._numeric:
            self._kept.append(np.array([*(lines[at][rows] for at in self._numeric), weights]))
            if sum(block.shape[1] for block in self._kept) > 2 * self._room:
                self._thin(rng)

    @property
    def effective(self) -> float:
        return self.total**2 / self._total_squares if self.total else 0.0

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
            chances, own = (
                self._sums[start:end] / self._sums[start:end].sum(),
                self._squares[start:end],
            )
            variances = own * (1 - chances) ** 2 + (self._total_squares - own) * chances**2
            # A state that was never drawn may still have about one draw's share.
            least = 0 if self._observed.issuperset(targets) else 1 / self.effective
            error = max(math.sqrt(max(variances.max(), 0)) / total, least)
            found[tuple(targets)] = Sampled(chances, error)
        if self._numeric:
            *lines, weights = np.hstack(self._kept)
            weights /= weights.sum()
            for at, line in zip(self._numeric, lines, strict=True):
                deviations = line - line[0] - weights @ (line - line[0])
                error = float(np.hypot.reduce(weights * deviations, initial=0.0))
                found[at,] = Sampled(np.array([line, weights]), error)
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
            tally.add(lines, rows, np.zeros(len(rows)), rng)
            if tally.found >= needed:
                break
            trouble = _trouble("rejection sampling", accuracy, tally.total > 0)
            sampler.give_up_unless_near(tally.found, needed, trouble, advice)
        return tally.answers(), {"samples": int(tally.total), "drawn": n_drawn}
    sampler = Sampler(model, evidence, relevant(model, targets, evidence), rng)
    advice = "Use a larger epsilon, or give less evidence."
    for lines, logs in sampler.weighted():
        tally.add(lines, slice(None), logs, rng)
        if tally.found >= needed:
            break
        is_wasteful = sampler.n_drawn > _PATIENCE * needed and sampler.work > _SETTLING_WORK
        if method == "exact" and is_wasteful and tally.found >= _SETTLED_SHARE * needed:
            break
        trouble = _trouble("weighted sampling", accuracy, tally.total > 0)
        sampler.give_up_unless_near(tally.found, needed, trouble, advice)
    reached = accuracy.epsilon * math.sqrt(max(needed / tally.found, 1))
    sizes = {"samples": tally.effective, "drawn": sampler.n_drawn, "epsilon": reached}
    return tally.answers(), sizes


def draw_ancestors(model: Model, evidence: Evidence, into: Lines, rng: np.random.Generator) -> None:
    """Fill the evidence's ancestors with independent draws from their posterior.

    The chance of keeping a draw is its weight over the largest that has been seen.
    """
    children, n = model.ancestry(evidence.positions), len(into[0])
    sampler, top = Sampler(model, evidence, children, rng), -math.inf
    keys, n_kept = np.empty(n), 0
    for lines, logs in sampler.weighted():
        if (latest := float(logs.max())) > top:
            top = latest
            if n_kept > len(staying := np.flatnonzero(keys[:n_kept] > top)):
                n_kept = len(staying)
                for line in (keys, *(into[at] for at in children)):
                    line[:n_kept] = line[staying]
        new_keys = logs + rng.standard_exponential(len(logs))
        rows = np.flatnonzero(new_keys > top)[: n - n_kept]
        for line, new in ((keys, new_keys), *((into[at], lines[at]) for at in children)):
            line[n_kept : n_kept + len(rows)] = new[rows]
        if (n_kept := n_kept + len(rows)) == n:
            return
        trouble = "The evidence has probability zero, or is too rare to sample"
        sampler.give_up_unless_near(n_kept, n, trouble, "Give less of it or a smaller n.", 100 * n)


def _trouble(method: str, accuracy: Accuracy, any_found: bool) -> str:
    if not any_found:
        return f"The evidence has probability zero, or is too rare for {method}"
    rare = "evidence, or one of the states asked about," if accuracy.relative else "evidence"
    return f"The {rare} is too rare for {method} to reach epsilon={accuracy.epsilon:g}"
