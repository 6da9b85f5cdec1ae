"""Effects under a sample of graphs, against those of its graphs one by one."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import gpubn
from gpubn._draws import Draws
from gpubn._effects.sampled import _thinned
from gpubn._learning.plan import make_plan
from gpubn._plotting.effect_tables import estimates
from gpubn._table import load
from gpubn.search._posterior.estimate import Estimate

CHAIN, FORK, BACK = "zt zy tm my", "zt zy mt my", "zt zy mt ym"


def posterior_of(graphs, rows, tiers=(), **found):
    """Each graph is text such as "ab bc"."""
    dataset = load(rows, {})
    at = dataset.index.position
    dags = [
        [tuple(sorted(at(a) for a, b in text.split() if b == name)) for name in dataset.names]
        for text in graphs
    ]
    plan = make_plan(dataset, constraints=gpubn.Constraints(tiers=tiers))
    estimate = Estimate(Draws.of(dags), **found)
    return gpubn.Posterior(dataset, plan, estimate, seconds=0.5, backend="cpu")


def one_by_one(sample, rows, **options):
    graphs = sample.graphs(sample.n_resamples)
    return [gpubn.effect(graph, rows, "t", "y", **options) for graph in graphs]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=(2, 500))
    t = (rng.random(500) < expit(z / 2)).astype(int)
    m = t + rng.normal(size=500)
    y = 10 + 2 * m + z + rng.normal(size=500)
    return pd.DataFrame({"y": y, "t": t, "z": z, "m": m, "n": noise, "s": rng.choice([*"ab"], 500)})


@pytest.mark.parametrize("contrast", ["difference", "ratio"])
def test_the_figures_are_those_of_the_mixture_of_the_graphs(rows, contrast):
    sample = posterior_of([CHAIN] * 3 + [FORK, BACK], rows)
    found = gpubn.effect(sample, rows, "t", "y", contrast=contrast)
    each = one_by_one(sample, rows, contrast=contrast)
    link = np.log if contrast == "ratio" else np.array
    sizes, errors = link([x.estimate for x in each]), [x.standard_error or 0 for x in each]
    mixture = np.random.default_rng(0).normal(sizes, errors, (100_000, 5))
    assert link(found.estimate) == pytest.approx(sizes.mean())
    assert found.standard_error == pytest.approx(mixture.std(), rel=0.01)
    limits = np.quantile(mixture, [0.025, 0.975])
    assert link(found.interval) == pytest.approx(limits, abs=0.01 * np.ptp(limits))
    assert found.table[["adjustment", "reversed", "probability"]].to_numpy().tolist() == [
        [("n", "s", "z"), False, pytest.approx(0.6)],
        [(), True, pytest.approx(0.2)],
        [("m", "n", "s", "z"), False, pytest.approx(0.2)],
    ]
    assert found.no_path == pytest.approx(0.4) == 1 - sample.ancestors.loc["t", "y"]


def test_every_dag_gets_the_set_that_it_would_get_alone(rows):
    few, graphs = rows[[*"ytzm"]].head(60), []
    for order in itertools.permutations("ytzm"):
        graphs.append(" ".join(map("".join, itertools.pairwise(order))))
        graphs.append(" ".join(order[0] + x for x in order[1:]))
    sample = posterior_of(graphs, few)
    each = one_by_one(sample, few, estimand="ate")
    table = gpubn.effect(sample, few, "t", "y", estimand="ate").table
    alone = pd.Series([(tuple(x.adjustment), x.interval is None) for x in each])
    shares = dict(
        zip(zip(table.adjustment, table.reversed, strict=True), table.probability, strict=True)
    )
    assert shares == pytest.approx(alone.value_counts(normalize=True).to_dict())


def test_graphs_that_agree_give_the_answer_of_one(rows):
    events = rows.assign(y=rows.y > 14)
    sample = posterior_of([CHAIN, CHAIN + " ty"], events)
    found, alone = gpubn.effect(sample, events, "t", "y"), one_by_one(sample, events)[0]
    assert (found.estimate, *found.interval) == pytest.approx((alone.estimate, *alone.interval))
    assert found.decided
    assert found.no_path == 0
    assert alone.no_path is None
    assert found.e_value == alone.e_value
    assert found.balance.equals(alone.balance)


def test_a_split_is_the_headline(rows):
    found = gpubn.effect(posterior_of([CHAIN, BACK], rows), rows, "t", "y")
    headline, *rest = found._statement
    assert "undecided" in headline
    assert "whether t causes y or the reverse" in headline
    assert f"In 50% of the graphs, the effect is {found.table.estimate.max():+.2f}" in " ".join(
        rest
    )
    assert "Tiers" in " ".join(rest)
    assert "no directed path from t to y in 50%" in " ".join(rest)
    assert not found.decided
    assert found.interval[0] == 0
    assert list(estimates(found).label) == ["50%: y causes t", "50%: the likeliest set", "average"]


def test_a_disputed_mediator_is_named_even_without_intervals(rows):
    found = gpubn.effect(posterior_of([CHAIN, FORK], rows), rows, "t", "y", n_resamples=0)
    assert "disagree on what to adjust for" in found._statement[0]
    assert found.interval is None
    assert "with m adjusted for" in " ".join(found._statement)


def test_no_effect_either_way_is_no_dispute(rows):
    found = gpubn.effect(posterior_of(["zt"] * 8 + ["zt tn", "zt nt"], rows), rows, "t", "n")
    assert found.decided
    assert found.no_path == pytest.approx(0.9)
    assert found.interval[0] < 0 < found.interval[1]


def test_reversed_graphs_alone_give_no_interval(rows):
    found = gpubn.effect(posterior_of([BACK] * 2, rows), rows, "t", "y")
    assert (found.estimate, found.interval, found.no_path) == (0, None, 1)
    assert any("other way round" in note for note in found.notes)


def test_a_missed_edge_leaves_the_estimate_and_tiers_hold(rows):
    sample = posterior_of(["zt", "zt zy", ""], rows, tiers=[["z"], ["t"], ["m"], ["y"]])
    found = gpubn.effect(sample, rows, "t", "y")
    assert found.no_path == 1
    assert len(found.table) == 1
    assert found.interval[0] > 1


def test_tiers_against_the_question_are_no_dispute(rows):
    found = gpubn.effect(posterior_of(["yt", "zt"], rows, [["y"], ["t"]]), rows, "t", "y")
    assert (found.estimate, found.interval, found.decided) == (0, (0, 0), True)


def test_a_noise_column_makes_no_sets(rows):
    sample = posterior_of([f"{CHAIN} {x}" for x in ("", "tn", "yn", "ts", "ms yn")], rows)
    assert gpubn.effect(sample, rows, "t", "y").table.adjustment.tolist() == [("n", "s", "z")]


def test_an_exact_posterior_gives_its_own_shares(rows):
    ancestors = np.array([[0, 0.3], [0.6, 0]])
    sample = posterior_of(["ty", "yt"], rows[["t", "y"]], ancestors=ancestors)
    found = gpubn.effect(sample, rows, "t", "y")
    assert [found.no_path, *found.table.probability] == pytest.approx([0.4, 0.7, 0.3])


def test_the_rarer_sets_keep_their_weight_on_average():
    weights = 1 / np.arange(1, 60) ** 2
    kept = np.array([_thinned(weights, 8, x) for x in (np.arange(2000) + 0.5) / 2000])
    assert kept.mean(axis=0) == pytest.approx(weights, abs=1e-4)
    assert (np.count_nonzero(kept, axis=1) == 8).all()
    assert (kept[:, :3] == weights[:3]).all()
    assert kept.sum(axis=1) == pytest.approx(weights.sum())


def test_a_slight_tail_gets_few_estimates():
    assert _thinned(np.array([985.0, *[0.5] * 30]), 20, 0.3).tolist().count(7.5) == 2


def test_the_sets_are_few_however_many_the_graphs_give(rows):
    extra = pd.DataFrame(np.random.default_rng(1).normal(size=(500, 6)), columns=[*"abcdef"])
    wide = rows[["t", "y"]].join(extra).head(100)
    choices = itertools.product(*((f"t{x}", f"{x}t") for x in extra))
    sample = posterior_of([" ".join(["ty", *x]) for x in choices], wide)
    table = gpubn.effect(sample, wide, "t", "y").table
    assert len(table) == 20
    assert table.probability.sum() == pytest.approx(1)


def test_subgroups_and_states_are_averaged(rows):
    graded = rows.assign(y=pd.qcut(rows.y, 3, labels=[*"pqr"]).astype(str))
    sample = posterior_of([CHAIN, FORK, BACK], graded)
    found = gpubn.effect(sample, graded, "t", "y", by="s")
    each = [x.table.estimate for x in one_by_one(sample, graded, by="s")]
    assert found.average.estimate.tolist() == pytest.approx(np.mean(each, axis=0))
    assert found.table.groupby("subgroup").probability.sum().tolist() == pytest.approx([1, 1])


def test_subgroups_must_come_first_in_most_graphs(rows):
    after, before = f"{CHAIN} ts", f"{CHAIN} st"
    found = gpubn.effect(posterior_of([after, before, before], rows), rows, "t", "y", by="s")
    assert any("In 33% of the graphs, 's' comes after" in note for note in found.notes)
    with pytest.raises(gpubn.GpubnError, match="67% of the graphs"):
        gpubn.effect(posterior_of([after, after, before], rows), rows, "t", "y", by="s")


def test_curves_are_averaged(rows):
    doses = rows.assign(t=rows.m).drop(columns="m")
    sample = posterior_of(["zt zy ty", "zt zy yt"], doses)
    (alone,) = (x.curve for x in one_by_one(sample, doses) if x.curve is not None)
    curve = gpubn.effect(sample, doses, "t", "y").curve
    assert curve["mean"].tolist() == pytest.approx((alone["mean"] + doses.y.mean()) / 2)
    assert curve.low.iloc[-1] < doses.y.mean() < alone["mean"].iloc[-1] < curve.high.iloc[-1]


def test_the_sets_share_one_estimand(rows):
    rare = rows.assign(t=np.random.default_rng(0).random(500) < expit(3 * rows.z - 3))
    sample = posterior_of(["zt zy ty"] * 2 + ["tz zy ty"], rare)
    found = gpubn.effect(sample, rare, "t", "y")
    assert {x.estimand for x in one_by_one(sample, rare)} == {"ate", found.estimand} != {"ate"}
    each = one_by_one(sample, rare, estimand=found.estimand)
    assert found.estimate == pytest.approx(np.mean([x.estimate for x in each]))


def test_a_set_without_overlap_is_left_to_the_others_unless_it_is_the_usual_one(rows):
    copied, after, before = rows.assign(n=rows.t + rows.n / 100), f"{CHAIN} tn", f"{CHAIN} nt"
    found = gpubn.effect(
        posterior_of([after, after, before, f"{BACK} tn"], copied), copied, "t", "y"
    )
    assert found.estimate == pytest.approx(0.75 * found.table.estimate[0])
    assert any("25% of the graphs there is no overlap" in note for note in found.notes)
    found = gpubn.effect(posterior_of([after, before, before], copied), copied, "t", "y")
    assert found.estimate is None
    assert "cannot be estimated" in found._statement[0]


def test_a_column_that_the_table_lacks_is_unmeasured_in_each_graph(rows):
    sample, lacking = posterior_of([CHAIN, "tz zy tm my"], rows), rows.drop(columns="z")
    each = [x.estimate for x in one_by_one(sample, lacking)]
    assert gpubn.effect(sample, lacking, "t", "y").estimate == pytest.approx(np.mean(each))
    with pytest.raises(gpubn.GpubnError, match="cannot be told"):
        gpubn.effect(posterior_of(["zt zy ty"], rows), lacking, "t", "y")


def test_clusters_are_adjusted_for_under_every_set(rows):
    sites = rows.assign(s=np.arange(500) % 12)
    sample = posterior_of([f"{CHAIN} ts sz".replace("zt ", ""), FORK], sites)
    each = [x.estimate for x in one_by_one(sample, sites, cluster="s")]
    found = gpubn.effect(sample, sites, "t", "y", cluster="s")
    assert found.estimate == pytest.approx(np.mean(each))
    assert all("s" in own for own in found.table.adjustment)


def test_a_posterior_that_has_not_converged_is_a_doubt(rows):
    found = gpubn.effect(posterior_of([CHAIN], rows, converged=False), rows, "t", "y")
    assert "not_converged" in [note.kind for note in found.notes]


def test_a_bootstrap_leaves_an_undecided_pair_undecided(rows):
    pair = rows[["m", "y"]]
    found = gpubn.effect(gpubn.bootstrap(pair, n_resamples=4), pair, "m", "y")
    assert not found.decided
    assert found.no_path == pytest.approx(0.5, abs=0.06)
