"""Prints the first table of docs/accuracy.md: the default and two plain models beside a linear filter."""

import argparse
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from tables import table

import rcsim
from rcsim import ESN, DelayLine, Regressor, Taps, datasets

SEEDS = range(5)


def generated(seed):
    """(inputs, targets, horizon) by name."""
    random, t = np.random.default_rng(seed), np.arange(2000)
    noise = random.normal(size=len(t))
    series = {
        "Autoregression, 300 steps": lfilter([1], [1, -1.5, 0.7], noise[:300]),
        "Sine in noise, 400 steps": (np.sin(t / 4) + 0.5 * noise)[:400],
        "Trend, season and noise, 1,000 steps": (0.01 * t + np.sin(t * np.pi / 12) + 0.2 * noise)[:1000],
        "Growth and season, 144 steps": (np.exp(t / 100) * (1 + 0.2 * np.sin(t * np.pi / 6) + 0.03 * noise))[:144],
        "Steep growth, little noise, 500 steps": (np.exp(t / 250) + 0.1 * np.sin(t / 2) + 0.02 * noise)[:500],
        "Random walk with drift, 2,000 steps": np.cumsum(0.1 + noise),
    }
    return {
        "NARMA10, 10,000 steps": (*datasets.narma(10_000, random_state=seed), 0),
        "NARMA10, 500 steps": (*datasets.narma(500, random_state=seed), 0),
        "Channel equalisation, 24 dB": (*datasets.channel_equalisation(3000, 24, random_state=seed), 0),
    } | {name: (x, x, 1) for name, x in series.items()}


def measured(folder):
    laser = rcsim.read_table(folder / "laser.csv")["intensity"].to_numpy()
    load = rcsim.read_table(folder / "ETTh1.csv").drop(columns="date").to_numpy()
    tanks = rcsim.read_table(folder / "cascaded_tanks.csv")
    return {
        "Santa Fe laser": (laser, laser, 1),
        "ETTh1 oil temperature, 1 hour": (load, load[:, -1], 1),
        "ETTh1 oil temperature, 24 hours": (load, load[:, -1], 24),
        "Cascaded tanks": (tanks["uEst"].to_numpy(), tanks["yEst"].to_numpy(), 0),
    }


def error(model, X, y, train):
    return 1 - model.fit(X[:train], y[:train]).score(X[train:], y[train:], warmup=X[:train])


def defaults(X, y, horizon, seed):
    train = len(y) * 4 // 5
    linear = Regressor(Taps(min(40, train // 10)), direct=False, precision="float64")
    models = (Regressor(), Regressor(ESN()), Regressor(DelayLine()), linear)
    return [error(model.set_params(horizon=horizon, random_state=seed), X, y, train) for model in models]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "series", type=Path, nargs="?", help="a folder with laser.csv, ETTh1.csv and cascaded_tanks.csv"
    )
    folder = parser.parse_args().series
    real = measured(folder) if folder else {}
    runs = [{name: defaults(*task, seed) for name, task in (generated(seed) | real).items()} for seed in SEEDS]
    rows = [[name, *(f"{e:.3g}" for e in np.median([run[name] for run in runs], axis=0))] for name in runs[0]]
    table(["Test NMSE", "No layer", "`ESN()`", "`DelayLine()`", "Linear filter"], rows)


if __name__ == "__main__":
    main()
