"""Variable elimination on logarithms, so that no amount of evidence underflows."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._names import listing
from gpubn._network.model import Model
from gpubn._network.triangulation import least_fill, neighbours, order_towards

# A variable's position to the code of its observed state.
Evidence: TypeAlias = Mapping[int, int]

_BYTES_A_CELL = 32.0  # A bucket, its exponentials, and the messages that go in and out.
_FEW_CELLS = 256


class TooLargeError(GpubnError):
    """The elimination does not fit in memory; sampling may still answer."""


class Factor(NamedTuple):
    scope: tuple[int, ...]
    logs: Floats

    def sorted_by(self, rank: Callable[[int], int]) -> "Factor":
        axes = sorted(range(len(self.scope)), key=[rank(at) for at in self.scope].__getitem__)
        return Factor(tuple(self.scope[axis] for axis in axes), self.logs.transpose(axes))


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


def log_product(model: Model, factors: Iterable[Factor], scope: Sequence[int]) -> Floats:
    """One axis for each of `scope`, whose order every factor's own axes must follow."""
    # Small factors first, so that few additions run over the whole bucket.
    terms = (
        logs.reshape([model.arities[at] if at in members else 1 for at in scope])
        for members, logs in sorted(factors, key=lambda factor: factor.logs.size)
    )
    return sum(terms, start=next(terms, np.zeros(())))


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
        for factor in self.factors:
            file(factor.sorted_by(rank.__getitem__))
        for step, variable in enumerate(order):
            members = {at for factor in waiting[step] for at in factor.scope}
            scope = tuple(sorted(members, key=rank.__getitem__))
            logs = log_product(self.model, waiting[step], scope)
            waiting[step] = []
            file(Factor(scope[1:], reduce(logs)))
            if keep_buckets:
                yield Bucket(variable, scope[1:], logs)
        logs = log_product(self.model, waiting[-1], self.kept)
        if logs.max() == -math.inf:
            raise impossible(self.model, self.evidence)
        yield Bucket(-1, tuple(self.kept), logs)

    def _order(self, keep_buckets: bool) -> list[int]:
        scopes = [*(factor.scope for factor in self.factors), self.kept]
        bags = {}
        for variable, others in least_fill(neighbours(scopes)):
            bags[variable] = others
            # Checked as it goes: on a dense graph, finishing the order alone takes minutes.
            self._require(variable, self._cells(variable, others))
        if keep_buckets and bags:
            cells = {at: self._cells(at, others) for at, others in bags.items()}
            self._require(max(cells, key=cells.__getitem__), sum(cells.values()))
        return order_towards(bags, self.kept)

    def _cells(self, variable: int, others: Iterable[int]) -> int:
        arities = self.model.arities
        return arities[variable] * math.prod(arities[at] for at in others)

    def _require(self, variable: int, n_cells: int) -> None:
        work = f"Eliminating {self.model.variables[variable].name!r}"
        try:
            require_memory(_BYTES_A_CELL * min(n_cells, 10**200), work, self.advice)
        except GpubnError as error:
            raise TooLargeError(str(error)) from None
