"""The stages that have fewer rows than they take, on each driver, against plain NumPy and SciPy."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from rcsim import Fixed, fixed, simulate
from rcsim.network import Dense, Levels, Network, Pool, Scaling, with_pool
from rcsim.network.pooling import KINDS

ORACLES = {
    "mean": lambda rows: rows.mean(axis=0),
    "last": lambda rows: rows[-1],
    "max": lambda rows: rows.max(axis=0),
    "std": lambda rows: rows.std(axis=0),
    "positive": lambda rows: (rows > 0).mean(axis=0),
}
RANDOM = np.random.default_rng(0)
BOUNDS = np.cumsum([0, 23, 2, 9, 1, 300, 40])
# The first column is below zero, so that an accumulator which starts at zero shows. None is close to zero.
ROWS = np.round(RANDOM.normal([-4, 0, 0.5], 1, (BOUNDS[-1], 3)), 1) + 0.05
WINDOWS = [(None, None), (1, 1), (5, None), (6, 2), (7, 3), (3, 5), (30, 1), (150, 40)]
POLES = np.array([[1.2, -0.7], [-0.5, -0.6]])


def network_of(*hidden, wiring=None):
    """Its outputs are the last hidden stage's."""
    width = hidden[-1].width
    stages = (*hidden, Dense(np.eye(width), np.zeros(width)))
    wiring = (*(wiring or [(signal,) for signal in range(len(hidden))]), (len(hidden),))
    return Network(stages, wiring, Scaling.identity(3), Scaling.identity(width), "float64")


def in_integers(network, bits=16):
    ranges, outputs = fixed.measure(network, ROWS, BOUNDS, None, 0), fixed.Span(np.array([-9.0]), np.array([9.0]))
    outputs = fixed.Span(*(np.repeat(end, network.outputs) for end in (outputs.low, outputs.high)))
    layers = fixed.integer_network(network, Fixed(bits), ranges, outputs, False)
    return fixed.with_readout(layers, Fixed(bits), network.readout)


def pooled(rows):
    return np.concatenate([ORACLES[kind](rows) if len(rows) else np.zeros(rows.shape[1]) for kind in KINDS])


def decisions(pool, taken=lambda sequence: (np.arange(len(sequence)), sequence)):
    """Each with the row at which it is made. `taken` gives the steps that have a row to pool, and those rows."""
    ends, values = [], []
    for start, stop in pairwise(BOUNDS):
        steps, rows = taken(ROWS[start:stop])
        window = pool.window or stop - start - pool.washout
        for end in range(pool.washout + window, stop - start + 1, pool.hop or 1):
            ends.append(start + end - 1)
            values.append(pooled(rows[(end - window <= steps) & (steps < end)]))
    return np.array(ends), np.array(values)


def assert_decides(network, ends, values, monkeypatch, atol=0.004):
    """In blocks of any length, and step by step from a state that is handed on."""
    for each, tolerance in ((network, 1e-6), (in_integers(network), atol)):
        for length in (1000, 25, 4):
            monkeypatch.setattr("rcsim.simulate.blocks._BLOCK_ROWS", length)
            monkeypatch.setattr("rcsim.simulate.integer_stepper._BURST", length)
            assert_allclose(found := simulate.decisions(each, ROWS, BOUNDS), values, atol=tolerance)
        held = []
        for start, stop in pairwise(BOUNDS):
            state = each.start_state()
            for piece in np.array_split(ROWS[start:stop], min(3, stop - start)):
                held.append(simulate.outputs(each, piece, np.array([0, len(piece)]), state))
                state = each.checked_state(state)
        assert_allclose(np.vstack(held)[ends], found, atol=1e-6 if each is network else 0)


@pytest.mark.parametrize("washout", [0, 2])
@pytest.mark.parametrize(("window", "hop"), WINDOWS)
def test_each_kind_over_sequences_and_windows(window, hop, washout, monkeypatch):
    pool = Pool(3, KINDS, window, hop, washout)
    assert_decides(network_of(pool), *decisions(pool), monkeypatch)


@pytest.mark.parametrize("terms", [2, 3])
def test_sparse_sums_are_pooled_without_being_stored(terms, monkeypatch):
    weights = RANDOM.choice([-1.0, 1.0], (5, 3)) * (np.arange(3) < terms)
    sums, pool = Dense(weights, np.full(5, 0.025 + 4 * weights[:, 0])), Pool(8, KINDS, 7, 3)
    expected = decisions(pool, lambda rows: (np.arange(len(rows)), np.hstack([rows @ weights.T + sums.bias, rows])))
    assert_decides(network_of(sums, pool, wiring=[(0,), (1, 0)]), *expected, monkeypatch)


