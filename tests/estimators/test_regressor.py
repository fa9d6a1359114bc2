import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

import rcsim
from rcsim import ESN, Regressor, Ridge
from tests import reference


def small(**settings):
    return Regressor(ESN(30, input_scaling=0.3), **{"random_state": 0} | settings)


def test_results_mirror_the_form_of_the_input(narma):
    u, y = narma[0][:600], narma[1][:600]
    assert small().fit(u, y).predict(u).shape == (600,)
    assert small().fit(u, y[:, None]).predict(u).shape == (600, 1)
    assert small(horizon=[2]).fit(u, y).predict(u).shape == (600, 1)
    stacked = small().fit(u.reshape(3, 200, 1), y.reshape(3, 200))
    assert stacked.predict(u.reshape(2, 300, 1)).shape == (2, 300)
    assert stacked.transform(u.reshape(2, 300, 1)).shape == (2, 300, 30)
    assert [part.shape for part in stacked.predict([u[:5, None], u[:9, None]])] == [(5,), (9,)]


def test_ragged_sequences_with_horizons_and_washout_train_on_the_right_rows():
    random = np.random.default_rng(0)
    X = [random.normal(size=(length, 1)) for length in (50, 700, 23)]
    y = [random.normal(size=(len(u), 2)) for u in X]
    matrices = reference.random_matrices(12)
    model = Regressor(ESN(12, **matrices), Ridge(0.1), horizon=[0, 4], washout=7, scale=False, precision="float64")
    model.fit(X, y)
    H = np.vstack([np.hstack([reference.esn(u, **matrices), u])[7:-4] for u in X])
    targets = np.vstack([np.column_stack([t[7:-4, 0], t[11:, 0], t[7:-4, 1], t[11:, 1]]) for t in y])
    weights, intercept = reference.ridge(H, targets, 0.1)
    assert_allclose(model.coef_, weights, atol=1e-10)
    assert model.score(X, y) == pytest.approx(r2_score(targets, H @ weights.T + intercept))


@pytest.mark.parametrize(("lengths", "washout"), [([5000], 200), ([999], 99), ([400, 155], 15)])
def test_the_automatic_washout(lengths, washout, narma):
    X, y = ([values[:length, None] for length in lengths] for values in narma)
    assert small().fit(X, y).washout_ == washout


def test_a_warm_up_is_the_start_of_the_same_run(fitted, narma):
    u, y = narma
    whole = fitted.predict(u)
    assert_array_equal(fitted.predict(u[4000:], warmup=u[:4000]), whole[4000:])
    assert fitted.score(u[4990:], y[4990:], warmup=u[:4990]) == pytest.approx(r2_score(y[4990:], whole[4990:]))
    assert fitted.score(u, y) == pytest.approx(r2_score(y[200:], whole[200:]))
    both = fitted.predict([u[50:60, None], u[90:99, None]], warmup=[u[:50, None], u[:90, None]])
    assert_allclose(np.concatenate(both), np.concatenate([whole[50:60], whole[90:99]]), atol=1e-9)


def test_predict_twice_and_from_threads_gives_the_same(fitted, narma):
    first = fitted.predict(narma[0])
    with ThreadPoolExecutor(4) as pool:
        for again in pool.map(fitted.predict, [narma[0]] * 16):
            assert_array_equal(again, first)


@pytest.mark.parametrize("dtype", [np.int16, np.uint8])
@pytest.mark.parametrize("scale", [True, False])
def test_integers_at_full_scale_equal_their_float_values(dtype, scale):
    info = np.iinfo(dtype)
    x = np.random.default_rng(0).choice([info.min, info.max, 1], 3000).astype(dtype)
    whole, real = (small(horizon=1, scale=scale).fit(values, values).predict(values) for values in (x, x.astype(float)))
    assert_array_equal(whole, real)


@pytest.mark.parametrize(("gain", "offset", "y_offset"), [(1, 1e6, 0), (1e-9, 0, 0), (1, 0, 1e6), (1e200, 0, 0)])
def test_the_units_do_not_change_the_accuracy(gain, offset, y_offset, narma):
    def error(u, y):
        return 1 - Regressor(random_state=0).fit(u[:4000], y[:4000]).score(u[4000:], y[4000:], warmup=u[:4000])

    assert error(narma[0] * gain + offset, narma[1] + y_offset) == pytest.approx(error(*narma), rel=0.01)


@pytest.mark.parametrize("alpha", ["auto", 0, 1e-12])
@pytest.mark.parametrize("rows", [1, 2, 20, 600])
def test_constant_and_equal_channels_and_few_rows_give_a_finite_model(rows, alpha, narma):
    u, y = narma[0][:rows], narma[1][:rows]
    X = np.column_stack([u, u, np.full(rows, 0.1)])
    model = small(readout=Ridge(alpha)).fit(X, np.column_stack([y, np.full(rows, 0.7)]))
    assert np.isfinite(model.predict(X)).all()
    assert_allclose(model.predict(X)[:, 1], 0.7)


