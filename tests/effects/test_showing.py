"""An effect as pictures, on the command line and in the report."""

import html
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import gpubn
from gpubn._plotting.canvas import svg_text

GRAPH = "[age][sex][t|age:sex][y|age:sex:t][dose|age][ill|age:dose:t]"
TIERS = "--tier age,sex --tier t --tier y"


@pytest.fixture(scope="module")
def rows():
    random, n = np.random.default_rng(0), 600
    age, sex = random.normal(size=n), random.choice(["f", "m"], n)
    is_treated = random.random(n) < expit(age + 0.3 * (sex == "m") - 1)
    dose = age + random.normal(5, 1, n)
    return pd.DataFrame(
        {
            "age": age,
            "sex": sex,
            "t": np.where(is_treated, "yes", "no"),
            "y": age + is_treated * (1 + (sex == "m")) + random.normal(size=n),
            "dose": dose,
            "ill": np.where(random.random(n) < expit(dose - 6 + is_treated), "sick", "no"),
        }
    )


@pytest.fixture(scope="module")
def found(rows):
    return gpubn.effect(GRAPH, rows, "t", "y", by="sex")


def drawn(effect, **options):
    return gpubn.plot(effect, **options).axes[0]


def marks(axes, markers):
    return [x for line in axes.lines if line.get_marker() in markers for x in line.get_xdata()]


