"""Learn discrete Bayesian networks from tables, on CUDA or the CPU.

The public interface is the names listed here, `gpubn.scores` and `gpubn.search`.
Whatever starts with an underscore may change in any release.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Names load on first use, so that a command pays only for the libraries that it needs.
_HOMES = {
    "Bootstrap": "_resampling",
    "Candidates": "_learning.candidates",
    "Comparison": "_graphs",
    "Constraints": "search._constraints",
    "GpubnError": "_errors",
    "GpubnWarning": "_errors",
    "Network": "_network",
    "NetworkClassifier": "_estimator",
    "Ordering": "_learning.ordering",
    "Progress": "search._run",
    "Result": "_result",
    "Table": "_table",
    "bootstrap": "_resampling",
    "candidates": "_learning.candidates",
    "compare": "_graphs",
    "counts": "_scoring.measures",
    "cpdag": "_graphs",
    "entropy": "_analysis.entropy",
    "entropy_change": "_analysis.entropy",
    "estimate_order": "_learning.ordering",
    "example": "_examples",
    "fit": "_learning.fit",
    "learn": "_learning.learn",
    "load": "_formats",
    "markov_blanket": "_graphs",
    "markov_network": "_graphs",
    "mutual_information": "_scoring.measures",
    "plot": "_plotting",
    "rarity": "_analysis.rarity",
    "read_table": "_table",
    "report": "_report",
    "score": "_scoring.measures",
    "score_gains": "_scoring.measures",
}
_MODULES = ("scores", "search")

if TYPE_CHECKING:
    from gpubn import scores as scores
    from gpubn import search as search
    from gpubn._analysis.entropy import entropy as entropy
    from gpubn._analysis.entropy import entropy_change as entropy_change
    from gpubn._analysis.rarity import rarity as rarity
    from gpubn._errors import GpubnError as GpubnError
    from gpubn._errors import GpubnWarning as GpubnWarning
    from gpubn._estimator import NetworkClassifier as NetworkClassifier
    from gpubn._examples import example as example
    from gpubn._formats import load as load
    from gpubn._graphs import Comparison as Comparison
    from gpubn._graphs import compare as compare
    from gpubn._graphs import cpdag as cpdag
    from gpubn._graphs import markov_blanket as markov_blanket
    from gpubn._graphs import markov_network as markov_network
    from gpubn._learning.candidates import Candidates as Candidates
    from gpubn._learning.candidates import candidates as candidates
    from gpubn._learning.fit import fit as fit
    from gpubn._learning.learn import learn as learn
    from gpubn._learning.ordering import Ordering as Ordering
    from gpubn._learning.ordering import estimate_order as estimate_order
    from gpubn._network import Network as Network
    from gpubn._plotting import plot as plot
    from gpubn._report import report as report
    from gpubn._resampling import Bootstrap as Bootstrap
    from gpubn._resampling import bootstrap as bootstrap
    from gpubn._result import Result as Result
    from gpubn._scoring.measures import counts as counts
    from gpubn._scoring.measures import mutual_information as mutual_information
    from gpubn._scoring.measures import score as score
    from gpubn._scoring.measures import score_gains as score_gains
    from gpubn._table import Table as Table
    from gpubn._table import read_table as read_table
    from gpubn.search._constraints import Constraints as Constraints
    from gpubn.search._run import Progress as Progress
else:
    # A star import must not need an extra.
    __all__ = [name for name in [*_HOMES, *_MODULES] if name != "NetworkClassifier"]

    def __getattr__(name):
        if name in _MODULES:
            return import_module(f"gpubn.{name}")
        if name in _HOMES:
            return getattr(import_module(f"gpubn.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'gpubn' has no attribute {name!r}")

    def __dir__():
        return [*__all__, *["NetworkClassifier"] * bool(find_spec("sklearn")), "__version__"]
