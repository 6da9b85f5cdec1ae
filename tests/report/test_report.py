"""The page as a browser builds it."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from markupsafe import escape

import gpubn
from gpubn._plotting import dispatch

NAME = "</td><script>document.title='ran'</script>"
STATE = '"><img src=x onerror=alert(1)>{{7*7}}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.texts.append(text.strip())


def rows_of(html, name):
    """The texts of each row of the table with this id."""
    table = re.search(f'<table id="{name}">(.*?)</table>', html, re.DOTALL)[1]
    return [list(filter(None, Page(row).texts)) for row in re.findall("<tr.*?</tr>", table)]


def test_the_page_loads_nothing_and_keeps_text_as_text(asia, tmp_path):
    if not (browser := shutil.which("chromium")) and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed.")
    frame = asia.astype(object).replace("yes", STATE).rename(columns={"lung": NAME})
    path = tmp_path / "report.html"
    result = gpubn.report(frame, path, title=NAME, by="smoke", n_resamples=5, show_rows=True)
    flags = "--headless --disable-gpu --disable-background-networking --disable-component-update"
    flags += " --no-first-run --no-proxy-server" + " --no-sandbox" * (os.geteuid() == 0)
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    command = [browser, *flags.split(), offline, f"--user-data-dir={tmp_path}", "--dump-dom"]
    built = subprocess.run([*command, path.as_uri()], capture_output=True, check=True, timeout=120)
    page = Page(built.stdout.decode())

    assert not {"script", "img", "link", "iframe"} & set(page.tags)
    links = [value for name, value in page.attributes if name in ("href", "src", "xlink:href")]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert (page.tags.count("svg"), page.tags.count("details")) == (4, 9)
    assert {NAME, STATE} <= set(page.texts)
    assert any(f"{result.score:,.2f} by {result.criterion}" in text for text in page.texts)


def test_a_table_with_no_edges_and_a_wrong_suffix(asia, tmp_path):
    gpubn.report(asia[["smoke"]], tmp_path / "one.html", n_resamples=2)
    assert "0 edges" in (tmp_path / "one.html").read_text()
    with pytest.raises(gpubn.GpubnError, match=r"End its name in \.html"):
        gpubn.report(asia, tmp_path / "report.pdf")


def test_the_findings_lead_and_the_method_is_recorded(asia, tmp_path):
    known = gpubn.Constraints([("smoke", "lung")], [("xray", "dysp")], tiers=[["asia"], ["tub"]])
    options = {"method": "tabu", "score": gpubn.scores.BDeu(7.5), "seed": 41, "max_parents": 2}
    rows = asia.assign(xray=asia["xray"].astype(object).mask(asia.index < 9, "NULL"))
    gpubn.report(rows, tmp_path / "r.html", n_resamples=0, constraints=known, **options)
    html = (tmp_path / "r.html").read_text()

    parts = re.findall('<h2 id="(.*?)"', html)
    assert (parts[:2], parts[-1]) == (["findings", "network"], "preparation")
    assert "NULL" in html[: html.index('<h2 id="network"')]
    expected = {
        "Method": "tabu",
        "Score": "BDeu(ess=7.5, gamma=0.0)",
        "Seed": "41",
        "Max parents": "2",
        "Required edges": "smoke → lung",
        "Forbidden edges": "xray → dysp",
        "Tiers, earliest first": "asia; tub",
    }
    assert expected.items() <= dict(rows_of(html, "settings")).items()


def test_the_picture_and_the_table_show_the_same_edges(asia, tmp_path, monkeypatch):
    drawn, draw = [], dispatch.draw_diagram
    monkeypatch.setattr(
        dispatch, "draw_diagram", lambda *given: drawn.append(given) or draw(*given)
    )
    rows = asia.drop(columns=["asia", "xray"])
    result = gpubn.report(rows, tmp_path / "r.html", method="exact", n_resamples=3)
    listed = rows_of((tmp_path / "r.html").read_text(), "edges")[1:]

    def edge(parent, child, decided):
        return (parent, child) if decided else frozenset((parent, child))

    classes, [(diagram, *_)] = gpubn.cpdag(result), drawn
    expected = {edge(a, b, not classes.has_edge(b, a)) for a, b in classes.edges}
    assert set(map(type, expected)) == {tuple, frozenset}
    assert {edge(a, b, joint == "→") for a, joint, b, *_ in listed} == expected
    assert {edge(link.tail, link.head, link.stroke.head) for link in diagram.links} == expected
    for parent, _, child, gain, *_ in listed:
        fewer = [each for each in result.graph.edges if each != (parent, child)]
        assert gain == f"{result.score - gpubn.score(fewer, rows):,.1f}"


@pytest.mark.parametrize("during", ["the search", "the resamples"])
def test_ctrl_c_ends_the_report_and_keeps_the_old_page(asia, tmp_path, during):
    def interrupt(progress):
        if progress.stage.startswith("resample") == (during == "the resamples") and not pressed:
            pressed.append(progress)
            raise KeyboardInterrupt

    path, pressed = tmp_path / "r.html", []
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        gpubn.report(asia, path, method="hc", n_resamples=3, progress=interrupt)
    assert path.read_text() == "old"


def test_the_strengths_are_the_posteriors_by_default(asia, tmp_path):
    rows = asia[["smoke", "lung", "bronc", "dysp"]][:150]
    gpubn.report(rows, tmp_path / "r.html", score="bdeu")
    html, expected = (tmp_path / "r.html").read_text(), gpubn.posterior(rows, score="bdeu")
    header, *listed = rows_of(html, "edges")
    assert "Probability" in header
    assert listed
    for parent, _, child, _, probability, *_ in listed:
        assert probability == f"{expected.adjacencies.loc[parent, child]:.0%}"
    assert "resample" not in html.lower()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"cluster": "ward", "method": "hc"}, "rows of one ward to be independent"),
        ({"method": "tree"}, "this method"),
        ({"score": "aic", "method": "hc"}, "this score"),
    ],
)
def test_the_bootstrap_stands_in_where_a_posterior_would_mislead(asia, tmp_path, options, reason):
    rows = asia[["smoke", "bronc"]][:200].assign(ward=np.arange(200) % 10)
    gpubn.report(rows, tmp_path / "r.html", **options)
    html = (tmp_path / "r.html").read_text()
    assert reason in html
    assert ["Resamples", "100"] in rows_of(html, "settings")


def test_a_posterior_that_had_no_time_gives_no_strengths(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, 20)))
    with pytest.warns(gpubn.GpubnWarning):
        gpubn.report(rows, tmp_path / "r.html", time_limit=0)
    findings, rest = (tmp_path / "r.html").read_text().split('<h2 id="network"')
    assert "no probabilities" in findings.split('<ul class="doubts">')[1]
    assert "nothing shows how sure each edge is" in rest
    assert "above one half" not in findings


def test_the_bootstrap_stands_in_where_the_chains_are_stuck(asia, tmp_path, monkeypatch):
    def stuck(*arguments, **options):
        found = gpubn.posterior(*arguments, **options)
        found.converged, found.standard_error = False, 0.18
        return found

    monkeypatch.setattr("gpubn._report.study.posterior", stuck)
    gpubn.report(asia[["smoke", "bronc"]][:200], tmp_path / "r.html", method="hc")
    html = (tmp_path / "r.html").read_text()
    assert "sampling them did not converge" in html
    assert ["Resamples", "100"] in rows_of(html, "settings")


def test_the_reports_effect_is_averaged_over_the_posterior(asia, tmp_path):
    rows = asia[["smoke", "bronc"]][:500]
    gpubn.report(rows, tmp_path / "r.html", treatment="smoke", outcome="bronc")
    expected = gpubn.effect(gpubn.posterior(rows), rows, "smoke", "bronc")
    assert "50%" in expected._statement[0] + expected._statement[1]
    assert escape(expected._statement[0]) in (tmp_path / "r.html").read_text()


def test_ctrl_c_during_the_posterior_writes_no_page(asia, tmp_path):
    def interrupt(progress):
        stages.append(progress.stage)
        if stages[-2:-1] == ["done"]:
            raise KeyboardInterrupt

    stages = []
    with pytest.raises(KeyboardInterrupt):
        gpubn.report(asia, tmp_path / "r.html", method="hc", progress=interrupt)
    assert not (tmp_path / "r.html").exists()


def test_the_report_shows_regressions(clinic, tmp_path):
    path = tmp_path / "report.html"
    result = gpubn.report(clinic, path, method="hc", n_resamples=2, by="sex")
    page = path.read_text(encoding="utf-8")
    assert "A linear regression" in page
    assert "A logistic regression" in page
    errors = gpubn.fit(result, clinic).coefficients("level", errors=True)["standard_error"]
    assert all(f"({error:.2g})" in page for error in errors)


@pytest.fixture(scope="module")
def clients():
    random = np.random.default_rng(0)
    names = [f"Person{row:03}" for row in range(300)]
    rows = pd.DataFrame({"name": names, "ill": random.choice(["no", "yes"], 300, p=[0.9, 0.1])})
    rows["pay"] = np.append(random.normal(500, 90, 299).round(), 98_765)
    return rows


@pytest.mark.parametrize(
    "arranged",
    [
        lambda rows: rows,
        lambda rows: rows.set_index("name"),
        lambda rows: rows.set_index(["name", rows.index]),
        lambda rows: gpubn.Table(rows.set_index("name"), continuous="auto"),
    ],
    ids=["column", "index", "levels", "continuous"],
)
def test_no_single_row_is_shown(clients, tmp_path, arranged):
    gpubn.report(arranged(clients), tmp_path / "r.html", n_resamples=0, method="hc")
    texts = " ".join(Page((tmp_path / "r.html").read_text()).texts)
    assert not re.findall(r"Person\d|98,?765|row \d|(?:ill|pay) = ", texts)


def test_the_rarest_rows_are_shown_on_request(clients, tmp_path):
    rows, path = clients.set_index("name"), tmp_path / "r.html"
    gpubn.report(rows, path, n_resamples=0, method="hc", continuous="auto", show_rows=True)
    assert re.search("Person299.*pay = 98765", path.read_text())


def test_a_doubt_of_both_the_search_and_the_resamples_is_raised_once(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.choice(["u", "v"], (100, 2)), columns=["a", "b"], dtype=object)
    rows["shop"] = [f"s{x}" for x in random.integers(30, size=100)]
    with pytest.warns(gpubn.GpubnWarning) as raised:
        gpubn.report(rows, tmp_path / "r.html", n_resamples=3, method="hc")
    assert sum("so many states" in str(each.message) for each in raised) == 1
    assert (tmp_path / "r.html").read_text().count("so many states") == 1
