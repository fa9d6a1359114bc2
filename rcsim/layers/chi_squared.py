"""The feature map of the additive chi-squared kernel, for histograms."""

from __future__ import annotations

import math

import numpy as np

from rcsim import checks, limits
from rcsim.layers.draft import Draft, Signals
from rcsim.layers.layer import Layer
from rcsim.network import Array, Dense, Product

_INTERVALS = {1: 0.8, 2: 0.5, 3: 0.4}


class AdditiveChi2(Layer):
    """Features whose dot product approaches sum 2 u v / (u + v), for inputs of at least 0 (Vedaldi and Zisserman 2012).

    With L the interval, they are sqrt(L u) and then, for j from 1 to steps - 1, sqrt(2 L u / cosh(pi j L)) times the
    cosine and the sine of j L log u. `RandomFourier` on top gives the generalised Gaussian kernel.

    Parameters
    ----------
    steps : the samples of the kernel's spectrum. Each input gives 2 steps - 1 features.
    interval : between the samples. "auto" is 0.8, 0.5 and 0.4 for up to three steps, and falls with their root beyond.
    """

    def __init__(self, steps: int = 2, *, interval: float | str = "auto") -> None:
        self.steps = steps
        self.interval = interval

    @property
    def scaling_rule(self) -> str:
        return "uncentred"

    def draw(self, draft: Draft, sources: Signals) -> Signals:
        inputs = draft.width(sources)
        steps = checks.integer("steps", self.steps)
        if (width := (2 * steps - 1) * inputs) > limits.UNITS:
            raise ValueError(
                f"{inputs:,} inputs and steps={steps} give {width:,} features, over the limit of {limits.UNITS:,}."
            )
        # Its stages are dense, and the simulator keeps a copy of each.
        checks.require_memory(48 * steps * inputs**2, f"AdditiveChi2 on {inputs:,} inputs", "Use fewer bins.")
        interval = _INTERVALS.get(steps, 0.4 * math.sqrt(3 / steps))
        if not checks.is_auto(self.interval):
            interval = checks.number("interval", self.interval, 0, above=True, also="'auto'")
        for rows, values in draft.blocks(sources, "AdditiveChi2"):
            if values.min() < 0:
                row, column = np.argwhere(values < 0)[0]
                raise ValueError(
                    f"AdditiveChi2 is for counts and histograms, but its input {column} is below 0 in row "
                    f"{rows.start + row}."
                )

        def for_each_input(factors: Array, biases: Array, activation: str, reads: Signals) -> Signals:
            stage = Dense(np.kron(factors[:, None], np.eye(inputs)), np.repeat(biases, inputs), activation)
            return draft.add(stage, reads)

        frequencies = interval * np.arange(steps)
        shares = (
            np.where(frequencies > 0, 4, 2) * interval * np.exp(-np.logaddexp(*np.outer([1, -1], np.pi * frequencies)))
        )
        roots = for_each_input(shares, np.zeros(steps), "sqrt", sources)
        # The cosine of frequency 0, then a cosine and a sine of each other.
        samples = np.arange(1, 2 * steps) // 2
        phases = np.where(np.arange(2 * steps - 1) % 2 | (samples == 0), np.pi / 2, 0)
        logs = for_each_input(np.ones(1), np.zeros(1), "log", sources)
        waves = for_each_input(frequencies[samples], phases, "sine", logs)
        left = (inputs * samples[:, None] + np.arange(inputs)).ravel()
        product = Product(draft.width(roots + waves), left, draft.width(roots) + np.arange(len(left)))
        return draft.add(product, roots + waves)
