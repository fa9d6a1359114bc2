"""Pooled classifiers through every back end, and those that the first release stored and exported."""

import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rcsim
from rcsim import ESN, Classifier, Fixed, devices
from rcsim.network import Pool
from tests import toolchains
from tests.devices.boards import Board, compiled

pytestmark = pytest.mark.filterwarnings("ignore::rcsim.OverflowWarning")

RANDOM = np.random.default_rng(0)
LABELS = np.arange(90) % 3
WASHOUT = 4


def with_event(label, length):
    """A class is one pulse in its own channel, or none. Each sequence starts with a larger one, in its washout."""
    rows = RANDOM.normal(-3, 0.3, (length, 2))
    rows[1] += RANDOM.uniform(0, 5, 2)
    rows[RANDOM.integers(8, length)] += [(0, 0), (3, 0), (0, 3)][label]
    return rows


X = [with_event(label, length) for label, length in zip(LABELS, RANDOM.integers(20, 60, 90), strict=True)]
TRAIN, TEST = slice(60), slice(60, None)


def trained(precision="float32", layer=None, seed=0, **settings):
    settings = {"pool": "max", "washout": WASHOUT} | settings
    model = Classifier(layer or ESN(9, leak=0.8), precision=precision, random_state=seed, **settings)
    return model.fit(X[TRAIN], LABELS[TRAIN])


@pytest.fixture(scope="module", params=["float32", Fixed(13, headroom=1.5)], ids=["float", "fixed"])
def model(request):
    return trained(request.param)


def maxima(model, sequences, skipped):
    """Of what the readout reads, from the states at each step."""
    inputs = model.network_.input_scaling
    each = zip(model.transform(sequences), sequences, skipped, strict=True)
    return np.array([np.hstack([states, inputs.apply(rows)])[first:].max(axis=0) for states, rows, first in each])


def assert_scores(model, scores, features):
    atol = 0.01 if isinstance(model.precision, Fixed) else 1e-4
    assert_allclose(scores, features @ model.coef_.T + model.intercept_, atol=atol)


def test_the_readout_reads_the_maxima_after_the_washout(model):
    assert_scores(model, model.decision_function(X), maxima(model, X, [WASHOUT] * len(X)))
    assert model.score(X[TEST], LABELS[TEST]) == 1
    with pytest.raises(ValueError, match="washout"):
        model.predict([X[0], X[1][:WASHOUT]])


def test_the_readout_is_the_least_squares_fit_to_the_maxima():
    model = trained("float64", ESN(3), readout=rcsim.Ridge(0.0))
    features = np.column_stack([maxima(model, X[TRAIN], [WASHOUT] * 60), np.ones(60)])
    expected = features @ np.linalg.lstsq(features, np.eye(3)[LABELS[TRAIN]])[0]
    assert_allclose(model.decision_function(X[TRAIN]), expected, atol=1e-6)


def test_a_warmup_is_not_pooled(model):
    leads = [2, 15, 2, 9, 15, 1]
    warmup, rest = ([rows[part(lead)] for rows, lead in zip(X, leads, strict=False)] for part in (slice, from_on))
    assert_scores(model, model.decision_function(rest, warmup), maxima(model, X[:6], leads))


def from_on(start):
    return slice(start, None)


def test_a_stream_has_the_maxima_in_its_state(model):
    stream, twin, rows = model.stream(), model.stream(), X[61]
    stream.run(X[62])
    stream.reset()
    for row in rows[:2]:
        stream.step(row)
    stream.run(rows[2:15])
    assert len(stream.state) == 9 + 2 + 11 + 3 and stream.state[9:11].tolist() == [WASHOUT, 15 - WASHOUT]
    twin.state = stream.state
    for each in (twin, pickle.loads(pickle.dumps(stream)), stream):
        assert each.run(rows[15:])[-1] == LABELS[61]
        assert_allclose(each.scores, model.decision_function([rows])[0], atol=1e-4)


def test_data_on_disk_and_a_stored_model_give_the_same(model, tmp_path, monkeypatch):
    rows = np.array([each[:20] for each in X])
    scores, states = model.decision_function(rows), model.transform(rows)
    model.save(tmp_path / "m.h5")
    np.save(tmp_path / "x.npy", rows)
    monkeypatch.setattr("rcsim.trained.running._MOST_ROWS", 47)
    loaded, on_disk = rcsim.load(tmp_path / "m.h5"), np.load(tmp_path / "x.npy", mmap_mode="r")
    assert_array_equal(loaded.decision_function(rows), scores)
    assert_allclose(loaded.decision_function(on_disk), scores, atol=1e-4)
    assert_allclose(loaded.transform(on_disk), states, atol=1e-5)


def test_it_is_quantized_averaged_analysed_and_trained_in_pieces():
    first, second = trained(), trained(layer=rcsim.RandomLayer(4), seed=1, scale=False)
    scores = first.decision_function(X)
    assert_allclose(first.quantize(Fixed(16), X).decision_function(X), scores, atol=0.01)
    expected = (scores + second.decision_function(X)) / 2
    assert_allclose(rcsim.average([first, second]).decision_function(X), expected, atol=1e-4)
    assert rcsim.analysis.schur_test(first) == rcsim.analysis.schur_test(trained(pool="mean"))
    pieces = Classifier(ESN(9), pool="max", washout=WASHOUT, random_state=0)
    for part in (slice(0, 55), slice(55, 60)):
        pieces.partial_fit(X[part], LABELS[part])
    assert pieces.score(X[TEST], LABELS[TEST]) == 1


