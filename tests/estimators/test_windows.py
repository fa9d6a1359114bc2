"""Decisions over windows and whole sequences: their rows, their targets and their folds."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import rcsim
from rcsim import ESN, Bands, Classifier, Fixed, Identity, Regressor, Ridge
from rcsim.readouts import LEFT_OUT
from rcsim.splits import Folds, Splitter
from tests.sensors import motions, thresholds, words

X, LABELS = motions(18)
TEST, TEST_LABELS = motions(9, seed=1)
SERIES, STEP_LABELS = np.vstack(X), np.repeat(LABELS, list(map(len, X)))


def classifier(**settings):
    return Classifier(
        **{"layer": thresholds(), "pool": ["positive", "max"], "window": 50, "hop": 20, "random_state": 0} | settings
    )


@pytest.fixture(scope="module")
def model():
    return classifier().fit(X, LABELS)


def test_results_have_a_row_for_each_window_in_the_form_of_the_input(model):
    assert [len(each) for each in model.predict([*TEST, X[0][:49], X[0][:50]])] == [
        *((len(x) - 50) // 20 + 1 for x in TEST),
        0,
        1,
    ]
    assert model.predict(X[0][:90]).shape == (3,)
    assert model.decision_function(np.array([x[:90] for x in X])).shape == (18, 3, 3)
    assert model.score(TEST, TEST_LABELS) > 0.95
    assert classifier(hop=None).fit(X, LABELS).predict(X[0][:149]).shape == (2,)


def test_the_layer_runs_on_and_the_readout_reads_its_pooled_states(model):
    scaled = model.network_.input_scaling.apply(TEST[0])
    windows = sliding_window_view(np.hstack([model.transform(TEST[0]), scaled]), 50, axis=0)[::20]
    features = np.hstack([(windows > 0).mean(axis=2), windows.max(axis=2)])
    assert_allclose(model.decision_function(TEST[0]), features @ model.coef_.T + model.intercept_, atol=1e-3)
    assert_allclose(
        model.decision_function(TEST[0][40:], TEST[0][:40]), model.decision_function(TEST[0])[2:], atol=1e-3
    )


def test_labels_for_each_step_or_each_recording_train_the_same(model):
    steps = [np.full(len(x), label) for x, label in zip(X, LABELS, strict=True)]
    for y in (steps, np.eye(3)[LABELS]):
        assert_allclose(classifier().fit(X, y).coef_, model.coef_)
    assert model.score(X, steps) == model.score(X, LABELS)


def test_a_window_takes_its_most_frequent_label_and_none_lies_in_two_folds():
    record = classifier().fit(SERIES, STEP_LABELS).trained_
    goals = record.goals(record.examples(SERIES, STEP_LABELS))
    assert_array_equal(
        goals.strata, [np.bincount(each).argmax() for each in sliding_window_view(STEP_LABELS, 50)[::20]]
    )
    folds = Splitter.of(record).folds(goals, Folds(np.random.default_rng(0)), 0, False)
    starts, used = 20 * np.flatnonzero(folds != LEFT_OUT), folds[folds != LEFT_OUT]
    assert len(set(used)) > 1 and (np.diff(starts)[np.diff(used) != 0] >= 50).all()


def test_folds_are_whole_recordings_or_whole_groups(model):
    record, counts = model.trained_, [len(each) for each in model.predict(X)]
    examples = record.examples(X, LABELS)
    people = rcsim.training.annotating.annotated(examples, np.arange(18) // 3, None)
    for data, units in ((examples, np.arange(18)), (people, np.arange(18) // 3)):
        folds = Splitter.of(record).folds(record.goals(data), Folds(np.random.default_rng(0)), 0, False)
        assert len(set(folds)) == 5 and len(set(zip(folds, units.repeat(counts), strict=True))) == len(set(units))


@pytest.mark.parametrize("horizon", [0, 7])
def test_a_regressors_target_is_that_of_the_windows_last_step(horizon):
    x = np.random.default_rng(0).normal(size=2000)
    y = np.roll(np.convolve(x, np.ones(10) / 10)[:2000], horizon)
    model = Regressor(Identity(), Ridge(1e-9), pool="mean", window=10, hop=3, horizon=horizon).fit(x, y)
    assert_allclose(model.predict(x), sliding_window_view(x, 10)[::3].mean(axis=1), atol=1e-5)
    assert model.score(x, y) > 0.9999
    assert_allclose(model.stream().run(x), model.predict(x), atol=1e-5)
    with pytest.raises(ValueError, match="closed loop"):
        model.forecast(x, 5)


def test_one_target_for_each_sequence_has_the_pooling_chosen():
    spreads = np.random.default_rng(0).uniform(1, 3, 60)
    sequences = np.random.default_rng(1).normal(size=(60, 400, 1)) * spreads[:, None, None]
    for y in (spreads, np.column_stack([spreads, -spreads])):
        model = Regressor(Identity(), random_state=0).fit(sequences, y)
        assert "std" in model.pool_ and model.pool is None and model.predict(sequences).shape == y.shape
        assert model.score(sequences, y) > 0.97
    assert model.search_.pool[0] == ", ".join(model.pool_)


def test_with_no_setting_it_chooses_a_layer_and_a_pooling_that_give_the_same_model_again(tmp_path):
    model = Classifier(window=50, random_state=0).fit(X, LABELS)
    assert model.score(TEST, TEST_LABELS) > 0.95 and model.layer is None
    again = Classifier(model.layer_, pool=model.pool_, window=50, random_state=0).fit(X, LABELS)
    assert_allclose(again.coef_, model.coef_)
    model.save(tmp_path / "m.h5")
    assert rcsim.load(tmp_path / "m.h5").get_params() == model.get_params()


def test_sound_is_recognised_in_plain_arrays():
    model = Classifier(random_state=0).fit(*words(45))
    assert "Bands" in repr(model.layer_) and model.score(*words(30, seed=1)) > 0.95


def test_bands_without_a_window_decide_on_each_frame():
    sounds, _ = words(6)
    halves = [np.arange(len(x)) > len(x) / 2 for x in sounds[::3]]
    model = Classifier(Bands(8, frame=50), random_state=0).fit(sounds[::3], halves)
    assert model.predict(sounds[0]).shape == (len(sounds[0]) // 50,) and model.score(sounds[::3], halves) > 0.8


@pytest.mark.parametrize("how", ["with y", "without y", "rounded"])
def test_at_16_bits_it_decides_as_in_floats(model, how):
    fixed = (model.rounded if how == "rounded" else model.quantize)(Fixed(16), X, *[LABELS][: how == "with y"])
    assert np.mean(np.concatenate(fixed.predict(TEST)) == np.concatenate(model.predict(TEST))) > 0.98


def test_it_is_averaged_tuned_and_trained_in_pieces(model):
    other = classifier(layer=ESN(7), random_state=1).fit(X, LABELS)
    expected = (model.decision_function(SERIES) + other.decision_function(SERIES)) / 2
    assert_allclose(rcsim.average([model, other]).decision_function(SERIES), expected, atol=5e-3)
    assert rcsim.tune(classifier(), X, LABELS, trials=3, verbose=False).score(TEST, TEST_LABELS) > 0.9
    pieces = classifier()
    for start in range(0, 18, 6):
        pieces.partial_fit(X[start : start + 6], LABELS[start : start + 6])
    assert pieces.score(TEST, TEST_LABELS) > 0.9


def test_memory_does_not_grow_with_the_states_of_a_recording(model, monkeypatch):
    monkeypatch.setattr("rcsim.simulate.blocks._BLOCK_ROWS", 4096)
    peaks = []
    for steps in (50_000, 200_000):
        x = np.resize(SERIES, (steps, 2))
        tracemalloc.start()
        model.predict(x)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The 40 thresholds alone would take 160 bytes a step.
    assert np.diff(peaks) / 150_000 < 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window": None}, "hop=20 is the distance between windows"),
        ({"window": 0}, "window=0"),
        ({"window": 1000}, "A window of 1,000 steps leaves too little to train on"),
        ({"pool": ["max", "max"]}, "different poolings"),
        ({"pool": "median"}, "pool='median'"),
        ({"layer": Bands(), "direct": True}, "must come first in a Stack"),
        ({"layer": rcsim.Parallel([Bands(), ESN(5)])}, "must come first in a Stack"),
        ({"layer": Bands(frame=1024)}, "frame of 1,024 samples does not fit"),
        ({"layer": ESN(5, feedback_scaling=0.1)}, "Output feedback"),
    ],
)
def test_what_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        classifier(**settings).fit(X, LABELS)


def swings(paces, steps, seed=0, channels=1):
    random = np.random.default_rng(seed)
    turns = [pace * np.arange(steps)[:, None] + random.uniform(0, 6, channels) for pace in paces]
    return [random.normal(np.sin(turn), 0.3) for turn in turns]


def test_a_class_that_fills_no_window_is_refused():
    y = np.arange(8000) % 1000 < 40
    x = np.random.default_rng(0).normal(3.0 * y, 0.5)
    with pytest.raises(ValueError, match="class True could never be learnt, since it fills most of no window"):
        Classifier(rcsim.Identity(), window=128, hop=32).fit(x, y)
    assert set(Classifier(rcsim.Identity(), window=32).fit(x, y).predict(x)) == {False, True}


def test_a_class_whose_recordings_are_all_shorter_than_the_window_is_refused():
    with pytest.raises(ValueError, match="class 'b' could never be learnt"):
        Classifier(rcsim.Identity(), window=64).fit([*swings([1, 1], 300), *swings([2], 50)], ["a", "a", "b"])


@pytest.mark.parametrize(("window", "groups"), [(None, None), (128, [0, 1])])
def test_one_recording_of_each_class_gives_the_usual_recipe(window, groups):
    model = Classifier(window=window, random_state=0).fit(swings([0.2, 0.35], 600, 0, 3), [0, 1], groups=groups)
    assert model.score(swings([0.2, 0.35] * 10, 600, 1, 3), [0, 1] * 10) > 0.9


def test_a_clip_shorter_than_a_frame_is_left_out_and_changes_no_choice():
    clips, y = swings([0.8, 0.9] * 8, 3000), [0, 1] * 8
    with pytest.warns(UserWarning, match="shorter than a frame of Bands are not trained on: 1"):
        model = Classifier(random_state=0).fit([*clips, clips[0][:100]], [*y, 0])
    assert "Bands" in repr(model.layer_)


def test_sounds_in_the_rows_of_a_table_are_pointed_out():
    with pytest.warns(UserWarning, match=r"give X\[..., None\]"):
        Classifier(random_state=0).fit(np.hstack(swings(np.linspace(0.3, 0.9, 20), 600)).T, [0, 1] * 10)