def test_columns_are_matched_by_name(narma):
    frame = pd.DataFrame({"a": narma[0], "b": narma[0][::-1]})
    model = small(horizon=24).fit(frame, pd.Series(narma[1], name="OT"))
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.signature_.output_names() == ["OT+24"]
    assert_array_equal(model.predict(frame.assign(note="x")[["note", "b", "a"]]), model.predict(frame.to_numpy()))
    with pytest.raises(ValueError, match=r"no column 'b'.*has 1.*needs 2"):
        model.predict(frame[["a"]])


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity"), ("n/a", "'n/a'")])
def test_a_bad_value_is_named_with_its_row_and_column(value, word):
    frame = pd.DataFrame(np.ones((40, 2)), columns=["a", "b"], dtype=object)
    frame.loc[17, "b"] = value
    with pytest.raises(ValueError, match=f"X has {word} in row 17, column 'b'"):
        small().fit(frame, np.ones(40))
    if word != "NaN":
        with pytest.raises(ValueError, match=f"Sequence 1 of y has {word} in row 17, column 1"):
            small().fit(np.ones((2, 40, 1)), [np.ones((40, 2)), frame.to_numpy()])


@pytest.mark.parametrize(
    ("settings", "X", "y", "message"),
    [
        ({"washout": 420}, np.ones(420), np.ones(420), "washout=420 leaves nothing.*420 steps"),
        (
            {"washout": 50},
            [np.ones((99, 1)), np.ones((42, 1))],
            [np.ones(99), np.ones(42)],
            "50.*sequence 1 of X has 42",
        ),
        ({"horizon": 30}, np.ones(9), np.ones(9), "horizon=30 leaves nothing.*9 steps"),
        ({"horizon": -1}, np.ones(9), np.ones(9), "horizon=-1"),
        ({"horizon": [1, 1]}, np.ones(9), np.ones(9), "different horizons"),
        ({"precision": "float16"}, np.ones(9), np.ones(9), "precision='float16'.*'float32'"),
        ({"direct": "yes"}, np.ones(9), np.ones(9), "direct='yes'"),
        ({"random_state": 0.5}, np.ones(9), np.ones(9), "random_state=0.5"),
        ({"scale": False}, np.full(9, 1e39), np.ones(9), "too large for float32"),
        ({}, np.ones(9), np.ones(8), "X has 9 rows, but y has 8"),
        ({}, [np.ones(9), np.ones(9)], np.ones((2, 9)), r"list of 1-D arrays.*np.reshape"),
        ({}, np.ones((4, 9, 1)), np.ones(3), "4 sequences, but y has 3"),
        ({}, np.ones((4, 9, 1)), np.ones((4, 8)), "9 rows in sequence 0, but y has 8"),
        ({}, [np.ones((9, 1)), np.ones((9, 2))], np.ones((2, 9)), "2 channels, but the first has 1"),
        ({}, np.ones((2, 2, 2, 2)), np.ones(2), "shape"),
        ({}, [], [], "no rows"),
    ],
)
def test_bad_input_names_the_cause_and_leaves_the_model_as_it_was(settings, X, y, message, narma):
    model = small().fit(narma[0][:300], narma[1][:300])
    before = model.predict(narma[0][:50])
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(X, y)
    assert_array_equal(model.predict(narma[0][:50]), before)


def test_another_number_of_channels_is_named_with_both_numbers(fitted):
    with pytest.raises(ValueError, match=r"3 features.*expecting 1"):
        fitted.predict(np.ones((9, 3)))


@pytest.mark.slow
def test_a_seed_gives_the_same_model_in_another_process_with_other_threads(python, tmp_path):
    code = """
        import sys, numpy as np, rcsim
        u, y = rcsim.datasets.narma(40_000, random_state=0)
        layer = rcsim.Parallel([rcsim.ESN(300), rcsim.ESN(90), rcsim.ESN(50, topology="orthogonal")])
        rcsim.Regressor(layer, rcsim.Ridge(1e-2), random_state=7).fit(u, y).save(sys.argv[1])
    """
    for count in "12":
        python(code, tmp_path / count, NUMBA_NUM_THREADS=count, OPENBLAS_NUM_THREADS=count)
    one, two = (rcsim.load(tmp_path / count) for count in "12")
    for first, second in zip(one.network_.stages[:-1], two.network_.stages, strict=False):
        assert_array_equal(first.weights.toarray(), second.weights.toarray())
    assert_allclose(one.coef_, two.coef_, atol=1e-7)


def test_numpys_global_generator_is_untouched():
    before = repr(np.random.get_state())  # noqa: NPY002
    models = [Regressor(ESN(20)).fit(*rcsim.datasets.narma(300)) for _ in range(2)]
    assert repr(np.random.get_state()) == before  # noqa: NPY002
    assert not np.array_equal(*(model.network_.stages[0].bias for model in models))


def test_fit_on_a_million_steps_never_holds_the_states():
    def peak(steps):
        u = np.random.default_rng(0).normal(size=steps)
        tracemalloc.start()
        Regressor(ESN(100), random_state=0).fit(u, u)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1000)
    # A step's states take 400 bytes; its input, target and fold take a few numbers.
    assert (peak(1_000_000) - peak(250_000)) / 750_000 < 60


def test_numbered_columns_are_matched_too_and_ragged_sequences_may_be_objects(narma):
    frame = pd.DataFrame(np.column_stack([narma[0], narma[0][::-1]]))
    model = small().fit(frame, narma[1])
    assert_array_equal(model.predict(frame[[1, 0]]), model.predict(frame))
    parts = [frame.to_numpy()[:5], frame.to_numpy()[:8]]
    assert_array_equal(model.predict(pd.Series(parts))[1], model.predict(parts)[1])