def names(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def test_a_forest_has_each_subgroup_and_the_whole(found):
    axes = drawn(found)
    assert names(axes) == ["sex: f", "sex: m", "overall"]
    assert marks(axes, ["s", "D"]) == [*found.table.estimate, found.estimate]
    lines = [tuple(line.get_xdata()) for line in axes.lines]
    assert found.interval in lines
    assert (0, 0) in lines
    text = "{:.2f} ({:.2f} to {:.2f})".format(found.estimate, *found.interval)
    assert text in [each.get_text() for each in axes.texts]
    cut = drawn(found, max_variables=2)
    assert names(cut) == ["sex: f", "overall"]
    assert "2 of 3" in cut.get_xlabel()


def test_a_forest_has_each_state_and_each_orientation(rows):
    coloured = rows.assign(y=pd.cut(rows.y, 3, labels=["a", "b", "c"]).astype(str))
    assert names(drawn(gpubn.effect(GRAPH, coloured, "t", "y"))) == ["y: a", "y: b", "y: c"]
    undecided = gpubn.effect(gpubn.cpdag([("t", "y")]), rows, "t", "y")
    assert set(names(drawn(undecided))) == {"if t has no cause", "if y → t"}
    with pytest.raises(gpubn.GpubnError, match="undecided effect has no balance"):
        gpubn.plot(undecided, kind="balance")


def test_a_ratio_without_bounds_leaves_the_axis(rows, call):
    rows = rows.assign(ill=rows.ill.where(rows.t == "yes", "no"))
    axes = drawn(gpubn.effect([("t", "ill")], rows, "t", "ill", contrast="ratio"))
    assert axes.get_xscale() == "log"
    assert marks(axes, ["s"]) == []
    assert marks(axes, [">"]) == [axes.get_xlim()[1]]
    assert re.fullmatch(r"∞ \([\d.]+ to ∞\)", axes.texts[-1].get_text())

    rows.to_csv("rows.csv", index=False)
    answer = call("effect '[t][ill|t]' rows.csv t ill --contrast ratio --json")
    json.dumps(answer, allow_nan=False)
    low, high = answer["interval"]
    assert low > 1
    assert high is None


def test_a_dose_has_its_curve_and_dates_stay_dates(rows):
    effect = gpubn.effect(GRAPH, rows, "dose", "ill")
    axes = drawn(effect)
    assert axes.lines[0].get_xydata() == pytest.approx(effect.curve[["dose", "mean"]].to_numpy())
    band = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (effect.curve.low.min(), effect.curve.high.max())
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta((rows.dose * 300).round(), "D")
    dated = gpubn.effect(GRAPH, rows.assign(dose=days), "dose", "ill")
    for kind in ("curve", "overlap"):
        assert ">2024<" in svg_text(gpubn.plot(dated, kind=kind))


def test_the_love_plot_is_sorted_and_says_when_it_is_cut(found):
    axes = drawn(found, kind="balance")
    assert names(axes) == ["age", "sex"]
    assert marks(axes, ["o"]) == found.balance.loc[["age", "sex"]].to_numpy().T.ravel().tolist()
    assert {(-0.1, -0.1), (0.1, 0.1)} < {tuple(line.get_xdata()) for line in axes.lines}
    cut = drawn(found, kind="balance", max_variables=1)
    assert names(cut) == ["age"]
    assert "1 least balanced of 2" in cut.get_xlabel()


def test_each_group_of_the_overlap_is_a_share_of_itself(found, rows):
    axes = drawn(found, kind="overlap")
    sums = [sum(bar.get_height() for bar in bars) for bars in axes.containers]
    assert sums == pytest.approx([1, -1])
    assert axes.get_legend().texts[0].get_text() == f"t = yes ({(rows.t == 'yes').sum()} rows)"


def test_thin_bars_of_a_much_larger_group_give_their_rows():
    random = np.random.default_rng(0)
    age = random.normal(size=4000)
    rows = pd.DataFrame({"age": age, "t": random.random(4000) < expit(2 * age - 5), "y": age**2})
    effect = gpubn.effect("[age][t|age][y|age:t]", rows, "t", "y")
    counts = [text.get_text() for text in drawn(effect, kind="overlap").texts if text.get_text()]
    assert counts == [f"{n:.0f}" for n in effect.overlap.reference if 0 < n < 19.5] != []


def test_a_picture_without_data_names_the_way_out(rows, found):
    apart = gpubn.effect(GRAPH, rows.assign(t=rows.age > 0), "t", "y")
    assert len(drawn(apart, kind="overlap").containers) == 2
    plain = gpubn.effect([("t", "y")], rows, "t", "y")
    for effect, kind, message in [
        (apart, None, "do not overlap. kind='overlap'"),
        (apart, "balance", "do not overlap"),
        (plain, "balance", "Nothing was adjusted for"),
        (plain, "overlap", "Nothing was adjusted for"),
        (found, "curve", "needs a numeric treatment"),
        (found, "graph", "estimate, balance"),
    ]:
        with pytest.raises(gpubn.GpubnError, match=message):
            gpubn.plot(effect, kind=kind)


@pytest.mark.parametrize("kind", ["estimate", "balance", "overlap"])
def test_names_are_no_formulas_in_the_users_axes(rows, kind):
    age, t = r"$\age{$", r"$\t{$"
    rows = rows.rename(columns={"age": age, "t": t})
    effect = gpubn.effect([(age, t), (age, "y"), (t, "y")], rows, t, "y")
    figure = Figure()
    axes = figure.subplots()
    assert gpubn.plot(effect, kind=kind, ax=axes, title=t) is figure
    figure.draw_without_rendering()
    assert axes.get_title() == t
    if legend := axes.get_legend():
        assert not legend.get_window_extent().overlaps(axes.title.get_window_extent())


def test_the_command_gives_the_librarys_answer(rows, call):
    rows.assign(ward=np.arange(len(rows)) % 30).to_csv("rows.csv", index=False)
    options = {"estimand": "att", "contrast": "odds_ratio", "by": "sex", "cluster": "ward"}
    expected = gpubn.effect(GRAPH, "rows.csv", "t", "ill", values=("yes", "no"), **options)
    flags = " ".join(f"--{name} {value}" for name, value in options.items())
    for pair in ("t ill", "--treatment t --outcome ill"):
        answer = call(f"effect '{GRAPH}' rows.csv {pair} --values yes,no {flags} --json -o e.csv")
        assert answer["interval"] == list(expected.interval)
    assert {name for name in vars(expected) if not name.startswith("_")} < answer.keys()
    assert [row["column"] for row in answer["balance"]] == expected.adjustment
    assert pd.read_csv("e.csv")["estimate"].tolist() == pytest.approx(list(expected.table.estimate))


def test_the_command_prints_writes_and_draws_the_balance(rows, found, call):
    rows.to_csv("rows.csv", index=False)
    line = f"effect '{GRAPH}' rows.csv t y --by sex --kind balance"
    assert re.search(rf"age +{found.balance.before['age']:.3f}", call(line))
    call(f"{line} -o b.csv -o b.svg")
    assert pd.read_csv("b.csv", index_col="column").to_numpy() == pytest.approx(
        found.balance.values
    )
    assert "standardised mean difference" in Path("b.svg").read_text()


def test_the_command_speaks_of_flags_and_keeps_names(rows, call):
    visits = rows.head(40).loc[lambda x: x.index.repeat(4)].rename(columns={"y": "time_limit"})
    visits.to_csv("rows.csv", index_label="child")
    out = call("effect '[t][time_limit|t]' rows.csv t time_limit")
    assert "in --cluster." in " ".join(out.split())
    assert "mean of time_limit" in out
    assert "and --by are both" in call("effect '[t][age|t]' rows.csv t age --by t", 2)


def test_the_report_shows_the_whole_effect(rows, call):
    rows = rows[["age", "sex", "t", "y"]].replace("yes", "<b>")
    rows.assign(ward=np.arange(len(rows)) % 30).to_csv("rows.csv", index=False)
    flags = "--values 'no,<b>' --estimand att --subgroups sex --cluster ward"
    call(f"report rows.csv --method hc -n 2 --treatment t --outcome y --by t {flags} {TIERS}")
    page = Path("report.html").read_text()
    options = {"values": ("no", "<b>"), "estimand": "att", "by": "sex", "cluster": "ward"}
    expected = gpubn.effect(
        "[age][sex][ward][t|age:sex:ward][y|age:sex:t]", "rows.csv", "t", "y", **options
    )
    section = page[page.index('<h2 id="effect"') : page.index('<h2 id="network"')]
    assert "4 variables" in page
    assert "those of one ward stay together" in page
    assert "to &lt;b&gt; rather than no" in section
    assert section.count("<svg") == 3
    for text in (
        "{:.2f} ({:.2f} to {:.2f})".format(expected.estimate, *expected.interval),
        f"{expected.balance.before['age']:.3f}",
        f"E-value</b> is {expected.e_value:.2f}",
        f"robustness value</b> is {expected.robustness_value:.1%}",
    ):
        assert text in section


def test_the_report_says_why_it_has_no_estimate(rows, tmp_path):
    path, rows = tmp_path / "report.html", rows[["age", "sex", "t", "y"]]

    def text(rows, **options):
        gpubn.report(rows, path, treatment="t", outcome="y", n_resamples=0, method="hc", **options)
        return html.unescape(path.read_text())

    assert "if t has no cause" in text(rows[["t", "y"]])
    constraints = gpubn.Constraints(tiers=[["age"], ["t"], ["sex", "y"]])
    assert "comes after the treatment" in text(rows, subgroups="sex", constraints=constraints)
    apart = text(rows.assign(t=rows.age > 0), constraints=constraints)
    assert "<h3>Overlap" in apart
    assert "cluster=" not in apart


def test_the_report_refuses_a_wrong_question_before_the_search(rows, tmp_path, monkeypatch):
    monkeypatch.setattr("gpubn._report.run_study", pytest.fail)
    for options, message in [
        ({"treatment": "t"}, "both a treatment and an outcome"),
        ({"estimand": "att"}, "both a treatment and an outcome"),
        ({"treatment": "t", "outcome": "y", "subgroups": "t"}, "subgroups="),
        ({"treatment": "t", "outcome": "y", "contrast": "odds_ratio"}, "An odds ratio needs"),
    ]:
        with pytest.raises(gpubn.GpubnError, match=message):
            gpubn.report(rows, tmp_path / "report.html", **options)
