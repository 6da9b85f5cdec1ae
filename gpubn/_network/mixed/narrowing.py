"""Removing a parent: the family is fitted again, in its old form, to rows from the network."""

import numpy as np

from gpubn._arrays import Floats
from gpubn._network.conditionals import FORMS, Conditional
from gpubn._network.conditionals.base import FamilyData, FitOptions
from gpubn._network.evidence import Evidence
from gpubn._network.mixed.normal import even_points
from gpubn._network.mixed.values import draw_forward
from gpubn._network.mixed.weighting import Question, shares
from gpubn._network.model import Model
from gpubn._regression.design import Design
from gpubn._regression.logistic import RIDGE
from gpubn._scoring.regressed.samples import Sample
from gpubn.scores import LogLikelihood

_N_ROWS = 100_000


def typical_rows(model: Model, child: int) -> tuple[Floats, Floats]:
    """Rows that are complete in a family, and weights that sum to 1.

    In a mixture of normals, each combination of states has its exact probability, means and
    covariances. That is all that a table or a linear regression depends on. Other rows are drawn.
    """
    rng, family = np.random.default_rng(0), model.families[child]
    question = Question(model, Evidence(), family, rng)
    if question.is_mixture_of_normals:
        normals, logs = question.normals()
        count = normals.size + 1
        values, _ = normals.at_points(even_points(normals.size, count))
        return values, shares(logs, question.evidence).repeat(count) / count
    values = question.row.repeat(_N_ROWS, axis=1)
    draw_forward(model, question.hidden, values, rng)
    return values, np.full(_N_ROWS, 1 / _N_ROWS)


def narrowed(model: Model, child: int, parents: tuple[int, ...]) -> Conditional:
    """The child's regression on only these of its parents, in its old form."""
    form, (values, weights) = model.conditionals[child].form, typical_rows(model, child)
    values = values[[*parents, child]]
    arities = np.array(model.arities, np.int32)[[*parents, child]]
    codes = (values * (arities > 0)[:, None]).astype(np.uint8)
    # So many rows that the ridge of a logistic regression counts for nothing.
    sample = Sample(Design(codes, arities, values[arities == 0]), weights * _N_ROWS)
    data = FamilyData(
        model.variables[child].name,
        tuple(arities.tolist()),
        tuple(range(len(arities))),
        lambda: np.zeros(0),
        lambda: sample,
    )
    return FORMS[form].fit(form, data, FitOptions(LogLikelihood(), "population", RIDGE))
