"""Holding a back end against `numpy`, on random tables and with every kind of question."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpubn._additions import Wanted
from gpubn._arrays import Codes, Integers, Positions
from gpubn._backends.masks import RowMasks
from gpubn._backends.protocol import Backend, LinearPenalty, Penalties, arity_classes
from gpubn._backends.reference import NumpyBackend
from gpubn._backends.terms import Term
from gpubn._families import Family, as_batch, padded, unpadded
from gpubn._regression.design import Design, SumProducts, sum_products
from gpubn._table import MISSING_CODE

# It takes the codes, the arities, and `masks=`.
Builder: TypeAlias = Callable[..., Backend]

_TERMS = (Term(2.0**20), Term(2.0**20, prior=1.0), Term(2.0**20, prior=3.0, shared=True))
_WEIGHT_LIMITS = {"light": 4, "medium": 200, "heavy": 1 << 36}
_MAX_STATES_FOR_PAIRS, _MAX_VARIABLES_FOR_SUBSETS = 700, 8
_MAX_TALLIES = 200_000


class Case(NamedTuple):
    arities: Sequence[int]
    n_rows: int
    # "light", "medium", "heavy", or None for rows that all weigh 1.
    weights: str | None = None
    # It also picks the term: entropy, K2's or BDeu's.
    seed: int = 0
    max_parents: int = 4
    # The share of the cells that are missing, and that of the rows in which a variable was set.
    missing: float = 0.0
    intervened: float = 0.0

    @property
    def term(self) -> Term:
        unit = 1 / _WEIGHT_LIMITS["heavy"] if self.weights == "heavy" else 1.0
        return _TERMS[self.seed % len(_TERMS)]._replace(unit=unit)

    @property
    def description(self) -> str:
        kind = "masked" if self.missing or self.intervened else "complete"
        return f"{'weighted' if self.weights else 'plain'}, {kind} rows"


# Between them, these reach each way of counting.
_QUICK_CASES = (
    Case([2, 3, 1, 4, 7], 1061, max_parents=2),
    Case([3, 2, 4], 300, "light", seed=1, max_parents=2),
    Case([30, 9, 20, 2], 200, "heavy", seed=2),
    Case([2, 3, 1, 4], 333, seed=2, max_parents=2, missing=0.1, intervened=0.3),
    Case([9, 2, 3], 150, "heavy", max_parents=2, missing=0.1, intervened=0.3),
)


def differences(build: Builder) -> list[str]:
    """The calls in which the back end that `build` makes disagrees with `numpy`."""
    return [
        f"{call} on {case.description}"
        for case in _QUICK_CASES
        for call in wrong_calls(build, case)
    ]


def wrong_calls(build: Builder, case: Case) -> list[str]:
    """Where the back end that `build` makes of the case's table disagrees with `numpy`."""
    random = np.random.default_rng(case.seed)
    codes, arities, masks = random_table(random, case)
    backends = [build(codes, arities, masks=masks), NumpyBackend(codes, arities, masks, 1)]
    if case.weights:
        weights = random_weights(random, case.weights, case.n_rows)
        backends = [backend.reweighted(weights) for backend in backends]
    wrong = [
        call
        for call, *arguments in _questions(random, arities, masks, case)
        if not _are_same(*(getattr(backend, call)(*arguments) for backend in backends))
    ]
    if not _lists_undominated(backends[0], backends[1], random, arities, case):
        wrong.append("undominated")
    return list(dict.fromkeys(wrong))


def wrong_products(tested: SumProducts, n_numbers: int = 3, n_rows: int = 150) -> list[str]:
    """The same for the sums behind a covariance, which are in floating point."""
    random = np.random.default_rng(0)
    arities = np.array([3, *[0] * n_numbers, 1, 5], dtype=np.int32)
    codes = (random.random((len(arities), n_rows)) * arities[:, None]).astype(np.uint8)
    numbers = 5 + random.normal(size=(n_numbers, n_rows)).cumsum(axis=0)
    knots = [(3.0, 4.0, 4.5, 5.0, 6.0, 7.5)[: (6, 3, 0)[x % 3]] for x in range(n_numbers)]
    wrong = []
    for kind, own, weights in ("lines", [], None), ("curves", knots, np.arange(n_rows) % 3 / 2):
        rows = Design(codes, arities, numbers, knots=own), codes, numbers, weights
        if not np.allclose(tested(*rows), sum_products(*rows), 1e-10, 1e-10 * n_rows):
            wrong.append(f"the covariance of {kind}")
    return wrong


