"""Times rcsim against ReservoirPy and rclib, and prints the tables of docs/performance.md."""

import argparse
import multiprocessing
import os
import platform
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from peers import WASHOUT, Rclib, Rcsim, ReservoirPy
from tables import table
from threadpoolctl import threadpool_limits

import rcsim

PEERS = ("ReservoirPy", "rclib")
# The task, which of rcsim's set-ups runs it, and the row's title.
ROWS = [
    ("transform", "float32", "`transform`, float32"),
    ("transform", "float64", "`transform`, float64"),
    ("fit", "float32", "`fit`, float32 states"),
    ("fit", "float64", "`fit`, float64 states"),
    ("fit", "auto", "`fit`, float32, choosing alpha too"),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, nargs="+", default=[100, 500, 1000])
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    u, y = (values[:, None] for values in rcsim.datasets.narma(arguments.steps, random_state=0))

    times, errors, memory = {}, {}, {}
    for units in arguments.units:
        print(f"Timing {units} units...", file=sys.stderr)
        with rcsim.options(threads=1):
            libraries, matrices = set_up(units, u, y)
            with threadpool_limits(1):
                errors[units] = agreement(libraries, u[:20_000], y[:20_000])
                times[units] = measure(libraries, u, y, arguments.rounds)
        memory[units] = {name: in_new_process(peak_memory, name, matrices, u, y) for name in ("float32", *PEERS)}

    print(f"{processor()}, {os.cpu_count()} cores; {arguments.steps:,} steps; medians of {arguments.rounds}\n")
    header = [f"N = {units}" for units in arguments.units]

    def ratio(measured, task, name):
        own = measured[task, name]
        return f"{min(measured[task, peer] for peer in PEERS) / own:.1f}x ({own:.2f})"

    rows = [[title, *(ratio(t, task, name) for t in times.values())] for task, name, title in ROWS]
    table(["Times the faster peer (µs a step)", *header], rows)
    pairs = [(task, peer) for task in ("transform", "fit") for peer in PEERS]
    rows = [[f"{peer}, `{task}`", *(f"{t[task, peer]:.1f}" for t in times.values())] for task, peer in pairs]
    table(["The peers, µs a step", *header], rows)
    rows = [
        [f"`{task}`, float32", *(f"{t[task, 'float32'] / t[task, 'threads']:.2f}x" for t in times.values())]
        for task in ("transform", "fit")
    ]
    table(["Two threads against one", *header], rows)
    names = {"float32": "rcsim"} | {peer: peer for peer in PEERS}
    rows = [[title, *(f"{m[name]:.0f}" for m in memory.values())] for name, title in names.items()]
    table(["Peak memory of a process that fits, MB", *header], rows)
    rows = [[what, *(f"{e[what]:.0e}" for e in errors.values())] for what in errors[arguments.units[0]]]
    table(["Largest difference from ReservoirPy", *header], rows)
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        cold, warm = (in_new_process(first_call, u[:5000], y[:5000]) for _ in range(2))
    print(f"The first `fit` and `predict` in a process take {cold:.1f} s with compiling, then {warm:.1f} s.")


def set_up(units, u, y):
    rclib = Rclib(units)
    rclib.fit(u[:2000], y[:2000])
    matrices = rclib.matrices()
    libraries = {name: Rcsim(matrices, name) for name in ("float32", "float64")}
    libraries |= {
        "auto": Rcsim(matrices, "float32", "auto"),
        "ReservoirPy": ReservoirPy(matrices),
        "rclib": rclib,
    }
    return libraries, matrices


def agreement(libraries, u, y):
    """Also the warm-up. A ratio means nothing unless all compute the same."""
    for library in libraries.values():
        library.fit(u, y)
    states, predictions = libraries["ReservoirPy"].transform(u), libraries["ReservoirPy"].predict(u)
    errors = {}
    for name, limit in (("float32", 1e-5), ("float64", 1e-10)):
        errors[f"rcsim's states, {name}"] = error = np.abs(libraries[name].transform(u) - states).max()
        assert error < limit, f"{name} states differ by {error}"
    # rclib's intercept is penalised, so its readout differs a little.
    for name, title, limit in (
        ("float32", "rcsim's predictions, float32", 1e-4),
        ("rclib", "rclib's predictions", 1e-2),
    ):
        errors[title] = error = np.abs(libraries[name].predict(u) - predictions)[WASHOUT:].max()
        assert error < limit, f"{title} differ by {error}"
    return errors


def measure(libraries, u, y, rounds):
    """Microseconds a step. The libraries take turns, so that a busy moment does not fall on one of them."""
    cases = [(task, name) for task, name, _ in ROWS]
    cases += [(task, name) for task in ("transform", "fit") for name in (*PEERS, "threads")]
    samples = {case: [] for case in sorted(cases)}
    for _ in range(rounds):
        for task, name in samples:
            library = libraries["float32" if name == "threads" else name]
            with rcsim.options(threads=2 if name == "threads" else 1):
                start = time.perf_counter()
                library.fit(u, y) if task == "fit" else library.transform(u)
                samples[task, name].append((time.perf_counter() - start) / len(u) * 1e6)
    return {case: statistics.median(values) for case, values in samples.items()}


def peak_memory(name, matrices, u, y):
    if name == "rclib":
        Rclib(len(matrices.bias)).fit(u, y)
    else:
        (ReservoirPy(matrices) if name == "ReservoirPy" else Rcsim(matrices, name)).fit(u, y)
    # Unlike getrusage's figure, this one is not inherited from the parent.
    return int(entry("/proc/self/status", "VmHWM", "0").split()[0]) / 1024


def first_call(u, y):
    model = rcsim.Regressor()
    start = time.perf_counter()
    model.fit(u, y).predict(u)
    return time.perf_counter() - start


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def processor():
    return entry("/proc/cpuinfo", "model name", platform.processor())


def entry(path, key, default):
    """A value from one of Linux's tables of `key: value`."""
    lines = Path(path).read_text().splitlines() if Path(path).exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(key)), default)


if __name__ == "__main__":
    main()
