"""The stages around a delay line's node: a high-pass, and the ranges of the converters."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import toeplitz
from scipy.sparse import csr_array

from rcsim import checks, limits
from rcsim.layers.draft import Draft, Signals
from rcsim.network import EXACT_BITS, Array, Dense, Recurrent, Taps

# The bits, or 0 for none, and the two ends of the range.
Converter = tuple[int, float, float]


def checked_corner(corner: Any, nodes: int) -> float:
    if (corner := checks.number("high_pass", corner, 0, nodes / 2)) and nodes > limits.FILTERED_NODES:
        raise ValueError(f"high_pass takes at most {limits.FILTERED_NODES:,} nodes, and there are {nodes:,}.")
    return corner


def high_passed(draft: Draft, nodes: Signals, corner: float) -> Signals:
    """y[s] = x[s] - m[s], with the level m[s] = a m[s-1] + (1 - a) x[s] along the nodes of step after step.

    One leaky unit carries the level from step to step. Within a step, the filter is a matrix.
    """
    count, leak = draft.width(nodes), -math.expm1(-2 * math.pi * corner)
    powers = np.exp(-2 * math.pi * corner / count * np.arange(count + 1))
    response = -math.expm1(-2 * math.pi * corner / count) * powers[:-1]
    level = draft.add(Recurrent(csr_array((1, 1)), response[None, ::-1] / leak, np.zeros(1), leak, "identity"), nodes)
    weights = np.column_stack([np.eye(count) - toeplitz(response, np.zeros(count)), np.zeros(count), -powers[1:]])
    # Far below rounding, and tiny numbers slow their products down.
    weights[np.abs(weights) < 1e-20] = 0
    return draft.add(Dense(weights, np.zeros(count)), nodes + draft.add(Taps(1, 2, 1), level))


def converter(name: str, bits: Any, span: Any, extremes: Callable[[], Array]) -> Converter:
    """From the parameters `name`_bits and `name`_range. With "auto", the `extremes` are the outermost levels."""
    if bits is None:
        if not checks.is_auto(span):
            raise ValueError(f"{name}_range needs {name}_bits. For clipping alone, give {name}_bits={EXACT_BITS}.")
        return 0, 0.0, 0.0
    bits = checks.integer(f"{name}_bits", bits, 1, EXACT_BITS, also="None")
    if checks.is_auto(span):
        values = extremes()
        low, high = float(values.min()), float(values.max())
        if low == high:
            raise ValueError(f"The training inputs give a constant, so {name}_range cannot be found. Give (low, high).")
        return bits, low, high + (high - low) / (2**bits - 1)
    if not isinstance(span, list | tuple | np.ndarray) or np.shape(np.array(span, object)) != (2,):
        raise ValueError(f"{name}_range={span!r} is not allowed: {name}_range must be (low, high), or 'auto'.")
    low = checks.number(f"the lower end of {name}_range", span[0])
    return bits, low, checks.number(f"the upper end of {name}_range", span[1], low, above=True)


def extremes(draft: Draft, signals: Signals, name: str, mask: Array | None = None) -> Array:
    """The least and the largest value of the signals, or of their masked sums, on the training inputs."""
    found: list[float] = []
    for _, values in draft.blocks(signals, f"{name}_range='auto'"):
        for part in np.array_split(values, -(-len(values) // 1024)):
            seen = part if mask is None else part @ mask.T
            found += [seen.min(), seen.max()]
    return np.array([min(found), max(found)])
