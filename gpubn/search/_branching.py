"""The heaviest directed forest (Chu and Liu 1965; Edmonds 1967), in O(n²)."""

import numpy as np

from gpubn._arrays import Floats


def heaviest_branching(weights: Floats) -> list[int]:
    """Each variable's parent, or -1, with the largest total of `weights[child, parent]`.

    The diagonal is the weight of having no parent, and -inf rules a choice out.
    """
    n = len(weights)
    # A group is a variable or a contracted cycle. It keeps, for each parent (n for none), the
    # best weight of an edge in and the member that takes that edge.
    into = {x: np.append(weights[x], weights[x, x]) for x in range(n)}
    takers = {x: np.full(n + 1, x, dtype=np.int32) for x in range(n)}
    group = np.append(np.arange(n), -1)
    chosen: dict[int, tuple[int, int]] = {}
    contracted_into: dict[int, int] = {}
    rooted = {-1}
    for x in range(n):
        path, current = [], int(group[x])
        while current not in rooted:
            row = np.where(group == current, -np.inf, into[current])
            parent = int(row.argmax())
            chosen[current] = int(takers[current][parent]), parent
            into[current] = row - row[parent]
            path.append(current)
            if (current := int(group[parent])) in path:
                cycle, path = path[path.index(current) :], path[: path.index(current)]
                current = len(group) + len(contracted_into)
                rows = np.array([into.pop(member) for member in cycle])
                best = rows.argmax(axis=0), np.arange(n + 1)
                into[current] = rows[best]
                takers[current] = np.array([takers.pop(member) for member in cycle])[best]
                for member in cycle:
                    group[group == member] = current
                    contracted_into[member] = current
        rooted.update(path)

    # An edge into a cycle replaces the one that its taker had inside it.
    parents, replaced = [-1] * n, set()
    for current in sorted(set(chosen), reverse=True):
        if current not in replaced:
            child, parent = chosen[current]
            parents[child] = parent if parent < n else -1
            while child != current:
                replaced.add(child)
                child = contracted_into[child]
    return parents
