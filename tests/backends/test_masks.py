"""Which rows count, against counting them one by one."""

import math
from collections import Counter

import numpy as np
import pytest

from gpubn._backends import build_backend
from gpubn._backends.masks import RowMasks
from gpubn._backends.protocol import Penalties, arity_classes
from gpubn._backends.terms import Term
from gpubn._families import as_batch
from gpubn._table import MISSING_CODE

ARITIES, N_ROWS, TERM = np.array([2, 3, 1, 4, 3], dtype=np.int32), 150, Term(2.0**30)
FAMILIES = [(0, ()), (1, (0,)), (3, (1, 2)), (4, (0, 1, 3)), (2, (4,))]


class Rows:
    """The last variable is never missing, and the third is never set."""

    def __init__(self, is_weighted):
        random = np.random.default_rng(0)
        self.codes = random.integers(ARITIES[:, None], size=(5, N_ROWS)).astype(np.uint8)
        self.codes[:4][random.random((4, N_ROWS)) < 0.15] = MISSING_CODE
        self.intervened = random.choice(np.array([-1, -1, 0, 1, 3, 4], np.int32), N_ROWS)
        self.weights = random.integers(4, size=N_ROWS) if is_weighted else np.ones(N_ROWS, int)
        self.masks = RowMasks.of_table(self.codes, self.intervened, has_missing=True)

    def cells(self, columns, observed, not_set):
        cells = Counter()
        for row, target, weight in zip(self.codes.T, self.intervened, self.weights, strict=True):
            if all(row[x] != MISSING_CODE for x in observed) and target not in not_set and weight:
                cells[tuple(row[list(columns)])] += weight
        return cells

    def likelihood(self, child, parents, observed=(), not_set=()):
        rows = [child, *parents, *observed], [child, *not_set]
        joint, margin = (self.cells(x, *rows).values() for x in ([child, *parents], parents))
        return sum(n * math.log(n) for n in joint) - sum(n * math.log(n) for n in margin)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_row_counts_if_all_members_are_observed_and_the_child_was_not_set(backend, is_weighted):
    rows, batch = Rows(is_weighted), as_batch(FAMILIES)
    tested = build_backend(backend, rows.codes, ARITIES, 1, rows.masks)
    tested = tested.reweighted(rows.weights) if is_weighted else tested

    counts = tested.counts([3, 1], [rows.masks.as_child[0]])
    assert {at: n for at, n in np.ndenumerate(counts) if n} == rows.cells([3, 1], [3, 1, 0], [0])

    free = Penalties(np.zeros((5, len(arity_classes(ARITIES))), np.int64), -(1 << 60))
    answers = (
        tested.families(TERM, *batch),
        tested.families(TERM, *batch, rows.masks.as_child[np.full((5, 1), 1)]),
        tested.additions(TERM, *batch, free),
        tested.gains(TERM, *batch),
    )
    for (child, parents), *found in zip(FAMILIES, *answers, strict=True):
        added = [[] if y in (child, *parents) else [y] for y in range(5)]
        larger = np.array([rows.likelihood(child, [*parents, *y]) for y in added])
        expected = (
            rows.likelihood(child, parents),
            rows.likelihood(child, parents, [1], [1]),
            larger,
            larger - [rows.likelihood(child, parents, y) for y in added],
        )
        for sums, nats in zip(found, expected, strict=True):
            assert sums / TERM.scale == pytest.approx(nats, abs=1e-6)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_weight_of_a_familys_rows(is_weighted):
    rows = Rows(is_weighted)
    masks = rows.masks.of_families(*as_batch(FAMILIES))
    found = rows.masks.weight_in(masks, rows.weights * 1.0 if is_weighted else None)
    assert found.tolist() == [rows.cells([], [x, *own], [x]).total() for x, own in FAMILIES]
