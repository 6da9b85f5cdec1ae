"""How sure each edge is."""

from gpubn._resampling.bootstrap import bootstrap
from gpubn._resampling.strengths import Bootstrap

__all__ = ["Bootstrap", "bootstrap"]
