"""What NVRTC shows without a driver."""

import re
from functools import cache

import pytest

from gpubn._backends.cuda.sources import OPTIONS, signatures, source

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")


@cache
def compiled(architecture):
    """The compiler's log, and the PTX."""
    _, program = nvrtc.nvrtcCreateProgram(source().encode(), b"kernels.cu", 0, [], [])
    # A cached result would come with no log.
    options = [
        *OPTIONS,
        f"--gpu-architecture=sm_{architecture}",
        "--ptxas-options=-v",
        "--no-cache",
    ]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [x.encode() for x in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    ptx = b" " * nvrtc.nvrtcGetPTXSize(program)[1]
    nvrtc.nvrtcGetPTX(program, ptx)
    return log.decode(), ptx.decode()


@pytest.mark.parametrize(
    "architecture",
    [75, 80, *(pytest.param(x, marks=pytest.mark.slow) for x in (60, 70, 89, 90, 100, 120))],
)
def test_every_kernel_compiles_without_spills_and_fits_a_block(architecture):
    if architecture not in nvrtc.nvrtcGetSupportedArchs()[1]:
        pytest.skip("Only CUDA 12 compiles for the P100 and V100.")
    log, _ = compiled(architecture)
    assert set(re.findall(r"entry function '(\w+)'", log)) == set(signatures())
    assert set(re.findall(r"(\d+) bytes (?:spill|stack frame)", log)) == {"0"}
    assert max(map(int, re.findall(r"Used (\d+) registers", log))) <= 128
    assert max(map(int, re.findall(r"(\d+) bytes smem", log))) <= 48 * 1024
    assert not re.search("warning(?!.*deprecated)", log)


def test_the_inner_loops_hold_the_expected_instructions():
    ptx = compiled(75)[1]
    kernels = dict(re.findall(r"\.entry (\w+)(.*?)(?=\.entry|\Z)", ptx, re.S))
    inner = kernels["count_masks"].split("bar.sync")[1]
    # Two steps of two words, for 4 masks by 4 columns.
    assert inner.count("popc.b32") == 2 * 16
    assert inner.count("ld.shared") == 2 * 2 * 8
    assert "ld.global" not in inner
    assert "atom.shared.add.u32" in kernels["count_rows"]
    assert "mul.rn.f64" in ptx
    # Only the covariance need not have the same bits as on the host.
    assert ptx.count("fma.") == kernels["count_products"].count("fma.")


@pytest.mark.parametrize(
    ("architecture", "expected"),
    [(75, {"m8n8k128"}), (80, {"m16n8k256"}), (90, {"m16n8k256"}), (100, set())],
)
def test_each_card_gets_only_the_matrix_instruction_that_it_has(architecture, expected):
    assert set(re.findall(r"mma\.sync\.aligned\.(\w+)", compiled(architecture)[1])) == expected


def test_the_launcher_and_the_compiler_agree_on_each_parameter_size():
    for name, listed in re.findall(r"\.entry (\w+)\((.*?)\)", compiled(90)[1], re.S):
        expected = [8 * (8 if array else kind().itemsize) for _, kind, array in signatures()[name]]
        assert list(map(int, re.findall(r"\.param \.[a-z](\d+)", listed))) == expected
