"""PC-stable, against d-separation and against a plain version of it."""

from functools import cache
from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import Constraints, GpubnError
from gpubn._graphs.pdag import Pdag
from gpubn._names import NameIndex
from gpubn.search import PC, HillClimb
from gpubn.search._method import run_until_stopped
from gpubn.search._monitor import Monitor, OutOfTime
from gpubn.search._rules import Rules
from tests import naive

pytestmark = pytest.mark.filterwarnings("ignore::gpubn.GpubnWarning")


class Oracle:
    """Answers from a function in place of rows, and raises `stop` after so many batches."""

    notes = ()

    def __init__(self, n, is_independent, n_batches=-1, stop=OutOfTime):
        self.n, self.is_independent, self.n_batches, self.stop = n, is_independent, n_batches, stop

    def log_p_values(self, questions, log_alpha):
        if self.n_batches == 0:
            raise self.stop
        self.n_batches -= 1
        asked = zip(*(part.tolist() for part in questions), strict=True)
        return np.array([0.0 if self.is_independent(*each) else -99.0 for each in asked])


def run(oracle, constraints=None, max_parents=None):
    rules, monitor = Rules(NameIndex(range(oracle.n)), constraints, max_parents), Monitor()

    def search():
        return PC()._from_tests(lambda choice: oracle, rules, lambda x, _: 0.0 * x, monitor)

    return run_until_stopped(search, monitor, lambda: rules.required)


def separation(dag, **options):
    return Oracle(len(dag), lambda x, y, given: nx.is_d_separator(dag, x, y, set(given)), **options)


def random_dag(seed, n=8):
    random = np.random.default_rng(seed)
    dag, density = nx.empty_graph(n, nx.DiGraph), random.uniform(0.15, 0.5)
    pairs = combinations(random.permutation(n).tolist(), 2)
    dag.add_edges_from(pair for pair in pairs if random.random() < density)
    return dag


def edges_of(outcome):
    return {(parent, child) for child, parents in enumerate(outcome.dag) for parent in parents}


def plain_pc(frame, method):
    """One test at a time, as Colombo and Maathuis write it."""
    table, names = gpubn.Table(frame, missing="em"), list(frame)
    options = {"test": method.test, "adjust_dof": method.adjust_dof}
    sizes = range(len(names) if method.max_depth is None else method.max_depth + 1)

    @cache
    def separates(x, y, given):
        return gpubn.independence_test(table, x, y, given, **options).p_value > method.alpha

    def sets(graph, x, y, size):
        return map(frozenset, combinations(set(graph[x]) - {y}, size))

    graph = nx.complete_graph(names)
    for size in sizes:
        before = graph.copy()
        for x, y in permutations(names, 2):
            if graph.has_edge(x, y) and any(separates(x, y, s) for s in sets(before, x, y, size)):
                graph.remove_edge(x, y)
    arrows, ambiguous = [], []
    for b in names:
        for a, c in (pair for pair in combinations(graph[b], 2) if not graph.has_edge(*pair)):
            both = ((a, c), (c, a))
            tried = {s for size in sizes for x, y in both for s in sets(graph, x, y, size)}
            lead = sum(-1 if b in s else 1 for s in tried if separates(a, c, s))
            arrows += [(a, b), (c, b)] * (lead > 0)
            ambiguous += [(a, b, c)] * (lead == 0)
    return Pdag.from_skeleton(names, list(graph.edges), arrows, ambiguous=ambiguous).to_digraph()


@pytest.mark.parametrize("seed", range(30))
def test_d_separation_gives_the_true_class(seed):
    dag = random_dag(seed)
    found, true = run(separation(dag)), set(gpubn.cpdag(dag).edges)
    assert set(found.pdag.to_digraph().edges) == true
    assert set(gpubn.cpdag(edges_of(found)).edges) == true
    assert found.notes == ()


