"""The stages without state. Each is checked when it is made, because the kernels check nothing."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

from rcsim import checks, limits
from rcsim.network.arrays import Array, require_array, require_indices

ACTIVATIONS = ("tanh", "sigmoid", "relu", "sine", "sign", "identity")
POOLINGS = ("mean", "max")

# "log" takes no argument below this, and "sqrt" none below 0.
LOG_FLOOR = 1e-12


@dataclass(frozen=True, eq=False)
class Dense:
    """y = gain f(weights u + bias)."""

    weights: Array
    bias: Array
    activation: str = "identity"
    gain: float = 1.0

    state_size: ClassVar[int] = 0

    def __post_init__(self) -> None:
        require_array("weights", self.weights, None, None)
        require_array("bias", self.bias, self.width)
        checks.choice("activation", self.activation, (*ACTIVATIONS, "log", "sqrt"))
        checks.number("gain", self.gain, 0, above=True)

    @property
    def inputs(self) -> int:
        return self.weights.shape[1]

    @property
    def width(self) -> int:
        return self.weights.shape[0]


@dataclass(frozen=True, eq=False)
class Product:
    """y[i] = u[left[i]] u[right[i]]. Higher powers are chains of these."""

    inputs: int
    left: Array
    right: Array

    state_size: ClassVar[int] = 0

    def __post_init__(self) -> None:
        require_indices("left", self.left, checks.integer("inputs", self.inputs), None)
        require_indices("right", self.right, self.inputs, self.width)

    @property
    def width(self) -> int:
        return len(self.left)

    def refusal(self, back_end: str) -> ValueError:
        return ValueError(
            f"{back_end} cannot hold the Product stage of NVAR or a polynomial or chi-squared map. Export to 'onnx' or "
            "'c', or use a RandomLayer."
        )


@dataclass(frozen=True, eq=False)
class Distance:
    """y[i] = exp(-gamma[i] |u - centres[i]|^2). The differences come first, so that no digits cancel."""

    centres: Array
    gamma: Array

    state_size: ClassVar[int] = 0

    def __post_init__(self) -> None:
        require_array("centres", self.centres, None, None)
        require_array("gamma", self.gamma, self.width)
        checks.number("gamma", self.gamma.min(), 0, above=True)

    @property
    def inputs(self) -> int:
        return self.centres.shape[1]

    @property
    def width(self) -> int:
        return self.centres.shape[0]

    def refusal(self, back_end: str) -> ValueError:
        return _floats_only(back_end, "Distance stage of RadialBasis, Nystroem or Kernel", "RandomFourier")


@dataclass(frozen=True, eq=False)
class Hadamard:
    """y = gain [cos z, sin z]. With u filled up with zeros, and H the Hadamard matrix of 1 and -1, block b is

        H (gaussian[b] * (H (signs[b] * u))[order[b]])

    and z is `scales` times the first values of the blocks side by side.
    """

    inputs: int
    signs: Array
    order: Array
    gaussian: Array
    scales: Array
    gain: float

    state_size: ClassVar[int] = 0

    def __post_init__(self) -> None:
        require_array("signs", self.signs, None, None)
        blocks, size = self.signs.shape
        require_indices("order", self.order, size, blocks, size)
        require_array("gaussian", self.gaussian, blocks, size)
        require_array("scales", self.scales, None)
        checks.integer("inputs", self.inputs, 1, size)
        checks.number("gain", self.gain, 0, above=True)
        if size.bit_count() != 1 or size < 2 or not (blocks - 1) * size < len(self.scales) <= blocks * size:
            raise ValueError(f"{len(self.scales)} scales do not fit {blocks} blocks of a power of two, here {size}.")

    @property
    def width(self) -> int:
        return 2 * len(self.scales)

    @property
    def size(self) -> int:
        return self.signs.shape[1]

    def refusal(self, back_end: str) -> ValueError:
        return _floats_only(back_end, "Hadamard stage of Fastfood", "RandomFourier")


@dataclass(frozen=True, eq=False)
class Conv:
    """Each of the `filters` (count, rows, columns, channels) slides over an image; f and the pooling follow.

    The image and the output lie row by row, with the channels last. Filters stay inside the image, the pooled squares
    do not overlap, and what fills no square is dropped.
    """

    filters: Array
    bias: Array
    activation: str
    rows: int
    columns: int
    pool_rows: int
    pool_columns: int
    pooling: str

    state_size: ClassVar[int] = 0

    def __post_init__(self) -> None:
        require_array("filters", self.filters, None, None, None, None)
        require_array("bias", self.bias, len(self.filters))
        checks.choice("activation", self.activation, ACTIVATIONS)
        checks.choice("pooling", self.pooling, POOLINGS)
        for axis, name in enumerate(("rows", "columns"), 1):
            size = self.filters.shape[axis]
            places = checks.integer(name, getattr(self, name), size) - size + 1
            checks.integer(f"pool_{name}", getattr(self, f"pool_{name}"), 1, places)
        pooled = self.pool_rows * self.pool_columns * len(self.filters)
        limits.require(pooled, limits.STEP_VALUES, "A square pools {} responses", "Lower filters or pool_size.")

    @property
    def inputs(self) -> int:
        return self.rows * self.columns * self.filters.shape[3]

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of the output: rows, columns and filters."""
        count, rows, columns, _ = self.filters.shape
        return (self.rows - rows + 1) // self.pool_rows, (self.columns - columns + 1) // self.pool_columns, count

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def refusal(self, back_end: str) -> ValueError:
        return _floats_only(back_end, "Conv stage of RandomConv", "a RandomLayer")


def _floats_only(back_end: str, stage: str, alternative: str) -> ValueError:
    return ValueError(
        f"{back_end} cannot hold the {stage}. Export the float model to 'onnx' or 'c', or use {alternative}."
    )
