"""Which form each family takes, and the model that complete rows give a graph."""

import numpy as np

from gpubn._families import Dag, Form, padded
from gpubn._network.fitting import Estimator
from gpubn._network.model import Model
from gpubn._notes import announce
from gpubn._scoring.definitions import (
    DEFAULT_FOR_REGRESSIONS,
    check_conditional,
    has_regressions,
)
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.regressed.flexible import FlexibleScore
from gpubn._scoring.regressed.likelihood import LIKELIHOOD_SCORES
from gpubn.scores import Score


def estimated(
    table: PackedTable, dag: Dag, prior: Score, local: str, score: Score | None = None
) -> Model:
    """The model to hand out, with unbiased variances. It warns of any doubts."""
    estimator = Estimator(table, prior)
    model = estimator.model(dag, family_forms(table, dag, local, score))
    announce(estimator.notes)
    return model


def family_forms(
    table: PackedTable, dag: Dag, local: str, score: Score | None = None
) -> list[Form]:
    """The form of each family. Under `"auto"`, it is the one that scores highest."""
    dataset = table.dataset
    if local == "conditional":
        for child, parents in enumerate(dag):
            check_conditional(dataset, child, parents)
    if local != "auto" or not has_regressions(dataset, local):
        return [Form(local == "additive")] * len(dag)
    score = score if isinstance(score, LIKELIHOOD_SCORES) else DEFAULT_FOR_REGRESSIONS
    return FlexibleScore(table.as_scored_by(score), score).forms(
        np.arange(len(dag), dtype=np.int32), padded([sorted(x) for x in dag])
    )
