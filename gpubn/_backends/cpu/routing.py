"""The compiled entry points: each task goes the cheaper way, and plain count tables."""

from gpubn._arrays import Codes, Integers, Positions
from gpubn._backends.cpu.by_popcount import count_by_popcount
from gpubn._backends.cpu.by_sorting import count_by_sorting
from gpubn._backends.cpu.layout import FEWEST_MASKS, MOST_MASKS, Packed, Weighing, Workspace
from gpubn._backends.cpu.values import Tasks
from gpubn._backends.cpu.vectors import HAS_VECTOR_POPCOUNT, LANES
from gpubn._backends.terms import Term
from gpubn._jit import at, kernel

# Rough nanoseconds a row. Making a mask; meeting it with one bit column; sorting; adding one vector
# of a bit row; one histogram.
_MASK = 0.02 if LANES == 8 else 0.04
_MEETING = 0.0014 if HAS_VECTOR_POPCOUNT else 0.005
_SORT, _ROW_VECTOR, _HISTOGRAM = 2.5, 1.5, 1.0
# Handing over one plane's counts costs as much as meeting so many rows.
_A_PLANE = 300
# Past so many words, bit rows come from beyond the core's own cache, and cost more.
_CACHED_WORDS, _UNCACHED = 1 << 19, 3.0


@kernel
def answer(
    packed: Packed,
    weighing: Weighing,
    room: Workspace,
    term: Term,
    tasks: Tasks,
    first_task: int,
    last_task: int,
) -> None:
    n, n_rows = packed.codes.shape
    # What weights make of each row: bits to meet, and entries to sort.
    n_bits, n_entries = 0.0, len(weighing.entries) / n_rows
    for bit in range(len(weighing.extents)):
        n_bits += (64 * weighing.extents[bit] + _A_PLANE) / n_rows
    a_vector = _ROW_VECTOR * (1.0 if packed.rows.size <= _CACHED_WORDS else _UNCACHED)
    n_waiting = n_masks = 0
    for task in range(first_task, last_task):
        n_cells = 1
        for place in range(tasks.members.shape[1]):
            member = tasks.members[task, place]
            if member >= 0:
                n_cells = min(n_cells * packed.arities[member], MOST_MASKS + 1)
        width = packed.offsets[n] - packed.offsets[tasks.firsts[task]]
        if len(weighing.heavy):
            sorting = _SORT + _HISTOGRAM * (n - tasks.firsts[task])
        else:
            sorting = _SORT + a_vector * ((width + 64 * LANES - 1) // (64 * LANES))
        masking = (n_cells - 1) * (_MASK + n_bits * (_MASK / 4 + _MEETING * width))
        if packed.columns.size and n_cells <= MOST_MASKS and masking < sorting * n_entries:
            room.waiting[n_waiting, 0], room.waiting[n_waiting, 1] = task, n_cells
            n_waiting += 1
            n_masks += n_cells
        else:
            count_by_sorting(packed, weighing, room, term, tasks, task)
        if n_masks >= FEWEST_MASKS or (n_waiting and task == last_task - 1):
            count_by_popcount(packed, weighing, room, term, tasks, n_waiting)
            n_waiting = n_masks = 0


@kernel
def add_counts(
    codes: Codes, arities: Positions, columns: Positions, weights: Integers, counts: Integers
) -> None:
    """`weights` is empty for a weight of 1 in each row."""
    for row in range(codes.shape[1]):
        cell = 0
        for place in range(len(columns)):
            cell = cell * arities[at(columns[place])] + codes[at(columns[place]), row]
        counts[at(cell)] += weights[row] if len(weights) else 1
