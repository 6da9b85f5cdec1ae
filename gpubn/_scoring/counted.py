"""The scores that come from a table's counts: a back end's sums, less a penalty."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from gpubn._additions import BestAdditions, Wanted
from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._backends.protocol import Penalties, arity_classes
from gpubn._backends.terms import MAX_COMBINATIONS, Term, combinations
from gpubn._families import Families, padded, set_sizes
from gpubn._local_score import (
    Bounded,
    Bounds,
    LevelScorer,
    LocalScore,
    ScoresLevels,
    ScreensTriples,
    SelectsOnDevice,
    Subsampled,
    finest_scale,
)
from gpubn._scoring.interactions import interacting_triples
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.penalty import Penalty
from gpubn._scoring.subsets import SubsetScorer
from gpubn.scores import LogLikelihood, Score

# With more columns, the others determine each one in any real table, and the ceiling is 0.
_MAX_FOR_CEILINGS = 100
# Fractional weights make counting several times as slow, which matters from so many cells on.
_MIN_CELLS_TO_RESAMPLE = 200_000
# Rounded to so many parts of a nat, a cell's term is as exact as anyone can read it.
_FINE_ENOUGH = 2.0**32
_SPEED_OF_ADDITIONS = 12
_SCORES_AT_ONCE = 1 << 16


class CountedScore(LocalScore, Bounded, ScoresLevels, SelectsOnDevice, Subsampled, ScreensTriples):
    """On a table with missing values only `precise` and `single_gains` apply.

    No search could use its scores: a family with fewer rows has less to explain, and scores higher.
    """

    def __init__(self, table: PackedTable, score: Score) -> None:
        self.table, self.score = table, score
        self.arities = table.arities
        self.n, self.n_rows = len(self.arities), table.dataset.n_rows
        self.has_uneven_rows = bool(table.intervened_on)
        self.batch_size = table.backend.batch_size
        prior, shared = score._dirichlet()
        # No sum over one table's cells passes this many nats.
        self._span = (max(table.total, self.n_rows) + 16) * (1024 if shared else 64)
        self.scale = finest_scale(self._span * self.n)
        self.floor = -int(self._span * self.scale)
        self.tolerance = int(1e-11 * table.total * self.scale) + 256
        self.term = Term(self.scale, table.unit, prior, shared)
        self.penalty = Penalty(score, table, self.scale, self.floor)

    def families(self, children: Positions, parents: Positions) -> Integers:
        q = combinations(self.arities, parents)
        sums = self.table.backend.families(self.term, children, parents)
        sums -= self.penalty.fixed(children, q, set_sizes(parents))
        return np.maximum(sums, self.floor, out=sums)

    def additions(self, children: Positions, parents: Positions) -> Integers:
        penalties = self._penalties(children, parents)
        scores = self.table.backend.additions(self.term, children, parents, penalties)
        self.penalty.charge_constants(scores, children, parents)
        return scores

    def best_additions(
        self, children: Positions, parents: Positions, wanted: Wanted
    ) -> BestAdditions:
        penalties = self._penalties(children, parents)
        return self.table.backend.best_additions(self.term, children, parents, penalties, wanted)

    def _singles(self) -> Integers:
        """From the sums over pairs, so that each pair is counted once for both directions."""
        variables, backend, term = self.variables, self.table.backend, self.term
        none = padded([()] * self.n)
        scores = backend.pairs(term, self.n)
        if term.prior and not term.shared:
            # K2's prior for a combination depends on the child's arity.
            for arity in np.unique(self.arities).tolist():
                own = term._replace(prior=term.prior * arity)
                scores[self.arities == arity] -= backend.extensions(own, none[:1], variables[:1])
        else:
            scores -= scores.diagonal().copy()
        classes = np.searchsorted(arity_classes(self.arities), self.arities)
        by_arity, step = self._penalties(variables, none).by_arity, _SCORES_AT_ONCE // self.n + 1
        for first in range(0, self.n, step):
            scores[first : first + step] -= by_arity[first : first + step].take(classes, axis=1)
        np.maximum(scores, self.floor, out=scores)
        self.penalty.charge_constants(scores, variables, none)
        scores[variables, variables] = self.families(variables, none)
        if uneven := self.table.intervened_on:
            scores[uneven] = self.additions(variables[uneven], none[uneven])
        return scores

    def precise(
        self, children: Positions, parents: Positions, masks: Positions | None = None
    ) -> Floats:
        """`masks` leaves out further rows."""
        table, term, families = self.table, self._fine_term, (children, parents, masks)
        nats = table.backend.families(term, *families) / term.scale
        arities = np.append(self.arities, 1).astype(np.float64)[parents]
        beyond = np.log(arities).sum(axis=1) - math.log(MAX_COMBINATIONS)
        if term.shared and (beyond > 0).any():
            # With so small a prior, the score is linear in its logarithm.
            lighter = table.backend.families(term._replace(prior=term.prior / math.e), *families)
            nats -= np.rint(nats - lighter / term.scale) * np.maximum(beyond, 0)
        n_rows = table.weight_in(table.masks.of_families(*families))
        with np.errstate(over="ignore"):
            q = arities.prod(axis=1)
            return nats - self.penalty.nats(children, q, set_sizes(parents), n_rows)

    def single_gains(self) -> Floats:
        """[child, parent]: what one parent adds in nats, on the rows that count for the two."""
        table, term, variables = self.table, self._fine_term, self.variables
        gains = table.backend.gains(term, variables, padded([()] * self.n)) / term.scale
        q, ones = self.arities.astype(np.float64), np.ones(self.n)
        for child, row in enumerate(gains):
            children = np.full(self.n, child, dtype=np.int32)
            n_rows = table.weight_in(table.masks.of_families(children, variables[:, None]))
            row -= self.penalty.nats(children, q, 1, n_rows)
            row += self.penalty.nats(children, ones, 0, n_rows)
            row[n_rows == 0] = 0
        np.fill_diagonal(gains, 0)
        return gains

    def under(self, score: Score) -> CountedScore:
        return self if score == self.score else CountedScore(self.table, score)

    def bounds(self, allowed: Flags, *, tight: bool) -> Bounds:
        """The ceiling is LL(X | every parent that it may have), or else 0.

        That holds for K2 and BDeu too: a likelihood's mean under a prior is below its maximum.
        """
        ceilings = np.zeros(self.n, dtype=np.int64)
        if tight and self.n <= _MAX_FOR_CEILINGS:
            others = padded([np.flatnonzero(row).tolist() for row in allowed])
            nats = self.under(LogLikelihood()).precise(self.variables, others)
            ceilings = np.rint(nats * self.scale).astype(np.int64)
        penalty, inert = self.penalty, self.arities == 1
        return Bounds(ceilings, penalty.per_combination, self.arities, inert, penalty.per_parent)

    def level_seconds(self, n_families: float, n_parents: int) -> float:
        """On `cpu`. Families with the same members share a table, if they have the same rows."""
        n_sets = math.inf if self.has_uneven_rows else math.comb(self.n, n_parents + 1)
        n_cells, n_rows = math.exp(np.log(self.arities).mean() * (n_parents + 1)), self.n_rows
        each = min(n_cells * (3e-8 + 5e-12 * n_rows), 6e-8 * n_rows) + 3e-10 * n_rows
        if self.term.prior and not self.term.shared:
            each *= len(self._classes)  # K2 counts the parents again for each arity.
        return 1e-6 * n_families + min(n_families, n_sets) * each

    def additions_seconds(self, n_parents: int) -> float:
        """They share the counting of the family itself, and need no Python for each."""
        return self.level_seconds(self.n, n_parents) / _SPEED_OF_ADDITIONS

    def level_scorer(self, may_prune: Flags) -> LevelScorer | None:
        if self.has_uneven_rows:
            return None
        return SubsetScorer(self.table, self.term, self.penalty, self.tolerance, may_prune)

    def best_singles(self, wanted: Wanted) -> BestAdditions | None:
        if self.table.backend_name != "cuda":
            return None
        # Counting each pair twice there costs less than fetching every score.
        return self.best_additions(self.variables, padded([()] * self.n), wanted)

    def undominated(self, max_parents: int, allowed: Flags | None) -> Families | None:
        if self.has_uneven_rows or (linear := self.penalty.as_linear()) is None:
            return None
        backend = self.table.backend
        return backend.undominated(self.term, linear, max_parents, self.tolerance, allowed)

    def subsample(self) -> CountedScore | None:
        """The score on a sample of a long table, or on a resample that has no weights."""
        table = self.table
        has_fractions = table.total / table.unit > 1 << 31 and table.unit < 1
        sample = table.subsample()
        if sample is None and has_fractions:
            n_rows = table.effective_rows()
            sample = table.sample(n_rows) if n_rows * self.n >= _MIN_CELLS_TO_RESAMPLE else None
        return None if sample is None else CountedScore(sample, self.score)

    def interacting_triples(self, effort: float) -> Positions | None:
        return interacting_triples(self.table, effort)

    def _penalties(self, children: Positions, parents: Positions) -> Penalties:
        q = combinations(self.arities, parents)[:, None] * self._classes
        n_parents = set_sizes(parents)[:, None] + (self._classes > 1)
        return Penalties(self.penalty.fixed(children[:, None], q, n_parents), self.floor)

    @cached_property
    def _classes(self) -> Positions:
        return arity_classes(self.arities)

    @property
    def _fine_term(self) -> Term:
        """One family's sum has room for more digits than that of a whole graph."""
        if self.scale >= _FINE_ENOUGH:
            return self.term
        return self.term._replace(scale=finest_scale(self._span))
