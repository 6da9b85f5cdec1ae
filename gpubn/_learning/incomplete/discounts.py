"""What a posterior must take off an edge for having seen it in completed rows."""

import numpy as np

from gpubn._arrays import Codes, Floats
from gpubn._draws import Draws
from gpubn._families import as_batch, unpadded, without_parent
from gpubn._learning.incomplete.observed_rows import ObservedRows
from gpubn._learning.plan import Plan
from gpubn._local_score import LocalScore
from gpubn._progress import report_progress
from gpubn._scoring.packed import PackedTable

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
        self._is_charged = np.zeros((score.n, score.n), dtype=np.bool_)

    def __call__(self, draws: Draws) -> Floats | None:
        """[child, parent]: nats for the pairs that are new in these draws, or None if none pays.

        Each pair is judged in its commonest family.
        """
        arcs, sets = draws.arcs(), unpadded(draws.sets)
        is_open, found = (arcs + arcs.T > _NOTICEABLE) & ~self._is_charged, np.zeros_like(arcs)
        self._is_charged |= is_open
        children = np.zeros(len(sets), dtype=np.int64)
        children[draws.rows] = np.arange(len(arcs))
        for row in np.argsort(-np.bincount(draws.rows.ravel()), kind="stable").tolist():
            child, parents = children.item(row), sets[row]
            asked = [
                x
                for x in parents
                if is_open[child, x]
                and x not in self._plan.rules.required[child]
                and self._observed.is_lacking(child, parents, x)
            ]
            is_open[child, list(parents)] = is_open[list(parents), child] = False
            if not asked:
                continue
            report_progress()
            smaller = (without_parent(parents, x) for x in asked)
            scores = self._score.precise(*as_batch([(child, x) for x in (parents, *smaller)]))
            seen = self._observed.gains(child, parents, asked, self._plan.score, self._plan.local)
            seen[seen == -np.inf] = self._unseen
            nats = np.where(seen < _BEYOND_DOUBT, np.minimum(seen - (scores[0] - scores[1:]), 0), 0)
            found[child, asked] = found[asked, child] = nats
        return found if found.any() else None
