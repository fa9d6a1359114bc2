"""The time and memory of `fit` and `predict` on data on disk, as the series grows. Each run has a process of its own.

python benchmarks/scaling.py [--steps 100000 1000000] [--units 500]
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np
from tables import table

import rcsim

PIECE = 100_000
# A short run is repeated until it has had so many steps, and the median is taken.
TIMED_STEPS = 500_000


def write(path, steps):
    """NARMA10, a piece at a time."""
    with h5py.File(path, "w") as file:
        u, y = (file.create_dataset(name, (steps,), "f8") for name in ("u", "y"))
        for seed, start in enumerate(range(0, steps, PIECE)):
            rows = slice(start, min(start + PIECE, steps))
            u[rows], y[rows] = map(np.ravel, rcsim.datasets.narma(rows.stop - start, random_state=seed % 10))


def peak_megabytes():
    """Linux's own figure where there is one, since ru_maxrss starts from the parent's."""
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def measure(task, path, units):
    """Seconds, and the peak memory of the process."""
    model = rcsim.Regressor(rcsim.ESN(units), random_state=0)
    with h5py.File(path) as file:
        u, y = file["u"], file["y"]
        model.fit(u[:20_000], y[:20_000]).predict(u[:20_000])  # Loads the kernels.
        times = []
        for _ in range(-(-TIMED_STEPS // len(u))):
            start = time.perf_counter()
            model.fit(u, y) if task == "fit" else model.predict(u, out=path.with_suffix(".npy"))
            times.append(time.perf_counter() - start)
    return statistics.median(times), peak_megabytes()


def alone(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--units", type=int, default=500)
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        path, first = Path(folder, "series.h5"), None
        write(path, TIMED_STEPS)
        alone("fit", path, options.units)  # The compiler's memory must not count.
        for steps in options.steps:
            write(path, steps)
            (seconds, memory), predicting = (alone(task, path, options.units) for task in ("fit", "predict"))
            first = first or seconds
            fitting = f"{seconds:.2f}", f"{seconds / first:.1f}", f"{1e6 * seconds / steps:.2f}", f"{memory:.0f}"
            rows.append([f"{steps:,}", *fitting, f"{predicting[0]:.2f}", f"{predicting[1]:.0f}"])
    table(["Steps", "`fit`, s", "Times the first", "µs a step", "Peak, MB", "`predict`, s", "Peak, MB"], rows)


if __name__ == "__main__":
    main()
