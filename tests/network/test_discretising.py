"""A network in tables, against integrals and against binned samples of the original."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import gpubn
from gpubn._cli import run

EDGES = "[sex][age][cost|age:sex][pain|age][level|age:pain][ill|cost:level]"


@pytest.fixture(scope="module")
def rows():
    """A curve, a pile of zeros under a long tail, answers from 1 to 5, and two labels."""
    random, n = np.random.default_rng(0), 2000
    sex, age = random.integers(2, size=n), random.normal(50, 10, n).round(1)
    latent = 0.05 * (age - 50) + sex + random.normal(size=n)
    cost = np.where(latent > -0.7, 100 * np.exp(latent), 0).round(2)
    pain = np.digitize(0.1 * (age - 50) + random.normal(size=n), [-1.5, -0.5, 0.5, 1.5]) + 1
    level = ((age - 50) / 10) ** 2 + pain + random.normal(size=n)
    ill = latent + 0.5 * level + random.logistic(size=n) > 2.5
    columns = {"age": age, "cost": cost, "pain": pain, "level": level}
    return pd.DataFrame(columns | {"sex": np.array(["f", "m"])[sex], "ill": ill})


@pytest.fixture(scope="module")
def network(rows):
    return gpubn.fit(EDGES, rows)


def caught(call):
    with warnings.catch_warnings(record=True, action="always") as found:
        answer = call()
    return answer, [str(x.message) for x in found if x.category is gpubn.GpubnWarning]


def test_a_normal_pair_gets_the_table_that_integration_gives(rows):
    pair = gpubn.fit(
        [("age", "pain")], rows[["age", "pain"]], continuous=["age", "pain"], local="additive"
    )
    mean, sd = pair.coefficients("age").iloc[0]
    intercept, slope, noise = pair.coefficients("pain").iloc[0]
    covariance = sd**2 * np.outer([1, slope], [1, slope]) + np.diag([0, noise**2])
    joint = multivariate_normal([mean, intercept + slope * mean], covariance)
    below = [[joint.cdf([x, y]) for y in (-99, 2, 3.5, 99)] for x in (-999, 40, 65, 999)]
    cells = np.diff(np.diff(below, axis=0), axis=1)
    binned = pair.discretise({"age": [40, 65], "pain": [2, 3.5]})
    assert binned.states["age"] == ["<=40", "(40..65]", ">65"]
    np.testing.assert_allclose(binned.query(["age", "pain"]), cells.ravel(), atol=2e-4)


def test_every_edge_agrees_with_binned_samples_of_the_original(network):
    binned, said = caught(network.discretise)
    assert (said, binned.continuous, set(binned.graph.edges)) == ([], [], set(network.graph.edges))
    assert binned.states["pain"] == [1, 2, 3, 4, 5]
    # The samples hold raw numbers, which the bins of the new network read.
    counted = gpubn.fit(binned, network.sample(60_000), prior=None, ordinal=False)
    for edge in map(list, network.graph.edges):
        np.testing.assert_allclose(binned.query(edge), counted.query(edge), atol=0.008)
    np.testing.assert_allclose(binned.query("level"), 0.25, atol=0.008)
    assert all(len(state) <= 14 for state in binned.states["level"])
    assert network.discretise().cpt("ill").equals(binned.cpt("ill"))


def test_a_mass_has_a_bin_of_its_own_and_numbers_are_still_evidence(network, rows):
    binned = network.discretise()
    assert binned.query("cost")["<=0"] == pytest.approx((rows["cost"] == 0).mean(), abs=0.02)
    by_number, by_label = (binned.query("ill", {"cost": x}).tolist() for x in (0, "<=0"))
    assert by_number == by_label
    drawn = binned.sample(5000, numbers=True)
    assert (drawn["cost"].min(), drawn["age"].mean()) == (0, pytest.approx(50, abs=0.6))


def test_masses_leave_enough_bins_for_the_other_numbers():
    pay = np.random.default_rng(0).normal(50, 40, 3000).clip(0, 100).round(2)
    capped = gpubn.fit([], pd.DataFrame({"pay": pay})).discretise().query("pay")
    assert capped.iloc[[0, -1]].tolist() == pytest.approx([0.106, 0.106], abs=0.02)
    # The pile at 100 now lies between other numbers, and would take two bins.
    pay[:20] = np.linspace(101, 130, 20)
    binned = gpubn.fit([], pd.DataFrame({"pay": pay}), scale="rank").discretise().query("pay")
    assert binned.index[0] == "<=0"
    assert binned.max() < 0.35


def test_bins_that_no_typical_row_reaches_get_sensible_lines(network):
    table = network.discretise({"age": [50, 150], "level": [3, 1e6]}).cpt("pain")
    np.testing.assert_allclose(table.sum(axis=1), 1)
    assert table.loc[">150", 5] > 0.99


def test_a_number_that_was_set_stays_set(network):
    binned = network.intervene({"age": 70}).discretise({"age": [40, 65]})
    assert binned.query("age").tolist() == [0, 0, 1]
    expected = network.intervene({"age": 70}).query("pain")
    np.testing.assert_allclose(binned.query("pain"), expected, atol=0.01)


def test_dates_are_cut_at_whole_days():
    days = pd.to_timedelta(np.random.default_rng(0).integers(0, 900, 300), "D")
    fitted = gpubn.fit([], pd.DataFrame({"day": pd.Timestamp("2020-01-01") + days}))
    assert [len(state) for state in fitted.discretise(2).states["day"]] == [12, 11]
    share = fitted.discretise({"day": ["2021-03-26"]}).query("day")["<=2021-03-26"]
    assert share == pytest.approx(0.5, abs=0.06)


def test_the_weakest_parents_of_a_huge_family_are_averaged_out():
    random = np.random.default_rng(0)
    wide = pd.DataFrame(random.normal(size=(1000, 5)), columns=list("abcde"))
    wide["y"] = wide @ [0.1, 1, 0.3, 2, 1.5] + random.normal(size=1000)
    fitted = gpubn.fit([(x, "y") for x in "abcde"], wide)
    binned, [said] = caught(lambda: fitted.discretise(16))
    assert set(binned.graph.predecessors("y")) == set("bde")
    assert "2 of 5 edges" in said
    assert "'c' for 'y', 'a' for 'y'" in said
    np.testing.assert_allclose(binned.query("y"), 1 / 16, atol=0.005)


@pytest.mark.slow
def test_a_dense_network_gives_up_edges_for_exact_inference():
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(300, 24))).add_prefix("x")
    edges = [(f"x{a}", f"x{b}") for b in range(2, 24) for a in random.choice(b, min(b, 4), False)]
    fitted = gpubn.fit([*edges, ("x0", "x1")], noise.assign(x1=noise["x0"] + noise["x1"]))
    ranked, [said] = caught(lambda: fitted.information("x1"))
    assert ranked.index[0] == "x0"
    assert "edges were given up" in said
    assert "edges were given up" in gpubn.explore(fitted).html


@pytest.mark.slow
def test_information_in_a_large_network_of_ordinal_answers():
    random = np.random.default_rng(0)
    latent = random.normal(size=(1500, 1)) + random.normal(size=(1500, 8))
    answers = pd.DataFrame(np.digitize(latent, [-1.5, -0.5, 0.5, 1.5]), columns=list("abcdefgh"))
    edges = [(x, y) for x in answers for y in answers if x < y and (x, y) != ("a", "h")]
    fitted = gpubn.fit(edges, answers, ordinal=list(answers))
    counted = gpubn.mutual_information(fitted.sample(50_000))["b"]
    assert fitted.information("a")["b"] == pytest.approx(counted["a"], abs=0.01)


@pytest.mark.parametrize(
    "ask",
    [
        lambda x: x.cpt("cost"),
        lambda x: x.information("ill", {"age": 61.5}),
        lambda x: x.sensitivity("cost", 0, {"ill": True})["derivative"],
        lambda x: pd.concat(list(x.potentials().values()), ignore_index=True),
        lambda x: pd.Series(gpubn.explore(x).html),
    ],
    ids=["cpt", "information", "sensitivity", "potentials", "explore"],
)
def test_what_needs_tables_takes_the_default_bins_without_a_warning(network, ask):
    answer, said = caught(lambda: ask(network))
    assert not said
    assert answer.equals(ask(network.discretise()))


def test_an_answer_from_bins_has_a_note(network, capsys, tmp_path):
    answers = network.cpt("ill"), network.information("ill"), network.sensitivity("ill", True)
    for answer in (*answers, *network.potentials().values()):
        assert "Bins stand for" in answer.attrs["note"]
    assert "note" not in network.discretise().information("ill").attrs
    network.save(tmp_path / "n.json")
    with pytest.raises(SystemExit):
        run(["information", str(tmp_path / "n.json"), "ill"])
    assert capsys.readouterr().err.count("Bins stand for") == 1


@pytest.mark.parametrize("suffix", ["bif", "net", "xmlbif", "xdsl"])
def test_other_formats_get_the_tables(network, tmp_path, suffix):
    _, [said] = caught(lambda: network.save(tmp_path / f"n.{suffix}"))
    assert "holds only tables" in said
    loaded = gpubn.load(tmp_path / f"n.{suffix}")
    np.testing.assert_allclose(loaded.cpt("ill"), network.discretise().cpt("ill"))


@pytest.mark.parametrize(
    ("bins", "message"),
    [
        (1, "2 or more"),
        (None, "not None"),
        ({"sex": 2}, "'sex' has states"),
        ({"ages": 2}, "Did you mean 'age'"),
        ([3, 1], "that rise"),
        ({"age": ["2020-01-01"]}, "must be numbers"),
    ],
)
def test_wrong_bins(network, bins, message):
    with pytest.raises(gpubn.GpubnError, match=message):
        network.discretise(bins)


def test_the_command(network, call):
    network.save("n.json")
    call("discretise n.json --bins age=40,65 --bins level=3 -o tables.json")
    expected = network.discretise({"age": [40, 65], "level": 3})
    assert (
        gpubn.load("tables.json")
        .cpt("level", counts=True)
        .equals(expected.cpt("level", counts=True))
    )
    assert len(call("discretise n.json --json")["variables"]) == 6


# Updating keeps the numbers.


def parameters(network):
    regressed = ("age", "cost", "pain", "level", "ill")
    return np.concatenate([network.coefficients(x).to_numpy().ravel() for x in regressed])


def test_an_update_with_no_weight_on_the_new_rows_changes_nothing(network, rows):
    same = network.update(rows[:1], weight=1e9)
    np.testing.assert_allclose(parameters(same), parameters(network), atol=2e-3)


def test_an_update_of_one_regression_is_least_squares_on_all_rows(rows):
    pair, options = rows[["age", "level"]], {"local": "additive"}
    shifted = pd.concat([pair[:1200], pair[1200:] * [1.2, 1] + [0, 2]])
    updated = gpubn.fit([("age", "level")], shifted[:1200], **options).update(shifted[1200:])
    whole = gpubn.fit([("age", "level")], shifted, **options)
    for name in pair:
        np.testing.assert_allclose(updated.coefficients(name), whole.coefficients(name), rtol=0.01)


@pytest.mark.parametrize("share_missing", [0, pytest.param(0.1, marks=pytest.mark.slow)])
def test_an_update_agrees_with_a_fit_to_all_rows(rows, share_missing):
    is_missing = np.random.default_rng(1).random(rows.shape) < share_missing
    changed = rows.assign(level=rows["level"] + (rows.index >= 700)).astype({"ill": "boolean"})
    first, later = changed[:700], changed.mask(is_missing)[700:]
    old = gpubn.fit(EDGES, first)
    new = old.update(later[:600]).update(later[600:])
    whole = gpubn.fit(old, pd.concat([first, later]))
    before, after, best = (x.log_probability(changed).mean() for x in (old, new, whole))
    assert new.continuous == old.continuous
    assert best - before > 0.1
    assert after == pytest.approx(best, abs=0.03)
    assert new.cpt("sex", counts=True)["(rows)"].item() == pytest.approx(2000)


def test_an_update_keeps_a_sum_of_whole_numbers_exact():
    random = np.random.default_rng(0)
    parts = pd.DataFrame(random.normal(500, 80, (300, 2)).round(), columns=["pay", "bonus"])
    parts["total"] = parts["pay"] + parts["bonus"]
    old = gpubn.fit([("pay", "total"), ("bonus", "total")], parts[:200])
    before, after = (x.log_probability(parts).mean() for x in (old, old.update(parts[200:])))
    assert after > before - 0.05


def test_a_loaded_network_is_saved_as_the_same_file(rows, tmp_path):
    gpubn.fit(gpubn.learn(rows), rows).save(first := tmp_path / "first.json")
    gpubn.load(first).save(second := tmp_path / "second.json")
    assert first.read_text() == second.read_text()
