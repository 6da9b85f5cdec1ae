"""Drawing named boxes and the lines between them. One unit on the axes is one point."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.bezier import split_path_inout
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._names import Name, canonical_key
from gpubn._plotting import canvas
from gpubn._plotting.canvas import SMALL_FONT_SIZE, Picture, label, text_width
from gpubn._plotting.layout import lay_out
from gpubn._plotting.neighbourhood import View, choose_part

_MARGIN = 14.0
_LINE_HEIGHT = 12.0
_NOTE_HEIGHT = 15.0
_PADDING = np.array([18.0, 11.0])
_LINE_LENGTH = 22
_SAMPLE_LENGTH = 28.0
_FILL, _OUTLINE = "#eaf2fa", "#5b8db8"
_CENTRE_FILL = "#fdeecb"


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


@dataclass(frozen=True)
class Diagram:
    names: Sequence[Name]
    # At most one for a pair of names.
    links: Sequence[Link]
    # What the strokes mean, for the key under the picture.
    key: Mapping[str, Stroke]
    caption: str = ""


def draw_diagram(diagram: Diagram, view: View, title: str | None) -> Picture:
    if not diagram.names:
        raise GpubnError("The graph has no variables, so there is nothing to draw.")
    # Sorted, so that the picture does not depend on the order of a table's columns.
    links = sorted(
        diagram.links, key=lambda link: (canonical_key(link.tail), canonical_key(link.head))
    )
    part = choose_part(
        sorted(diagram.names, key=canonical_key),
        [(link.tail, link.head) for link in links],
        [(link.tail, link.head) for link in links if link.stroke.head],
        view,
    )
    position = {name: index for index, name in enumerate(part.hidden_neighbours)}
    links = [link for link in links if link.tail in position and link.head in position]
    texts = [_lines(name) for name in position]
    badges = [f"+{hidden}" if hidden else "" for hidden in part.hidden_neighbours.values()]
    badge_widths = [text_width([badge], SMALL_FONT_SIZE) + 4 if badge else 0 for badge in badges]
    sizes = _PADDING + [
        (max(text_width(lines), 12) + badge_width, len(lines) * _LINE_HEIGHT)
        for lines, badge_width in zip(texts, badge_widths, strict=True)
    ]
    drawing = lay_out(
        sizes,
        [(position[link.tail], position[link.head]) for link in links],
        [link.stroke.head is not None for link in links],
    )

    captions = [caption for caption in (diagram.caption, part.caption) if caption]
    axes = _page(drawing.extent, diagram.key, captions, title)
    for link, route in zip(links, drawing.routes, strict=True):
        _draw_line(axes, route, link.stroke)
    for name, index in position.items():
        (x, y), size = drawing.centres[index], drawing.sizes[index]
        _draw_box(axes, drawing.centres[index], size, is_centre=name == part.centre)
        text = "\n".join(texts[index])
        axes.text(x - badge_widths[index] / 2, y + 0.5, text, ha="center", va="center")
        if badges[index]:
            right = x + size[0] / 2 - 6
            _note(axes, right, y + 0.5, badges[index], "right")
    assert isinstance(axes.figure, Picture)
    return axes.figure


def _lines(name: Name) -> list[str]:
    text = label(name, 3 * _LINE_LENGTH)
    n_lines = -(-len(text) // _LINE_LENGTH)
    if n_lines <= 1:
        return [text]
    return textwrap.wrap(text, _LINE_LENGTH + 6 if " " not in text else _LINE_LENGTH) or [""]


def _page(
    extent: Floats, key: Mapping[str, Stroke], captions: list[str], title: str | None
) -> Axes:
    """Axes with the drawing's corner at the origin, the title above, and the notes below."""
    entries = [_SAMPLE_LENGTH + 6 + text_width([meaning], SMALL_FONT_SIZE) for meaning in key]
    width = max(
        extent[0],
        *entries,
        text_width(captions, SMALL_FONT_SIZE),
        canvas.title_width(title or ""),
    )
    left = (extent[0] - width) / 2
    top = -_MARGIN - (canvas.TITLE_HEIGHT if title else 0)
    figure = Picture(layout="none")  # type: ignore[arg-type]
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()

    x, y = left + width, extent[1] + (7 if key or captions else 0)
    for (meaning, stroke), entry in zip(key.items(), entries, strict=True):
        if x + entry > left + width:
            x, y = left, y + _NOTE_HEIGHT
        _draw_line(axes, np.linspace((x, y), (x + _SAMPLE_LENGTH, y), 4), stroke)
        _note(axes, x + _SAMPLE_LENGTH + 6, y, meaning)
        x += entry + 16
    for caption in captions:
        y += _NOTE_HEIGHT
        _note(axes, left, y, caption)

    bottom = y + _MARGIN
    axes.set(xlim=(left - _MARGIN, left + width + _MARGIN), ylim=(bottom, top))
    figure.set_size_inches(
        (width + 2 * _MARGIN) / canvas.POINTS_PER_INCH, (bottom - top) / canvas.POINTS_PER_INCH
    )
    if title:
        figure.suptitle(title, y=1 - 12 / (bottom - top))
    return axes


def _note(axes: Axes, x: float, y: float, text: str, align: str = "left") -> None:
    axes.text(x, y, text, size=SMALL_FONT_SIZE, color=canvas.SLATE, ha=align, va="center")


def _draw_box(axes: Axes, centre: Floats, size: Floats, *, is_centre: bool) -> None:
    box = FancyBboxPatch(
        tuple(centre - size / 2),
        size[0],
        size[1],
        boxstyle="round,pad=0,rounding_size=6",
        facecolor=_CENTRE_FILL if is_centre else _FILL,
        edgecolor=canvas.ORANGE if is_centre else _OUTLINE,
        linewidth=1,
        zorder=2,
        clip_on=False,
    )
    axes.add_artist(box)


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
        clip_on=False,
    )
    axes.add_artist(line)
