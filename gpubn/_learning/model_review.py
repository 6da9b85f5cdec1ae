"""The doubt about a table that was fitted by the rules, but that rests on no rows."""

import numpy as np

from gpubn._arrays import Flags, Floats
from gpubn._errors import warn
from gpubn._names import listing
from gpubn._network.conditionals.table import cell_numbers
from gpubn._network.inference.sampling import forward_sample
from gpubn._network.model import Model
from gpubn._notes import Level, Note
from gpubn._table import Dataset

_DRAWS = 1000
# Rows are drawn only if unrelated parents would put this share on combinations that no row has.
_SUSPECT_SHARE = 0.4


def review_model(model: Model, dataset: Dataset) -> None:
    """Warn if most of the network's rows meet a combination of parents that the data lacks."""
    # EM leaves a trace of a row in every combination that a row could have.
    trace = 0.01 * dataset.weight_range[0]
    unseen = {
        child: is_unseen
        for child, rows in enumerate(model.support or ())
        if model.parents[child] and (is_unseen := rows < trace).any()
        # With interventions, a table's rows do not show how often its parents' states occur.
        if dataset.empty.intervened is not None
        or _share_if_unrelated(rows, is_unseen) > _SUSPECT_SHARE
    }
    if not unseen:
        return
    codes, shares = forward_sample(model, _DRAWS, np.random.default_rng(0)), {}
    for child, is_unseen in unseen.items():
        cells = cell_numbers([codes[at] for at in model.parents[child]], is_unseen.shape, _DRAWS)
        if (share := is_unseen.take(cells).mean()) > 0.5:
            shares[model.variables[child].name] = share
    if not shares:
        return
    text = (
        f"Most of the probability of {listing(shares)} rests on no rows: "
        f"{'about' if len(shares) == 1 else 'up to'} {max(shares.values()):.0%} of it falls on "
        "combinations of parents that the data lacks, where the table is only a guess. Use "
        "fewer parents or fewer states; Network.cpt with counts=True shows the rows."
    )
    warn(Note(text, "unseen_combinations", Level.DOUBT, shares))


def _share_if_unrelated(rows: Floats, is_unseen: Flags) -> float:
    """The weight of the unseen combinations under the product of the parents' frequencies."""
    share, total = is_unseen, rows.sum()
    if not total:
        return 1.0
    while rows.ndim:
        share = share @ (rows.reshape(-1, rows.shape[-1]).sum(axis=0) / total)
        rows = rows.sum(axis=-1)
    return float(share)
