import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge as PeerRidge
from sklearn.model_selection import GridSearchCV

import rcsim
from rcsim import Hardware, Regressor, devices
from tests.devices.reservoirs import Mesh, states_of

U = np.random.default_rng(0).uniform(-0.5, 0.5, 1000)
Y = np.roll(U, 1) + U**2


@pytest.fixture
def model():
    return Regressor(Hardware(Mesh()), rcsim.Ridge(1e-3)).fit(U, Y)


def test_the_readout_is_the_ridge_on_what_the_device_answers(model):
    states = states_of(U)
    peer = PeerRidge(1e-3).fit(states[100:], Y[100:])
    assert_allclose(model.predict(U), peer.predict(states), atol=1e-5)
    assert_allclose(model.transform(U), states, atol=1e-7)
    assert model.coef_.shape == (1, 12)


@pytest.mark.parametrize("readout", [rcsim.Ridge(), rcsim.Ridge(1e-14)], ids=repr)
def test_each_step_is_measured_once(readout):
    Regressor(Hardware(mesh := Mesh(outputs=12)), readout).fit(U, Y)
    assert mesh.steps == 1000


@pytest.mark.parametrize("unit", [1e-9, 1e4])
def test_the_states_unit_does_not_matter(unit):
    scores = [Regressor(Hardware(Mesh(unit=each))).fit(U, Y).score(U, Y) for each in (1, unit)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)
    assert scores[0] > 0.8


class Raised(Mesh):
    """Wavelengths, say."""

    def run(self, block):
        return 1550 + 1e-3 * np.array(super().run(block))


def test_a_high_level_costs_no_digits(tmp_path):
    expected = Regressor(Hardware(Mesh())).fit(U, Y).predict(U)
    (model := Regressor(Hardware(Raised())).fit(U, Y)).save(tmp_path / "m.h5")
    for each in (model, rcsim.load(tmp_path / "m.h5"), pickle.loads(pickle.dumps(model))):
        assert_allclose(each.attach(Raised()).predict(U), expected, atol=2e-3)
        assert_allclose(states := each.transform(U), 1550 + 1e-3 * states_of(U), atol=1e-9, rtol=0)
        assert_allclose(each.over_states().predict(states), expected, atol=2e-3)
    stacked, plain = (Regressor(rcsim.Stack([Hardware(each), rcsim.Taps(3)])).fit(U, Y) for each in (Raised(), Mesh()))
    assert stacked.score(U, Y) == pytest.approx(plain.score(U, Y), abs=2e-3)


def test_a_device_that_answers_a_constant_is_refused():
    dead = Hardware(Mesh(unit=0))
    for model in (Regressor(dead), Regressor(dead, direct=True), Regressor(rcsim.Stack([dead, rcsim.ESN(5)]))):
        with pytest.raises(ValueError, match="never change"):
            model.fit(U, Y)
    one_lives = Regressor(Hardware(Mesh(unit=np.eye(12)[3]))).fit(U, U)
    assert one_lives.score(U, U) > 0.1


def test_files_hold_names_and_no_paths(fitted, tmp_path):
    (folder := tmp_path / "private place").mkdir()
    fitted.export(folder / "graph.onnx")
    settings = {"table": folder / "a.csv", "notes": [f"from {folder}/b.txt"], "channel": "/Dev1/ai0"}
    for device in (devices.connect("onnxruntime", address=folder / "graph.onnx"), Mesh(settings=settings)):
        with devices.record(device, run := tmp_path / f"{type(device).__name__}.h5") as recorded:
            (model := Regressor(Hardware(recorded)).fit(U, Y)).save(tmp_path / "m.h5")
        for content in (run.read_bytes(), (tmp_path / "m.h5").read_bytes(), pickle.dumps(model)):
            assert b"private place" not in content
    kept = {"table": "a.csv", "notes": ["from b.txt"], "channel": "/Dev1/ai0"}
    assert devices.read_recording(run).info["settings"] == kept
    assert model.attach(Mesh(settings=settings)).score(U, Y) > 0.8


