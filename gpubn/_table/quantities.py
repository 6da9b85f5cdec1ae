"""Forwards."""

from gpubn._table.types.quantities import Numbers as Numbers  # FORWARD
from gpubn._table.types.quantities import is_quantity as is_quantity  # FORWARD
from gpubn._table.types.quantities import quantity_label as quantity_label  # FORWARD
from gpubn._table.types.quantities import read_quantities as read_quantities  # FORWARD
