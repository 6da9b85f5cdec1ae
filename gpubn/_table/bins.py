"""Forwards."""

from gpubn._table.binning import quantile_cuts as quantile_cuts  # FORWARD