@pytest.mark.parametrize("seed", range(20))
def test_true_knowledge_keeps_the_truth_and_directs_more(seed):
    dag = random_dag(seed)
    order, edges = list(nx.topological_sort(dag)), list(dag.edges)
    known = Constraints(
        required=edges[:1],
        forbidden=[edges[-1][::-1], *list(nx.non_edges(dag.to_undirected()))[:2]],
        tiers=[order[:3], order[5:]],
    )
    fixed = [edges[0], edges[-1], *((a, b) for a, b in edges if a in order[:3] and b in order[5:])]
    found = run(separation(dag), known, max(degree for _, degree in dag.in_degree))
    assert set(found.pdag.to_digraph().edges) == set(Pdag.of_dag(dag, fixed).to_digraph().edges)


@pytest.mark.parametrize(
    "method",
    [
        PC(test="g2"),
        PC(0.3, "g2"),
        PC(0.2, "g2", max_depth=1),
        PC(0.1, "chi2"),
        PC(0.1, adjust_dof=True),
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", range(3))
def test_the_class_is_that_of_a_plain_version(seed, method):
    frame = naive.random_frame(seed, 8, 400, most_parents=3)
    if seed == 2:
        frame.iloc[:, :3] = frame.iloc[:, :3].mask(np.random.default_rng(0).random((400, 3)) < 0.1)
    result = gpubn.learn(frame, method, missing="em")
    assert set(gpubn.cpdag(result).edges) == set(plain_pc(frame, method).edges)
    assert result.score == pytest.approx(gpubn.score(result, frame))


def joined(result):
    return {"".join(sorted(edge)) for edge in result.graph.edges}


@pytest.mark.parametrize("decimals", [None, 1])
def test_copies_of_a_measurement_leave_its_edges_to_one_of_them(decimals):
    random = np.random.default_rng(0)
    a = random.normal(20, 5, 500)
    c = a + random.normal(0, 3, 500)
    frame = pd.DataFrame({"a": a, "c": c, "f": 1.8 * c + 32, "k": c + 273.15})
    frame["y"] = c + random.normal(0, 3, 500)
    found = joined(gpubn.learn(frame if decimals is None else frame.round(decimals), PC(0.01)))
    assert found & {"ac", "af", "ak"}
    assert found & {"cy", "fy", "ky"}
    assert "ay" not in found
    if decimals is None:
        assert found == {"ac", "cf", "ck", "cy"}


@pytest.mark.parametrize("cause", ["t", "c"])
def test_of_nested_columns_the_one_that_matters_gets_the_edge(cause):
    random = np.random.default_rng(0)
    town = random.integers(12, size=3000)
    frame = pd.DataFrame({"t": town, "c": town // 3})
    frame["y"] = random.random(3000) < np.where(frame[cause] % 4 < 2, 0.3, 0.6)
    assert joined(gpubn.learn(frame.astype("category"), PC(0.01))) == {"ct", f"{cause}y"}


def test_a_column_that_its_parents_determine_keeps_its_children():
    found = gpubn.learn(gpubn.example().sample(20_000), PC(0.01)).graph
    assert set(found.to_undirected()["either"]) == {"lung", "tub", "xray", "dysp"}


def test_colliders_that_conflict_stay_undirected():
    """A hidden cause of 1 and 2 makes colliders of both in 0 − 1 − 2 − 3."""
    dag = nx.DiGraph([(0, 1), (4, 1), (4, 2), (3, 2)])
    found = run(Oracle(4, separation(dag).is_independent))
    assert set(found.pdag.directed) == {(0, 1), (3, 2)}
    assert [sorted(edge) for edge in found.pdag.undirected] == [[1, 2]]
    assert "no DAG" in found.notes[0]


def test_a_ring_without_colliders_fits_no_dag():
    ring = nx.cycle_graph(4)
    found = run(Oracle(4, lambda x, y, given: len(given) == 2 and not ring.has_edge(x, y)))
    assert (found.pdag.directed, len(edges_of(found))) == ((), 4)
    assert nx.is_directed_acyclic_graph(nx.DiGraph(edges_of(found)))
    assert "no DAG" in found.notes[0]


def test_constraints_that_direct_a_cycle_cost_an_edge():
    known = Constraints(required=[(0, 1)], forbidden=[(2, 1), (0, 2)])
    found = run(Oracle(3, lambda *_: False), known)
    assert {(0, 1)} < edges_of(found) < {(0, 1), (1, 2), (2, 0)}
    assert "round a cycle" in found.notes[0]


def test_max_parents_keeps_the_strongest():
    rows = np.random.default_rng(0).integers(2, size=(5000, 4))
    rows[:, 3] = np.random.default_rng(1).random(5000) < 0.1 + rows[:, :3] @ [0.4, 0.1, 0.3]
    assert set(gpubn.learn(rows, PC(0.001)).graph.edges) == {(0, 3), (1, 3), (2, 3)}
    result = gpubn.learn(rows, PC(0.001), max_parents=2)
    assert set(gpubn.cpdag(result).edges) == {(0, 3), (2, 3)}
    assert "max_parents: 1 → 3" in result.notes[-1]


@pytest.mark.parametrize("stop", [OutOfTime, KeyboardInterrupt])
def test_a_stop_at_any_batch_leaves_a_graph_within_the_rules(stop):
    dag, known = random_dag(3), Constraints(required=[(0, 1)], tiers=[[0, 1, 2], [3, 4]])
    sizes = []
    for n_batches in range(100):
        found = run(separation(dag, n_batches=n_batches, stop=stop), known, 3)
        edges = edges_of(found)
        assert nx.is_directed_acyclic_graph(nx.DiGraph(edges))
        assert (0, 1) in edges
        assert not any(a in (3, 4) and b < 3 for a, b in edges)
        assert max(map(len, found.dag)) <= 3
        if found.stop_reason == "converged":
            break
        assert any(note.startswith("PC ") for note in found.notes)
        sizes.append(len(edges))
    assert (sizes[0], sizes[-1]) == (1, len(edges))


def test_interventions_join_no_pair_that_is_apart():
    """Setting a in some rows and b in others would make the two look dependent."""
    random = np.random.default_rng(0)
    target = random.choice(["a", "b", ""], 3000)
    frame = pd.DataFrame({x: (random.random(3000) < 0.2) | (target == x) for x in "ab"})
    frame["c"] = random.random(3000) < 0.1 + 0.4 * frame["a"] + 0.4 * frame["b"]
    assert gpubn.learn(frame, "pc").graph.number_of_edges() == 3
    result = gpubn.learn(frame.assign(set=target), PC(0.01), intervention="set")
    assert set(gpubn.cpdag(result).edges) == {("a", "c"), ("b", "c")}


def test_the_class_as_found_is_saved_and_resampled(tmp_path):
    """A hidden cause of b and c leaves their edge undirected, as no DAG's class has it."""
    a, hidden, d = np.random.default_rng(0).integers(2, size=(3, 2000))
    frame = pd.DataFrame({"a": a, "b": a + hidden, "c": hidden + d, "d": d})
    result, found = gpubn.learn(frame, PC(0.01)), {("a", "b"), ("b", "c"), ("c", "b"), ("d", "c")}
    assert set(gpubn.cpdag(result).edges) == found
    gpubn.fit(result, frame).save(tmp_path / "pc.json")
    assert set(gpubn.cpdag(gpubn.load(tmp_path / "pc.json")).edges) == found
    assert not gpubn.effect(result, frame, "b", "c", n_resamples=0).decided
    assert gpubn.learn(frame, HillClimb(start=PC(0.01))).score > result.score
    assert len(gpubn.bootstrap(frame, 3, method=PC(1e-5)).consensus().edges) == 3


def test_a_search_that_starts_from_pc_keeps_its_priors(asia):
    result = gpubn.learn(asia, HillClimb(start=PC()), edge_priors={("asia", "smoke"): 1 - 1e-12})
    assert result.graph.has_edge("asia", "smoke")


def test_what_pc_cannot_use_is_refused(asia):
    with pytest.raises(GpubnError, match="edge_priors"):
        gpubn.learn(asia, "pc", edge_priors={("smoke", "lung"): 0.9})
    with pytest.raises(GpubnError, match="stored parent sets"):
        gpubn.learn(gpubn.candidates(asia, max_parents=1), "pc")
    for wrong in ({"alpha": 5}, {"alpha": "0.05"}, {"max_depth": -1}, {"test": "t"}):
        with pytest.raises(GpubnError, match=next(iter(wrong))):
            PC(**wrong)
