"""Parent sets that the device lists and prunes, against those that the host's levels give."""

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._backends import backend_status
from tests.cuda.standin import emulated


@pytest.fixture(scope="module")
def rows():
    frame = gpubn.example().sample(400, seed=3)
    random = np.random.default_rng(0)
    three = (pd.factorize(frame["smoke"])[0] + (random.random(400) < 0.3)).astype(str)
    frame["smoke"] = frame["smoke"].cat.add_categories("unused")
    return frame.assign(three=three, copy=frame["bronc"])


def saved_sets(rows, path, backend, **options):
    gpubn.candidates(rows, backend=backend, **options).save(path)
    return path.read_text()


@pytest.mark.parametrize(
    ("options", "is_on_device"),
    [
        ({"max_parents": 3}, True),
        ({"max_parents": 1, "score": "aic"}, True),
        ({"max_parents": 4, "score": "bdeu"}, True),
        ({"max_parents": 2, "score": gpubn.scores.BDeu(4, gamma=0.5)}, True),
        ({"max_parents": 2, "score": "k2"}, True),
        ({"max_parents": 2, "score": "loglik"}, True),
        (
            {"max_parents": 3, "score": "ebic", "constraints": {"forbidden": [("lung", "xray")]}},
            True,
        ),
        ({"max_parents": 2, "score": "qnml"}, False),
        ({"max_parents": 2, "constraints": {"required": [("lung", "xray")]}}, False),
    ],
)
def test_the_device_keeps_the_same_sets(emulator, rows, tmp_path, options, is_on_device):
    options = options | {"constraints": gpubn.Constraints(**options.get("constraints", {}))}
    expected = saved_sets(rows, tmp_path / "sets.jkl", "numpy", **options)
    with emulated(emulator("plain")) as cupy:
        assert backend_status("cuda").usable
        cupy.launched.clear()
        assert saved_sets(rows, tmp_path / "sets.jkl", "cuda", **options) == expected
    assert ("keep_undominated" in cupy.launched) == is_on_device


@pytest.mark.parametrize("memory", ["100000", "30000"])
def test_a_small_device_keeps_the_same_sets(emulator, rows, tmp_path, monkeypatch, memory):
    """On the first, stems go in turns. The second leaves the listing to the host."""
    options = {"max_parents": 2, "score": "loglik"}
    expected = saved_sets(rows, tmp_path / "sets.jkl", "numpy", **options)
    with emulated(emulator("plain")) as cupy:
        assert backend_status("cuda").usable
        cupy.launched.clear()
        monkeypatch.setenv("GPUBN_CUDA_MEMORY", memory)
        assert saved_sets(rows, tmp_path / "sets.jkl", "cuda", **options) == expected
    assert ("keep_undominated" in cupy.launched) == (memory == "100000")
