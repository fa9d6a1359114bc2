"""A classifier's probabilities, its novelty, and its answer "unknown"."""

import pickle
import tracemalloc
from dataclasses import replace

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import rcsim
from rcsim import ESN, LMS, RLS, Classifier, Fixed, Identity, Kernel, Pocket, RandomLayer, Ridge
from tests.sensors import POOLED, data_for, motions, thresholds

CENTRES = 1.5 * np.eye(3, 5)


def blobs(rows, seed):
    """With the true probabilities of the classes."""
    random = np.random.default_rng(seed)
    y = random.integers(3, size=rows)
    X = CENTRES[y] + random.normal(size=(rows, 5))
    return X, y, softmax(X @ CENTRES.T, axis=1)


(X, Y, _), (TEST, TEST_Y, TRUE) = blobs(900, 0), blobs(3000, 1)
MOTIONS, LABELS = motions(30)
STRANGE = np.random.default_rng(0).normal(0, 2, (300, 2))


def require_calibrated(model, slack=0.04):
    shares, answers = model.predict_proba(TEST), model.predict(TEST)
    assert_array_equal(shares.argmax(axis=1), answers)
    assert_allclose(shares.sum(axis=1), 1)
    assert shares.max(axis=1).mean() == pytest.approx(np.mean(answers == TEST_Y), abs=slack)


@pytest.mark.parametrize("readout", [None, Ridge(100.0), RLS(), LMS(), Pocket(), LogisticRegression(C=0.001)], ids=str)
def test_with_any_readout_the_probabilities_are_as_sure_as_they_are_right(readout):
    model = Classifier(Identity(), readout, direct=False, random_state=0).fit(X, Y)
    require_calibrated(model, 0.06)
    assert not isinstance(readout, Ridge | RLS | None) or np.abs(model.predict_proba(TEST) - TRUE).mean() < 0.04


@pytest.mark.parametrize(("layer", "readout"), [(RandomLayer(150, scaling=3), Ridge(1e-3)), (Kernel(), None)], ids=str)
def test_a_readout_that_knows_its_rows_by_heart_is_no_surer_for_it(layer, readout):
    model = Classifier(layer, readout, random_state=0).fit(X[:250], Y[:250])
    # The folds' readouts have fewer rows, and so err on the side of doubt.
    assert -0.2 < model.predict_proba(TEST).max(axis=1).mean() - model.score(TEST, TEST_Y) < 0.07


def test_groups_are_held_out_whole():
    """Each person has one label, and nothing else tells the labels apart."""
    people = np.arange(600) // 15
    rows = np.random.default_rng(0).normal(size=(40, 30))[people] + np.random.default_rng(1).normal(0, 0.05, (600, 30))
    order, model = np.random.default_rng(2).permutation(600), Classifier(RandomLayer(), random_state=0)
    new = np.random.default_rng(3).normal(size=(500, 30))
    rows, people = rows[order], people[order]
    assert model.fit(rows, people % 2).predict_proba(new).max(axis=1).mean() > 0.85
    assert model.fit(rows, people % 2, groups=people).predict_proba(new).max(axis=1).mean() < 0.7


@pytest.mark.parametrize("how", ["fixed", "quantize", "distil", "refit", "pieces", "pickled pieces", "average", "load"])
def test_every_way_to_a_model_gives_probabilities_and_a_novelty(how, tmp_path):
    def new(seed=0, **settings):
        return Classifier(RandomLayer(20), random_state=seed, **settings)

    model = new(precision=Fixed(12) if how == "fixed" else "float32").fit(X, Y)
    if how in ("quantize", "distil"):
        model = model.quantize(Fixed(12), X, *[Y][: how == "quantize"])
    elif how == "refit":
        model = new().fit(X, np.random.default_rng(0).permutation(Y)).refit(X, Y)
    elif how == "pieces":
        model = new()
        for start in range(0, 900, 100):
            model.partial_fit(X[start : start + 100], Y[start : start + 100])
    elif how == "pickled pieces":
        model = pickle.loads(pickle.dumps(model)).partial_fit(X[:2], Y[:2])
    elif how == "average":
        model = rcsim.average([new(1, scale=False).fit(X, Y), model])
    elif how == "load":
        model.save(tmp_path / "m.h5")
        before, model = (model.predict_proba(TEST), model.novelty(TEST)), rcsim.load(tmp_path / "m.h5")
        assert all(map(np.array_equal, before, (model.predict_proba(TEST), model.novelty(TEST))))
    require_calibrated(model)
    moved = TEST[:300] + np.array([0, 0, 0, 4, -4])
    assert roc_auc_score(np.arange(600) >= 300, model.novelty(np.vstack([TEST[:300], moved]))) > 0.9


def test_in_fixed_point_the_probabilities_are_a_softmax_within_rounding():
    model = Classifier(Identity(), precision=Fixed(16)).fit(X, Y)
    exact = softmax(model.decision_function(TEST) / model.signature_.confidence.temperature, axis=1)
    assert_allclose(model.predict_proba(TEST), exact, atol=2e-4)


