import io
from itertools import combinations
from xml.etree import ElementTree

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import gpubn
from gpubn._plotting import save_figure
from tests import naive

ODD = "<b>$x^$&"


def texts(svg):
    root = ElementTree.fromstring(svg)
    return {element.text for element in root.iter("{http://www.w3.org/2000/svg}text")}


PICTURES = {
    "result": lambda rows: gpubn.learn(rows),
    "network": lambda rows: gpubn.fit(gpubn.learn(rows), rows),
    "markov": lambda rows: gpubn.markov_network(gpubn.learn(rows)),
    "comparison": lambda rows: gpubn.compare(gpubn.learn(rows, "tree"), gpubn.learn(rows)),
    "bootstrap": lambda rows: gpubn.bootstrap(rows, 3, method="hc"),
    "posterior": lambda rows: gpubn.fit([], rows).query(ODD),
    "history": lambda rows: {ODD: gpubn.learn(rows, "hc"), "exact": gpubn.learn(rows)},
    "information": gpubn.mutual_information,
    "gains": gpubn.score_gains,
    "entropy": lambda rows: gpubn.entropy(rows, by="smoke"),
    "change": lambda rows: gpubn.entropy_change(rows, by="smoke"),
    "rarity": lambda rows: gpubn.rarity(rows.set_axis([ODD] * len(rows))),
}


@pytest.mark.parametrize("kind", PICTURES)
def test_names_stay_text_in_every_picture(asia, kind):
    figure = gpubn.plot(PICTURES[kind](asia.rename(columns={"lung": ODD})))
    assert any(ODD in text for text in texts(figure._repr_svg_()))


@pytest.mark.parametrize("kind", PICTURES)
@pytest.mark.slow
def test_every_picture_can_go_into_the_users_axes(asia, kind):
    figure = Figure()
    other, own = figure.subplots(1, 2)
    thing = PICTURES[kind](asia.rename(columns={"lung": ODD}))
    assert gpubn.plot(thing, ax=own, title=ODD) is figure
    assert (own.get_title(), figure.get_suptitle(), other.has_data()) == (ODD, "", False)
    assert own.has_data() or own.texts
    assert tuple(figure.get_size_inches()) == (6.4, 4.8)
    figure.savefig(io.BytesIO(), format="svg")


def test_no_names_overlap_at_alarms_size_and_parents_stand_above():
    graph = naive.random_network(0, 37, most_parents=3).graph
    figure = gpubn.plot(graph)
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = {text.get_text(): text.get_window_extent(renderer) for text in figure.axes[0].texts}
    assert set(boxes) == set(graph)
    assert not any(a.overlaps(b) for a, b in combinations(boxes.values(), 2))
    assert all(boxes[parent].y0 > boxes[child].y1 for parent, child in graph.edges)


def test_a_neighbourhood_is_the_markov_blanket():
    network = naive.random_network(0, 200)
    name = max(network.graph, key=network.graph.degree)
    shown = texts(gpubn.plot(network, around=name)._repr_svg_()) & set(network.graph)
    assert shown == {name, *gpubn.markov_blanket(network, name)}
    assert 0 < len(texts(network._repr_svg_()) & set(network.graph)) <= 80


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")]
)
def test_the_suffix_picks_the_format(tmp_path, suffix, start):
    save_figure(gpubn.plot(gpubn.example()), path := tmp_path / f"asia.{suffix}")
    assert path.read_bytes().startswith(start)


def test_a_table_of_data_has_no_picture(asia):
    with pytest.raises(gpubn.GpubnError, match=r"plot gpubn\.learn"):
        gpubn.plot(asia)
