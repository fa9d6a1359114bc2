"""Raw sound or vibration as the levels of its bands."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

import numpy as np

from rcsim import checks, limits
from rcsim.layers.draft import Draft, Signals
from rcsim.layers.layer import Layer
from rcsim.network import Array, Dense, Levels

# Bands are evenly wide below this share of the sample rate, and widen above it. At 8 kHz that is the mel scale.
_KNEE = 700 / 8000
_LOWEST = 0.01


@dataclass(eq=False, repr=False)
class Bands(Layer):
    """h = log(floor + the mean size of a band-pass filter's output over a frame), one row for each frame.

    It stands first in a `Stack`, whose other layers then take a step for each frame. Each channel has its own bands,
    which lie on the mel scale up to half the sample rate.

    Parameters
    ----------
    bands : the filters for each channel.
    frame : the samples for each row.
    floor : in decibels against the standard deviation of the training data. Fainter levels are not told apart.
    silence : in the same decibels. Frames whose mean level over the bands is lower are not pooled. None pools all.
    """

    bands: int = 16
    _: KW_ONLY
    frame: int = 128
    floor: float = -60.0
    silence: float | None = None

    has_state = True

    def draw(self, draft: Draft, sources: Signals) -> Signals:
        frame = checks.integer("frame", self.frame, 2, limits.FRAME)
        if (longest := int(np.diff(draft.bounds).max())) < frame:
            raise ValueError(
                f"A frame of {frame:,} samples does not fit into the longest sequence, which has {longest:,}."
            )
        poles, gains = _filters(checks.integer("bands", self.bands, 1, 256))
        spread = float(np.sqrt(draft.glimpse(sources, "Bands").var(axis=0).mean())) or 1.0
        floor = spread * 10 ** (checks.number("floor", self.floor, -120, 20) / 20)
        stage = Levels(draft.width(sources), poles, frame, gains / frame, floor)
        levels = draft.add(stage, sources)
        if self.silence is not None:
            level = floor + spread * 10 ** (checks.number("silence", self.silence, -120, 40, also="None") / 20)
            draft.gate = draft.add(Dense(np.full((1, stage.width), 1 / stage.width), -np.log([level])), levels)
        return levels


def _filters(bands: int) -> tuple[Array, Array]:
    """The poles, and the gains that leave a tone at each centre as it is. Neighbours cross at half their power."""
    edges = _KNEE * np.expm1(np.linspace(*np.log1p(np.array([_LOWEST, 0.49]) / _KNEE), bands + 1))
    low, high = np.tan(np.pi * edges[:-1]), np.tan(np.pi * edges[1:])
    width, square = high - low, low * high
    poles = np.column_stack([2 * (1 - square), width - 1 - square]) / (1 + width + square)[:, None]
    return poles, width / (1 + width + square)
