"""Random tables and questions, on which every back end must give `numpy`'s integers."""

import numpy as np

from gpubn._backends import build_backend
from gpubn._backends.terms import Term
from gpubn._scoring.scorer import padded

TERMS = (Term(2.0**20), Term(2.0**20, prior=1.0), Term(2.0**20, prior=3.0, shared=True))


def random_codes(random, arities, n_rows):
    """Skewed columns; the last repeats the first."""
    arities = np.array([*arities, arities[0]], dtype=np.int32)
    codes = (random.random((len(arities), n_rows)) ** 3 * arities[:, None]).astype(np.uint8)
    codes[-1], codes[:, -1] = codes[0], arities - 1
    return codes, arities


def random_weights(random, kind, n_rows):
    most = {"light": 4, "medium": 200, "heavy": 1 << 36}[kind]
    return np.append(random.integers(0, most, n_rows - 1), 1)


def assert_agrees(name, arities, n_rows, weights=None, seed=0, most_parents=4, threads=2):
    random = np.random.default_rng(seed)
    codes, arities = random_codes(random, arities, n_rows)
    n, term = len(arities), TERMS[seed % 3]
    backends = [build_backend(each, codes, arities, threads) for each in (name, "numpy")]
    if weights:
        drawn = random_weights(random, weights, n_rows)
        backends = [backend.reweighted(drawn) for backend in backends]
        term = term._replace(unit=2.0**-36 if weights == "heavy" else 1.0)
    members = [random.permutation(n)[: size + 1].tolist() for size in range(most_parents + 1)]
    children = np.array([own[0] for own in members], dtype=np.int32)
    parents = padded([own[1:] for own in members])
    firsts = random.integers(0, n + 1, len(children)).astype(np.int32)
    questions = [
        ("counts", members[1]),
        ("counts", []),
        ("families", term, children, parents),
        ("families", term, children[:0], parents[:0]),
        ("additions", term, children, parents),
        ("additions", term, children[:0], parents[:0]),
        ("extensions", term, parents, firsts),
        *[("pairs", term)] * bool(arities.sum() < 700),
    ]
    for call, *arguments in questions:
        tested, expected = (getattr(backend, call)(*arguments) for backend in backends)
        np.testing.assert_array_equal(tested, expected, err_msg=call, strict=True)
