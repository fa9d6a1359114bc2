import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris

from rcsim.data.sequences import as_sequences
from rcsim.splits.order import is_serial, is_sorted


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def wandering(*shape, memory=0.9):
    return lfilter([1], [1, -memory], noise(*shape), axis=0)


def sorted_by(X, y, key):
    order = np.argsort(key, kind="stable")
    return X[order], y[order]


def tables():
    X, line = noise(600, 4), np.linspace(-1, 1, 500)[:, None]
    y, grid = X[:, :1] + 0.05 * noise(600, 1, seed=1), np.indices((3, 15, 20)).reshape(3, -1).T / 7
    classes = np.digitize(y[:, 0], [-0.5, 0.5])
    yield "independent", (X, y)
    yield "by target", sorted_by(X, y, y[:, 0])
    yield "by target, one input", sorted_by(X[:, :1], y, y[:, 0])
    yield "by input", sorted_by(X, np.sin(5 * y), X[:, 0])
    yield "by class", sorted_by(X, classes, classes)
    yield "by class and input", sorted_by(X, classes, X[:, 1] + 100 * classes)
    yield "powers of a line", (line ** np.arange(1, 6), np.sin(40 * line))
    yield "grid", (grid, np.sin(3 * grid).prod(axis=1, keepdims=True) + np.sin(4 * grid[:, 2:]))
    yield "few", (wandering(15, 2), noise(15, 1))
    yield "iris", load_iris(return_X_y=True)
    yield "cancer", load_breast_cancer(return_X_y=True)
    X, y = load_diabetes(return_X_y=True)
    yield "diabetes by target", sorted_by(X, y[:, None], y)


def series():
    x, white = wandering(1000, 3), sliding_window_view(noise(1000), 10)
    gaps = np.where(np.arange(1000)[:, None] % 20, np.nan, x[:, :1])
    yield "sensors", (x, noise(1000, 1, seed=1))
    yield "short", (x[:100], x[:100, :1])
    yield "with gaps", (x, gaps)
    yield "with a clock", (np.column_stack([np.arange(1000), x]), x[:, :1])
    yield "rising target", (x, np.arange(1000.0)[:, None])
    yield "runs of classes", (x, np.arange(1000) // 250)
    yield "mixed classes", (x, np.array(["a", "b"])[1 * (noise(1000) > 0)])
    yield "windows of white noise", (white, white.mean(axis=1, keepdims=True))
    yield "slow and noisy", (wandering(50_000, 2, memory=0.9999) + 10 * noise(50_000, 2, seed=1), None)


@pytest.mark.parametrize("name", dict(tables()))
def test_a_table_is_not_serial_however_it_is_sorted(name):
    X, y = dict(tables())[name]
    assert not is_serial(as_sequences(X), y)


@pytest.mark.parametrize("name", dict(series()))
def test_rows_in_the_order_of_time_are_serial(name):
    X, y = dict(series())[name]
    assert is_serial(as_sequences(X), y)
    assert is_serial(as_sequences(X, in_blocks=True), y)


def test_overlapping_windows_are_serial_and_separate_ones_are_not():
    windows, labels = sliding_window_view(noise(4000), 40)[..., None], np.arange(800) // 400
    assert is_serial(as_sequences(windows[::5][:790]), labels[:790], per_sequence=True)
    assert not is_serial(as_sequences(windows[::40] + labels[::8, None, None]), labels[::8], per_sequence=True)


def test_a_sort_is_told_from_a_series():
    rows = np.arange(3000)
    assert is_sorted(rows // 1000) and is_sorted(rows // 500 % 3) and is_sorted(-np.sort(noise(3000, 1), axis=0))
    assert not (is_sorted(rows // 50 % 3) or is_sorted(wandering(3000, 2)) or is_sorted(np.ones((3000, 1))))
