"""Exports: each is written, run on its target's device, and kept only if it agrees with the simulator."""
