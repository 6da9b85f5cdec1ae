"""Pictures of graphs and tables. Matplotlib is imported only when something is drawn."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpubn._errors import check_choice, import_extra
from gpubn._files import PathLike, replacing

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from gpubn._names import Name
    from gpubn._network.evidence import Settings

PICTURE_SUFFIXES = (".svg", ".png", ".pdf")


def require_matplotlib() -> None:
    """Refuse to go on without Matplotlib; call it before long work that ends in a picture."""
    import_extra("matplotlib", "plot", "Drawing a picture")


def plot(
    thing: object,
    *,
    ax: Axes | None = None,
    evidence: Settings | None = None,
    colors: Any = None,
    labels: Mapping[Any, object] | None = None,
    direction: str = "down",
    layers: bool = False,
    tiers: Iterable[Iterable[Name]] | None = None,
    kind: str | None = None,
    around: Name | None = None,
    radius: int = 1,
    max_variables: int = 80,
    threshold: float | None = None,
    title: str | None = None,
) -> Figure:
    """Draw a graph, an effect, or a table that gpubn computed, as a Matplotlib figure.

    A new figure is not registered with pyplot. It shows itself in a notebook, and `savefig`
    writes it to a file.

    Args:
        thing: A `Result`, `Network`, NetworkX graph, list of edges, `Comparison`, `Bootstrap`
            or `Posterior`; the `arcs`, `adjacencies` or `ancestors` of the last two; or what
            `Network.query`, `mutual_information`, `score_gains`, `entropy`, `entropy_change` or
            `rarity` returned. A list of answers to queries, or a dict of `Result`s by label,
            shares one picture. A `DynamicNetwork` has its time slices side by side.
            What `cross_validate` returned for a target gets a calibration plot, and a forecast
            is drawn with its past and its bands.
            An `Effect` has several pictures, which `kind` chooses from.
        ax: Matplotlib axes to draw into. A graph is scaled to fit them.
        evidence: With it, or with `{}`, a network shows each posterior as bars in its box.
        colors: One colour for all boxes, or a dict by variable and by `(parent, child)` edge.
        labels: A dict from variables to the text to show for them.
        direction: Where the arrows lead: `"down"`, `"up"`, `"right"` or `"left"`. `"auto"` takes
            whichever of down and right fits a page better.
        layers: Draw even a dense `Result` or `Network` in layers. Otherwise, unless it has tiers or
            leads another way than down, its strong edges are drawn short.
        tiers: Lists of variables that get layers of their own. By default, the tiers under which
            the graph was learned; `[]` turns those off.
        kind: The picture, where `thing` does not settle it: `"history"` draws a `Result`'s score
            against time, and a function's name, such as `"entropy"`, draws a table that has
            lost its `attrs`. For an `Effect`: `"estimate"` (a forest plot, or a numeric
            treatment's dose-response curve), `"balance"`, `"overlap"` or `"curve"`.
        around: Draw only this variable's neighbourhood.
        radius: The neighbourhood's size: 1 is the Markov blanket, 2 adds its members' blankets.
        max_variables: A picture of more variables shows a part, and says so.
        threshold: The least strength of a `Bootstrap`'s or `Posterior`'s edges; by default its own.
        title: Text above the picture.

    Raises:
        GpubnError: Matplotlib is missing, `thing` has no picture, or an option does not fit it.

    Example:
        >>> import gpubn
        >>> figure = gpubn.plot([("rain", "wet"), ("sprinkler", "wet")], title="Lawn")
        >>> figure.get_suptitle()
        'Lawn'
    """
    require_matplotlib()
    from gpubn._plotting.dispatch import draw
    from gpubn._plotting.neighbourhood import View
    from gpubn._plotting.style import Style

    view = View(around, radius, max_variables)
    style = Style(colors, labels, direction, tiers, layers)
    return draw(
        thing, kind, view, style, evidence=evidence, threshold=threshold, title=title, ax=ax
    )


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a picture in the format that the suffix names. In SVG, text stays text."""
    from gpubn._plotting.canvas import render

    suffix = check_choice("picture format", Path(path).suffix.lower(), PICTURE_SUFFIXES)
    with replacing(path) as draft:
        draft.write_bytes(render(figure, suffix[1:]))


def notebook_svg(thing: object, kind: str | None = None) -> str | None:
    """The picture that a notebook shows. Without Matplotlib, None makes it show text."""
    if find_spec("matplotlib") is None:
        return None
    from gpubn._plotting.canvas import svg_text

    return svg_text(plot(thing, kind=kind, direction="auto"))
