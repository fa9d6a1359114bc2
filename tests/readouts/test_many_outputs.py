import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rcsim import Classifier, Identity, RandomLayer, Regressor, Ridge, Taps
from rcsim.readouts import validation
from tests import reference

PLAIN = {"direct": False, "scale": False, "precision": "float64", "random_state": 0}


def problem(rows, columns, outputs=50):
    random = np.random.default_rng(0)
    H = random.normal(size=(rows, columns)) + 5
    return H, H @ random.normal(size=(columns, outputs)) + 100 + 3 * random.normal(size=(rows, outputs))


@pytest.mark.parametrize("solver", ["primal", "dual", "qr"])
@pytest.mark.parametrize(("rows", "columns"), [(100, 20), (25, 40)])
def test_the_held_out_error_is_that_of_five_separate_fits(solver, rows, columns):
    H, y = problem(rows, columns)
    model = Regressor(Identity(), Ridge(solver=solver, shuffle=False), **PLAIN).fit(H, y)

    def held_out(alpha):
        misses = []
        for fold in np.split(np.arange(rows), 5):
            weights, intercept = reference.ridge(np.delete(H, fold, 0), np.delete(y, fold, 0), alpha)
            misses.append(H[fold] @ weights.T + intercept - y[fold])
        return np.mean(np.square(np.vstack(misses)) / y.var(axis=0))

    assert model.trained_.held_out == pytest.approx(held_out(model.alpha_))
    assert held_out(model.alpha_) <= 1.01 * min(map(held_out, 10.0 ** np.arange(-3, 5, 0.5)))
    assert_allclose(model.coef_, reference.ridge(H, y, model.alpha_)[0], atol=1e-8)


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_exact_targets_are_met_as_closely_as_a_few_would_be(precision, monkeypatch):
    x = np.linspace(-1, 1, 500)[:, None]
    model = Regressor(RandomLayer(30), precision=precision, random_state=0)
    error = 1 - model.fit(x, y := np.sin(x * np.linspace(1, 6, 40))).score(x, y)
    monkeypatch.setattr(validation, "_FEW_OUTPUTS", 1000)
    assert error < 2 * (1 - model.fit(x, y).score(x, y)) + 1e-14


def peak(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_neither_all_targets_nor_their_products_are_held(monkeypatch):
    for limit in (
        "training.fitting._MOST_VALUES",
        "data.examples._MOST_VALUES",
        "trained.running._MOST_VALUES",
        "network.rows.BLOCK_VALUES",
    ):
        monkeypatch.setattr(f"rcsim.{limit}", 2**16)
    random, labels = np.random.default_rng(0), np.arange(3000) % 1500
    x, X = np.sin(np.arange(3750.0)[:, None] / [5, 7]), random.normal(size=(1500, 12))[labels]
    forecaster, classifier = Regressor(Taps(3), horizon=range(750)), Classifier(RandomLayer(20), random_state=0)
    forecaster.fit(x[:900], x[:900]), classifier.fit(X[:9], labels[:9]).predict(X)
    scores, whole = [], 8 * 3000 * 1500
    assert peak(lambda: scores.append(forecaster.fit(x, x).score(x, x))) < whole / 3
    assert peak(lambda: scores.append(classifier.fit(X, labels).score(X, labels))) < whole / 3
    assert peak(lambda: scores.append(np.mean(classifier.predict(X) == labels))) < whole / 3
    assert scores[0] > 0.999 and scores[1] == scores[2] > 0.5
