"""A network as an ONNX model: one step with static shapes, or a scan of that step over a sequence."""

from __future__ import annotations

from onnx import GraphProto, ModelProto, TensorProto, helper

from rcsim import checks
from rcsim.export.artifact import Artifact
from rcsim.export.description import describe
from rcsim.export.onnx_costs import costs_of
from rcsim.export.onnx_gate import Gate, gate_state
from rcsim.export.onnx_graph import Graph, checked_model
from rcsim.export.onnx_integer_stages import add_integer_stage
from rcsim.export.onnx_integers import Arithmetic
from rcsim.export.onnx_limits import notes, require_exact
from rcsim.export.onnx_stages import add_stage
from rcsim.network import FEEDBACK, INPUT, AnyNetwork, Distance, IntegerNetwork, Network, Signature

ONNX_TARGETS = ("onnx", "onnx-sequence")

# The onnx package's defaults are too new for most toolchains.
_OPSET = 17
_IR_VERSION = 8


def onnx_model(network: AnyNetwork, signature: Signature, to: str) -> ModelProto:
    is_sequence = checks.choice("to", to, ONNX_TARGETS) == "onnx-sequence"
    if isinstance(network, IntegerNetwork):
        require_exact(network)
    graph = Graph()
    # A Distance stage would hold the differences of all steps at once.
    if is_sequence and (_state_size(network, signature) or any(isinstance(each, Distance) for each in network.stages)):
        body = _scan(graph, network, signature)
    else:
        body = _step(graph, network, signature, "", "steps" if is_sequence else 1)
    return checked_model(body, graph.constants, describe(network, signature), _OPSET, _IR_VERSION)


def onnx_file(network: AnyNetwork, signature: Signature, to: str) -> Artifact:
    model = onnx_model(network, signature, to)
    step = model if to == "onnx" else onnx_model(network, signature, "onnx")
    return Artifact(model.SerializeToString(), costs_of(step), notes(network))


def _step(graph: Graph, network: AnyNetwork, signature: Signature, prefix: str, rows: int | str) -> GraphProto:
    """From `input` and `state` to `output` and `next_state`, each name behind the prefix."""
    graph.scope = "scaling/"
    if isinstance(network, IntegerNetwork):
        # Codes saturate, since the arithmetic is proved only for those of their format.
        limits = map(graph.codes, (network.input_format.lowest, network.input_format.highest))
        output, next_state = _add_stages(
            graph, network, graph.node("Clip", f"{prefix}input", *limits), f"{prefix}state"
        )
        if next_state:
            graph.node("Identity", next_state, output=f"{prefix}next_state")
        graph.node("Identity", output, output=f"{prefix}output")
    else:
        gate = Gate(graph, signature, network.input_scaling, network.state_size, prefix)
        output, next_state = _add_stages(graph, network, gate.value, gate.state)
        gate.close(graph.to_raw(output, network.output_scaling), next_state, may_overflow=True)
    return _finish(graph, network, signature, prefix, rows)


def _add_stages(graph: Graph, network: AnyNetwork, value: str, shown: str) -> tuple[str, str]:
    """The output and the next state, if there is one. `shown` and that are the network's state less its start."""
    offsets, size = network.state_offsets, network.state_size
    exact = Arithmetic(graph, value) if isinstance(network, IntegerNetwork) else None
    start = None if network.start is None else (graph.codes if exact else graph.floats)(network.start[None], "start")
    whole = graph.node("Add", shown, start) if start else shown

    def state(first: int, stop: int) -> str:
        if first == stop:
            return ""
        return whole if stop - first == size else graph.columns(whole, first, stop)

    signals, next_states = {INPUT: value, FEEDBACK: state(offsets[-1], size)}, []
    for index, reads in enumerate(network.wiring):
        graph.scope = "readout/" if index + 1 == len(network.stages) else f"stage{index}/"
        sources, before = [signals[signal] for signal in reads], state(offsets[index], offsets[index + 1])
        if isinstance(network, IntegerNetwork):
            assert exact is not None
            signals[index + 1], next_state = add_integer_stage(exact, network.stages[index], sources, before)
        else:
            signals[index + 1], next_state = add_stage(graph, network.stages[index], graph.joined(sources), before)
        next_states.append(next_state)

    graph.scope, output = "scaling/", signals[len(network.stages)]
    if not size:
        return output, ""
    next_state = graph.joined([*filter(None, next_states), *([output] if network.has_feedback else [])])
    return output, graph.node("Sub", next_state, start) if start else next_state


def _scan(graph: Graph, network: AnyNetwork, signature: Signature) -> GraphProto:
    body = _step(graph, network, signature, "step_", 1)
    # Scan wants the state first.
    body.input.reverse()
    body.output.reverse()
    graph.nodes, graph.scope = [], "scan/"
    axis = graph.integers([1])
    rows = graph.node("Unsqueeze", "input", axis)
    taken, given = (["state", rows], ["next_state", "rows"]) if len(body.input) > 1 else ([rows], ["rows"])
    graph.nodes.append(helper.make_node("Scan", taken, given, body=body, num_scan_inputs=1))
    graph.node("Squeeze", "rows", axis, output="output")
    return _finish(graph, network, signature, "", "steps")


def _finish(graph: Graph, network: AnyNetwork, signature: Signature, prefix: str, rows: int | str) -> GraphProto:
    kind = TensorProto.INT32 if isinstance(network, IntegerNetwork) else TensorProto.FLOAT
    return graph.finished(kind, network.inputs, network.outputs, _state_size(network, signature), prefix, rows)


def _state_size(network: AnyNetwork, signature: Signature) -> int:
    return network.state_size + (gate_state(signature, network.inputs) if isinstance(network, Network) else 0)
