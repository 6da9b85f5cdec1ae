"""Which families bear on a question.

A missing value with nothing observed or wanted below it sums to 1, and drops out. If only some
targets' posterior is asked for, the families that observed values cut off from them only scale the
answer. They drop out too, unless they could make the evidence impossible.

A set of rows is the bits of an int, so the same walk is quick for one row and for a million.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from gpubn._arrays import Flags, Positions
from gpubn._network.evidence import Evidence
from gpubn._network.model import Model


def relevant(model: Model, targets: Sequence[int], evidence: Evidence) -> list[int]:
    """The variables whose families bear on the targets' posterior, in ascending order."""
    observed, needed = [0] * len(model.variables), [0] * len(model.variables)
    for at in (*evidence.observed, *evidence.numbers, *model.fixed_numbers):
        observed[at] = 1
    positions = evidence.positions
    for at in model.ancestors([*targets, *positions]):
        needed[at] = 1
    seeds = [*targets, *(at for at in positions if _may_rule_out(model, at, evidence))]
    joined = _joined(model, dict.fromkeys(seeds, 1), needed, observed)
    return sorted(joined)


def relevant_in_rows(
    model: Model,
    is_missing: Flags,
    wanted: Iterable[int] = (),
    target: int | None = None,
    intervened: Positions | None = None,
) -> Flags:
    """[child, row]. A variable that was set in a row says nothing about its parents there."""
    n_rows = is_missing.shape[1]
    observed, every_row = _as_bits(~is_missing), (1 << n_rows) - 1
    needed = observed.copy()
    for at in wanted if target is None else [target]:
        needed[at] = every_row
    if intervened is not None:
        for at in np.unique(intervened[intervened >= 0]).tolist():
            needed[at] &= ~(_as_bits(intervened[None] == at)[0] & observed[at])
    for child in reversed(model.order):
        for parent in model.parents[child]:
            needed[parent] |= needed[child] & ~observed[parent]
    if target is not None:
        seeds = {at: observed[at] for at, zeros in enumerate(model.has_zeros) if zeros}
        joined = _joined(model, seeds | {target: every_row}, needed, observed)
        needed = [joined.get(at, 0) for at in range(len(needed))]
    packed = b"".join(rows.to_bytes((n_rows + 7) // 8, "little") for rows in needed)
    lines = np.frombuffer(packed, np.uint8).reshape(len(needed), -1)
    return np.unpackbits(lines, axis=1, count=n_rows, bitorder="little").view(np.bool_)


def _joined(
    model: Model, seeds: dict[int, int], needed: Sequence[int], observed: Sequence[int]
) -> dict[int, int]:
    """The needed families that unobserved variables join to those of the seeds."""
    joined, passed = dict[int, int](), list(observed)
    while seeds:
        latest, seeds = seeds, {}
        for child, rows in latest.items():
            if rows := rows & needed[child] & ~joined.get(child, 0):
                joined[child] = joined.get(child, 0) | rows
                for member in model.families[child]:
                    if new := rows & ~passed[member]:
                        passed[member] |= new
                        for other in (member, *model.children[member]):
                            if needed[other]:
                                seeds[other] = seeds.get(other, 0) | new
    return joined


def _may_rule_out(model: Model, child: int, evidence: Evidence) -> bool:
    own = model.conditionals[child]
    if own.has_zeros and own.is_table:
        return not own.factor([evidence.observed.get(at) for at in model.families[child]]).all()
    return own.has_zeros


def _as_bits(flags: Flags) -> list[int]:
    lines = np.packbits(flags, axis=1, bitorder="little")
    return [int.from_bytes(line.tobytes(), "little") for line in lines]
