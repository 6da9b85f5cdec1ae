"""A fixed list of scored parent sets as a local score, with no table behind it."""

from collections.abc import Sequence

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._errors import GpubnError
from gpubn._families import Families, Family, Parents, as_batch, unpadded
from gpubn._family_scores import FamilyScores
from gpubn._local_score import Listed, LocalScore, finest_scale


class StoredScore(LocalScore, Listed):
    def __init__(self, sets: Sequence[Sequence[tuple[float, Parents]]]) -> None:
        """`sets` holds, for each child, its parent sets with their scores."""
        self.n, self.tolerance = len(sets), 256
        # A set that is listed twice keeps its first score.
        self._nats: dict[Family, float] = {}
        for child, own in enumerate(sets):
            for score, parents in own:
                self._nats.setdefault((child, parents), score)
        nats = np.array(list(self._nats.values()))
        span = 2 * float(np.abs(nats).max(initial=1))
        self.scale = finest_scale(span * self.n)
        self.floor = -int(span * self.scale)
        families = Families(
            *as_batch(list(self._nats)), np.rint(nats * self.scale).astype(np.int64)
        )
        self._listed = FamilyScores.of(self.n, [families], self.scale)

    def listed(self) -> FamilyScores:
        return self._listed

    def families(self, children: Positions, parents: Positions) -> Integers:
        raise GpubnError(
            "This method needs a table, not scored parent sets. Use auto, anneal or exact."
        )

    def precise(self, children: Positions, parents: Positions) -> Floats:
        families = zip(children.tolist(), unpadded(parents), strict=True)
        return np.array([self._nats[family] for family in families])
