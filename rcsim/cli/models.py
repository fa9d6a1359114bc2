"""The models that `--model` knows by name, as parameters of an estimator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rcsim import layers

MODELS: dict[str, Callable[[], dict[str, Any]]] = {
    "esn": lambda: {"layer": layers.ESN()},
    "delay": lambda: {"layer": layers.DelayLine()},
    "liquid": lambda: {"layer": layers.Liquid()},
    "rvfl": lambda: {"layer": layers.RandomLayer(), "direct": True},
    "elm": lambda: {"layer": layers.RandomLayer(), "direct": False},
    "rbf": lambda: {"layer": layers.RadialBasis()},
    "fourier": lambda: {"layer": layers.RandomFourier()},
    "fastfood": lambda: {"layer": layers.Fastfood()},
    "maclaurin": lambda: {"layer": layers.RandomMaclaurin()},
    "chi2": lambda: {"layer": layers.AdditiveChi2()},
    "nystroem": lambda: {"layer": layers.Nystroem()},
    "kernel": lambda: {"layer": layers.Kernel()},
    "projection": lambda: {"layer": layers.RandomProjection(), "direct": False},
    "conv": lambda: {"layer": layers.RandomConv()},
    "autoencoder": lambda: {"layer": layers.RandomAutoencoder()},
    "nvar": lambda: {"layer": layers.NVAR(), "direct": False},
    "taps": lambda: {"layer": layers.Taps(40), "direct": False},
    "linear": lambda: {"layer": layers.Identity(), "direct": False},
}

# The parameters that `--units` may stand for.
SIZES = ("units", "nodes", "features", "filters", "delays")
