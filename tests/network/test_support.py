"""The table of stages against back ends."""

from dataclasses import replace
from typing import get_args

import pytest

from rcsim.network import IntegerStage, Recurrent, Stage, require_supported
from rcsim.network.support import BACK_ENDS, TABLE


def test_every_stage_has_a_row():
    assert set(TABLE) == set(get_args(Stage | IntegerStage))


@pytest.mark.parametrize("kind", get_args(Stage), ids=lambda kind: kind.__name__)
def test_every_stage_tells_the_simulator_about_itself(kind):
    assert not {"arithmetic", "can_diverge", "may_split_time"} - set(dir(kind))


def test_a_row_that_refuses_names_the_cause_and_the_way_out():
    for key in get_args(Stage):
        row = TABLE[key]
        assert set(row.back_ends) == set(BACK_ENDS) or (
            set(row.back_ends) < set(BACK_ENDS) and row.what and row.way_out
        )


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_what_the_table_does_not_know_is_refused(fitted, back_end):
    class Unheard(Recurrent):
        pass

    network = fitted.network_
    with pytest.raises(ValueError, match=f"{BACK_ENDS[back_end]} cannot hold the Unheard stage"):
        require_supported(replace(network, stages=(Unheard(**vars(network.stages[0])), network.readout)), back_end)
