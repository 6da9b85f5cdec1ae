"""Learn discrete Bayesian networks from tables, on CUDA or the CPU.

The public interface is the names listed here, `gpubn.scores` and `gpubn.search`.
Whatever starts with an underscore may change in any release.
"""

from importlib import import_module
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

if not TYPE_CHECKING:

    def __getattr__(name):
        if name in _MODULES:
            return import_module(f"gpubn.{name}")
        if name in _HOMES:
            return getattr(import_module(f"gpubn.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'gpubn' has no attribute {name!r}")

    def __dir__():
        return [*_HOMES, *_MODULES, "__version__"]
