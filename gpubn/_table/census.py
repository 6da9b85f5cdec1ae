"""Forwards."""

from typing import Any

from gpubn._table.types.infer import FEW_VALUES as FEW_VALUES  # FORWARD
from gpubn._table.types.infer import TypedColumn, infer_type

Census = TypedColumn  # FORWARD


def take_census(column: Any, options: Any, weights: Any = None) -> TypedColumn:  # FORWARD
    name = column.name
    bins, force = options.bins.of(name), options.asks_bins_for(name)
    return infer_type(column, options.notation(name), bins=bins, force_bins=force, weights=weights)


def needs_bins(census: TypedColumn, options: Any) -> bool:  # FORWARD
    return census.is_measurement
