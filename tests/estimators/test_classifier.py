import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine

import rcsim
from rcsim import ESN, Classifier, RandomLayer, Ridge
from rcsim.simulate import blocks
from tests import reference


@pytest.mark.parametrize(("pool", "washout"), [("mean", 0), ("mean", 9), ("last", 0)])
def test_pooling_is_a_ridge_on_the_pooled_states(pool, washout, tones, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_ROWS", 500)
    X, y = tones
    matrices = reference.random_matrices(15)
    model = Classifier(ESN(15, **matrices), Ridge(1e-3), pool=pool, washout=washout, scale=False, precision="float64")
    steps = [np.hstack([reference.esn(u, **matrices), u]) for u in X]
    H = np.array([rows[washout:].mean(axis=0) if pool == "mean" else rows[-1] for rows in steps])
    weights, intercept = reference.ridge(H, 1.0 * (y[:, None] == np.unique(y)), 1e-3)
    assert_allclose(model.fit(X, y).decision_function(X), H @ weights.T + intercept, atol=1e-8)

    stream = model.stream()
    labels = [*stream.run(X[0][:5]), *(stream.step(row) for row in X[0][5:])]
    assert labels[-1] == model.predict(X[:1])[0]
    assert_allclose(stream.scores, H[0] @ weights.T + intercept, atol=1e-8)


@pytest.mark.parametrize(
    "classes", [["no", "yes"], [3, 7], [-1.0, 1.0], [False, True], np.array(["é", "=1"], object), np.uint8([3, 255])]
)
def test_the_users_own_labels_come_back(classes, tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 1))
    y = np.asarray(classes)[(X[:, 0] > 0).astype(int)]
    Classifier(RandomLayer(20), random_state=0).fit(X, y).save(tmp_path / "model.h5")
    predicted = rcsim.load(tmp_path / "model.h5").predict([[-1.0], [1.0]])
    assert (predicted.tolist(), predicted.dtype) == (list(classes), y.dtype)


@pytest.mark.parametrize("kind", ["Int64", "boolean"])
def test_a_nullable_array_of_pandas_may_lack_labels(kind):
    X, y = np.arange(20.0), pd.array([0] * 9 + [None] * 2 + [1] * 9, kind)
    model = Classifier(rcsim.Identity()).fit(X, y)
    assert model.classes_.dtype == y.dtype.numpy_dtype and model.score(X, y) == 1


def test_the_weight_of_a_sequence_must_be_a_number(tones):
    X, y = tones
    with pytest.raises(ValueError, match="sample_weight holds NaN"):
        Classifier(ESN(5), pool="mean").fit(X, y).score(X, y, sample_weight=np.full(len(y), np.nan))


def test_a_class_with_one_example():
    X = np.append(np.linspace(-1, 1, 60), 9)[:, None]
    y = ["left"] * 30 + ["right"] * 30 + ["far"]
    assert Classifier(RandomLayer(), random_state=0).fit(X, y).predict(X[[5, 55, 60]]).tolist() == [
        "left",
        "right",
        "far",
    ]


def test_a_label_at_each_step():
    u, y = rcsim.datasets.parity(3000, order=2, random_state=0)
    model = Classifier(ESN(100), random_state=0).fit(u[:2000], y[:2000])
    assert model.score(u[2000:], y[2000:], warmup=u[:2000]) == 1
    assert_array_equal(model.stream().run(u)[200:], y[200:])
    assert_array_equal(model.decision_function(u)[200:] > 0, y[200:] > 0)


def test_sorted_classes_do_as_well_as_shuffled_ones(tones):
    table, kinds = load_wine(return_X_y=True)
    cases = [
        (Classifier(RandomLayer(), random_state=0), table, kinds, np.array),
        (Classifier(ESN(50), pool="mean", random_state=0), *tones, list),
    ]
    for model, X, y, form in cases:
        train, test = np.flatnonzero(np.arange(len(y)) % 3), np.arange(0, len(y), 3)
        ordered, shuffled = (
            model.fit(form([X[i] for i in rows]), y[rows]).score(form([X[i] for i in test]), y[test])
            for rows in (train, np.random.default_rng(0).permutation(train))
        )
        assert ordered >= max(shuffled - 0.02, 0.95)


@pytest.mark.parametrize(
    ("pool", "X", "y", "message"),
    [
        ("mean", np.ones((4, 9)), [0, 1, 0, 1], r"X\[\.\.\., None\]"),
        ("median", np.ones((4, 9, 1)), [0, 1, 0, 1], "pool='median'.*'mean', 'last'"),
        ("mean", np.ones((4, 9, 1)), [0, 1, 0], "4 sequences, but y has 3"),
        (None, np.ones((4, 9, 1)), [0, 1, 0], "4 sequences, but y has 3"),
        (None, np.ones((3, 1)), [0, 0.5, 1], "0.5 in row 1"),
        (None, np.ones((3, 1)), [0, 1, np.inf], "infinity in row 2"),
        (None, np.ones((3, 1)), np.array(["a", 1, "b"], object), "1 in row 1"),
        (None, np.ones((3, 1)), [1, 1, 1], "only one class"),
    ],
)
def test_bad_input_names_the_cause(pool, X, y, message):
    with pytest.raises(ValueError, match=message):
        Classifier(ESN(5), pool=pool).fit(X, y)


@pytest.mark.parametrize("kind", [rcsim.Classifier, rcsim.Regressor])
def test_a_negative_weight_is_refused(kind):
    X, y = np.arange(20.0), np.arange(20) % 2
    with pytest.raises(ValueError, match="sample_weight cannot be negative"):
        kind(rcsim.Identity()).fit(X, y).score(X, y, sample_weight=X - 1)
