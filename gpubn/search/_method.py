"""What every search method is, and the strings that stand for them."""

from dataclasses import dataclass
from importlib import import_module

from gpubn._backends import backend_status
from gpubn._errors import GpubnError, check_choice
from gpubn._scoring.scorer import Dag
from gpubn.search._run import Run

METHODS = {
    "auto": ("_auto", "Auto"),
    "anneal": ("_anneal", "Anneal"),
    "exact": ("_exact", "Exact"),
    "hc": ("_climb", "HillClimb"),
    "k2": ("_k2", "K2"),
    "levelwise": ("_levelwise", "Levelwise"),
    "order": ("_order", "OrderSearch"),
    "tabu": ("_climb", "Tabu"),
    "tree": ("_tree", "ChowLiu"),
}


@dataclass(frozen=True)
class Method:
    """What the search methods have in common. It is not for subclassing."""

    def _search(self, run: Run) -> Dag:
        """Return the graph found, having offered it and each gain on the way to `run`."""
        raise NotImplementedError


def as_method(method: str | Method) -> Method:
    if isinstance(method, Method) and type(method) is not Method:
        return method
    module, name = METHODS[check_choice("method", method, METHODS)]
    default: Method = getattr(import_module(f"gpubn.search.{module}"), name)()
    return default


def require_numba(method: str) -> None:
    if not (status := backend_status("cpu")).usable:
        raise GpubnError(f"The method {method!r} cannot run: {status.reason} Or use 'tabu'.")
