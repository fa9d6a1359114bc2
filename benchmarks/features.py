"""Prints the table of docs/kernels.md: how fast and how close the random features of the Gaussian kernel are."""

import statistics
import time

import numpy as np
from sklearn.kernel_approximation import RBFSampler
from sklearn.metrics.pairwise import rbf_kernel
from tables import table
from timing import one_thread

import rcsim

FEATURES, ROWS, ROUNDS = 4096, 2000, 5


def fitted(layer, X):
    return rcsim.Regressor(layer, rcsim.Ridge(1), scale=False, random_state=0).fit(X[:10], X[:10, 0])


def column(inputs):
    X, gamma = np.random.default_rng(0).normal(size=(ROWS, inputs)).astype(np.float32), 0.5 / inputs
    maps = {
        "scikit-learn's `RBFSampler`": RBFSampler(gamma=gamma, n_components=FEATURES, random_state=0).fit(X),
        "`RandomFourier`": fitted(rcsim.RandomFourier(FEATURES, gamma=gamma), X),
        "`Fastfood`": fitted(rcsim.Fastfood(FEATURES, gamma=gamma), X),
    }
    exact, errors, times = rbf_kernel(X[:200], gamma=gamma), {}, {name: [] for name in maps}
    for name, model in maps.items():
        h = model.transform(X[:200])
        errors[name] = np.sqrt(np.mean((h @ h.T - exact) ** 2))
    for _ in range(ROUNDS):
        for name, model in maps.items():
            start = time.perf_counter()
            model.transform(X)
            times[name].append((time.perf_counter() - start) / ROWS * 1e6)
    took = {name: statistics.median(values) for name, values in times.items()}
    return {
        name: f"{took['`RandomFourier`'] / took[name]:.1f}x ({took[name]:.0f}), {errors[name]:.3f}" for name in maps
    }


if __name__ == "__main__":
    with one_thread():
        columns = {inputs: column(inputs) for inputs in (16, 128, 1024)}
    header = ["Times `RandomFourier` (µs a row), RMS error of the kernel", *(f"{n:,} inputs" for n in columns)]
    table(header, [[name, *(each[name] for each in columns.values())] for name in columns[16]])
