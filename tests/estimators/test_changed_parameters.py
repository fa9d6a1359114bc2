"""`set_params` says what the next `fit` trains, and changes nothing about the model that is fitted."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rcsim
from rcsim import ESN, Classifier, DelayLine, Fixed, Regressor, Ridge
from rcsim.training.parameters import encoded

U, Y = (np.ravel(each) for each in rcsim.datasets.narma(400, random_state=0))
OTHERS = {"layer": DelayLine(3), "washout": 7, "direct": False, "scale": False, "horizon": [2, 3]}


def fitted(precision):
    return Regressor(ESN(10), horizon=1, precision=precision, random_state=0).fit(U, Y)


def saved(model, folder):
    model.save(folder / "model.h5")
    return rcsim.load(folder / "model.h5")


USES = {
    "refit": lambda model, _: model.refit(U[::-1], Y),
    "save": saved,
    "pickle": lambda model, _: pickle.loads(pickle.dumps(model)).refit(U, Y),
    "without_bench": lambda model, _: model.without_bench(),
    "quantize": lambda model, _: model.quantize(Fixed(12), U),
    "quantize with y": lambda model, _: model.quantize(Fixed(12), U, Y),
    "average": lambda model, _: rcsim.average([model]),
}


@pytest.mark.parametrize(
    ("use", "precision", "other"),
    [(use, "float32", Fixed(8)) for use in USES] + [(use, Fixed(12), "float32") for use in list(USES)[:4]],
    ids=str,
)
def test_what_is_made_from_a_model_has_the_parameters_that_it_was_fitted_with(use, precision, other, tmp_path):
    expected = USES[use](fitted(precision), tmp_path)
    made = USES[use](fitted(precision).set_params(**OTHERS, precision=other), tmp_path)
    assert repr(made) == repr(expected)
    assert_array_equal(made.predict(U), expected.predict(U))


def test_a_quantized_model_is_refitted_in_its_own_formats():
    model = fitted("float32").quantize(Fixed(12), U)
    expected = model.refit(U, Y)
    assert_array_equal(
        model.set_params(precision="float32", layer__units=3).refit(U, Y).predict(U), expected.predict(U)
    )
    assert expected.formats_["states"] == model.formats_["states"]


def test_a_new_readout_is_the_one_that_the_parameters_name(tmp_path):
    model = fitted("float32").set_params(readout=Ridge(5.0))
    assert saved(model, tmp_path).readout is None
    assert (made := saved(model.refit(U, Y), tmp_path)).alpha_ == made.readout.alpha == 5


@pytest.mark.parametrize("use", ["refit", "quantize with y"])
def test_a_new_readout_leaves_the_models_generator_where_it_is(use):
    model, untouched = (Regressor(ESN(10), random_state=np.random.default_rng(0)).fit(U, Y) for _ in range(2))
    USES[use](model, None)
    assert_array_equal(model.fit(U, Y).coef_, untouched.fit(U, Y).coef_)


def test_what_is_made_from_a_model_keeps_what_a_subclass_has_fitted():
    class Noting(Regressor):
        def fit(self, X, y):
            self.rows_ = len(X)
            return super().fit(X, y)

    assert Noting(ESN(10)).fit(U, Y).quantize(Fixed(12), U).rows_ == len(U)


def test_naming_the_default_readout_changes_nothing_for_further_pieces():
    expected, model = (Regressor(ESN(10), random_state=0).partial_fit(U[:50], Y[:50]) for _ in range(2))
    model.set_params(readout=Ridge())
    assert_array_equal(*(each.partial_fit(U[50:], Y[50:]).coef_ for each in (model, expected)))


def test_pieces_go_on_with_the_task_that_they_began_with(tones):
    X, y = tones
    expected, model = (Classifier(ESN(10), pool="mean", random_state=0).partial_fit(X[::2], y[::2]) for _ in range(2))
    model.set_params(pool=None, layer=DelayLine(3), precision=Fixed(8))
    scores = [each.partial_fit(X[1::2], y[1::2]).decision_function(X) for each in (model, expected)]
    assert_array_equal(*scores)


def test_a_file_that_was_saved_with_the_wrong_precision_says_why_it_cannot_be_refitted(tmp_path):
    model = fitted(Fixed(12))
    model.trained_ = replace(model.trained_, parameters=model.trained_.parameters | encoded({"precision": "float32"}))
    assert_array_equal((loaded := saved(model, tmp_path)).predict(U), model.predict(U))
    with pytest.raises(ValueError, match="stored with precision='float32'"):
        loaded.refit(U, Y)
