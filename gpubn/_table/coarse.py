"""Forwards."""

from gpubn._table.dataset import Dataset

with_bins = Dataset.in_octiles  # FORWARD
