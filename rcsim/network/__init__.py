"""A trained model as frozen data, which is all that a back end sees."""

from rcsim.network.arrays import Array
from rcsim.network.bench_effects import BENCH_NOTE, has_bench, without_bench
from rcsim.network.device import Device, DeviceError
from rcsim.network.formats import Cast, Format
from rcsim.network.integer_network import AnyNetwork, Coding, IntegerNetwork
from rcsim.network.integer_products import Factor, IntegerProduct
from rcsim.network.integer_stages import (
    IntegerDelayLoop,
    IntegerDense,
    IntegerRecurrent,
    IntegerStage,
    Mix,
    Sum,
    Table,
    Term,
    Units,
)
from rcsim.network.maps import ACTIVATIONS, LOG_FLOOR, Conv, Dense, Distance, Hadamard, Product
from rcsim.network.network import FEEDBACK, INPUT, PRECISIONS, SCALING_RULES, Network, Scaling
from rcsim.network.scope import EXACT_BITS, Scope
from rcsim.network.signature import Signature
from rcsim.network.spiking import Spiking
from rcsim.network.stages import MEASURED, NONLINEARITIES, DelayLoop, External, Recurrent, Stage, Taps

__all__ = [
    "ACTIVATIONS",
    "BENCH_NOTE",
    "EXACT_BITS",
    "FEEDBACK",
    "INPUT",
    "LOG_FLOOR",
    "MEASURED",
    "NONLINEARITIES",
    "PRECISIONS",
    "SCALING_RULES",
    "AnyNetwork",
    "Array",
    "Cast",
    "Coding",
    "Conv",
    "DelayLoop",
    "Dense",
    "Device",
    "DeviceError",
    "Distance",
    "External",
    "Factor",
    "Format",
    "Hadamard",
    "IntegerDelayLoop",
    "IntegerDense",
    "IntegerNetwork",
    "IntegerProduct",
    "IntegerRecurrent",
    "IntegerStage",
    "Mix",
    "Network",
    "Product",
    "Recurrent",
    "Scaling",
    "Scope",
    "Signature",
    "Spiking",
    "Stage",
    "Sum",
    "Table",
    "Taps",
    "Term",
    "Units",
    "has_bench",
    "without_bench",
]
