"""The Pool stage by itself, against plain NumPy."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rcsim.network import Pool, with_pool
from rcsim.network.pooling import KINDS

ORACLES = {"mean": lambda rows: rows.mean(axis=0), "last": lambda rows: rows[-1], "max": lambda rows: rows.max(axis=0)}
ALL = tuple(KINDS)
BOUNDS = np.cumsum([0, 23, 2, 9, 1, 40])
# Mostly below zero, so that an accumulator which starts at zero shows.
ROWS = np.random.default_rng(0).normal(-2, 1, (BOUNDS[-1], 3))
WINDOWS = [(1, 1), (5, None), (6, 2), (7, 3), (3, 5), (30, 1), (50, 4)]


def pooled(rows):
    return np.concatenate([ORACLES[kind](rows) for kind in ALL])


def decisions(sequence, window, hop, washout):
    rows = sequence[washout:]
    if window is None:
        return [pooled(rows)] if len(rows) else []
    return [pooled(rows[end - window : end]) for end in range(window, len(rows) + 1, hop or window)]


@pytest.mark.parametrize("washout", [0, 2])
@pytest.mark.parametrize(("window", "hop"), [(None, None), *WINDOWS])
def test_decisions_over_sequences_in_blocks_of_any_length(window, hop, washout):
    pool = Pool(3, ALL, window, hop, washout)
    expected = [row for sequence in np.split(ROWS, BOUNDS[1:-1]) for row in decisions(sequence, window, hop, washout)]
    expected = np.reshape(expected, (-1, pool.width))
    assert_allclose(pool.decisions(BOUNDS, ROWS), expected, rtol=1e-13)
    for length in (1, 4, 25):
        blocks = [slice(start, min(start + length, len(ROWS))) for start in range(0, len(ROWS), length)]
        found = np.full(expected.shape, np.nan)
        for numbers, values in pool.in_blocks(BOUNDS, ((rows, [ROWS[rows, :1], ROWS[rows, 1:]]) for rows in blocks)):
            found[numbers] = values
        assert_allclose(found, expected, rtol=1e-13)


def advanced(pool, cuts):
    """A copy of the state is all that goes from one piece to the next."""
    state, parts = np.zeros(pool.state_size), []
    for start, stop in pairwise(cuts):
        state = state.copy()
        parts.append(replace(pool).advance(state, ROWS[start:stop]))
    return np.vstack(parts)


@pytest.mark.parametrize("cuts", [range(76), [0, 75], [0, 1, 1, 4, 37, 38, 75]])
@pytest.mark.parametrize("washout", [0, 3])
def test_a_sequence_goes_on_from_the_state(cuts, washout):
    for window, hop in WINDOWS:
        found = advanced(Pool(3, ALL, window, hop, washout), cuts)
        assert len(found) == (75 - washout - window) // (hop or window) + 1
        assert_allclose(found, decisions(ROWS, window, hop, washout), rtol=1e-13)
    so_far = np.array([pooled(ROWS[min(step, washout) : step + 1]) for step in range(75)])
    assert_allclose(advanced(Pool(3, ALL, washout=washout), cuts), so_far, rtol=1e-13)
    for kind, columns in zip(ALL, np.hsplit(so_far, len(ALL)), strict=True):
        assert_allclose(advanced(Pool(3, (kind,), washout=washout), cuts), columns, rtol=1e-13)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kinds": ("median",)}, "pool='median'.*'max'"),
        ({"kinds": ()}, "number of poolings"),
        ({"hop": 2}, "window=None"),
        ({"window": 4, "hop": 0}, "hop=0"),
        ({"window": 10**9, "hop": 1}, "Lower window, or raise hop"),
    ],
)
def test_what_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Pool(**{"inputs": 3, "kinds": ("mean",)} | settings)


def test_a_linear_pool_follows_the_readout_and_any_other_comes_before(fitted):
    plain = fitted.network_
    after, before = (with_pool(plain, kind, 0) for kind in ("mean", "max"))
    assert after.stages == (*plain.stages, after.pool) and after.state_size == plain.state_size
    assert before.stages == (*plain.hidden, before.pool, plain.readout)
    for network in (after, before):
        assert (network.readout, network.unpooled_reads) == (plain.readout, plain.readout_reads)
        assert (network.without_pool().stages, network.without_pool().wiring) == (plain.stages, plain.wiring)
    with pytest.raises(ValueError, match="A linear Pool reads only the readout"):
        replace(after, stages=(*plain.stages, Pool(1, ("max",))))
    with pytest.raises(ValueError, match="only a Pool that follows it can have a window"):
        replace(before, stages=(*plain.hidden, replace(before.pool, window=4), plain.readout))
