"""The keywords of `learn_dynamic`, which `backtest` and `bootstrap` share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from gpubn._backends import check_backend
from gpubn._errors import GpubnError, check_whole
from gpubn._graphs.constraints import Constraints
from gpubn._learning.dynamic.panel import Panel, named_in
from gpubn._names import Edge, Name
from gpubn._scoring.definitions import AUTO, as_score
from gpubn._table import Data, Dataset, checked_step, load
from gpubn._threads import usable_threads
from gpubn.scores import Score
from gpubn.search._method import Method, as_method

_TRENDS = {"auto": None, "linear": True, True: True, "none": False, False: False, None: False}


@dataclass(frozen=True, kw_only=True)
class Request:
    """Checked, so that a mistake shows before a large file is read."""

    time: Name
    unit: Name | None = None
    step: float | str | None = None
    # For these three, None leaves the choice to the rows.
    lags: int | None = 1
    trend: bool | None = None
    season: tuple[float, ...] | None = None
    method: Method
    score: Score = AUTO
    local: str = "auto"
    max_parents: int | None = None
    constraints: Constraints | None = None
    edge_priors: Mapping[Edge, float] | None = None
    backend: str = "auto"
    seed: int = 0
    time_limit: float | None = None
    threads: int = 1

    @classmethod
    def of(
        cls,
        *,
        lags: Any = 1,
        trend: Any = "auto",
        season: Any = "auto",
        method: str | Method = "auto",
        threads: int | None = None,
        **others: Any,
    ) -> Self:
        given = cls(method=as_method(method), threads=usable_threads(threads), **others)
        if isinstance(lags, str) and lags != "auto":
            raise GpubnError(f'lags must be a whole number or "auto", not {lags!r}.')
        if not isinstance(trend, str | bool | None) or trend not in _TRENDS:
            raise GpubnError(f'trend must be "auto", "linear" or "none", not {trend!r}.')
        return replace(
            given,
            step=checked_step(given.time, given.step),
            lags=None if isinstance(lags, str) else check_whole("lags", lags, 1),
            trend=_TRENDS[trend],
            season=_checked_season(season),
            score=as_score(given.score),
            backend=check_backend(given.backend),
        )

    def load(
        self,
        data: Data,
        preparation: Mapping[str, Any],
        *,
        cluster: Name | None = None,
        fill: bool = True,
    ) -> Dataset:
        keys = {"time": self.time, "unit": self.unit, "cluster": cluster}
        return load(data, preparation, seed=self.seed, keys=keys, fill=fill)

    def panel(self, dataset: Dataset) -> Panel:
        named = named_in(dataset, self.constraints, self.edge_priors)
        return Panel.of(dataset, self.time, self.unit, self.lags or 1, self.step, named)


def _checked_season(season: Any) -> tuple[float, ...] | None:
    if isinstance(season, str | bool | None) and season in ("auto", True, "none", False, None):
        return None if season in ("auto", True) else ()
    periods = list(season) if isinstance(season, list | tuple | range | np.ndarray) else [season]
    if not all(isinstance(x, Real) and 2 <= float(x) < np.inf for x in periods):
        raise GpubnError(
            'season must be "auto", "none", the length of a season in steps (at least 2), or a '
            f"list of such lengths, not {season!r}."
        )
    return tuple(sorted(set(map(float, periods))))
