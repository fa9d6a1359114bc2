"""A ReservoirPy model's graph of nodes as one rcsim layer and the weights of its readout."""

from __future__ import annotations

import sys
from collections.abc import Collection
from typing import Any

import numpy as np

from rcsim.interop import nodes
from rcsim.interop.nodes import kind_of, title_of
from rcsim.layers import ESN, Identity, Layer, Parallel, Stack
from rcsim.network import Array

# A source is a reservoir's node, or one of these.
_INPUT, _FEEDBACK = "input", "feedback"


class Graph:
    """Checked when it is made. `inputs` and `outputs` are the numbers of channels."""

    def __init__(self, model: Any) -> None:
        _require_model(model)
        self._model, self.readout = model, _readout_of(model)
        self._weights, self.intercepts = nodes.readout_of(self.readout)
        self._reservoirs = [node for node in model.execution_order if kind_of(node) in nodes.RESERVOIRS]
        self._require_plain_links()
        self.outputs = len(self.intercepts)
        self.inputs = self._input_width()
        self._reads = {node: self._sources_of(node) for node in (*self._reservoirs, self.readout)}
        if _FEEDBACK in self._reads[self.readout]:
            raise ValueError(f"{title_of(self.readout)} reads its own output, which only a reservoir can in rcsim.")

    def converted(self) -> tuple[Layer, bool, Array]:
        """The layer, whether there are direct links, and the readout's weights on the two."""
        read = set(self._reads[self.readout])
        direct = _INPUT in read and bool(self._reservoirs)
        layer, given = self._layer(self._reservoirs, [_INPUT], read - {_INPUT} if direct else read)
        return layer, direct, self._rearranged(self.readout, self._weights, given + [_INPUT] * direct)

    def _layer(self, members: list[Any], given: list[Any], wanted: Collection[Any]) -> tuple[Layer, list[Any]]:
        """The reservoirs `members` as a layer that reads `given`, and its outputs, among which are the `wanted`.

        Stacks and parallel layers pass whole signals on, so a reservoir may be given more than it reads.
        """
        branches: list[tuple[Layer, list[Any]]] = [(Identity(), given)] if set(given) & set(wanted) else []
        for group in self._connected(members):
            if len(group) == 1:
                branches.append((self._esn(group[0], given), group))
                continue
            rest = [node for node in group if set(self._reads[node]) & set(group)]
            own = set(wanted) & set(group)
            needed = own.union(*(self._reads[node] for node in rest))
            head, between = self._layer([node for node in group if node not in rest], given, needed)
            tail, outputs = self._layer(rest, between, own)
            branches.append((_in_series(head, tail), outputs))
        layers = [layer for layer, _ in branches]
        return layers[0] if len(layers) == 1 else Parallel(layers), [each for _, part in branches for each in part]

    def _connected(self, members: list[Any]) -> list[list[Any]]:
        """In groups with no link between them. Each node comes after those that it reads."""
        groups: list[list[Any]] = []
        for node in members:
            linked = [group for group in groups if set(group) & set(self._reads[node])]
            groups = [group for group in groups if group not in linked]
            groups.append([*(each for group in linked for each in group), node])
        return groups

    def _esn(self, node: Any, given: list[Any]) -> ESN:
        held = nodes.reservoir_of(node)
        is_fed_back = _FEEDBACK in self._reads[node]
        return ESN(
            len(held.bias),
            leak=held.leak,
            activation=held.activation,
            weights=held.weights,
            input_weights=self._rearranged(node, held.input_weights, given),
            bias=held.bias,
            feedback_weights=self._rearranged(node, held.input_weights, [_FEEDBACK]) if is_fed_back else None,
        )

    def _rearranged(self, node: Any, weights: Array, given: list[Any]) -> Array:
        """From the columns that the node reads to those of `given`, with zeros for what it does not read."""
        blocks = [np.zeros((len(weights), self._width(source))) for source in given]
        reads = self._reads[node]
        for source, block in zip(reads, np.hsplit(weights, np.cumsum([*map(self._width, reads)])[:-1]), strict=True):
            if source in given:
                blocks[given.index(source)] += block
        return np.hstack(blocks)

    def _width(self, source: Any) -> int:
        return {_INPUT: self.inputs, _FEEDBACK: self.outputs}.get(source) or source.output_dim

    def _sources_of(self, node: Any) -> list[Any]:
        """In ReservoirPy's order: the data, the parents, then what is fed back."""
        sources = [_INPUT] * (node in self._model.inputs)
        for parent in self._model.parents[node]:
            sources += self._sources_of(parent) if kind_of(parent) in nodes.WIRES else [parent]
        sources += [_FEEDBACK] * self._loops_into(node)
        if (width := sum(map(self._width, sources))) != node.input_dim:
            raise ValueError(
                f"{title_of(node)} takes {node.input_dim} values, but its links bring {width}. "
                "Only a model that is run on one array converts, not one that is run on a dict of them."
            )
        return sources

    def _loops_into(self, node: Any) -> int:
        return sum(delay > 0 and receiver is node for _, delay, receiver in self._model.edges)

    def _input_width(self) -> int:
        widths = {node.input_dim - self.outputs * self._loops_into(node) for node in self._model.inputs}
        if len(widths) > 1:
            raise ValueError(
                f"The input nodes {', '.join(map(title_of, self._model.inputs))} take different data, and an rcsim "
                "model has one input. Put one Input node before them."
            )
        if min(widths) < 1:
            raise ValueError("The model has no input, and an rcsim model needs one. Train it on a column of zeros.")
        return min(widths)

    def _require_plain_links(self) -> None:
        outputs, feeding = {self.readout}, {self.readout}
        for node in self._model.execution_order:
            if set(parents := self._model.parents[node]) & outputs:
                if kind_of(node) not in nodes.WIRES or len(parents) > 1 or self._loops_into(node):
                    raise ValueError(f"{title_of(node)} comes after the readout, which must be last in rcsim.")
                outputs.add(node)
        for sender, delay, receiver in self._model.edges:
            if delay > (sender in outputs):
                raise ValueError(
                    f"The link from {title_of(sender)} to {title_of(receiver)} has a delay of {delay}. "
                    "The only delay that converts is feedback from the readout, by one step."
                )
        for node in reversed(self._model.execution_order):
            if node in feeding:
                feeding.update(self._model.parents[node])
            elif node in self._reservoirs:
                raise ValueError(f"{title_of(node)} does not reach the readout, which is rcsim's only output.")


