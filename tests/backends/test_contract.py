import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.special import gammaln

import gpubn
from gpubn._backends import backend_status, build_backend, check_backend, terms
from gpubn._backends.cpu.dense import count_cells
from gpubn._backends.selftest import Case, wrong_calls
from gpubn._scoring.packed import PackedTable
from gpubn._spill import Spill
from gpubn._table import load
from tests.backends.contract import MASKED, assert_agrees

# `numpy` is the reference. The quick tests of the emulator are in tests/cuda.
compiled = pytest.mark.parametrize(
    "backend",
    [
        "cpu",
        pytest.param("emulated", marks=pytest.mark.slow),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ],
    indirect=True,
)


@pytest.mark.parametrize("n_rows", [1, 31, 32, 63, 64, 65, 240, 255, 256, 257, 513, 1024, 1025])
@compiled
def test_row_counts_around_word_and_counter_boundaries(backend, n_rows):
    assert_agrees(backend, [2, 1, 3, 5, 2, 9], n_rows, seed=n_rows)
    assert_agrees(backend, [2, 1, 3, 5], n_rows, seed=n_rows, **MASKED)


@pytest.mark.parametrize("masks", [{}, MASKED], ids=["complete", "masked"])
@pytest.mark.parametrize("weights", [None, "light", "medium", "heavy"])
@pytest.mark.parametrize("n_rows", [700, 8193, pytest.param(66000, marks=pytest.mark.slow)])
@compiled
def test_weights_and_several_tiles(backend, weights, n_rows, masks):
    assert_agrees(backend, [3, 2, 1, 4, 17], n_rows, weights, seed=n_rows, **masks)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "masks", [{"missing": 0.7}, {"missing": 1.0}, {"intervened": 1.0}, {"missing": 0.001}], ids=str
)
@compiled
def test_masks_that_leave_most_rows_few_or_none(backend, masks, seed):
    assert_agrees(backend, [3, 2, 1, 4], 900, "light", seed=seed, **masks)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_rows_that_repeat_are_counted_once_with_a_weight(backend, is_weighted):
    rows = gpubn.example().sample(60_000, seed=1)
    dataset = load(rows)
    table = PackedTable(dataset, backend)
    assert table.n_rows == len(rows.drop_duplicates())
    weights = np.random.default_rng(0).integers(1, 9, len(rows)) / 4 if is_weighted else None
    counts = (table.reweighted(weights) if is_weighted else table).counts([0, 3, 5])
    expected = np.histogramdd(dataset.codes[[0, 3, 5]].T, [[0, 1, 2]] * 3, weights=weights)[0]
    assert (counts == expected).all()


@pytest.mark.parametrize("weights", [None, "heavy"])
@compiled
def test_255_states(backend, weights, monkeypatch):
    # The emulator would take long over count tables of hundreds of megabytes.
    monkeypatch.setenv("GPUBN_CUDA_MEMORY", "20000000")
    assert_agrees(backend, [255, 2, 254, 3], 600, weights, seed=2)
    assert_agrees(backend, [255, 2, 3], 600, weights, seed=2, **MASKED)


@pytest.mark.parametrize("seed", [0, *(pytest.param(x, marks=pytest.mark.slow) for x in (1, 2))])
@compiled
def test_more_bit_columns_than_one_vector_holds(backend, seed):
    assert_agrees(backend, [9] * 70, 300, seed=seed)
    assert_agrees(backend, [9] * 30, 300, seed=seed, max_parents=2, **MASKED)


@pytest.mark.parametrize("n_columns", [31, 32, 33, 97, pytest.param(257, marks=pytest.mark.slow)])
def test_rows_of_counts_that_end_within_a_vector(n_columns):
    # The case adds a copy of the first variable.
    assert_agrees("cpu", [2] * (n_columns - 1), 300, "light", seed=n_columns)


@pytest.mark.parametrize("weights", [None, "light", "heavy"])
@pytest.mark.parametrize("n_rows", [5, 200, 5000])
def test_families_that_take_several_passes_to_sort(n_rows, weights):
    arities, options = [2, 3, 1, 2, 7, 2] * 3, {"seed": n_rows, "max_parents": 17}
    assert_agrees("cpu", arities, n_rows, weights, **options)
    assert_agrees("cpu", arities, n_rows, weights, **options, missing=0.02, intervened=0.5)


@compiled
def test_constant_columns_alone(backend):
    assert_agrees(backend, [1, 1, 1, 1], 100)
    assert_agrees(backend, [1, 1, 1, 1], 100, **MASKED)


@pytest.mark.parametrize("masks", [{}, MASKED], ids=["complete", "masked"])
def test_a_cpu_table_of_very_many_states_is_counted_from_its_bytes(masks):
    assert_agrees("cpu", [200, 2, 40, 4], 500, "light", **masks)


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_cpu_back_end_counts_alike_when_unpickled_and_compiles_nothing_more(on_disk):
    def restored(codes, arities, masks):
        backend = build_backend("cpu", codes, arities, 2, masks)
        return spill.get(spill.put(backend)) if on_disk else pickle.loads(pickle.dumps(backend, 5))

    spill, case = Spill(), Case([3, 2, 1, 4], 9000, **MASKED)
    assert_agrees("cpu", *case)
    compiled = count_cells._forms
    assert not wrong_calls(restored, case)
    assert count_cells._forms == compiled


def test_the_portable_logarithms_match_scipy():
    x = np.geomspace(1e-12, 1e15, 500)
    assert terms.log(x) == pytest.approx(np.log(x), rel=1e-14, abs=1e-15)
    assert terms.cell_value(x, 0.25) == pytest.approx(
        gammaln(x + 0.25) - gammaln(0.25), abs=1e-12, rel=1e-13
    )


def test_the_environment_says_what_auto_means(monkeypatch):
    monkeypatch.setenv("GPUBN_BACKEND", "numpy")
    assert (check_backend("auto"), check_backend("cpu")) == ("numpy", "cpu")
    monkeypatch.setenv("GPUBN_BACKEND", "gpu")
    with pytest.raises(gpubn.GpubnError, match="GPUBN_BACKEND 'gpu'"):
        check_backend("auto")


def test_cuda_without_a_device_never_falls_back(asia):
    if backend_status("cuda").usable:
        pytest.skip("There is a device.")
    with pytest.raises(gpubn.GpubnError, match=r"cuda back end cannot run.*Or use 'cpu'"):
        gpubn.learn(asia, backend="cuda")


def test_the_basic_methods_run_without_numba():
    script = """
import sys
sys.modules["numba"] = sys.modules["cupy"] = None
import gpubn
rows = gpubn.example().sample(500)
methods = "auto", "k2", "order", "hc", "tabu", "tree", "anneal"
print({gpubn.learn(rows, method).backend for method in methods})
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "{'numpy'}\n", done.stderr


def _climbed(seed):
    return gpubn.learn(gpubn.example().sample(200_000, seed=seed), "hc", backend="cpu").score


@pytest.mark.filterwarnings("ignore:.*fork")
def test_counting_works_from_threads_and_after_a_fork():
    expected = [_climbed(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(_climbed, range(3))) == expected
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(int(_climbed(0) != expected[0])), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