def random_table(random: np.random.Generator, case: Case) -> tuple[Codes, Positions, RowMasks]:
    """Skewed columns, and one more that repeats the first but is never missing."""
    arities = np.array([*case.arities, case.arities[0]], dtype=np.int32)
    shape, intervened = (len(arities), case.n_rows), None
    codes = (random.random(shape) ** 3 * arities[:, None]).astype(np.uint8)
    codes[-1], codes[:, -1] = codes[0], arities - 1
    if case.missing:
        codes[:-1][random.random(shape)[:-1] < case.missing] = MISSING_CODE
    if case.intervened:
        targets = random.integers(len(arities), size=case.n_rows, dtype=np.int32)
        intervened = np.where(random.random(case.n_rows) < case.intervened, targets, -1)
    return codes, arities, RowMasks.of_table(codes, intervened, has_missing=True)


def random_weights(random: np.random.Generator, kind: str, n_rows: int) -> Integers:
    return np.append(random.integers(0, _WEIGHT_LIMITS[kind], n_rows - 1), 1)


def _questions(
    random: np.random.Generator, arities: Positions, masks: RowMasks, case: Case
) -> Iterator[tuple[Any, ...]]:
    """The name of a method of `Backend`, then its arguments."""
    n, term = len(arities), case.term
    members = [random.permutation(n)[: size + 1].tolist() for size in range(case.max_parents + 1)]
    children = np.array([own[0] for own in members], dtype=np.int32)
    parents = padded([own[1:] for own in members])
    firsts = random.integers(0, n + 1, len(children)).astype(np.int32)
    by_arity = random.integers(0, 1 << 21, (len(children), len(arity_classes(arities))))
    penalties = Penalties(by_arity, floor=-case.n_rows << 21)
    allowed, places = random.random((n, n)) < 0.8, random.permutation(n).astype(np.int32)
    further = masks.as_child[random.integers(n, size=(len(children), 2))]

    yield "counts", members[1]
    yield "counts", members[1], further[0].tolist()
    yield "counts", []
    yield "families", term, children, parents
    yield "families", term, children, parents, further
    yield "families", term, children[:0], parents[:0]
    yield "additions", term, children, parents, penalties
    yield "additions", term, children[:0], parents[:0], Penalties(by_arity[:0], 0)
    for wanted in (Wanted(3, 0), Wanted(2, 256, allowed, 1, places)):
        yield "best_additions", term, children, parents, penalties, wanted
    # Every count is returned, so the tables must be small.
    for first in (n, 0, n // 2):
        n_counts = np.append(arities, 1.0)[parents].prod(axis=1) * (1 + arities[first:].sum())
        fits = n_counts <= _MAX_TALLIES
        yield "tallies", parents[fits], masks.of_families(-1, parents, further)[fits], first
    yield "tallies", parents[:0], further[:0], 0
    # Two columns are the same, so that triples tie.
    one_hot = random.random((min(n + 2, 12), 128)) < 0.4
    one_hot[-1], one_hot[:, 100:] = one_hot[2], False
    yield "suspects", one_hot, 100, 0.5, 1
    yield "gains", term, children, parents
    yield "extensions", term, parents, firsts
    if arities.sum() < _MAX_STATES_FOR_PAIRS:
        yield "pairs", term, n


def _lists_undominated(
    tested: Backend, reference: Backend, random: np.random.Generator, arities: Positions, case: Case
) -> bool:
    """A back end may decline to list them. If it does list them, trying each family agrees."""
    n, max_parents = len(arities), min(case.max_parents, 3)
    if n > _MAX_VARIABLES_FOR_SUBSETS:
        return True
    allowed = (random.random((n, n)) < 0.9) & ~np.eye(n, dtype=np.bool_)
    penalty, min_gain = LinearPenalty(1 << 17, 40, 1 << 15, -case.n_rows << 21), 256
    listed = tested.undominated(case.term, penalty, max_parents, min_gain, allowed)
    if listed is None:
        return True
    families = [
        (child, parents)
        for size in range(max_parents + 1)
        for child in range(n)
        for parents in combinations(np.flatnonzero(allowed[child]).tolist(), size)
    ]
    winners: dict[Family, int] = {}
    sums = reference.families(case.term, *as_batch(families)).tolist()
    for (child, parents), total in zip(families, sums, strict=True):
        n_parameters = int(arities[list(parents)].prod() * (arities[child] - 1))
        cost = min(n_parameters, penalty.max_parameters) * penalty.per_parameter
        score = max(total - cost - len(parents) * penalty.per_parent, penalty.floor)
        subsets = (own for size in range(len(parents)) for own in combinations(parents, size))
        if all(score > winners[child, x] + min_gain for x in subsets if (child, x) in winners):
            winners[child, parents] = score
    found = zip(listed.children.tolist(), unpadded(listed.parents), strict=True)
    return list(zip(found, listed.scores.tolist(), strict=True)) == list(winners.items())


def _are_same(tested: Any, expected: Any) -> bool:
    if isinstance(expected, tuple):
        return all(map(_are_same, tested, expected))
    return bool(tested.dtype == expected.dtype and np.array_equal(tested, expected))