def target(to, *tools, **settings):
    return pytest.param(to, settings, marks=pytest.mark.needs(*tools), id="-".join([to, *settings.values()]))


@pytest.mark.parametrize(
    ("to", "settings"),
    [
        target("onnx"),
        target("onnx-sequence"),
        target("onnx", "openvino", runtime="openvino"),
        target("onnx", "tract", runtime="tract"),
        target("firmware", "arm-none-eabi-gcc", "qemu-system-arm"),
    ],
)
def test_targets_follow_the_simulator_at_each_step(model, to, settings, tmp_path):
    report = model.export(tmp_path / "model", to, X[:3], **settings)
    assert report.passed and report.device and (report.exact or not isinstance(model.precision, Fixed))


def test_a_graph_has_the_state_of_a_stream(tmp_path):
    import onnxruntime

    model = trained()
    model.export(tmp_path / "m.onnx", "onnx-sequence")
    session, stream = onnxruntime.InferenceSession(tmp_path / "m.onnx"), model.stream()
    state = stream.state[None]
    for rows in np.split(X[0], [2, 10]):
        _, state = session.run(None, {"input": np.float32(rows), "state": state})
        stream.run(rows)
        assert_allclose(state[0], stream.state, atol=1e-5)


CLASSES = """
#include <stdio.h>
#include "m.h"
int main(void)
{
    static m_state state;
    static const m_value inputs[][2] = {%s};
    m_value output[3];
    for (unsigned step = 0; step < sizeof inputs / sizeof *inputs; ++step) {
        m_step(&state, inputs[step], output);
        printf("%%d ", (int)m_class(&state));
    }
    return 0;
}
"""


@pytest.mark.needs("cc", "gcc")
@pytest.mark.parametrize(("precision", "washout"), [("float32", WASHOUT), (Fixed(7), 130)], ids=["float", "fixed"])
def test_c_names_the_class_so_far_even_if_the_washout_is_longer_than_a_code(precision, washout, tmp_path):
    long = [np.tile(rows, (8, 1)) for rows in X]
    model = Classifier(ESN(9), pool="max", washout=washout, precision=precision, random_state=0).fit(long, LABELS)
    assert model.export(tmp_path, "c", long[:3], name="m").passed
    assert toolchains.c_self_check(tmp_path).startswith("PASS")
    values = model.encode(long[1]) if isinstance(precision, Fixed) else long[1]
    (tmp_path / "use.c").write_text(CLASSES % ", ".join(f"{{{a}, {b}}}" for a, b in values))
    toolchains.run("gcc", "m.c", "use.c", "-o", "use", folder=tmp_path)
    classes = [int(word) for word in toolchains.run(str(tmp_path / "use"), folder=tmp_path).split()]
    assert classes == [-1] * washout + model.stream().run(long[1])[washout:].tolist()


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Models that were trained on the first 24 sequences, their answers, and firmware under the name m."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).parent / "store" / "version-5" / "pooled.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder, dict(np.load(folder / "expected.npz"))


@pytest.mark.parametrize("name", ["mean-float", "mean-fixed", "last-float", "last-fixed"])
def test_stored_models_get_the_stage_and_answer_as_they_did(released, name):
    (folder, expected), atol = released, 1e-3 if "float" in name else 1e-12
    rows, labels = expected["X"], expected["labels"]
    unpickled, stream = (pickle.loads((folder / f"{name}.{kind}").read_bytes()) for kind in ("pickle", "stream"))
    for model in (rcsim.load(folder / f"{name}.h5"), unpickled):
        assert isinstance(model.network_.stages[-1], Pool) and len(model.stream().state) == 8
        assert_allclose(model.decision_function(rows), expected[name], atol=atol)
    stream.run(rows[30, 9:])
    assert_allclose(stream.scores, expected[f"{name}.stream"], atol=atol)
    scores = unpickled.partial_fit(rows[24:], labels[24:]).decision_function(rows)
    assert_allclose(scores, expected[f"{name}.continued"], atol=max(atol, 1e-2))


@pytest.mark.needs("gcc")
@pytest.mark.parametrize("name", ["mean-float", "mean-fixed", "last-fixed"])
def test_their_firmware_still_runs_them_and_loads_readouts(released, name):
    folder, expected = released
    model, rows = rcsim.load(folder / f"{name}.h5"), expected["X"][:3]
    retrained = model.refit(expected["X"], 2 - expected["labels"])
    with devices.connect("host-c", model, address=folder / name) as library:
        assert devices.verify(library, model, rows).passed
    with Board(compiled(folder / name)) as board, board.connect(model) as device:
        assert devices.verify(device, model, rows).passed
        device.load_readout(retrained)
        assert devices.verify(device, retrained, rows).passed
        assert not devices.verify(device, model, rows).passed
