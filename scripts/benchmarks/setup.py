"""What every benchmark shares: the inputs, the clock and the output."""

import platform
import time
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from statistics import median

import numpy as np

import gpubn
from gpubn._threads import usable_threads

ROWS = {"alarm": 32_000, "alarm_hugin": 32_000, "pigs": 5000}
_PACKAGES = ("numpy", "numba", "pybnesian", "pyagrum", "pgmpy", "flopsearch")


@dataclass(frozen=True)
class Setup:
    """With no `data` folder, each public network gives way to a generated one."""

    data: Path | None = None
    quick: bool = False
    backend: str = "cpu"
    peer_limit: float = 120
    # A checkout of an earlier version.
    earlier: Path | None = None
    # Where the calibration curve is drawn.
    plot: Path | None = None

    def network(self, name):
        """`name` is a file's, or the size of a random network."""
        if self.quick:
            return gpubn.example()
        if isinstance(name, int):
            return random_network(name)
        if self.data:
            return gpubn.load(self.file(f"networks/{name}"))
        sizes = {"andes": 223, "link": 724, "munin": 1041, "hailfinder": 56, "hepar2": 70}
        return pedigree(441) if name == "pigs" else random_network(sizes.get(name, 37))

    def sample(self, name, n_rows=None, seed=0):
        """The network and its rows. The columns are shuffled, since files list parents first."""
        network = self.network(name)
        n_rows = n_rows or ROWS.get(name, 10_000 if isinstance(name, int) else 20_000)
        frame = network.sample(self.scaled(n_rows), seed=seed)
        return network, frame.iloc[:, np.random.default_rng(seed).permutation(frame.shape[1])]

    def table(self, name, like="alarm"):
        if self.quick or not self.data:
            return gpubn.Table(self.sample(like, 20_000)[1])
        return gpubn.read_table(self.file(f"tables/{name}"), header=name.startswith("bnlearn"))

    def file(self, name):
        found = sorted(self.data.glob(f"{name}.*"))
        if not found:
            raise SystemExit(f"{self.data} has no {name}. See docs/benchmarks.md.")
        return found[0]

    def label(self, name):
        if self.quick:
            return "asia"
        return f"random {name}" if isinstance(name, int) else name if self.data else f"like {name}"

    def scaled(self, size):
        return max(size // 50, 10) if self.quick else size

    def some(self, choices):
        return choices[:1] if self.quick else choices

    def learn(self, data, method="auto", **options):
        return gpubn.learn(data, method, backend=self.backend, **options)

    def by_bic(self, data, method="auto", **options):
        """Peers, papers and known optima go by BIC, so whatever is compared with them does too."""
        return self.learn(data, method, **{"score": "bic"} | options)

    def timed(self, work, seconds=2.0):
        """The median time of as many calls as fit, after one that compiles; and the answer."""
        times, began = [], time.perf_counter()
        while len(times) < 2 or (not self.quick and time.perf_counter() - began < seconds):
            start = time.perf_counter()
            answer = work()
            times.append(time.perf_counter() - start)
        return median(times[1:]), answer

    def in_turns(self, *timers):
        """The median of what each gives. A shared machine's speed drifts, so they alternate."""
        turns = [[timer() for timer in timers] for _ in self.some(range(3))]
        return [median(times) for times in zip(*turns, strict=True)]

    def timer(self, work, seconds=2.0):
        return lambda: self.timed(work, seconds)[0]


def random_network(n, seed=0):
    """Two to four states, up to three parents, and tables drawn from Dirichlet(1/2)."""
    random = np.random.default_rng(seed)
    names, sizes = [f"x{at}" for at in random.permutation(n)], random.integers(2, 5, n)
    states, tables, parents = {}, {}, {}
    for at, name in enumerate(names):
        own = random.permutation(at)[: random.integers(4)]
        states[name], parents[name] = list("abcd"[: sizes[at]]), [names[x] for x in own]
        tables[name] = random.dirichlet(np.full(sizes[at], 0.5), tuple(sizes[own]))
    return gpubn.Network(states, tables, parents)


def pedigree(n, seed=0):
    """Genotypes under Mendel's law; a third of the animals are founders."""
    random, passed = np.random.default_rng(seed), np.array([[1, 0], [0.5, 0.5], [0, 1]])
    inherited = np.array([[np.convolve(sire, dam) for dam in passed] for sire in passed])
    names = [f"x{at}" for at in random.permutation(n)]
    parents = {names[at]: [names[x] for x in random.permutation(at)[:2]] for at in range(n // 3, n)}
    tables = {name: inherited if name in parents else [0.25, 0.5, 0.25] for name in names}
    return gpubn.Network(dict.fromkeys(names, ("aa", "ab", "bb")), tables, parents)


def machine():
    record = {"machine": platform.machine(), "threads": usable_threads(None)}
    record["python"] = platform.python_version()
    for package in _PACKAGES:
        try:
            record[package] = version(package)
        except PackageNotFoundError:
            record[package] = None
    return record


def show(record):
    def text(value):
        if isinstance(value, list):
            return " ".join(map(text, value))
        if not isinstance(value, float):
            return str(value)
        return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3g}"

    print(" | ".join(f"{key} {text(value)}" for key, value in record.items()), flush=True)
