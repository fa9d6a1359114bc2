"""Verilog cores of models that pool their states."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

import rcsim
from rcsim import ESN, Classifier, DelayLine, Fixed, Identity, Layer, Taps, devices, stages
from rcsim.export.verilog.core import verilog_core
from rcsim.files import write_all
from rcsim.network.pooling import KINDS
from tests import toolchains
from tests.bit_true import with_extremes
from tests.marks import slow
from tests.sensors import POOLED, data_for, motions, thresholds

pytestmark = [pytest.mark.needs("verilator", "iverilog"), pytest.mark.filterwarnings("ignore::rcsim.OverflowWarning")]
X, LABELS = motions(12, steps=60)
U = with_extremes(X[0][:45])


class Gated(Layer):
    """Pools the inputs where the first is above 0.9, which leaves some short windows without any row."""

    def draw(self, draft, sources):
        draft.gate = draft.add(stages.dense(np.eye(1, 2), np.array([-0.9]), "identity"), sources)
        return sources


def trained(layer, bits=16, **settings):
    return Classifier(layer, precision=Fixed(bits), random_state=0, **settings).fit(X, LABELS)


def written(model, folder, multipliers=1, network=None, u=U):
    core = verilog_core(network or model.network_, model.signature_, "m", multipliers, u)
    write_all(folder, core.files)
    return core


def assert_passes(folder):
    toolchains.lint(folder)
    assert toolchains.test_bench(folder).startswith("PASS")


EVERY_KIND = {"pool": list(KINDS)}
CASES = {
    "gated": (Gated(), 16, 2, EVERY_KIND | {"window": 5, "hop": 2}),
    "gated-sequences": (Gated(), 8, 1, EVERY_KIND | {"washout": 3}),
    "inputs": (Identity(), 31, 1, EVERY_KIND | {"window": 7, "hop": 1}),
    "one-column": (ESN(1), 3, 1, EVERY_KIND | {"window": 1, "direct": False}),
    "gaps": (ESN(3), 20, 4, {"pool": ["std", "last", "mean"], "window": 4, "hop": 9}),
    "taps": (Taps(3), 12, 3, {"pool": ["max", "positive"], "window": 8}),
    "delay-line": (DelayLine(3), 24, 1, {"pool": ["std", "max"], "washout": 2}),
    "thresholds": (thresholds(units=2, features=5), 16, 16, {"pool": ["positive", "max"], "window": 16, "hop": 6}),
}


@pytest.mark.parametrize("case", ["gated", *slow(*list(CASES)[1:])])
def test_the_test_bench_finds_the_simulators_bits_decisions_and_cycles(case, tmp_path):
    layer, bits, multipliers, settings = CASES[case]
    written(trained(layer, bits, **settings), tmp_path, multipliers)
    assert_passes(tmp_path)
