import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import rcsim
from rcsim import Liquid
from rcsim.cli import specs
from rcsim.studies.tuning import spaces

U = np.random.default_rng(0).uniform(-1, 1, (300, 2))
LIVELY = {"connectivity": 0.8, "weight_scaling": 0.6, "input_scaling": 2.0, "bias_scaling": 2.0, "substeps": 5}


def fit(layer, u=U, precision="float64"):
    y = [part[:, 0] for part in u] if isinstance(u, list) else u[:, 0]
    return rcsim.Regressor(layer, rcsim.Ridge(1.0), scale=False, precision=precision, random_state=0).fit(u, y)


def drawn(layer, u=U[:20]):
    return fit(layer, u).network_.stages[0]


def plain_loop(stage, u, weights, plastic=(), change=0.0, time=1.0, largest=0.0):
    """The filtered spikes. STDP changes `weights` in place, by sums over all pairs of spike times."""
    h, exists = 1 / stage.substeps, stage.weights.toarray() != 0
    v, s, r = np.zeros((3, stage.width))
    times, outputs = [[] for _ in v], []
    for tick in range(len(u) * stage.substeps):
        current = stage.bias + stage.input_weights @ u[tick // stage.substeps] + s
        v = current + (v - current) * np.exp(-h / stage.membrane_time)
        v[[bool(past) and tick - past[-1] <= stage.refractory for past in times]] = 0
        spikes = v >= 1
        v[spikes] = 0
        s = s * np.exp(-h / stage.synapse_time) + weights @ spikes
        r += -np.expm1(-h / stage.filter_time) * (spikes / h - r)
        for source in plastic:
            for target in np.flatnonzero(exists[:, source] & (spikes | spikes[source])):
                lead, lag = (np.exp((np.array(times[each]) - tick) * h / time).sum() for each in (source, target))
                lowered = max(weights[target, source] - change * lag * spikes[source], 0)
                weights[target, source] = min(lowered + change * lead * spikes[target], largest)
        for neuron in np.flatnonzero(spikes):
            times[neuron].append(tick)
        outputs.append(r.copy())
    return np.array(outputs[stage.substeps - 1 :: stage.substeps])


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_a_neuron_fires_at_the_rate_of_the_formula(precision):
    times = {"membrane_time": 0.7, "refractory_time": 0.15, "filter_time": 20, "substeps": 1000}
    model = fit(Liquid((1, 1, 6), connectivity=0, **times), U[:20], precision)
    currents = np.array([-3, 0.99, 1.05, 1.5, 4, 50])
    stage = replace(model.network_.stages[0], bias=currents)
    model.trained_ = replace(model.trained_, network=replace(model.network_, stages=(stage, model.network_.readout)))
    rates = model.transform(np.zeros((600, 2)))[200:].mean(axis=0)
    assert not rates[:2].any()
    # A period is a whole number of substeps.
    assert_allclose(1 / rates[2:], 0.15 + 0.7 * np.log(currents[2:] / (currents[2:] - 1)), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("refractory_time", [0, 0.4])
def test_the_network_equals_a_plain_loop(refractory_time):
    model = fit(Liquid((3, 4, 3), refractory_time=refractory_time, **LIVELY))
    stage = model.network_.stages[0]
    expected = plain_loop(stage, U, stage.weights.toarray())
    assert np.abs(expected - plain_loop(stage, U, 0 * stage.weights.toarray())).max() > 0.5
    assert_allclose(model.transform(U), expected, atol=1e-12)


def test_stdp_follows_its_rule_over_all_pairs_of_spikes():
    sequences = [U[:25], U[25:60]]
    before, after = (drawn(Liquid((2, 3, 3), stdp_rate=rate, stdp_time=0.7, **LIVELY), sequences) for rate in (0, 0.1))
    weights = before.weights.toarray()
    excitatory = np.flatnonzero(weights.sum(axis=0) > 0)
    for sequence in sequences:
        plain_loop(before, sequence, weights, excitatory, 0.1 * 0.6, 0.7, 0.6)
    assert np.abs(weights - before.weights.toarray()).max() > 0.2
    assert weights.max() == 0.6
    assert_allclose(after.weights.toarray(), weights, atol=1e-12)


def test_connections_thin_out_with_distance_and_a_fifth_inhibits():
    weights = drawn(Liquid((7, 10, 15), connectivity=0.4, reach=2.5)).weights.toarray()
    places = list(np.ndindex(7, 10, 15))
    squares = cdist(places, places, "sqeuclidean")
    assert not weights.diagonal().any()
    for square in (1, 2, 5, 9, 17):
        pairs, chance = weights[squares == square] != 0, 0.4 * np.exp(-square / 2.5**2)
        assert pairs.mean() == pytest.approx(chance, abs=4 * np.sqrt(chance / len(pairs)))
    inhibits, excites = (weights < 0).any(axis=0), (weights > 0).any(axis=0)
    assert not (inhibits & excites).any()
    assert inhibits.mean() == pytest.approx(0.2, abs=0.002)


def test_a_placed_input_reaches_the_neurons_around_it():
    positions = [[0, 0, 0], [4.2, 7.8, 6]]
    reached = drawn(Liquid((8, 9, 10), input_positions=positions, reach=1.5)).input_weights != 0
    distances = cdist(list(np.ndindex(8, 9, 10)), positions)
    assert reached[distances.argmin(axis=0), [0, 1]].all()
    assert reached.sum() > 10
    assert distances[reached].max() < 4.5


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_chunks_steps_threads_and_files_give_the_same_run(precision, tmp_path):
    model = fit(Liquid((3, 4, 3), stdp_rate=0.01, **LIVELY), precision=precision)
    model.save(tmp_path / "model.h5")
    loaded, whole, expected = rcsim.load(tmp_path / "model.h5"), model.stream(), model.predict(U)
    stream = loaded.stream()
    parts = [stream.run(U[:100]), [stream.step(row) for row in U[100:150]], stream.run(U[150:])]
    assert_allclose(np.concatenate(parts), whole.run(U), atol=1e-12)
    assert_array_equal(stream.state, whole.state)
    assert repr(loaded) == repr(model)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(U), expected)
    sequences = [U[start:] for start in range(0, 300, 20)]
    with rcsim.options(threads=3):
        for together, sequence in zip(model.transform(sequences), sequences, strict=True):
            assert_array_equal(together, model.transform(sequence))


@pytest.mark.parametrize("stdp_rate", [0, 0.001])
def test_it_tells_the_speakers_of_the_japanese_vowels_apart(stdp_rate, vowels):
    (X, y), (test, truth) = vowels
    model = rcsim.Classifier(Liquid(stdp_rate=stdp_rate), pool="mean", direct=False, random_state=0).fit(X, y)
    assert model.score(test, truth) > 0.9  # The most frequent of the nine has 24%.


def test_it_has_a_name_and_a_search_space():
    model = rcsim.Regressor(**specs.parameters_of("liquid", None, None, ["shape=2,3,4"]))
    assert model.fit(U, U[:, 0]).transform(U).shape == (300, 24)
    space = spaces.default_space(model.plan())
    assert space
    assert all(limits.low <= model.get_params()[name] <= limits.high for name, limits in space.items())


def test_exports_and_fixed_point_refuse_it_by_name(tmp_path):
    model = fit(Liquid((2, 2, 2)))
    for to in ("onnx", "onnx-sequence", "onnx-int8", "tflite", "ethos-u", "c", "firmware", "verilog"):
        with pytest.raises(ValueError, match=r"Liquid.*Use an ESN"):
            model.export(tmp_path / "model", to)
    with pytest.raises(ValueError, match=r"Fixed point.*Liquid.*Use an ESN"):
        model.quantize(rcsim.Fixed(12), U)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"shape": 27}, "three sides"),
        ({"shape": (5, 5)}, "three sides"),
        ({"shape": (5, 0, 5)}, "each side of shape=0"),
        ({"shape": (1000, 1000, 1000)}, "over the limit"),
        ({"shape": (30, 30, 30), "reach": 100}, "synapses are over the limit"),
        ({"input_positions": [[0, 0, 0]]}, "input_positions has the shape"),
        ({"input_positions": [[0, 0, 0], [40, 0, 0]]}, "row 1.*outside the lattice"),
        *(({name: 0}, f"{name}=0") for name in ("reach", "membrane_time", "substeps", "input_density", "stdp_time")),
        *(({name: -1}, f"{name}=-1") for name in ("inhibitory", "connectivity", "refractory_time", "stdp_rate")),
    ],
)
def test_a_bad_parameter_is_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        fit(Liquid(**settings))
