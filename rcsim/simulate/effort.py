"""Roughly how long a step of a stage takes, in the nanoseconds that `progress.pieces` asks for."""

from __future__ import annotations

from rcsim.network import Conv, DelayLoop, Dense, Distance, Hadamard, Recurrent, Spiking, Stage

# Of a dense product, in a nanosecond.
_MULTIPLY_ADDS = 4


def effort_of(stage: Stage) -> int:
    return 20 + stage.inputs + 2 * (stage.width + stage.state_size) + _beyond_its_values(stage)


def _beyond_its_values(stage: Stage) -> int:
    match stage:
        case Dense() | Distance():
            return stage.inputs * stage.width // _MULTIPLY_ADDS
        case Recurrent():
            return stage.input_weights.size + stage.weights.nnz
        case DelayLoop():
            return stage.mask.size * stage.substeps
        case Hadamard():
            return 10 * stage.signs.size
        case Conv():
            return stage.filters.size * stage.rows * stage.columns
        case Spiking():
            return stage.input_weights.size + stage.substeps * (stage.width + stage.weights.nnz)
    return 0
