"""The stages with a state, and the union of all. Each is checked when it is made, because the kernels check nothing."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from rcsim import checks, limits
from rcsim.network.arrays import Array, require_array, require_state_fits
from rcsim.network.device import Device, as_json
from rcsim.network.maps import ACTIVATIONS, Conv, Dense, Distance, Hadamard, Product
from rcsim.network.scope import Scope, bench_refusal, require_converter
from rcsim.network.sparse import require_square
from rcsim.network.spiking import Spiking

NONLINEARITIES = ("sine", "sine-squared", "mackey-glass", "tanh")
# The nonlinearity of a delay loop that has a curve.
MEASURED = "measured"


@dataclass(frozen=True, eq=False)
class Recurrent:
    """x[n] = (1 - leak) x[n-1] + leak f(weights x[n-1] + input_weights u[n] + bias). The state is x.

    Only while the readout is trained, f's argument also gets values that are uniform in plus and minus `noise`.
    """

    weights: csr_array
    input_weights: Array
    bias: Array
    leak: float
    activation: str
    noise: float = 0.0

    def __post_init__(self) -> None:
        checks.number("noise", self.noise, 0)
        require_array("input_weights", self.input_weights, None, None)
        require_array("bias", self.bias, self.width)
        require_square("weights", self.weights, self.width)
        checks.number("leak", self.leak, 0, 1, above=True)
        checks.choice("activation", self.activation, ACTIVATIONS)

    @property
    def inputs(self) -> int:
        return self.input_weights.shape[1]

    @property
    def width(self) -> int:
        return self.input_weights.shape[0]

    @property
    def state_size(self) -> int:
        return self.width


@dataclass(frozen=True, eq=False)
class DelayLoop:
    """dx/dt = -x(t) + feedback_gain f(x(t - tau) + input_gain J(t) + phase), on `substeps` points a node.

    With D = (nodes + shift) substeps points in the delay, point j of node i is

        z    = (1 - blend) x[j-D-1] + blend x[j-D] + input_gain mask[i] u + phase
        x[j] = decay x[j-1] + (1 - decay) feedback_gain f(z)

    The output is x at the last point of each node. The state is the last D + 1 points, oldest first.

    A `MEASURED` f is the `curve`, rows of z and f(z) with z rising: straight between them, and flat beyond.
    With `dac_bits`, mask[i] u is rounded as in a `Scope`, in the range from `dac_low` to `dac_high`.
    """

    mask: Array
    nonlinearity: str
    feedback_gain: float
    input_gain: float
    phase: float
    spacing: float
    shift: int
    substeps: int
    exponent: float
    curve: Array | None = None
    dac_bits: int = 0
    dac_low: float = 0.0
    dac_high: float = 0.0

    def __post_init__(self) -> None:
        require_array("mask", self.mask, None, None)
        checks.choice("nonlinearity", self.nonlinearity, NONLINEARITIES if self.curve is None else (MEASURED,))
        if self.curve is not None:
            require_array("curve", self.curve, None, 2)
            checks.integer("the number of points in the curve", len(self.curve), 2, limits.CURVE_POINTS)
            if (np.diff(self.curve[:, 0]) <= 0).any():
                raise ValueError("The curve's z must rise from each point to the next.")
            with np.errstate(all="ignore"):
                if not np.isfinite(self.pieces("float32")).all():
                    raise ValueError("float32 cannot hold the measured curve or its slopes. Change its units.")
        for name in ("feedback_gain", "input_gain", "phase"):
            checks.number(name, getattr(self, name))
        if self.spacing != math.inf:
            checks.number("spacing", self.spacing, 0, above=True, also="inf")
        checks.integer("shift", self.shift, 0)
        checks.integer("substeps", self.substeps, also="'auto'")
        checks.number("exponent", self.exponent, 0, 1000, above=True)
        require_converter("dac", self.dac_bits, self.dac_low, self.dac_high)
        require_state_fits(self.state_size, "nodes, shift or substeps")

    @property
    def inputs(self) -> int:
        return self.mask.shape[1]

    @property
    def width(self) -> int:
        return self.mask.shape[0]

    @property
    def state_size(self) -> int:
        return (self.width + self.shift) * self.substeps + 1

    @property
    def decay(self) -> float:
        """What the node keeps of its value over one substep: the linear part, integrated exactly."""
        return math.exp(-self.spacing / self.substeps)

    @property
    def blend(self) -> float:
        """Where in a substep f is sampled: the centroid of the node's exponential memory.

        That makes the rule second order, and turns it into the instantaneous map as the spacing grows.
        """
        step = self.spacing / self.substeps
        return 0.5 + step / 12 if step < 1e-4 else -1 / math.expm1(-step) - 1 / step

    def require_no_dac(self, back_end: str) -> None:
        if self.dac_bits:
            raise bench_refusal(back_end)

    def pieces(self, precision: str) -> Array:
        """(3, points): the curve's z and f(z), and its slope from there on, which follows the rounded points."""
        assert self.curve is not None
        z, f = self.curve.T.astype(precision).astype(np.float64)
        rises, runs = np.diff(f, append=f[-1]), np.diff(z, append=z[-1])
        return np.array([z, f, np.divide(rises, runs, out=np.zeros_like(z), where=runs > 0)], precision)


