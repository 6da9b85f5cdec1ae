"""The move for Gaussian networks: slide a variable along the order, and draw its place by score.

As in BOSS (Andrews et al. 2023) and FLOP (Wienöbst, Henckel and Weichwald 2026), a variable takes
its parents from its predecessors by growing and shrinking. As x slides past z, each gains or loses
only the other as a possible parent. So a family changes only if the other variable is its parent
or would help as one.

A family's score and its helpful changes do not depend on the order, so they are worked out once and
found again in a hash table. Most steps are one look-up there, and do no arithmetic at all.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._jit import kernel, signed, unsigned
from gpubn.search._anneal.cholesky import (
    CHILD,
    SIZE,
    CholeskyFit,
    add_parent,
    remove_parent,
    restart,
)

NONE = -1
# The threshold of an edge that is ruled out.
NEVER = 1e-30
# A change must shrink the residual variance by this share more than it costs, or may be rounding.
_MARGIN = 1e-9
# Beside its work on the factor, a change of parents makes about so many passes over the variables.
_PASSES = 8

FAMILY = np.dtype(
    [
        ("key", np.int64),
        ("score", np.float64),
        ("child", np.int32),
        # `members[start:middle]` are its parents; `members[middle:end]` would each help as one.
        ("start", np.int32),
        ("middle", np.int32),
        ("end", np.int32),
        # The parent that is worth least, and whether it is worth less than it costs.
        ("weakest", np.int32),
        ("should_shrink", np.bool_),
    ],
    align=True,
)


class Objective(NamedTuple):
    """A family scores −(N/2) ln(residual variance / the product of its parents' thresholds)."""

    # [matrix, x, y], their diagonals, and for each child its matrix and its N/2.
    covariances: Floats
    variances: Floats
    matrix_of: Positions
    half_rows: Floats
    # [child, parent]: an edge pays if it leaves less than this share of the residual variance.
    thresholds: Floats
    is_required: Flags
    max_parents: Positions
    floor: float


class FamilyTable(NamedTuple):
    """The families met so far, each with its score and the changes that would raise it."""

    families: NDArray[np.void]
    members: Positions
    # For each helpful variable among `members`, how much it helps; lower is better.
    merits: NDArray[np.float32]
    # An open hash table of places in `families`.
    slots: Positions
    # A family's key is the XOR of `keys[0, child]` and of `keys[1, parent]` for each parent.
    keys: Integers
    # The families and members in use, the work done, the work at which to pause, and the variable
    # that is being moved.
    used: Integers
    # That variable's family changes at most steps, so it has a regression to itself.
    mover_fit: CholeskyFit
    other_fit: CholeskyFit
    # Working space, with an entry for each variable.
    is_wanted: Flags
    ratios: Floats


FAMILIES, MEMBERS, WORK, PAUSE_AT, MOVER = range(5)


class SlidingChain(NamedTuple):
    """An order, and for each variable a family that no predecessor's coming or going improves."""

    order: Positions
    places: Positions
    families: Positions
    # [x, z]: whether x is a parent of z, or would help as one.
    matters: Flags
    # For each place that the sliding variable may take: what the score gains, the variable's
    # family there, and the family of the variable that it passed last.
    gains: Floats
    own: Positions
    passed: Positions
    # Holds the sliding variable's family at each variable that matters to that family.
    marks: Positions


@kernel
def start(
    objective: Objective,
    table: FamilyTable,
    chain: SlidingChain,
    parents: Positions,
    sizes: Integers,
    first: int,
    regrow: bool,
) -> int:
    """Give each variable from `first` on the family that grows from these parents.

    Returns the variable at which it paused, or their number.
    """
    places = chain.places
    for x in range(first, len(chain.order)):
        best, own = NONE, parents[x, : sizes[x]]
        for _ in range(2 if regrow else 1):
            if best != NONE:
                own = table.other_fit.parents[: _regrown(objective, table, best, places)]
            family = _family_of(objective, table, _key_of(table, x, own), x, own, NONE)
            if family != NONE:
                family = _settled(objective, table, family, NONE, places, signed(places[x]))
            if _must_pause(table):
                return x
            to_beat = table.families[best]["score"] + _MARGIN * objective.half_rows[x]
            if best == NONE or table.families[family]["score"] > to_beat:
                best = family
        chain.families[x] = best
        _note(table, chain, best, True)
    return len(chain.order)


@kernel
def sweep(
    objective: Objective,
    table: FamilyTable,
    chain: SlidingChain,
    variables: Positions,
    uniforms: Floats,
    temperature: float,
    reach: float,
) -> int:
    """Put each of these variables in a place drawn by its score. Returns how many, at a pause.

    A slide ends where the score has fallen `reach` below the best that it has seen.
    """
    for number in range(len(variables)):
        x = signed(variables[number])
        table.used[MOVER] = x
        first = _slide(objective, table, chain, x, -1, reach)
        last = _slide(objective, table, chain, x, 1, reach)
        if _must_pause(table):
            return number
        _move(table, chain, x, _drawn(chain.gains, first, last, temperature, uniforms[number]))
    return len(variables)


def _slide(
    objective: Objective, table: FamilyTable, chain: SlidingChain, x: int, step: int, reach: float
) -> int:
    """Fill in the places on one side of x, and return the furthest."""
    places, n, here = chain.places, len(chain.order), chain.places[x]
    family = _settled(objective, table, signed(chain.families[x]), NONE, places, signed(here))
    chain.gains[here], chain.own[here], matters = 0.0, family, chain.matters[x]
    _mark(table, chain, family)
    places[x] = -1 if step < 0 else n
    place, gain, best = here, 0.0, 0.0
    while 0 <= place + step < n and gain > best - reach:
        z = signed(chain.order[place + step])
        passed = signed(chain.families[z])
        if matters[z] or chain.marks[z] == family:
            if objective.is_required[x, z] or objective.is_required[z, x]:
                break
            gain -= table.families[family]["score"] + table.families[passed]["score"]
            lost = z if step < 0 and _has_parent(table, family, z) else NONE
            family = _settled(objective, table, family, lost, places, place + step + (step > 0))
            lost = x if step > 0 and _has_parent(table, passed, x) else NONE
            passed = _settled(objective, table, passed, lost, places, place + step)
            gain += table.families[family]["score"] + table.families[passed]["score"]
            best = max(best, gain)
            _mark(table, chain, family)
        place += step
        chain.gains[place], chain.own[place], chain.passed[place] = gain, family, passed
    places[x] = here
    return int(place)


def _has_parent(table: FamilyTable, family: int, variable: int) -> bool:
    own = table.families[family]
    for at in range(own["start"], own["middle"]):  # noqa: SIM110
        if table.members[at] == variable:
            return True
    return False


def _mark(table: FamilyTable, chain: SlidingChain, family: int) -> None:
    own = table.families[family]
    for at in range(own["start"], own["end"]):
        chain.marks[table.members[at]] = family


def _drawn(gains: Floats, first: int, last: int, temperature: float, uniform: float) -> int:
    """A place, with a chance in proportion to exp(gain / temperature). It overwrites `gains`."""
    best = -math.inf
    for place in range(first, last + 1):
        best = max(best, gains[place])
    total, gain, weight = 0.0, math.nan, 0.0
    for place in range(first, last + 1):
        if gains[place] != gain:
            gain, weight = gains[place], math.exp((gains[place] - best) / temperature)
        total += weight
        gains[place] = total
    place = first
    while place < last and gains[place] <= uniform * total:
        place += 1
    return place


def _move(table: FamilyTable, chain: SlidingChain, x: int, target: int) -> None:
    here = chain.places[x]
    step = 1 if target > here else -1
    for place in range(here, target, step):
        z = chain.order[place + step]
        chain.order[place], chain.places[z] = z, place
        _adopt(table, chain, z, chain.passed[place + step])
    chain.order[target], chain.places[x] = x, target
    _adopt(table, chain, x, chain.own[target])


def _adopt(table: FamilyTable, chain: SlidingChain, x: int, family: int) -> None:
    if family != chain.families[x]:
        _note(table, chain, chain.families[x], False)
        _note(table, chain, family, True)
        chain.families[x] = family


def _note(table: FamilyTable, chain: SlidingChain, family: int, value: bool) -> None:
    own = table.families[family]
    for at in range(own["start"], own["end"]):
        chain.matters[table.members[at], own["child"]] = value


def is_full(table: FamilyTable) -> bool:
    return bool(
        table.used[FAMILIES] == len(table.families)
        or table.used[MEMBERS] + len(table.ratios) >= len(table.members)
    )


def _must_pause(table: FamilyTable) -> bool:
    """Then no further family is worked out, and whatever was under way must be done again."""
    return bool(is_full(table) or table.used[WORK] > table.used[PAUSE_AT])


def _family_of(
    objective: Objective, table: FamilyTable, key: int, child: int, parents: Positions, toggle: int
) -> int:
    """The family with this key: `parents`, with `toggle` added or removed unless it is NONE.

    A new one is worked out, except in a pause, when the answer is NONE.
    """
    mask = len(table.slots) - 1
    slot = key & mask
    while table.slots[slot] != NONE and table.families[table.slots[slot]]["key"] != key:
        slot = (slot + 1) & mask
    if table.slots[slot] != NONE or _must_pause(table):
        return signed(table.slots[slot])

    fit = table.mover_fit if child == table.used[MOVER] else table.other_fit
    _refit(objective, table, fit, child, parents, toggle)
    place, size = table.used[FAMILIES], fit.status[SIZE]
    family, table.slots[slot] = table.families[place], place
    family["child"], family["key"] = child, key
    family["start"], family["middle"] = table.used[MEMBERS], table.used[MEMBERS] + size
    for j in range(size):
        table.members[family["start"] + j] = fit.parents[j]
    _weigh_parents(objective, table, fit, place)
    _list_helpful(objective, table, fit, place)
    table.used[FAMILIES], table.used[MEMBERS] = place + 1, family["end"]
    return signed(place)


def _key_of(table: FamilyTable, child: int, parents: Positions) -> int:
    key = table.keys[0, child]
    for parent in parents:
        key ^= table.keys[1, parent]
    return signed(key)


def _refit(
    objective: Objective,
    table: FamilyTable,
    fit: CholeskyFit,
    child: int,
    parents: Positions,
    toggle: int,
) -> None:
    """Bring the regression to this family from its last one, which is usually one step away."""
    is_wanted, matrix = table.is_wanted, objective.matrix_of[child]
    covariance = objective.covariances[matrix]
    n = len(covariance)
    if fit.status[CHILD] != child:
        restart(fit, child, objective.variances[matrix], covariance[child])
    for parent in parents:
        is_wanted[parent] = True
    if toggle != NONE:
        is_wanted[toggle] = not is_wanted[toggle]
    for place in range(fit.status[SIZE] - 1, -1, -1):
        if is_wanted[fit.parents[place]]:
            is_wanted[fit.parents[place]] = False
        else:
            table.used[WORK] += n * (_PASSES + 2 * signed(fit.status[SIZE] - place))
            remove_parent(fit, place, n)
    for j in range(len(parents) + (toggle != NONE)):
        parent = parents[j] if j < len(parents) else toggle
        if is_wanted[parent]:
            is_wanted[parent] = False
            table.used[WORK] += n * (_PASSES + signed(fit.status[SIZE]))
            add_parent(fit, parent, covariance[parent], objective.floor)


def _weakest(objective: Objective, fit: CholeskyFit, n: int) -> tuple[int, float]:
    """The place of the parent that is worth least, and a ratio that is under 1 if it should go."""
    child, found, lowest = fit.status[CHILD], NONE, math.inf
    residual = max(fit.variances[child], objective.floor)
    for j in range(fit.status[SIZE]):
        parent = fit.parents[j]
        if not objective.is_required[child, parent]:
            without = fit.variances[child] - fit.crossed[n + j] ** 2 / fit.variances[n + j]
            ratio = max(without, objective.floor) * objective.thresholds[child, parent] / residual
            if ratio < lowest - _MARGIN:
                found, lowest = j, ratio
    return found, lowest


def _weigh_parents(objective: Objective, table: FamilyTable, fit: CholeskyFit, place: int) -> None:
    family = table.families[place]
    child, allowance = family["child"], 1.0
    for j in range(fit.status[SIZE]):
        if not objective.is_required[child, fit.parents[j]]:
            allowance *= objective.thresholds[child, fit.parents[j]]
    residual = max(fit.variances[child], objective.floor)
    family["score"] = -objective.half_rows[child] * math.log(residual / allowance)
    at, ratio = _weakest(objective, fit, len(table.ratios))
    family["weakest"] = NONE if at == NONE else fit.parents[at]
    family["should_shrink"] = ratio < 1 - _MARGIN


def _list_helpful(objective: Objective, table: FamilyTable, fit: CholeskyFit, place: int) -> None:
    family, ratios, floor = table.families[place], table.ratios, objective.floor
    child, variances, crossed = family["child"], fit.variances, fit.crossed
    residual, thresholds = max(variances[child], floor), objective.thresholds[child]
    for w in range(len(ratios)):
        left = residual - crossed[w] ** 2 / variances[w] if variances[w] > floor else residual
        ratios[w] = max(left, floor) / (residual * thresholds[w])
    for j in range(fit.status[SIZE]):
        ratios[fit.parents[j]] = 1.0
    end = family["middle"]
    for w in range(len(ratios)):
        # Writing every variable and keeping only some avoids a branch that is hard to predict.
        table.members[unsigned(end)], table.merits[unsigned(end)] = w, ratios[w]
        end += ratios[w] < 1 - _MARGIN
    family["end"] = end


def _settled(
    objective: Objective, table: FamilyTable, family: int, lost: int, places: Positions, before: int
) -> int:
    """Grow and shrink a family, among the variables placed before `before`, while that helps.

    First it loses the parent `lost`, unless that is NONE. In a pause the answer means nothing.
    """
    best, change = family if lost == NONE else NONE, lost
    while True:
        own = table.families[family]
        child = signed(own["child"])
        is_over = own["middle"] - own["start"] > objective.max_parents[child]
        if change == NONE:
            if not is_over and family != best:
                if best != NONE and own["score"] <= table.families[best]["score"]:
                    return best
                best = family
            # At the limit, a new parent takes the place of the weakest.
            should_shrink = is_over or own["should_shrink"]
            change = (
                own["weakest"] if should_shrink else _most_helpful(table, family, places, before)
            )
            if change == NONE:
                return family if best == NONE else best
        key, parents = (
            own["key"] ^ table.keys[1, change],
            table.members[own["start"] : own["middle"]],
        )
        changed, change = _family_of(objective, table, key, child, parents, change), NONE
        if changed == NONE or changed == best:  # noqa: SIM109
            return family if best == NONE else best
        family = changed


def _most_helpful(table: FamilyTable, family: int, places: Positions, before: int) -> int:
    own, found, lowest = table.families[family], NONE, math.inf
    for at in range(own["middle"], own["end"]):
        variable = table.members[unsigned(at)]
        if places[unsigned(variable)] < before and table.merits[unsigned(at)] < lowest:
            found, lowest = variable, table.merits[unsigned(at)]
    return signed(found)


def _regrown(objective: Objective, table: FamilyTable, family: int, places: Positions) -> int:
    """Give `table.other_fit` other parents among the same predecessors, and return how many.

    This is a way out for a family that no single change improves. Two parents whose effects nearly
    cancel help only together, and several stand-ins may hold their place. Taking on many more
    parents than pay, and then shedding the weakest, finds such pairs.
    """
    own, fit, n = table.families[family], table.other_fit, len(places)
    child, parents = signed(own["child"]), table.members[own["start"] : own["middle"]]
    covariance = objective.covariances[objective.matrix_of[child]]
    _refit(objective, table, fit, child, parents, NONE)
    for size in range(len(parents), min(3 * len(parents) + 2, len(fit.parents))):
        parent = _most_telling(objective, fit, places)
        if parent == NONE:
            break
        table.used[WORK] += 3 * n * size
        add_parent(fit, parent, covariance[parent], objective.floor)
    while True:
        place, ratio = _weakest(objective, fit, n)
        is_over = fit.status[SIZE] > objective.max_parents[child]
        if place == NONE or not (is_over or ratio < 1 - _MARGIN):
            return signed(fit.status[SIZE])
        remove_parent(fit, place, n)


def _most_telling(objective: Objective, fit: CholeskyFit, places: Positions) -> int:
    """The predecessor that explains most of what is left. A parent has no variance left itself."""
    child, variances, crossed = fit.status[CHILD], fit.variances, fit.crossed
    best, to_beat = NONE, objective.floor
    for w in range(len(places)):
        if places[w] < places[child] and variances[w] > objective.floor:
            explained = crossed[w] ** 2 / variances[w]
            if explained > to_beat and objective.thresholds[child, w] > NEVER:
                best, to_beat = w, explained * (1 + _MARGIN)
    return best
