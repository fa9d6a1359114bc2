import math

import pytest

import rcsim


@pytest.fixture
def saved(rcsim_, narma):
    def save(layer, steps=400):
        rcsim.Regressor(layer, rcsim.Ridge(1.0), random_state=0).fit(narma[0][:steps], narma[1][:steps]).save("m.h5")

    return save


def test_a_linear_ring_shows_the_figures_of_its_weight(rcsim_, saved):
    saved(rcsim.ESN(20, topology="ring", spectral_radius=0.8, activation="identity"))
    found = rcsim_.json("info m.h5")["analysis"]
    assert [found["spectral_radius"], found["largest_singular_value"]] == pytest.approx([0.8, 0.8])
    assert found["schur_test"] == {"contraction": pytest.approx(0.8), "passed": True, "is_exact": True}
    assert found["lyapunov_exponent"] == pytest.approx(math.log(0.8))
    assert (found["forgetting_time"], found["notes"]) == (31, {})
    text = rcsim_("info m.h5").stdout
    for words in (
        "echo state property holds",
        "31 steps",
        "-0.223 a step: stable",
        f"{found['state_entropy']:.3g} nats",
    ):
        assert words in text


def test_chaos_is_shown(rcsim_, saved):
    saved(rcsim.ESN(60, spectral_radius=4.0))
    found, text = rcsim_.json("info m.h5")["analysis"], rcsim_("info m.h5").stdout
    assert (found["forgetting_time"], list(found["notes"])) == (None, ["forgetting_time"])
    assert all(words in text for words in ("not proven", "generated steps", "unstable"))


def test_a_forecasters_exponent_is_called_the_driven_reservoirs(rcsim_):
    u = rcsim.datasets.mackey_glass(500)
    rcsim.Regressor(rcsim.ESN(20), horizon=1, random_state=0).fit(u, u).save("m.h5")
    assert "driven reservoir" in rcsim_.json("info m.h5")["analysis"]["notes"]["lyapunov_exponent"]
    assert "driven reservoir" in " ".join(rcsim_("info m.h5").stdout.split())


def test_every_null_has_its_note(rcsim_, saved):
    saved(rcsim.Taps(5))
    found = rcsim_.json("info m.h5")["analysis"]
    assert {name for name, value in found.items() if value is None} == set(found["notes"])
    assert found["forgetting_time"] == 4
    assert found["notes"]["lyapunov_exponent"].startswith("Minus infinity")
    saved(rcsim.DelayLine(5))
    assert "Spectral radius, Largest singular value, Schur test: The model has no ESN" in rcsim_("info m.h5").stdout
    saved(rcsim.RandomLayer(5))
    found = rcsim_.json("info m.h5")["analysis"]
    assert (found["spectral_radius"], found["forgetting_time"], found["schur_test"]["passed"]) == (0, 0, True)


@pytest.mark.slow
def test_a_large_model_is_analysed_only_on_request(rcsim_, saved):
    saved(rcsim.ESN(25_000, topology="ring"), steps=30)
    assert "Give --analyse" in rcsim_("info m.h5").stdout
    assert rcsim_.json("info m.h5 --analyse")["analysis"]["spectral_radius"] == pytest.approx(0.9)
    saved(rcsim.ESN(5))
    assert rcsim_.json("info m.h5 --no-analyse")["analysis"]["spectral_radius"] is None