def test_a_stored_model_with_paths_attaches_and_is_saved_without_them():
    model = rcsim.load(Path(__file__).parents[1] / "devices" / "stored" / "version-1" / "mesh-model.h5")
    model.attach(Mesh(3, settings={"model": "mesh.onnx", "table": Path("elsewhere/table.csv")}))
    assert model.score(U, np.roll(U, 1)) > 0.1
    assert b"/home/ada" not in pickle.dumps(model)
    with pytest.raises(ValueError, match=r"other\.onnx"):
        model.attach(Mesh(3, settings={"model": "other.onnx"}))


def test_a_file_keeps_the_readout_and_the_settings_but_no_device(tmp_path):
    model = Regressor(Hardware(Mesh(settings={"bias": np.float32(0.5)}))).fit(U, Y)
    model.save(tmp_path / "m.h5")
    for loaded in (rcsim.load(tmp_path / "m.h5"), pickle.loads(pickle.dumps(model))):
        for use in (loaded.predict, lambda u, loaded=loaded: clone(loaded).fit(u, Y)):
            with pytest.raises(ValueError, match="attach"):
                use(U)
        with pytest.raises(ValueError, match=r"bias=0.5, and this one has 1"):
            loaded.attach(Mesh(settings={"bias": 1}))
        assert_array_equal(loaded.attach(Mesh(settings={"bias": 0.5})).predict(U), model.predict(U))
        assert_array_equal(loaded.fit(U, Y).predict(U), model.predict(U))


def test_the_stored_files_of_each_version_still_open():
    folder = Path(__file__).parents[1] / "store" / "version-3"
    (u,) = devices.read_recording(folder / "recording.h5").inputs
    with devices.connect("recording", address=folder / "recording.h5") as replay:
        predictions = rcsim.load(folder / "hardware.h5").attach(replay).predict(u)
    assert_allclose(predictions[-5:], json.loads((folder / "expected.json").read_text()), rtol=1e-6)


def test_clones_and_copies_share_the_device(model):
    assert clone(model).layer.device is copy.deepcopy(model).layer.device is model.layer.device
    assert_array_equal(copy.deepcopy(model).predict(U), model.predict(U))
    search = GridSearchCV(model, {"readout__alpha": [1e-3, 1e3]}, cv=2).fit(U, Y)
    assert search.best_params_ == {"readout__alpha": 1e-3}


@pytest.mark.parametrize("settings", [{}, {"direct": True, "scale": True}], ids=str)
def test_the_export_is_the_readout_over_measured_states(settings, tmp_path):
    u = 10 * U + 3 if settings else U
    Regressor(Hardware(mesh := Mesh()), **settings).fit(u, Y).save(tmp_path / "m.h5")
    model = rcsim.load(tmp_path / "m.h5")
    assert model.export(tmp_path / "m.onnx").passed
    expected, measured = model.attach(mesh).predict(u), model.transform(u)
    measured = np.column_stack([measured, u]) if settings else measured
    with devices.connect("onnxruntime", address=tmp_path / "m.onnx") as graph:
        assert_allclose(graph.run(measured)[:, 0], expected, atol=1e-4)
    fixed = model.over_states().quantize(rcsim.Fixed(16), measured, Y)
    assert fixed.export(tmp_path / "fixed.onnx").exact
    assert fixed.score(measured, Y) == pytest.approx(model.score(u, Y), abs=1e-3)


def test_streams_forecasts_and_pieces(model):
    stream = model.stream()
    stepped = [*stream.run(U[:10]), *map(stream.step, U[10:20])]
    assert_allclose(stepped, model.predict(U[:20]), atol=1e-6)
    with pytest.raises(ValueError, match="has run something else"):
        stream.step(0.1)
    stream.reset()
    assert stream.step(U[0]) == pytest.approx(stepped[0])

    wave = 0.5 * np.sin(0.3 * np.arange(1050))
    forecaster = Regressor(Hardware(Mesh()), horizon=1).fit(wave[:1000], wave[:1000])
    assert_allclose(forecaster.forecast(wave[:1000], 50), wave[1000:], atol=0.01)

    pieces = Regressor(Hardware(Mesh()), rcsim.Ridge(1e-3), washout=100)
    pieces.partial_fit(U[:400], Y[:400]).partial_fit(U[400:], Y[400:])
    assert_allclose(pieces.coef_, model.coef_, atol=1e-6)


