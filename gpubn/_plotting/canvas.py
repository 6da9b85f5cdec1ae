"""What all pictures share: the figure, the colours, the text and the file formats."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

INK = "#1f2933"
SLATE = "#52606d"
GREY = "#9aa5b1"
MIST = "#e4e7eb"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
)

FONT_SIZE = 10.0
SMALL_FONT_SIZE = 8.5
POINTS_PER_INCH = 72
TITLE_HEIGHT = 26.0

_TITLE_SIZE = 12.0
_LONGEST_LABEL = 40
_PNG_DPI = 160
_MAX_PIXELS = 40e6
_MAX_PIXELS_A_SIDE = 30_000
# Control characters and lone surrogates, which XML cannot hold and fonts cannot show.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]+")

_STYLE: dict[Any, Any] = {
    # Dollar signs and backslashes in a name are not a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "font.size": FONT_SIZE,
    "text.color": INK,
    "figure.facecolor": "white",
    "figure.titlesize": _TITLE_SIZE,
    "figure.titleweight": "bold",
    "axes.facecolor": "white",
    "axes.edgecolor": GREY,
    "axes.labelcolor": SLATE,
    "axes.titlesize": FONT_SIZE,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": MIST,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.fontsize": SMALL_FONT_SIZE,
    "legend.frameon": False,
}
# With no date and a fixed salt, the same picture gives the same bytes.
_SAVING: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "gpubn", "pdf.fonttype": 42}
_METADATA = {
    "svg": dict.fromkeys(("Creator", "Date", "Format", "Type")),
    "pdf": {"CreationDate": None},
}


class Picture(Figure):
    """A figure that shows itself in a notebook, which a plain one does only through pyplot."""

    def _repr_svg_(self) -> str:
        return svg_text(self)


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE):
        yield


def new_chart(width: float, height: float) -> Picture:
    """A figure whose axes make room for their labels. Sizes are in points."""
    return Picture((width / POINTS_PER_INCH, height / POINTS_PER_INCH), layout="constrained")


def chart_axes(ax: Axes | None, width: float, height: float) -> Axes:
    """The user's axes, or else those of a new chart."""
    return ax or new_chart(width, height).subplots()


def figure_of(axes: Axes) -> Figure:
    figure = axes.get_figure(root=True)
    assert figure is not None
    return figure


def add_title(figure: Figure, title: str) -> None:
    """A title above a chart, which grows to hold it."""
    width, height = figure.get_size_inches() * POINTS_PER_INCH
    size = max(width, title_width(title) + 20), height + TITLE_HEIGHT
    figure.set_size_inches(size[0] / POINTS_PER_INCH, size[1] / POINTS_PER_INCH)
    figure.suptitle(title)


def title_pad(axes: Axes) -> float:
    """The points between the axes and their title, which clears a legend above them."""
    legend, usual = axes.get_legend(), float(matplotlib.rcParams["axes.titlepad"])
    with _any_glyphs():
        above = legend.get_window_extent().y1 - axes.bbox.y1 if legend else 0
    return usual + max(above, 0) * POINTS_PER_INCH / figure_of(axes).dpi


def title_width(title: str) -> float:
    return text_width([title], _TITLE_SIZE, "bold")


def add_legend(axes: Axes, marks: Sequence[Any], names: Iterable[object]) -> None:
    """A legend beside the axes, where it hides nothing."""
    axes.legend(marks, [label(name) for name in names], loc="upper left", bbox_to_anchor=(1.01, 1))


def label(name: object, longest: int = _LONGEST_LABEL) -> str:
    """A name as one line. A long one loses its middle, since similar names differ at the ends."""
    text = _UNPRINTABLE.sub(" ", str(name))
    if len(text) <= longest:
        return text
    tail = longest // 3
    return f"{text[: longest - tail - 1]}…{text[-tail:]}"


def text_width(lines: Sequence[str], size: float = FONT_SIZE, weight: str = "normal") -> float:
    """The widest of the lines, in points."""
    font = FontProperties(size=size, weight=weight)
    with _any_glyphs():
        sizes = [text_to_path.get_text_width_height_descent(line, font, False) for line in lines]
    return max((width for width, _, _ in sizes), default=0.0)


def render(figure: Figure, file_format: str) -> bytes:
    width, height = figure.get_size_inches()
    dpi = min(
        _PNG_DPI, (_MAX_PIXELS / (width * height)) ** 0.5, _MAX_PIXELS_A_SIDE / max(width, height)
    )
    file = io.BytesIO()
    with house_style(), matplotlib.rc_context(_SAVING):
        figure.savefig(file, format=file_format, dpi=dpi, metadata=_METADATA.get(file_format))
    return file.getvalue()


def svg_text(figure: Figure) -> str:
    """The `<svg>` element alone, to stand inside a page."""
    with _any_glyphs():
        document = render(figure, "svg").decode()
    return document[document.index("<svg") :]


@contextmanager
def _any_glyphs() -> Iterator[None]:
    """The viewer's own fonts draw the text, so a letter that Matplotlib lacks does no harm."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from", UserWarning)
        yield
