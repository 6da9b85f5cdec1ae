"""A long table's scales come from a sample, and still hold for every row."""

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._table import Tally, load
from gpubn._table.tallies import tallies_of
from tests.blocks.support import never_gathered, stored

N = 200_000


def shapes(n=N):
    random = np.random.default_rng(0)
    z = random.normal(size=(6, n))
    return pd.DataFrame(
        {
            "normal": z[0],
            "lognormal": np.exp(z[0] + z[1]),
            "costs": np.exp(z[0] + z[2]) * (z[3] > 0),
            "returns": z[4] * (z[3] > -0.5),
            "rounded": (50 + 10 * z[5]).round(1),
            "grade": np.digitize(z[0] + z[4], [-1, -0.3, 0.3, 1]),
        }
    )


def scaled_in_blocks(dataset, n_rows=30_000):
    with never_gathered():
        return stored(dataset, n_rows).scaled()


def scales(dataset):
    return {x.name: x.scale for x in dataset.variables}


@pytest.mark.parametrize("n", [3000, N])
@pytest.mark.parametrize("roles", [{}, {"weights": "w", "intervention": "set"}])
def test_blocks_and_the_order_of_rows_change_no_scale(n, roles):
    rows = shapes(n)
    if roles:
        rows["w"], rows["set"] = np.arange(n) % 3, np.where(np.arange(n) % 7, None, "normal")
    whole = load(rows, roles).scaled()
    assert scales(whole)["lognormal"].kind == "log"
    assert whole.variables[whole.index.position("grade")].ordinal
    shuffled = load(rows.sample(frac=1, random_state=0), roles)
    assert scaled_in_blocks(shuffled, n // 7).variables == whole.variables


def test_a_tally_has_the_true_ends_and_weight_in_a_bounded_size():
    rows = shapes().assign(w=np.arange(N) % 3)
    rows.loc[::5, "normal"] = np.nan
    dataset = load(rows, {"weights": "w"})
    for at, found in tallies_of(stored(dataset, 9000), dataset.continuous).items():
        true = Tally.of(dataset.numbers_of(at), dataset.weights)
        assert len(found.numbers) < 70_000
        assert found.total == pytest.approx(true.total, rel=1e-12)
        for end in slice(7), slice(-7, None):
            np.testing.assert_array_equal(np.array(found)[:, end], np.array(true)[:, end])
        points = true.quantiles([0.001, 0.05, 0.5, 0.9, 0.999])
        below = [[x.counts[x.numbers < y].sum() / x.total for y in points] for x in (found, true)]
        np.testing.assert_allclose(*below, atol=0.005)


def test_limits_spans_and_masses_hold_for_all_rows():
    rows = shapes()
    rows.loc[12_345, ["lognormal", "rounded"]] = -1e-3, 50.125
    found = scales(scaled_in_blocks(load(rows, {})))
    assert found["lognormal"].kind == "rank"
    assert found["rounded"].decimals == 3
    for name in rows.columns[:5]:
        assert (found[name].kept(rows[name], rows[name].mean()) == rows[name]).all()
    for name in "costs", "returns":
        assert (found[name].is_mass(found[name].forward(rows[name])) == (rows[name] == 0)).all()


@pytest.mark.parametrize("n_wild", [1, 3000])
def test_every_wild_cell_is_found(n_wild):
    rows = shapes()[["normal", "lognormal"]]
    rows.loc[: n_wild - 1, "normal"] += 1000
    with pytest.warns(gpubn.GpubnWarning, match=f"'normal', {n_wild:,} cell"):
        found = scaled_in_blocks(load(rows, {}))
    assert np.isnan(found.numbers).sum() == n_wild
    assert np.isnan(found.numbers_of(found.index.position("normal"))[:n_wild]).all()


def test_a_rare_group_that_a_column_names_is_not_wild():
    rows = shapes()[["normal"]].assign(kind=np.where(np.arange(N) < 4, "whale", "fish"))
    rows.loc[:3, "normal"] += 1000
    assert not scaled_in_blocks(load(rows, {})).has_missing


@pytest.mark.slow
def test_rows_that_are_wild_throughout_are_found_in_every_block():
    random = np.random.default_rng(0)
    cells = random.normal(size=(70_000, 40))
    cells[::500] = 3 * random.choice([-1, 1], size=(140, 40))
    with pytest.warns(gpubn.GpubnWarning, match="5,600 cells"):
        assert scaled_in_blocks(load(cells, {})).is_incomplete.all()
