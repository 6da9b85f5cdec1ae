"""Soltani's claim: level-wise search comes within 1% of the optimum, sooner than exact search."""

import argparse
from functools import partial
from pathlib import Path

from benchmarks.setup import Setup, show
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

import gpubn
from gpubn.search import Levelwise

free = partial(Levelwise, min_gain=None)
every = partial(Levelwise, min_gain=None, fidelity=False)
SETTINGS = {
    "defaults": Levelwise(),
    "min_gain 0.01": Levelwise(min_gain=0.01),
    "no min_gain": free(),
    "no min_gain, patience 1": free(patience=1),
    "no min_gain, accuracy 0.5": free(accuracy=0.5),
    "no fidelity": Levelwise(fidelity=False),
    "neither, accuracy 0.5": every(accuracy=0.5),
    "neither, patience 1": every(patience=1),
    "neither": every(),
    "exact": "exact",
    "gpubn's default": "auto",
}


def measure(setup, table):
    timings = {
        name: setup.timed(partial(setup.by_bic, table, x), 0.5) for name, x in SETTINGS.items()
    }
    optimum, empty = timings["exact"][1].score, gpubn.score([], table, "bic")
    return [
        {
            "setting": name,
            "seconds": seconds,
            "score": result.score,
            "% below the optimum": round(100 * (optimum - result.score) / -optimum, 6) + 0.0,
            "% of its gain": 100 * (result.score - empty) / (optimum - empty),
        }
        for name, (seconds, result) in timings.items()
    ]


def draw(results, path):
    figure = Figure((4.2 * len(results) + 2.4, 3.8), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for axes, (name, records) in zip(panels, results.items(), strict=True):
        for record, marker in zip(records, "osD^vP<>X*h", strict=True):
            axes.plot(
                record["seconds"], record["score"], marker, label=record["setting"], ms=8, alpha=0.8
            )
        optimum = max(record["score"] for record in records)
        axes.axhline(1.01 * optimum, color="grey", linestyle=":", label="1% below the optimum")
        axes.set(xscale="log", xlabel="seconds", ylabel="BIC", title=name)
        axes.xaxis.set_minor_formatter(NullFormatter())
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with tables/exact/")
    parser.add_argument("--quick", action="store_true", help="a sample of the example")
    parser.add_argument("-o", "--output", type=Path, default="soltani.png", help="the plot")
    given = parser.parse_args()
    if not (given.data or given.quick):
        parser.error("give --data or --quick")
    setup, results = Setup(given.data, given.quick), {}
    for name in setup.some(["adult", "letter"]):
        results[label := setup.label(name)] = measure(setup, setup.table(f"exact/{name}"))
        for record in results[label]:
            show({"table": label} | record)
    draw(results, given.output)


if __name__ == "__main__":
    main()
