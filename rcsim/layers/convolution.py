"""Random filters on images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rcsim import checks, limits
from rcsim.layers.draft import Draft, Signals
from rcsim.layers.feedforward import uniform_weights
from rcsim.layers.layer import Layer
from rcsim.network import Conv


class RandomConv(Layer):
    """Random filters slide over an image, and f of their responses is pooled in squares (Saxe et al. 2011).

    A row of X is one image, flattened row by row with the channels last, and so is the output, with a channel for each
    filter. `scale` treats all pixels alike.

    Parameters
    ----------
    filters : how many.
    image_shape : (rows, columns) or (rows, columns, channels).
    size : of a filter: one number, or (rows, columns). Filters stay inside the image.
    activation : f: "relu", "tanh", "sigmoid", "sine", "sign" or "identity".
    pool_size : of a square, likewise; 1 for no pooling. What fills no square is dropped.
    pooling : "mean" or "max".
    scaling : the weights lie in plus and minus this. "auto" is 2 / sqrt(a filter's weights).
    bias_scaling : likewise for each filter's bias.
    """

    def __init__(
        self,
        filters: int = 32,
        *,
        image_shape: Sequence[int] | None = None,
        size: int | Sequence[int] = 3,
        activation: str = "relu",
        pool_size: int | Sequence[int] = 2,
        pooling: str = "mean",
        scaling: float | str = "auto",
        bias_scaling: float = 0.5,
    ) -> None:
        self.filters = filters
        self.image_shape = image_shape
        self.size = size
        self.activation = activation
        self.pool_size = pool_size
        self.pooling = pooling
        self.scaling = scaling
        self.bias_scaling = bias_scaling

    @property
    def scaling_rule(self) -> str:
        return "together"

    def draw(self, draft: Draft, sources: Signals) -> Signals:
        filters, (rows, columns, channels) = checks.integer("filters", self.filters, 1, limits.UNITS), self._shape()
        if rows * columns * channels != draft.width(sources):
            raise ValueError(
                f"image_shape={self.image_shape} has {rows * columns * channels:,} values, but the layer is given "
                f"{draft.width(sources):,}. Give one image in each row, as in X.reshape(len(X), -1)."
            )
        size = _pair("size", self.size, rows, columns)
        pool = _pair("pool_size", self.pool_size, rows - size[0] + 1, columns - size[1] + 1)
        weights, bias = uniform_weights(draft, (filters, *size, channels), self.scaling, self.bias_scaling)
        stage = Conv(weights, bias, self.activation, rows, columns, *pool, self.pooling)
        if stage.width > limits.UNITS:
            raise ValueError(
                f"An output of the shape {stage.shape} is over the limit of {limits.UNITS:,} values. Lower filters, or "
                "raise pool_size."
            )
        return draft.add(stage, sources)

    def _shape(self) -> tuple[int, ...]:
        shape = self.image_shape
        if not isinstance(shape, list | tuple) or len(shape) not in (2, 3):
            raise ValueError(f"RandomConv needs image_shape, as (rows, columns) or with channels, but it is {shape!r}.")
        return tuple(checks.integer("each length of image_shape", length) for length in (*shape, 1)[:3])


def _pair(name: str, value: Any, rows: int, columns: int) -> tuple[int, int]:
    first, second = value if isinstance(value, list | tuple) and len(value) == 2 else (value, value)
    also = "such numbers for (rows, columns)"
    return checks.integer(name, first, 1, rows, also=also), checks.integer(name, second, 1, columns, also=also)
