"""Time and score of the searches, beside the peers and beside known optima."""

import math
from functools import partial

import gpubn
from benchmarks import peers
from gpubn.search import K2, Anneal

# The table, the score, the parent limit and the proved optimum.
OPTIMA = [
    ("exact/wine", "bic", None, -1258.445909),
    ("exact/adult", "bic", None, -211601.706097),
    ("exact/letter", "bic", None, -174997.450231),
    ("exact/zoo", "bic", None, -612.261239),
    ("exact/voting", "bic", None, -4642.631030),
    ("exact/hepatitis", "bic", None, -1322.584220),
    ("twenty/nltcs", "bic", None, -20033.595540),
    ("bnlearn/learning.test", "bdeu", None, -24028.094778),
    ("bnlearn/insurance", "bic", 3, -264708.859751),
    ("bnlearn/alarm", "bic", 3, -218632.315680),
    ("bnlearn/hailfinder", "bic", 3, -990162.805040),
]
SMALL = ["studfarm", "boblo", "boerlage92", "alarm_hugin", "asia", "sachs", "child", "insurance"]
LARGE = ["alarm", "hailfinder", "hepar2", "andes", "pigs", "link", "munin"]


def speed(setup):
    """Every graph is rescored by BIC, and given as its distance from the true one's."""
    cases = [("alarm", None), ("alarm", 1_000_000), ("andes", None), ("pigs", None)]
    for name, n_rows in setup.some(cases):
        network, frame = setup.sample(name, n_rows)
        names = [x for x in peers.PEERS if peers.installed(x) and (not n_rows or x.endswith("hc"))]
        found = {peer: peers.search(peer, frame, setup.peer_limit) for peer in names}
        times = {peer: own[0] for peer, own in found.items() if own}
        graphs = {peer: own[1] for peer, own in found.items() if own}
        timers = {x: setup.timer(partial(setup.by_bic, frame, x)) for x in ("hc", "auto")}
        graphs |= {method: setup.by_bic(frame, method) for method in timers}
        fastest = min(times, key=times.get, default=None)
        # A long run evens out the machine's drift by itself.
        if fastest and times[fastest] < 5:
            timers[fastest] = peers.timer(fastest, frame, setup.peer_limit)
        for search, seconds in zip(timers, setup.in_turns(*timers.values()), strict=True):
            times[search] = seconds

        truth = gpubn.score(network, frame, "bic")
        case = {"network": setup.label(name), "rows": len(frame)}
        for search in [*names, "hc", "auto"]:
            if search not in times:
                yield case | {"search": search, "stopped after": setup.peer_limit}
                continue
            yield case | {
                "search": search,
                "seconds": times[search],
                "score - true": gpubn.score(graphs[search], frame, "bic") - truth,
                "speed-up": fastest and times[fastest] / times[search],
            }


def climbing(setup):
    """Hill climbing alone, from a loaded frame, against the peer that is fastest at it."""
    for name, n_rows in setup.some([("alarm", None), ("andes", None), (200, None), (200, 20_000)]):
        _, frame = setup.sample(name, n_rows)
        seconds, peer = setup.in_turns(
            setup.timer(partial(setup.by_bic, frame, "hc")),
            peers.timer("pybnesian hc", frame, setup.peer_limit),
        )
        yield {
            "network": setup.label(name),
            "rows": len(frame),
            "seconds": seconds,
            "pybnesian hc": peer if peer < math.inf else None,
            "speed-up": peer / seconds if peer < math.inf else None,
        }


def quality(setup):
    for name in setup.some([*LARGE, 100, 300, 1000]):
        gains, seconds = [], []
        for seed in setup.some(range(3)):
            network, frame = setup.sample(name, seed=seed)
            result = setup.by_bic(frame, seed=seed)
            gains.append(result.score - gpubn.score(network, frame, "bic"))
            seconds.append(result.seconds)
        yield {"network": setup.label(name), "score - true": gains, "seconds": seconds}


def long_samples(setup):
    """On a long table the generating graph is all but the best, so a shortfall shows."""
    for seed in setup.some(range(10)):
        network, frame = setup.sample("andes", 400_000, seed)
        result = setup.by_bic(frame)
        yield {
            "network": setup.label("andes"),
            "sample": seed,
            "score - true": round(result.score - gpubn.score(network, frame, "bic"), 4),
            "seconds": result.seconds,
        }


def optima(setup):
    for name, score, most, optimum in OPTIMA if setup.data else ():
        learn = partial(setup.learn, setup.table(name), score=score, max_parents=most)
        defaults, exact = [learn(seed=seed) for seed in range(5)], learn("exact", time_limit=300)
        yield {
            "table": name,
            "found by seeds of 5": sum(abs(each.score - optimum) < 1e-4 for each in defaults),
            "seconds": max(each.seconds for each in defaults),
            "proved": exact.optimal and abs(exact.score - optimum) < 1e-4,
            "gap": exact.upper_bound - exact.score,
            "exact seconds": exact.seconds,
        }


def dense(setup):
    for name in setup.some(["plants", "baudio", "accidents", "dna", "kosarek"]):
        table = setup.table(f"twenty/{name}")
        for effort in (1, 3):
            results = [setup.by_bic(table, Anneal(effort), seed=seed) for seed in range(3)]
            yield {
                "table": name if setup.data else setup.label("alarm"),
                "effort": effort,
                "scores": [each.score for each in results],
                "seconds": max(each.seconds for each in results),
            }


def orders(setup):
    _, frame = setup.sample("alarm_hugin")
    seconds, peer = setup.in_turns(
        setup.timer(partial(setup.by_bic, frame, "order", max_parents=4)),
        peers.timer("pybnesian hc", frame, setup.peer_limit),
    )
    yield {"ordering search, k = 4": seconds, "times pybnesian hc": seconds / peer or None}
    for name in setup.some([*SMALL, "pathfinder", *LARGE]):
        _, frame = setup.sample(name)
        estimate = partial(gpubn.estimate_order, frame, "auto", backend=setup.backend)
        climb = partial(setup.learn, frame, "hc", score="k2")
        seconds, climbing = setup.in_turns(setup.timer(estimate, 0.2), setup.timer(climb, 0.2))
        ours, *theirs = (
            setup.learn(frame, K2(x), score="k2").score for x in (estimate(), "oe1", "oe3")
        )
        yield {
            "network": setup.label(name),
            "K2 from auto - best of oe1, oe3": ours - max(theirs),
            "seconds": seconds,
            "times our hc": seconds / climbing,
        }
