"""Random connections between the points of a 3-D lattice, which are numbered with the last axis running fastest."""

from __future__ import annotations

import numpy as np

from rcsim import limits
from rcsim.network import Array

Shape = tuple[int, ...]


def closeness(offsets: Array, reach: float) -> Array:
    """exp(-(distance / reach)^2), for offsets along the last axis."""
    with np.errstate(over="ignore"):
        return np.exp(-np.square(offsets / reach).sum(axis=-1))


def points(shape: Shape) -> Array:
    return np.indices(shape).reshape(len(shape), -1).T


def connections(shape: Shape, peak: float, reach: float, random: np.random.Generator) -> tuple[Array, Array]:
    """Targets and sources. Each ordered pair of two points is among them with the probability peak closeness.

    All pairs at one offset have the same probability, so the work grows with the connections and not with the pairs.
    """
    sides = np.array(shape)
    offsets = points(tuple(2 * sides - 1)) - (sides - 1)
    chances, boxes = peak * closeness(offsets, reach) * offsets.any(axis=1), sides - np.abs(offsets)
    if (expected := chances @ boxes.prod(axis=1)) > limits.SYNAPSES:
        raise ValueError(
            f"About {expected:,.0f} synapses are over the limit of {limits.SYNAPSES:,}. "
            "Lower shape, reach or connectivity."
        )
    counts, strides = random.binomial(boxes.prod(axis=1), chances), np.cumprod([1, *shape[:0:-1]])[::-1]
    sources = [np.empty(0, np.int64)]
    for index in np.flatnonzero(counts):
        chosen = np.unravel_index(random.choice(boxes[index].prod(), counts[index], replace=False), boxes[index])
        sources.append((np.column_stack(chosen) + np.maximum(-offsets[index], 0)) @ strides)
    joined = np.concatenate(sources)
    return joined + np.repeat(offsets @ strides, counts), joined
