"""A trained model as frozen data, which is all that a back end sees."""

from rcsim.network.device import Device, DeviceError
from rcsim.network.network import FEEDBACK, INPUT, PRECISIONS, Network, Scaling
from rcsim.network.signature import Signature
from rcsim.network.stages import (
    ACTIVATIONS,
    NONLINEARITIES,
    Array,
    DelayLoop,
    Dense,
    Recurrent,
    Stage,
    Taps,
)

__all__ = [
    "ACTIVATIONS",
    "FEEDBACK",
    "INPUT",
    "NONLINEARITIES",
    "PRECISIONS",
    "Array",
    "DelayLoop",
    "Dense",
    "Device",
    "DeviceError",
    "Network",
    "Recurrent",
    "Scaling",
    "Signature",
    "Stage",
    "Taps",
]
