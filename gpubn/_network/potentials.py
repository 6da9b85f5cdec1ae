"""The tables of a network, multiplied into potentials on the cliques of its moral graph."""

import math

import networkx as nx
import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._memory import require_memory
from gpubn._names import Name
from gpubn._network.inference.triangulation import neighbours
from gpubn._network.labels import state_index
from gpubn._network.model import Model


def potentials(model: Model) -> "dict[tuple[Name, ...], pd.Series[float]]":
    labelled = {}
    for clique, values in _clique_potentials(model).items():
        members = [model.variables[at] for at in clique]
        names = tuple(variable.name for variable in members)
        labelled[names] = pd.Series(values, state_index(members), name="potential")
    return labelled


def _clique_potentials(model: Model) -> dict[tuple[int, ...], Floats]:
    """Each maximal clique, flattened. A table goes to the first clique that holds its family."""
    moral = nx.from_dict_of_lists({x: list(near) for x, near in neighbours(model.families).items()})
    cliques = sorted(tuple(sorted(clique)) for clique in nx.find_cliques(moral))
    sizes = {clique: math.prod(model.arities[at] for at in clique) for clique in cliques}
    crowded = model.variables[max(sizes, key=sizes.__getitem__)[0]].name
    work = f"The potential around {crowded!r}"
    require_memory(64 * min(sum(sizes.values()), 10**200), work, "Learn with fewer parents.")
    products, unplaced = {}, set(range(len(model.variables)))
    for clique in cliques:
        children = [at for at in clique if at in unplaced and set(model.parents[at]) <= set(clique)]
        unplaced.difference_update(children)
        axes = [at for at in clique if model.arities[at] > 1]
        product = np.ones([model.arities[at] for at in axes])
        for child in children:
            scope = [at for at in model.families[child] if model.arities[at] > 1]
            table = model.table(child).squeeze().transpose(np.argsort(scope))
            product *= table.reshape([model.arities[at] if at in scope else 1 for at in axes])
        products[clique] = product.ravel()
    return products
