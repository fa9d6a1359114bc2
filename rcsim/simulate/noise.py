"""The noise that a reservoir's units get during training. It enters as further inputs."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from rcsim.network import Array, Recurrent, Stage

# So many values are drawn at a time, which stay in the cache.
_CHUNK = 2**15


@dataclass(frozen=True, eq=False)
class NoisyRecurrent(Recurrent):
    """After its own inputs it has one for each unit, whose weight is `noise`."""

    @property
    def inputs(self) -> int:
        return super().inputs + self.width


@dataclass(frozen=True)
class Noise:
    """Depends only on the seed, the stage and the row, so a second pass, or one in pieces, meets the same values."""

    seed: int
    first_row: int = 0

    def after(self, rows: int) -> Noise:
        return replace(self, first_row=self.first_row + rows)

    def beside(self, inputs: Array, index: int, rows: slice, width: int) -> Array:
        """The inputs in these rows, and then `width` values that are uniform between -1 and 1."""
        source = np.random.PCG64([self.seed, index]).advance((self.first_row + rows.start) * width)
        random, own, step = np.random.Generator(source), inputs.shape[1], max(1, _CHUNK // width)
        joined = np.empty((len(inputs), own + width), inputs.dtype)
        joined[:, :own] = inputs
        for start in range(0, len(inputs), step):
            part = joined[start : start + step, own:]
            part[:] = 2 * random.random(part.shape) - 1
        return joined


def with_noise_inputs(stage: Stage) -> Stage:
    if not (isinstance(stage, Recurrent) and stage.noise):
        return stage
    return NoisyRecurrent(*(getattr(stage, field.name) for field in fields(stage)))
