"""Finding parents that help only in pairs, such as XOR, by counting every three variables once."""

from dataclasses import replace

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._jit import kernel
from gpubn._scoring.counter import Counter
from gpubn._scoring.scorer import Scorer, padded
from gpubn._table.encoded import Encoded
from gpubn.scores import AIC, BIC
from gpubn.search._pool import Families, ascending
from gpubn.search._run import Run

_MOST_A_CHILD = 12
_SUMS_AT_ONCE = 1 << 19
# Rough nanoseconds of one core: for each cell of a triple's table, and for each row in it.
_A_CELL, _A_ROW = 2.8, 0.001
_MOST_FOR_CELLS, _MOST_FOR_ROWS, _FEWEST_ROWS = 2e10, 1.5e9, 1536


def joint_parents(run: Run, effort: float) -> list[Families]:
    """For each child, the pairs that gain most beyond what their members gain alone.

    A large table is screened on a sample of its rows, and a very wide one not at all. That
    depends on the table alone, never on the back end, so that all find the same graph.
    """
    counter, n = run.scorer.counter, run.n
    n_cells = float(run.scorer.arities.sum()) ** 3 / 6
    if run.rules.most_parents < 2 or n_cells * _A_CELL > effort * _MOST_FOR_CELLS:
        return []
    n_rows = int(max(effort * _MOST_FOR_ROWS / (n_cells * _A_ROW), _FEWEST_ROWS))
    if n_rows < counter.encoded.n_rows:
        # The lighter penalty lets through what only the whole table can pay for.
        sample = _sample(counter.encoded, n_rows)
        scorer = Scorer(Counter(sample, counter.backend_name, counter.threads), AIC())
    else:
        scorer = Scorer(counter, BIC())
    backend = scorer.counter.backend
    sums = backend.pairs(scorer.term)
    gains = np.maximum(scorer.singles - scorer.singles.diagonal()[:, None], 0)
    costs = scorer.parameter_costs * (scorer.arities - 1.0)
    bases = scorer.singles.diagonal().copy()
    synergies, pairs = np.zeros((n, _MOST_A_CHILD)), np.zeros((n, _MOST_A_CHILD, 2), np.int32)

    # By their second member, so that the pairs of one batch meet the same columns.
    stems = np.column_stack(np.tril_indices(n - 1, -1)[::-1]).astype(np.int32)
    step = max(_SUMS_AT_ONCE // n, 1)
    for start in range(0, len(stems), step):
        run.tick("scoring pairs of parents")
        batch = stems[start : start + step]
        triples = backend.extensions(scorer.term, batch, batch[:, 1] + 1)
        matrices = sums, gains, run.rules.allowed
        _keep_best(batch, triples, *matrices, bases, costs, scorer.arities, synergies, pairs)

    children, places = np.nonzero(synergies > scorer.tolerance)
    sets = [
        {*run.rules.required[x], *pair}
        for x, pair in zip(children, pairs[children, places].tolist(), strict=True)
    ]
    fits = [len(members) <= run.rules.most_parents for members in sets]
    parents = ascending(padded([list(members) for members in sets]))[fits]
    heads = children[fits].astype(np.int32)
    return [Families(heads, parents, run.scorer.families(heads, parents))]


def _sample(encoded: Encoded, n_rows: int) -> Encoded:
    """Rows at even steps of weight, in the order of a hash of what they hold."""
    hashes, random = np.zeros(encoded.n_rows, dtype=np.uint64), np.random.default_rng(0)
    for column in encoded.codes:
        hashes += random.bit_generator.random_raw(256).take(column)
    weights = np.ones(encoded.n_rows) if encoded.weights is None else encoded.weights
    rows = np.lexsort((weights, hashes))
    ends = np.cumsum(weights[rows])
    rows = rows[np.searchsorted(ends, (np.arange(n_rows) + 0.5) / n_rows * ends[-1])]
    return replace(encoded, codes=encoded.codes.take(rows, axis=1), weights=None, intervened=None)


@kernel
def _keep_best(
    stems: Positions,
    triples: Integers,
    sums: Integers,
    gains: Integers,
    allowed: Flags,
    bases: Integers,
    costs: Floats,
    arities: Positions,
    synergies: Floats,
    pairs: Positions,
) -> None:
    """Each child's row of `synergies` stays sorted, best first."""
    for stem in range(len(stems)):
        for third in range(stems[stem, 1] + 1, len(bases)):
            x, y, z = np.int32(third), stems[stem, 0], stems[stem, 1]
            for _ in range(3):
                x, y, z = y, z, x
                score = triples[stem, third] - sums[y, z] - costs[x] * arities[y] * arities[z]
                synergy = score - bases[x]
                if synergy <= synergies[x, -1]:
                    continue
                synergy -= gains[x, y] + gains[x, z]
                if synergy > synergies[x, -1] and allowed[x, y] and allowed[x, z]:
                    place = synergies.shape[1] - 1
                    while place > 0 and synergies[x, place - 1] < synergy:
                        synergies[x, place] = synergies[x, place - 1]
                        pairs[x, place, 0] = pairs[x, place - 1, 0]
                        pairs[x, place, 1] = pairs[x, place - 1, 1]
                        place -= 1
                    synergies[x, place], pairs[x, place, 0], pairs[x, place, 1] = synergy, y, z