def test_each_sequence_starts_from_a_reset(tones):
    X, labels = tones
    model = rcsim.Classifier(Hardware(Mesh(30)), pool="mean").fit(X, labels)
    assert_allclose(model.transform(X[:3])[2], states_of(X[2], nodes=30), atol=1e-7)
    assert model.score(X, labels) > 0.9
    assert_array_equal(model.over_states().predict(model.transform(X)), model.predict(X))


def test_hardware_among_other_layers(tmp_path):
    layer = rcsim.Stack([rcsim.Parallel([Hardware(Mesh(3)), Hardware(Mesh(4))]), rcsim.Taps(2)], read="last")
    model = Regressor(layer).fit(U, Y)
    assert_allclose(model.transform(U)[1:, 7:10], states_of(U, nodes=3)[:-1], atol=1e-7)
    model.save(tmp_path / "m.h5")
    assert_array_equal(rcsim.load(tmp_path / "m.h5").attach(Mesh(3), Mesh(4)).predict(U), model.predict(U))
    with pytest.raises(ValueError, match=r"stage 2 \(Taps\)"):
        model.export(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda block: block[1:], "shape"),
        (lambda block: None, "None"),
        (lambda block: block * np.nan, "nan in column 0"),
        (lambda block: block + 9.9e37, r"9.9e\+37"),
    ],
)
def test_a_bad_answer_is_a_device_fault(answer, message):
    (mesh := Mesh()).run = answer
    with pytest.raises(devices.DeviceError, match=message):
        Regressor(Hardware(mesh)).fit(U, Y)


def test_what_hardware_cannot_do(model, fitted):
    mesh = Mesh()
    for attempt, message in [
        (lambda: model.quantize(rcsim.Fixed(8), U), "over_states"),
        (lambda: clone(model).set_params(precision=rcsim.Fixed(8)).fit(U, Y), "over_states"),
        (lambda: devices.connect("host-c", model), "over_states"),
        (lambda: devices.connect("virtual-bench", fitted), r"Hardware\(device\)"),
        (lambda: Regressor(Hardware("virtual-bench")).fit(U, Y), "devices.connect"),
        (lambda: Regressor(Hardware(Mesh(inputs=2))).fit(U, Y), "takes 2 inputs"),
        (lambda: Regressor(rcsim.Stack([Hardware(mesh)] * 2)).fit(U, Y), "share a device"),
        (lambda: Regressor(rcsim.Stack([Hardware(mesh), rcsim.ESN(feedback_scaling=1)])).fit(U, Y), "feedback"),
        (lambda: model.attach(Mesh(outputs=5)), "outputs=12"),
        (lambda: fitted.attach(mesh), "this model has 0"),
        (fitted.over_states, "has none"),
    ]:
        with pytest.raises(ValueError, match=message):
            attempt()


@pytest.mark.filterwarnings("ignore::rcsim.OverflowWarning")
@pytest.mark.parametrize("precision", ["float32", rcsim.Fixed(16)], ids=str)
def test_refit_keeps_the_layer_and_the_original(precision):
    model = Regressor(rcsim.ESN(30), precision=precision, random_state=0).fit(U, Y)
    before, other = model.predict(U), model.refit(U[100:], np.roll(Y, 2)[100:])
    assert_array_equal(other.transform(U), model.transform(U))
    assert_array_equal(model.predict(U), before)
    assert other.score(U, np.roll(Y, 2)) > 0.9


@pytest.mark.filterwarnings("error")
def test_a_refit_warns_only_of_its_own_overflows(narma):
    u, y = narma
    model = Regressor(rcsim.ESN(50), precision=rcsim.Fixed(16, headroom=1), random_state=0).fit(u[:2000], y[:2000])
    model.refit(u[:3000], y[:3000])
    with pytest.warns(rcsim.OverflowWarning, match="outputs saturated"):
        model.refit(u, 10 * y)
    with pytest.warns(rcsim.OverflowWarning, match="inputs saturated.*outputs saturated") as said:
        model.refit(10 * u, 10 * y)
    assert len(said) == 1
