"""What is known of a posterior when the work on it ends."""

from dataclasses import dataclass

from gpubn._arrays import Floats
from gpubn._draws import Draws
from gpubn._notes import Note
from gpubn.search._method import StopReason


@dataclass(frozen=True, eq=False)
class Estimate:
    draws: Draws
    # Whether every arc has the precision that was asked for.
    converged: bool = True
    # The largest standard error of any arc; NaN if the work ended before it could be told.
    standard_error: float = 0.0
    # [child, parent] and [descendant, ancestor], where they were summed and not counted in draws.
    arcs: Floats | None = None
    ancestors: Floats | None = None
    # The pairs of variables on which the chains disagree, the worst first.
    unsettled: tuple[tuple[int, int], ...] = ()
    # "converged" says only that neither the time limit nor Ctrl-C ended the work.
    stop_reason: StopReason = "converged"
    notes: tuple[Note, ...] = ()
