"""The default score, the others with a cost for each edge, and BIC with a penalty factor."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._cli import run
from gpubn.scores import BIC, EAIC, EBIC, QNML, BDeu
from tests import naive

# Each with the arguments of its naive version.
TUNED = {
    "light": (BIC(penalty=0.25), {"score": "bic", "penalty": 0.25}),
    "ebic": ("ebic", {"score": "ebic"}),
    "strict": (EBIC(gamma=2), {"score": "ebic", "gamma": 2}),
    "qnml": ("qnml", {"score": "qnml"}),
    "default": ("auto", {"score": "eaic"}),
    "sparse qnml": (QNML(gamma=0.5), {"score": "qnml", "gamma": 0.5}),
    "sparse bdeu": (BDeu(4, gamma=1), {"score": "bdeu", "ess": 4, "gamma": 1}),
}


@pytest.fixture(params=TUNED)
def tuned(request):
    return TUNED[request.param]


def exact_regret(n_rows, n_cells):
    """ln of the sum, over all samples, of their greatest likelihood (Kontkanen and Myllymäki)."""
    binary = sum(
        math.comb(n_rows, k) * (k / n_rows) ** k * (1 - k / n_rows) ** (n_rows - k)
        for k in range(n_rows + 1)
    )
    ratio, total = binary, math.log(binary)
    for cells in range(1, n_cells - 1):
        ratio = 1 + n_rows / cells / ratio
        total += math.log(ratio)
    return total


@pytest.mark.parametrize("n_rows", [50, 500])
@pytest.mark.parametrize("n_cells", [10, 100, 1000, 10_000])
def test_the_regret_is_close_to_its_definition(n_rows, n_cells):
    found = QNML()._regret(np.array(n_rows), np.array(float(n_cells)))
    assert found == pytest.approx(exact_regret(n_rows, n_cells), abs=0.03)


def test_worked_example():
    # The log-likelihood is 6 ln(3/8) + 2 ln(1/8), with 3 parameters, 8 rows and 2 variables.
    likelihood, edge = -10.043859, [("A", "B")]
    assert gpubn.score(edge, naive.E, BIC(2)) == pytest.approx(likelihood - 3 * math.log(8))
    assert gpubn.score(edge, naive.E, "ebic") == pytest.approx(-13.163021 - math.log(2))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_scores_and_gains_match_the_naive_scorer(backend, tuned, is_weighted):
    score, plain = tuned
    network = naive.random_network(2, 5, most_states=4, most_parents=3)
    frame = network.sample(90).assign(same=pd.Categorical([0] * 90))
    weights = np.random.default_rng(0).dirichlet(np.ones(90)) * 90 if is_weighted else None
    table, plain = gpubn.Table(frame, weights=weights), plain | {"weights": weights}
    graph = network.graph.copy()
    graph.add_edge("same", "v1")
    found = gpubn.score(graph, table, score, backend=backend)
    assert found == pytest.approx(naive.graph_score(frame, graph, **plain), rel=1e-9)
    gains = gpubn.score_gains(table, score, backend=backend)["v0"].drop("v0")
    alone = naive.family_score(frame, "v0", [], **plain)
    expected = [naive.family_score(frame, "v0", [x], **plain) - alone for x in gains.index]
    assert gains.tolist() == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("chances", [[0.5, 0.5], [0.2] * 5, [0.97, 0.03], [0.94, 0.02, 0.02, 0.02]])
def test_the_default_finds_next_to_no_edge_in_noise(chances):
    rows = np.random.default_rng(0).choice(list("abcde"[: len(chances)]), (200, 100), p=chances)
    assert gpubn.learn(pd.DataFrame(rows)).graph.size() <= 3


def test_the_default_joins_near_copies_of_many_states_that_bic_leaves_apart():
    random = np.random.default_rng(0)
    x, other = random.integers(20, size=(2, 300))
    frame = pd.DataFrame({"x": x, "y": np.where(random.random(300) < 0.9, x, other)})
    frame = frame.astype("category")
    assert [gpubn.learn(frame, score=name).graph.size() for name in ("auto", "bic")] == [1, 0]


@pytest.mark.parametrize("score", ["auto", BDeu(4, unused_states=False)], ids=str)
def test_unused_categories_cost_nothing_and_are_kept(backend, asia, score):
    frame = asia[:500]
    padded = frame.apply(lambda x: x.cat.set_categories(["never", *x.cat.categories, "nor"]))
    plain, found = (gpubn.learn(x, "hc", score=score, backend=backend) for x in (frame, padded))
    assert (found.score, found.graph.edges) == (plain.score, plain.graph.edges)
    assert len(gpubn.fit(found, padded).states["smoke"]) == 4
    assert gpubn.score(found.graph, padded, "bic") < gpubn.score(found.graph, frame, "bic") - 10


@pytest.mark.filterwarnings("ignore::gpubn.GpubnWarning")
@pytest.mark.parametrize("score", ["auto", "aic", "bdeu"])
def test_a_result_names_its_score_and_is_scored_by_it(asia, clinic, score):
    for frame, default in (asia[:300], EAIC), (clinic[:300], EBIC):
        result = gpubn.learn(frame, "hc", score=score)
        assert isinstance(result.criterion, default) == (score == "auto")
        assert repr(result.criterion) in repr(result)
        assert gpubn.score(result, frame) == pytest.approx(result.score)
        assert gpubn.learn(frame, "hc", score=result.criterion).score == result.score


def test_requests_for_counts_bin_measurements(clinic):
    binned = gpubn.Table(clinic, bins=4)
    assert gpubn.learn(clinic, score="k2").score == gpubn.learn(binned, score="k2").score
    assert np.array_equal(*(gpubn.counts(x, ["age", "sex"]) for x in (clinic, binned)))
    for measure in (gpubn.entropy, gpubn.mutual_information):
        pd.testing.assert_frame_equal(measure(clinic), measure(binned))
    found, expected = (gpubn.candidates(x, max_parents=1).to_frame() for x in (clinic, binned))
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("score", ["auto", "qnml"])
def test_equivalent_graphs_have_one_score(score):
    frame = naive.random_frame(4, 3, 40, most_states=5)
    chains = [("v0", "v1"), ("v1", "v2")], [("v2", "v1"), ("v1", "v0")]
    assert len({round(gpubn.score(edges, frame, score), 9) for edges in chains}) == 1


def test_under_qnml_a_family_that_sets_every_row_apart_pays_a_bit_a_row():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (30, 1101)))
    found = gpubn.score(
        [(x, 0) for x in range(1, 1101)], frame, "qnml", by_node=True, backend="numpy"
    )
    assert found[0] == pytest.approx(-30 * math.log(2))


def test_with_missing_values_an_edge_costs_by_the_width_of_the_whole_table():
    frame = naive.random_frame(1, 6)
    frame.loc[:9, "v1"] = None
    table, edges = gpubn.Table(frame, missing="em"), [("v0", "v1")]
    measures = [
        lambda score: gpubn.score(edges, table, score),
        lambda score: gpubn.score_gains(table, score).loc["v0", "v1"],
        lambda score: gpubn.edge_tests(edges, table, score=score)["score_change"][0],
    ]
    for measure in measures:
        assert measure("bic") - measure("ebic") == pytest.approx(math.log(6))
    bic, ebic = (gpubn.learn(table, "pc", score=score) for score in ("bic", "ebic"))
    assert bic.score - ebic.score == pytest.approx(len(bic.graph.edges) * math.log(6))


@pytest.mark.parametrize("make", [BIC, EAIC, EBIC, QNML])
@pytest.mark.parametrize("value", [-1, math.nan, math.inf, "2", None])
def test_a_bad_factor_is_refused(make, value):
    with pytest.raises(gpubn.GpubnError, match=r"penalty|gamma"):
        make(value)


@pytest.fixture
def command(tmp_path, capsys, asia):
    """A function from the options of `gpubn learn` to what it printed, and its errors."""
    asia[:300].to_csv(tmp_path / "rows.csv", index=False)

    def learn(*options):
        with pytest.raises(SystemExit):
            run(["learn", str(tmp_path / "rows.csv"), "--json", "--method", "hc", *options])
        return capsys.readouterr()

    return learn


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--score qnml", {"score": "qnml"}),
        ("--score ebic", {"score": "ebic"}),
        ("--gamma 1", {"score": EBIC(1)}),
        ("--ess 4 --gamma 0.5", {"score": BDeu(4, 0.5)}),
        ("--score eaic --gamma 0", {"score": EAIC(0)}),
        ("--score bic --penalty 0.5", {"score": BIC(0.5)}),
        (
            "--edge-prior asia->xray=0.999 --edge-prior smoke:bronc=1e-30",
            {"edge_priors": {("asia", "xray"): 0.999, ("smoke", "bronc"): 1e-30}},
        ),
    ],
)
def test_each_flag_does_what_its_keyword_does(command, tmp_path, flags, options):
    found = json.loads(command(*flags.split()).out)["score"]
    assert found == pytest.approx(gpubn.learn(tmp_path / "rows.csv", "hc", **options).score)
    assert found != pytest.approx(gpubn.learn(tmp_path / "rows.csv", "hc").score)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--score qnml --penalty 2", "--penalty belongs to --score bic"),
        ("--edge-prior asia->xray", "an edge and a chance"),
        ("--edge-prior asia->xray=90", "between 0 and 1"),
        ("--edge-prior asia->xray=0.9 --edge-prior asia:xray=0.1", "twice"),
    ],
)
def test_a_wrong_flag_is_named(command, flags, message):
    assert message in command(*flags.split()).err
