import shutil

import pytest
from hypothesis import settings

import gpubn
from gpubn._backends import backend_status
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
