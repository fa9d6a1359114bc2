"""The step driver, for whatever needs one step's output before it can take the next."""

from __future__ import annotations

from typing import Any

import numpy as np

from rcsim import progress
from rcsim.kernels import steps
from rcsim.network import Array, Network
from rcsim.simulate import faults
from rcsim.simulate.programs import network_program

OPEN_LOOP = np.empty((0, 2), np.int64)


def no_limits(outputs: int) -> Array:
    return np.full((2, outputs), [[-np.inf], [np.inf]])


class Stepper:
    """A network and one state, which `state` shows and through which it can be set."""

    def __init__(self, network: Network) -> None:
        self.network = network
        program = network_program(network)
        work = program.new_work()
        self.state = work[: network.state_size]
        self.state[:] = network.start_state()
        maps = (network.output_scaling, network.input_scaling)
        parts = [network.readout.weights.ravel(), network.readout.bias]
        parts += [part for m in maps for part in (m.offset, m.scale)]
        doubles = np.concatenate([*parts, *(no_limits(network.outputs) if network.limits is None else network.limits)])
        self._limits = doubles[-2 * network.outputs :].reshape(2, -1)
        self._machine = (program.operations, program.integers, program.reals, doubles, work)
        self._effort = program.effort
        self._no_features = np.empty((0, 0), network.precision)
        self.input, self.output = np.empty((1, network.inputs)), np.empty((1, network.outputs))
        self.features = np.empty((1, network.readout.inputs), network.precision)
        self._one_step = (*self._machine, self.input, self.output, self.features, OPEN_LOOP)

    def __reduce__(self) -> tuple[Any, ...]:
        # The arrays here are views of one another, which a copy of each would not be.
        return Stepper, (self.network,), (self.state.copy(),)

    def __setstate__(self, saved: tuple[Array]) -> None:
        self.state[:] = saved[0]

    def hold(self, limits: Array) -> None:
        """From now on the outputs stay within these: a row of the lowest raw values, and one of the highest."""
        self._limits[:] = self.network.output_scaling.apply(limits)

    def step(self, number: int) -> bool:
        """From `input` to `features` and `output`. False, with the state untouched, if the input is not finite."""
        done = steps.run_network(*self._one_step)
        if done == 0:
            raise faults.diverged(self.network, f"step {number}")
        return done == 1

    def run(
        self, inputs: Array, features: Array | None = None, loop: Array = OPEN_LOOP, first: int = 0, name: str = ""
    ) -> Array:
        """The raw outputs. Each row (input, output) of `loop` feeds that output back as that input.

        `features` gets what the readout reads. An error counts the steps from `first` and adds `name`.
        """
        inputs = np.array(inputs, np.float64, order="C")
        outputs = np.empty((len(inputs), self.network.outputs))
        for rows in progress.pieces(len(inputs), self._effort):
            if start := rows.start:
                inputs[start, loop[:, 0]] = outputs[start - 1, loop[:, 1]]
                progress.report(start, len(inputs))
            kept = self._no_features if features is None else features[rows]
            done = steps.run_network(*self._machine, inputs[rows], outputs[rows], kept, loop)
            if done < len(outputs[rows]):
                where = f"step {first + start + max(done, 0)}{name}"
                raise faults.diverged(self.network, where, closed_loop=bool(len(loop)))
        return outputs
