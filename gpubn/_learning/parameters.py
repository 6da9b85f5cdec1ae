"""Which form each family takes, and the model that complete rows give a graph."""

import math
from collections.abc import Sequence

import numpy as np

from gpubn._families import Dag, Form, padded
from gpubn._network.fitting import Estimator
from gpubn._network.model import Model
from gpubn._notes import announce
from gpubn._scoring.definitions import check_conditional, has_regressions, local_score
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.regressed.likelihood import LikelihoodScore
from gpubn.scores import BIC, LogLikelihood, Score


def estimated(table: PackedTable, dag: Dag, prior: Score, local: str) -> Model:
    """The model to hand out, with unbiased variances. It warns of any doubts."""
    estimator = Estimator(table, prior)
    model = estimator.model(dag, family_forms(table, dag, local))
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
    if local != "auto" or not dataset.continuous:
        return [Form(local == "additive")] * len(dag)
    is_continuous = dataset.arities == 0
    is_additive = np.array([is_continuous[[x, *own]].any() for x, own in enumerate(dag)])
    in_doubt = [x for x, own in enumerate(dag) if not is_continuous[list(own)].all()]
    sets = padded([sorted(dag[x]) for x in in_doubt])
    judge = LikelihoodScore(table, score or BIC(), local)
    conditional, additive = judge.by_form(np.array(in_doubt, dtype=np.int32), sets)
    is_additive[in_doubt] = (additive > conditional) | (conditional == -np.inf)
    return [Form(x) for x in is_additive.tolist()]


def log_likelihood(table: PackedTable, dag: Dag, forms: Sequence[Form], local: str) -> float:
    """The most that the families reach in these forms, on rows without missing values."""
    if not has_regressions(table.dataset, local):
        return local_score(table, LogLikelihood()).total(dag)
    likelihood = LikelihoodScore(table, LogLikelihood(), local)
    conditional, additive = likelihood.by_form(np.arange(len(dag), dtype=np.int32), padded(dag))
    return math.fsum(np.where([x.is_additive for x in forms], additive, conditional))
