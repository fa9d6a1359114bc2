"""Synthetic motions and words, whose classes differ in nothing but their rhythm or pitch."""

import numpy as np

from rcsim import ESN, Bands, Resonators, Stack, Thresholds


def motion(label, steps, random):
    time = np.arange(steps)[:, None] * (0.25, 0.5, 0.9)[label] * random.uniform(0.95, 1.05)
    return np.sin(time + random.uniform(0, 6, 2)) * random.uniform(0.7, 1.4) + random.normal(0, 0.3, (steps, 2))


def motions(count, steps=300, seed=0):
    random, labels = np.random.default_rng(seed), np.arange(count) % 3
    return [motion(label, steps + random.integers(40), random) for label in labels], labels


def words(count, seed=0):
    """A rising or a falling tone, or a steady one."""
    random, labels, sounds = np.random.default_rng(seed), np.arange(count) % 3, []
    for label in labels:
        pitch = np.linspace(*[(0.3, 1.2), (1.2, 0.3), (0.7, 0.7)][label], random.integers(1500, 2500))
        tone = np.sin(np.cumsum(pitch * random.uniform(0.9, 1.1))) * np.hanning(len(pitch)) * random.uniform(0.2, 1)
        sounds.append((tone + random.normal(0, 0.003, len(tone)))[:, None])
    return sounds, labels


def thresholds(*front, units=8, features=40):
    return Stack([*front, Resonators(units), Thresholds(features)], read="last")


# Between them they have every kind of pooling, windows that overlap and that leave gaps, frames, and a gate.
POOLED = {
    "windows": {"layer": thresholds(), "pool": ["positive", "max"], "window": 48, "hop": 20},
    "gaps": {"layer": ESN(10, input_scaling=0.5), "pool": ["std", "last", "mean"], "window": 30, "hop": 45},
    "sequences": {"layer": thresholds(), "pool": ["positive", "std"], "washout": 3},
    "sound": {"layer": thresholds(Bands(6, frame=64, silence=-30)), "pool": ["positive", "mean", "max"]},
    "sound-windows": {"layer": Bands(5, frame=64), "pool": ["last", "std"], "window": 1000, "hop": 300},
}


def data_for(name, count=45, seed=0):
    return words(count, seed) if name.startswith("sound") else motions(count, seed=seed)
