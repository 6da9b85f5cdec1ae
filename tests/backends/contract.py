"""Every back end must give `numpy`'s integers."""

from functools import partial

from gpubn._backends import build_backend
from gpubn._backends.selftest import Case, wrong_calls

# Options of a `Case` in which some rows do not count.
MASKED = {"missing": 0.1, "intervened": 0.3}


def assert_agrees(name, *case, **options):
    assert not wrong_calls(partial(build_backend, name, threads=2), Case(*case, **options))
