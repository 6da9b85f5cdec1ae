"""Drawing named boxes and the lines between them. One unit on the axes is one point."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.bezier import split_path_inout
from matplotlib.patches import Circle, Patch, PathPatch, Polygon, Rectangle
from matplotlib.path import Path
from matplotlib.text import Text

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._names import Name, NameIndex, canonical_key
from gpubn._plotting import canvas
from gpubn._plotting.boxes import Box, Posterior, note
from gpubn._plotting.canvas import SMALL_FONT_SIZE, Picture, text_width
from gpubn._plotting.layout import lay_out, tier_bands
from gpubn._plotting.neighbourhood import View, choose_part
from gpubn._plotting.springs import lay_out_by_strength
from gpubn._plotting.style import Style
from gpubn._plotting.time_slices import HEADING_HEIGHT, Slices

_MARGIN = 14.0
_NOTE_HEIGHT = 15.0
_SAMPLE_LENGTH = 28.0
_BAND = "#f3f4f6"
_MAX_ENLARGEMENT = 1.25


@dataclass(frozen=True)
class Stroke:
    colour: str = canvas.SLATE
    width: float = 1.2
    dashes: tuple[float, float] | None = None
    head: Literal["solid", "hollow"] | None = "solid"


@dataclass(frozen=True)
class Link:
    tail: Name
    head: Name
    stroke: Stroke
    # That of a regression's coefficient.
    sign: str = ""
    # From 0 to 1. Either all of a diagram's links have one, or none has.
    strength: float | None = None

    @property
    def is_weak(self) -> bool:
        """It is then drawn faintly, and without its sign."""
        return self.strength is not None and self.strength < 0.5


@dataclass(frozen=True)
class Diagram:
    names: Sequence[Name]
    # At most one for a pair of names.
    links: Sequence[Link]
    # What the strokes mean, for the key under the picture.
    key: Mapping[str, Stroke]
    caption: str = ""
    # Those under which the graph was learned.
    tiers: Sequence[Sequence[Name]] = ()
    posteriors: Mapping[Name, Posterior] = field(default_factory=dict)


def draw_diagram(
    diagram: Diagram, view: View, style: Style, title: str | None, ax: Axes | None
) -> Axes:
    if not diagram.names:
        raise GpubnError("The graph has no variables, so there is nothing to draw.")
    # Sorted, so that the picture does not depend on the order of a table's columns.
    links = sorted(diagram.links, key=lambda x: (canonical_key(x.tail), canonical_key(x.head)))
    index = NameIndex(sorted(diagram.names, key=canonical_key), "variable")
    edges = [(link.tail, link.head) for link in links]
    if slices := Slices.of(index.names, edges, diagram.tiers):
        view, style = slices.adapted(view, style, index)
    part = choose_part(index.names, edges, [(x.tail, x.head) for x in links if x.stroke.head], view)
    (fills, inks), titles = style.colours(index, edges), style.titles(index)
    tier_of = style.tier_numbers(index, diagram.tiers)

    position = {name: at for at, name in enumerate(part.hidden_neighbours)}
    links = [link for link in links if link.tail in position and link.head in position]
    boxes = [
        Box(titles.get(x, x), diagram.posteriors.get(x), n_hidden, fills.get(x), x == part.centre)
        for x, n_hidden in part.hidden_neighbours.items()
    ]
    tiers = {at: tier_of[name] for name, at in position.items() if name in tier_of}
    sizes = np.array([box.size for box in boxes])
    ends = [(position[link.tail], position[link.head]) for link in links]
    strengths = [link.strength for link in links if link.strength is not None]
    bands: list[tuple[Floats, Floats]] = []
    if slices:
        drawing, headings = slices.lay_out(list(position), sizes, ends)
    elif strengths and not (style.asks_for_layers or tiers or diagram.posteriors):
        drawing, headings = lay_out_by_strength(sizes, ends, strengths), {}
    else:
        directed = [link.stroke.head is not None for link in links]
        stretch, headings = not diagram.posteriors, {}
        drawing = lay_out(
            sizes, ends, directed, direction=style.direction, tiers=tiers, stretch=stretch
        )
        bands = tier_bands(drawing, tiers)

    axes = ax or Picture(layout="none").add_axes((0, 0, 1, 1))  # type: ignore[arg-type]
    earlier = set(axes.get_children())
    captions = [caption for caption in (diagram.caption, part.caption) if caption]
    _draw_page(axes, drawing.extent, diagram.key, captions, None if ax else title)
    for heading, x in headings.items():
        axes.text(x, HEADING_HEIGHT / 3, heading, ha="center", va="center", weight="bold")
    for corner, size in bands:
        axes.add_artist(Rectangle(tuple(corner), *size, fc=_BAND, lw=0, zorder=0, clip_on=False))
    for link, route in zip(links, drawing.routes, strict=True):
        plain = canvas.GREY if link.is_weak else link.stroke.colour
        colour = inks.get(frozenset((link.tail, link.head)), plain)
        _draw_line(axes, route, replace(link.stroke, colour=colour))
        if link.sign and not link.is_weak:
            _draw_sign(axes, route, link.sign, colour)
    for box, centre, size in zip(boxes, drawing.centres, drawing.sizes, strict=True):
        box.draw(axes, centre, size)
    if ax is None:
        _fit_figure(axes, title)
    else:
        _fit_into(ax, [artist for artist in ax.get_children() if artist not in earlier])
        if title:
            ax.set_title(title, parse_math=False)
    return axes


def _draw_page(
    axes: Axes, extent: Floats, key: Mapping[str, Stroke], captions: list[str], title: str | None
) -> None:
    """The notes below a drawing whose corner is at the origin, and limits with room for a title."""
    entries = [_SAMPLE_LENGTH + 6 + text_width([meaning], SMALL_FONT_SIZE) for meaning in key]
    width = max(
        extent[0],
        *entries,
        text_width(captions, SMALL_FONT_SIZE),
        canvas.title_width(title or ""),
    )
    left = (extent[0] - width) / 2
    x, y = left + width, extent[1] + (7 if key or captions else 0)
    for (meaning, stroke), entry in zip(key.items(), entries, strict=True):
        if x + entry > left + width:
            x, y = left, y + _NOTE_HEIGHT
        _draw_line(axes, np.linspace((x, y), (x + _SAMPLE_LENGTH, y), 4), stroke)
        note(axes, x + _SAMPLE_LENGTH + 6, y, meaning)
        x += entry + 16
    for caption in captions:
        y += _NOTE_HEIGHT
        note(axes, left, y, caption)

    top = -_MARGIN - (canvas.TITLE_HEIGHT if title else 0)
    axes.set(xlim=(left - _MARGIN, left + width + _MARGIN), ylim=(y + _MARGIN, top))
    axes.set_axis_off()


def _fit_figure(axes: Axes, title: str | None) -> None:
    figure, (width, height) = canvas.figure_of(axes), np.abs(axes.viewLim.size)
    figure.set_size_inches(width / canvas.POINTS_PER_INCH, height / canvas.POINTS_PER_INCH)
    if title:
        figure.suptitle(title, y=1 - 12 / height)


def _draw_sign(axes: Axes, route: Floats, sign: str, colour: str) -> None:
    """A small disc in the middle of the line's longest curve."""
    curves = [route[start : start + 4] for start in range(0, len(route) - 1, 3)]
    x, y = np.array([1, 3, 3, 1]) / 8 @ max(curves, key=lambda x: math.dist(x[0], x[-1]))
    axes.add_artist(Circle((x, y), 4.4, fc="white", ec=colour, lw=0.7, zorder=1.8))
    axes.text(x, y + 0.4, sign, size=8, color=colour, ha="center", va="center", zorder=1.9)


