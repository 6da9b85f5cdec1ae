"""Variable elimination on logarithms, so that no amount of evidence underflows."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from networkx.algorithms.approximation.treewidth import min_fill_in_heuristic

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._names import listing
from gpubn._network.model import Model

# A variable's position to the code of its observed state.
Evidence: TypeAlias = Mapping[int, int]
Neighbours: TypeAlias = dict[int, set[int]]

_BYTES_A_CELL = 32.0  # A bucket, its exponentials, and the messages that go in and out.
_FEW_CELLS = 256


class TooLargeError(GpubnError):
    """The elimination does not fit in memory; sampling may still answer."""


class Factor(NamedTuple):
    scope: tuple[int, ...]
    logs: Floats


class Bucket(NamedTuple):
    """The product of all that mention `variable`, which is its first axis."""

    variable: int
    others: tuple[int, ...]
    logs: Floats


def log_sum(logs: Floats) -> Floats:
    """ln Σ exp over the first axis."""
    if logs.size < _FEW_CELLS:
        return np.asarray(np.logaddexp.reduce(logs))
    top = np.maximum(logs.max(axis=0), np.finfo(np.float64).min)  # −inf minus itself is NaN.
    shifted = logs - top
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(shifted, out=shifted).sum(axis=0)) + top)


def log_max(logs: Floats) -> Floats:
    return np.asarray(logs.max(axis=0))


def impossible(model: Model, evidence: Evidence) -> GpubnError:
    settings = (
        f"{model.variables[at].name}={model.variables[at].states[code]}"
        for at, code in evidence.items()
    )
    return GpubnError(
        f"The evidence has probability zero in this network: {listing(settings)}. "
        "Leave part of it out, or fit with a prior so that nothing is impossible."
    )


def observed_factors(model: Model, children: Iterable[int], evidence: Evidence) -> list[Factor]:
    """The tables of `children`, cut down to the evidence. Constant variables lose their axes."""
    factors = []
    for child in children:
        family = model.families[child]
        codes = [evidence.get(at, 0 if model.arities[at] == 1 else None) for at in family]
        logs = model.log_tables[child][tuple(slice(None) if c is None else c for c in codes)]
        scope = tuple(at for at, code in zip(family, codes, strict=True) if code is None)
        if scope:
            factors.append(Factor(scope, logs))
        elif logs == -math.inf:
            raise impossible(model, evidence)
    return factors


@dataclass(frozen=True)
class Elimination:
    """Removes every variable of `factors` but those `kept`, in NetworkX's minimum-fill order."""

    model: Model
    evidence: Evidence
    factors: Sequence[Factor]
    # The way out, should it not fit in memory.
    advice: str
    kept: Sequence[int] = ()

    def remainder(self) -> Floats:
        """The logarithm of what is left after summing, with one axis for each kept variable."""
        *_, last = self._run(log_sum, keep_buckets=False)
        return last.logs

    def buckets(self, reduce: Callable[[Floats], Floats]) -> list[Bucket]:
        """Each bucket, the last eliminated first: its `others` all come before it."""
        return list(self._run(reduce, keep_buckets=True))[-2::-1]

    def _run(self, reduce: Callable[[Floats], Floats], keep_buckets: bool) -> Iterator[Bucket]:
        order = self._order(keep_buckets)
        rank = {at: step for step, at in enumerate((*order, *self.kept))}
        waiting: list[list[Factor]] = [[] for _ in range(len(order) + 1)]

        def file(factor: Factor) -> None:
            first = rank[factor.scope[0]] if factor.scope else len(order)
            waiting[min(first, len(order))].append(factor)

        # With all axes in the order of elimination, a product needs no transposing.
        for scope, logs in self.factors:
            axes = sorted(range(len(scope)), key=[rank[at] for at in scope].__getitem__)
            file(Factor(tuple(scope[axis] for axis in axes), logs.transpose(axes)))
        for step, variable in enumerate(order):
            members = {at for factor in waiting[step] for at in factor.scope}
            scope = tuple(sorted(members, key=rank.__getitem__))
            logs = self._product(waiting[step], scope)
            waiting[step] = []
            file(Factor(scope[1:], reduce(logs)))
            if keep_buckets:
                yield Bucket(variable, scope[1:], logs)
        logs = self._product(waiting[-1], self.kept)
        if logs.max() == -math.inf:
            raise impossible(self.model, self.evidence)
        yield Bucket(-1, tuple(self.kept), logs)

    def _product(self, factors: list[Factor], scope: Sequence[int]) -> Floats:
        arities = self.model.arities
        # Small factors first, so that few additions run over the whole bucket.
        factors.sort(key=lambda factor: factor.logs.size)
        terms = (
            logs.reshape([arities[at] if at in members else 1 for at in scope])
            for members, logs in factors
        )
        return sum(terms, start=next(terms, np.zeros(())))

    def _order(self, keep_buckets: bool) -> list[int]:
        scopes = [*(factor.scope for factor in self.factors), self.kept]
        bags = {}
        for variable, others in _triangulate(neighbours(scopes)):
            bags[variable] = others
            # Checked as it goes: on a dense graph, finishing the order alone takes minutes.
            self._require(variable, self._cells(variable, others))
        if keep_buckets and bags:
            cells = {at: self._cells(at, others) for at, others in bags.items()}
            self._require(max(cells, key=cells.__getitem__), sum(cells.values()))
        # The bags form a tree. Turning round the path from the kept variables to its root makes
        # them the root, and enlarges no bag.
        path = dict.fromkeys(self.kept)
        for variable, others in bags.items():
            if variable in path:
                path.update(dict.fromkeys(sorted(others)))
        return [at for at in bags if at not in path] + list(path)[len(self.kept) :][::-1]

    def _cells(self, variable: int, others: Iterable[int]) -> int:
        arities = self.model.arities
        return arities[variable] * math.prod(arities[at] for at in others)

    def _require(self, variable: int, n_cells: int) -> None:
        work = f"Eliminating {self.model.variables[variable].name!r}"
        try:
            require_memory(_BYTES_A_CELL * min(n_cells, 10**200), work, self.advice)
        except GpubnError as error:
            raise TooLargeError(str(error)) from None


def neighbours(scopes: Iterable[Sequence[int]]) -> Neighbours:
    """The graph that joins two variables if a scope holds both."""
    graph: Neighbours = {}
    for scope in scopes:
        for at in scope:
            graph.setdefault(at, set()).update(scope)
    for at, near in graph.items():
        near.discard(at)
    return graph


def _triangulate(graph: Neighbours) -> Iterator[tuple[int, set[int]]]:
    """Empty `graph`; yield each variable with its neighbours at the time."""
    # Leaves need no search, which keeps long chains linear.
    leaves = [at for at, near in graph.items() if len(near) <= 1]
    while graph:
        variable = leaves.pop() if leaves else min_fill_in_heuristic(graph)
        if variable is None:  # What is left is one clique.
            variable = next(iter(graph))
        elif variable not in graph:
            continue
        others = graph.pop(variable)
        yield variable, others
        for at in others:
            graph[at] |= others
            graph[at] -= {at, variable}
            if len(graph[at]) <= 1:
                leaves.append(at)
