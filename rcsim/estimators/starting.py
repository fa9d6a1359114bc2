"""Which state a new model's runs start from."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rcsim import simulate
from rcsim.layers import Draft
from rcsim.network import Array, DelayLoop, Network, Scaling, Signature, Taps
from rcsim.network.rows import blocks


@dataclass(frozen=True)
class LateStart:
    """A start that follows the means of all the pieces so far, while the training itself began at zero.

    `sums` are those of the inputs and of the fed-back targets, and `given` is as in `simulate.with_start`.
    """

    given: tuple[int, ...]
    rows: int = 0
    sums: tuple[Array | float, Array | float] = (0.0, 0.0)

    def after(self, network: Network, inputs: Array, targets: Array) -> LateStart:
        sums = [self.sums[0], self.sums[1]]
        for place, values in enumerate([inputs, targets] if network.has_feedback else [inputs]):
            sums[place] = sums[place] + sum(np.nansum(block, axis=0) for (block,) in blocks(values))
        return replace(self, rows=self.rows + len(inputs), sums=(sums[0], sums[1]))

    def given_to(self, network: Network) -> Network:
        inputs, outputs = (np.divide(each, self.rows) for each in self.sums)
        return simulate.with_start(network, inputs, outputs if network.has_feedback else None, self.given)


def started(
    network: Network, draft: Draft, signature: Signature, targets: Array, is_raw: bool, is_fixed: bool
) -> tuple[Network, LateStart | None]:
    """With the state that the mean input settles to, unless that has to wait for the training.

    It waits where the inputs are raw, since `partial_fit` then promises the weights of one `fit`. There a readout
    that sees the first steps keeps the start that it saw, and delay lines and taps keep the zeros of their equations.
    """
    keeps_zero = signature.pool or not signature.washout or any(isinstance(each, DelayLoop) for each in network.stages)
    if not network.state_size or network.externals or (is_raw and keeps_zero):
        return network, None
    taps = (index for index, stage in enumerate(network.stages) if is_raw and isinstance(stage, Taps))
    given = (*draft.given, *taps)
    if is_raw and not is_fixed:
        return network, LateStart(given)
    fed_back = Scaling.standardising(targets).offset if network.has_feedback and not signature.classes else None
    return simulate.with_start(network, Scaling.standardising(draft.inputs).offset, fed_back, given), None
