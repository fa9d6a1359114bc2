"""What a DataFrame's time and units mean to a model, and gaps in its inputs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rcsim
from rcsim.network import rows

RANDOM = np.random.default_rng(0)
U = RANDOM.uniform(-1, 1, (300, 2))
Y = U[:, 0] + np.roll(U[:, 1], 2)
FRAME = pd.DataFrame(U, columns=["a", "b"])
DATES = pd.date_range("2024-01-01", periods=300, freq="h")
pytestmark = pytest.mark.filterwarnings("ignore:X has the time")


def blank(kind=rcsim.Regressor, **settings):
    return kind(rcsim.ESN(20), random_state=0, **settings)


@pytest.fixture(scope="module")
def model():
    return blank().fit(FRAME, Y)


@pytest.mark.parametrize("order", [np.arange(300), np.arange(300)[::-1], RANDOM.permutation(300)])
@pytest.mark.parametrize(
    "timed",
    [
        FRAME.assign(time=np.arange(300) / 10),
        FRAME.assign(date=DATES.astype(str)),
        FRAME.assign(timestamp=DATES),
        FRAME.set_index(DATES),
        FRAME.rename_axis("t"),
    ],
)
def test_rows_run_in_the_order_of_time_and_results_come_in_the_frames(model, timed, order, tmp_path):
    X, y = timed.iloc[order], Y[order]
    fitted = blank().fit(X, y)
    assert_array_equal(fitted.coef_, model.coef_)
    assert_array_equal(fitted.predict(X), model.predict(U)[order])
    assert_array_equal(fitted.transform([X, timed])[0], model.transform([U, U])[0][order])
    assert_allclose(fitted.predict(X, out=np.empty(300)), model.predict(U)[order], atol=1e-6)
    weights = np.arange(300.0)
    assert fitted.score(X, pd.Series(y), sample_weight=weights[order]) == model.score(U, Y, sample_weight=weights)


def test_labels_searches_and_forecasts_follow_the_order_of_time():
    X, labels = FRAME.set_index(DATES)[::-1], np.where(Y > 0, "up", "down")
    expected = blank(rcsim.Classifier).fit(U, labels).predict(U)
    assert_array_equal(blank(rcsim.Classifier).fit(X, list(labels[::-1])).predict(X), expected[::-1])
    tuned = [rcsim.tune(blank(), *data, trials=2, verbose=False).coef_ for data in ((X, Y[::-1]), (FRAME, Y))]
    assert_array_equal(*tuned)
    ahead = blank(horizon=1).fit(X, X)
    assert_array_equal(ahead.forecast(X, 3), blank(horizon=1).fit(U, U).forecast(U, 3))


def test_time_that_restarts_gives_several_sequences():
    X, halves = FRAME.assign(time=np.arange(300) % 150), np.split(U, 2)
    fitted, expected = blank(horizon=1).fit(X, FRAME), blank(horizon=1).fit(halves, halves)
    assert_array_equal(fitted.predict(X), np.vstack(expected.predict(halves)))
    assert_array_equal(fitted.forecast(X, 3), expected.forecast(halves[1], 3))
    assert_array_equal(fitted.predict(U[:5], warmup=X), expected.predict(U[:5], warmup=halves[1]))


def test_series_that_take_turns_are_refused_where_order_matters():
    X = pd.DataFrame({"time": np.arange(300) // 2, "v": U[:, 0] + np.tile([0, 10], 150)})
    with pytest.raises(ValueError, match=r"each time stamp 2 times.*'v'.*a list"):
        blank().fit(X, Y)
    assert rcsim.Regressor(rcsim.Identity()).fit(X, X["v"]).score(X, X["v"]) > 0.99


def test_time_is_no_input_unless_it_is_the_only_one_or_a_signal():
    X = FRAME.assign(time=np.arange(300.0))
    with pytest.warns(UserWarning, match="'time'.*An array keeps it"):
        assert blank().fit(X, Y).signature_.inputs == ("a", "b")
    assert blank().fit(X[["time"]], Y).signature_.inputs == ("time",)
    assert blank().fit(FRAME.assign(time=U[:, 0] ** 2, frame_no=np.arange(300)), Y).n_features_in_ == 4
    kept = blank().fit(X.to_numpy(), Y)
    expected = kept.predict(X.to_numpy())
    kept.trained_ = replace(kept.trained_, signature=replace(kept.signature_, inputs=("a", "b", "time")))
    assert_array_equal(kept.predict(X), expected)


def in_units(frame, **units):
    frame = frame.copy()
    frame.attrs["units"] = units
    return frame


def test_other_units_are_refused_by_name():
    volts = in_units(FRAME.assign(y=Y), a="V", y="V")
    fitted, other = blank().fit(volts[["a", "b"]], volts["y"]), in_units(volts, a="mV", y="mV")
    assert fitted.signature_.units == {"a": "V", "y": "V"}
    assert_array_equal(fitted.predict(in_units(FRAME, a="Volt", b="A")), fitted.predict(FRAME))
    with pytest.raises(ValueError, match=r"'a' in mV.* in V\. Multiply it by 0\.001"):
        fitted.predict(other)
    with pytest.raises(ValueError, match="y has column 'y' in mV"):
        fitted.score(volts, other["y"])
    with pytest.raises(ValueError, match="'a' in mV"):
        blank().fit([volts, other], [Y, Y])


def test_a_model_with_fill_repeats_the_last_input(tmp_path, monkeypatch):
    X = FRAME.assign(gear=RANDOM.choice(["low", "high"], 300))
    filling = blank().fit(X, Y)
    holed = X.mask(RANDOM.random(X.shape) < 0.5)
    holed.loc[:2, "a"], holed.loc[0, ["b", "gear"]], holed.loc[100:200, "b"] = np.nan, X.loc[0], np.nan
    with pytest.raises(ValueError, match="Fill the gap"):
        filling.predict(holed)
    filling.trained_ = replace(filling.trained_, signature=replace(filling.signature_, fill="previous"))
    expected = filling.predict(holed.ffill().fillna({"a": U[:, 0].mean()}))
    assert_allclose(filling.predict(holed), expected, atol=1e-6)
    assert_allclose(filling.predict(holed[150:], warmup=holed[:150]), expected[150:], atol=1e-6)

    monkeypatch.setattr(rows, "BLOCK_ROWS", 32)
    filling = blank().fit(U, Y)
    filling.trained_ = replace(filling.trained_, signature=replace(filling.signature_, fill="previous"))
    halves = np.stack(np.split(holed[["a", "b"]].to_numpy(), 2))
    np.save(tmp_path / "u.npy", np.where(np.isnan(halves), np.inf, halves))
    expected = filling.predict([pd.DataFrame(half).ffill().fillna(dict(enumerate(U.mean(0)))) for half in halves])
    assert_allclose(filling.predict(tmp_path / "u.npy"), expected, atol=1e-6)


MASKED = np.ma.masked_array(U, np.arange(600).reshape(300, 2) == 15)


@pytest.mark.parametrize("X", [MASKED, [MASKED], MASKED[None], list(MASKED), FRAME.astype("Float64").mask(MASKED.mask)])
def test_masked_inputs_are_gaps(model, X):
    with pytest.raises(ValueError, match="NaN in row 7"):
        model.predict(X)


def test_masked_targets_are_gaps():
    is_masked = np.arange(300) % 3 == 0
    masked, expected = np.ma.masked_array(Y + 99 * is_masked, is_masked), blank().fit(U, np.where(is_masked, np.nan, Y))
    for X, y in ((U, masked), (U[None], masked[None]), (U, list(masked)), (FRAME.set_index(DATES)[::-1], masked[::-1])):
        assert_array_equal(blank().fit(X, y).coef_, expected.coef_)
