"""Forwards."""

from typing import Any

from gpubn._table.types.notes import column_notes


def doubts(census: Any, *, binned: bool) -> list[str]:  # FORWARD
    start = f"Column {census.column.name!r} "
    return [x.removeprefix(start)[:-1] for x in column_notes(census) if x.kind != "identifier"]
