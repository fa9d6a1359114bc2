"""A network as an ONNX model: one step with static shapes, or a scan of that step over a sequence."""

from __future__ import annotations

import json
from importlib.metadata import version

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, checker, helper

from rcsim import checks
from rcsim.export.onnx_graph import Graph
from rcsim.export.onnx_stages import add_stage
from rcsim.network import FEEDBACK, INPUT, Network, Signature

ONNX_TARGETS = ("onnx", "onnx-sequence")

# The onnx package's defaults are too new for most toolchains.
_OPSET = 17
_IR_VERSION = 8


def onnx_model(network: Network, signature: Signature, to: str) -> ModelProto:
    is_sequence = checks.choice("to", to, ONNX_TARGETS) == "onnx-sequence"
    graph = Graph()
    if is_sequence and network.state_size:
        _add_scan(graph, network)
    else:
        _add_step(graph, network, "")
    body = _finish(graph, network, "", "steps" if is_sequence else 1)
    body.initializer.extend(graph.constants)
    model = helper.make_model(
        body,
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="rcsim",
        producer_version=version("rcsim"),
    )
    metadata = {
        "inputs": signature.input_names(network.inputs),
        "outputs": signature.output_names(),
        "targets": signature.target_names(),
        "horizons": signature.horizons,
        "classes": signature.classes,
        "pool": signature.pool,
        "washout": signature.washout,
    }
    helper.set_model_props(model, {key: json.dumps(value, ensure_ascii=False) for key, value in metadata.items()})
    checker.check_model(model, full_check=True)
    return model


def _add_step(graph: Graph, network: Network, prefix: str) -> None:
    """From `input` and `state` to `output` and `next_state`, each name behind the prefix."""
    offsets, size = network.state_offsets, network.state_size

    def state(start: int, stop: int) -> str:
        if start == stop:
            return ""
        return f"{prefix}state" if stop - start == size else graph.columns(f"{prefix}state", start, stop)

    graph.scope, scaled, scaling = "scaling/", f"{prefix}input", network.input_scaling
    if scaling.offset.any() or (scaling.scale != 1).any():
        centred = graph.node("Sub", scaled, graph.floats(scaling.offset, "offset"))
        scaled = graph.node("Div", centred, graph.floats(scaling.scale, "scale"))
        # What float32 drops of the offset would otherwise shift every input the same way.
        rest = (scaling.offset.astype(np.float32) - scaling.offset) / scaling.scale
        if np.abs(rest).max() > np.finfo(np.float32).eps:
            scaled = graph.node("Add", scaled, graph.floats(rest, "offset_rest"))
    signals = {INPUT: scaled, FEEDBACK: state(offsets[-1], size)}

    next_states = []
    for index, (stage, reads) in enumerate(zip(network.stages, network.wiring, strict=True)):
        graph.scope = "readout/" if stage is network.readout else f"stage{index}/"
        value = graph.joined([signals[signal] for signal in reads])
        signals[index + 1], next_state = add_stage(graph, stage, value, state(offsets[index], offsets[index + 1]))
        next_states.append(next_state)

    graph.scope, output, scaling = "scaling/", signals[len(network.stages)], network.output_scaling
    if size:
        parts = [*filter(None, next_states), *[output] * network.has_feedback]
        graph.node("Identity", graph.joined(parts), output=f"{prefix}next_state")
    if scaling.offset.any() or (scaling.scale != 1).any():
        output = graph.node("Add", graph.scaled(output, scaling.scale), graph.floats(scaling.offset, "offset"))
    graph.node("Identity", output, output=f"{prefix}output")


def _add_scan(graph: Graph, network: Network) -> None:
    _add_step(graph, network, "step_")
    body = _finish(graph, network, "step_", 1)
    # Scan wants the state first.
    body.input.reverse()
    body.output.reverse()
    graph.nodes, graph.scope = [], "scan/"
    axis = graph.integers([1])
    rows = graph.node("Unsqueeze", "input", axis)
    graph.nodes.append(helper.make_node("Scan", ["state", rows], ["next_state", "rows"], body=body, num_scan_inputs=1))
    graph.node("Squeeze", "rows", axis, output="output")


def _finish(graph: Graph, network: Network, prefix: str, rows: int | str) -> GraphProto:
    def tensor(name: str, *shape: int | str) -> ValueInfoProto:
        return helper.make_tensor_value_info(prefix + name, TensorProto.FLOAT, shape)

    inputs, outputs = [tensor("input", rows, network.inputs)], [tensor("output", rows, network.outputs)]
    if network.state_size:
        inputs.append(tensor("state", 1, network.state_size))
        outputs.append(tensor("next_state", 1, network.state_size))
    return helper.make_graph(graph.nodes, f"{prefix}rcsim", inputs, outputs)