def _draw_line(axes: Axes, route: Floats, stroke: Stroke) -> None:
    path = Path(route, [Path.MOVETO] + [Path.CURVE4] * (len(route) - 1))
    if stroke.head:
        tip, length = route[-1], 5.5 + 1.1 * stroke.width
        backwards = Path(route[::-1], path.codes)
        # The line stops at the base of the arrowhead, or a wide one would blunt its tip.
        _, path = split_path_inout(backwards, lambda point: math.dist(point, tip) < length)
        base = np.asarray(path.vertices)[0]
        wing = (tip - base)[::-1] * [1, -1] * (1.6 + 0.65 * stroke.width) / length
        head = Polygon(
            [tip + (base - tip) * 0.15, base + wing, base - wing],
            facecolor=stroke.colour if stroke.head == "solid" else "white",
            edgecolor=stroke.colour,
            linewidth=0.9,
            zorder=1.5,
            clip_on=False,
        )
        axes.add_artist(head)
    dashes = (0, tuple(dash / stroke.width for dash in stroke.dashes)) if stroke.dashes else "-"
    line = PathPatch(
        path,
        fill=False,
        edgecolor=stroke.colour,
        linewidth=stroke.width,
        linestyle=dashes,
        snap=False,
        zorder=1 + stroke.width / 10,
        clip_on=False,
    )
    axes.add_artist(line)


def _fit_into(axes: Axes, artists: list[Artist]) -> None:
    """Keep the drawing's proportions, and scale its text and lines along with its shapes."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    room = [
        side * canvas.POINTS_PER_INCH / axes.figure.dpi / _MAX_ENLARGEMENT
        for side in axes.bbox.size
    ]
    if room[0] > right - left and room[1] > bottom - top:
        across, along = (room[0] - right + left) / 2, (room[1] - bottom + top) / 2
        axes.set(xlim=(left - across, right + across), ylim=(bottom + along, top - along))
    axes.set_aspect("equal")
    axes.apply_aspect()
    axes.add_artist(scaler := _Scaler(artists))
    scaler.rescale()


class _Scaler(Artist):
    """It is drawn first, when the figure's layout has settled the size of the axes."""

    zorder = -100

    def __init__(self, artists: list[Artist]) -> None:
        super().__init__()
        self._texts = [(x, float(x.get_fontsize())) for x in artists if isinstance(x, Text)]
        self._lines = [(x, x.get_linewidth()) for x in artists if isinstance(x, Patch)]
        for artist in (self, *artists):
            artist.set_in_layout(False)

    def rescale(self) -> None:
        assert self.axes is not None
        left, right = self.axes.get_xlim()
        scale = (
            self.axes.bbox.width * canvas.POINTS_PER_INCH / self.axes.figure.dpi / abs(right - left)
        )
        for text, size in self._texts:
            text.set_fontsize(max(size * scale, 1))
        for patch, width in self._lines:
            patch.set_linewidth(width * scale)

    def draw(self, renderer: Any) -> None:
        self.rescale()