def _in_series(head: Layer, tail: Layer) -> Stack:
    if isinstance(tail, Stack) and tail.read == "last":
        return Stack([head, *tail.layers], read="last")
    if isinstance(tail, Parallel) and len(tail.layers) == 2 and isinstance(tail.layers[0], Identity):
        last = tail.layers[1]
        return Stack([head, *(last.layers if isinstance(last, Stack) and last.read == "all" else [last])])
    return Stack([head, tail], read="last")


def _require_model(model: Any) -> None:
    name = nodes.full_name(type(model))
    if name.startswith("reservoirpy.") and not hasattr(model, "execution_order"):
        version = getattr(sys.modules.get("reservoirpy"), "__version__", "")
        if version.startswith(("0.2.", "0.3.")):
            raise ValueError(f"This is ReservoirPy {version}, and only the models of 0.4 and later convert.")
    if name not in ("reservoirpy.model.Model", "reservoirpy.esn.ESN"):
        raise ValueError(
            f"from_reservoirpy takes a reservoirpy.Model, such as reservoir >> readout, or a reservoirpy.ESN. "
            f"This is a {name}."
        )
    known = (*nodes.RESERVOIRS, *nodes.READOUTS, *nodes.WIRES)
    for node in model.nodes:
        if kind_of(node) not in known:
            raise ValueError(f"The node {title_of(node)} does not convert. These do: {', '.join(known)}.")


def _readout_of(model: Any) -> Any:
    readouts = [node for node in model.nodes if kind_of(node) in nodes.READOUTS]
    if len(readouts) != 1:
        found = f"{len(readouts)}: {', '.join(map(title_of, readouts))}" if readouts else "none"
        raise ValueError(f"An rcsim model has one readout, and this model has {found}.")
    if not all(node.initialized for node in model.nodes):
        raise ValueError("The model is not trained yet: call its fit first.")
    return readouts[0]
