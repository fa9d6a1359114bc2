"""A reservoir's gains and biases, adapted to its inputs without targets."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from rcsim.kernels.plasticity import adapt
from rcsim.layers.draft import Draft, Signals
from rcsim.network import FEEDBACK, Recurrent


@dataclass(frozen=True)
class Plasticity:
    """`passes` over the training inputs, toward outputs that are Gaussian with this mean and spread."""

    passes: int
    rate: float
    mean: float
    spread: float

    def adapted(self, stage: Recurrent, draft: Draft, sources: Signals) -> Recurrent:
        if not self.passes:
            return stage
        if stage.activation != "tanh" or FEEDBACK in sources:
            raise ValueError("plasticity needs activation='tanh', and no output feedback.")
        units = np.stack([np.ones(stage.width), stage.bias, *np.zeros((2, stage.width))])
        weights = stage.weights.data, stage.weights.indices.astype(np.int64), stage.weights.indptr.astype(np.int64)
        rule = stage.leak, self.rate, self.mean, self.spread**2
        for _ in range(self.passes):
            for drives, resets in draft.drives(sources, "An ESN with plasticity", stage):
                adapt(weights, rule, drives, resets, units)
        gains, biases = units[:2]
        if not np.isfinite(units).all() or gains.min() <= 0:
            raise ValueError(
                f"Intrinsic plasticity did not settle at plasticity_rate={self.rate:g}. Lower that or input_scaling, "
                "or raise state_spread."
            )
        scaled = sparse.csr_array(stage.weights * gains[:, None])
        return replace(stage, weights=scaled, input_weights=stage.input_weights * gains[:, None], bias=biases.copy())
