"""A layer that a user writes with the public names alone."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import rcsim
from rcsim import ESN, DelayLine, Fixed, Layer, Regressor, Stack, stages

LINKS = [[0.5, 0], [0.25, -0.5]]


class Mixed(Layer):
    """Of one input: two leaky units, and the input times its value `lag` steps ago."""

    has_state = True

    def __init__(self, lag=2, shape=np.abs):
        self.lag = lag
        self.shape = shape

    def draw(self, draft, sources):
        units = draft.add(stages.recurrent(LINKS, [[1], [-1]], bias=0.1, leak=np.float32(0.5)), sources)
        taps = draft.add(stages.taps(draft.width(sources), 2, np.int64(self.lag)), sources)
        products = draft.add(stages.product(2, [0], [1]), taps)
        return units + draft.add(stages.dense(self.shape(np.array([[-2]], np.float32))), products)


@dataclass
class Drawn(Layer):
    how: object
    has_state: bool = False

    def draw(self, draft, sources):
        return self.how(draft, sources)


@pytest.fixture(scope="module")
def model(narma):
    return Regressor(Stack([Mixed(), ESN(5)]), random_state=0).fit(*narma)


def test_its_stages_follow_their_equations(narma):
    u, x, expected = np.ravel(narma[0])[:50], np.zeros(2), []
    for step, value in enumerate(u):
        x = 0.5 * x + 0.5 * np.tanh(LINKS @ x + value * np.array([1, -1]) + 0.1)
        expected.append([*x, 2 * value * u[step - 2] if step > 1 else 0])
    model = Regressor(Mixed(), scale=False, washout=0, precision="float64").fit(u, u)
    assert_allclose(model.transform(u), expected, atol=1e-12)


def test_a_layer_adapts_to_the_training_inputs_and_leaves_its_arrays_alone():
    X, gamma = np.random.default_rng(0).normal(size=(30, 2)), np.array([1.0, 2.0])
    layer = Drawn(lambda draft, sources: draft.add(stages.distance(draft.sample(sources)[:2], gamma), sources))
    states = Regressor(layer, scale=False, precision="float64").fit(X, X[:, 0]).transform(X)
    assert_allclose(states, np.exp(-gamma * np.square(X[:, None] - X[:2]).sum(axis=2)))
    assert gamma.flags.writeable


def test_sparse_weights_in_any_order_are_the_dense_ones():
    links = sparse.coo_matrix(([0.25, 0.5, -0.25, -0.25], ([1, 0, 1, 1], [0, 0, 1, 1])))
    assert_array_equal(stages.recurrent(links, np.ones((2, 1))).weights.toarray(), LINKS)


def test_its_model_loads_quantizes_and_exports_without_the_class(model, narma, python, tmp_path):
    model.save(tmp_path / "own.h5")
    code = """
        import sys, numpy as np, rcsim
        model, (u, y) = rcsim.load(f"{sys.argv[1]}/own.h5"), rcsim.datasets.narma(5000, random_state=0)
        np.save(f"{sys.argv[1]}/answers.npy", model.predict(u))
        model.refit(u, y).save(f"{sys.argv[1]}/again.h5")
        print(model.quantize(rcsim.Fixed(16), u, y).export(f"{sys.argv[1]}/own.onnx").exact)
    """
    assert python(code, tmp_path).strip() == "True"
    assert_array_equal(np.load(tmp_path / "answers.npy"), model.predict(narma[0]))
    assert "Mixed()" in repr(rcsim.load(tmp_path / "again.h5").layer)


def test_a_loaded_model_is_drawn_again_only_with_the_layer(model, narma, tmp_path):
    model.save(tmp_path / "own.h5")
    loaded = rcsim.load(tmp_path / "own.h5")
    with pytest.raises(ValueError, match=r"stages of Mixed\(\).*set_params\(layer="):
        loaded.fit(*narma)
    assert_array_equal(loaded.set_params(layer__0=Mixed()).fit(*narma).coef_, model.coef_)


def test_the_models_made_from_one_keep_the_layer_itself(model, narma):
    for made in (model.quantize(Fixed(16), narma[0]), rcsim.average([model]), pickle.loads(pickle.dumps(model))):
        assert any(type(each) is Mixed for each in made.get_params().values())


def test_the_layer_is_kept_beside_a_delay_line_that_loses_its_bench(narma):
    model = Regressor(Stack([Mixed(), DelayLine(5, noise=0.01)]), random_state=0).fit(*narma)
    own, line = model.without_bench().layer.layers
    assert type(own) is Mixed and line.noise == 0


class Negation:
    def __call__(self, values):
        return -values


def test_the_layer_is_kept_although_every_copy_of_its_parameter_has_another_address(narma):
    model = Regressor(Mixed(shape=Negation()), random_state=0).fit(*narma)
    assert_array_equal(model.refit(*narma).refit(*narma).fit(*narma).coef_, model.coef_)


def test_a_sample_has_at_most_the_rows_that_are_asked_for(narma):
    layer = Drawn(lambda draft, sources: draft.add(stages.distance(draft.sample(sources, 7)), sources))
    assert Regressor(layer).fit_transform(*narma).shape[1] == 7


def test_a_search_finds_its_parameter_and_a_journal_tells_its_arrays_apart(narma, tmp_path):
    u = np.ravel(narma[0])[:600]
    tuned = rcsim.tune(Regressor(Mixed()), u, u * np.roll(u, 3), space={"layer__lag": [1, 2, 3, 4]}, verbose=False)
    assert tuned.layer.lag == 3

    class Given(Layer):
        def __init__(self, weights):
            self.weights = weights

        def draw(self, draft, sources):
            return draft.add(stages.dense(self.weights[500:502, None], activation="tanh"), sources)

    weights, errors = np.ones(1001), []
    for weights[500] in (1, 5):
        with pytest.warns() if errors else np.errstate():
            found = rcsim.tune(Regressor(Given(weights)), u, u**2, journal=tmp_path / "journal", verbose=False)
        errors.append(found.search_["error"][0])
    assert errors[0] != errors[1]


class Forgetful(Layer):
    def __init__(self, lag=1):
        self.steps = lag

    def draw(self, draft, sources):
        return sources


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (Drawn(lambda draft, sources: draft.add(stages.taps(1, 2), sources)), "has_state = True"),
        (Stack([ESN(3), Drawn(lambda draft, sources: draft.drawn(ESN(3), sources))]), "Drawn remembers"),
        (Drawn(lambda draft, sources: None), "Drawn.draw returned None"),
        (Drawn(lambda draft, sources: stages.dense([[1]])), "Drawn.draw returned a Dense"),
        (Drawn(lambda draft, sources: (7,)), r"returned \(7,\)"),
        (Drawn(lambda draft, sources: draft.add(stages.dense(np.ones((1, 3))), sources)), "takes 3 values.* have 1"),
        (Drawn(lambda draft, sources: draft.add(ESN(3), sources)), "draft.drawn"),
        (Drawn(lambda draft, sources: draft.add(stages.dense([[1]]), 0)), "was given 0"),
        (Drawn(lambda draft, sources: stages.dense([1, 2])), r"weights must be a matrix.*\(2,\)"),
        (Drawn(lambda draft, sources: stages.dense([[1]], [1, 2])), "bias has the shape"),
        (Drawn(lambda draft, sources: stages.product(2, [0.5], [1])), "whole numbers"),
        (Drawn(lambda draft, sources: stages.product(2, [0], [1, 1])), "equally many"),
        (Drawn(lambda draft, sources: stages.dense([[1]], "tanh")), "bias='tanh' is not allowed"),
        (Drawn(lambda draft, sources: stages.recurrent([[1], [1]], LINKS)), r"\(2, 1\).*\(units, units\)"),
        (Drawn(lambda draft, sources: draft.width(sources[0])), "was given 0, and no signals"),
        (Drawn(lambda draft, sources: draft.sample((7,))), r"was given \(7,\), and no signals"),
        (Drawn(lambda draft, sources: draft.sample(sources, None)), "most=None is not allowed"),
        (Drawn(lambda draft, sources: draft.drawn(ESN, sources)), "takes a layer such as"),
        (Drawn(lambda draft, sources: draft.drawn(stages.dense([[1]]), sources)), "given a Dense.*use draft.add"),
        (Drawn(None, has_state=lambda: False), "has_state is a method"),
        (Forgetful(), "attribute of that name, but has no lag"),
        (Drawn(Forgetful()), "attribute of that name, but has no lag"),
    ],
)
def test_a_mistake_in_a_layer_is_named(layer, message):
    with pytest.raises(ValueError, match=message):
        Regressor(layer).fit(np.arange(20.0), np.arange(20.0))
