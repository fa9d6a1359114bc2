import numpy as np
import pytest
from sklearn.base import clone

import rcsim
from rcsim import bench, devices
from tests.marks import slow

U = np.random.default_rng(0).uniform(-1, 1, 600)
NODES = [
    {"nonlinearity": "sine", "feedback_gain": 0.8, "input_gain": 1.0, "phase": 0.1, "spacing": 4.0, "shift": 1},
    {"nonlinearity": "sine", "feedback_gain": 0.6, "input_gain": 2.0, "phase": -0.8, "spacing": 0.2, "shift": 0},
    {"nonlinearity": "tanh", "feedback_gain": -0.9, "input_gain": 1.5, "phase": 0.3, "spacing": 1.0, "shift": 3},
]


@pytest.mark.parametrize("hidden", [NODES[0], *slow(*NODES[1:])], ids=lambda node: str(node["spacing"]))
@pytest.mark.slow
def test_the_twin_finds_the_virtual_benchs_hidden_node(hidden, tmp_path):
    with devices.record(devices.connect("virtual-bench", nodes=30, **hidden), tmp_path / "run.h5") as device:
        device.run(U)
        device.reset()
        unseen = device.run(U[::-1][:200])
    twin = bench.fit_twin(tmp_path / "run.h5")
    for name, value in hidden.items():
        assert getattr(twin.layer, name) == (pytest.approx(value, rel=0.05) if isinstance(value, float) else value)
    assert twin.response_time == pytest.approx(1e-6 / hidden["spacing"], rel=0.05)
    assert twin.nmse < 0.002 < 0.01 < twin.linear_nmse
    assert rcsim.metrics.nmse(unseen[50:], twin.states(U[::-1][:200])[50:]) < 0.002


@pytest.mark.filterwarnings("ignore::rcsim.bench.BenchWarning")  # So much noise hides the markers' gain.
def test_the_twin_gives_the_drive_at_which_the_bench_is_another_layer(tmp_path):
    node = {"input_gain": 2.0, "phase": 0.1, "noise": 0.02}
    with devices.record(
        devices.connect("virtual-bench", nodes=12, gain=0.4, offset=0.2, **node), tmp_path / "r"
    ) as lab:
        lab.run(U)
    twin = bench.fit_twin(tmp_path / "r", nonlinearity="sine")
    # The window averages four of the scope's samples, and interpolating between them a little more.
    assert twin.noise == pytest.approx(0.02 / 2, rel=0.2)
    wanted = clone(twin.layer).set_params(input_gain=0.5, phase=1.3)
    assert twin.settings_for(wanted) == pytest.approx({"gain": 0.5 / 2, "offset": (1.3 - 0.1) / 2}, rel=0.05)
    with pytest.raises(ValueError, match="feedback_gain is not the twin's"):
        twin.settings_for(wanted.set_params(feedback_gain=0.1))
    with pytest.raises(ValueError, match="must be a DelayLine"):
        twin.settings_for(rcsim.Regressor(wanted))


def test_the_held_out_steps_are_not_fitted_and_arrays_will_do():
    settings = {"feedback_gain": 0.7, "input_gain": 0.6, "phase": 1.0, "spacing": 1.0}
    model = rcsim.Regressor(
        rcsim.DelayLine(12, nonlinearity="mackey-glass", exponent=4, **settings), scale=False, random_state=0
    )
    states = 2 - 5 * model.fit(U, U).transform(U)
    states[480:] = states[:479:-1]
    twin = bench.fit_twin(U, states, mask=model.mask_, nonlinearity="mackey-glass", exponent=4)
    assert {name: getattr(twin.layer, name) for name in settings} == pytest.approx(settings, rel=0.05)
    assert (twin.level, twin.gain) == pytest.approx((2, -5), rel=0.05)
    assert twin.nmse > 1
    with pytest.raises(ValueError, match=r"drive=\(gain, offset\)"):
        twin.settings_for(twin.layer)


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ((U,), {}, "inputs and their states"),
        ((U, np.outer(U, [1, 2])), {}, "mask is not known"),
        ((U, np.outer(U, [1, 2])), {"mask": [1, 2, 3]}, r"\(2, 1\)"),
        ((U, np.outer(U, [1, 2])), {"mask": [1, 2], "drive": 0.5}, "drive"),
        ((U[:60], np.outer(U[:60], [1, 2])), {"mask": [1, 2]}, "too few"),
        ((U, np.ones((600, 2))), {"mask": [1, 2]}, "never change"),
    ],
)
def test_what_cannot_be_fitted_says_why(arguments, settings, message):
    with pytest.raises(ValueError, match=message):
        bench.fit_twin(*arguments, **settings)
