"""The simulator as a device."""

from __future__ import annotations

from rcsim import simulate
from rcsim.data.sequences import bounds_of
from rcsim.devices.driver import Driver, require_fitted
from rcsim.network import Array
from rcsim.trained.record import Trained


class Simulator(Driver):
    def __init__(self, model: Trained | None, address: str | None) -> None:
        if address is not None:
            raise ValueError("The simulator runs in this process, and takes no address.")
        model = require_fitted(model)
        self._network = network = model.network
        sizes = {"inputs": network.inputs, "outputs": network.outputs, "state": network.state_size}
        super().__init__({"name": "simulator", "precision": network.precision} | sizes, model)
        self.reset()

    def reset(self) -> None:
        self._state = self._network.start_state()

    def _run(self, rows: Array) -> Array:
        return simulate.outputs(self._network, rows, bounds_of([len(rows)]), self._state)
