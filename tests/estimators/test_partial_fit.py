import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import rcsim
from rcsim import ESN, Classifier, Regressor, Ridge

GIVEN = {"washout": 30, "scale": False, "precision": "float64", "random_state": 0}


@pytest.mark.parametrize(
    "layer",
    [
        ESN(25),
        ESN(25, spectral_radius=0.5, input_scaling=2, feedback_scaling=0.02),
        rcsim.Taps(4),
        rcsim.RandomLayer(4, scaling=20),
    ],
    ids=repr,
)
@pytest.mark.parametrize("horizon", [0, [1, 12]])
@pytest.mark.parametrize("alpha", [1e-2, 0])
def test_pieces_equal_one_fit(layer, horizon, alpha, narma):
    u, y = narma[0][:2000], narma[1][:2000]
    whole, pieces = (Regressor(layer, Ridge(alpha), horizon=horizon, **GIVEN) for _ in range(2))
    for rows in np.split(np.arange(2000), [1, 8, 20, 40, 45, 46, 1046]):
        pieces.partial_fit(u[rows], y[rows])
    assert_allclose(pieces.predict(u)[30:], whole.fit(u, y).predict(u)[30:], atol=1e-9 if alpha else 1e-5)


def test_it_continues_a_fit_with_that_fits_alpha(narma):
    u, y = narma
    model = Regressor(ESN(25, input_scaling=1), horizon=2, **GIVEN).fit(u[:1000], y[:1000])
    whole = Regressor(ESN(25, input_scaling=1), Ridge(model.alpha_), horizon=2, **GIVEN).fit(u, y)
    assert_allclose(model.partial_fit(u[1000:], y[1000:]).predict(u)[30:], whole.predict(u)[30:], atol=1e-5)


def test_alpha_is_chosen_on_the_way(narma):
    u, y = narma
    model = Regressor(random_state=0)
    for rows in np.split(np.arange(4000), 8):
        model.partial_fit(u[rows], y[rows])
    assert model.washout_ == 200
    assert model.score(u[4000:], y[4000:], warmup=u[:4000]) > 0.92


def test_a_piece_that_fails_is_not_counted(narma):
    u, y = narma
    node = rcsim.DelayLine(10, nonlinearity="mackey-glass")
    model = Regressor(node, Ridge(1e-3), **GIVEN).partial_fit(u[:500], y[:500])
    with pytest.raises(ValueError, match="pole"):
        model.partial_fit(np.append(u[500:600], 1e3), y[500:601])
    whole = Regressor(node, Ridge(1e-3), **GIVEN).fit(u, y)
    assert_allclose(model.partial_fit(u[500:], y[500:]).coef_, whole.coef_, atol=1e-8)


def test_within_the_washout_there_is_no_model_yet(narma):
    with pytest.raises(ValueError, match="has not passed the washout"):
        Regressor(**GIVEN).partial_fit(narma[0][:9], narma[1][:9]).predict(narma[0])


def test_a_loaded_model_refuses_to_continue(fitted, narma, tmp_path):
    fitted.save(tmp_path / "model.h5")
    with pytest.raises(ValueError, match="loaded model cannot continue"):
        rcsim.load(tmp_path / "model.h5").partial_fit(*narma)


def test_a_pooled_classifier_takes_further_sequences(tones):
    X, y = tones
    whole, pieces = (Classifier(ESN(20), Ridge(1e-3), pool="mean", **GIVEN | {"washout": 3}) for _ in range(2))
    pieces.partial_fit(X[:10], y[:10], classes=set(y)).partial_fit(X[10:], y[10:])
    assert_allclose(pieces.coef_, whole.fit(X, y).coef_, atol=1e-8)
    with pytest.raises(ValueError, match="label 'new'"):
        pieces.partial_fit(X[:1], ["new"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [
        Regressor(ESN(20)),
        Regressor(ESN(20), rcsim.RLS(), horizon=[0, 3]),
        Regressor(ESN(20), precision=rcsim.Fixed(16)),
        Regressor(rcsim.Stack([rcsim.Taps(3), rcsim.Nystroem(20)])),
        Classifier(ESN(20)),
    ],
    ids=["ridge", "rls", "fixed", "landmarks", "classifier"],
)
def test_a_tiny_first_piece_settles_nothing(model, narma):
    u = 300 + 50 * narma[0][:1500]
    y = np.sin(np.roll(u, 1) / 4) * (u - 310)
    y, classes = (y > 0, {"classes": [False, True]}) if isinstance(model, Classifier) else (y, {})
    pieces, whole = (clone(model).set_params(random_state=0) for _ in range(2))
    buffer = np.empty(100)
    for rows in np.split(np.arange(1000), [*range(1, 12), *range(100, 1000, 100)]):
        buffer[: len(rows)] = u[rows]
        pieces.partial_fit(buffer[: len(rows)], y[rows], **classes)
    assert pieces.washout_ >= 80
    scores = (each.score(u[1000:], y[1000:]) for each in (pieces, whole.fit(u[:1000], y[:1000])))
    assert next(scores) > next(scores) - 0.02


def test_it_predicts_after_one_row_and_keeps_its_layer_without_a_seed(narma):
    u, y = narma
    model = Regressor(ESN(10)).partial_fit(u[:1], y[:1])
    assert model.predict(u[:1]) == pytest.approx(y[0])
    weights = model.network_.stages[0].weights
    assert (model.partial_fit(u[1:50], y[1:50]).network_.stages[0].weights != weights).nnz == 0


def test_early_rows_are_neither_pickled_nor_held_for_good(narma):
    u, y = np.tile(narma[0], 2), np.tile(narma[1], 2)
    model = Regressor(ESN(10), random_state=0).partial_fit(u[:2000], y[:2000])
    pickled = pickle.dumps(model)
    assert not any(value.tobytes() in pickled for value in y[:1999])
    copy = pickle.loads(pickled).partial_fit(u[2000:2400], y[2000:2400])
    assert_allclose(copy.coef_, model.partial_fit(u[2000:2400], y[2000:2400]).coef_, atol=1e-6)
    assert model.partial_fit(u[2400:], y[2400:])._early_rows is None


@pytest.mark.parametrize("layer", [rcsim.Kernel(), rcsim.Stack([rcsim.Taps(2), rcsim.Kernel()])], ids=repr)
def test_an_exact_kernel_does_not_grow_with_a_long_piece(layer, narma):
    model = Regressor(layer, direct=False)
    for rows in np.split(np.arange(1200), [1, 40]):
        model.partial_fit(narma[0][rows], narma[1][rows])
    assert 40 <= model.coef_.shape[1] <= 42
