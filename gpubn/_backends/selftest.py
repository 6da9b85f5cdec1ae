"""Holding a back end against `numpy` on a small table that reaches each way of counting."""

from collections.abc import Callable

import numpy as np

from gpubn._arrays import Integers
from gpubn._backends import build_backend
from gpubn._backends.protocol import Backend
from gpubn._backends.terms import Term

_ARITIES = np.array([2, 3, 1, 4, 2, 7, 30], dtype=np.int32)
_CHILDREN = np.array([0, 1, 3, 4], dtype=np.int32)
_PARENTS = np.array([[-1, -1, -1], [0, -1, -1], [0, 2, 5], [3, 5, 6]], dtype=np.int32)
_ENTROPY, _BDEU = Term(2.0**24), Term(2.0**24, prior=1.0, shared=True)
_QUESTIONS: dict[str, Callable[[Backend], Integers]] = {
    "counts": lambda backend: backend.counts([3, 0, 5]),
    "pairs": lambda backend: backend.pairs(_ENTROPY),
    "families": lambda backend: backend.families(_BDEU, _CHILDREN, _PARENTS),
    "additions": lambda backend: backend.additions(_ENTROPY, _CHILDREN, _PARENTS),
    "extensions": lambda backend: backend.extensions(_BDEU, _PARENTS, _CHILDREN),
}


def differences(name: str) -> list[str]:
    """The calls in which back end `name` disagrees with `numpy`."""
    random = np.random.default_rng(0)
    n_rows = 1061
    codes = random.integers(0, _ARITIES[:, None], (len(_ARITIES), n_rows)).astype(np.uint8)
    tested, reference = (build_backend(each, codes, _ARITIES, 1) for each in (name, "numpy"))
    weights = random.integers(0, 4, n_rows)
    cases = {
        "plain rows": (tested, reference),
        "weighted rows": (tested.reweighted(weights), reference.reweighted(weights)),
    }
    return [
        f"{call} on {case}"
        for case, backends in cases.items()
        for call, ask in _QUESTIONS.items()
        if not np.array_equal(ask(backends[0]), ask(backends[1]))
    ]
