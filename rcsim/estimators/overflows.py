"""Telling the user that a fixed-point signal left its format."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rcsim import progress
from rcsim.data.sequences import Sequences
from rcsim.network import AnyNetwork, Array, IntegerNetwork, Units, names
from rcsim.network.rows import block_length, slices, within
from rcsim.simulate import Tally, outputs


class OverflowWarning(RuntimeWarning):
    """Values saturated or wrapped. `counts` says how many, by signal."""

    counts: dict[str, int]


def counted(network: AnyNetwork, washout: int, inputs: Sequences) -> dict[str, int]:
    """The overflows of a run from the start, by signal."""
    tally = Tally(network, washout)
    state = network.start_state()
    for rows in slices(len(inputs.values), block_length(inputs.values)):
        outputs(network, *inputs.block(rows), resumed(network, state, tally, inputs, rows), tally=tally)
    return tally.counts


def resumed(network: AnyNetwork, state: Array, tally: Tally, inputs: Sequences, rows: slice) -> Array:
    """The state that a run over these rows goes on from, which is the start if they begin a sequence."""
    if inputs.bounds[within(inputs.bounds, rows)[0]] == rows.start:
        state[:] = network.start_state()
        tally.start_sequence()
    return state


def described(network: IntegerNetwork, counts: dict[str, int]) -> str:
    formats = names.named_formats(network)
    return ", ".join(
        f"{count:,} value{'s' * (count > 1)} of the {name} "
        f"{'wrapped' if formats[name].overflow == 'wrap' else 'saturated'}"
        for name, count in counts.items()
        if count
    )


def warn_of(network: AnyNetwork, counts: dict[str, int]) -> None:
    counts = {name: count for name, count in counts.items() if count}
    if counts and isinstance(network, IntegerNetwork):
        is_centred = network.start is None and any(
            isinstance(stage, Units) and stage.mix.offset.any() for stage in network.stages[1:]
        )
        hint = " Centred states leave no room for an earlier stage's start; Fixed(centre=False) does." * is_centred
        warning = OverflowWarning(
            f"Fixed-point overflow: {described(network, counts)}. "
            f"Train or quantize on data that goes this far, or with more headroom.{hint}"
        )
        warning.counts = counts
        progress.warn(warning)


@contextmanager
def reported(network: AnyNetwork, washout: int) -> Iterator[Tally]:
    """A tally for some runs, with one warning at their end."""
    tally = Tally(network, washout)
    yield tally
    warn_of(network, tally.counts)
