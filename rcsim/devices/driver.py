"""What the built-in devices share."""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod
from contextlib import ExitStack
from copy import copy
from typing import Any, Protocol, Self

from rcsim.data.sequences import as_inputs
from rcsim.network import AnyNetwork, Array, DeviceError, Signature, without_bench


class Model(Protocol):
    """A fitted estimator."""

    network_: AnyNetwork
    signature_: Signature
    probe_: Array


def require_fitted(model: Any) -> Model:
    if not hasattr(model, "network_"):
        raise ValueError(f"The model must be a fitted Regressor or Classifier, but it is {model!r}.")
    if model.network_.externals:
        raise ValueError(
            "This model's reservoir is hardware, which no other device can run. model.over_states() is its readout."
        )
    return model


def deployed(model: Model) -> Model:
    """Without a delay line's bench, which only the simulator has."""
    bare = copy(model)
    bare.network_ = without_bench(model.network_)
    return bare


class Driver(ABC):
    """A `Device` that checks its blocks and closes at the end of a `with`."""

    def __init__(self, info: dict[str, Any], model: Model | None) -> None:
        self.info = info
        self._signature = None if model is None else require_fitted(model).signature_
        self._held_resources = ExitStack()
        self._release = weakref.finalize(self, self._held_resources.close)

    def owning(self, resources: ExitStack) -> Self:
        """Takes over what is on the stack, to release it when it is closed or forgotten."""
        self._held_resources.push(resources.pop_all())
        return self

    def run(self, block: Any) -> Array:
        """Raw inputs (steps, inputs) to raw outputs (steps, outputs). The state carries over."""
        self._require_open()
        inputs = as_inputs(block, self.info["inputs"], self._signature, "The block", "the device")
        if len(inputs) > 1:
            raise ValueError(f"A device runs one sequence at a time, but the block has {len(inputs)}.")
        self.require_runnable(inputs.values)
        return self._run(inputs.values)

    def require_runnable(self, rows: Array) -> None:  # noqa: B027
        """Refuses rows that would harm the device, before any of them is run."""

    def close(self) -> None:
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<device {self.info['name']}>"

    def _require_open(self) -> None:
        if not self._release.alive:
            raise DeviceError(f"The device {self.info['name']} is closed.")

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def _run(self, rows: Array) -> Array: ...
