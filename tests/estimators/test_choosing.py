"""A model without a layer. None of these tasks is among those that the recipes' figures are taken on."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.datasets import load_wine, make_friedman1
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import rcsim
from rcsim import ESN, RLS, Classifier, Fixed, Regressor, Ridge, Taps, analysis
from rcsim.data.sequences import as_sequences
from rcsim.training import choosing, recipes

RANDOM = np.random.default_rng(7)
NOISE, STEPS = RANDOM.normal(size=(3, 1500)), np.arange(1500)
GROWTH = np.exp(STEPS[:500] / 200) + 0.2 * np.sin(STEPS[:500]) + 0.03 * NOISE[0, :500]
SLOW = np.repeat(NOISE[0, :50], 30), np.tanh(3 * lfilter([0.02], [1, -0.98], np.repeat(NOISE[0, :50], 30)))
PARITY = rcsim.datasets.parity(1500, 4, random_state=7)


def error(model, X, y):
    train = len(y) * 4 // 5
    return 1 - model.fit(X[:train], y[:train]).score(X[train:], y[train:], warmup=X[:train])


@pytest.fixture(scope="module")
def chosen():
    return Regressor(random_state=0).fit(*PARITY)


@pytest.fixture
def choices(monkeypatch):
    """The number of rows that each choice is made on."""
    rows, ranked = [], choosing._Judge.ranked
    monkeypatch.setattr(
        choosing._Judge, "ranked", lambda judge: rows.append(len(judge.sample.targets)) or ranked(judge)
    )
    return rows


@pytest.mark.parametrize(
    ("X", "y", "horizon", "most"),
    [
        (*SLOW, 0, 0.3),
        (*PARITY, 0, 0.1),
        (GROWTH, GROWTH, 1, 1.1),
        (*rcsim.datasets.narma(1500, random_state=7), 0, 1.1),
    ],
    ids=["slow", "parity", "growth", "narma"],
)
def test_it_is_level_with_the_better_of_an_esn_and_a_filter_or_far_ahead(X, y, horizon, most):
    own, *others = (error(Regressor(layer, horizon=horizon, random_state=0), X, y) for layer in (None, ESN(), Taps(40)))
    assert own < most * min(others)


def test_the_chosen_layer_can_be_copied_into_a_script(chosen):
    assert chosen.layer is None and chosen.search_["layer"][0] == repr(chosen.layer_)
    assert {"Identity()", "ESN()"} < set(chosen.search_["layer"])
    copied = Regressor(eval(repr(chosen.layer_), {"ESN": ESN}), random_state=0).fit(*PARITY)
    assert_array_equal(copied.predict(PARITY[0]), chosen.predict(PARITY[0]))
    assert copied.layer_ is copied.layer and not hasattr(copied, "search_")


def test_the_choice_outlasts_files_pickles_and_whatever_derives_a_model(chosen, tmp_path):
    chosen.save(tmp_path / "m.h5")
    derived = [rcsim.load(tmp_path / "m.h5"), pickle.loads(pickle.dumps(chosen)), chosen.refit(*SLOW)]
    for model in (*derived, chosen.quantize(Fixed(16), PARITY[0])):
        assert model.layer is None and repr(model.layer_) == repr(chosen.layer_)
        pd.testing.assert_frame_equal(model.search_, chosen.search_)
    assert repr(clone(derived[0]).fit(*SLOW).layer_) != repr(chosen.layer_)
    assert repr(rcsim.average([chosen, chosen]).layer.layers[1]) == repr(chosen.layer_)


def test_a_setting_of_the_layer_means_an_esn(choices):
    assert repr(Regressor().set_params(layer__leak=0.5).fit(*SLOW).layer_) == "ESN(leak=0.5)"
    tuned = rcsim.tune(Regressor(random_state=0), *PARITY, trials=2, space={"layer__leak": [0.5, 0.9]}, verbose=False)
    assert tuned.layer.input_scaling == ESN().input_scaling
    rcsim.sweep(Regressor(), *PARITY, {"layer__units": [5]}, seeds=1, verbose=False)
    assert not choices


def test_searches_and_studies_choose_once_and_on_their_training_part(chosen, choices):
    model, quiet = Regressor(random_state=0), {"verbose": False}
    tuned = rcsim.tune(model, *PARITY, trials=2, **quiet)
    assert tuned.search_["layer__input_scaling"][0] == chosen.layer_.input_scaling
    rcsim.sweep(model, *PARITY, {"direct": [True, False]}, seeds=2, **quiet)
    study = rcsim.word_length_study(model, *PARITY, bits=[12], seeds=2, trials=0, **quiet)
    assert choices == [1500, 1200, 1200] and study.runs["layer"].nunique() == 1


def test_it_chooses_for_the_arithmetic_that_is_asked_for():
    u, y = rcsim.datasets.narma(2500, random_state=7)
    x = rcsim.datasets.mackey_glass(2500) + 0.01 * np.resize(NOISE, 2500)
    own, plain = (Regressor(layer, horizon=6, precision=Fixed(7), random_state=0) for layer in (None, ESN()))
    assert error(own, x, x) < 0.7 * error(plain, x, x)
    exact = Regressor(random_state=0).fit(u, y)
    again, kept = (
        exact.quantize(Fixed(6), u, y),
        Regressor(exact.layer_, random_state=0).fit(u, y).quantize(Fixed(6), u, y),
    )
    assert (repr(exact.layer_), repr(kept.layer_)) == ("ESN()", "ESN()") and again.layer is None
    assert 1 - again.score(u, y) < 0.7 * (1 - kept.score(u, y))
    assert_array_equal(again.predict(u), Regressor(precision=Fixed(6), random_state=0).fit(u, y).predict(u))


@pytest.mark.parametrize("readout", [Ridge(1e-3), RLS()], ids=repr)
def test_it_chooses_for_other_readouts(readout):
    assert error(Regressor(readout=readout, random_state=0), *PARITY) < 0.05


@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_table_gets_no_memory_and_is_level_with_an_svm(is_sorted):
    X, y = load_wine(return_X_y=True)
    train = np.flatnonzero(np.arange(len(y)) % 3)
    train = train if is_sorted else np.random.default_rng(0).permutation(train)
    model, peer = (
        each.fit(X[train], y[train]) for each in (Classifier(random_state=0), make_pipeline(StandardScaler(), SVC()))
    )
    assert not model.network_.state_size
    assert np.mean([model.predict(row[None])[0] for row in X[::3]] == y[::3]) >= peer.score(X[::3], y[::3]) - 0.04


@pytest.mark.parametrize("order", ["target", "input", "batches"])
def test_a_table_of_numbers_gets_no_memory_from_its_order(order):
    X, y = make_friedman1(600, 5, noise=1, random_state=0)
    if order == "batches":  # Each has a level that the inputs show only through their noise.
        level = np.repeat(NOISE[0, :20], 30)
        X[:, 4], y = level + NOISE[1, :600], y + 1.5 * level
    rows = np.argsort({"target": y, "input": X[:, 3], "batches": STEPS[:600]}[order])
    model = Regressor(random_state=0).fit(X[rows], y[rows])
    assert not model.network_.state_size and model.score(X, y) > 0.75


def test_one_run_of_each_class_is_a_series_if_it_has_a_time():
    labels = np.repeat(["low", "high"], 400)
    frame = pd.DataFrame({"u": NOISE[0, :800] + 2 * (labels == "high")})
    assert not Classifier(random_state=0).fit(frame, labels).network_.state_size
    frame.index = pd.date_range("2024-01-01", periods=800, freq="s")
    assert Classifier(random_state=0).fit(frame, labels).score(frame, labels) > 0.97


def test_a_classifier_that_pools(tones):
    sequences, labels = tones
    assert (
        Classifier(pool="mean", random_state=0).fit(sequences[::2], labels[::2]).score(sequences[1::2], labels[1::2])
        == 1
    )


@pytest.mark.parametrize("kind", ["series", "table", "rare class", "pooled"])
@pytest.mark.slow
def test_large_data_is_judged_by_a_sample_of_all_its_classes(kind, choices, monkeypatch, tmp_path):
    monkeypatch.setattr(choosing, "_ROWS", 600)
    u, y = rcsim.datasets.parity(20_000, 3, random_state=0)
    model, most = Classifier(random_state=0), 2000
    if kind == "table":
        u = np.sort(np.resize(NOISE, 20_000))
        y = np.digitize(u, [-1, 0, 1])
    elif kind == "rare class":
        u[7000:7100], y[7000:7100] = 3, 0
    elif kind == "pooled":
        u, y, most = u.reshape(1000, 20, 1), y[19::20], 20 * 600
        model.set_params(pool="last")
    np.save(tmp_path / "u.npy", u)
    assert model.fit(tmp_path / "u.npy", y).score(u, y) > 0.97
    assert len(choices) == 1 and choices[0] <= most


def test_pieces_choose_on_the_first_or_once_they_are_enough(choices):
    (u, y), large, small = PARITY, Regressor(random_state=0), Regressor(random_state=0)
    for start in range(0, 1500, 500):
        large.partial_fit(u[start : start + 500], y[start : start + 500])
    assert choices == [500] and repr(large.layer_) == repr(clone(large).fit(u[:500], y[:500]).layer_)
    for start in range(0, 1500, 100):
        small.partial_fit(u[start : start + 100], y[start : start + 100])
    assert choices[2:] == [100, 200, 400] and min(large.score(u, y), small.score(u, y)) > 0.95


@pytest.mark.parametrize("rows", [2, 3, 12])
def test_a_few_rows_still_give_a_model(rows):
    x = np.arange(rows, dtype=float)
    assert np.isfinite(Regressor(random_state=0).fit(x, 2 * x).predict(x)).all()


def test_threads_do_not_change_the_choice(chosen):
    with rcsim.options(threads=1):
        pd.testing.assert_frame_equal(clone(chosen).fit(*PARITY).search_, chosen.search_)


INPUTS = as_sequences(NOISE[:2, :600].T)
RECIPES = [*recipes.without_memory(INPUTS), *recipes.with_memory(INPUTS)]
LAYERS = [each.layer for each in RECIPES] + [each.larger for each in RECIPES if each.larger]


@pytest.mark.parametrize("layer", LAYERS, ids=repr)
@pytest.mark.parametrize("to", ["onnx", "onnx-int8", pytest.param("c", marks=pytest.mark.needs("cc"))])
@pytest.mark.matrix
def test_every_recipe_can_do_what_an_esn_can(layer, to, tmp_path):
    u = lfilter([0.3], [1, -0.7], INPUTS.values, axis=0)
    y = u[:, 0] - 0.5 * u[:, 1] + 0.05 * NOISE[2, :600]
    model = Regressor(layer, random_state=0).fit(u, y)
    assert model.export(tmp_path / "model", to, (u, y)).passed
    assert model.quantize(Fixed(12), u).score(u, y) > 0.9
    assert_allclose(model.stream().run(u), model.predict(u), atol=1e-3)
    assert len(model.transform(u)) == len(u) and 0 <= analysis.spectral_radius(model) < 1


def test_the_sample_of_a_log_that_mostly_idles_has_its_activity():
    u, y = 0.01 * np.random.default_rng(0).normal(size=(2, 40_000))
    for start in (0, 19_000, 39_000):
        u[start : start + 1000], y[start : start + 1000] = (each[:1000] for each in PARITY)
    assert Regressor(random_state=0).fit(u, y).score(*PARITY) > 0.9


@pytest.mark.parametrize("kind", ["classes", "numbers"])
def test_sorted_targets_of_a_signal_get_a_memory_if_only_its_order_tells_them(kind):
    pitch = np.where(STEPS < 750, 0.3, 0.6) if kind == "classes" else 0.6 + 1.8 * STEPS / 1500
    first, second = (np.sin(np.cumsum(pitch) + phase) + 0.1 * NOISE[phase] for phase in (0, 1))
    model = (Classifier if kind == "classes" else Regressor)(random_state=0)
    assert model.fit(first, pitch > 0.5 if kind == "classes" else pitch).network_.state_size
    assert model.score(second, pitch > 0.5 if kind == "classes" else pitch) > 0.9


def test_a_sorted_table_that_says_little_still_gets_no_memory():
    labels = STEPS[:600] >= 300
    assert not Classifier(random_state=0).fit(NOISE[:, :600].T + 0.4 * labels[:, None], labels).network_.state_size


@pytest.mark.parametrize("start", ["idle", "pickled"])
def test_first_pieces_that_say_nothing_settle_no_useless_layer(start):
    (u, y), model = rcsim.datasets.narma(1500, random_state=7), Regressor(random_state=0)
    if start == "idle":
        model.partial_fit(np.full(400, 0.25), np.full(400, 0.37))
    else:
        model = pickle.loads(pickle.dumps(model.partial_fit(u[-20:], y[-20:])))
    assert model.partial_fit(u, y).score(u, y) > 0.9
