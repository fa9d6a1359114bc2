"""Random features and exact kernels, against scikit-learn's kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn import kernel_approximation
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso
from sklearn.metrics import pairwise

import rcsim
from rcsim import AdditiveChi2, Fastfood, Kernel, Nystroem, RadialBasis, RandomFourier, RandomMaclaurin, Ridge

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 5))
Y = np.sin(X[:, 0]) * X[:, 1] + X[:, 2] + 0.1 * RANDOM.normal(size=300) + 3
FEW = X[:20]
HISTOGRAMS = RANDOM.dirichlet(np.ones(6), 20) * (RANDOM.random((20, 6)) > 0.2)


def plain(layer, alpha=1.0, seed=0, precision="float64"):
    return rcsim.Regressor(layer, Ridge(alpha), direct=False, scale=False, precision=precision, random_state=seed)


def features(layer, rows=FEW, seed=0):
    return plain(layer, seed=seed).fit(rows, rows[:, 0]).transform(rows)


def error(layer, exact, rows=FEW, seeds=12):
    """The RMS over the kernel's entries and the seeds."""
    maps = (features(layer, rows, seed) for seed in range(seeds))
    return np.sqrt(np.mean([(h @ h.T - exact) ** 2 for h in maps]))


GAUSSIAN = pairwise.rbf_kernel(FEW, gamma=0.1)
APPROXIMATIONS = {
    "gaussian": (RandomFourier(gamma=0.1), GAUSSIAN),
    "orthogonal": (RandomFourier(gamma=0.1, sampling="orthogonal"), GAUSSIAN),
    "laplacian": (RandomFourier(gamma=0.2, kind="laplacian"), pairwise.laplacian_kernel(FEW, gamma=0.2)),
    "matern": (RandomFourier(gamma=0.125, kind="matern", nu=2.5), Matern(2.0, nu=2.5)(FEW)),
    "fastfood": (Fastfood(gamma=0.1), GAUSSIAN),
    "polynomial": (RandomMaclaurin(gamma=0.1, coef0=2), pairwise.polynomial_kernel(FEW, gamma=0.1, coef0=2)),
    "series": (
        RandomMaclaurin(gamma=0.1, coefficients=[0, 1, 0, 0.5]),
        0.1 * FEW @ FEW.T + 0.5e-3 * (FEW @ FEW.T) ** 3,
    ),
}


@pytest.mark.parametrize("name", APPROXIMATIONS)
def test_the_error_of_the_kernel_falls_with_the_root_of_the_features(name):
    (layer, exact), widths = APPROXIMATIONS[name], [128, 1024, 8192]
    errors = [error(layer.set_params(features=width), exact) for width in widths]
    assert np.polyfit(np.log(widths), np.log(errors), 1)[0] == pytest.approx(-0.5, abs=0.08)
    assert errors[-1] < 0.05 * np.sqrt(np.mean(exact**2))


@pytest.mark.parametrize(("sampling", "most"), [("sobol", 0.6), ("orthogonal", 0.9)])
def test_structured_sampling_beats_random(sampling, most):
    random, better = (error(RandomFourier(512, gamma=0.1, sampling=name), GAUSSIAN) for name in ("random", sampling))
    assert better < most * random


@pytest.mark.parametrize(("inputs", "width"), [(1, 2), (3, 8), (5, 70), (37, 20), (64, 1100)])
def test_fastfood_is_its_product_of_matrices(inputs, width):
    rows = np.random.default_rng(1).normal(size=(9, inputs))
    model = plain(Fastfood(width)).fit(rows, rows[:, 0])
    stage = model.network_.stages[0]
    H = linalg.hadamard(stage.size)
    blocks = [H @ (g[:, None] * (H * s)[p]) for s, p, g in zip(stage.signs, stage.order, stage.gaussian, strict=True)]
    z = rows @ np.vstack(blocks)[: width // 2, :inputs].T * stage.scales
    assert_allclose(model.transform(rows), np.hstack([np.cos(z), np.sin(z)]) / np.sqrt(width / 2), atol=1e-13)


KERNELS = [
    ({"kind": "gaussian", "gamma": 0.2}, {"kernel": "rbf", "gamma": 0.2}),
    ({"kind": "polynomial", "gamma": 0.3, "degree": 5}, {"kernel": "poly", "gamma": 0.3, "degree": 5}),
    (
        {"kind": "polynomial", "gamma": 1, "degree": 2, "coef0": 0},
        {"kernel": "poly", "gamma": 1, "degree": 2, "coef0": 0},
    ),
    ({"kind": "linear"}, {"kernel": "linear"}),
]


@pytest.mark.parametrize(("ours", "theirs"), KERNELS)
@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-8), ("float32", 2e-2)])
def test_the_exact_kernel_is_scikit_learns_apart_from_the_intercept(ours, theirs, precision, tolerance):
    model = plain(Kernel(**ours), 0.1, precision=precision).fit(X[:200], Y[:200])
    peer = KernelRidge(0.1, **theirs).fit(X[:200], Y[:200] - model.intercept_)
    assert_allclose(model.predict(X[200:]), peer.predict(X[200:]) + model.intercept_, atol=tolerance)


