"""What the page's script is given: the tables, the junction tree, and where everything stands."""

import math
import textwrap
from typing import Any
from unicodedata import east_asian_width

import numpy as np

from gpubn._errors import GpubnError, check_choice
from gpubn._graphs import tiers_of
from gpubn._network import Network
from gpubn._network.discretising import tabulated
from gpubn._network.labels import readable_states
from gpubn._network.model import Model
from gpubn._plotting.layout import DIRECTIONS, Drawing, TangledError, lay_out, tier_bands
from gpubn._table import Variable

MAX_VARIABLES = 1000
# For one click. The page keeps four bytes for each.
MAX_MULTIPLICATIONS = 30_000_000
MAX_PROBABILITIES = 1_000_000
# Regressions are made into tables that stay well within both.
_TREE_CELLS = 2_000_000

# In CSS pixels, as page.css has them.
_ROW_HEIGHT, _LINE_HEIGHT, _PADDING_HEIGHT = 19, 15, 14
_LETTER_WIDTH, _PADDING_WIDTH, _FIGURE_WIDTH = 7.6, 16, 46
_LEAST_WIDTH, _GREATEST_WIDTH = 124, 200
_MAX_LINES, _MAX_ROWS = 3, 12.5
_SCREEN = (1000, 700)
_INSTEAD = "Learn with fewer variables or parents, or ask it with Network.query."


def page_content(network: Network, direction: str) -> dict[str, Any]:
    check_choice("direction", direction, DIRECTIONS)
    _refuse_above(MAX_VARIABLES, len(network._variables), "variables")
    found = tabulated(network._model, _TREE_CELLS)
    found.noted("The page needs tables.")
    model = found.model
    _refuse_above(MAX_PROBABILITIES, sum(x.size for x in model.tables), "probabilities")
    cliques = _cliques(model)

    edges = [(parent, child) for child, own in enumerate(model.parents) for parent in own]
    tiers = {
        model.index.position(name): number
        for number, tier in enumerate(tiers_of(network))
        for name in tier
        if name in model.index
    }
    drawing = _drawing(model, edges, direction, tiers)
    undecided = set(map(frozenset, model.pdag.undirected if model.pdag else ()))
    corners = drawing.centres - drawing.sizes / 2
    return {
        "variables": [
            {
                "name": str(variable.name),
                "states": list(map(str, variable.states)),
                "labels": readable_states(variable),
                "parents": model.parents[at],
                "table": model.table(at).ravel().tolist(),
                "rows": model.support[at].ravel().tolist() if model.support else None,
                "box": _rounded([*corners[at], *drawing.sizes[at]]),
                "lines": _n_lines(variable),
            }
            for at, variable in enumerate(model.variables)
        ],
        "cliques": cliques,
        "loss": found.loss(),
        "edges": [
            {"ends": edge, "route": _rounded(route), "undecided": frozenset(edge) in undecided}
            for edge, route in zip(edges, drawing.routes, strict=True)
        ],
        "bands": [_rounded([*corner, *size]) for corner, size in tier_bands(drawing, tiers)],
        "extent": _rounded(drawing.extent),
    }


def _cliques(model: Model) -> list[dict[str, Any]]:
    """The tree over all families serves every observation, and every intervention too."""
    tree = model.whole_tree
    work = sum(math.prod(clique.shape) * len(clique.inputs) for clique in tree.cliques)
    _refuse_above(MAX_MULTIPLICATIONS, work or tree.n_cells, "multiplications for each click")
    owners = [at for at in range(len(model.variables)) if at not in model.constants]
    return [
        {
            "variables": clique.variables,
            "nOwn": clique.n_own,
            "tables": [owners[source] for source, _ in clique.inputs if source < len(owners)],
            "children": [x - len(owners) for x, _ in clique.inputs if x >= len(owners)],
        }
        for clique in tree.cliques
    ]


def _refuse_above(limit: int, count: int, what: str) -> None:
    if count > limit:
        shown = f"{count:,}" if count < 10**12 else "over a trillion"
        raise GpubnError(
            f"This network is too large for a page: it has {shown} {what}, and a browser is given "
            f"at most {limit:,}. {_INSTEAD}"
        )


def _drawing(
    model: Model, edges: list[tuple[int, int]], direction: str, tiers: dict[int, int]
) -> Drawing:
    sizes = np.array([(_width(variable), _height(variable)) for variable in model.variables])
    directed = [True] * len(edges)
    try:
        return lay_out(
            sizes, edges, directed, direction=direction, tiers=tiers, stretch=False, page=_SCREEN
        )
    except TangledError:
        raise GpubnError(
            f"These {len(sizes):,} variables and {len(edges):,} edges are too tangled for a page. "
            f"{_INSTEAD}"
        ) from None


def _width(variable: Variable) -> float:
    """An estimate, since the reader's font is unknown. The page cuts off what does not fit."""
    name = str(variable.name)
    states = 0.88 * max(map(_bold_width, readable_states(variable))) + _FIGURE_WIDTH
    title = _bold_width(name)
    if title + _PADDING_WIDTH > _GREATEST_WIDTH:
        title = title / 2 + 4 * _LETTER_WIDTH
    return min(max(max(states, title) + _PADDING_WIDTH, _LEAST_WIDTH), _GREATEST_WIDTH)


def _n_lines(variable: Variable) -> int:
    words = str(variable.name).replace("_", " ") or " "
    letters = (_width(variable) - _PADDING_WIDTH) * len(words) / _bold_width(words)
    return min(max(len(textwrap.wrap(words, int(letters + 1e-9))), 1), _MAX_LINES)


def _bold_width(text: str) -> float:
    """Capitals are wide, and East Asian letters are wider still."""
    n_capitals = sum(letter.isupper() or letter.isdigit() for letter in text)
    n_square = sum(east_asian_width(letter) == "W" for letter in text)
    return _LETTER_WIDTH * (len(text) + 0.24 * n_capitals + 0.6 * n_square)


def _height(variable: Variable) -> float:
    rows = min(variable.arity, _MAX_ROWS)
    return _PADDING_HEIGHT + _LINE_HEIGHT * _n_lines(variable) + _ROW_HEIGHT * rows


def _rounded(numbers: Any) -> Any:
    return np.round(numbers, 1).tolist()
