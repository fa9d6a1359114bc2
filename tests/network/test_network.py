"""The kernels check nothing, so a network that would lead them astray must not come to exist."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from rcsim.network import Dense


def test_wiring_must_be_earlier_and_of_the_right_width(fitted):
    for wiring, message in (
        (((1,), (1, 0)), "only read earlier"),
        (((0,), (1,)), "takes 31 values, but is wired to 30"),
    ):
        with pytest.raises(ValueError, match=message):
            replace(fitted.network_, wiring=wiring)


def test_the_last_stage_is_a_linear_readout(fitted):
    with pytest.raises(ValueError, match="linear Dense"):
        fitted.network_.with_readout(replace(fitted.network_.readout, activation="tanh"))


def test_a_column_beyond_the_units_is_refused(fitted):
    stage = fitted.network_.stages[0]
    weights = csr_array((np.ones(30), np.full(30, 30), np.arange(31)), shape=(30, 30))
    with pytest.raises(ValueError, match="< 30"):
        replace(stage, weights=weights)


def test_a_stage_is_finite_and_frozen():
    with pytest.raises(ValueError, match="NaN"):
        Dense(np.full((1, 1), np.nan), np.zeros(1))
    with pytest.raises(ValueError, match="read-only"):
        Dense(np.ones((1, 1)), np.zeros(1)).weights[0, 0] = 2
