"""An export from start to end: write it, run it on the target's device, and keep it only if it agrees."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rcsim import checks, devices, files, progress
from rcsim.data.examples import Examples, Goals
from rcsim.data.sequences import Sequences
from rcsim.deploy import faults as export_faults
from rcsim.deploy import findings as export_findings
from rcsim.deploy import int8_data
from rcsim.deploy.int8 import int8_step
from rcsim.deploy.report import ExportError, ExportReport
from rcsim.devices.driver import Driver
from rcsim.devices.onnx_runtimes import RUNTIMES
from rcsim.devices.verification import allowed_error, compare
from rcsim.export import renewal, sources
from rcsim.export.artifact import GRAPH, Artifact
from rcsim.export.c.firmware import firmware
from rcsim.export.c.library import c_library
from rcsim.export.int8 import vela
from rcsim.export.int8.graph import Int8Step
from rcsim.export.int8.qdq import qdq_file
from rcsim.export.int8.stages import require_int8
from rcsim.export.int8.tflite import tflite_file
from rcsim.export.onnx.model import onnx_file
from rcsim.export.verilog.core import verilog_core
from rcsim.files import require_replaceable
from rcsim.network import Array, Network, Signature, has_bench, require_supported, without_bench
from rcsim.toolchains import MissingToolchain
from rcsim.trained.files import HOLDS_ROWS
from rcsim.trained.record import Trained
from rcsim.training.quantizing import bench_note


@dataclass(frozen=True)
class Target:
    """The device that checks it, and its settings with their defaults."""

    device: str
    settings: dict[str, Any]
    is_int8: bool = False
    is_folder: bool = False


TARGETS = {
    "onnx": Target("onnxruntime", {"runtime": "onnxruntime"}),
    "onnx-sequence": Target("onnxruntime", {}),
    "onnx-int8": Target("onnxruntime", {"runtime": "onnxruntime"}, is_int8=True),
    "tflite": Target("litert", {}, is_int8=True),
    "ethos-u": Target("litert", {"profile": "u55", "macs": None}, is_int8=True),
    "c": Target("host-c", {"name": None}, is_folder=True),
    "firmware": Target("cortex-m4-qemu", {"name": None}, is_folder=True),
    "verilog": Target("verilator", {"name": None, "multipliers": 1}, is_folder=True),
}

_BACK_ENDS = {"c": "c", "firmware": "c", "verilog": "verilog"}
_UNCHECKED = devices.Verification(0, math.nan, math.nan, math.nan, None)


def target_of(to: str) -> Target:
    return TARGETS[checks.choice("to", to, TARGETS)]


def export(
    model: Trained,
    path: files.PathLike,
    to: str,
    data: Any,
    tolerance: float | None,
    force: bool,
    settings: dict[str, Any],
) -> ExportReport:
    model = model.over_states() if model.network.externals else model
    target, force = target_of(to), checks.flag("force", force)
    settings = _completed(to, settings, path)
    device = checks.choice("runtime", settings["runtime"], RUNTIMES) if "runtime" in settings else target.device
    tolerance = allowed_error(model, tolerance, target.is_int8)
    if target.is_folder:
        files.require_folder(path)
    else:
        require_replaceable(path, GRAPH, force)
        _require_fitting_name(Path(path), to)
    notes: tuple[str, ...] = ()
    require_supported(without_bench(model.network), "int8" if target.is_int8 else _BACK_ENDS.get(to, "onnx"))
    if target.is_int8:
        require_int8(without_bench(model.network))
    inputs, examples = _data(model, data, target)
    if has_bench(model.network):
        notes, model = (bench_note(model, inputs),), model.without_bench()

    signature, is_held = model.signature, None
    if target.is_int8:
        if examples:
            inputs = examples.inputs
            int8_data.require_fitting_targets(export_findings.simulator_score(model, examples).get("nmse", 0))
        model = int8_data.with_short_washout(model, inputs)
        int8_data.require_representative(model, inputs, examples, is_given=data is not None)
        is_held = int8_data.held_out(model, inputs, examples)
    if isinstance(model.network, Network) and target.device != "litert":
        allowed, is_generated = (
            min(tolerance, 0.01) if target.is_int8 else tolerance,
            data is None and not target.is_int8,
        )
        export_faults.require_resolution(model, inputs, allowed, is_generated)
        if is_generated:  # The real inputs may be whole numbers, which lose nothing to float32.
            inputs = replace(inputs, values=inputs.values.astype(np.float32).astype(np.float64))
    profile = vela.load_profile(**settings) if to == "ethos-u" else None
    artifact = _written(model, signature, to, device, settings, inputs, examples, is_held, tolerance)
    if target.is_folder:
        renewal.planned(path, settings["name"], artifact.files, force)

    check, title, scores, missing = _UNCHECKED, None, {}, []
    for name, run in [(device, artifact), *_stand_ins(model, to, artifact)]:
        try:
            with _opened(name, run, model) as opened:
                title = f"{opened.info['title']} {opened.info['version']}"
                check = compare(opened, model, inputs, tolerance, is_held)
                scores = export_findings.scores_of(model, opened, examples, is_held) if examples else {}
            break
        except MissingToolchain as error:
            missing.append(str(error))
    notes += (*artifact.notes, *missing)
    if data is not None:
        notes += export_findings.overflow_notes(model, inputs)
    if not check.passed:
        cause = export_faults.cause(model, inputs, check, scores.get("simulator_nmse", 0))
        failure = ExportError(f"{path} was not written: in {title} it {check.verdict}. {cause}")
        failure.verification = check
        raise failure
    if target.is_int8:
        notes += export_findings.int8_notes(model, inputs, scores)

    if signature.holds_rows:
        progress.warn(UserWarning(HOLDS_ROWS))
        notes += (HOLDS_ROWS,)
    if profile:
        artifact = vela.compiled(artifact, profile)
        notes += artifact.notes
    if target.is_folder:  # Planned again, since the user may have saved an edit during the check.
        notes += renewal.planned(path, settings["name"], artifact.files, force).apply()
    else:
        files.install(path, artifact.content)
    figures = asdict(check) | asdict(artifact.costs) | artifact.details | scores
    figures |= {"device": None, "stand_in": title} if missing else {"device": title}
    return ExportReport(**figures, path=Path(path), to=to, size=artifact.size, notes=notes)


def _data(model: Trained, data: Any, target: Target) -> tuple[Sequences, Goals | None]:
    """Without `data`, the inputs are generated, since a folder's self-check holds them. int8 keeps only ranges."""
    if data is None:
        data = int8_data.first_rows(model) if target.is_int8 else model.probe
    if isinstance(data, Examples):
        return data.inputs, model.goals(data).held() if data.has_targets else None
    has_targets = isinstance(data, tuple) and len(data) == 2 and not _are_sequences(model, *data)
    X, y = data if has_targets else (data, None)
    inputs = model.inputs(X)
    return inputs, None if y is None else model.goals(model.task.examples(inputs, y, model.signature)).held()


