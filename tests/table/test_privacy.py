"""Names and single rows stay out of what is saved or shown."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest

import gpubn

SIZE = 600
NAMES = np.array([f"Secret{row:03}" for row in range(SIZE)], dtype=object)
ROWS = np.random.default_rng(0).permutation(SIZE)
COLUMNS = {
    "one duplicate": NAMES[np.maximum(ROWS, 1)],
    "each twice": NAMES[ROWS // 2],
    "each four times": NAMES[ROWS // 4],
    "mostly empty": np.where(ROWS < 60, NAMES, None),
    "a categorical": pd.Categorical(NAMES),
    "remarks beside a usual one": np.where(ROWS < 80, NAMES, "nothing to report"),
    "more remarks than states": np.where(ROWS < 280, NAMES, "nothing to report"),
    "a categorical of remarks": pd.Categorical(np.where(ROWS < 80, NAMES, "nothing")),
    "twice, beside a placeholder": np.where(ROWS < 240, NAMES[ROWS // 2], "withheld"),
    "in two letter cases": np.where(ROWS < 80, NAMES, np.where(ROWS < 90, "secret001", "no")),
    "among phone numbers": np.where(ROWS < 200, NAMES, (5550000 + 13 * ROWS).astype(str)),
}


def clients(column):
    return pd.DataFrame({"text": column, "ill": ROWS % 2, "old": ROWS % 4 > 0})


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_no_name_reaches_a_model_or_a_note(column, tmp_path):
    rows = clients(column)
    result = gpubn.learn(rows, "hc", backend="numpy")
    network = gpubn.fit(result, rows, backend="numpy")
    network.save(tmp_path / "n.json")
    texts = [(tmp_path / "n.json").read_text(), gpubn.explore(network).html, *result.notes]
    assert not re.findall(r"Secret\d+", " ".join(texts))
    assert np.isfinite(network.log_probability(rows)).all()


@pytest.mark.parametrize("options", [{"bins": 4}, {"bin_method": "hartemink"}])
def test_remarks_among_measurements_are_pooled(options, tmp_path):
    cells = np.r_[np.random.default_rng(0).normal(size=2000).astype(str), NAMES[:30], ["low"] * 9]
    table = gpubn.Table(rows := pd.DataFrame({"x": cells}), **options)
    assert table.states["x"][-2:] == ["low", "(other)"]
    assert gpubn.counts(table, "x")[-2:].tolist() == [9, 30]
    (network := gpubn.fit([], table, prior=None)).save(tmp_path / "n.json")
    assert "Secret" not in " ".join([(tmp_path / "n.json").read_text(), *table.notes])
    assert np.exp(network.log_probability(rows)[2000]) == pytest.approx(30 / len(rows))


def test_remarks_and_account_numbers_stay_out_of_the_default_network(tmp_path):
    random = np.random.default_rng(0)
    remarks = np.r_[random.normal(size=2000).astype(str), NAMES[:30]]
    rows = pd.DataFrame({"x": remarks, "account": random.integers(10**9, 10**10, len(remarks))})
    (network := gpubn.fit([], table := gpubn.Table(rows))).save(tmp_path / "n.json")
    text = " ".join([(tmp_path / "n.json").read_text(), *table.notes])
    assert network.continuous == ["x", "account"]
    assert not any(str(secret) in text for secret in ["Secret", *rows["account"]])


def test_no_name_reaches_a_pickle_or_a_report(tmp_path):
    rows = clients(NAMES).assign(said=COLUMNS["remarks beside a usual one"]).set_index(NAMES)
    result = gpubn.report(rows, tmp_path / "r.html", method="hc", backend="numpy", n_resamples=2)
    resampled = gpubn.bootstrap(rows, 2, cluster="text", method="hc", backend="numpy")
    assert b"Secret" not in pickle.dumps((result, resampled, gpubn.fit(result, rows)))
    assert "Secret" not in (tmp_path / "r.html").read_text()


def test_a_new_remark_counts_as_the_rare_ones_did():
    rows = clients(COLUMNS["remarks beside a usual one"])
    network = gpubn.fit([("text", "ill")], rows, prior=None, backend="numpy")
    assert network.states["text"] == ["nothing to report", "(other)"]
    new = pd.DataFrame({"text": ["never said before"]})
    assert np.exp(network.log_probability(new).item()) == pytest.approx(80 / SIZE)


def test_a_column_that_is_asked_for_keeps_its_rare_labels():
    rows = clients(COLUMNS["remarks beside a usual one"])
    assert len(gpubn.Table(rows, as_text="text").states["text"]) == 81
    assert len(gpubn.Table(clients(NAMES)[:90], columns=["text"]).states["text"]) == 90


def test_the_names_of_groups_are_not_recorded(tmp_path):
    rows = clients(NAMES[ROWS // 12]).assign(ill=np.where(ROWS % 12, ROWS // 12 % 2, np.nan))
    table = gpubn.Table(rows, group="text", drop="text", missing="marginal")
    gpubn.fit([], table).save(tmp_path / "n.json")
    assert "Secret" not in (tmp_path / "n.json").read_text()
    again = gpubn.fit(gpubn.load(tmp_path / "n.json"), rows, prior=None)
    assert again.query("ill").tolist() == [0.5, 0.5]


def test_no_bin_mean_is_a_single_rows_number(tmp_path):
    pay = np.append(np.random.default_rng(0).normal(50_000, 9000, 59).round(2), 987_654.32)
    for options in ({"bins": 4}, {"bin_method": "width"}):
        gpubn.fit([], pd.DataFrame({"pay": pay}), **options).save(tmp_path / "n.json")
        means = json.loads((tmp_path / "n.json").read_text())["variables"][0]["bin_means"]["means"]
        assert 0 < len(flat := np.concatenate(means)) <= len(pay) / 5
        assert not np.isin(flat, pay).any()


def saved_text(network, tmp_path):
    network.save(tmp_path / "n.json")
    return (tmp_path / "n.json").read_text()


def test_the_few_amounts_among_many_zeros_are_numbers_and_not_states(tmp_path):
    costs = np.random.default_rng(0).lognormal(size=14)
    rows = pd.DataFrame({"cost": np.append(costs, np.zeros(300))})
    text = saved_text(gpubn.fit([], rows), tmp_path)
    assert not [x for x in costs.tolist() if repr(x)[:-2] in text]
    counted = gpubn.learn(rows, score="bdeu").score
    assert counted == gpubn.learn(rows, score="bdeu", bins=4).score


@pytest.mark.parametrize("n_rows", [101, 5001, 9001, 20_001])
def test_a_scale_holds_no_row_and_nor_does_an_update(n_rows, tmp_path):
    numbers = np.random.default_rng(0).lognormal(size=n_rows)
    network = gpubn.fit([], pd.DataFrame({"x": numbers}), scale="rank")
    new = np.array([-1 / 3, 1 / 7, 10 * numbers.max()])
    text = saved_text(network, tmp_path)
    text += saved_text(network.update(pd.DataFrame({"x": new})), tmp_path)
    saved = np.array(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", text), dtype=float)
    assert not np.isclose(saved[:, None], np.append(numbers, new), rtol=1e-12, atol=0).any()
