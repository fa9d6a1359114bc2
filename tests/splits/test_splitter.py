"""Properties of the splitter that no command shows directly."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rcsim import Classifier, Identity, Regressor
from rcsim.network.rows import made


def table(rows):
    random = np.random.default_rng(0)
    plan = Classifier(Identity(), random_state=0).plan()
    return plan, plan.examples(random.normal(size=(rows, 2)), random.choice(3, rows, p=[0.7, 0.2, 0.1]))


@pytest.mark.parametrize("kind", ["random", "last"])
def test_rows_that_are_read_in_blocks_are_split_as_those_in_memory(small_blocks, kind):
    plan, data = table(1000)
    values, targets = (made(1000, array.__getitem__) for array in (data.inputs.values, data.targets))
    stored = replace(data, inputs=replace(data.inputs, values=values), targets=targets)
    ours, theirs = (plan.splitter(kind=kind).split(each, 0.2) for each in (stored, data))
    assert ours.test.inputs.is_lazy
    assert_array_equal(ours.test.rows[:], theirs.test.rows)
    assert_array_equal(np.sort([*ours.train.rows[:], *ours.test.rows[:]]), np.arange(1000))


@pytest.mark.parametrize("seed", range(5))
def test_a_recording_is_on_one_side_and_every_class_is_trained_on(seed):
    labels, keys = np.array([0] * 8 + [1] * 8 + [2] * 2), np.arange(18) // 2
    plan = Classifier(pool="mean", random_state=seed).plan()
    data = replace(plan.examples(np.random.default_rng(0).normal(size=(18, 5, 1)), labels), keys=keys)
    split = plan.splitter().split(data, 0.7)
    assert len(split.test) == 12 and not set(split.train.keys) & set(split.test.keys)
    assert set(split.train.targets) == {0, 1, 2}


def test_without_a_block_the_rows_that_are_trained_on_are_all_the_others():
    steps = np.arange(100.0)[:, None]
    plan = Regressor(washout=5, random_state=0).plan()
    goals, splitter = plan.task.goals(plan.examples(np.split(steps, [30]), np.split(steps, [30]))), plan.splitter()
    used = {*range(5, 30), *range(35, 100)}
    blocks = splitter.blocks(goals)
    assert sorted(row for block in blocks for row in used.intersection(block)) == sorted(used)
    for block in blocks:
        rest = splitter.without(goals, block)
        assert set(rest.targets[rest.inputs.inner_rows(5), 0]) == used - set(block)
