"""Networks over time, as a reduction to ordinary ones."""

from gpubn._network.dynamic.network import DynamicNetwork

__all__ = ["DynamicNetwork"]
