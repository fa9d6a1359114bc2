"""The table of stages against back ends."""

from dataclasses import replace
from typing import get_args

import pytest

from rcsim.network import IntegerStage, Pool, Recurrent, Stage, require_supported, with_pool
from rcsim.network.pooling import KINDS
from rcsim.network.support import BACK_ENDS, TABLE


def test_every_stage_and_every_pooling_has_a_row():
    assert set(TABLE) == {*get_args(Stage | IntegerStage), *KINDS} - {Pool}


@pytest.mark.parametrize("kind", get_args(Stage), ids=lambda kind: kind.__name__)
def test_every_stage_tells_the_simulator_about_itself(kind):
    assert not {"arithmetic", "can_diverge", "may_split_time"} - set(vars(kind))


def test_a_row_that_refuses_names_the_cause_and_the_way_out():
    for key in {*get_args(Stage), *KINDS} - {Pool}:
        row = TABLE[key]
        assert set(row.back_ends) == set(BACK_ENDS) or (
            set(row.back_ends) < set(BACK_ENDS) and row.what and row.way_out
        )


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_what_the_table_does_not_know_is_refused(fitted, back_end):
    class Unheard(Recurrent):
        pass

    network, pooled = fitted.network_, with_pool(fitted.network_, "mean", 0)
    with pytest.raises(ValueError, match=f"{BACK_ENDS[back_end]} cannot hold the Unheard stage"):
        require_supported(replace(network, stages=(Unheard(**vars(network.stages[0])), network.readout)), back_end)
    with pytest.raises(ValueError, match="cannot hold the Pool stage of mean over windows"):
        require_supported(replace(pooled, stages=(*network.stages, replace(pooled.pool, window=4))), back_end)
