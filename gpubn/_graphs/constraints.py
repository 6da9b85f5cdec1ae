"""Prior knowledge as the user states it."""

from collections.abc import Iterable
from dataclasses import dataclass

from gpubn._errors import GpubnError
from gpubn._graphs.dag import Graph, as_dag, as_edges
from gpubn._names import Edge, Name, name_key


@dataclass(frozen=True, init=False)
class Constraints:
    """What is known about the graph before any search. Every method obeys it.

    Args:
        required: `(parent, child)` edges that the graph must hold. Edges may also be given in
            any form that a graph takes, such as a frame of two columns or `"[A][B|A]"`.
        forbidden: Edges that it must not hold. The other direction stays free.
        allowed: If given, the only edges that it may hold.
        tiers: Lists of columns, earliest first. No edge runs from a later tier to an earlier one.
            A tier may have edges inside, and a column in no tier is free.

    Raises:
        GpubnError: The constraints contradict each other.

    >>> Constraints(required=[("smoke", "lung")], tiers=[["age"], ["smoke", "lung"]]).required
    (('smoke', 'lung'),)
    """

    required: tuple[Edge, ...]
    forbidden: tuple[Edge, ...]
    allowed: tuple[Edge, ...] | None
    tiers: tuple[tuple[Name, ...], ...]

    def __init__(
        self,
        required: Graph = (),
        forbidden: Graph = (),
        allowed: "Graph | None" = None,
        tiers: Iterable[Iterable[Name]] = (),
    ) -> None:
        object.__setattr__(self, "required", _edges("required", required))
        object.__setattr__(self, "forbidden", _edges("forbidden", forbidden))
        object.__setattr__(self, "allowed", None if allowed is None else _edges("allowed", allowed))
        object.__setattr__(self, "tiers", _tiers(tiers))
        self._refuse_contradictions()

    def _refuse_contradictions(self) -> None:
        tier_of: dict[str, int] = {}
        for number, tier in enumerate(self.tiers):
            for name in tier:
                if tier_of.setdefault(name_key(name), number) != number:
                    raise GpubnError(f"Column {name!r} is in two tiers. Keep it in one.")
        forbidden = {(name_key(parent), name_key(child)) for parent, child in self.forbidden}
        allowed = {(name_key(parent), name_key(child)) for parent, child in self.allowed or ()}
        for parent, child in self.required:
            edge = name_key(parent), name_key(child)
            said = f"The edge {parent!r} → {child!r} is required"
            if edge in forbidden:
                raise GpubnError(f"{said} and forbidden. Drop one of the two.")
            if self.allowed is not None and edge not in allowed:
                raise GpubnError(f"{said} but not in the allowed edges. Add it there.")
            if tier_of.get(edge[0], -1) > tier_of.get(edge[1], len(self.tiers)):
                raise GpubnError(f"{said} but runs to an earlier tier. Drop it or move a column.")
        as_dag(self.required, "The list of required edges")


def _edges(option: str, edges: "Graph | None") -> tuple[Edge, ...]:
    return () if edges is None else tuple(as_edges(edges, option))


def _tiers(tiers: Iterable[Iterable[Name]] | None) -> tuple[tuple[Name, ...], ...]:
    if isinstance(tiers, str | set | frozenset | dict) or not isinstance(tiers, Iterable | None):
        raise GpubnError(f"tiers must be a list of lists of columns, not {tiers!r}.")
    return tuple(
        tuple(tier) if isinstance(tier, Iterable) and not isinstance(tier, str) else (tier,)
        for tier in tiers or ()
    )
