"""What the runtimes of graph files share: the tensors of the signature, and the state between calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rcsim.devices.codes import ends_in
from rcsim.devices.driver import Driver
from rcsim.network import Array, DeviceError
from rcsim.trained.record import Trained

# From the input and perhaps the state, to the output and perhaps the next state.
Session = Callable[[list[Array]], Sequence[Array]]


class GraphDriver(Driver):
    """`info` has at least the name, title and version of the runtime."""

    def __init__(
        self,
        info: dict[str, Any],
        model: Trained | None,
        address: str | None,
        session: Session,
        shapes: Mapping[str, Sequence[int]],
        kind: np.dtype,
        description: Mapping[str, Any],
    ) -> None:
        self._session, self._kind, self._is_one_step = session, kind, shapes["input"][0] == 1
        self._ends = ends_in(description, address) if kind.kind == "i" else None
        info["precision"] = description.get("precision", "fixed" if self._ends else "float32")
        info |= {"inputs": shapes["input"][1], "outputs": shapes["output"][1], "state": shapes.get("state", (1, 0))[1]}
        super().__init__(info, model)
        self.reset()

    def reset(self) -> None:
        self._states = [np.zeros((1, self.info["state"]), self._kind)] * bool(self.info["state"])

    def _run(self, rows: Array) -> Array:
        outputs = np.empty((len(rows), self.info["outputs"]))
        size = 1 if self._is_one_step else max(1, len(rows))
        with np.errstate(over="ignore"):
            rows = (self._ends[0].encode(rows) if self._ends else rows).astype(self._kind)
        try:
            for start in range(0, len(rows), size):
                outputs[start : start + size], *self._states = self._session(
                    [rows[start : start + size], *self._states]
                )
        except Exception as error:  # The runtimes' errors share no base but this.
            raise DeviceError(f"{self.info['title']} failed to run the graph: {error}") from None
        return self._ends[1].coding.invert(outputs) if self._ends else outputs


def require_signature(shapes: Mapping[str, Sequence[int]], address: str | None) -> None:
    is_ours = list(shapes) in (["input", "output"], ["input", "state", "output", "next_state"])
    if not is_ours or any(len(shape) != 2 for shape in shapes.values()):
        raise ValueError(f"{address} is not a graph that rcsim exports: its inputs and outputs are {dict(shapes)}.")
