"""Counts are scored in whole numbers, so every back end must give the very same posterior."""

import numpy as np
import pytest

import gpubn


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("score", ["auto", gpubn.scores.BDeu(4, gamma=0.5)], ids=["auto", "bdeu"])
def test_the_posterior_does_not_depend_on_the_back_end(backend, asia, exact, score):
    rows = asia[["smoke", "lung", "bronc", "either", "xray", "dysp"]][:300]
    found, expected = (
        gpubn.posterior(rows, score=score, exact=exact, precision=0.05, backend=name)
        for name in (backend, "numpy" if backend == "cpu" else "cpu")
    )
    assert (found.backend, found.exact, found.converged) == (backend, exact, True)
    # Only arcs that are in doubt would show a small difference in the scores.
    assert found.edges["strength"].between(0.05, 0.95).any()
    np.testing.assert_array_equal(found.arcs, expected.arcs)
    np.testing.assert_array_equal(found.ancestors, expected.ancestors)
    assert [[*x.edges] for x in found.graphs(20)] == [[*x.edges] for x in expected.graphs(20)]
