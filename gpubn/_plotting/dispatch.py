"""Which picture a thing gets."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import replace
from itertools import filterfalse
from typing import TYPE_CHECKING, Any, TypeGuard, cast

import networkx as nx
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpubn._errors import GpubnError, check_choice
from gpubn._graphs import Comparison, Graph, as_dag, cpdag, tiers_of
from gpubn._graphs.dag import edge_columns, is_frame
from gpubn._graphs.notation import is_graph_text
from gpubn._names import listing
from gpubn._network import Network
from gpubn._network.dynamic import DynamicNetwork
from gpubn._network.evidence import Settings
from gpubn._plotting import bars, canvas, graphs, heatmaps
from gpubn._plotting.canvas import COLOURS, house_style, label
from gpubn._plotting.diagram import Diagram, draw_diagram
from gpubn._plotting.effect_tables import EFFECT_KINDS
from gpubn._plotting.history import history_chart
from gpubn._plotting.neighbourhood import View
from gpubn._plotting.rarity import rarity_map
from gpubn._plotting.style import Style
from gpubn._resampling import GraphSample
from gpubn._result import Result

if TYPE_CHECKING:
    from gpubn._effects import Effect

_TABLE_KINDS = (
    "mutual_information",
    "score_gains",
    "entropy",
    "entropy_change",
    "rarity",
    "probabilities",
    "calibration",
    "forecast",
)
_KINDS = ("graph", "history", "posterior", *_TABLE_KINDS)


def draw(
    thing: object,
    kind: str | None,
    view: View,
    style: Style,
    *,
    evidence: Settings | None,
    threshold: float | None,
    title: str | None,
    ax: Axes | None,
) -> Figure:
    kinds = EFFECT_KINDS if _is_effect(thing) else _KINDS
    kind = _kind_of(thing) if kind is None else check_choice("kind", kind, kinds)
    if threshold is not None and not isinstance(thing, GraphSample):
        raise GpubnError("threshold applies only to a bootstrap or a posterior. Leave it out.")
    if evidence is not None and not (isinstance(thing, Network) and kind == "graph"):
        raise GpubnError("evidence applies only to a Network. gpubn.fit makes one from a graph.")
    given = {
        "around": view.around,
        "colors": style.colors,
        "labels": style.labels,
        "tiers": style.tiers,
    }
    if kind != "graph" and (misplaced := [key for key, x in given.items() if x is not None]):
        raise GpubnError(f"{misplaced[0]} applies only to graphs, not to {kind!r}. Leave it out.")
    if ax is not None and not isinstance(ax, Axes):
        raise GpubnError(f"ax must be one Matplotlib Axes, not a {type(ax).__name__}.")
    title = None if title is None else label(title, 120)
    with house_style():
        if kind == "graph":
            diagram = _diagram(thing, threshold)
            if isinstance(thing, Network) and evidence is not None:
                diagram = graphs.with_posteriors(diagram, thing, evidence)
            return canvas.figure_of(draw_diagram(diagram, view, style, title, ax))
        if _is_effect(thing):
            from gpubn._plotting.effects import effect_chart

            axes = effect_chart(thing, kind, view.max_variables, ax)
        elif kind == "calibration":
            from gpubn._plotting.calibration import calibration_chart

            axes = calibration_chart(thing, ax)
        elif kind == "forecast":
            from gpubn._plotting.forecasts import forecast_chart

            axes = forecast_chart(thing, view.max_variables, ax)
        elif kind == "history":
            axes = history_chart(_several(thing, Result, kind), ax)
        elif kind == "posterior":
            axes = bars.posterior_bars(_posteriors(thing, view.max_variables), ax)
        else:
            axes = _table_chart(thing, kind, view.max_variables, ax)
        if title and ax:
            ax.set_title("", loc="left")
            ax.set_title(title, parse_math=False, pad=canvas.title_pad(ax))
        elif title:
            canvas.add_title(canvas.figure_of(axes), title)
        return canvas.figure_of(axes)


def _is_effect(thing: object) -> TypeGuard[Effect]:
    """Without importing the estimator for every other picture."""
    effects = sys.modules.get("gpubn._effects")
    return effects is not None and isinstance(thing, effects.Effect)


def _kind_of(thing: object) -> str:
    if _is_effect(thing):
        return "estimate"
    if isinstance(thing, pd.DataFrame):
        if "gpubn" not in thing.attrs and _holds_edges(thing):
            return "graph"
        if thing.attrs.get("gpubn") not in _TABLE_KINDS:
            raise GpubnError(
                "plot cannot tell what this DataFrame holds. For a table of data, plot "
                f"gpubn.learn(data); otherwise give kind=, one of {listing(_TABLE_KINDS)}."
            )
        return str(thing.attrs["gpubn"])
    first = next(iter(_by_label(thing).values()), None)
    if isinstance(first, pd.Series):
        return "posterior"
    return "history" if isinstance(first, Result) and first is not thing else "graph"


def _holds_edges(frame: pd.DataFrame) -> bool:
    """Two columns of data would repeat a row, and a computed table would hold fractions."""
    if edge_columns(list(frame.columns)):
        return True
    has_fractions = any(dtype.kind == "f" for dtype in frame.dtypes)
    return frame.shape[1] == 2 and not has_fractions and not frame.duplicated().any()


def _by_label(thing: object) -> Mapping[object, Any]:
    if isinstance(thing, dict):
        return thing
    return dict(enumerate(thing, 1)) if isinstance(thing, list | tuple) else {"score": thing}


def _several(thing: object, wanted: type, kind: str) -> Mapping[object, Any]:
    """One, a list or a dict of the wanted type, by label."""
    things = _by_label(thing)
    if not things or not all(isinstance(each, wanted) for each in things.values()):
        raise GpubnError(f"A {kind} picture needs a {wanted.__name__}, or a list or dict of them.")
    return things


def _posteriors(thing: object, most: int) -> list[pd.Series[float]]:
    posteriors = list(_several(thing, pd.Series, "posterior").values())
    if len(posteriors) > most:
        raise GpubnError(f"{len(posteriors):,} posteriors are too many. Raise max_variables.")
    for posterior in filterfalse(bars.is_summary, posteriors):
        is_numeric = pd.api.types.is_numeric_dtype(posterior)
        if posterior.empty or not is_numeric or not posterior.between(0, 1 + 1e-9).all():
            raise GpubnError(
                "plot draws a Series of probabilities, as Network.query returns. "
                "For any other Series, use its own plot method."
            )
    return posteriors


def _diagram(thing: object, threshold: float | None) -> Diagram:
    if isinstance(thing, Diagram):
        return thing
    if isinstance(thing, Result):
        diagram = graphs.with_gains(graphs.directed_diagram(cpdag(thing)), thing._gains)
        return replace(diagram, tiers=tiers_of(thing))
    if isinstance(thing, Network):
        return replace(graphs.network_diagram(thing), tiers=tiers_of(thing))
    if isinstance(thing, DynamicNetwork):
        return graphs.directed_diagram(cpdag(thing))
    if isinstance(thing, Comparison):
        return graphs.comparison_diagram(thing)
    if isinstance(thing, GraphSample):
        return graphs.sample_diagram(thing, threshold)
    if isinstance(thing, nx.DiGraph):
        return graphs.directed_diagram(nx.DiGraph(thing))
    if isinstance(thing, nx.Graph):
        return graphs.undirected_diagram(nx.Graph(thing))
    if isinstance(thing, list | tuple | set | frozenset | nx.reportviews.OutEdgeView):
        return graphs.directed_diagram(as_dag(list(thing)))
    if is_frame(thing) or (isinstance(thing, str) and is_graph_text(thing)):
        return graphs.directed_diagram(as_dag(cast(Graph, thing)))
    raise GpubnError(
        f"plot has no picture for a {type(thing).__name__}. Give a Result, Network, graph, "
        "Comparison, Bootstrap, Posterior or Effect, or a table that gpubn computed; gpubn.load "
        "reads a network file."
    )


def _table_chart(table: object, kind: str, most: int, ax: Axes | None) -> Axes:
    if not isinstance(table, pd.DataFrame) or table.empty:
        source = "a sample's arcs" if kind == "probabilities" else f"gpubn.{kind}"
        raise GpubnError(f"This picture needs the DataFrame that {source} returns, not empty.")
    if kind == "rarity":
        if lacking := [name for name in ("rarity", "x", "y") if name not in table]:
            raise GpubnError(f"The rarity picture needs the columns {listing(lacking)} too.")
        table = table[["rarity", "x", "y"]]
    if texts := list(table.select_dtypes(exclude="number")):
        raise GpubnError(f"The {kind} picture needs numbers, but {listing(texts)} hold others.")
    if kind == "rarity":
        return rarity_map(table, ax)
    if kind == "mutual_information":
        return heatmaps.information_grid(table, most, ax)
    if kind == "probabilities":
        return heatmaps.probability_grid(table, most, ax)
    if kind == "score_gains":
        return heatmaps.gains_grid(table, most, ax)

    n_variables = len(table)
    if n_variables > most:
        table = table.iloc[(-table.abs().max(axis=1).to_numpy()).argsort(kind="stable")[:most]]
    if kind == "entropy":
        few = table.shape[1] <= len(COLOURS) + 1
        axes = (
            bars.entropy_bars(table, ax)
            if few
            else heatmaps.grid(table, "entropy (nats)", most, ax)
        )
    elif table.shape[1] <= len(COLOURS):
        axes = bars.change_bars(table, ax)
    else:
        axes = heatmaps.grid(table, "change in entropy (nats)", most, ax, diverging=True)
    if n_variables > most:
        axes.set_title(f"The {most:,} largest of {n_variables:,} variables", loc="left")
    return axes
