"""An export from start to end: write it, run it on the target's device, and keep it only if it agrees."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py

from rcsim import checks, devices, files
from rcsim.data.sequences import Sequences, as_inputs
from rcsim.devices.driver import Driver
from rcsim.devices.onnx_runtimes import RUNTIMES
from rcsim.devices.verification import allowed_error
from rcsim.estimators import bench_effects, export_faults, export_findings, int8_data
from rcsim.estimators.export_report import ExportError, ExportReport
from rcsim.estimators.int8 import int8_step
from rcsim.estimators.training import Examples
from rcsim.export import (
    Artifact,
    c_library,
    firmware,
    onnx_file,
    qdq_file,
    renewal,
    sources,
    tflite_file,
    vela,
    verilog_core,
)
from rcsim.export.int8_graph import Int8Step
from rcsim.export.int8_stages import require_int8
from rcsim.network import Network, Spiking, has_bench
from rcsim.toolchains import MissingToolchain

if TYPE_CHECKING:
    from rcsim.estimators.estimator import Estimator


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

_UNCHECKED = devices.Verification(0, math.nan, math.nan, math.nan, None)


def target_of(to: str) -> Target:
    return TARGETS[checks.choice("to", to, TARGETS)]


def export(
    model: Estimator, path: files.PathLike, to: str, data: Any, tolerance: float | None, settings: dict[str, Any]
) -> ExportReport:
    target = target_of(to)
    force = settings.pop("force", False)
    settings = _completed(to, settings, path)
    device = checks.choice("runtime", settings["runtime"], RUNTIMES) if "runtime" in settings else target.device
    tolerance = allowed_error(model, tolerance, target.is_int8)
    (files.require_folder if target.is_folder else files.require_writable)(path)
    _require_fitting_name(Path(path), to)
    X, y = data if isinstance(data, tuple) and len(data) == 2 else (model.probe_ if data is None else data, None)
    inputs = as_inputs(X, model.network_.inputs, model.signature_)
    examples = None if y is None else model._examples(model.signature_, inputs, y)
    notes: tuple[str, ...] = ()
    for stage in model.network_.stages:
        if isinstance(stage, Spiking):
            raise stage.refusal(f"An export to {to}")
    if has_bench(model.network_):
        notes, model = (bench_effects.note(model.network_, model.signature_, inputs),), model.without_bench()

    if target.is_int8:
        require_int8(model.network_)
        if examples:
            with devices.connect("simulator", model) as simulator:
                int8_data.require_fitting_targets(export_findings.score_of(model, simulator, examples).get("nmse", 0))
        int8_data.require_representative(model, inputs, examples, is_stored=data is None)
    if isinstance(model.network_, Network) and target.device != "litert":
        export_faults.require_resolution(model, inputs, min(tolerance, 0.01) if target.is_int8 else tolerance)
    profile = vela.load_profile(**settings) if to == "ethos-u" else None
    artifact = _written(model, to, device, settings, inputs, examples, tolerance)
    if target.is_folder:
        renewal.planned(path, settings["name"], artifact.files, force)

    check, title, scores = _UNCHECKED, None, {}
    notes += artifact.notes + export_findings.overflow_notes(model, inputs)
    try:
        with _opened(device, artifact, model) as opened:
            title = f"{opened.info['title']} {opened.info['version']}"
            check = devices.verify(opened, model, X, tolerance=tolerance)
            scores = export_findings.scores_of(model, opened, examples) if examples else {}
    except MissingToolchain as missing:
        notes += (str(missing),)
    if not check.passed:
        cause = export_faults.cause(model, inputs, check, scores.get("simulator_nmse", 0))
        error = ExportError(f"{path} was not written: in {title} it {check.verdict}. {cause}")
        error.verification = check
        raise error
    if target.is_int8:
        notes += export_findings.int8_notes(scores)

    if profile:
        artifact = vela.compiled(artifact, profile)
        notes += artifact.notes
    if target.is_folder:  # Planned again, since the user may have saved an edit during the check.
        notes += renewal.planned(path, settings["name"], artifact.files, force).apply()
    else:
        files.install(path, artifact.content)
    figures = asdict(check) | asdict(artifact.costs) | artifact.details | scores
    return ExportReport(**figures, path=Path(path), to=to, size=artifact.size, device=title, notes=notes)


def _require_fitting_name(path: Path, to: str) -> None:
    suffix, own = path.suffix.lower(), ".onnx" if to.startswith("onnx") else ".tflite"
    if TARGETS[to].is_folder:
        return
    if suffix in {".onnx", ".tflite"} - {own}:
        raise ValueError(
            f"{path} ends in {suffix}, but an export to {to} is a {own} file. Change the name or the target."
        )
    if path.is_file() and h5py.is_hdf5(path):
        raise ValueError(f"{path} is an HDF5 file, such as a model, and would be lost. Give another name.")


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
    model: Estimator,
    to: str,
    device: str,
    settings: dict[str, Any],
    inputs: Sequences,
    examples: Examples | None,
    tolerance: float,
) -> Artifact:
    network, signature, first = model.network_, model.signature_, inputs.values[: inputs.bounds[1]]
    if to in ("c", "firmware"):
        return (c_library if to == "c" else firmware)(network, signature, settings["name"], first, tolerance)
    if to == "verilog":
        return verilog_core(network, signature, settings["name"], settings["multipliers"], first)
    if not TARGETS[to].is_int8:
        return onnx_file(network, signature, to)

    def write(step: Int8Step) -> Artifact:
        return (qdq_file if to == "onnx-int8" else tflite_file)(step, require_int8(network), signature)

    return write(int8_step(model, inputs, examples, lambda step: _opened(device, write(step), None)))


@contextmanager
def _opened(device: str, artifact: Artifact, model: Estimator | None) -> Iterator[Driver]:
    with tempfile.TemporaryDirectory() as folder:
        files.install(address := Path(folder, "export"), artifact.content)
        with devices.connect(device, model, address=address) as opened:
            yield opened