def _are_sequences(model: Trained, first: Any, second: Any) -> bool:
    """Whether both are inputs, as `predict` reads a tuple, and the second does not fit the first's outputs."""
    if not all(getattr(part, "ndim", None) == 2 for part in (first, second)):
        return False
    try:
        inputs, others = model.inputs(first), model.inputs(second)
    except ValueError:
        return False
    try:
        model.goals(model.task.examples(inputs, second, model.signature))
    except ValueError:
        return True
    # Two tables may each have the targets among their columns.
    is_wider = second.shape[1] > len(model.signature.target_names())
    return bool(is_wider and not np.array_equal(inputs.values, others.values))


def _stand_ins(model: Trained, to: str, artifact: Artifact) -> list[tuple[str, Artifact | None]]:
    """What can run the export, or the same model, where the target's toolchain is missing.

    A fixed-point model is exact everywhere, so another target's code would show nothing.
    """
    if to.startswith("onnx"):
        return [("onnxruntime", artifact)]
    names = ["host-c"] if to == "firmware" else []
    return [(name, None) for name in names + (["onnxruntime"] if isinstance(model.network, Network) else [])]


def _require_fitting_name(path: Path, to: str) -> None:
    suffix, own = path.suffix.lower(), ".onnx" if to.startswith("onnx") else ".tflite"
    if suffix in {".onnx", ".tflite"} - {own}:
        raise ValueError(
            f"{path} ends in {suffix}, but an export to {to} is a {own} file. Change the name or the target."
        )


def _completed(to: str, given: dict[str, Any], path: files.PathLike) -> dict[str, Any]:
    defaults = TARGETS[to].settings
    for name in given.keys() - defaults.keys():
        known = ["tolerance", *defaults]
        raise checks.ArgumentError(
            f"An export to {to} has no setting {name!r}.{checks.suggestion(name, known)} "
            f"Its settings are: {', '.join(known)}."
        )
    settings = defaults | given
    if settings.get("name", "") is None:
        settings["name"] = sources.name_from(Path(path).absolute().name)
    return settings


def _written(
    model: Trained,
    signature: Signature,
    to: str,
    device: str,
    settings: dict[str, Any],
    inputs: Sequences,
    examples: Goals | None,
    is_held: Array | None,
    tolerance: float,
) -> Artifact:
    network, first = model.network, inputs.values[: inputs.bounds[1]]
    if to in ("c", "firmware"):
        return (c_library if to == "c" else firmware)(network, signature, settings["name"], first, tolerance)
    if to == "verilog":
        return verilog_core(network, signature, settings["name"], settings["multipliers"], first)
    if is_held is None:
        return onnx_file(network, signature, to)

    def write(step: Int8Step) -> Artifact:
        return (qdq_file if to == "onnx-int8" else tflite_file)(step, require_int8(network), signature)

    return write(int8_step(model, inputs, examples, is_held, lambda step: _opened(device, write(step), None)))


@contextmanager
def _opened(device: str, artifact: Artifact | None, model: Trained | None) -> Iterator[Driver]:
    """Without an artifact, the device makes its own from the model."""
    with tempfile.TemporaryDirectory() as folder:
        address = Path(folder, "export") if artifact else None
        if artifact and address:
            files.install(address, artifact.content)
        with devices.connect(device, model, address=address) as opened:
            yield opened
