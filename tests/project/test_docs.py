"""Every example runs. `sh` blocks install or benchmark, and are left to their own tests."""

import doctest
import importlib
import json
import re
import shlex
from pathlib import Path

import pytest

import gpubn
from gpubn._cli import run
from gpubn._cli.app import app

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
WITH_EXAMPLES = [page for page in PAGES if re.search("```(python|console)", page.read_text())]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("gpubn/**/*.py"))
    if ">>>" in path.read_text()
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, asia):
    monkeypatch.chdir(tmp_path)
    asia.to_csv("asia.csv", index=False)


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_a_pages_examples_run(page):
    names = {}
    for kind, text in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.S):
        if kind == "python":
            exec(compile(text, page.name, "exec"), names)
        if kind == "toml":
            Path(text.split()[1]).write_text(text)
        for line in re.findall(r"^\$ gpubn (.*)", text, re.M):
            with pytest.raises(SystemExit) as ended:
                run(shlex.split(line))
            assert ended.value.code == 0, line


@pytest.mark.parametrize("module", MODULES)
def test_docstrings(module):
    failed, tried = doctest.testmod(importlib.import_module(module))
    assert (failed, tried > 0) == (0, True)


@pytest.mark.slow
def test_the_notebook_runs():
    names, cells = {}, json.loads((ROOT / "examples/cloud-gpu.ipynb").read_text())["cells"]
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert gpubn.compare(gpubn.load("asia-learned.bif"), gpubn.example()).shd == 0


def test_the_reference_names_everything():
    api, commands = ((ROOT / f"docs/{name}.md").read_text() for name in ("api", "commands"))
    assert [name for name in dir(gpubn) if name[0] != "_" and name not in api] == []
    assert [name for name in app.commands if f"| `{name}" not in commands] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            words = [re.sub(r"[^\w -]", "", heading.lower()) for heading in headings]
            assert anchor in [heading.replace(" ", "-") for heading in words]
