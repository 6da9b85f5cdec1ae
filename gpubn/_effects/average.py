"""The findings of several strategies as one, each with the share of the graphs that call for it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from gpubn._effects.findings import UNKNOWN, Findings
from gpubn._effects.intervals import Contrast, Pair, Sensitivity, mixed
from gpubn._effects.sampled import NOTABLE

# With so many reversed graphs, the direction is in dispute however vague the estimate is.
_OFTEN_REVERSED = 0.25


class Average(Findings):
    """What cannot be averaged, such as the balance, is that of the likeliest estimate."""

    def __init__(self, shares: Mapping[Findings, float]) -> None:
        self.shares, self.share = shares, sum(shares.values())
        self.share_reversed = sum(w for x, w in shares.items() if x.strategy.is_reversed)
        # Where no set has an estimate, a few of them do not outweigh the reversed graphs.
        are_few = self.share - self.share_reversed <= NOTABLE
        likeliest = max(
            shares, key=lambda x: (x.is_estimated, x.strategy.is_reversed == are_few, shares[x])
        )
        self.likeliest, self.strategy = likeliest, likeliest.strategy
        self._study, self._means, self.found = likeliest._study, likeliest._means, likeliest.found
        self._has_interval = likeliest._has_interval
        if not self._weights(0):
            self._means, self.found = None, self.found._replace(means=None)

    def _weights(self, subgroup: int) -> dict[Findings, float]:
        """The sets with an estimate stand in for those without overlap, if they outweigh them."""
        known = {x: share for x, share in self.shares.items() if x.knows(subgroup)}
        lacking = self.share - sum(known.values())
        estimated = sum(share for x, share in known.items() if x.is_estimated)
        if lacking > max(estimated, NOTABLE):
            return {}
        weights = {
            x: share * (1 + lacking / estimated if x.is_estimated else 1)
            for x, share in known.items()
        }
        return {x: weight / sum(weights.values()) for x, weight in weights.items()}

    def knows(self, subgroup: int) -> bool:
        return self._means is not None and bool(self._weights(subgroup))

    def pair(self, state: int = -1, subgroup: int = 0) -> Pair:
        means = sum(w * x.pair(state, subgroup).means for x, w in self._weights(subgroup).items())
        return self.likeliest.pair(state, subgroup)._replace(means=np.asarray(means))

    def with_interval(self, state: int = -1, subgroup: int = 0) -> Contrast:
        if not self.knows(subgroup):
            return UNKNOWN
        weights = self._weights(subgroup)
        parts = np.array([x.with_interval(state, subgroup) for x in weights])
        is_ratio = self._study.estimand.contrast != "difference"
        found = mixed(parts, np.array([*weights.values()]), is_ratio=is_ratio)
        # Where next to all the graphs are reversed, the rows were not asked how sure that is.
        if 0 < sum(w for x, w in weights.items() if x.is_estimated) <= NOTABLE:
            return found._replace(low=math.nan, high=math.nan)
        return found

    def sensitivity(self) -> Sensitivity:
        return self.likeliest.sensitivity() if self.is_estimated else Sensitivity()

    def interaction(self) -> float | None:
        """The mean p-value of the graphs that allow an effect."""
        chances = [
            (p, w) for x, w in self._weights(0).items() if (p := x.interaction()) is not None
        ]
        return sum(p * w for p, w in chances) / sum(w for _, w in chances) if chances else None

    def curve(self) -> pd.DataFrame | None:
        if (table := super().curve()) is None:
            return None
        weights, columns = self._weights(0), ["mean", "low", "high"]
        # A reversed graph's curve is flat at the rows' mean, as sure as the surest of these points.
        margin = (table["high"] - table["low"]).min() / 2
        around = np.array([0, -margin, margin])
        curves = np.zeros((len(table), len(weights), 4))
        for at, x in enumerate(weights):
            own = x.curve()
            curves[:, at, :3] = x.pair().means[0] + around if own is None else own[columns]
        shares = np.array([*weights.values()])
        table[columns] = [mixed(parts, shares, is_ratio=False)[:3] for parts in curves]
        return table

    @cached_property
    def camps(self) -> list[Average]:
        """The strategies by what they find, or none if they agree. The largest camp comes first.

        The likeliest that is left takes in all that do not differ from it.
        """
        if not self.is_estimated:
            return []
        left, camps = [x for x in self.shares if x.is_estimated], []
        while left:
            camps.append([x for x in left if x is left[0] or not _differ(x, left[0])])
            left = [x for x in left if x not in camps[-1]]
        camps += [[x] for x in self.shares if x.strategy.is_reversed]
        found = [Average({x: self.shares[x] for x in own}) for own in camps]
        first, *others = found = sorted(found, key=lambda x: -x.share)
        dissent = sum(x.share for x in others if _differ(x.likeliest, first.likeliest))
        return found if dissent >= NOTABLE or self.share_reversed >= _OFTEN_REVERSED else []


def _differ(one: Findings, other: Findings) -> bool:
    """Whether, for some state, each estimate lies outside the other's interval."""
    pairs = (
        (one.with_interval(at), other.with_interval(at)) for at in range(len(one._study.states))
    )
    return any(
        (a.estimate < b.low and a.high < b.estimate) or (b.estimate < a.low and b.high < a.estimate)
        for a, b in pairs
    )
