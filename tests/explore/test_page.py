"""The explorer page, used as a reader uses it, in headless Chromium."""

import html
import os
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._cli import run
from scripts.benchmarks.browser import chromium, is_installed, shown_posteriors, state_button
from tests import naive


@pytest.fixture(scope="module")
def browser():
    if not is_installed() and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed.")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a network's page, which may raise no error and ask for no other file."""
    faults, contexts = [], []

    def visit(network, address="", size=(1280, 800), framed=False, **options):
        page = gpubn.explore(network, path := tmp_path / "page.html", **options)
        if framed:
            path.write_text(f"<meta charset=utf-8>{page._repr_html_()}", encoding="utf-8")
        viewport = {"width": size[0], "height": size[1]}
        contexts.append(browser.new_context(viewport=viewport, has_touch=size[0] < 500))
        tab = contexts[-1].new_page()
        tab.set_default_timeout(20_000)
        tab.on("pageerror", faults.append)
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("request", lambda x: x.is_navigation_request() or faults.append(x.url))
        tab.goto(path.as_uri() + address)
        return tab

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


def assert_shows(tab, network, evidence):
    shown = shown_posteriors(tab)
    assert len(shown) == len(network.states)
    for name, expected in network.marginals(evidence).items():
        np.testing.assert_allclose(shown[str(name)], expected, rtol=0, atol=1e-12)


def test_observing_and_intervening_give_pythons_answers(visit):
    network = changed = naive.random_network(3, 37, most_states=4, most_parents=3)
    tab, evidence, row = visit(network), {}, network.sample(1).iloc[0]
    assert_shows(tab, network, {})
    for number, name in enumerate(row.index[::6]):
        if number % 3 == 1:
            changed = changed.intervene({name: row[name]})
        else:
            evidence[name] = row[name]
        tab.click("#intervene" if number % 3 == 1 else "#observe")
        state_button(tab, name, row[name]).click()
        assert_shows(tab, changed, evidence)
    tab.reload()
    assert_shows(tab, changed, evidence)

    tab.locator("#findings button").first.click()
    state_button(tab, row.index[12], row.iloc[12]).click()
    del evidence[row.index[0]], evidence[row.index[12]]
    assert_shows(tab, changed, evidence)
    tab.get_by_text("Clear all").click()
    assert_shows(tab, network, {})
    assert "see." not in tab.url


def test_the_ranking_and_the_table(visit):
    network = gpubn.example()
    tab = visit(network, "#see.smoke=yes")
    tab.get_by_role("button", name="lung", exact=True).click()
    tab.wait_for_selector("#ranking[aria-busy=false]")
    entries = tab.locator("#ranking button").evaluate_all(
        "all => all.map(entry => [entry.title, Number(entry.dataset.information)])"
    )
    expected = network.information("lung", {"smoke": "yes"}).loc[lambda nats: nats > 1e-12]
    assert [name for name, _ in entries] == expected.index.tolist()
    assert [nats for _, nats in entries] == pytest.approx(expected.tolist(), abs=1e-12)

    tab.select_option("#subject", label="dysp")
    tab.click("#show-table")
    table = network.cpt("dysp")
    rows = [[*given, *(f"{x:.1%}" for x in row)] for given, row in table.iterrows()]
    cells = [text.split() for text in tab.locator("#table tr").all_inner_texts()]
    assert cells == [[*table.index.names, "yes", "no"], *rows]
    state_button(tab, table.index.names[1], "no").click()
    assert [x.split() for x in tab.locator("#table tr").all_inner_texts()][1:] == rows[1::2]


def test_what_is_impossible_or_unknown_changes_nothing(visit):
    network = gpubn.example()
    tab = visit(network, "#see.tub=yes&see.gone=1")
    assert "lacks: gone = 1" in tab.inner_text("#message")
    state_button(tab, "either", "no").click()
    assert "probability of zero" in tab.inner_text("#message")
    assert_shows(tab, network, {"tub": "yes"})
    tab.evaluate("location.hash = 'see.tub=yes&see.either=no'")
    tab.get_by_text("What the address sets").wait_for()
    assert_shows(tab, network, {})