@dataclass(frozen=True, eq=False)
class Taps:
    """y[n] = [u[n], u[n - stride], ...], `delays` copies in all. The state is the past u, oldest first."""

    inputs: int
    delays: int
    stride: int

    def __post_init__(self) -> None:
        for name in ("inputs", "delays", "stride"):
            checks.integer(name, getattr(self, name))
        require_state_fits(self.state_size, "delays or stride")
        checks.integer("stride", self.stride, 1, limits.STATE)

    @property
    def width(self) -> int:
        return self.inputs * self.delays

    @property
    def state_size(self) -> int:
        return self.inputs * (self.delays - 1) * self.stride

    @property
    def places(self) -> Array:
        """Where each output lies in the state with the input behind it."""
        starts = self.state_size - np.arange(self.delays) * self.stride * self.inputs
        return (starts[:, None] + np.arange(self.inputs)).ravel()


@dataclass(frozen=True, eq=False)
class External:
    """Whatever a device answers, less `offset`. `info` is the device's, as JSON.

    The real state is in the device. The one value here says at which of its runs the device must be; 0 is its reset.
    Copies share the device, and files and pickles drop it.
    """

    inputs: int
    width: int
    info: str
    device: Device | None = field(default=None, metadata={"is_stored": False})
    offset: Array | None = None
    # Just drawn. Measuring is costly, so the offset waits for the first answers of the training.
    is_new: bool = field(default=False, metadata={"is_stored": False})

    state_size: ClassVar[int] = 1

    def __post_init__(self) -> None:
        for name in ("inputs", "width"):
            checks.integer(name, getattr(self, name))
        if not isinstance(self.described, dict):
            raise ValueError("info must be a JSON object.")
        if self.offset is not None:
            require_array("offset", self.offset, self.width)
        # An older file may hold paths, which as_json leaves out of the next one.
        vars(self)["info"] = as_json(vars(self).pop("described"))

    def take_offset(self, offset: Array) -> None:
        vars(self).update(offset=offset if offset.any() else None, is_new=False)

    @cached_property
    def described(self) -> dict[str, Any]:
        return checks.document(json.loads, self.info)

    def __reduce__(self) -> tuple[Any, ...]:
        return External, (self.inputs, self.width, self.info, None, self.offset)

    def __deepcopy__(self, memo: Any) -> External:
        return self

    def refusal(self, back_end: str) -> ValueError:
        return ValueError(
            f"{back_end} cannot hold the External stage of a Hardware layer. Train in floats; model.over_states() is "
            "then the readout alone, which takes measured states, and can be quantized and exported."
        )


Stage = Dense | Product | Distance | Hadamard | Conv | Recurrent | DelayLoop | Taps | Scope | Spiking | External
