"""The total weight of all DAGs, by inclusion and exclusion over sources (Tian and He 2009).

A set of variables is a mask of bits. It is ancestral in a graph if it holds all its members'
parents. Z_v(U) is the weight of v's parent sets within U. A step from U adds a set T of other
variables, each with its parents in U, and weighs −Π (−Z_v(U)) over the v in T. The weights of all
paths of steps from no variables to every one then sum to that of all DAGs, in O(3ⁿ).

The signs alternate, but do not lose the answer. All that passes through one step is the weight of
some of the DAGs, so no rounding error is magnified beyond its own share of the total.
"""

from collections.abc import Callable

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError
from gpubn._family_scores import FamilyScores
from gpubn._progress import report_progress
from gpubn._threads import for_each

# So many steps fit in the CPU's cache.
_STEPS_AT_ONCE = 1 << 16
_SECONDS_A_STEP = 1e-8
# A set that is reached with less than this is ancestral in no graph that matters.
_NEGLIGIBLE = 1e-40


class DagSums:
    """Weights may differ by millions of nats, so each is a mantissa times e to a whole power."""

    def __init__(self, sets: FamilyScores, threads: int) -> None:
        self.sets, self.n, self._threads = sets, (n := sets.n), threads
        self.masks = np.append(1 << np.arange(n), 0)[sets.parents].sum(axis=1)
        # [v, U]: whether v is in U, and ln Z_v(U).
        self.holds = np.array([np.arange(1 << n) >> v & 1 for v in range(n)], dtype=np.bool_)
        self.log_z = np.array([self.partial_sums(v)[-1] for v in range(n)])
        self.sizes = self.holds.sum(axis=0)
        levels = [np.flatnonzero(self.sizes == size) for size in range(n)]

        # [U]: the power of the best order of the variables outside U. It is their unit of weight.
        self._powers, self._units = np.rint(self.log_z), np.zeros(1 << n)
        for level in reversed(levels):
            each = self._powers[:, level] + self._units[level | 1 << np.arange(n)[:, None]]
            self._units[level] = each.max(axis=0, where=~self.holds[:, level], initial=-np.inf)
        if self._units[0] == -np.inf:
            raise GpubnError("The parent sets allow no acyclic graph. Loosen the constraints.")
        self._mantissas = np.exp(gap(self.log_z, self._powers))

        # [U]: the weight of the DAGs on U, and that of all ways to complete one.
        self._before, self.after = np.zeros((2, 1 << n))
        self._before[0] = self.after[-1] = 1.0
        # [v, U]: in proportion to the probability that U is all of v's non-descendants.
        self.splits = np.zeros((n, 1 << n))
        for size, level in enumerate(levels):
            levels[size] = level[np.abs(self._before[level]) > _NEGLIGIBLE]
            self.in_batches(self._forward, levels[size], threads=1)
        for level in reversed(levels):
            self.in_batches(self._backward, level)

    def partial_sums(self, child: int) -> Floats:
        """[b, U]: ln of the weight of the sets within U that lack none of its bits from b on."""
        report_progress()
        rows = slice(self.sets.starts[child], self.sets.starts[child + 1])
        scores, sums = self.sets.scores[rows], np.full((self.n + 1, 1 << self.n), -np.inf)
        sums[0, self.masks[rows]] = (scores - scores[:1]) / self.sets.scale
        for bit in range(self.n):
            sums[bit + 1] = sums[bit]
            without, with_bit = sums[bit + 1].reshape(-1, 2, 1 << bit).swapaxes(0, 1)
            np.logaddexp(without, with_bit, out=with_bit)
        return sums

    def outside(self, placed: Integers) -> Integers:
        """[j, U]: the variables that are not in U, for sets of one size."""
        return np.nonzero(~self.holds[:, placed].T)[1].reshape(len(placed), -1).T

    def steps(self, placed: Integers) -> tuple[Floats, Integers]:
        """[T, U]: Π (−Z_v(U)) in the units of U and U ∪ T, and U ∪ T. T's bits are `outside`."""
        others = self.outside(placed)
        ends = over_subsets(np.add, placed, 1 << others)
        powers = over_subsets(np.add, -self._units[placed], self._powers[others, placed])
        powers += self._units.take(ends)
        weights = over_subsets(np.multiply, np.ones(len(placed)), -self._mantissas[others, placed])
        weights *= np.exp(powers, out=powers)
        weights[0] = 0.0
        return weights, ends

    def in_batches(
        self, work: Callable[[Integers], None], placed: Integers, threads: int | None = None
    ) -> None:
        """Call `work` on these sets of one size, a few at a time."""
        if len(placed):
            n_steps = 1 << self.n - placed.item(0).bit_count()
            size = max(_STEPS_AT_ONCE // n_steps, 1)
            batches = np.split(placed, range(size, len(placed), size))
            seconds = len(placed) * n_steps * _SECONDS_A_STEP
            for_each(work, batches, seconds, threads or self._threads)

    def _forward(self, placed: Integers) -> None:
        weights, ends = self.steps(placed)
        np.subtract.at(self._before, ends.ravel(), (weights * self._before[placed]).ravel())

    def _backward(self, placed: Integers) -> None:
        """The steps that hold v sum to the completions in which v is the only source."""
        weights, ends = self.steps(placed)
        weights *= self.after.take(ends)
        for variables in self.outside(placed)[::-1]:
            weights, with_variable = weights.reshape(2, -1, len(placed))
            self.splits[variables, placed] = -with_variable.sum(axis=0) * self._before[placed]
            weights += with_variable
        self.after[placed] = -weights[0]


def over_subsets(combine: np.ufunc, first: np.ndarray, members: np.ndarray) -> np.ndarray:
    """[T, …]: `first` combined with the rows of `members` whose bits T has."""
    found = np.empty((1 << len(members), len(first)), dtype=first.dtype)
    found[0] = first
    for bit, member in enumerate(members):
        combine(found[: 1 << bit], member, out=found[1 << bit : 2 << bit])
    return found


def gap(logs: Floats, others: Floats) -> Floats:
    """`logs` less `others`, and −inf wherever `logs` is."""
    return np.asarray(logs - np.maximum(others, -1e300))
