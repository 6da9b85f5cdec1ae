"""`fit` gives a table in blocks the network of the same table in memory."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import gpubn
from tests.blocks.support import in_blocks, never_gathered
from tests.network.test_standard_errors import design, study

CHILDREN = ["y", "ill", "ward", "grade", "cost"]
EDGES = [(parent, child) for parent in ("x", "arm") for child in CHILDREN]


def with_roles(rows, roles):
    random, n = np.random.default_rng(1), len(rows)
    if roles == "frequency":
        return rows.assign(w=random.integers(4, size=n)), {"weights": "w"}
    if roles == "survey":
        return rows.assign(w=random.uniform(0.2, 3, n)), {"weights": "w"}
    if roles == "interventions":
        return rows.assign(do=random.choice([None, "y", "ill"], n)), {"intervention": "do"}
    return rows, {}


def assert_same_regressions(network, other, names):
    for name in names:
        for errors in (False, True):
            ours, theirs = (x.coefficients(name, errors=errors) for x in (network, other))
            pd.testing.assert_frame_equal(ours, theirs, rtol=1e-7, atol=1e-9)


def test_tables_are_the_shares_that_pandas_counts():
    rows = study(2000)[["arm", "ward", "ill"]]
    table = in_blocks(rows, 300)
    with never_gathered():
        network = gpubn.fit([("arm", "ward"), ("ward", "ill")], table, prior=None)
    assert np.allclose(network.cpt("ward"), pd.crosstab(rows.arm, rows.ward, normalize="index"))


@pytest.mark.parametrize("roles", [None, "frequency", "survey", "interventions"])
@pytest.mark.parametrize("local", ["additive", "conditional", "auto"])
def test_regressions_and_their_errors_are_those_in_memory(local, roles):
    rows, options = with_roles(study(1500), roles)
    names = ["y", "cost"] if local == "conditional" else CHILDREN
    edges = [edge for edge in EDGES if edge[1] in names]
    options |= {"ordinal": ["grade"]} if local == "auto" else {}
    # Sorted, so that some blocks lack a state, a group or every number that was seen.
    table = in_blocks(rows.sort_values(["cost", "arm", "grade"]), 200, **options)
    with never_gathered():
        network = gpubn.fit(edges, table, local=local)
    assert_same_regressions(network, gpubn.fit(edges, rows, local=local, **options), names)
    if local == "auto":
        assert "Tobit" in network.coefficients("cost").attrs["caption"]
        assert "probit" in network.coefficients("grade").attrs["caption"]


def test_a_long_table_is_fitted_on_all_its_rows():
    rows = study(70_000)[["x", "arm", "y", "ill"]]
    table = in_blocks(rows, 30_000)
    with never_gathered():
        network = gpubn.fit([x for x in EDGES if x[1] in rows], table, local="additive")
    for child, model in (("y", sm.OLS), ("ill", sm.Logit)):
        found = network.coefficients(child, errors=True)
        expected = model(rows[child], design(rows)).fit(disp=False)
        assert np.allclose(found.iloc[:, :2].T, [expected.params, expected.bse], rtol=1e-6)


def test_an_exact_sum_far_from_zero_keeps_its_digits():
    a, b = np.random.default_rng(0).normal(1e6, 1, (2, 900))
    table = in_blocks(pd.DataFrame({"a": a, "b": b, "total": a + b}), 100)
    with never_gathered():
        network = gpubn.fit([("a", "total"), ("b", "total")], table, local="additive")
    assert np.allclose(network.coefficients("total")[["a", "b"]], 1, rtol=1e-9)
    assert network.coefficients("total")["sd"].item() < 1e-4
