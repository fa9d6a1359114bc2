"""Band levels, in floats and in integers. The state is laid out as the stage says."""

from __future__ import annotations

import math

from rcsim.kernels.compiling import kernel
from rcsim.network import Array
from rcsim.network.levels import LOG_FRACTION, OCTAVE_CELLS

# Added to each input. In digital silence the filters would otherwise decay to the tiny numbers that are slow.
_TRICKLE = 1e-20
_CELL_BITS = OCTAVE_CELLS.bit_length() - 1


@kernel
def _ends_frame(state: Array, frame: int) -> bool:
    state[0] = (int(state[0]) + 1) % frame
    return bool(state[0] == 0)


@kernel
def step(constants: Array, bands: int, frame: int, state: Array, values: Array, output: Array) -> bool:
    """`constants` has each band's first pole, second pole and gain, then the floor. Returns whether a frame ends."""
    channels, width = len(values), len(values) * bands
    first, second, gains = constants[:bands], constants[bands:], constants[2 * bands :]
    for channel in range(channels):
        state[1 + channels + channel] = values[channel] - state[1 + channels + channel] + _TRICKLE
        change = state[1 + channels + channel]  # Rounded as the states are.
        state[1 + channels + channel], state[1 + channel] = state[1 + channel], values[channel]
        newer = state[1 + 2 * channels + channel * bands :]
        older, sums = newer[width:], newer[2 * width :]
        for band in range(bands):
            y = change + second[band] * older[band] + first[band] * newer[band]
            older[band], newer[band] = newer[band], y
            sums[band] += abs(y)
    if not _ends_frame(state, frame):
        return False
    sums = state[1 + 2 * channels + 2 * width :]
    for at in range(width):
        output[at], sums[at] = math.log(gains[at % bands] * sums[at] + constants[3 * bands]), 0
    return True


@kernel
def run(constants: Array, bands: int, frame: int, state: Array, inputs: Array, resets: Array, outputs: Array) -> None:
    """`outputs` has a row for each frame that ends here, and a spare one."""
    done = 0
    for row in range(len(inputs)):
        for at in range(len(state) if resets[row] else 0):
            state[at] = 0
        done += step(constants, bands, frame, state, inputs[row], outputs[done])


@kernel
def step_codes(constants: Array, state: Array, codes: Array, output: Array) -> bool:
    """`constants` has the six numbers named here, the first and the second poles, the floors and the octave."""
    frame, up, down, drop, shift, lowest = (
        constants[0],
        constants[1],
        constants[2],
        constants[3],
        constants[4],
        constants[5],
    )
    channels, width = len(codes), len(output)
    bands = width // channels
    first, second, floors = constants[6:], constants[6 + bands :], constants[6 + 2 * bands :]
    for channel in range(channels):
        # The 2 makes up for what the shift below drops on average.
        change = ((codes[channel] >> down) - (state[1 + channels + channel] >> down) << up) + 2
        state[1 + channels + channel], state[1 + channel] = state[1 + channel], codes[channel]
        newer = state[1 + 2 * channels + channel * bands :]
        older, sums = newer[width:], newer[2 * width :]
        for band in range(bands):
            y = change + (first[band] * newer[band] + second[band] * older[band] >> 32 << 2)
            older[band], newer[band] = newer[band], y
            sums[band] += abs(y) >> (drop & 63)
    if not _ends_frame(state, frame):
        return False
    sums, octave = state[1 + 2 * channels + 2 * width :], floors[width:]
    for at in range(width):
        level, exponent, sums[at] = sums[at] + floors[at], 0, 0
        while level >> exponent + 1:
            exponent += 1
        fraction = (level << LOG_FRACTION >> exponent) - (1 << LOG_FRACTION)
        cell, rest = fraction >> LOG_FRACTION - _CELL_BITS, fraction & (1 << LOG_FRACTION - _CELL_BITS) - 1
        within = octave[cell] + ((octave[cell + 1] - octave[cell]) * rest >> LOG_FRACTION - _CELL_BITS)
        output[at] = ((exponent << LOG_FRACTION) + within >> shift) + lowest
    return True
