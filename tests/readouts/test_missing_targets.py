"""A target that is NaN, or a label that is missing, is neither trained on nor scored."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, MultiTaskLasso, RidgeClassifier
from sklearn.metrics import r2_score

import rcsim
from rcsim import BPDC, ESN, LMS, RLS, Classifier, Fixed, Identity, ManifoldRidge, Pocket, Regressor, Ridge
from tests import reference

PLAIN = {"direct": False, "scale": False, "precision": "float64", "random_state": 0}


def holed(y, share=0.7):
    return np.where(np.random.default_rng(1).random(y.shape) < share, np.nan, y)


def problem(outputs=3, rows=200):
    random = np.random.default_rng(0)
    H = random.normal(size=(rows, 6)) + 5
    return H, H @ random.normal(size=(6, outputs)) + 100 + 0.1 * random.normal(size=(rows, outputs))


@pytest.mark.parametrize(
    "readout",
    [
        *(Ridge(0.3, solver=solver) for solver in ("primal", "dual", "qr", "cg")),
        RLS(0.3),
        ManifoldRidge(0.3, smoothing=0),
    ],
    ids=repr,
)
@pytest.mark.parametrize("outputs", [3, 40])
def test_each_output_is_the_ridge_of_its_own_rows(readout, outputs):
    H, y = problem(outputs)
    y[50:] = holed(y[50:])
    model = Regressor(Identity(), readout, **PLAIN).fit(H, y)
    for column, weights, intercept in zip(y.T, model.coef_, model.intercept_, strict=True):
        is_known = ~np.isnan(column)
        expected = reference.ridge(H[is_known], column[is_known, None], 0.3)
        assert_allclose(np.append(weights, intercept), np.append(*expected), atol=1e-5)


@pytest.mark.parametrize("readout", [LMS(), BPDC(), RLS(1, forgetting=0.9), LinearRegression(), MultiTaskLasso(0.01)])
def test_another_rule_sees_only_the_rows_with_a_target(readout):
    H, y = problem()
    model = Regressor(Identity(), readout, **PLAIN).fit(H, y := holed(y))
    for column, weights in zip(y.T, model.coef_, strict=True):
        is_known = ~np.isnan(column)
        assert_allclose(weights, clone(model).fit(H[is_known], column[is_known]).coef_[0], atol=1e-9)


def test_the_layer_runs_through_the_gaps_and_the_score_skips_them(narma):
    u, y = narma[0][:1500], holed(narma[1][:1500])
    model = Regressor(ESN(20), Ridge(0.01), **PLAIN).fit(u, y)
    rows = np.flatnonzero(~np.isnan(y) & (np.arange(1500) >= 150))
    assert_allclose(model.coef_, reference.ridge(model.transform(u)[rows], y[rows, None], 0.01)[0], atol=1e-7)
    assert model.score(u, y) == pytest.approx(r2_score(y[rows], model.predict(u)[rows]))


@pytest.mark.parametrize("horizons", [24, 48])
def test_many_horizons_train_though_no_row_has_them_all(horizons, tmp_path):
    x = rcsim.datasets.mackey_glass(4000).ravel()
    model = Regressor(ESN(40, input_scaling=0.5), horizon=range(1, horizons + 1), random_state=0)
    whole = clone(model).fit(x[:3000], x[:3000]).score(x[3000:], x[3000:])
    y = holed(x[:3000])
    assert model.fit(x[:3000], y).score(x[3000:], x[3000:]) > whole - 0.02
    np.save(tmp_path / "y.npy", y)
    assert_allclose(clone(model).fit(x[:3000], tmp_path / "y.npy").coef_, model.coef_, rtol=1e-6)
    assert model.score(x[:3000], tmp_path / "y.npy") == pytest.approx(model.score(x[:3000], y))


@pytest.mark.filterwarnings("ignore::rcsim.OverflowWarning")
@pytest.mark.parametrize("readout", [Ridge(), Ridge(solver="cg"), RLS(), LinearRegression()], ids=repr)
def test_fixed_point_and_refit_take_gaps(readout):
    H, y = problem(rows=400)
    model = Regressor(Identity(), readout, direct=False).fit(H, holed(y))
    fixed = model.quantize(Fixed(12), H, holed(y))
    assert min(each.score(H, y) for each in (model.refit(H, holed(y)), fixed, fixed.refit(H, holed(y)))) > 0.98


@pytest.mark.parametrize("readout", [Ridge(0.3), RLS(0.3), LMS()], ids=repr)
@pytest.mark.parametrize("outputs", [3, 40])
@pytest.mark.matrix
def test_pieces_with_gaps_equal_one_fit(readout, outputs, tmp_path):
    H, y = problem(outputs)
    y[:5], y[100:], y[:12, 0] = np.nan, holed(y[100:]), np.nan
    whole, pieces, later = (Regressor(Identity(), readout, **PLAIN) for _ in range(3))
    for rows in np.array_split(np.arange(200), 50):
        pieces.partial_fit(H[rows], y[rows])
    later.fit(H[:150], y[:150]).partial_fit(H[150:], y[150:]).save(tmp_path / "model.h5")
    for model in (pieces, later, rcsim.load(tmp_path / "model.h5")):
        assert_allclose(model.coef_, whole.fit(H, y).coef_, atol=1e-8)


def test_a_stream_goes_on_from_outputs_with_different_gaps():
    H, y = problem(rows=400)
    stream = Regressor(Identity(), RLS(1e-3), **PLAIN).fit(H[:200], holed(y[:200])).stream()
    assert rcsim.metrics.nmse(y[200:], stream.run(H[200:], y[200:])) < 0.01


@pytest.mark.parametrize("readout", [Ridge(), LMS(), Pocket(2), RidgeClassifier()], ids=repr)
@pytest.mark.parametrize(
    "marked",
    [
        lambda labels, is_known: np.where(is_known, labels, np.nan),
        lambda labels, is_known: np.where(is_known, labels.astype(str).astype(object), None),
        lambda labels, is_known: [
            str(label) if known else np.nan for label, known in zip(labels, is_known, strict=True)
        ],
        lambda labels, is_known: pd.Series(labels, dtype="Int64").where(is_known),
        lambda labels, is_known: np.ma.array(labels, mask=~is_known),
    ],
)
def test_a_missing_label_is_as_if_its_row_were_not_there(readout, marked):
    H, y = problem()
    labels, is_known = y.argsort(axis=0).argsort(axis=0)[:, 0] // 70 - 1, ~np.isnan(holed(y[:, 0]))
    readout = clone(readout).set_params(alpha=1) if isinstance(readout, Ridge) else readout
    model = Classifier(Identity(), readout, **PLAIN).fit(H, marked(labels, is_known))
    without = clone(model).fit(H[is_known], labels[is_known])
    assert_allclose(model.coef_, without.coef_, atol=1e-9)
    assert_array_equal(model.classes_.astype(int), [-1, 0, 1])
    assert model.score(H, marked(labels, is_known)) == without.score(H[is_known], labels[is_known])


def test_labels_may_be_missing_on_disk_in_pieces_and_for_whole_sequences(tones, tmp_path):
    H, y = problem()
    labels = holed(1.0 * (y[:, 0] > np.median(y[:, 0])))
    labels[:20] = np.nan
    np.save(tmp_path / "y.npy", labels)
    model, pieces = (Classifier(Identity(), Ridge(1), **PLAIN) for _ in range(2))
    for rows in np.split(np.arange(200), 20):
        pieces.partial_fit(H[rows], labels[rows], classes=[0, 1])
    for other in (pieces, clone(model).fit(H, tmp_path / "y.npy")):
        assert_allclose(other.coef_, model.fit(H, labels).coef_, atol=1e-9)
    X, names = tones
    few = [None if index % 2 else name for index, name in enumerate(names)]
    assert Classifier(ESN(30, input_scaling=1), pool="mean", random_state=0).fit(X, few).score(X, names) > 0.9


@pytest.mark.parametrize("readout", [Ridge(), LMS(), LinearRegression()], ids=repr)
def test_an_output_without_any_target_is_refused(readout):
    H, y = problem()
    y[10:, 1] = np.nan
    with pytest.raises(ValueError, match="no target for output 1"):
        Regressor(ESN(5), readout).fit(H, y)
    with pytest.raises(ValueError, match="no target in the rows"):
        Regressor(ESN(5), readout).fit(H, y[:, 1])
    with pytest.raises(ValueError, match="nothing but NaN in its column 'y1'"):
        Regressor(ESN(5), readout).fit(H[10:], y[10:])
    with pytest.raises(ValueError, match="no label"):
        Classifier(ESN(5), readout).fit(H, [None] * 200)


def test_output_feedback_refuses_gaps_on_disk_too(tmp_path):
    H, y = problem()
    np.save(tmp_path / "y.npy", holed(y))
    with pytest.raises(ValueError, match="feedback needs a target at every step"):
        Regressor(ESN(5, feedback_scaling=0.1), precision=Fixed(16)).fit(H, tmp_path / "y.npy")