def test_a_model_without_a_calibration_says_how_to_get_one():
    model = Classifier(Identity()).fit(X, Y)
    model.trained_ = replace(model.trained_, signature=replace(model.signature_, confidence=None))
    for method in (model.predict_proba, model.novelty):
        with pytest.raises(ValueError, match="refit"):
            method(X)
    require_calibrated(model.refit(X, Y))


@pytest.mark.parametrize(("labels", "unknown"), [([0, 1, 2], -1), ([-1, 0, 1], -2), (["a", "b", "c"], "unknown")])
def test_reject_answers_unknown_to_its_share_of_known_inputs_and_to_strange_ones(labels, unknown):
    labels = np.array(labels)
    model = Classifier(RandomLayer(20), reject=0.1, random_state=0).fit(X, labels[Y])
    answers = model.predict(TEST)
    assert model.unknown_ == unknown and 0.07 < np.mean(answers == unknown) < 0.13
    assert model.score(TEST, labels[TEST_Y]) == pytest.approx(np.mean(answers == labels[TEST_Y]))
    # Where the label is none of the classes, "unknown" is right.
    assert model.score(TEST + 10 * np.eye(5)[4], np.full(len(TEST), "z" if unknown == "unknown" else 7)) > 0.99


@pytest.mark.parametrize("precision", ["float32", Fixed(16)], ids=str)
@pytest.mark.parametrize("name", ["windows", "sequences", "sound-windows", "mean", "steps"])
def test_a_stream_shows_the_same(name, precision):
    settings = POOLED.get(name, {"layer": ESN(10), "pool": "mean" if name == "mean" else None})
    data, labels = data_for(name, 24)
    y = [np.full(len(x), label) for x, label in zip(data, labels, strict=True)] if name == "steps" else labels
    model = Classifier(**settings, reject=0.3, precision=precision, random_state=0).fit(data, y)
    x = np.vstack(data[:2])[:-1] if model.window else data[1]
    stream, cut = model.stream(), len(x) - 40
    answers = [*stream.run(x[:cut]), *(each for row in x[cut:] if (each := stream.step(row)) is not None)]
    wanted, novelty, shares = (
        np.ravel(method([x])[0]) for method in (model.predict, model.novelty, model.predict_proba)
    )
    assert np.mean(answers[-len(wanted) :] == wanted) > 0.99
    assert stream.novelty == pytest.approx(novelty[-1], rel=0.05 * (precision == "float32"))
    assert_allclose(stream.probabilities, shares[-3:], atol=0.02 * (precision == "float32"))


@pytest.mark.parametrize("settings", [{"window": 50, "hop": 20, "pool": "std"}, {"pool": "mean"}], ids=str)
def test_novelty_has_the_rows_of_predict_and_is_higher_for_noise(settings):
    model = Classifier(thresholds(), **settings, random_state=0).fit(MOTIONS, LABELS)
    for warmup in (None, MOTIONS[0][:30]):
        novelty, answers = (method([*MOTIONS, STRANGE + 3], warmup) for method in (model.novelty, model.predict))
        assert list(map(np.shape, novelty)) == list(map(np.shape, answers))
        assert np.min(novelty[-1]) > np.quantile(np.hstack(novelty[:-1]), 0.9)


def test_an_ensemble_rejects_by_the_novelty_of_a_member():
    members = [
        Classifier(ESN(units), pool=["std", "max"], window=50, reject=0.1, random_state=0).fit(MOTIONS, LABELS)
        for units in (4, 7)
    ]
    ensemble = rcsim.average(members)
    assert_allclose(ensemble.novelty(MOTIONS[0]), members[0].novelty(MOTIONS[0]), rtol=0.02)
    assert (ensemble.predict(STRANGE) == -1).all()


def test_the_sample_is_bounded_and_no_row_of_a_rare_class_is_stored(tmp_path):
    sizes = []
    for rows in (20_000, 80_000):
        data, y, _ = blobs(rows, 0)
        tracemalloc.start()
        model = Classifier(Identity()).fit(data, np.where(np.arange(rows) == 9, 3, y))
        sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert sizes[1] < 1.2 * sizes[0] + 100_000
    model.save(tmp_path / "m.h5")
    with h5py.File(tmp_path / "m.h5") as file:
        centres = file["arrays/novelty.centres"][:]
    assert centres[:3].any(axis=1).all() and not centres[3].any()


def test_what_is_refused():
    for reject in (0, 0.9, "yes"):
        with pytest.raises(ValueError, match="reject="):
            Classifier(reject=reject).fit(X, Y)
    with pytest.raises(ValueError, match="output feedback"):
        Classifier(ESN(5, feedback_scaling=0.1), reject=0.1).fit(X, Y)
    with pytest.warns(UserWarning, match="needs 100 examples"):
        Classifier(Identity(), reject=0.01).fit(X[:50], Y[:50])
