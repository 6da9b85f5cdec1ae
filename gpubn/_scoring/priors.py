"""Soft priors on edges, as a wrapper around any local score."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Real
from typing import NamedTuple, cast

import numpy as np

from gpubn._additions import BestAdditions, Wanted
from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._errors import GpubnError
from gpubn._families import Families, padded
from gpubn._family_scores import FamilyScores
from gpubn._graphs.dag import as_edges
from gpubn._local_score import (
    Bounded,
    Bounds,
    Gaussian,
    HasCovariance,
    LevelScorer,
    LevelScores,
    Linearisable,
    Listed,
    LocalScore,
    ScoresLevels,
    ScoreWrapper,
    ScreensTriples,
    SelectsOnDevice,
    Subsampled,
    edge_weights,
)
from gpubn._names import Edge, NameIndex
from gpubn.scores import Score


class EdgeOdds(NamedTuple):
    """The edges that have a prior p, and ln(p / (1 − p)) for each."""

    parents: Positions
    children: Positions
    log_odds: Floats


def edge_odds(priors: Mapping[Edge, float] | None, index: NameIndex) -> EdgeOdds | None:
    """Check what the user gave as `edge_priors`."""
    if not isinstance(priors, Mapping | None):
        raise GpubnError(f"edge_priors must be a dict from (parent, child) to p, not {priors!r}.")
    if not priors:
        return None
    odds: dict[tuple[int, int], float] = {}
    for (parent, child), p in zip(as_edges(list(priors)), priors.values(), strict=True):
        shown = f"{parent!r} → {child!r}"
        if isinstance(p, bool) or not isinstance(p, Real) or not 0 < float(p) < 1:
            raise GpubnError(
                f"The prior of the edge {shown} must lie between 0 and 1, not {p!r}. "
                "To require or forbid an edge, use Constraints."
            )
        edge = index.position(parent, "edge_priors"), index.position(child, "edge_priors")
        if edge[0] == edge[1] or edge in odds:
            raise GpubnError(f"edge_priors holds {shown} twice, or as a loop. Remove it.")
        odds[edge] = math.log(p) - math.log1p(-float(p))
    parents, children = np.array(list(odds), dtype=np.int32).T
    return EdgeOdds(parents, children, np.array(list(odds.values())))


def with_priors(score: LocalScore, odds: EdgeOdds | None) -> LocalScore:
    return score if odds is None else WithEdgePriors(score, odds)


class WithEdgePriors(ScoreWrapper):
    """Adds an edge's log-odds to the score of every family that holds it."""

    def __init__(self, inner: LocalScore, odds: EdgeOdds) -> None:
        self._inner, self._odds = inner, odds
        self.n, self.n_rows, self.batch_size = inner.n, inner.n_rows, inner.batch_size
        self.has_uneven_rows, self.slowness = inner.has_uneven_rows, inner.slowness
        # Large odds on a small table would not fit the inner score's fixed point, so drop bits.
        reach = -inner.floor + float(np.abs(odds.log_odds).sum()) * inner.scale
        self._shift = max(math.frexp(reach * self.n)[1] - 61, 0)
        self.scale = inner.scale / 2**self._shift
        self.floor, self.tolerance = -int(reach / 2**self._shift), inner.tolerance
        # [child, parent], with a last column of zeros for padding.
        self._nats = np.zeros((self.n, self.n + 1))
        self._nats[odds.children, odds.parents] = odds.log_odds
        # The children whose scores are the inner score's own, which may then choose among them.
        self._is_plain: Flags = np.asarray(~self._nats.any(axis=1) & (self._shift == 0))

    def families(self, children: Positions, parents: Positions) -> Integers:
        return self._with_odds(self._inner.families(children, parents), children, parents)

    def additions(self, children: Positions, parents: Positions) -> Integers:
        return self._rows_with_odds(self._inner.additions(children, parents), children, parents)

    def best_additions(
        self, children: Positions, parents: Positions, wanted: Wanted
    ) -> BestAdditions:
        if not self._has_costly_rows:
            return LocalScore.best_additions(self, children, parents, wanted)
        best, is_plain = BestAdditions.empty(len(children), wanted), self._is_plain[children]
        if is_plain.any():
            batch = children[is_plain], parents[is_plain]
            best.put(is_plain, self._inner.best_additions(*batch, wanted))
        return self._with_the_rest(best, children, parents, wanted)

    def _singles(self) -> Integers:
        return (self._inner.singles >> self._shift) + self._fixed(self._nats[:, :-1])

    def precise(self, children: Positions, parents: Positions) -> Floats:
        held = self._nats[children[:, None], parents].sum(axis=1)
        return np.asarray(self._inner.precise(children, parents) + held)

    def level_seconds(self, n_families: float, n_parents: int) -> float:
        return self._inner.level_seconds(n_families, n_parents)

    def additions_seconds(self, n_parents: int) -> float:
        return self._inner.additions_seconds(n_parents)

    def under(self, score: Score) -> LocalScore:
        return self._inner.under(score)

    def edge_weights(self, given: int | None) -> Floats:
        return np.asarray(edge_weights(self._inner, given) + self._nats[:, :-1])

    def bounds(self, allowed: Flags, *, tight: bool) -> Bounds | None:
        """A family can gain at most every positive log-odds into its child."""
        inner = self._inner
        if not (isinstance(inner, Bounded) and (own := inner.bounds(allowed, tight=tight))):
            return None
        helps = self._fixed(np.maximum(self._nats[:, :-1], 0))
        ceilings = (own.ceilings >> self._shift) + helps.sum(axis=1)
        per_combination = own.per_combination / 2**self._shift
        inert = own.inert & ~helps.any(axis=0)
        return Bounds(ceilings, per_combination, own.arities, inert, own.per_parent >> self._shift)

    def level_scorer(self, may_prune: Flags) -> LevelScorer | None:
        """Pruning takes it that a parent must pay for itself, which a favoured one need not."""
        if self._shift or not isinstance(self._inner, ScoresLevels):
            return None
        own = self._inner.level_scorer(may_prune & (self._nats <= 0).all(axis=1))
        return own and _LevelsWithOdds(own, self._with_odds)

    def best_singles(self, wanted: Wanted) -> BestAdditions | None:
        inner = self._inner
        if not (isinstance(inner, SelectsOnDevice) and (best := inner.best_singles(wanted))):
            return None
        return self._with_the_rest(best, self.variables, padded([()] * self.n), wanted)

    def undominated(self, max_parents: int, allowed: Flags | None) -> Families | None:
        if not (isinstance(self._inner, SelectsOnDevice) and self._is_plain.any()):
            return None
        own = self._inner.undominated(max_parents, allowed)
        return own and own.only(self._is_plain[own.children])

    def subsample(self) -> LocalScore | None:
        own = self._inner.subsample() if isinstance(self._inner, Subsampled) else None
        return own and WithEdgePriors(own, self._odds)

    def interacting_triples(self, effort: float) -> Positions | None:
        inner = self._inner
        return inner.interacting_triples(effort) if isinstance(inner, ScreensTriples) else None

    def gaussian(self) -> Gaussian | None:
        own = self._inner.gaussian() if isinstance(self._inner, HasCovariance) else None
        return own and own._replace(edge_costs=own.edge_costs - self._nats[:, :-1])

    def linearised(self) -> LocalScore | None:
        own = self._inner.linearised() if isinstance(self._inner, Linearisable) else None
        return own and WithEdgePriors(own, self._odds)

    def estimated_additions(self, children: Positions, parents: Positions) -> Integers:
        if not isinstance(self._inner, Linearisable):
            return self.additions(children, parents)
        rows = self._inner.estimated_additions(children, parents)
        return self._rows_with_odds(rows, children, parents)

    def has_interactions(self, children: Positions, parents: Positions) -> Flags:
        return cast(Linearisable, self._inner).has_interactions(children, parents)

    def seconds(self, children: Positions, parents: Positions, *, each: bool = False) -> Floats:
        if not isinstance(self._inner, Linearisable):
            return np.zeros(len(children))
        return self._inner.seconds(children, parents, each=each)

    def listed(self) -> FamilyScores | None:
        if not (isinstance(self._inner, Listed) and (own := self._inner.listed())):
            return None
        scores = self._with_odds(own.scores, own.children, own.parents)
        return FamilyScores.of(self.n, [Families(own.children, own.parents, scores)], self.scale)

    @cached_property
    def _has_costly_rows(self) -> bool:
        """Whether whole rows of additions must cross from a GPU, or take long fits.

        Only then does the inner score's choice for some children repay a second call for the rest.
        """
        return self.batch_size > 1 or self.linearised() is not None

    def _with_the_rest(
        self, best: BestAdditions, children: Positions, parents: Positions, wanted: Wanted
    ) -> BestAdditions:
        """Fill in the children that have priors, whose additions are chosen from whole rows."""
        rest = ~self._is_plain[children]
        best.put(rest, LocalScore.best_additions(self, children[rest], parents[rest], wanted))
        return best

    def _with_odds(self, scores: Integers, children: Positions, parents: Positions) -> Integers:
        held = self._fixed(self._nats[children[:, None], parents]).sum(axis=1)
        return np.asarray((scores >> self._shift) + held)

    def _rows_with_odds(self, rows: Integers, children: Positions, parents: Positions) -> Integers:
        added, each = self._fixed(self._nats[children]), np.arange(len(children))[:, None]
        held = added[each, parents].sum(axis=1, keepdims=True)
        added[each, parents] = 0
        return np.asarray((rows >> self._shift) + held + added[:, :-1])

    def _fixed(self, nats: Floats) -> Integers:
        return np.rint(nats * self.scale).astype(np.int64)


class _LevelsWithOdds(NamedTuple):
    inner: LevelScorer
    with_odds: Callable[[Integers, Positions, Positions], Integers]

    def reaches(self, n_parents: int) -> bool:
        return self.inner.reaches(n_parents)

    def score(self, children: Positions, parents: Positions, to_beat: Integers) -> LevelScores:
        rows, scores, may_grow = self.inner.score(children, parents, to_beat)
        return LevelScores(rows, self.with_odds(scores, children[rows], parents[rows]), may_grow)
