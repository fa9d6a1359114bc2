import numpy as np
import pytest
from numpy.testing import assert_allclose

import rcsim
from rcsim import Ridge, simulate
from rcsim.splits import Folds
from tests import reference


def fit(H, y, ridge, precision="float64"):
    return rcsim.Regressor(rcsim.Identity(), ridge, direct=False, scale=False, precision=precision, random_state=0).fit(
        H, y
    )


def problem(rows, columns, noise=0.1):
    random = np.random.default_rng(0)
    H = random.normal(size=(rows, columns)) + 5
    return H, H @ random.normal(size=(columns, 2)) + 100 + noise * random.normal(size=(rows, 2))


@pytest.fixture
def runs(monkeypatch):
    """Gets an entry each time the reservoir is run for training."""
    calls, run = [], simulate.features
    monkeypatch.setattr(simulate, "features", lambda *a, **k: (calls.append(1), run(*a, **k))[1])
    return calls


@pytest.mark.parametrize("solver", ["auto", "primal", "dual", "qr"])
@pytest.mark.parametrize(("rows", "columns"), [(5000, 37), (20, 70), (700, 300), (2, 1)])
def test_every_solver_minimises_the_same(solver, rows, columns):
    H, y = problem(rows, columns)
    model = fit(H, y, Ridge(0.3, solver=solver))
    weights, intercept = reference.ridge(H, y, 0.3)
    assert model.solver_ == (solver if solver != "auto" else "dual" if rows < columns else "primal")
    assert_allclose(model.coef_, weights, atol=1e-9)
    assert_allclose(model.intercept_, intercept, atol=1e-7)


@pytest.mark.parametrize(("rows", "columns"), [(15, 40), (9000, 6)])
def test_alpha_0_is_the_solution_of_least_norm(rows, columns):
    H, y = problem(rows, columns)
    H = np.column_stack([H, H[:, 0], H[:, 1] - 3 * H[:, 2], np.full(rows, 0.1)])
    expected = np.linalg.pinv(H - H.mean(axis=0), rcond=1e-10) @ (y - y.mean(axis=0))
    assert_allclose(fit(H, y, Ridge(0)).coef_, expected.T, atol=1e-9)


def test_only_an_alpha_too_small_for_the_normal_equations_runs_twice(runs):
    x = np.linspace(0, 1, 3000)
    H, y = x[:, None] ** np.arange(1, 15), np.sin(9 * x)
    noisy = y + np.random.default_rng(0).normal(0, 0.01, len(y))
    assert [fit(H, noisy, Ridge(alpha), "float32").solver_ for alpha in (1e-3, "auto")] == ["primal", "primal"]
    assert len(runs) == 2
    model = fit(H, y, Ridge(1e-18))
    assert (model.solver_, len(runs)) == ("qr", 4)
    assert_allclose(model.coef_, reference.ridge(H, y, 1e-18)[0], rtol=1e-4)


@pytest.mark.parametrize("solver", ["primal", "dual", "qr"])
def test_auto_is_close_to_the_best_alpha_on_fresh_rows(solver):
    H, y = problem(3100, 70, noise=8)
    errors = {}
    for alpha in ("auto", *10.0 ** np.arange(-4, 5, 0.5)):
        errors[alpha] = rcsim.metrics.nmse(y[100:], fit(H[:100], y[:100], Ridge(alpha, solver=solver)).predict(H[100:]))
    assert errors["auto"] < 1.1 * min(errors.values()) < 0.7 * errors[1e-4]


def test_auto_reaches_tiny_alphas_where_the_data_is_exact():
    x = np.linspace(0, 1, 500)
    H = x[:, None] ** np.arange(1, 13)
    model = fit(H, np.sin(9 * x), Ridge())
    assert model.alpha_ <= 1e-10
    assert_allclose(model.predict(H), np.sin(9 * x), atol=1e-4)


def test_a_series_is_held_out_in_contiguous_blocks():
    folds = Folds(np.random.default_rng(0))
    assert folds.contiguous(np.zeros(1000, int)).tolist() == np.repeat(range(5), 200).tolist()
    later = np.concatenate([folds.contiguous(np.zeros(7, int)) for _ in range(300)])
    assert np.diff(np.flatnonzero(np.diff(later))).min() >= 200


def test_a_table_is_held_out_in_shuffled_stratified_folds():
    classes = np.repeat([0, 1, 2], [50, 25, 10])
    folds = Folds(np.random.default_rng(0)).shuffled(classes)
    assert [np.bincount(classes[folds == fold]).tolist() for fold in range(5)] == [[10, 5, 2]] * 5
    assert np.count_nonzero(np.diff(folds)) > 40


@pytest.mark.parametrize("ridge", [Ridge(-1), Ridge("small"), Ridge(solver="svd"), "ridge"])
def test_a_bad_readout_is_named(ridge):
    with pytest.raises(ValueError, match=r"(alpha|solver|readout)="):
        fit(*problem(9, 2), ridge)


def test_an_offset_in_unscaled_float32_inputs_does_not_raise_alpha():
    pressure = 1000 + np.random.default_rng(0).normal(0, 0.2, (500, 1))
    assert fit(pressure, 2 * pressure[:, 0], Ridge(), "float32").coef_ == pytest.approx(2, rel=1e-3)