def levels(sequence):
    """Of frames of 4."""
    sizes = [np.abs(signal.lfilter([1, 0, -1], [1, *-poles], column)) for column in sequence.T for poles in POLES]
    frames = np.transpose(sizes)[: len(sequence) // 4 * 4].reshape(-1, 4, 6)
    return np.arange(3, len(sequence), 4), np.log(frames.sum(axis=1) * np.tile([0.1, 0.2], 3) + 0.01)


@pytest.mark.parametrize(("window", "hop"), [(None, None), (4, 4), (16, 8), (30, 7), (2, 3)])
def test_band_levels_are_pooled_over_the_frames_that_end_in_a_window_and_pass_the_gate(window, hop, monkeypatch):
    def loud(sequence):
        steps, rows = levels(sequence)
        return steps[rows[:, 0] > -0.5], rows[rows[:, 0] > -0.5]

    stage, gate = Levels(3, POLES, 4, np.array([0.1, 0.2]), 0.01), Dense(np.eye(1, 6), np.array([0.5]))
    pool = Pool(7, KINDS[:4], window, hop, is_gated=True)
    ends, values = decisions(pool, loud)
    network = network_of(stage, gate, pool, wiring=[(0,), (1,), (1, 2)])
    if window is None:  # The step driver has a decision only once there has been a frame.
        assert_allclose(simulate.decisions(network, ROWS, BOUNDS), values[:, :24], atol=1e-6)
        assert_allclose(simulate.outputs(network, ROWS, BOUNDS, network.start_state())[ends], values[:, :24], atol=1e-6)
    else:
        assert_decides(network, ends, values[:, :24], monkeypatch, atol=0.01)


def test_outputs_are_held_between_decisions():
    network = network_of(Pool(3, ("max",), 6, 4))
    outputs = simulate.outputs(network, ROWS[:20], np.array([0, 20]), network.start_state())
    maxima = [ROWS[start : start + 6].max(axis=0) for start in (0, 4, 8, 12)]
    assert_array_equal(outputs, np.repeat([np.zeros(3), *maxima], [5, 4, 4, 4, 3], axis=0))


def test_integer_sums_stay_exact_beyond_32_bits():
    rows = np.tile(ROWS, (400, 1))
    network = in_integers(network_of(Pool(3, KINDS)), bits=24)
    assert_allclose(simulate.decisions(network, rows, np.array([0, len(rows)]))[0], pooled(rows), atol=1e-3)


@pytest.mark.parametrize("kind", ["mean", "last"])
@pytest.mark.parametrize("length", [1, 4, 25, 1000])
def test_scores_are_pooled_in_blocks_of_any_length(kind, length):
    expected = [ORACLES[kind](rows[2:]) for rows in np.split(ROWS, BOUNDS[1:-1]) if len(rows) > 2]
    blocks = [slice(start, min(start + length, len(ROWS))) for start in range(0, len(ROWS), length)]
    found, parts = np.full(np.shape(expected), np.nan), ((rows, [ROWS[rows, :1], ROWS[rows, 1:]]) for rows in blocks)
    for numbers, values in Pool(3, (kind,), washout=2).in_blocks(BOUNDS, parts):
        found[numbers] = values
    assert_allclose(found, expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kinds": ("median",)}, "pool='median'.*'max'"),
        ({"kinds": ()}, "number of poolings"),
        ({"hop": 2}, "window=None"),
        ({"window": 4, "hop": 0}, "hop=0"),
        ({"window": 2 * 10**6, "hop": 1}, "Lower window, or raise hop"),
    ],
)
def test_what_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Pool(**{"inputs": 3, "kinds": ("mean",)} | settings)


def test_only_a_linear_pool_follows_the_readout(fitted):
    plain = fitted.network_
    after = with_pool(plain, "mean", 0)
    assert after.stages == (*plain.stages, after.pool) and after.state_size == plain.state_size
    assert (after.without_pool().stages, after.without_pool().wiring) == (plain.stages, plain.wiring)
    for pool in (Pool(1, ("max",)), Pool(1, ("mean",), 4)):
        with pytest.raises(ValueError, match="can follow the readout"):
            replace(after, stages=(*plain.stages, pool))
    with pytest.raises(ValueError, match="nothing may read the signals from before it"):
        network_of(Pool(3, ("max",), 4), Dense(np.ones((1, 6)), np.zeros(1)), wiring=[(0,), (1, 0)])
