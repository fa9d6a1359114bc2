"""Conjugate gradients, ManifoldRidge, Pocket and scikit-learn's linear models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_moons
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import KFold

import rcsim
from rcsim import ESN, Classifier, Fixed, Identity, RandomLayer, Regressor, Ridge
from rcsim.readouts import ManifoldRidge, Pocket, conjugate_gradients
from tests import reference

PLAIN = {"direct": False, "scale": False, "precision": "float64", "random_state": 0}


def problem(rows, columns, noise=0.1):
    random = np.random.default_rng(0)
    H = random.normal(size=(rows, columns)) + 5
    return H, H[:, :3] @ random.normal(size=(min(columns, 3), 2)) + 100 + noise * random.normal(size=(rows, 2))


@pytest.mark.parametrize(("rows", "columns"), [(300, 37), (60, 900), (500, 450), (2, 1)])
def test_conjugate_gradients_minimise_what_ridge_does(rows, columns):
    H, y = problem(rows, columns)
    model = Regressor(Identity(), Ridge(0.3, solver="cg"), **PLAIN).fit(H, y)
    weights, intercept = reference.ridge(H, y, 0.3)
    assert_allclose(model.coef_, weights, atol=1e-7)
    assert_allclose(model.intercept_, intercept, atol=1e-5)


def test_conjugate_gradients_choose_an_alpha_as_good_as_the_sums_do(narma):
    u, y = narma
    cg, primal = (
        1 - Regressor(ESN(80), Ridge(solver=solver), random_state=0).fit(u[:3000], y[:3000]).score(u[3000:], y[3000:])
        for solver in ("cg", "primal")
    )
    assert cg < 1.1 * primal


def test_conjugate_gradients_that_stall_go_on_with_a_larger_sketch(monkeypatch):
    monkeypatch.setattr(conjugate_gradients, "_MOST_ITERATIONS", 8)
    monkeypatch.setattr(conjugate_gradients, "_RANK", 20)
    H, y = problem(170, 150)
    model = Regressor(Identity(), Ridge(1e-6, solver="cg"), **PLAIN).fit(H, y)
    assert_allclose(model.coef_, reference.ridge(H, y, 1e-6)[0], atol=1e-6)


def test_manifold_ridge_minimises_its_equation():
    H, y = problem(60, 4)
    y[10:, 0], y[:45, 1] = np.nan, np.nan
    model = Regressor(Identity(), ManifoldRidge(0.2, smoothing=3, neighbours=5), **PLAIN).fit(H, y)
    steps = (H[:, None] - H[np.argsort(cdist(H, H))[:, 1:6]]).reshape(-1, 4)
    for output, known in enumerate(~np.isnan(y.T)):
        penalties = np.vstack([np.sqrt(0.2) * np.eye(4), np.sqrt(3 * known.sum() / len(steps)) * steps])
        rows = np.block([[H[known], np.ones((known.sum(), 1))], [penalties, np.zeros((len(penalties), 1))]])
        expected = np.linalg.lstsq(rows, np.append(y[known, output], np.zeros(len(penalties))))[0]
        assert_allclose([*model.coef_[output], model.intercept_[output]], expected, rtol=1e-8)
    assert model.score(H, y) < 1


def test_unlabelled_rows_help_on_two_moons():
    fresh, accuracies = make_moons(500, noise=0.06, random_state=99), []
    for seed in range(3):
        X, y = make_moons(400, noise=0.06, random_state=seed)
        few = np.concatenate([np.flatnonzero(y == label)[:2] for label in (0, 1)])
        marked = np.where(np.isin(np.arange(400), few), y, -1)
        model = Classifier(RandomLayer(200, scaling=8, bias_scaling=8), ManifoldRidge(smoothing=100), random_state=seed)
        accuracies.append([clone(model).fit(*data).score(*fresh) for data in ((X, marked), (X[few], y[few]))])
    helped, alone = np.mean(accuracies, axis=0)
    assert helped > 0.98 and alone < 0.9


@pytest.mark.parametrize(("names", "marker"), [(["a", "b"], -1), (["a", "b"], None), ([3, 7], np.nan), ([3, 7], -1)])
def test_each_marker_means_unlabelled_and_is_not_scored(names, marker):
    X, y = make_blobs(60, centers=[[0, 0], [9, 9]], random_state=0)
    marked = [names[label] if row < 10 else marker for row, label in enumerate(y)]
    model = Classifier(Identity(), ManifoldRidge()).fit(X, marked)
    assert model.classes_.tolist() == names
    assert_array_equal(model.predict(X), np.array(names)[y])
    assert model.score(X, marked) == 1


def test_minus_one_can_be_a_class():
    X, y = make_blobs(60, centers=[[0, 0], [9, 9]], random_state=0)
    with pytest.raises(ValueError, match="unlabelled=None"):
        Classifier(Identity(), ManifoldRidge()).fit(X, 2 * y - 1)
    assert Classifier(Identity(), ManifoldRidge(unlabelled=None)).fit(X, 2 * y - 1).score(X, 2 * y - 1) == 1


def test_whole_sequences_can_be_unlabelled(tones):
    X, y = tones
    marked = np.where(np.arange(len(y)) % 5 == 0, y, "?")
    model = Classifier(ESN(30, input_scaling=1), ManifoldRidge(unlabelled="?"), pool="mean", random_state=0)
    assert model.fit(X, marked).score(X, y) > 0.9


def test_missing_targets_are_refused_where_they_cannot_work():
    H, y = problem(30, 3)
    gappy = np.where(np.arange(30)[:, None] == 17, np.nan, y)
    for model, targets, message in [
        (Regressor(Identity(), ManifoldRidge()), y * np.nan, "nothing but NaN"),
        (Regressor(ESN(5, feedback_scaling=0.1), ManifoldRidge()), gappy, "feedback"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(H, targets)


def test_pocket_separates_what_least_squares_cannot():
    """Least squares masks a class that lies between two others."""
    X, y = make_blobs(300, centers=[[100, 0], [108, 0], [116, 0]], random_state=0)
    assert Classifier(Identity(), Pocket(), random_state=0).fit(X, y).score(X, y) == 1
    assert Classifier(Identity(), Ridge(1e-6)).fit(X, y).score(X, y) < 0.9


def test_pocket_comes_near_the_fewest_mistakes_and_never_loses_ground():
    x, y = make_blobs(400, centers=[[0], [1.5]], random_state=0)
    best = max(np.mean((x[:, 0] > threshold) == y) for threshold in x[:, 0])
    scores = [Classifier(Identity(), Pocket(passes), random_state=0).fit(x, y).score(x, y) for passes in (1, 2, 5, 50)]
    assert scores == sorted(scores) and best - 0.005 <= scores[-1]


@pytest.mark.parametrize(
    "peer",
    [
        linear_model.Lasso(0.05),
        linear_model.HuberRegressor(max_iter=1000),
        linear_model.RANSACRegressor(random_state=0),
        svm.SVR(kernel="linear"),
    ],
    ids=repr,
)
def test_a_regressor_of_scikit_learn_predicts_as_it_does_alone(peer):
    H, y = problem(120, 6)
    expected = np.column_stack([clone(peer).fit(H, column).predict(H) for column in y.T])
    assert_allclose(Regressor(Identity(), peer, **PLAIN).fit(H, y).predict(H), expected, atol=1e-4)
    assert not hasattr(peer, "n_features_in_")


@pytest.mark.parametrize("peer", [linear_model.LogisticRegression(), svm.LinearSVC(random_state=0)], ids=repr)
@pytest.mark.parametrize("classes", [2, 4])
def test_a_classifier_of_scikit_learn_scores_as_it_does_alone(peer, classes):
    X, y = make_blobs(150, centers=classes, random_state=0)
    model, alone = Classifier(Identity(), peer, **PLAIN).fit(X, 10 * y), clone(peer).fit(X, 10 * y)
    assert_allclose(model.decision_function(X), alone.decision_function(X), atol=1e-9)


def test_a_lasso_stays_sparse_in_fixed_point(narma):
    u, y = narma[0][:1000], narma[1][:1000]
    readout = linear_model.Lasso(0.003, max_iter=10_000)
    model = Regressor(ESN(30, input_scaling=0.5), readout, precision=Fixed(16, readout=6), random_state=0).fit(u, y)
    exact = clone(model).set_params(precision="float32").fit(u, y)
    assert 10 < np.count_nonzero(exact.coef_ == 0) <= np.count_nonzero(model.coef_ == 0)
    assert model.score(u, y) > exact.score(u, y) - 0.03


@pytest.mark.parametrize(
    ("readout", "message"),
    [
        (RandomForestRegressor(), r"RandomForestRegressor\(\) is not a linear"),
        (svm.SVR(), r"SVR\(kernel='rbf'\) is not a linear"),
        (linear_model.PoissonRegressor(), "PoissonRegressor"),
        (linear_model.RANSACRegressor(RandomForestRegressor(2), min_samples=5), "RANSACRegressor"),
        (linear_model.LogisticRegression(), "LogisticRegression.*Classifier"),
        (Pocket(), "Pocket.*Classifier"),
        (linear_model.Lasso, "not a readout"),
        (Ridge(0, solver="cg"), "alpha above 0"),
    ],
)
def test_what_cannot_be_a_regressors_readout_is_named(readout, message):
    with pytest.raises(ValueError, match=message):
        Regressor(Identity(), readout).fit(*problem(30, 3))


def test_an_estimator_that_a_file_cannot_hold_leaves_its_coefficients(tmp_path):
    H, y = problem(60, 4)
    model = Regressor(Identity(), linear_model.RidgeCV(cv=KFold(3))).fit(H, y)
    model.save(tmp_path / "model.h5")
    rcsim.load(tmp_path / "model.h5").save(tmp_path / "again.h5")
    loaded = rcsim.load(tmp_path / "again.h5")
    assert_array_equal(loaded.predict(H), model.predict(H))
    with pytest.raises(ValueError, match=r"RidgeCV\(cv=KFold.*set_params"):
        loaded.refit(H, y)


def test_an_array_among_a_linear_models_settings_works_and_is_saved(tmp_path):
    H, y = problem(60, 4)
    peer = linear_model.ElasticNetCV(l1_ratio=np.array([0.2, 0.9]), cv=2)
    Regressor(Identity(), peer, **PLAIN).fit(H, y[:, 0]).save(tmp_path / "model.h5")
    loaded = rcsim.load(tmp_path / "model.h5")
    assert_array_equal(loaded.readout.l1_ratio, [0.2, 0.9])
    assert_allclose(loaded.predict(H), peer.fit(H, y[:, 0]).predict(H))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layer", [Identity(), ESN(5, feedback_scaling=0.01)], ids=repr)
def test_the_score_of_huge_targets_is_that_of_plain_ones(layer):
    H, y = problem(60, 4)
    plain, huge = (Regressor(layer, random_state=0).fit(H, unit * y).score(H, unit * y) for unit in (1, 1e200))
    assert huge == pytest.approx(plain)
