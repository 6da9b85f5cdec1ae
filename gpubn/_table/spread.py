"""Forwards."""

from gpubn._table.bin_means import decimals_of as decimals_of  # FORWARD
from gpubn._table.bin_means import drawn_numbers as drawn_numbers  # FORWARD
from gpubn._table.bin_means import mean_of_bins as mean_of_bins  # FORWARD
from gpubn._table.bin_means import means_by_bin as bin_means  # noqa: F401  # FORWARD
from gpubn._table.bin_means import rounded_like as rounded_like  # FORWARD
