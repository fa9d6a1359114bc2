"""What a reservoir can compute, from its states alone, simulated or measured; and how stable a fitted model is."""

from rcsim.analysis.dynamics import NotApplicable, forgetting_time, lyapunov_exponent, state_entropy
from rcsim.analysis.echo_state import SchurTest, largest_singular_value, schur_test, spectral_radius
from rcsim.analysis.states import (
    MemoryCapacity,
    ProcessingCapacity,
    generalisation_rank,
    kernel_rank,
    memory_capacity,
    processing_capacity,
    singular_values,
)

__all__ = [
    "MemoryCapacity",
    "NotApplicable",
    "ProcessingCapacity",
    "SchurTest",
    "forgetting_time",
    "generalisation_rank",
    "kernel_rank",
    "largest_singular_value",
    "lyapunov_exponent",
    "memory_capacity",
    "processing_capacity",
    "schur_test",
    "singular_values",
    "spectral_radius",
    "state_entropy",
]
