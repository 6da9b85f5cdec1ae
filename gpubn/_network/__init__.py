"""A fitted network, and everything that can be asked of it."""

from gpubn._network.network import Network

__all__ = ["Network"]
