"""The stage of spiking neurons."""

from __future__ import annotations

from dataclasses import dataclass

from scipy.sparse import csr_array

from rcsim import checks, limits
from rcsim.network.arrays import Array, require_array, require_state_fits
from rcsim.network.sparse import require_square

# A time constant this long still moves a float32 value in the shortest substep.
MAX_TIME = 10_000


@dataclass(frozen=True, eq=False)
class Spiking:
    """Leaky integrate-and-fire neurons. Times are in steps, and a substep lasts h = 1 / substeps. In each,

        I = bias + input_weights u + s
        v = I + (v - I) exp(-h / membrane_time), or 0 in the `refractory` substeps after a spike
        where v >= 1, the neuron spikes and v = 0
        s = s exp(-h / synapse_time) + weights spikes
        r = r exp(-h / filter_time) + (1 - exp(-h / filter_time)) spikes / h

    The output is r, in spikes a step. The state is v, s, the substeps that each neuron still rests, and r.
    """

    weights: csr_array
    input_weights: Array
    bias: Array
    membrane_time: float
    synapse_time: float
    filter_time: float
    refractory: int
    substeps: int

    def __post_init__(self) -> None:
        require_array("input_weights", self.input_weights, None, None)
        require_array("bias", self.bias, self.width)
        require_square("weights", self.weights, self.width)
        for name in ("membrane_time", "synapse_time", "filter_time"):
            checks.number(name, getattr(self, name), 0, MAX_TIME, above=True)
        checks.integer("substeps", self.substeps, 1, limits.SUBSTEPS)
        checks.integer("refractory", self.refractory, 0, MAX_TIME * self.substeps)
        require_state_fits(self.state_size, "shape")

    @property
    def inputs(self) -> int:
        return self.input_weights.shape[1]

    @property
    def width(self) -> int:
        return self.input_weights.shape[0]

    @property
    def state_size(self) -> int:
        return 4 * self.width

    def refusal(self, back_end: str) -> ValueError:
        return ValueError(
            f"{back_end} cannot hold the Spiking stage of a Liquid: other rounding moves a spike, and all that follow. "
            "Use an ESN with a leak, or run the Liquid in Python with stream()."
        )
