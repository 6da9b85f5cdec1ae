"""Graphs without probabilities: checking, equivalence classes, Markov views, comparison."""

from gpubn._graphs.comparison import Comparison, compare
from gpubn._graphs.dag import (
    Graph,
    as_dag,
    learned_under,
    named_as_in,
    tiers_of,
)
from gpubn._graphs.equivalence import as_member, cpdag, learned_pdag
from gpubn._graphs.markov import markov_blanket, markov_network
from gpubn._graphs.separation import d_separated

__all__ = [
    "Comparison",
    "Graph",
    "as_dag",
    "as_member",
    "compare",
    "cpdag",
    "d_separated",
    "learned_pdag",
    "learned_under",
    "markov_blanket",
    "markov_network",
    "named_as_in",
    "tiers_of",
]
