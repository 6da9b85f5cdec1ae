"""The real kernels and host code, on the CPU. `tests/backends` runs the full contract too."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

import gpubn
from gpubn._backends import Work, backend_status, build_backend, choose_backend
from gpubn._backends.cuda import current_device, on_device
from gpubn._backends.cuda.sources import signatures
from gpubn._backends.selftest import Case, differences, wrong_calls, wrong_products
from gpubn._cli import run
from tests.backends.contract import MASKED, assert_agrees
from tests.cuda.standin import KernelFault, build_with_fault, emulated

MUCH_WORK = Work(n_variables=1000, n_rows=10**7, n_tables=1e8, threads=1)


def wrong_by(route, *case, **options):
    from gpubn._backends.cuda.backend import CudaBackend

    return wrong_calls(partial(CudaBackend, threads=1, route=route), Case(*case, **options))


def from_device(codes, arities, masks):
    import cupy

    return build_backend("cuda", cupy.asarray(codes), arities, 1, masks)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["address", "thread"])
def test_every_kernel_is_clean_under_the_sanitizers(emulator, kind):
    launched = set()
    for capability in ("75", "80"):
        with emulated(emulator(kind), capability=capability) as cupy:
            assert not wrong_by("tensor", [2, 3], 70, max_parents=1)
            if capability == "80":
                from gpubn._backends.cuda.moments import sum_products

                assert not wrong_products(sum_products, 14, 40)
                assert not wrong_calls(from_device, Case([2, 3], 1100, max_parents=1, **MASKED))
                assert not wrong_by("cheapest", [2, 1, 3, 70, 9], 200, "light")
                assert not wrong_by("cheapest", [2, 3, 70, 9], 200, max_parents=3, **MASKED)
            if capability == "80" and kind == "address":
                assert not wrong_by("cheapest", [255, 200, 3], 333, "heavy", max_parents=2)
        launched.update(cupy.launched)
    assert launched == set(signatures())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "right", "wrong", "complaint"),
    [
        ("address", "mask < n_masks ? masks", "mask <= n_masks ? masks", "heap-buffer-overflow"),
        ("thread", "    __syncthreads();\n#pragma unroll 2", "#pragma unroll 2", "data race"),
    ],
)
def test_the_sanitizers_catch_a_planted_fault(emulator, tmp_path, kind, right, wrong, complaint):
    program = build_with_fault(tmp_path, kind, right, wrong)
    with emulated(program), pytest.raises(KernelFault) as fault:
        differences(partial(build_backend, "cuda", threads=1))
    assert complaint in str(fault.value)


@pytest.mark.parametrize(
    ("route", "capability", "kernel"),
    [
        ("histogram", "70", "count_rows"),
        ("popcount", "70", "count_masks"),
        pytest.param("tensor", "75", "count_masks_xor", marks=pytest.mark.slow),
        ("tensor", "90", "count_masks_and"),
    ],
)
def test_each_route_keeps_the_contract(emulator, route, capability, kernel):
    with emulated(emulator("plain"), capability=capability) as cupy:
        assert not wrong_by(route, [3, 2, 4, 5], 2100, "light", seed=2, max_parents=2)
        assert not wrong_by(route, [3, 2, 4], 1100, "light", seed=1, max_parents=2, **MASKED)
    assert {name for name in cupy.launched if name.startswith("count_")} == {kernel}


def test_auto_takes_a_device_only_if_it_passes_the_self_test(emulator, miscounting):
    with emulated(emulator("plain"), self_test=True):
        assert choose_backend("auto", MUCH_WORK) == "cuda"
    with emulated(miscounting, self_test=True):
        assert choose_backend("auto", MUCH_WORK) == "cpu"
        assert "failed the self-test" in backend_status("cuda").reason
        with pytest.raises(SystemExit) as ended:
            run(["info", "--check"])
    assert ended.value.code == 1


@pytest.mark.parametrize(
    ("is_right", "seconds", "expected"),
    [
        (True, 0.25, ("count_masks_and", 4)),
        (True, 2, ("count_masks", 1)),
        (False, 0.25, ("count_masks", 1)),
    ],
)
def test_tensor_cores_are_used_only_if_they_agree_and_are_faster(
    emulator, tmp_path, monkeypatch, is_right, seconds, expected
):
    swapped = "{upper[0], lower[0], upper[4], lower[4]}", "{upper[0], upper[4], lower[0], lower[4]}"
    program = emulator("plain") if is_right else build_with_fault(tmp_path, "plain", *swapped)
    with emulated(program, capability="86") as cupy:
        import gpubn._backends.cuda.product as product
        from gpubn._backends.cuda.device import current_link

        def clock():
            return sum(1 if name == "count_masks" else seconds for name in cupy.launched)

        monkeypatch.setattr(product, "perf_counter", clock)
        assert product.fastest_kernel(current_link()) == expected


@pytest.mark.gpu
@pytest.mark.parametrize("route", ["histogram", "popcount", "tensor"])
@pytest.mark.parametrize("weights", [None, "light", "heavy"])
def test_each_route_keeps_the_contract_on_a_device(route, weights):
    assert not wrong_by(route, [3, 2, 4, 5, 17], 200_001, weights, seed=2)
    assert not wrong_by(route, [3, 2, 4, 5, 17], 200_001, weights, seed=2, **MASKED)


@pytest.mark.parametrize(
    ("weights", "masks"),
    [
        ("light", MASKED),
        *(pytest.param(x, {}, marks=pytest.mark.slow) for x in (None, "light", "heavy")),
    ],
)
def test_a_table_larger_than_the_device_is_counted_in_row_blocks(emulator, weights, masks):
    with emulated(emulator("plain"), memory=300_000) as cupy:
        assert_agrees("cuda", [3, 2, 4, 30, 2, 9] + [2] * 8, 22_000, weights, seed=1, **masks)
    assert cupy.peak < 300_000 < 15 * 22_000


def test_a_count_table_larger_than_the_scratch_memory_is_cut(emulator, monkeypatch):
    monkeypatch.setenv("GPUBN_CUDA_MEMORY", "300000")
    with emulated(emulator("plain")):
        assert_agrees("cuda", [20] * 6, 900, max_parents=2)
        assert_agrees("cuda", [20] * 4, 900, max_parents=3, **MASKED)
        codes = np.random.default_rng(0).integers(0, 20, (3, 900), dtype=np.uint8)
        counts = build_backend("cuda", codes, np.full(3, 20, np.int32), 1).counts([0, 1, 2])
    assert (counts == np.histogramdd(codes.T, [np.arange(21)] * 3)[0]).all()


@pytest.mark.parametrize("device", ["emulated", pytest.param("real", marks=pytest.mark.gpu)])
def test_codes_that_are_on_the_device_keep_the_contract(emulator, monkeypatch, device):
    with emulated(emulator("plain")) if device == "emulated" else nullcontext():
        assert not wrong_calls(from_device, Case([3, 2, 4], 1100, max_parents=2, **MASKED))
        # The rows are then packed in blocks, and the larger tables are counted on the host.
        monkeypatch.setenv("GPUBN_CUDA_MEMORY", "40000")
        assert not wrong_calls(from_device, Case([30, 9, 40], 2100, "light", max_parents=2))


def test_too_little_device_memory_is_a_clear_error(emulator, monkeypatch, asia):
    monkeypatch.setenv("GPUBN_CUDA_MEMORY", "1000")
    with emulated(emulator("plain")), pytest.raises(gpubn.GpubnError, match="GPUBN_CUDA_MEMORY"):
        gpubn.learn(asia, backend="cuda")


def test_the_launcher_refuses_what_cupy_would_misread(emulator):
    with emulated(emulator("plain")) as cupy:
        from gpubn._backends.cuda.device import launch

        weights, planes = cupy.zeros(32, np.uint8), cupy.zeros(1, np.uint32)
        for wrong in (np.zeros(32, np.uint8), cupy.zeros(32, np.int32), cupy.zeros(64, "u1")[::2]):
            with pytest.raises(TypeError, match="takes weight_bytes"):
                launch("pack_planes", (1,), wrong, 1, 32, 1, 1, planes)
        with pytest.raises(OverflowError):
            launch("pack_planes", (1,), weights, 1, np.int64(1 << 40), 1, 1, planes)
        launch("pack_planes", (0,), weights, 1, 32, 1, 1, planes)
    assert not cupy.launched


def test_work_stays_on_the_device_that_was_current(emulator):
    assert current_device() == 0
    codes = np.array([[0, 1, 1]], dtype=np.uint8)
    with emulated(emulator("plain")) as cupy:
        with on_device(1):
            assert current_device() == 1
            backend = build_backend("cuda", codes, np.array([2], np.int32), 1)
        assert backend.counts([0]).tolist() == [1, 2]
    assert cupy.devices_used == {1}


def test_the_bootstrap_gives_each_device_a_worker(emulator, asia):
    with emulated(emulator("plain")) as cupy:
        found = gpubn.bootstrap(asia[:500], 4, method="tree", backend="cuda")
    assert cupy.devices_used == {0, 1}
    assert found.edges.equals(gpubn.bootstrap(asia[:500], 4, method="tree", backend="cpu").edges)


@pytest.mark.parametrize(("version", "status"), [(12040, 1), (0, 0)])
def test_a_driver_that_is_too_old_fails_the_check_and_none_does_not(emulator, version, status):
    def refuse():
        raise RuntimeError("cudaErrorInsufficientDriver: CUDA driver version is insufficient")

    with emulated(emulator("plain")) as cupy:
        cupy.cuda.runtime.getDeviceCount = refuse
        cupy.cuda.runtime.driverGetVersion = lambda: version
        with pytest.raises(SystemExit) as ended:
            run(["info", "--check", "--backend", "numpy"])
    assert ended.value.code == status
