"""What crosses the bus, and what happens when the device is short of memory or is not ours."""

import itertools
import multiprocessing
import sys
from unittest.mock import patch

import numpy as np
import pytest

import gpubn
from gpubn._additions import Wanted
from gpubn._backends import Work, backend_status, build_backend, choose_backend
from gpubn._backends.protocol import Penalties, arity_classes
from gpubn._backends.selftest import Case, random_table
from gpubn._backends.terms import Term
from gpubn._families import as_batch
from gpubn._progress import on_progress
from tests.cuda.standin import emulated

TERM = Term(2.0**20)


def table(n_rows, n=12):
    return random_table(np.random.default_rng(0), Case([3] * (n - 1), n_rows))[:2]


def question(arities, n_families=24):
    n = len(arities)
    families = [(x % n, ((x + 1 + x // n) % n,)) for x in range(n_families)]
    by_arity = np.zeros((n_families, len(arity_classes(arities))), dtype=np.int64)
    return TERM, *as_batch(families), Penalties(by_arity, -1 << 60)


def on_numpy(codes, arities):
    return build_backend("numpy", codes, arities, 1).additions(*question(arities))


def test_a_call_is_one_upload_and_one_wait_and_only_the_best_come_back(emulator):
    codes, arities = table(500, n=40)
    with emulated(emulator("plain")) as cupy:
        backend = build_backend("cuda", codes, arities, 1).reweighted(np.arange(500) % 3)
        backend.counts([0])
        cupy.traffic.clear()
        backend.best_additions(*question(arities), Wanted(2, 0))
    assert (cupy.traffic["uploads"], cupy.traffic["syncs"]) == (1, 1)
    assert cupy.traffic["bytes_down"] == 24 * (1 + 2 * 2) * 8


def test_a_table_that_does_not_fit_crosses_once_a_call_and_its_weights_only_once(emulator):
    codes, arities = table(n_rows := 20_000, n=40)
    weights, crossed = np.arange(n_rows) % 3, []
    with emulated(emulator("plain"), memory=800_000) as cupy:
        backend = build_backend("cuda", codes, arities, 1).reweighted(weights)
        for _ in range(2):
            cupy.traffic.clear()
            backend.additions(*question(arities))
            crossed.append(cupy.traffic["bytes_up"])
    # Three states take two bits.
    assert crossed[1] == pytest.approx(codes.size / 4, rel=0.05)
    assert crossed[0] - crossed[1] == n_rows


def test_codes_that_are_on_the_device_never_cross(emulator):
    codes, arities = table(5000)
    with emulated(emulator("plain")) as cupy:
        counts = build_backend("cuda", cupy.asarray(codes), arities, 1).counts([3])
    assert (counts == np.bincount(codes[3])).all()
    assert cupy.traffic["bytes_up"] + cupy.traffic["bytes_down"] < 500


def test_uploads_wait_before_they_reuse_the_pinned_buffer(emulator):
    """The stand-in fails if bytes change while the device may still be reading them."""
    with emulated(emulator("plain")) as cupy:
        from gpubn._backends.cuda.device import STAGING_BYTES, current_link

        link, numbers = current_link(), np.arange(STAGING_BYTES // 4 + 5)
        (sent,) = link.send(numbers)
        assert cupy.traffic["syncs"] == 2
        assert (link.fetch(sent) == numbers).all()


def test_a_long_column_is_sent_in_pieces(emulator):
    codes = np.random.default_rng(0).integers(0, 40, (1, 600_000), dtype=np.uint8)
    with emulated(emulator("plain")) as cupy:
        backend = build_backend("cuda", codes, np.array([40], np.int32), 1)
        assert cupy.traffic["uploads"] > 2
        assert (backend.counts([0]) == np.bincount(codes[0])).all()


def test_batches_shrink_when_another_program_takes_the_memory(emulator):
    codes, arities = table(3000)
    with emulated(emulator("plain")) as cupy:
        backend, needed = build_backend("cuda", codes, arities, 1), cupy.used
        backend.additions(*question(arities))
        spare = cupy.peak - needed
        cupy.memory = needed + 100
        with pytest.raises(gpubn.GpubnError, match=r"too little memory.*'cpu' back end"):
            backend.additions(*question(arities))
        cupy.memory = needed + spare // 3
        assert (backend.additions(*question(arities)) == on_numpy(codes, arities)).all()


def test_scratch_memory_goes_back_after_a_large_call_and_all_of_it_with_the_table(emulator):
    codes, arities = table(3000)
    with (
        emulated(emulator("plain")) as cupy,
        patch("gpubn._backends.cuda.device._KEPT_BYTES", 9999),
    ):
        backend = build_backend("cuda", codes, arities, 1).reweighted(np.arange(3000) % 3)
        backend.additions(*question(arities))
        assert cupy.pooled == cupy.used < cupy.peak
        backend.counts([0])
        assert cupy.pooled > cupy.used
        del backend
        assert cupy.pooled == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_falls_back_to_the_cpu(emulator):
    def in_child():
        chosen = choose_backend("auto", Work(1000, 10**7, 1e8, 1))
        sys.exit(int(chosen != "cpu" or "fork" not in backend_status("cuda").reason))

    with emulated(emulator("plain")):
        assert backend_status("cuda").usable
        child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
        child.start()
        child.join(60)
    assert child.exitcode == 0


def test_long_work_is_queued_in_pieces_between_which_a_search_can_stop(emulator):
    """It would take a device seconds and the emulator days, so here the kernels do nothing."""
    codes, arities = table(n_rows := 200_000)
    pulses = itertools.count()
    with emulated(emulator("plain"), runs_kernels=False) as cupy:
        backend = build_backend("cuda", codes, arities, 1).reweighted(np.full(n_rows, 1 << 10))
        term, children, parents, penalties = question(arities)
        batch = (x.repeat(6000, axis=0) for x in (children, parents, penalties.by_arity))
        children, parents, by_arity = batch
        cupy.traffic.clear()
        with on_progress(lambda: next(pulses)):
            backend.additions(term, children, parents, penalties._replace(by_arity=by_arity))
    assert min(next(pulses), cupy.traffic["syncs"]) >= 3
