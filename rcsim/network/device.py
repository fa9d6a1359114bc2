"""What rcsim asks of anything that runs a model."""

from __future__ import annotations

from typing import Any, Protocol

from rcsim.network.stages import Array


class DeviceError(RuntimeError):
    """A device failed, or answered something that it must not."""


class Device(Protocol):
    """Runs a model and carries its state from block to block. Any object with these members will do."""

    @property
    def info(self) -> dict[str, Any]:
        """What the device is, for reports."""

    def reset(self) -> None:
        """Returns to the zero state."""

    def run(self, block: Array) -> Array:
        """Raw inputs (steps, inputs) to raw outputs (steps, outputs)."""

    def close(self) -> None:
        """Releases whatever the device holds."""
