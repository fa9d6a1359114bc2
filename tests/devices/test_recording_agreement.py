"""A recording stands in for its device only while the device answers alike."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.signal import lfilter

from rcsim import Hardware, Regressor, devices
from rcsim.devices import recording
from tests.devices.reservoirs import Mesh, states_of

pytestmark = pytest.mark.filterwarnings("ignore::rcsim.devices.ReplayWarning")

U = np.random.default_rng(0).uniform(-0.5, 0.5, 1000)


class Knobbed(Mesh):
    def __init__(self, knob=1.0, noise=0.0, seed=0, **settings):
        super().__init__(**settings)
        self.knob, self.noise, self.random = knob, noise, np.random.default_rng(seed)

    def run(self, block):
        states = np.array(super().run(self.knob * block))
        return states + self.random.normal(0, self.noise, states.shape)


def script(device, path, u=U):
    with devices.record(device, path) as recorded:
        return Regressor(Hardware(recorded)).fit(u, np.roll(u, 2)).coef_


@pytest.mark.parametrize("u", [U, np.append(np.zeros(400), U)], ids=["lively", "silent at first"])
@pytest.mark.parametrize("info", [{}, {"history": 30}], ids=str)
@pytest.mark.parametrize("noise", [0, 0.02])
def test_the_same_device_agrees_and_a_turned_knob_does_not(noise, info, u, tmp_path):
    first = script(Knobbed(noise=noise, **info), path := tmp_path / "run.h5", u)
    before = path.read_bytes()
    assert_array_equal(script(again := Knobbed(noise=noise, seed=1, **info), path, u), first)
    assert 0 < again.steps <= 2 * (101 if info or u is U else 451)
    with pytest.raises(ValueError, match=r"no longer answers as in .*run\.h5.*Record to another file"):
        script(Knobbed(1.3, noise, seed=2, **info), path, u)
    assert path.read_bytes() == before


def test_a_dead_device_is_refused_and_so_is_its_recording_after_the_repair(tmp_path):
    for _ in range(2):
        with pytest.raises(ValueError, match="never change"):
            script(Mesh(unit=0), tmp_path / "run.h5")
    with pytest.raises(ValueError, match="no longer answers"):
        script(Mesh(), tmp_path / "run.h5")


def test_short_runs_are_compared_until_they_add_up(tmp_path):
    def run(device):
        with devices.record(device, tmp_path / "run.h5") as recorded:
            for piece in U.reshape(-1, 20):
                recorded.reset(), recorded.run(piece)

    run(Knobbed(noise=0.02))
    run(again := Knobbed(noise=0.02, seed=1))
    assert again.steps <= 200
    with pytest.raises(ValueError, match="no longer answers"):
        run(Knobbed(2, noise=0.02, seed=2))


NOISES = {
    "white": lambda random, shape: random.normal(size=shape),
    "shared": lambda random, shape: random.normal(size=(shape[0], 1)),
    "slow": lambda random, shape: lfilter([0.3], [1, -0.95], random.normal(size=(150, shape[1])), axis=0)[-shape[0] :],
    "heavy": lambda random, shape: random.standard_t(3, shape),
    "uneven": lambda random, shape: random.normal(size=shape) * np.geomspace(0.01, 3, shape[1]),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (50, 1), (50, 40)], ids=str)
def test_noise_alone_is_no_difference(shape, noise):
    random, states = np.random.default_rng(0), states_of(U[:200], nodes=shape[1])

    def measure():
        return states[-shape[0] :] + 0.05 * NOISES[noise](random, shape)

    assert not any(recording.difference(measure(), measure, states) for _ in range(200))


def test_one_lost_output_among_many_is_named():
    states = states_of(U[:50], nodes=200)
    now = np.where(np.arange(200) == 7, states * 0.7, states)
    assert "output 7" in recording.difference(states, lambda: now, states)
