"""Runs a network: in blocks on the lane kernels, or step by step where a loop is closed."""

from rcsim.simulate.blocks import Block, run_blocks
from rcsim.simulate.resources import options, run_threads, thread_count
from rcsim.simulate.runs import outputs, signals, zero_state
from rcsim.simulate.stepper import Stepper

__all__ = [
    "Block",
    "Stepper",
    "options",
    "outputs",
    "run_blocks",
    "run_threads",
    "signals",
    "thread_count",
    "zero_state",
]
