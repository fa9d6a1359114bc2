"""An exported graph in ONNX Runtime, OpenVINO, tract or LiteRT."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from rcsim import checks, toolchains
from rcsim.devices.driver import Driver, require_fitted
from rcsim.devices.exports import ends_in
from rcsim.network import Array, DeviceError
from rcsim.trained.record import Trained

# From the input and any states, to the output and their next values.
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
        # A TFLite file that pools takes codes, but its sums and its output are float32, the latter in raw units.
        self._is_raw = kind.kind != "i" or "pool_state" in shapes
        coded = {"output_coding": description.get("input_coding")} if self._is_raw else {}
        self._ends = ends_in({**description, **coded}, address) if kind.kind == "i" else None
        kinds = {"state": kind, "pool_state": np.dtype(np.float32)}
        self._start = [np.zeros(shapes[name], own) for name, own in kinds.items() if name in shapes]
        info["precision"] = description.get("precision", "fixed" if self._ends else "float32")
        size = sum(state.size for state in self._start)
        info |= {"inputs": shapes["input"][1], "outputs": shapes["output"][1], "state": size}
        super().__init__(info, model)
        self.reset()

    def reset(self) -> None:
        self._states = [state.copy() for state in self._start]

    def _run(self, rows: Array) -> Array:
        outputs = np.empty((len(rows), self.info["outputs"]))
        size = 1 if self._is_one_step else max(1, len(rows))
        with np.errstate(over="ignore"):
            rows = (self._ends[0].encode(rows) if self._ends else rows).astype(self._kind)
        try:
            for start in range(0, len(rows), size):
                given = self._session([rows[start : start + size], *self._states])
                outputs[start : start + size], *self._states = given[: 1 + len(self._states)]
        except Exception as error:  # The runtimes' errors share no base but this.
            raise DeviceError(f"{self.info['title']} failed to run the graph: {error}") from None
        return self._ends[1].coding.invert(outputs) if self._ends and not self._is_raw else outputs


def _require_signature(shapes: Mapping[str, Sequence[int]], address: str | None) -> None:
    states = [name for name in ("state", "pool_state") if name in shapes]
    names = ["input", *states, "output", *(f"next_{name}" for name in states)]
    is_ours = list(shapes) in (names, [*names, "probabilities"])
    if not is_ours or any(len(shape) != 2 for shape in shapes.values()):
        raise ValueError(f"{address} is not a graph that rcsim exports: its inputs and outputs are {dict(shapes)}.")


# Each of these runs the ONNX file at `address` or, without one, the model's graph for the target `to`.


def onnx_runtime(model: Trained | None, address: str | None, *, to: str = "onnx") -> GraphDriver:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    def load(graph: bytes) -> Session:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # One step is too little work to share.
        options.log_severity_level = 4
        session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        return lambda feed: session.run(None, dict(zip(("input", "state"), feed, strict=False)))

    return _opened("onnxruntime", "ONNX Runtime", onnxruntime.__version__, load, model, address, to)


def openvino(model: Trained | None, address: str | None) -> GraphDriver:
    package = toolchains.openvino()

    def load(graph: bytes) -> Session:
        core = package.Core()
        # Without the hint, it computes in bfloat16 or float16 where the processor can.
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
        request = core.compile_model(core.read_model(graph), "CPU", settings).create_infer_request()
        return lambda feed: request.infer(feed).to_tuple()

    return _opened("openvino", "OpenVINO", package.get_version().partition("-")[0], load, model, address, "onnx")


def tract(model: Trained | None, address: str | None) -> GraphDriver:
    os.environ["RUST_LIB_BACKTRACE"] = "0"  # Or RUST_BACKTRACE puts hundreds of lines into each error.
    package = toolchains.package("tract")

    def load(graph: bytes) -> Session:
        import onnx

        document = onnx.load_from_string(graph)
        has_codes = document.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.INT32
        if has_codes and any(entry.key == "frame" for entry in document.metadata_props):  # It would take all memory.
            raise ValueError(
                "it takes int64 for symbolic sizes, and Bands compute in that type in fixed point. "
                "Use ONNX Runtime, or the float model."
            )
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "graph.onnx")).write_bytes(graph)
            runnable = package.onnx().load(path).into_model().into_runnable()
        return lambda feed: [tensor.to_numpy().copy() for tensor in runnable.run(feed)]

    return _opened("tract", "tract", package.version(), load, model, address, "onnx")


def _opened(
    name: str,
    title: str,
    version: str,
    load: Callable[[bytes], Session],
    model: Trained | None,
    address: str | None,
    to: str,
) -> GraphDriver:
    import onnx

    if address is None:
        from rcsim.export.onnx.model import onnx_model

        model = require_fitted(model)
        content = onnx_model(model.network, model.signature, to).SerializeToString()
    else:
        content = Path(address).read_bytes()
    try:
        document, session = onnx.load_from_string(content), load(content)
    except Exception as error:  # The runtimes' errors share no base but this.
        raise DeviceError(f"{title} cannot load {address or 'the graph'}: {error}") from None
    tensors = {value.name: value.type.tensor_type for value in (*document.graph.input, *document.graph.output)}
    shapes = {key: [dimension.dim_value for dimension in tensor.shape.dim] for key, tensor in tensors.items()}
    _require_signature(shapes, address)
    description: dict[str, Any] = {}
    for entry in document.metadata_props:
        with suppress(ValueError):  # Other tools add entries of their own.
            description[entry.key] = json.loads(entry.value)
    kind = onnx.helper.tensor_dtype_to_np_dtype(tensors["input"].elem_type)
    return GraphDriver(
        {"name": name, "title": title, "version": version}, model, address, session, shapes, kind, description
    )


def litert(model: Trained | None, address: str | None) -> GraphDriver:
    """On the reference kernels, which are the ones that Ethos-U is specified against."""
    from rcsim.export.int8.tflite import description_in, operators_in

    package = toolchains.package("ai_edge_litert.interpreter")
    plain = checks.option("to", "tflite")
    if address is None:
        raise ValueError(f"litert runs a file, so it needs {checks.option('address')}. Export one with {plain}.")
    content = Path(address).read_bytes()
    try:
        interpreter = package.Interpreter(
            model_content=content, experimental_op_resolver_type=package.OpResolverType.BUILTIN_REF
        )
        if any(kind == "CUSTOM" for kind, _ in operators_in(content)):
            raise ValueError(
                f"a file that is compiled for an NPU runs only there. {plain} gives the same model for LiteRT."
            )
        interpreter.allocate_tensors()
    except (RuntimeError, ValueError) as error:
        raise DeviceError(f"LiteRT cannot load {address}: {error}") from None
    taken, given = interpreter.get_input_details(), interpreter.get_output_details()
    shapes = {tensor["name"]: tensor["shape"].tolist() for tensor in (*taken, *given)}
    _require_signature(shapes, address)

    def session(feed: list[Array]) -> list[Array]:
        for tensor, values in zip(taken, feed, strict=True):
            interpreter.set_tensor(tensor["index"], values)
        interpreter.invoke()
        return [interpreter.get_tensor(tensor["index"]) for tensor in given]

    info = {"name": "litert", "title": "LiteRT", "version": version("ai-edge-litert")}
    return GraphDriver(info, model, address, session, shapes, np.dtype(np.int8), description_in(content))
