"""The page as a browser builds it."""

import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

import gpubn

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


def test_the_page_holds_every_part_loads_nothing_and_keeps_text_as_text(asia, tmp_path):
    if not (browser := shutil.which("chromium")) and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed.")
    frame = asia.astype(object).replace("yes", STATE).rename(columns={"lung": NAME})
    path = tmp_path / "report.html"
    result = gpubn.report(frame, path, title=NAME, by="smoke", n_resamples=5)
    flags = "--headless --disable-gpu --disable-background-networking --disable-component-update"
    flags += " --no-first-run --no-proxy-server" + " --no-sandbox" * (os.geteuid() == 0)
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    command = [browser, *flags.split(), offline, f"--user-data-dir={tmp_path}", "--dump-dom"]
    built = subprocess.run([*command, path.as_uri()], capture_output=True, check=True, timeout=120)
    page = Page(built.stdout.decode())

    assert not {"script", "img", "link", "iframe"} & set(page.tags)
    links = [value for name, value in page.attributes if name in ("href", "src", "xlink:href")]
    assert all(link.startswith(("#", "data:")) for link in links)
    parts = ["preparation", "network", "strengths", "tables", "entropy", "rare"]
    assert all(("id", part) in page.attributes for part in parts)
    assert (page.tags.count("svg"), page.tags.count("details")) == (5, 9)
    assert {NAME, STATE} <= set(page.texts)
    assert any(f"{result.score:,.2f} by BIC" in text for text in page.texts)


def test_a_table_with_no_edges_and_a_wrong_suffix(asia, tmp_path):
    gpubn.report(asia[["smoke"]], tmp_path / "one.html", n_resamples=2)
    assert "0 edges" in (tmp_path / "one.html").read_text()
    with pytest.raises(gpubn.GpubnError, match=r"End its name in \.html"):
        gpubn.report(asia, tmp_path / "report.pdf")
