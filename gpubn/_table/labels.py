"""Forwards."""

from gpubn._table.types.labels import Labels as Labels  # FORWARD
from gpubn._table.types.labels import declared_kind as declared_kind  # FORWARD
from gpubn._table.types.labels import find_labels as find_labels  # FORWARD
from gpubn._table.types.labels import natural_key as natural_key  # FORWARD
from gpubn._table.types.labels import without_needless_zeros as without_needless_zeros  # FORWARD