def test_the_coefficients_are_the_dual_ones_and_the_intercept_is_free():
    model = plain(Kernel(gamma=0.5), 0.1).fit(X, Y)
    system = np.block([[pairwise.rbf_kernel(X, gamma=0.5) + 0.1 * np.eye(300), np.ones((300, 1))], [np.ones(300), 0]])
    assert_allclose(np.append(model.coef_, model.intercept_), np.linalg.solve(system, np.append(Y, 0)), atol=1e-7)


@pytest.mark.parametrize("layer", [Kernel(), Kernel("polynomial")], ids=repr)
@pytest.mark.parametrize("to", ["onnx", "onnx-sequence", pytest.param("c", marks=pytest.mark.needs("cc"))])
@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.matrix
def test_an_exact_kernel_with_default_settings_saves_streams_and_exports(layer, to, noise, tmp_path):
    rows = X[:, :2]
    y = np.sin(rows[:, 0]) * rows[:, 1] + noise * X[:, 4]
    rcsim.Regressor(layer, random_state=0).fit(rows, y).save(tmp_path / "model.h5")
    model = rcsim.load(tmp_path / "model.h5")
    assert model.score(rows, y) > 0.8
    assert_allclose(model.stream().step(rows[0]), model.predict(rows)[0], atol=1e-6)
    assert model.export(tmp_path / "model", to).passed


@pytest.mark.parametrize("readout", [Ridge(), Ridge(solver="cg"), rcsim.RLS()], ids=repr)
@pytest.mark.parametrize("layer", [Kernel(gamma=0.1), Kernel(gamma=0.2), Nystroem(500, gamma=0.1)], ids=repr)
@pytest.mark.matrix
def test_the_automatic_alpha_of_a_smooth_kernel_survives_an_export(layer, readout, tmp_path):
    rows = np.random.default_rng(0).uniform(-2, 2, (500, 2))
    model = rcsim.Regressor(layer, readout, random_state=0).fit(rows, np.sin(rows[:, 0] * rows[:, 1]))
    assert model.export(tmp_path / "model.onnx").passed


def test_lasso_picks_few_of_an_exact_kernels_rows():
    model = rcsim.Regressor(Kernel(), Lasso(0.01), direct=False).fit(X, Y)
    assert 0 < np.count_nonzero(model.coef_) < 40


def test_taps_of_counts_stay_above_zero():
    layer = rcsim.Stack([rcsim.Taps(2), AdditiveChi2(1)], read="last")
    h = rcsim.Regressor(layer).fit(HISTOGRAMS, Y[:20]).transform(HISTOGRAMS)
    assert_allclose(h[:, :6] ** 2, 0.8 * HISTOGRAMS / np.sqrt(np.mean(HISTOGRAMS**2)), rtol=1e-5)


def test_an_exact_kernel_classifies_pooled_sequences():
    sequences = [np.random.default_rng(seed).normal(0, 1 + seed % 2, (20, 2)) for seed in range(60)]
    labels = np.arange(60) % 2
    model = rcsim.Classifier(Kernel(), pool="mean", random_state=0).fit(sequences[:30], labels[:30])
    assert model.score(sequences[30:], labels[30:]) > 0.9


def test_an_exact_kernel_on_a_million_rows_is_refused_with_the_alternative():
    rows = np.arange(1e6)
    with pytest.raises(ValueError, match=r"Kernel on 1,000,000 rows would take .* GB.*Nystroem"):
        rcsim.Regressor(Kernel()).fit(rows, rows)


@pytest.mark.parametrize(("ours", "theirs"), KERNELS)
def test_nystroem_is_exact_on_its_landmarks_even_if_they_repeat(ours, theirs):
    h = features(Nystroem(24, landmarks=np.vstack([FEW, FEW[:4]]), **ours))
    settings = {name: value for name, value in theirs.items() if name != "kernel"}
    assert_allclose(h @ h.T, pairwise.pairwise_kernels(FEW, metric=theirs["kernel"], **settings), atol=1e-8)


