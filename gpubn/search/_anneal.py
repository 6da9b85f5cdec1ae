from dataclasses import dataclass

from gpubn.search._method import Method


@dataclass(frozen=True)
class Anneal(Method):
    effort: float = 1.0
