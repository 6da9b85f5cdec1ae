"""Doubts about graphs that follow the rules, but that a user would misread."""

from collections.abc import Iterable

import numpy as np

from gpubn._errors import warn
from gpubn._graphs.constraints import Constraints
from gpubn._names import Edge, Name, listing
from gpubn._notes import Level, Note, doubts
from gpubn._table import MISSING_CODE, Dataset

_ROWS_PER_STATE = 5
# More than the default bins and a state for missing values.
_MANY_STATES = 6


def review_tiers(constraints: Constraints | None) -> None:
    tiers = [tier for tier in constraints.tiers if tier] if constraints else []
    if len(tiers) == 1:
        text = (
            "The tiers constrain nothing: an edge is ruled out only between two tiers, and a "
            f"column in no tier is free. To put {listing(tiers[0])} first or last, give the other "
            "columns a tier too."
        )
        warn(Note(text, "one_tier", Level.DOUBT, tiers[0]))


def review_graph(edges: Iterable[Edge], dataset: Dataset) -> list[Note]:
    """Warn of each doubt about edges that were learned from a table, and return them."""
    return raised(_too_many_states(dataset, edges))


def raised(*found: Note | None) -> list[Note]:
    notes = [note for note in found if note]
    for note in notes:
        warn(note)
    return notes


def _too_many_states(dataset: Dataset, edges: Iterable[Edge]) -> Note | None:
    """Columns that have no edge, and too few rows in a state for that to mean much."""
    size = dataset.total_weight
    exempt = {name for edge in edges for name in edge}
    exempt |= {name for note in doubts(dataset.notes) for name in note.columns}
    crowded: dict[Name, int] = {}
    for at, variable in enumerate(dataset.variables):
        if variable.name not in exempt and size < _ROWS_PER_STATE * variable.arity:
            n_used = len(np.setdiff1d(dataset.select([at]).codes, [MISSING_CODE]))
            if n_used >= _MANY_STATES and size < _ROWS_PER_STATE * n_used:
                crowded[variable.name] = n_used
    if not crowded:
        return None
    text = (
        f"There are too few rows for so many states: with {size:,.0f} for "
        f"{'the' if len(crowded) == 1 else 'up to'} {max(crowded.values())} states of "
        f"{listing(crowded)}, even a strong dependence may be missed. Merge rare labels, or name "
        "the column in ordinal= if its states have an order."
    )
    return Note(text, "many_states", Level.DOUBT, crowded)
