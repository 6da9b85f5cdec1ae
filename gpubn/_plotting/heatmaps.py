"""Tables of numbers as coloured grids."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize, PowerNorm
from scipy.cluster.hierarchy import leaves_list, linkage

from gpubn._plotting import canvas
from gpubn._plotting.canvas import label, text_width

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_LABEL_SIZE = 8.5
_NUMBERED_CELL = np.array([38.0, 24.0])
_MAX_NUMBERED = (40, 12)
_UNLABELLED_SIDE = 520.0


def information_grid(information: pd.DataFrame, most_labels: int, ax: Axes | None) -> Axes:
    """Dependent variables are put side by side, so that they show as blocks."""
    if len(information) > 2 and information.index.equals(information.columns):
        values = np.nan_to_num(information.to_numpy(float))
        order = leaves_list(
            linkage(values.max() - values[np.triu_indices(len(values), 1)], "average")
        )
        information = information.iloc[order, order]
    # A square-root scale keeps weak dependence visible beside strong.
    return grid(
        _without_diagonal(information), "mutual information (nats)", most_labels, ax, power=0.5
    )


def gains_grid(gains: pd.DataFrame, most_labels: int, ax: Axes | None) -> Axes:
    axes = grid(_without_diagonal(gains), "gain in score", most_labels, ax, diverging=True)
    axes.set(xlabel="child", ylabel="parent")
    return axes


def probability_grid(shares: pd.DataFrame, most_labels: int, ax: Axes | None) -> Axes:
    axes = grid(_without_diagonal(shares), "probability", most_labels, ax, top=1.0)
    axes.set(xlabel=label(shares.columns.name or ""), ylabel=label(shares.index.name or ""))
    return axes


def _without_diagonal(table: pd.DataFrame) -> pd.DataFrame:
    """Blank each variable's cell with itself, which would drown out the others."""
    return table.mask(table.index.to_numpy()[:, None] == table.columns.to_numpy())


def grid(
    table: pd.DataFrame,
    quantity: str,
    most_labels: int,
    ax: Axes | None,
    *,
    power: float = 1.0,
    diverging: bool = False,
    top: float = 0.0,
) -> Axes:
    """Colours for any size, names for up to `most_labels` a side, and numbers for a small table."""
    values = np.ma.masked_invalid(table.to_numpy(float))
    n_rows, n_columns = values.shape
    rows, columns = (
        [label(name) for name in names] if len(names) <= most_labels else [] for names in table.axes
    )
    numbered = n_rows <= _MAX_NUMBERED[0] and n_columns <= _MAX_NUMBERED[1]
    cell = _NUMBERED_CELL if numbered else np.array([13.0, 13.0])
    width = cell[0] * n_columns if columns else _UNLABELLED_SIDE
    height = cell[1] * n_rows if rows else _UNLABELLED_SIDE
    column_width = text_width(columns, _LABEL_SIZE)
    upright = column_width > cell[0] - 4
    axes = canvas.chart_axes(
        ax,
        max(width, 120) + text_width(rows, _LABEL_SIZE) + 100,
        max(height, 120) + (column_width if upright else 10) + 35,
    )

    highest = max(float(values.filled(0).max()), top)
    norm: Normalize
    if diverging:
        reach = float(np.abs(values.filled(0)).max()) or 1.0
        norm = Normalize(-reach, reach)
    else:
        norm = PowerNorm(power, 0, highest if highest > 0 else 1.0)
    colours = colormaps["RdBu" if diverging else "Blues"].with_extremes(bad=canvas.MIST)
    image = axes.imshow(values, cmap=colours, norm=norm, aspect="auto", interpolation_stage="data")
    axes.set_yticks(range(len(rows)), rows, size=_LABEL_SIZE, parse_math=False)
    axes.set_xticks(
        range(len(columns)),
        columns,
        size=_LABEL_SIZE,
        parse_math=False,
        rotation=90 if upright else 0,
    )
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if not rows:
        axes.set_ylabel(f"{n_rows:,} rows")
    if not columns:
        axes.set_xlabel(f"{n_columns:,} columns")
    if numbered:
        decimals = 0 if max(abs(norm.vmin or 0), norm.vmax or 0) >= 100 else 2
        for row, column in np.argwhere(~np.ma.getmaskarray(values)):
            value = values[row, column]
            is_dark = np.mean(colours(norm(value))[:3]) < 0.55
            axes.text(
                column,
                row,
                f"{value:z.{decimals}f}".replace("-", "−"),
                ha="center",
                va="center",
                size=8,
                color="white" if is_dark else canvas.INK,
            )
    scale = axes.figure.colorbar(
        image, label=quantity, shrink=min(1, 220 / height), aspect=min(height, 220) / 10
    )
    scale.outline.set_visible(False)
    return axes
