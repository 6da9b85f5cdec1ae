"""Small random networks, and their answers from the whole joint table."""

import itertools

import numpy as np
import pandas as pd

import gpubn


def two_step(states=("n", "y"), first=(0.7, 0.3)):
    tables = {"A": first, "B": [[0.9, 0.1], [0.2, 0.8]]}
    return gpubn.Network({"A": states, "B": states}, tables, {"B": ["A"]})


def random_network(seed, n=7, zeros=0.15, arities=(1, 2, 2, 3, 3, 4)):
    """Its variables are not listed parents first; some are constant, and some cells are zero."""
    rng = np.random.default_rng(seed)
    names = [f"v{at}" for at in rng.permutation(n)]
    states = {name: [f"s{k}" for k in range(rng.choice(arities))] for name in names}
    parents, tables = {}, {}
    for at, name in enumerate(names):
        parents[name] = [names[p] for p in rng.permutation(at)[: rng.integers(4)]]
        cells = rng.random([len(states[member]) for member in (*parents[name], name)]) + 0.05
        cells[(rng.random(cells.shape) < zeros) & (cells < cells.max(axis=-1, keepdims=True))] = 0
        tables[name] = cells / cells.sum(axis=-1, keepdims=True)
    return gpubn.Network(dict(sorted(states.items())), tables, parents)


def small_network(seed, n=7):
    """One in three has so many states that its junction tree is not merged into one clique."""
    return random_network(seed, n) if seed % 3 else random_network(seed, 4, arities=(6, 7))


def joint(network):
    """Every possible row, and its probability."""
    rows = pd.DataFrame(itertools.product(*network.states.values()), columns=list(network.states))
    chances = np.ones(len(rows))
    for name in network.states:
        table = network.cpt(name)
        parents = [parent for parent in table.index.names if parent is not None]
        cells = table.stack().to_dict()
        keys = zip(
            *([rows[parent] for parent in parents] or [[0] * len(rows)]), rows[name], strict=True
        )
        chances *= [cells[key] for key in keys]
    return rows, chances


def given(rows, chances, evidence):
    """The joint, with zero for each row that disagrees with the evidence. None agrees with all."""
    for name, state in evidence.items():
        if isinstance(state, dict):
            chances = chances * np.array([state.get(x, 0.0) for x in rows[name]])
        elif isinstance(state, list | set):
            chances = chances * rows[name].isin(state).to_numpy()
        elif not pd.isna(state):
            chances = chances * (rows[name] == state).to_numpy()
    return chances


def posterior(rows, chances, targets, evidence):
    weights = pd.Series(given(rows, chances, evidence))
    return weights.groupby([rows[name] for name in targets]).sum() / weights.sum()


def mixed_evidence(network, seed, n=3):
    """A state, a set of states or likelihoods, on `n` variables. One sampled row fits all."""
    rng, row, evidence = np.random.default_rng(seed), network.sample(1, seed=seed).iloc[0], {}
    for name in rng.permutation(row.index)[:n]:
        chosen = [x for x in network.states[name] if x == row[name] or rng.random() < 0.6]
        forms = row[name], set(chosen), {state: 0.1 + 5 * rng.random() for state in chosen}
        evidence[name] = forms[rng.integers(3)]
    return evidence


def with_missing(frame, share, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def grid(side, arity, seed=None):
    """A dense network of small tables, which are uniform unless there is a seed."""
    cells = list(itertools.product(range(side), repeat=2))
    parents = {
        f"{x}_{y}": [f"{a}_{b}" for a, b in ((x - 1, y), (x, y - 1)) if min(a, b) >= 0]
        for x, y in cells
    }
    tables = {name: np.full([arity] * (len(p) + 1), 1 / arity) for name, p in parents.items()}
    if seed is not None:
        draw = np.random.default_rng(seed).dirichlet
        tables = {name: draw([1] * arity, table.shape[:-1]) for name, table in tables.items()}
    return gpubn.Network({name: list(range(arity)) for name in parents}, tables, parents)


def star(n_leaves):
    """A cause with many effects, whose joint probability underflows a float."""
    leaves = [f"x{at}" for at in range(n_leaves)]
    tables = {"cause": [0.25, 0.75]} | {leaf: [[0.99, 0.01], [0.99, 0.01]] for leaf in leaves}
    tables["x0"] = [[0.4, 0.6], [0.8, 0.2]]
    states = {name: [0, 1] for name in tables}
    return gpubn.Network(states, tables, {leaf: ["cause"] for leaf in leaves})
