"""Graphs without probabilities: checking, equivalence classes, Markov views, comparison."""

from gpubn._graphs.comparison import Comparison, compare
from gpubn._graphs.dag import Graph, as_dag, variables_of
from gpubn._graphs.equivalence import cpdag
from gpubn._graphs.markov import markov_blanket, markov_network

__all__ = [
    "Comparison",
    "Graph",
    "as_dag",
    "compare",
    "cpdag",
    "markov_blanket",
    "markov_network",
    "variables_of",
]
