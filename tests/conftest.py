import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import gpubn
from gpubn._backends import backend_status
from gpubn._cli import run
from tests.cuda import standin

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that take long")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("It runs with --slow.")
    if item.get_closest_marker("gpu") and not (status := backend_status("cuda")).usable:
        # A device that gives wrong answers must fail the tests, not skip them.
        assert not status.is_faulty, status.reason
        pytest.skip(status.reason)


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    """A function from the kind of build to the program."""
    if not (shutil.which("g++") and shutil.which("setarch")):
        pytest.skip("The emulator needs g++ on Linux.")
    folder, built = tmp_path_factory.mktemp("emulator"), {}
    return lambda kind: built.get(kind) or built.setdefault(kind, standin.build(folder, kind))


@pytest.fixture(params=["numpy", "cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    if request.param != "emulated":
        yield request.param
        return
    with standin.emulated(request.getfixturevalue("emulator")("plain")):
        yield "cuda"


@pytest.fixture(scope="session")
def asia():
    return gpubn.example().sample(5000)


@pytest.fixture(scope="session")
def clinic():
    """Every kind of family: age drives a state, and the dose's slope differs between the sexes."""
    random, n = np.random.default_rng(0), 1500
    sex, age = random.integers(2, size=n), random.normal(50, 10, n)
    logits = np.outer(age - 50, [0, 0.1, 0.2]) + np.outer(sex, [0, 1, -1])
    stage = (logits + random.gumbel(size=(n, 3))).argmax(axis=1)
    dose = 2 + np.where(sex, 0.3, -0.2) * (age - 50) + random.normal(size=n) * (1 + 2 * sex)
    level = 0.5 * dose + np.array([0, 2, 3])[stage] + random.normal(size=n)
    dead = level - 3 + random.logistic(size=n) > 0
    return pd.DataFrame(
        {
            "level": level,
            "sex": np.array(["f", "m"])[sex],
            "dead": np.array(["no", "yes"])[dead * 1],
            "age": age,
            "stage": np.array(["a", "b", "c"])[stage],
            "dose": dose,
        }
    )


@pytest.fixture(scope="session")
def clinic_edges():
    return "[sex][age][stage|age:sex][dose|age:sex][level|dose:stage][dead|level]"


@pytest.fixture(scope="session")
def clinic_network(clinic, clinic_edges):
    return gpubn.fit(clinic_edges, clinic, continuous="auto")


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder. Gives its output, or its message if it must fail."""
    monkeypatch.chdir(tmp_path)

    def call(line, status=0):
        with pytest.raises(SystemExit) as ended:
            run(shlex.split(line))
        out, call.notes = capsys.readouterr()
        assert ended.value.code == status, call.notes
        return call.notes if status else json.loads(out) if "--json" in line else out

    return call
