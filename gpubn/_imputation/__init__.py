"""`impute`: the user's own table, with its missing values filled from a network.

- `source`: the table as the values of a network's variables.
- `chain`: learning networks from that table, where none is given.
- `indicators`: the score by which it finds their graphs.
- `scales`: which numbers it takes logarithms of.
- `neighbours`: blending their best guesses with the values of similar rows.
- `posterior`: what a given network says of the missing values.
- `cells`: writing those answers as each column writes its own.
"""

from __future__ import annotations

from typing import Any, overload

import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._backends import check_backend
from gpubn._errors import GpubnError, check_choice, check_whole
from gpubn._imputation import posterior
from gpubn._imputation.cells import Filler
from gpubn._imputation.chain import Chain
from gpubn._imputation.neighbours import blended_guesses
from gpubn._imputation.source import Source, for_network, to_learn_from
from gpubn._memory import require_memory
from gpubn._network import Network
from gpubn._network.model import Model
from gpubn._table import Data
from gpubn._threads import usable_threads


@overload
def impute(
    data: Data, network: Network | None = None, *, draws: None = None, **options: Any
) -> pd.DataFrame: ...
@overload
def impute(
    data: Data, network: Network | None = None, *, draws: int, **options: Any
) -> list[pd.DataFrame]: ...
def impute(
    data: Data,
    network: Network | None = None,
    *,
    draws: int | None = None,
    seed: int = 0,
    unknown: str = "error",
    backend: str = "auto",
    threads: int | None = None,
    **preparation: Any,
) -> pd.DataFrame | list[pd.DataFrame]:
    """A copy of the table in which each missing value is filled, given the rest of its row.

    A label gets its most probable value, and a number its mean. The columns, their types and
    units, the index and every observed cell stay as they were.

    Args:
        network: The network to fill from. Without one, several networks of linear and logistic
            regressions are learned from the table itself, and their answers are averaged. Where
            it helps, a best guess also leans on the most similar rows.
        draws: For multiple imputation: a list of so many tables, in each of which the missing
            values of a row are drawn together from their posterior. Without a `network`, each
            table has its own, so that the doubt about the network is in the draws too.
        unknown: `"missing"` fills a cell whose label the network lacks, which is else an error.
        preparation: The keywords of `read_table` that say how cells are written, such as
            `na_values`. What `columns` or `drop` leave out is returned as it is. Without a
            `network`, `as_text`, `continuous`, `states` and `weights` apply too.

    Raises:
        GpubnError: A label is unknown, or a row with a missing value has probability zero.

    >>> import gpubn
    >>> rows = pd.DataFrame({"lung": ["yes", "no"], "tub": ["no", "no"], "xray": [None, None]})
    >>> impute(rows, gpubn.example())["xray"].tolist()
    ['yes', 'no']
    """
    draws = None if draws is None else check_whole("draws", draws, 1)
    rng, backend = np.random.default_rng(check_whole("seed", seed)), check_backend(backend)
    check_choice("unknown", unknown, ("error", "missing"))
    threads = usable_threads(threads)
    if not isinstance(network, Network | None):
        raise GpubnError(
            f"network must be a Network, not a {type(network).__name__}. gpubn.fit makes one of a "
            "graph, and gpubn.load reads one from a file."
        )
    if network is None:
        source, dataset = to_learn_from(data, preparation, unknown)
    else:
        source = for_network(data, network._model, preparation, unknown)
    n_bytes = 16 * (draws or 1) * source.frame.size
    require_memory(n_bytes, f"Filling {draws or 1:,} such tables", "Ask for fewer draws or rows.")

    filler = Filler(source, rng)
    if not source.gaps:
        return [filler.with_guesses({}) for _ in range(draws)] if draws else filler.with_guesses({})
    if network is None:
        chain = Chain(dataset, backend, threads, rng)
        if draws is not None:
            return [filler.with_draws(chain.drawn(source.values)) for _ in range(draws)]
        if dataset.weights is not None:  # Such a row may stand for many, and be its own neighbour.
            return filler.with_guesses(chain.posteriors(source.values))
        return filler.with_guesses(blended_guesses(chain, source.values, rng))
    model = posterior.without_missing_states(network._model)
    if draws is not None:
        return [filler.with_draws(_drawn(source, model, rng)) for _ in range(draws)]
    answers = {at: posterior.posteriors(model, source.values, at) for at in source.gaps}
    for at, own in answers.items():
        _check_possible(source, at, own[:, 0])
    return filler.with_guesses(answers)


def _drawn(source: Source, model: Model, rng: np.random.Generator) -> Floats:
    filled = posterior.drawn(model, source.values, rng)
    for at, rows in source.gaps.items():
        _check_possible(source, at, filled[at, rows])
    return filled


def _check_possible(source: Source, at: int, answers: Floats) -> None:
    if len(impossible := source.gaps[at][np.isnan(answers)]):
        raise GpubnError(
            f"The values in {source.sheet.row_name(impossible[0])} have probability zero in this "
            f"network, so its {source.variables[at].name!r} cannot be filled. Correct the row, or "
            "fit the network with a prior."
        )
