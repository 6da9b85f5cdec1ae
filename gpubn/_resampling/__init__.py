"""How sure each edge is."""

from gpubn._resampling.bootstrap import bootstrap
from gpubn._resampling.kinds import Bootstrap, Posterior
from gpubn._resampling.posterior import posterior
from gpubn._resampling.sample import GraphSample

__all__ = ["Bootstrap", "GraphSample", "Posterior", "bootstrap", "posterior"]
