"""A column of text gives the model that pandas' dummy columns give."""

import json
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import rcsim
from rcsim import ESN, Regressor

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "u": RANDOM.normal(size=300),
        "gear": RANDOM.choice(["low", "high", "a=b"], 300),
        "on": RANDOM.choice(["TRUE", "FALSE"], 300),
    }
)
DUMMIES = np.column_stack([X["u"], pd.get_dummies(X["gear"]), X["on"] == "TRUE"]).astype(float)
Y = pd.Series(DUMMIES @ [1, 2, -1, 0, 0.5], name="y")
BLANK = Regressor(ESN(20), random_state=0)


@pytest.fixture(scope="module")
def model():
    return clone(BLANK).fit(X, Y)


def test_text_is_coded_inside_the_model_and_its_file(model, tmp_path):
    expected = clone(BLANK).fit(DUMMIES, Y).predict(DUMMIES)
    model.save(tmp_path / "m.h5")
    loaded = rcsim.load(tmp_path / "m.h5")
    assert loaded.signature_ == model.signature_
    assert (loaded.n_features_in_, list(loaded.feature_names_in_)) == (3, ["u", "gear", "on"])
    typed = X.assign(gear=X["gear"].astype("category"), on=X["on"] == "TRUE")
    for given in (X, X[["on", "gear", "u"]].assign(note="x"), typed, X.to_numpy(), DUMMIES):
        assert_array_equal(loaded.predict(given), expected)
    assert_allclose(loaded.predict([X[:1], X])[0], expected[:1], atol=1e-6)
    assert_array_equal(clone(BLANK).fit(typed, Y).predict(X), expected)


def test_a_file_of_version_5_gives_the_predictions_that_it_gave():
    kept = Path(__file__).parents[1] / "store/version-5"
    expected = json.loads((kept / "expected.json").read_text())
    answers = rcsim.load(kept / "text.h5").predict(pd.DataFrame(expected["inputs"]))
    assert_allclose(answers, expected["text"], atol=1e-6)


def test_a_stream_takes_a_step_in_any_form(model):
    stream, expected = model.stream(), model.predict(X)
    steps = [X.iloc[0], X.iloc[1].to_dict(), X.iloc[2].tolist(), X[3:4], DUMMIES[4], DUMMIES[5].tolist()]
    assert_allclose([*map(stream.step, steps), *stream.run(X[6:])], expected, atol=1e-5)


def test_pieces_forecasts_and_searches_keep_the_coding(model):
    only_low = X[X["gear"] == "low"]
    pieces = clone(BLANK).partial_fit(X, Y).partial_fit(only_low, Y[only_low.index])
    assert pieces.score(X, Y) > 0.999
    ahead, plain = (clone(BLANK).set_params(horizon=1).fit(given, X["u"]) for given in (X, DUMMIES))
    assert_array_equal(ahead.forecast(X[:99], 5, X[99:]), plain.forecast(DUMMIES[:99], 5, DUMMIES[99:, 1:]))
    assert rcsim.tune(BLANK, X, Y, trials=2, verbose=False).score(X, Y) > 0.999
    tables = [rcsim.sweep(BLANK, given, Y, {"layer__leak": [0.5]}, seeds=1) for given in (X, DUMMIES)]
    assert_array_equal(*(table["error"] for table in tables))
    assert rcsim.average([model, model]).score(X, Y) > 0.999


def test_fixed_point_and_exports_take_the_channels(model, tmp_path):
    fixed = model.quantize(rcsim.Fixed(14), X, Y)
    assert_array_equal(fixed.encode(X), fixed.encode(DUMMIES))
    assert model.export(tmp_path / "m.onnx", data=(X, Y)).max_error < 1e-4
    stated = {each.key: each.value for each in onnx.load(tmp_path / "m.onnx").metadata_props}
    assert json.loads(stated["inputs"]) == ["u", "gear=a=b", "gear=high", "gear=low", "on"]
    assert json.loads(stated["categories"]) == {"gear": ["a=b", "high", "low"]}
    with rcsim.devices.connect("simulator", fixed) as device:
        assert rcsim.devices.verify(device, fixed, X).exact
        assert "over 1 step" in (said := str(rcsim.devices.verify(device, fixed, X[:1]))) and "1 steps" not in said


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (X.replace({"gear": {"low": "top"}}), r"'top' in row \d+, column 'gear'.*knows only 'a=b', 'high', 'low'"),
        (X.assign(gear=X["gear"].where(X.index != 17)), "no value in row 17, column 'gear'"),
        (X.rename(columns={"gear": "gears"}), "no column 'gear'. Did you mean 'gears'"),
        (DUMMIES[:, :3], "DataFrame with the text of 'gear'"),
    ],
)
def test_what_the_model_has_not_seen_is_named(model, given, message):
    with pytest.raises(ValueError, match=message):
        model.predict(given)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"id": [f"s{n}" for n in range(300)]}, "'id' of X has 300 different values, and at most 200"),
        ({"id": [f"s{n % 170}" for n in range(300)]}, "'id' of X has 170 different values in 300 rows"),
        ({"day": "2024-01-05"}, "'day' of X holds dates"),
        ({"v": ["oops", *["1.5"] * 299]}, "'oops' in row 0, column 'v'"),
        ({"gear=low": 1.0}, "two inputs would be named 'gear=low'"),
    ],
)
def test_text_that_is_no_category_is_refused_by_name(more, message):
    with pytest.raises(ValueError, match=message):
        clone(BLANK).fit(X.assign(**more), Y)
