"""Models that pool their states, over windows and behind band levels, through files, streams and every export."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rcsim
from rcsim import Classifier, Fixed, devices
from tests import toolchains
from tests.devices.boards import Board, compiled
from tests.sensors import POOLED, data_for

pytestmark = pytest.mark.filterwarnings("ignore::rcsim.OverflowWarning")
PRECISIONS = {"float": "float32", "16": Fixed(16), "8": Fixed(8), "20": Fixed(20)}
each_model = pytest.mark.parametrize("name", POOLED)
each_precision = pytest.mark.parametrize("precision", PRECISIONS)


@cache
def trained(name, precision):
    model = Classifier(**POOLED[name], precision=PRECISIONS[precision], random_state=0).fit(*data_for(name))
    return model, data_for(name, 3, seed=1)[0]


@pytest.mark.matrix
@each_model
@each_precision
def test_a_stored_model_and_data_on_disk_give_the_same(name, precision, tmp_path):
    model, X = trained(name, precision)
    rows = np.array([each[: min(map(len, X))] for each in X])
    model.save(tmp_path / "m.h5")
    np.save(tmp_path / "x.npy", rows)
    for loaded in (rcsim.load(tmp_path / "m.h5"), pickle.loads(pickle.dumps(model))):
        assert repr(loaded) == repr(model)
        assert_array_equal(loaded.decision_function(rows), model.decision_function(rows))
    for method in (model.decision_function, model.transform):
        assert_allclose(method(np.load(tmp_path / "x.npy", mmap_mode="r")), method(rows), atol=1e-3)


@pytest.mark.matrix
@each_model
@each_precision
def test_a_stream_decides_as_predict_does_in_any_pieces(name, precision):
    model, (x, *_) = trained(name, precision)
    stream, twin, expected = model.stream(), model.stream(), np.atleast_1d(model.predict([x])[0])
    answers = [answer for row in x[:70] if (answer := stream.step(row)) is not None]
    twin.state = stream.state
    answers += [answer for piece in np.array_split(x[70:], 7) for answer in twin.run(piece)]
    assert_array_equal(answers if model.window else answers[-1:], expected)
    scores = np.atleast_2d(model.decision_function([x])[0])[-1]
    assert_allclose(twin.scores, scores, atol=5e-3 if precision == "float" else 0)


def target(to, *tools, **settings):
    return pytest.param(to, settings, marks=pytest.mark.needs(*tools), id="-".join([to, *settings.values()]))


@pytest.mark.matrix
@each_model
@each_precision
@pytest.mark.parametrize(
    ("to", "settings"),
    [
        target("onnx"),
        target("onnx-sequence"),
        target("c", "cc", "gcc"),
        target("firmware", "arm-none-eabi-gcc", "qemu-system-arm"),
    ],
)
def test_exports_follow_the_simulator(name, precision, to, settings, tmp_path):
    model, X = trained(name, precision)
    report = model.export(tmp_path / "model", to, X[:2], **settings)
    assert report.passed and report.device and (report.exact or precision == "float")
    if to == "c":
        assert toolchains.c_self_check(tmp_path / "model").startswith("PASS")


@pytest.mark.parametrize(
    "runtime", [pytest.param(each, marks=pytest.mark.needs(each)) for each in ("openvino", "tract")]
)
@pytest.mark.slow
@each_model
def test_other_runtimes_run_the_float_graph(name, runtime, tmp_path):
    model, X = trained(name, "float")
    assert model.export(tmp_path / "m.onnx", "onnx", X[:1], runtime=runtime).passed


@pytest.mark.needs("tract")
def test_tract_is_not_given_int64(tmp_path):
    with pytest.raises((rcsim.ExportError, devices.DeviceError), match="int64"):
        trained("sound", "16")[0].export(tmp_path / "m.onnx", runtime="tract")


USE = """
#include <stdio.h>
#include "m.h"
int main(void)
{
    static m_state state;
    static const m_value inputs[][M_INPUTS] = {%s};
    m_value output[M_OUTPUTS];
    for (unsigned step = 0; step < sizeof inputs / sizeof *inputs; ++step) {
        m_step(&state, inputs[step], output);
        if (m_ready(&state)) printf("%%u %%d\\n", step, (int)m_class(&state));
    }
    return 0;
}
"""


@pytest.mark.needs("cc", "gcc")
@pytest.mark.matrix
@pytest.mark.parametrize("name", ["windows", "sound-windows"])
@pytest.mark.parametrize("precision", ["float", "16"])
def test_the_c_takes_a_continuous_stream_and_says_when_it_has_decided(name, precision, tmp_path):
    model, X = trained(name, precision)
    x = np.vstack(X)
    model.export(tmp_path, "c", name="m")
    rows = x if precision == "float" else model.encode(x)
    (tmp_path / "use.c").write_text(USE % ", ".join("{" + ", ".join(map(str, row)) + "}" for row in rows))
    flags = "-std=c99 -Wall -Wextra -Wconversion -Werror -fsanitize=undefined -fno-sanitize-recover"
    toolchains.run("gcc", *flags.split(), "-c", "m.c", folder=tmp_path)
    toolchains.run("gcc", "-fsanitize=undefined", "m.o", "use.c", "-o", "use", folder=tmp_path)
    steps, classes = np.array(toolchains.run(str(tmp_path / "use"), folder=tmp_path).split(), int).reshape(-1, 2).T
    assert_array_equal(steps, np.arange(model.window - 1, len(x), model.hop))
    assert_array_equal(classes, model.predict(x))


@pytest.mark.needs("gcc")
@pytest.mark.parametrize("precision", ["float", "16"])
def test_a_board_loads_another_readout(precision, tmp_path):
    model, X = trained("windows", precision)
    recordings, labels = data_for("windows")
    retrained = model.refit(recordings, 2 - labels)
    model.export(tmp_path, "firmware", name="m")
    with Board(compiled(tmp_path)) as board, board.connect(model) as device:
        device.load_readout(retrained)
        assert devices.verify(device, retrained, X).passed
        assert not devices.verify(device, model, X).passed


def test_a_check_without_any_decision_is_refused():
    model, X = trained("windows", "float")
    with devices.connect("simulator", model) as device, pytest.raises(ValueError, match="too little to compare"):
        devices.verify(device, model, X[0][:40])


def test_the_zeros_of_a_start_take_no_flash(tmp_path):
    data, y = data_for("windows", 12)
    layer, precision = rcsim.ESN(4), Fixed(16)
    few, many = (
        rcsim.Classifier(layer, pool="max", window=40, hop=hop, precision=precision, random_state=0).fit(data, y)
        for hop in (10, 1)
    )
    assert many.network_.state_size > few.network_.state_size + 200
    assert many.export(tmp_path / "a", "c").constants < few.export(tmp_path / "b", "c").constants + 50
