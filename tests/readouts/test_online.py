import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.linear_model import Ridge as WeightedRidge

import rcsim
from rcsim import ESN, Identity, Regressor, Ridge
from rcsim.layers import Kernel
from rcsim.readouts import BPDC, LMS, RLS

PLAIN = {"direct": False, "scale": False, "precision": "float64", "washout": 0}


def problem(rows, columns=6):
    random = np.random.default_rng(0)
    H = random.normal(size=(rows, columns)) + 2
    return H, H @ random.normal(size=(columns, 2)) + 30 + 0.1 * random.normal(size=(rows, 2))


def weights_of(model):
    return np.column_stack([model.intercept_, model.coef_])


@pytest.mark.parametrize("alpha", [1e-8, 1e-2, 100, "auto"])
def test_rls_without_forgetting_equals_ridge(alpha, narma):
    u, y = narma[0], narma[1] + 1000
    rls, ridge = (Regressor(ESN(40), kind(alpha), horizon=[0, 2], random_state=0).fit(u, y) for kind in (RLS, Ridge))
    assert rls.alpha_ == ridge.alpha_
    assert_allclose(rls.predict(u)[200:], ridge.predict(u)[200:], rtol=0, atol=1e-5)


def test_rls_keeps_the_penalty_of_an_exact_kernel():
    H, y = problem(80)
    rls, ridge = (Regressor(Kernel(gamma=0.1), kind(0.1), **PLAIN).fit(H, y) for kind in (RLS, Ridge))
    assert_allclose(rls.predict(H + 0.1), ridge.predict(H + 0.1), atol=1e-8)


def test_rls_does_not_penalise_the_intercept():
    H, y = problem(4)
    rls, peer = Regressor(Identity(), RLS(1e3), **PLAIN).fit(H, y), WeightedRidge(1e3).fit(H, y)
    assert_allclose(weights_of(rls), weights_of(peer), rtol=1e-10)


def test_rls_with_forgetting_is_weighted_least_squares_with_a_lasting_penalty():
    H, y = problem(3000)
    shares = 0.9 ** np.arange(3000)[::-1]

    def both(alpha, peer_alpha):
        rls = Regressor(Identity(), RLS(alpha, forgetting=0.9), **PLAIN).fit(H, y)
        return rls.coef_, WeightedRidge(peer_alpha).fit(H, y, sample_weight=shares).coef_

    assert_allclose(*both(1e-10, 0), rtol=1e-8)
    # A penalty this large leaves each weight in inverse proportion to its own.
    ratio = np.divide(*both(1e8, 1e8))
    assert (ratio > 1 - 1e-5).all() and (ratio < 2).all()


def test_rls_stays_exact_over_a_long_run_in_which_inputs_stop_varying():
    """A covariance matrix would grow by 1 / forgetting at each step, and overflow within 71,000."""
    H, y = problem(300_000, 3)
    H[1000:-300], y[1000:-300] = H[999], y[999]
    H = np.column_stack([H, H[:, 0], np.zeros(len(H))])
    rls = Regressor(Identity(), RLS(1e-9, forgetting=0.99), **PLAIN).fit(H, y)
    peer = WeightedRidge(1e-9).fit(H[-5000:], y[-5000:], sample_weight=0.99 ** np.arange(5000)[::-1])
    assert_allclose(rls.predict(H[-300:]), peer.predict(H[-300:]), atol=1e-8)
    assert np.abs(rls.coef_).max() < 5


def test_lms_follows_its_equation():
    H, y = problem(300)
    w = np.zeros((2, 7))
    for h, target in zip(H, y, strict=True):
        z = np.append(1, h)
        w += 0.3 * np.outer(target - w @ z, z) / (z @ z)
    assert_allclose(weights_of(Regressor(Identity(), LMS(0.3), **PLAIN).fit(H, y)), w, rtol=1e-10)


def test_bpdc_follows_its_equation_with_output_units_that_run_on_their_own():
    H, y = problem(300)
    rate, dt, epsilon = 0.4, 0.3, 0.05
    w, output, error, before = np.zeros((2, 7)), np.zeros(2), np.zeros(2), np.zeros(7)
    for h, target in zip(H, y, strict=True):
        z = np.append(1, h)
        drive = (z - (1 - dt) * before) / dt
        output = (1 - dt) * output + dt * w @ drive
        w += rate / dt * np.outer((1 - dt) * error - (output - target), drive) / (drive @ drive + epsilon)
        error, before = output - target, z
    model = Regressor(Identity(), BPDC(rate, time_step=dt, epsilon=epsilon), **PLAIN).fit(H, y)
    assert_allclose(weights_of(model), w, rtol=1e-9)


def test_bpdc_identifies_a_filter_from_a_slow_input_sooner_than_lms():
    random = np.random.default_rng(0)
    u, taps = lfilter([0.1], [1, -0.95], random.normal(size=1000)), random.normal(size=30)

    def error(readout):
        model = Regressor(rcsim.Taps(30), readout, **PLAIN).fit(u, lfilter(taps, [1], u))
        return np.abs(model.coef_ - taps).max()

    assert error(BPDC(0.5, time_step=0.1)) < 0.01 * min(error(LMS(rate)) for rate in (0.1, 0.5, 1, 1.5))


@pytest.mark.parametrize("readout", [RLS(1e-3), RLS(1e-3, forgetting=0.99), LMS(), BPDC()], ids=repr)
def test_pieces_equal_one_fit(readout, narma):
    u, y = narma[0][:1000], narma[1][:1000]
    given = PLAIN | {"washout": 30, "horizon": [1, 12], "random_state": 0}
    whole, pieces = (Regressor(ESN(20), readout, **given) for _ in range(2))
    for rows in np.split(np.arange(1000), [1, 8, 20, 40, 45, 46, 500]):
        pieces.partial_fit(u[rows], y[rows])
    assert_allclose(pieces.predict(u)[30:], whole.fit(u, y).predict(u)[30:], atol=1e-9)
    assert_allclose(pieces.signature_.spread, whole.signature_.spread)


@pytest.mark.parametrize("readout", [RLS(), RLS(forgetting=0.01), LMS(), BPDC()], ids=repr)
def test_a_single_row_or_a_constant_target_is_learnt(readout):
    for rows in (1, 20):
        model = Regressor(Identity(), readout).fit(np.arange(rows), np.full(rows, 7.0))
        assert_allclose(model.predict(np.arange(rows)), 7)


def test_partial_fit_cannot_change_the_rule_or_the_penalty():
    H, y = problem(50)
    model = Regressor(Identity(), RLS(1.0)).fit(H, y)
    for other, message in [(LMS(), "another readout"), (Ridge(), "another readout"), (RLS(2.0), "alpha=1")]:
        with pytest.raises(ValueError, match=message):
            model.set_params(readout=other).partial_fit(H, y)


@pytest.mark.parametrize(
    "readout", [RLS(0), RLS(forgetting=0), RLS(forgetting=1.1), LMS(2), LMS("fast"), BPDC(time_step=0)], ids=repr
)
def test_a_bad_setting_is_named(readout):
    with pytest.raises(ValueError, match=r"(alpha|forgetting|rate|time_step)="):
        Regressor(Identity(), readout).fit(*problem(9))