def test_nystroem_is_scikit_learns_on_the_same_landmarks():
    peer = kernel_approximation.Nystroem(gamma=0.2, n_components=30, random_state=0).fit(X)
    assert_allclose(features(Nystroem(30, gamma=0.2, landmarks=peer.components_), X), peer.transform(X), atol=1e-9)


def test_more_landmarks_and_k_means_bring_nystroem_closer():
    exact = pairwise.rbf_kernel(X, gamma=0.1)
    layers = [Nystroem(20, gamma=0.1), Nystroem(20, gamma=0.1, landmarks="k-means"), Nystroem(200, gamma=0.1)]
    few, clustered, many = (error(layer, exact, X, 2) for layer in layers)
    assert many < clustered / 10 < few / 10


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_the_chi_squared_map_is_scikit_learns(steps):
    peer = kernel_approximation.AdditiveChi2Sampler(sample_steps=steps).fit_transform(HISTOGRAMS)
    assert_allclose(features(AdditiveChi2(steps), HISTOGRAMS), peer, atol=1e-12)


def test_fourier_features_of_the_chi_squared_map_give_the_generalised_gaussian_kernel():
    layer = rcsim.Stack([AdditiveChi2(8), RandomFourier(8192, gamma=1.5)], read="last")
    assert error(layer, pairwise.chi2_kernel(HISTOGRAMS, gamma=1.5), HISTOGRAMS, 1) < 0.02


def test_scaling_keeps_a_histograms_zeros_and_proportions():
    model = rcsim.Regressor(rcsim.Parallel([rcsim.Identity(), AdditiveChi2()])).fit(1000 * HISTOGRAMS, Y[:20])
    assert_allclose(model.transform(1000 * HISTOGRAMS)[:, :6], HISTOGRAMS / np.sqrt(np.mean(HISTOGRAMS**2)), rtol=1e-6)


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-14), ("float32", 1e-6)])
def test_radial_basis_units(precision, tolerance):
    gamma, rows = np.geomspace(1e-3, 1e3, 20), X.astype(np.float32).astype(float)
    model = plain(RadialBasis(20, centres=rows[:20], gamma=gamma), precision=precision).fit(rows, Y)
    assert_allclose(model.transform(rows), np.exp(-gamma * np.square(rows[:, None] - rows[:20]).sum(2)), atol=tolerance)


def test_where_the_centres_come_from():
    corners = np.array([[0.0, 0], [0, 10], [10, 0]])
    rows = np.repeat(corners, 100, axis=0) + 0.1 * X[:, :2]

    def centres(kind, units=3, rows=rows):
        return plain(RadialBasis(units, centres=kind)).fit(rows, Y).network_.stages[0].centres

    nearest = np.abs(centres("data")[:, None] - rows).max(axis=2).min(axis=1)
    assert ((nearest > 1e-4) & (nearest < 0.1)).all()
    assert_allclose(sorted(centres("k-means").round().tolist()), corners)
    assert ((centres("random", 50) >= rows.min(axis=0)) & (centres("random", 50) <= rows.max(axis=0))).all()
    assert len(centres("k-means", 50, rows.round())) == 3


def test_gamma_follows_the_spread_of_what_the_layer_reads():
    layer = rcsim.Stack([rcsim.Taps(2), RadialBasis(5)])
    stage = plain(layer).fit(10 * X, Y).network_.stages[1]
    assert stage.gamma[0] == pytest.approx(1 / (2 * 100 * X.var(axis=0).sum()), rel=0.01)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (RandomFourier(7), "must be even"),
        (RandomFourier(gamma=0), "gamma=0"),
        (RandomFourier(kind="laplacian", sampling="orthogonal"), "same in all directions"),
        (RandomMaclaurin(2), "features=2"),
        (RandomMaclaurin(coefficients=[1, -1]), "none below 0"),
        (Kernel("rbf"), "'gaussian'"),
        (Kernel("polynomial", gamma=1e30, degree=16), "largest value"),
        (RadialBasis(3, centres=np.zeros((3, 2))), r"\(3, 5\)"),
        (AdditiveChi2(10**6), "over the limit"),
        (AdditiveChi2(), "input 1 is below 0 in row 0"),
        (rcsim.Stack([rcsim.ESN(5, feedback_scaling=0.1), Nystroem()]), "cannot follow a layer with output feedback"),
    ],
)
def test_refusals(layer, message):
    with pytest.raises(ValueError, match=message):
        plain(layer).fit(X, Y)