@pytest.mark.slow
def test_much_evidence_does_not_underflow(visit):
    signs = [f"s{at}" for at in range(120)]
    tables = dict.fromkeys(signs, ((1e-4, 1 - 1e-4), (1.01e-4, 1 - 1.01e-4)))
    states = dict.fromkeys(["cause", *signs], ("a", "b")) | {"constant": ["only"]}
    parents = dict.fromkeys(signs, ("cause",))
    network = gpubn.Network(states, tables | {"cause": [0.5, 0.5], "constant": [1]}, parents)
    tab = visit(network, "#" + "&".join(f"see.{name}=a" for name in signs))
    assert_shows(tab, network, dict.fromkeys(signs, "a"))


@pytest.mark.slow
def test_the_keyboard_finds_sets_pans_and_zooms(visit):
    network = naive.random_network(0, 60)
    tab, name = visit(network), list(network.states)[-1]
    card = tab.locator("#world").get_by_role("group", name=name, exact=True)
    tab.keyboard.type(f"/{name}\n")
    box = card.bounding_box()
    assert (0 <= box["x"] < 980 - box["width"], 80 < box["y"] < 800 - box["height"]) == (True, True)
    for key in ("ArrowRight", "ArrowLeft", "ArrowDown", "ArrowDown", "Enter"):
        tab.keyboard.press(key)
    assert_shows(tab, network, {name: network.states[name][1]})
    tab.keyboard.press("+")
    before = card.bounding_box()
    assert before["width"] == pytest.approx(1.3 * box["width"], abs=0.1)
    tab.keyboard.press("Shift+ArrowRight")
    assert card.bounding_box()["x"] == pytest.approx(before["x"] - 80, abs=1)
    tab.keyboard.press("Tab")
    assert tab.evaluate("document.activeElement.id") == "zoom-out"


@pytest.mark.slow
def test_a_drag_pans_and_sets_nothing(visit):
    tab = visit(network := gpubn.example())
    button = state_button(tab, "lung", "yes")
    button.hover()
    for _ in range(3):
        tab.mouse.wheel(0, -150)
    tab.wait_for_selector("#overview:not(.needless)")
    before = button.bounding_box()
    tab.mouse.move(x := before["x"] + 20, y := before["y"] + 10)
    tab.mouse.down()
    tab.mouse.move(x, y - 60, steps=3)
    tab.mouse.up()
    assert button.bounding_box()["y"] == pytest.approx(before["y"] - 60, abs=1)
    assert_shows(tab, network, {})


@pytest.mark.slow
def test_a_phone_gets_a_list_that_fits_its_width(visit):
    network = naive.random_network(0, 37)
    tab, (name, states) = visit(network, size=(360, 640)), network.states.popitem()
    state_button(tab, name, states[0]).tap()
    assert_shows(tab, network, {name: states[0]})
    edges = "all => all.map(x => x.getBoundingClientRect().right)"
    assert max(tab.locator(".card, header > *, #subject").evaluate_all(edges)) <= 360
    tab.get_by_text("Graph", exact=True).tap()
    assert tab.locator("#edges > path").first.is_visible()


@pytest.mark.slow
def test_long_names_can_be_read_on_a_phone(visit):
    name, states = "highest level of education completed", [f"{'university ' * 5}{x}" for x in "ab"]
    network = gpubn.Network({name: states}, {name: [0.5, 0.5]})
    tab = visit(network, "#view=list", size=(360, 640))
    state_button(tab, name, states[1]).tap()
    fits = "all => all.map(x => x.scrollWidth <= x.clientWidth)"
    assert all(tab.locator("#world .label, #findings button").evaluate_all(fits))
    assert min(x.bounding_box()["width"] for x in tab.locator("#findings .label").all()) > 80


