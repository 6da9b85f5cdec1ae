"""Under a cap on memory, a search that fits runs and one that does not is refused clearly."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")

N_COLUMNS = 3000
# The cap comes on top of what a warm process holds, since that grows with the machine's cores.
SCRIPT = """
import resource, sys, gpubn, numpy, psutil

n, limit, room = int(sys.argv[1]), getattr(resource, sys.argv[2]), int(sys.argv[3])
cells = numpy.random.default_rng(0).integers(0, 2, (200, n // 2), dtype="u1").repeat(2, axis=1)
options = {"method": "hc", "max_parents": 1, "backend": sys.argv[4], "threads": 1}
gpubn.learn(cells[:, :100], **options)
table, held = gpubn.Table(cells), psutil.Process().memory_info()
taken = held.vms if limit == resource.RLIMIT_AS else held.data
resource.setrlimit(limit, (taken + room, taken + room))
graph = gpubn.learn(table, **options).graph.to_undirected()
print(sum(graph.has_edge(*pair) for pair in zip(list(graph)[::2], list(graph)[1::2])), "twins")
"""
every_cap = pytest.mark.parametrize(
    "limit", [pytest.param("RLIMIT_AS", marks=pytest.mark.slow), "RLIMIT_DATA"]
)


def climb(limit, bytes_a_pair, backend="cpu"):
    arguments = [str(N_COLUMNS), limit, str(bytes_a_pair * N_COLUMNS**2), backend]
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, *arguments], capture_output=True, text=True
    )
    return done.stdout + done.stderr


@every_cap
@pytest.mark.parametrize("backend", ["numpy", pytest.param("cpu", marks=pytest.mark.slow)])
def test_a_search_that_does_not_fit_is_refused(limit, backend):
    assert "3,000 columns needs about" in climb(limit, 20, backend)


@pytest.mark.slow
@every_cap
def test_a_search_that_fits_is_not(limit):
    assert "1500 twins" in climb(limit, 68)
