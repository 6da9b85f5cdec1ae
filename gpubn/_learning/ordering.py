"""`estimate_order`: an order of the columns, parents first."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpubn._errors import check_choice, check_whole
from gpubn._names import Name
from gpubn._scoring.counter import Counter
from gpubn._scoring.definitions import as_score
from gpubn._scoring.measures import without_gaps
from gpubn._scoring.scorer import Scorer
from gpubn._table import Data, encode
from gpubn.scores import Score
from gpubn.search._estimators import ESTIMATORS, estimate
from gpubn.search._rules import Rules
from gpubn.search._run import Run

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Ordering:
    """An estimated order.

    Attributes:
        order: The columns, parents first.
        weights: For each column, what OE1 or OE2 sorts by, or else its place in the order. A
            reversed estimator has the weights of the one that it reverses.
    """

    order: list[Name]
    weights: pd.Series[float]


def estimate_order(
    data: Data,
    method: str = "oe1",
    *,
    score: str | Score = "k2",
    backend: str = "auto",
    seed: int = 0,
) -> Ordering:
    """Estimate an order in which parents come before their children (Pačekajus 2009).

    Args:
        data: As for `learn`.
        method: `"oe1"` counts the columns that each one helps as an only parent, less those that
            it harms; `"oe2"` sums its mutual information; both put the lowest first. `"oe3"` reads
            the tree of most mutual information from its best-connected column. `"oe1r"`, `"oe2r"`
            and `"oe3r"` are their reverses. `"auto"` improves on OE1 and OE3 by a short annealing.
            `"random"` shuffles.
        score: What `"oe1"` and `"auto"` judge parents by.
        backend: As for `learn`.
        seed: For `"auto"` and `"random"`.

    >>> import gpubn
    >>> estimate_order(gpubn.example().sample(5000)).order[0]
    'asia'
    """
    import pandas as pd

    method, score = check_choice("method", method, ESTIMATORS), as_score(score)
    encoded = without_gaps(encode(data))
    scorer = Scorer(Counter(encoded, backend), score)
    run = Run(scorer, Rules(encoded.index, None, None), seed=check_whole("seed", seed))
    order, weights = estimate(run, method, score)
    shown = pd.Series(weights[encoded.shown], index=list(encoded.columns), name="weight")
    return Ordering([encoded.names[x] for x in order], shown)
