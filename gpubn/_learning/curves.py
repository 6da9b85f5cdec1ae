"""The curved edges of a learned graph, and the directions that they decide.

Curves are not score equivalent, so the score may prefer one direction of an edge that independences
leave open. But a wrong scale bends a line too, either way. So a direction counts as decided only
where the edge gains far more than it would if turned, as a U does and no rising curve.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpubn._families import Dag, Family, as_batch, without_parent
from gpubn._notes import Level, Note
from gpubn._result import Result
from gpubn._scoring.definitions import has_regressions
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.regressed.flexible import FlexibleScore
from gpubn._scoring.regressed.likelihood import LIKELIHOOD_SCORES
from gpubn.scores import Score

# An edge must gain so many times what it would if turned, and so many nats more.
_CLEAR_FACTOR, _CLEAR_NATS = 2.0, 10.0
_MAX_NAMED = 3


def with_curves(result: Result, table: PackedTable) -> Result:
    """The result with a note that names its curves, and with the directions that they decide."""
    dataset, score = table.dataset, result.criterion
    has_curves = result._local == "auto" and has_regressions(dataset, "auto")
    if (
        not (has_curves and isinstance(score, LIKELIHOOD_SCORES))
        or result.stop_reason != "converged"
    ):
        return result
    names, position = dataset.names, dataset.index.position
    dag = [tuple(sorted(map(position, result.graph.pred[name]))) for name in names]
    found = {(names[x], names[y]): is_clear for x, y, is_clear in _curves(table, dag, score)}
    if not (curved := [edge for edge in result.graph.edges if edge in found]):
        return result
    named = ", ".join(f"{child!r} against {parent!r}" for parent, child in curved[:_MAX_NAMED])
    more = f", and {len(curved) - _MAX_NAMED:,} more" if curved[_MAX_NAMED:] else ""
    columns = dict.fromkeys(name for edge in curved for name in edge)
    note = Note(
        f"Curves fit better than lines for {named}{more}.", "curves", Level.ROUTINE, columns
    )
    fixed = result._fixed | {edge for edge in curved if found[edge]}
    return replace(result, notes=[*result.notes, note], _fixed=fixed)


def _curves(table: PackedTable, dag: Dag, score: Score) -> Iterator[tuple[int, int, bool]]:
    """Each curve's parent and child, and whether its direction is clear, on complete rows."""
    is_number = [x.continuous or x.ordinal for x in table.dataset.variables]
    families = [(y, own) for y, own in enumerate(dag) if any(is_number[x] for x in own)]
    if not table.dataset.has_missing:
        yield from _curves_among(table, families, score)
        return
    table = table.subsample(counted=False) or table
    for child, parents in families:
        members = [*parents, child]
        if subset := table.subset(members, table.masks.observed[members]):
            family = len(parents), tuple(range(len(parents)))
            part = PackedTable(subset, "numpy", table.threads, 1)
            for x, _, is_clear in _curves_among(
                part, [family], score._on_part_of(len(dag), len(members))
            ):
                yield members[x], child, is_clear


def _curves_among(
    table: PackedTable, families: list[Family], score: Score
) -> Iterator[tuple[int, int, bool]]:
    judge = FlexibleScore(table.as_scored_by(score), score)
    forms = judge.forms(*as_batch(families)) if families else []
    for (child, parents), form in zip(families, forms, strict=True):
        for parent in form.curved:
            is_clear = False
            # A logistic regression and a linear one are too unlike to be compared so.
            if judge.design.is_continuous[child]:
                others = without_parent(parents, parent)
                turned = tuple(sorted((*others, child)))
                batch = (child, parents), (child, others), (parent, turned), (parent, others)
                scores = judge.precise(*as_batch(batch))
                if np.isfinite(scores).all():
                    gain, if_turned = scores[::2] - scores[1::2]
                    is_clear = bool(gain > _CLEAR_FACTOR * max(if_turned, 0) + _CLEAR_NATS)
            yield parent, child, is_clear
