"""The ends of a step that takes floats, which keep a NaN or infinite sample out of the state."""

from __future__ import annotations

import numpy as np

from rcsim.export.onnx_graph import Graph
from rcsim.network import Scaling, Signature


def gate_state(signature: Signature, inputs: int) -> int:
    """How many values the gate appends to the state: for a model that fills, each input's last one less its offset."""
    return inputs if signature.fill else 0


class Gate:
    """`value` is the scaled input, and `state` the `size` values of the state tensor that are the network's."""

    def __init__(self, graph: Graph, signature: Signature, scaling: Scaling, size: int, prefix: str = "") -> None:
        self._graph, self._prefix, self._kept = graph, prefix, []
        self.state, centred = f"{prefix}state", graph.centred(f"{prefix}input", scaling)
        self.value = graph.divided(centred, scaling)
        if kept := gate_state(signature, len(scaling)):
            last = graph.columns(self.state, size, size + kept) if size else self.state
            self.state = graph.columns(self.state, 0, size) if size else ""
            self._kept = [graph.node("Where", self._is_finite(graph.node("Abs", self.value)), centred, last)]
            self.value = graph.divided(self._kept[0], scaling)

    def close(self, output: str, next_state: str, *, may_overflow: bool) -> None:
        """A step with a bad sample gives NaN and keeps its state. So does one whose next state overflows."""
        graph, prefix = self._graph, self._prefix
        tested = [self.value, next_state] if next_state and may_overflow else [self.value]
        total = graph.node("ReduceSum", graph.node("Abs", graph.joined(tested)), graph.integers([1]))
        is_good = self._is_finite(total)
        graph.node("Where", is_good, output, graph.floats(np.nan), output=f"{prefix}output")
        if parts := [next_state, *self._kept] if next_state else self._kept:
            graph.node("Where", is_good, graph.joined(parts), f"{prefix}state", output=f"{prefix}next_state")

    def _is_finite(self, size: str) -> str:
        """More toolchains have Less than IsNaN and IsInf, and it is false for NaN."""
        return self._graph.node("Less", size, self._graph.floats(np.finfo(np.float32).max))
