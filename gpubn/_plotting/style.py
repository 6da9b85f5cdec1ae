"""The user's choices for the picture of a graph."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.colors import is_color_like, to_hex

from gpubn._errors import GpubnError, check_choice
from gpubn._graphs.constraints import Constraints
from gpubn._names import Edge, Name, NameIndex
from gpubn._plotting.layout import DIRECTIONS


@dataclass(frozen=True)
class Style:
    """As the keywords of `plot`. The methods match them to a graph's names."""

    colors: Any = None
    labels: Any = None
    direction: str = "auto"
    tiers: Iterable[Iterable[Name]] | None = None
    layers: bool = False

    def __post_init__(self) -> None:
        check_choice("direction", self.direction, DIRECTIONS)

    @property
    def asks_for_layers(self) -> bool:
        return self.layers or self.direction not in ("down", "auto")

    def colours(
        self, index: NameIndex, edges: Sequence[Edge]
    ) -> tuple[dict[Name, str], dict[frozenset[Name], str]]:
        """The colours of variables, and those of edges by their two ends."""
        if self.colors is None:
            return {}, {}
        if not hasattr(self.colors, "items"):
            return dict.fromkeys(index.names, _colour(self.colors)), {}
        of_variables, of_edges, pairs = {}, {}, set(map(frozenset, edges))
        for key, colour in self.colors.items():
            if key in index or not isinstance(key, tuple):
                of_variables[_name(index, key, "colors")] = _colour(colour)
            elif (ends := frozenset(_name(index, end, "colors") for end in key)) in pairs:
                of_edges[ends] = _colour(colour)
            else:
                raise GpubnError(f"colors names the edge {key!r}, which the picture lacks.")
        return of_variables, of_edges

    def titles(self, index: NameIndex) -> dict[Name, object]:
        if self.labels is None:
            return {}
        if not hasattr(self.labels, "items"):
            raise GpubnError("labels must be a dict from variables to the text to show for them.")
        return {_name(index, key, "labels"): text for key, text in self.labels.items()}

    def tier_numbers(self, index: NameIndex, known: Iterable[Iterable[Name]]) -> Mapping[Name, int]:
        """`known` are the tiers under which the graph was learned."""
        if self.tiers is None:
            tiers: Iterable[Iterable[Name]] = [[x for x in tier if x in index] for tier in known]
        else:
            tiers = Constraints(tiers=self.tiers).tiers
        return {_name(index, x, "tiers"): at for at, tier in enumerate(tiers) for x in tier}


def _name(index: NameIndex, key: Name, where: str) -> Name:
    return index.names[index.position(key, where)]


def _colour(given: Any) -> str:
    if not is_color_like(given):
        raise GpubnError(
            f"{given!r} is no colour. In colors, give a name such as 'gold' or a code such as "
            "'#ffd700', either alone or in a dict by variable."
        )
    return to_hex(given, keep_alpha=True)
