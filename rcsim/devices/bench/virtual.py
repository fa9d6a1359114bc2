"""The bench's own client, connected to virtual instruments around a simulated node."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from rcsim import checks
from rcsim.devices.bench import visa
from rcsim.devices.bench.commands import ohms
from rcsim.devices.bench.driver import Bench, require_no_model
from rcsim.devices.bench.virtual_instruments import Generator, Scope, served
from rcsim.devices.bench.virtual_node import Node
from rcsim.devices.bench.waveforms import Plan
from rcsim.trained.record import Trained

_NODE = ("nonlinearity", "feedback_gain", "input_gain", "phase", "spacing", "shift", "noise", "gain_drift")


def virtual_bench(model: Trained | None, address: str | None, **settings: Any) -> Bench:
    require_no_model("virtual-bench", model)
    if address is not None:
        raise ValueError("virtual-bench starts instruments of its own, and takes no address. visa-bench takes one.")
    plan = Plan.of(settings)
    with ExitStack() as stack:
        generator, scope = (stack.enter_context(served(each)) for each in instruments(plan, settings))
        return visa.opened("virtual-bench", generator, scope, plan, settings, stack, *_NODE)


def instruments(plan: Plan, settings: dict[str, Any]) -> tuple[Generator, Scope]:
    rate = checks.number("scope_samples", settings["scope_samples"], 0, 1000, above=True) / plan.node_time
    scope = Scope(Node(plan, settings), rate, checks.integer("scope_bits", settings["scope_bits"], 2, 16))
    return Generator(scope, ohms("node_load", settings["node_load"])), scope
