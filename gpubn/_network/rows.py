"""Answers for every row of a table at once."""

import numpy as np

from gpubn._arrays import Codes, Floats
from gpubn._network.model import Model
from gpubn._network.sampling import cell_numbers


def family_log_probabilities(model: Model, codes: Codes) -> Floats:
    """ln P(cell | its parents' cells) for rows without gaps, with the shape (variables, rows)."""
    terms = np.empty(codes.shape)
    for child, table in enumerate(model.log_tables):
        terms[child] = table.take(cell_numbers(codes, model.families[child], table.shape))
    return terms