@pytest.mark.slow
def test_a_new_address_brings_its_variable_into_sight(visit):
    tab = visit(network := naive.random_network(0, 60))
    for name in list(network.states)[-3:]:
        tab.evaluate("name => { location.hash = 'about=' + name }", name)
        box = tab.locator(f"#world .chosen[aria-label='{name}']").bounding_box()
        assert (0 <= box["x"] < 980 - box["width"], 80 < box["y"] < 800) == (True, True)


@pytest.mark.slow
def test_it_works_in_a_notebooks_frame(visit):
    frame = visit(network := gpubn.example(), framed=True).frame_locator("iframe")
    state_button(frame, "xray", "yes").click()
    assert_shows(frame, network, {"xray": "yes"})


def test_names_stay_text_bins_read_as_ranges_and_doubts_are_shown(visit):
    name, state = "</script><b>a&b=c#d</b> {{7*7}}", '"><img src=x> 100%'
    age = np.arange(400) % 80 + 10
    frame = pd.DataFrame({"age": age, name: np.where(age > 65, state, "__proto__")})
    network = gpubn.fit(gpubn.learn(frame, "hc", bins=[18, 65]), frame)
    tab = visit(network, title=name)
    state_button(tab, name, state).click()
    tab.reload()
    assert_shows(tab, network, {name: state})
    assert (tab.title(), tab.locator("img, #world b").count()) == (name, 0)
    labels = tab.locator("#world").get_by_role("group", name="age").locator(".label")
    assert labels.all_inner_texts() == ["≤ 18", "18 to 65", "> 65"]
    tab.click("#intervene")
    labels.first.click()
    assert f"direction between age and {name}" in tab.inner_text("#message")


@pytest.mark.slow
def test_no_card_hides_another_or_cuts_off_a_name(visit):
    names = [f"{x}_{y}" for x in ("ARTCO2", "mother's blood pressure") for y in ("a", "HOUSEHOLD")]
    tables = dict.fromkeys(names, np.eye(2)) | {names[0]: [0.5, 0.5]}
    parents = dict.fromkeys(names[1:], names[:1])
    tab = visit(gpubn.Network(dict.fromkeys(names, ("ESOPHAGEAL", "no")), tables, parents))
    fits = "all => all.map(x => x.scrollHeight <= x.clientHeight && x.scrollWidth <= x.clientWidth)"
    assert all(tab.locator("#world :is(.card, .name > span, .label)").evaluate_all(fits))
    for a, b in combinations([card.bounding_box() for card in tab.locator(".card").all()], 2):
        apart = [a["x"] - b["x"] - b["width"], b["x"] - a["x"] - a["width"]]
        assert max(*apart, a["y"] - b["y"] - b["height"], b["y"] - a["y"] - a["height"]) > 0


def test_what_a_page_cannot_hold_is_refused_with_the_reason(tmp_path):
    roots, pairs = list(range(30)), list(combinations(range(30), 2))
    tables = dict.fromkeys(roots, (0.5, 0.5)) | dict.fromkeys(pairs, np.full((2, 2, 2), 0.5))
    dense = gpubn.Network(dict.fromkeys(tables, ("a", "b")), tables, {x: x for x in pairs})
    for thing, file, message in [
        (dense, "a.html", "multiplications for each click"),
        (naive.random_network(0, 1001, most_parents=0), "a.html", "1,001 variables"),
        (dense.graph, "a.html", "needs a Network"),
        (gpubn.example(), "a.json", r"End its name in \.html"),
    ]:
        with pytest.raises(gpubn.GpubnError, match=message):
            gpubn.explore(thing, tmp_path / file)
    assert list(tmp_path.iterdir()) == []


def test_the_command_names_the_page_after_the_network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gpubn.example().save("a&b.bif")
    with pytest.raises(SystemExit, match="0"):
        run(["explore", "a&b.bif"])
    assert f"<title>{html.escape('a&b')}</title>" in (tmp_path / "a&b.html").read_text("utf-8")
