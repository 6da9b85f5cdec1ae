"""Summing out the missing states of many rows exactly, by the compiled `buckets`.

The rows of a network of tables share those tables. Other rows each bring their own `Factors`.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers, Positions
from gpubn._memory import require_memory
from gpubn._network.inference import buckets
from gpubn._network.inference.cases import Cases
from gpubn._network.inference.factors import QUERY_LIMITS, Factors
from gpubn._network.inference.row_random import for_rows
from gpubn._network.inference.sampling import draw_missing
from gpubn._network.inference.triangulation import least_degree, neighbours, order_towards
from gpubn._network.inference.values import normalised
from gpubn._network.model import Model
from gpubn._table import MAX_STATES, MISSING_CODE

_BLOCK_CELLS = 1 << 19
_FIRST_MESSAGE_CELLS = 1 << 12


class TooDense(Exception):
    """Some row's messages would have more cells than was allowed."""


class RowElimination:
    """Rows, in the shape (variables, rows), to be asked about under any tables for one graph.

    Where `intervened` names a variable, that row leaves out the variable's own table.
    """

    def __init__(
        self,
        model: Model,
        codes: Codes,
        intervened: Positions | None = None,
        target: int | None = None,
        limit: float = math.inf,
        like: Codes | None = None,
    ) -> None:
        """A row whose messages need more cells than the `limit` raises `TooDense`.

        The order of elimination suits the rows `like`, or else these.
        """
        self._model, self._codes, self._limit = model, codes, limit
        self._order = _order(model, codes if like is None else like, target)
        self._rank = np.argsort(self._order)
        self._layout = _layout(model, self._order, self._rank.tolist())
        self._intervened = np.full(codes.shape[1], -1)
        if intervened is not None:
            self._intervened = np.append(self._rank, -1)[intervened]
        self._scratch = _scratch(len(self._order), self._layout.offsets[-1] + _FIRST_MESSAGE_CELLS)
        self.use(model)
        # ln P(row), as the last question found it.
        self.totals = np.empty(codes.shape[1])

    def use(self, model: Model) -> None:
        """Answer from these tables from now on."""
        self._model = model
        tables = [model.log_tables[at].ravel() for at in self._order]
        np.concatenate(tables, out=self._scratch.logs[: self._layout.offsets[-1]])

    def log_probabilities(self) -> Floats:
        for block, rows in self._blocks():
            self._sweep(buckets.SUM, block, rows, np.empty((len(rows), 1)))
        return self.totals

    def posteriors(self) -> Floats:
        """The target's posterior in each row."""
        chances = np.empty((len(self.totals), self._layout.arities[-1]))
        for block, rows in self._blocks():
            self._sweep(buckets.PREDICT, block, rows, chances[block])
        return chances if chances.shape[1] > 1 else np.ones_like(chances)

    def expected_counts(self, weights: Floats) -> list[Floats]:
        """Each family's counts, without the rows that observe nothing at or below its child."""
        self._scratch.sums[:] = 0
        for block, rows in self._blocks():
            self._sweep(buckets.COUNT, block, rows, weights[block].reshape(-1, 1))
        offsets = self._layout.offsets
        return [
            self._scratch.sums[offsets[v] : offsets[v + 1]].reshape(table.shape).copy()
            for v, table in zip(self._rank, self._model.tables, strict=True)
        ]

    def completed(self, rng: np.random.Generator) -> Codes:
        """The rows with their missing values drawn from the posterior."""
        codes = np.empty_like(self._codes)
        for block, rows in self._blocks():
            self._sweep(buckets.DRAW, block, rows, for_rows(rng, block, 0).random(rows.shape))
            codes[self._order, block] = rows.T
        return draw_missing(self._model, codes, rng)

    def _blocks(self) -> Iterator[tuple[slice, Codes]]:
        step = max(1, _BLOCK_CELLS // len(self._order))
        for start in range(0, len(self.totals), step):
            block = slice(start, start + step)
            lines = self._codes[self._order, block]
            lines[self._layout.arities == 1] = 0  # A constant is never missing.
            yield block, np.ascontiguousarray(lines.T)

    def _sweep(self, task: int, block: slice, rows: Codes, numbers: Floats) -> None:
        arrays = [rows, self._intervened[block], numbers, self.totals[block]]
        while len(arrays[0]):
            n_done, crowded, n_cells = buckets.sweep(self._layout, self._scratch, task, *arrays)
            arrays = [array[n_done:] for array in arrays]
            if crowded >= 0:
                self._grow(n_cells, self._order[crowded])

    def _grow(self, n_cells: float, crowded: int) -> None:
        if n_cells - self._layout.offsets[-1] > self._limit:
            raise TooDense
        work = f"Summing out the missing values around {self._model.variables[crowded].name!r}"
        advice = "Give more of the columns, drop the emptiest rows, or learn with fewer parents."
        n_cells = min(2 * n_cells, n_cells + _BLOCK_CELLS)
        require_memory(16 * n_cells, work, advice)
        self._scratch = _grown(self._scratch, self._layout.offsets[-1], int(n_cells))


def summed(factors: Factors, limit: int) -> tuple[Floats, Floats]:
    """The logarithm of each row's sum, and each cell's posterior within its factor.

    The sum is NaN where the messages would have more than `limit` cells.
    """
    if not factors.is_split:  # Each row has one factor.
        totals = np.full(len(factors.cases), np.nan)
        totals[factors.rows], chances = normalised(factors.logs, factors.starts)
        return totals, chances
    n_rows, order = len(factors.cases), _listed_order(factors.cases)
    totals, scratch = _sweep_listed(factors, order, limit, np.zeros((n_rows, 0, 0)))
    return totals, scratch.sums[: len(factors.logs)]


def drawn_states(
    factors: Factors, limit: int, n_draws: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Each row's sum as `summed` gives it, and draws from the product of its factors.

    They are [hidden state, row, draw], and mean nothing where the sum is 0 or out of reach.
    """
    cases, order = factors.cases, _listed_order(factors.cases)
    draws = rng.random((len(cases), n_draws, len(order)))
    totals, _ = _sweep_listed(factors, order, limit, draws)
    drawn = draws.transpose(2, 0, 1)[[order.index(at) for at in cases.hidden_states]]
    known = cases.values[cases.hidden_states, :, None]
    return totals, np.where(cases.hidden[cases.hidden_states, :, None], np.floor(drawn), known)


def are_impossible(cases: Cases) -> Flags:
    """Whether the zeros of the tables and of the evidence are known to rule each case out."""
    model, likelihoods = cases.model, cases.evidence.likelihoods
    may_be_zero = [
        (zeros or at in likelihoods) and (own.is_table or not own.terms)
        for at, (own, zeros) in enumerate(zip(model.conditionals, model.has_zeros, strict=True))
    ]
    counted = cases.only(cases.active & np.array(may_be_zero)[:, None])
    factors = Factors(counted, QUERY_LIMITS, "integral", split=True)
    totals, _ = summed(factors, QUERY_LIMITS.messages)
    return np.asarray((totals == -np.inf) | (factors.constants == -np.inf))


def _sweep_listed(
    factors: Factors, order: Sequence[int], limit: int, draws: Floats
) -> tuple[Floats, buckets.Scratch]:
    n_rows, n_cells, arities = len(factors.cases), len(factors.logs), factors.cases.model.arities
    counts = np.bincount(factors.rows, minlength=n_rows)
    rank = np.zeros(len(arities), np.int64)
    rank[list(order)] = np.arange(len(order))
    members = rank[factors.members]
    ascending = np.lexsort((members, np.arange(len(factors.rows)).repeat(factors.widths)))
    layout = buckets.Listed(
        np.array([arities[at] for at in order], np.int64),
        np.append(0, np.cumsum(counts)),
        np.argsort(factors.rows, kind="stable"),
        np.append(0, np.cumsum(factors.widths)),
        members[ascending],
        factors.strides[ascending],
        np.append(factors.starts, n_cells),
    )
    n = len(order) + int(counts.max(initial=0))
    scratch, totals, row = _scratch(n, n_cells + _FIRST_MESSAGE_CELLS), np.empty(n_rows), 0
    scratch.logs[:n_cells] = factors.logs
    n_steps = 50 * n_cells + 40 * draws.size
    while row < n_rows:
        sweep = buckets.sweep_listed.for_steps(n_steps)
        row, needed = sweep(layout, scratch, row, limit, draws, totals)
        if needed:
            scratch = _grown(scratch, n_cells, n_cells + 2 * (int(needed) - n_cells))
            n_steps = 50 * (int(needed) - n_cells)
    return totals + factors.constants, scratch


def _listed_order(cases: Cases) -> list[int]:
    model, is_hidden = cases.model, cases.is_ever_hidden
    families = (model.families[at] for at in np.flatnonzero(cases.active.any(axis=1)))
    bags = least_degree(neighbours([at for at in family if is_hidden[at]] for family in families))
    return [at for at, _ in bags if model.arities[at]]


def _grown(old: buckets.Scratch, n_kept: int, n_cells: int) -> buckets.Scratch:
    scratch = _scratch(len(old.state), n_cells)
    scratch.logs[:n_kept], scratch.sums[:n_kept] = old.logs[:n_kept], old.sums[:n_kept]
    return scratch


def _order(model: Model, codes: Codes, target: int | None) -> list[int]:
    """One order of elimination for every row, with the target last."""
    kept = [] if target is None else [target]
    incomplete = set(np.flatnonzero(codes.max(axis=1, initial=0) == MISSING_CODE).tolist())
    observed = np.flatnonzero(codes.min(axis=1, initial=MISSING_CODE) != MISSING_CODE).tolist()
    families = (model.families[child] for child in model.ancestry([*observed, *kept]))
    bags = dict(least_degree(neighbours([at for at in f if at in incomplete] for f in families)))
    rest = [at for at in range(len(codes)) if at not in bags and at != target]
    return [*rest, *order_towards(bags, kept), *kept]


def _layout(model: Model, order: Sequence[int], rank: Sequence[int]) -> buckets.Layout:
    axes = []
    for child in order:
        shape = model.tables[child].shape
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        axes += sorted(zip((rank[at] for at in model.families[child]), strides, strict=True))
    fields = (
        [model.arities[at] for at in order],
        [rank[at] for at in reversed(model.order)],
        [0, *accumulate(len(model.families[at]) for at in order)],
        *zip(*axes, strict=True),
        [0, *accumulate(model.tables[at].size for at in order)],
    )
    return buckets.Layout(*(np.array(field, dtype=np.int64) for field in fields))


def _scratch(n: int, n_cells: int) -> buckets.Scratch:
    def integers(*shape: int) -> Integers:
        return np.zeros(shape, dtype=np.int64)

    return buckets.Scratch(
        logs=np.zeros(n_cells),
        sums=np.zeros(n_cells),
        base=integers(2 * n),
        width=integers(2 * n),
        scope=integers(2 * n, buckets.WIDEST),
        stride=integers(2 * n, buckets.WIDEST),
        cell=integers(2 * n),
        following=integers(2 * n),
        bucket=integers(n),
        state=integers(n),
        needed=np.zeros(n, dtype=np.bool_),
        chances=np.zeros((n, MAX_STATES)),
    )
