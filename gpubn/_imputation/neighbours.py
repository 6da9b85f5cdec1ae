"""The rows that are most like a given one, in what bears on one variable.

They see what no sum of curves does, such as interactions and the other visits of one subject.
"""

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._regression.batches import batches

_N_NEIGHBOURS, _MAX_VARIABLES = 20, 16
# Every variable has at least this share of an average say, for interactions show in no correlation.
_LEAST_SAY = 0.4
# Two different labels count as so many standard deviations apart.
_MISMATCH = np.float32(2)


def neighbours_means(
    answers: Floats,
    donors: Floats,
    seekers: Floats,
    relevance: Floats,
    is_label: Flags,
    selves: Integers | None = None,
) -> Floats:
    """For each seeker, a weighted mean of `answers[donor, ...]`, by the values that it has.

    Args:
        donors, seekers: [variable, row], as standard scores or codes.
        relevance: Each variable's. One that has NaN is left out.
        selves: The donor that each seeker is, which is no neighbour of it.
    """
    usable = np.flatnonzero(~np.isnan(relevance))
    used = usable[np.argsort(-relevance[usable], kind="stable")[:_MAX_VARIABLES]]
    says = np.sqrt(relevance + _LEAST_SAY).astype(np.float32)
    of_donors, of_seekers = (x[used].astype(np.float32) for x in (donors, seekers))
    count, found = min(_N_NEIGHBOURS, len(answers) - 1), []
    weights = 1 / np.arange(2, count + 2)
    for part in batches(seekers.shape[1], 4 * len(answers)):
        distances, apart = np.zeros((2, seekers[:, part].shape[1], len(answers)), np.float32)
        for at, own, theirs in zip(used, of_seekers[:, part, None], of_donors, strict=True):
            if is_label[at]:
                np.multiply(own != theirs, _MISMATCH * says[at], out=apart)
            else:
                np.abs(np.subtract(own * says[at], theirs * says[at], out=apart), out=apart)
            apart[np.isnan(own[:, 0])] = 0
            distances += apart
        if selves is not None:
            distances[np.arange(len(distances)), selves[part]] = np.inf
        near = np.argpartition(distances, count, axis=1)[:, :count]
        near = np.take_along_axis(near, np.take_along_axis(distances, near, 1).argsort(axis=1), 1)
        found.append(np.tensordot(weights / weights.sum(), answers[near.T], 1))
    return np.concatenate(found)
