"""Finding parents that help only in pairs, such as XOR, by counting every three variables once."""

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._jit import kernel
from gpubn._scoring.scorer import Scorer, padded
from gpubn.scores import BIC
from gpubn.search._pool import Families, ascending
from gpubn.search._run import Run

_MOST_A_CHILD = 12
_SUMS_AT_ONCE = 1 << 19


def cost_of_triples(run: Run) -> float:
    """Roughly in nanoseconds of one core. It depends on the table alone, as the search must."""
    states = float(run.scorer.arities.sum())
    return states**3 / 6 * (2 + run.scorer.counter.encoded.n_rows / 4000)


def joint_parents(run: Run) -> Families:
    """For each child, the pairs that gain most beyond what their members gain alone, by BIC."""
    scorer, n = Scorer(run.scorer.counter, BIC()), run.n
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
    return Families(heads, parents, run.scorer.families(heads, parents))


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
