"""What a newcomer reads from a graph: which edges have arrows, and which variables are close."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon

import gpubn
from gpubn._formats import read_graph


def drawn(figure, kind):
    return [x for x in figure.axes[0].get_children() if type(x) is kind]


def places(figure, names):
    found = {x.get_text(): np.array(x.get_position()) for x in figure.axes[0].texts}
    return {name: found[name] for name in names}


@pytest.fixture(scope="module")
def items():
    """Four traits that are weakly related, with five items each."""
    random = np.random.default_rng(0)
    traits = random.normal(size=(1500, 4)) + 0.5 * random.normal(size=(1500, 1))
    cells = traits.repeat(5, axis=1) + random.normal(size=(1500, 20))
    return pd.DataFrame(cells, columns=[f"{item}{trait}" for trait in "wxyz" for item in "abcde"])


@pytest.mark.parametrize("is_fitted", [False, True])
def test_a_dense_graph_shows_its_groups(items, is_fitted):
    result = gpubn.learn(items, "hc", local="additive")
    figure = gpubn.plot(gpubn.fit(result, items) if is_fitted else result)
    at = places(figure, items)
    for name in items:
        distances = {x: np.linalg.norm(at[x] - at[name]) for x in items if x != name}
        assert min(distances, key=distances.get)[1] == name[1]
    boxes = [box.get_bbox() for box in drawn(figure, FancyBboxPatch)]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    lines = drawn(figure, PathPatch)[-result.graph.size() :]
    lengths = [np.linalg.norm(np.subtract(*x.get_path().vertices[[0, -1]])) for x in lines]
    assert np.corrcoef(lengths, [x.get_linewidth() for x in lines])[0, 1] < -0.4


def test_a_direction_still_gives_layers(items):
    result = gpubn.learn(items, "hc", local="additive")
    at, classes = places(gpubn.plot(result, layers=True), items), gpubn.cpdag(result)
    assert all(at[a][1] < at[b][1] for a, b in classes.edges if not classes.has_edge(b, a))


def test_an_undecided_edge_has_no_arrow_anywhere(asia, call):
    rows = asia[["smoke", "lung", "tub", "either"]]
    rows.to_csv("rows.csv", index=False)
    printed = call("learn rows.csv -o g.dot -o g.csv -o g.graphml -o g.json").splitlines()
    assert {"lung -> either", "tub -> either"} < set(printed)
    assert {"lung -- smoke", "smoke -- lung"} & set(printed)
    result = gpubn.learn(rows)
    files = [read_graph(f"g.{x}") for x in ("dot", "csv", "graphml", "json")]
    for thing in (result, *files, pd.read_csv("g.csv"), gpubn.compare(result, result)):
        n_keys = 4 if isinstance(thing, gpubn.Comparison) else 0
        assert len(drawn(gpubn.plot(thing), Polygon)) == 2 + n_keys
    assert call("compare g.csv [tub][lung][smoke][either|lung:tub]").splitlines()[0] in (
        "extra: lung -- smoke",
        "extra: smoke -- lung",
    )
