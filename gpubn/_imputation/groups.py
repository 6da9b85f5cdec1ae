"""A wide table is filled in groups of related columns, so that the work grows with its width."""

from collections.abc import Iterator, Mapping

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._imputation.imputer import Imputer
from gpubn._network.inference.rows import Estimate
from gpubn._table import Dataset, Neighbours

# One model has at most so many variables. If there are several, each fills so many of its own.
_MAX_VARIABLES, _GROUP_SIZE, _N_CLOSEST = 250, 125, 10


class Groups:
    """It answers as one `Imputer` does."""

    def __init__(self, rows: Dataset, rng: np.random.Generator) -> None:
        self._parts = [
            (used, np.isin(used, own), Imputer(rows.select(used.tolist()), rng))
            for own, used in _groups(rows)
        ]

    def guesses(
        self, values: Floats, lacking: Mapping[int, Flags], leans: bool
    ) -> dict[int, Estimate]:
        found: dict[int, Estimate] = {}
        for used, is_own, imputer in self._parts:
            wanted = {x: lacking[at] for x, at in enumerate(used) if is_own[x] and at in lacking}
            guesses = imputer.guesses(values[used], wanted, leans) if wanted else {}
            found |= {used.item(x): estimate for x, estimate in guesses.items()}
        return found

    def drawn(self, values: Floats) -> Floats:
        """Each group is drawn given those before it."""
        filled = values.copy()
        for used, is_own, imputer in self._parts:
            filled[used[is_own]] = imputer.drawn(filled[used])[is_own]
        return filled


def _groups(rows: Dataset) -> Iterator[tuple[Integers, Integers]]:
    """Each group's variables, and those with the others that are most related to them."""
    if len(every := np.arange(len(rows.variables))) <= _MAX_VARIABLES:
        yield every, every
        return
    from scipy.sparse import csgraph, lil_array

    links = lil_array((len(every), len(every)))
    for at, closest in enumerate(Neighbours(rows).closest(every.tolist(), _N_CLOSEST)):
        links[at, closest] = 1 / np.arange(1, len(closest) + 1) ** 2
    order = csgraph.reverse_cuthill_mckee(ties := links.tocsr()).astype(np.int64)
    for own in np.array_split(order, -(-len(every) // _GROUP_SIZE)):
        says = np.where(np.isin(every, own), np.inf, ties[own].sum(axis=0))
        closest_first = np.argsort(-says, kind="stable")[:_MAX_VARIABLES]
        yield own, np.sort(closest_first[says[closest_first] > 0])
