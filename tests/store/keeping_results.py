"""Pickles of results, and of models in unusual states. `python tests/store/keeping_results.py FILE.xz` stores them."""

import lzma
import pickle
import sys
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np

import rcsim
from rcsim import ESN, Classifier, Fixed, Regressor, analysis, bench, devices

U, Y = (np.ravel(each) for each in rcsim.datasets.narma(400, random_state=0))
LABELS = np.where(np.median(Y) < Y, "high", "low")
WINDOWS = U.reshape(20, 20, 1)


class Device:
    def reset(self):
        pass

    def run(self, block):
        return np.tanh(block * [1, 2, 3])


def made(kind, *arguments, **settings):
    return kind(*arguments, random_state=0, **settings)


def objects():
    yield "begun", made(Regressor, ESN(5), washout=50, horizon=5).partial_fit(U[:2], Y[:2])
    yield "begun-classes", made(Classifier, ESN(5), washout=50).partial_fit(U[:2], LABELS[:2], ["high", "low"])
    yield "hardware", made(Regressor, rcsim.Hardware(Device())).fit(U, Y)
    yield "manifold", made(Classifier, ESN(5), rcsim.ManifoldRidge()).fit(U, np.where(U < 0.1, -1, Y > 0.4))
    yield "pocket", made(Classifier, ESN(5), rcsim.Pocket()).fit(U, LABELS)
    for pool in ("mean", "last"):
        for precision in ("float32", Fixed(12)):
            model = made(Classifier, ESN(5), pool=pool, precision=precision, washout=3).fit(WINDOWS, LABELS[::20])
            (stream := model.stream()).run(U[:9])
            yield from ((f"pooled-{pool}-{precision}", model), (f"stream-{pool}-{precision}", stream))
    model = made(Classifier, ESN(5), pool="mean")
    yield "study", rcsim.word_length_study(model, WINDOWS, LABELS[::20], bits=[8], seeds=1, trials=0, verbose=False)
    exact = made(Regressor, ESN(5)).fit(U, Y)
    fixed = exact.quantize(Fixed(12), U, Y)
    yield "trace", fixed.trace(U[:5])
    yield "report", fixed.export("model.onnx")
    with devices.record(devices.connect("simulator", fixed), "run.h5") as device:
        yield "verification", devices.verify(device, fixed, U[:9])
    yield "recording", devices.read_recording("run.h5")
    yield "schur", analysis.schur_test(exact)
    yield "memory", analysis.memory_capacity(exact.transform(U), U, max_delay=3)
    yield "processing", analysis.processing_capacity(exact.transform(U), U, max_delay=3)
    line = made(Regressor, rcsim.DelayLine(8, spacing=0.5), scale=False).fit(U, Y)
    yield "twin", bench.fit_twin(U, line.transform(U), mask=line.mask_, nonlinearity="sine")
    yield "waveform", bench.waveform(U[:5], line.mask_)
    yield "errors", [rcsim.OverflowWarning("a"), rcsim.ExportError("b"), devices.DeviceError("c")]


def numbers(name, thing):
    """What the object gives, or for a mere result the names of its classes."""
    match name.partition("-")[0]:
        case "begun" if isinstance(thing, Classifier):
            return thing.partial_fit(U[2:], LABELS[2:]).decision_function(U[:60])
        case "begun":
            return thing.partial_fit(U[2:], Y[2:]).predict(U[:60])
        case "hardware":
            return thing.over_states().predict(Device().run(U[:9, None]))
        case "manifold" | "pocket":
            return thing.decision_function(U[:60])
        case "pooled":
            return thing.decision_function(WINDOWS)
        case "stream":
            thing.run(U[9:30])
            return np.append(thing.scores, len(thing.state))
        case "study":
            runs = thing._findings.runs if hasattr(thing, "_findings") else thing._runs  # As the release has them.
            return np.array([thing.test_error(run.model) for run in runs])
    assert repr(thing)
    return np.array([type(each).__name__ for each in (thing if isinstance(thing, list) else [thing])])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        pickles = {name: pickle.dumps(thing) for name, thing in objects()}
    kept = {name: (content, numbers(name, pickle.loads(content))) for name, content in pickles.items()}
    Path(sys.argv[1]).write_bytes(lzma.compress(pickle.dumps(kept)))
