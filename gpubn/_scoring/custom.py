"""A user's own function as a local score."""

import math
from collections.abc import Callable
from numbers import Real

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._errors import GpubnError
from gpubn._families import Family, padded, unpadded
from gpubn._local_score import LocalScore, WeighsEdges, finest_scale, mutual_information
from gpubn._progress import report_progress
from gpubn._scoring.packed import PackedTable
from gpubn.scores import Custom, Score

# Fixed point needs a range. It reaches this many times the largest score with at most one parent.
_HEADROOM = 1 << 20


class CustomScore(LocalScore, WeighsEdges):
    """Nothing is known about the function, so it offers no bounds and nothing is pruned."""

    def __init__(
        self, table: PackedTable, score: Custom, from_rows: Callable[[], LocalScore]
    ) -> None:
        """`from_rows` makes a built-in score of the table, for the methods that need one too."""
        self._table, self._score, self._from_rows = table, score, from_rows
        self._names = table.dataset.names
        self._known: dict[Family, float] = {}
        self.n, self.n_rows, self.tolerance = len(self._names), table.dataset.n_rows, 4
        self._span = 0.0

    @property
    def scale(self) -> float:  # type: ignore[override]
        return finest_scale(self._reach() * self.n)

    @property
    def floor(self) -> int:  # type: ignore[override]
        return -int(self._reach() * self.scale)

    def _reach(self) -> float:
        if not self._span:
            # Each variable alone, and with the next one as its parent.
            sets = [()] * self.n + [((x + 1) % self.n,)[: self.n - 1] for x in range(self.n)]
            sizes = np.abs(self.precise(np.tile(self.variables, 2), padded(sets)))
            self._span = _HEADROOM * (float(sizes[np.isfinite(sizes)].max(initial=0)) or 1024)
        return self._span

    def families(self, children: Positions, parents: Positions) -> Integers:
        nats, reach = self.precise(children, parents), self._reach()
        if nats.max(initial=0) > reach:
            raise GpubnError(
                f"The custom score gives {self._names[children[nats.argmax()]]!r} the value "
                f"{nats.max():.3g}, over a million times those of the smallest families. "
                "Use -inf to rule a family out, and Constraints to require one."
            )
        return np.rint(np.maximum(nats, -reach) * self.scale).astype(np.int64)

    def precise(self, children: Positions, parents: Positions) -> Floats:
        families = zip(children.tolist(), unpadded(parents), strict=True)
        return np.array([self._value((child, tuple(sorted(own)))) for child, own in families])

    def under(self, score: Score) -> LocalScore:
        return self if score == self._score else self._from_rows().under(score)

    def edge_weights(self, given: int | None) -> Floats:
        if given is not None:
            return mutual_information(self, given)
        return np.asarray((self.singles - self.singles.diagonal()[:, None]) / self.scale)

    def _value(self, family: Family) -> float:
        if family not in self._known:
            report_progress()
            child, parents = self._names[family[0]], tuple(self._names[x] for x in family[1])
            value = self._score.function(child, parents)
            if not isinstance(value, Real) or not float(value) < math.inf:
                raise GpubnError(
                    f"The custom score gives {value!r} for {child!r} with the parents {parents!r}. "
                    "It must give a number, or -inf to rule the family out."
                )
            self._known[family] = float(value)
        return self._known[family]
