"""What a posterior must take off an edge for having seen it in completed rows."""

import numpy as np

from gpubn._arrays import Codes
from gpubn._draws import Draws
from gpubn._families import as_batch, unpadded, without_parent
from gpubn._learning.incomplete.observed_rows import ObservedRows
from gpubn._learning.plan import Plan
from gpubn._local_score import LocalScore
from gpubn._progress import report_progress
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.priors import EdgeOdds

# An edge is looked at once it has this probability. One that gains so many nats in the observed
# rows is beyond doubt, and a discount would only hand its place to a proxy.
_NOTICEABLE, _BEYOND_DOUBT = 0.02, 10.0


class Discounts:
    """A completed row repeats what one graph believed, so it makes that graph's edges look surer.

    Each doubtful pair is charged what it gains in the completed rows beyond what it gains in the
    rows that observe it. Both directions pay alike, so that equivalent graphs still tie.
    """

    def __init__(self, plan: Plan, score: LocalScore, completed: PackedTable, codes: Codes) -> None:
        """`score` has no priors. `codes` shows which cells of the `completed` rows were missing."""
        self._plan, self._score, self._observed = plan, score, ObservedRows(completed, codes)
        # With no row to show it, an edge has the odds that the score gives it beforehand.
        self._unseen = -plan.score._parameter_cost(completed.total)
        self._unseen -= plan.score._edge_cost(score.n, completed.total)
        self._nats: dict[frozenset[int], float] = {}

    def charge(self, draws: Draws) -> float:
        """Look at the pairs that are new in these draws, each in its commonest family.

        Returns about how far that moves any edge's probability.
        """
        arcs, moved = draws.arcs(), 0.0
        adjacencies, sets = arcs + arcs.T, unpadded(draws.sets)
        children = np.zeros(len(sets), dtype=np.int64)
        children[draws.rows] = np.arange(len(arcs))
        for row in np.argsort(-np.bincount(draws.rows.ravel()), kind="stable").tolist():
            child, parents = children.item(row), sets[row]
            asked = [
                x
                for x in parents
                if adjacencies[child, x] > _NOTICEABLE
                and frozenset((child, x)) not in self._nats
                and x not in self._plan.rules.required[child]
                and self._observed.is_lacking(child, parents, x)
            ]
            if not asked:
                continue
            report_progress()
            smaller = (without_parent(parents, x) for x in asked)
            scores = self._score.precise(*as_batch([(child, x) for x in (parents, *smaller)]))
            seen = self._observed.gains(child, parents, asked, self._plan.score, self._plan.local)
            seen[seen == -np.inf] = self._unseen
            nats = np.where(seen < _BEYOND_DOUBT, np.minimum(seen - (scores[0] - scores[1:]), 0), 0)
            self._nats |= {frozenset((child, x)): own for x, own in zip(asked, nats, strict=True)}
            moved = max(moved, float((adjacencies[child, asked] * -np.expm1(nats)).max()))
        return moved

    def with_priors(self) -> EdgeOdds | None:
        """The discounts, added to the user's own log-odds."""
        own = self._plan.odds
        odds = {(x, y): nats for x, y, nats in zip(*own, strict=True)} if own else {}
        for (x, y), nats in self._nats.items():
            odds |= {edge: odds.get(edge, 0.0) + nats for edge in ((x, y), (y, x)) if nats}
        if not odds:
            return None
        parents, children = np.array(list(odds), dtype=np.int32).T
        return EdgeOdds(parents, children, np.array(list(odds.values())))
