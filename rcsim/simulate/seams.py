"""Whether a run of a whole network may be cut in time, and whether two of its pieces then meet."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from rcsim.kernels.vector import aligned_zeros, lanes_of
from rcsim.network import AnyNetwork, Array, DelayLoop, Network, Recurrent, Taps
from rcsim.simulate.lanes import _SEAM, _gaps, _plan
from rcsim.simulate.resources import may_split_time


def can_split(network: AnyNetwork) -> bool:
    """Integers, spikes and a bench's noise need never forget their start, so they run in order."""
    if not isinstance(network, Network) or not may_split_time():
        return False
    return all(not stage.state_size or isinstance(stage, Recurrent | DelayLoop | Taps) for stage in network.stages)


def states_meet(network: Network, begun: Array, ended: Array) -> bool:
    """Stage by stage, by the rule for the seams between lanes."""
    edges = [*network.state_offsets, network.state_size]
    for index, (start, stop) in enumerate(pairwise(edges)):
        if np.array_equal(begun[start:stop], ended[start:stop]):
            continue
        stage = network.stages[index] if index < len(network.stages) else None
        first, second = (aligned_zeros((stop - start, lanes_of(begun.dtype)), begun.dtype) for _ in range(2))
        first[:], second[:] = begun[start:stop, None], ended[start:stop, None]
        ceiling = np.full(stop - start, np.inf)
        if isinstance(stage, Recurrent | DelayLoop):
            ceiling = _plan(stage, network.precision).ceiling(second)
        if not _gaps(first, second, ceiling)[0] <= _SEAM:
            return False
    return True
