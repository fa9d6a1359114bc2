import numpy as np
import pytest
from sklearn.linear_model import Lars, LogisticRegression
from sklearn.linear_model import Ridge as Peer
from sklearn.metrics import mean_squared_error

import rcsim
from rcsim import ESN, LMS, RLS, Classifier, Identity, ManifoldRidge, Pocket, RandomLayer, Regressor, Ridge

RANDOM = np.random.default_rng(0)
X, W = RANDOM.normal(3, 1, (200, 5)), RANDOM.integers(0, 4, 200)
Y = np.sin(X @ RANDOM.normal(size=(5, 40))) + 2
RAW = {"scale": False, "direct": False, "precision": "float64"}
RIDGES = [*(Ridge(0.7, solver=solver) for solver in ("primal", "dual", "qr", "cg")), RLS(0.7), Peer(0.7)]


@pytest.mark.parametrize("outputs", [2, 40])
@pytest.mark.parametrize("readout", [*RIDGES, ManifoldRidge(0.7, smoothing=0)], ids=repr)
def test_every_ridge_equals_scikit_learns(readout, outputs):
    y = Y[:, :outputs].copy()
    y[::7, 1] = np.nan
    model = Regressor(Identity(), readout, **RAW).fit(X, y, sample_weight=W / 7)
    for output, rows in enumerate(~np.isnan(y.T[:2])):
        peer = Peer(0.7).fit(X[rows], y[rows, output], W[rows] / 7)
        assert np.allclose(model.predict(X)[:, output], peer.predict(X), atol=1e-7)


def test_the_weight_of_a_recording_equals_its_copies():
    recordings, labels, weights = X.reshape(20, 10, 5), np.arange(20) % 3, W[:20]
    model = Classifier(ESN(10), Ridge(0.1), pool="mean", precision="float64", random_state=0)
    copied = model.fit(recordings.repeat(weights, axis=0), labels.repeat(weights)).coef_
    assert np.allclose(model.fit(recordings, labels, sample_weight=weights).coef_, copied, atol=1e-6)


def test_a_classifier_of_scikit_learn_gets_the_weights():
    labels = Y[:, 0] > 2
    model = Classifier(Identity(), LogisticRegression(), **RAW).fit(X, labels, sample_weight=W)
    assert np.allclose(
        model.decision_function(X), LogisticRegression().fit(X, labels, W).decision_function(X), atol=1e-2
    )


@pytest.mark.parametrize("readout", [Ridge(0.7), RLS(0.7)], ids=repr)
def test_pieces_with_a_horizon_equal_scikit_learns_fit(readout):
    model, weights = Regressor(Identity(), readout, horizon=3, **RAW), np.where(np.arange(200) // 20 == 4, 0, W)
    weights[180:] = 1
    for start in range(0, 200, 20):
        rows = slice(start, start + 20)
        model.partial_fit(X[rows], Y[rows, 0], sample_weight=None if start == 180 else weights[rows])
    assert np.allclose(model.coef_[0], Peer(0.7).fit(X[:-3], Y[3:, 0], weights[:-3]).coef_)


def test_rows_of_no_weight_do_not_mislead_the_choice_a_refit_or_the_integers():
    clean = X[:, 0] - X[:, 1]
    y = np.where(W > 0, clean, 9.0)
    model = Regressor(random_state=0).fit(X, y, sample_weight=W)
    assert model.search_["error"][0] < 1e-4
    for each in (model, model.refit(X, y, sample_weight=W), model.quantize(rcsim.Fixed(16), X, y, sample_weight=W)):
        assert each.score(X, clean) > 0.999


def test_the_errors_of_a_sweep_are_weighted():
    def error(**settings):
        model = Regressor(RandomLayer(10), random_state=0)
        return rcsim.sweep(model, X, Y[:, 0], {}, sample_weight=W, seeds=1, verbose=False, **settings)["error"][0]

    def nmse(y, prediction, sample_weight):
        return mean_squared_error(y, prediction, sample_weight=sample_weight) / np.cov(
            y, aweights=sample_weight, ddof=0
        )

    assert error() == pytest.approx(error(metric=nmse))
    assert error(metric="rmse") ** 2 == pytest.approx(error(metric=mean_squared_error))
    with pytest.raises(ValueError, match="a function that takes sample_weight"):
        error(metric=lambda y, prediction: 0)


@pytest.mark.parametrize("readout", [LMS(), rcsim.BPDC(), Pocket(), Lars()], ids=repr)
def test_a_readout_that_cannot_weigh_says_so(readout):
    with pytest.raises(ValueError, match=f"{type(readout).__name__} cannot weigh its rows"):
        Classifier(Identity(), readout).fit(X, Y[:, 0] > 2, sample_weight=W)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (W - 1, "sample_weight cannot be negative"),
        (np.where(W, W, np.nan), "sample_weight holds NaN"),
        (0 * W, "every row a weight of zero"),
        (np.arange(200) < 5, "after the washout, has a weight of zero"),
        (W[1:], "X has 200 rows, but sample_weight has 199"),
        (X, "sample_weight has 5 columns"),
        (2, "sample_weight=2 is not allowed"),
    ],
    ids=range(7),
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        Regressor(ESN(5)).fit(X, Y[:, 0], sample_weight=weights)
