"""The real kernels and host code, on the CPU. `tests/backends` runs the full contract too."""

import numpy as np
import pytest

import gpubn
from gpubn._backends import backend_status, build_backend, choose_backend
from gpubn._backends.cuda.sources import signatures, source
from gpubn._backends.selftest import differences
from tests.backends.contract import assert_agrees
from tests.cuda.standin import KernelFault, build, emulated


@pytest.mark.parametrize("kind", ["address", "thread"])
def test_every_kernel_is_clean_under_the_sanitizers(emulator, kind):
    with emulated(emulator(kind)) as cupy:
        assert_agrees("cuda", [2, 1, 3, 70], 2100, "light", most_parents=3)
        if kind == "address":
            assert_agrees("cuda", [255, 200, 3], 333, "heavy", most_parents=3)
    assert set(cupy.launched) == set(signatures())


@pytest.mark.parametrize(
    ("kind", "right", "wrong", "complaint"),
    [
        ("address", "mask < n_masks ? masks", "mask <= n_masks ? masks", "heap-buffer-overflow"),
        ("thread", "    }\n    __syncthreads();\n#pragma", "    }\n#pragma", "data race"),
        ("thread", "atomicAdd((u64*)row + (column - left), ", "row[column - left] += (", "race"),
    ],
)
def test_the_sanitizers_catch_a_planted_fault(emulator, tmp_path, kind, right, wrong, complaint):
    assert source().count(right) == 1
    program = build(tmp_path, kind, source().replace(right, wrong))
    with emulated(program), pytest.raises(KernelFault, match=complaint):
        differences("cuda")


def test_auto_takes_a_device_only_if_it_passes_the_self_test(emulator, tmp_path):
    with emulated(emulator("plain")):
        assert choose_backend("auto") == "cuda"
    with emulated(build(tmp_path, "plain", source().replace("2 * twos", "twos"))):
        assert choose_backend("auto") == "cpu"
        assert "failed the self-test" in backend_status("cuda").reason


@pytest.mark.parametrize("weights", [None, "light", "heavy"])
def test_a_table_larger_than_the_device_is_counted_in_row_blocks(emulator, weights):
    with emulated(emulator("plain"), memory=400_000) as cupy:
        assert_agrees("cuda", [3, 2, 4, 30, 2, 9] + [2] * 8, 30_000, weights, seed=1)
    assert cupy.peak < 400_000 < 15 * 30_000


def test_a_count_table_larger_than_the_scratch_memory_is_cut(emulator, monkeypatch):
    monkeypatch.setenv("GPUBN_CUDA_MEMORY", "300000")
    codes = np.random.default_rng(0).integers(0, 20, (3, 900), dtype=np.uint8)
    with emulated(emulator("plain")):
        counts = build_backend("cuda", codes, np.full(3, 20, np.int32), 1).counts([0, 1, 2])
    assert (counts == np.histogramdd(codes.T, [np.arange(21)] * 3)[0]).all()


def test_too_little_device_memory_is_a_clear_error(emulator, monkeypatch, asia):
    monkeypatch.setenv("GPUBN_CUDA_MEMORY", "1000")
    with emulated(emulator("plain")), pytest.raises(gpubn.GpubnError, match="GPUBN_CUDA_MEMORY"):
        gpubn.learn(asia, backend="cuda")


def test_the_launcher_refuses_what_cupy_would_misread(emulator):
    with emulated(emulator("plain")) as cupy:
        from gpubn._backends.cuda.launch import launch

        weights, planes = cupy.zeros(32, np.int64), cupy.zeros(1, np.uint32)
        for wrong in (np.zeros(32, np.int64), cupy.zeros(32, np.int32), cupy.zeros(64, int)[::2]):
            with pytest.raises(TypeError, match="takes weights"):
                launch("pack_planes", (1, 1), wrong, 32, 1, planes)
        with pytest.raises(OverflowError):
            launch("pack_planes", (1, 1), weights, np.int64(1 << 40), 1, planes)
        launch("pack_planes", (0, 1), weights, 32, 1, planes)
    assert not cupy.launched


def test_the_bootstrap_gives_each_device_a_worker(emulator, asia):
    with emulated(emulator("plain")) as cupy:
        found = gpubn.bootstrap(asia[:500], 4, method="tree", backend="cuda")
    assert cupy.devices_entered == {0, 1}
    assert found.edges.equals(gpubn.bootstrap(asia[:500], 4, method="tree", backend="cpu").edges)
