"""What a row costs in each kind of layer."""

import sys
from functools import partial

import numpy as np
from tables import table
from timing import medians

import rcsim

ROWS, WIDTH = 20_000, 500
# A layer, its inputs, and its rows where they must be fewer.
CASES = [
    (rcsim.ESN(WIDTH), 1),
    (rcsim.ESN(WIDTH, noise=0.001), 1),
    (rcsim.ESN(WIDTH, feedback_scaling=0.1), 1),
    (rcsim.DelayLine(WIDTH), 1),
    (rcsim.Liquid((8, 8, 8)), 1),
    (rcsim.Taps(WIDTH), 1),
    (rcsim.NVAR(10), 3),
    (rcsim.Stack([rcsim.ESN(WIDTH // 2), rcsim.ESN(WIDTH // 2)]), 1),
    (rcsim.Parallel([rcsim.ESN(WIDTH // 2), rcsim.ESN(WIDTH // 2)]), 1),
    (rcsim.Identity(), WIDTH),
    (rcsim.RandomLayer(WIDTH), 16),
    (rcsim.RandomProjection(WIDTH), 16),
    (rcsim.RandomAutoencoder(WIDTH), 16),
    (rcsim.RandomConv(image_shape=(10, 10)), 100),
    (rcsim.RandomFourier(WIDTH), 16),
    (rcsim.Fastfood(WIDTH), 16),
    (rcsim.RandomMaclaurin(WIDTH), 16),
    (rcsim.AdditiveChi2(), WIDTH // 3),
    (rcsim.RadialBasis(WIDTH), 16),
    (rcsim.Nystroem(WIDTH), 16),
    (rcsim.Kernel(), 16, 2000),
]


def row(layer, inputs, rows=ROWS):
    X = np.random.default_rng(0).random((rows, inputs))
    y = np.sin(3 * X[:, 0]) + X[:, -1] * np.roll(X[:, 0], layer.has_state)
    model = rcsim.Regressor(layer, random_state=0).fit(X, y)
    took = medians({"predict": partial(model.predict, X), "fit": partial(model.fit, X, y)}, seconds=0)
    title = f"`{layer!r}`" + (f", {rows:,} rows" if rows != ROWS else "")
    times = (f"{seconds / rows * 1e6:,.1f}" for seconds in took.values())
    return [title, str(inputs), str(len(model.get_feature_names_out())), *times]


def every_layer():
    print("Timing every layer...", file=sys.stderr)
    table(["µs a row", "Inputs", "Width", "`predict`", "`fit`"], [row(*case) for case in CASES])
