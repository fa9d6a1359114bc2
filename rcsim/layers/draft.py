"""The network in the making on which layers draw, and the training inputs as they reach each of its signals."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from rcsim import checks, progress, simulate
from rcsim import network as net
from rcsim.network import FEEDBACK, INPUT, Array, Network, Recurrent, Scaling, Spiking, effort_of
from rcsim.network.network import require_ends, require_size, step_values
from rcsim.network.rows import ages

Signals = tuple[int, ...]

# For each unit and row, in nanoseconds. It also keeps a piece of drives at a million values.
_LEARNING_EFFORT = 100


class Draft:
    """The stages drawn so far. Signals are numbered as in a `Network`.

    `inputs` are the raw training inputs, in which sequence i has the rows from bounds[i] up to bounds[i + 1].
    """

    def __init__(
        self, inputs: Array, bounds: Array, scaling: Scaling, outputs: int, precision: str, random: np.random.Generator
    ) -> None:
        self.inputs, self.bounds, self.scaling = inputs, bounds, scaling
        self.outputs, self.precision, self.random = outputs, precision, random
        # For a signal that the readout is to be solved on in other coordinates, the matrix that leads to them.
        self.bases: dict[int, Array] = {}
        # For a signal whose columns, in those coordinates, are sums that cancel: the mean square of each one's terms.
        self.terms: dict[int, Array] = {}
        # The stages, by index, whose weights the user gave. They start at zero, as the equations do.
        self.given: set[int] = set()
        # Whether a stage's constants are training rows.
        self.holds_rows = False
        self._widths = {INPUT: inputs.shape[1], FEEDBACK: outputs}
        self._stages: list[net.Stage] = []
        self._wiring: list[Signals] = []
        self._values = 0
        require_ends(inputs.shape[1], outputs)

    @property
    def devices(self) -> list[Any]:
        return [stage.device for stage in self._stages if isinstance(stage, net.External)]

    def width(self, signals: Signals) -> int:
        if isinstance(signals, tuple) and not signals:
            return 0
        return sum(self._widths[signal] for signal in self._checked(signals, "The draft was given"))

    def add(self, stage: net.Stage, sources: Signals, *, is_given: bool = False) -> Signals:
        """The output of a new stage that reads `sources`."""
        if not isinstance(stage, net.Stage):
            raise ValueError(
                f"draft.add takes one of rcsim.stages, but was given {stage!r}. For a layer, use draft.drawn."
            )
        if stage.inputs != (width := self.width(sources)):
            raise ValueError(f"This {type(stage).__name__} takes {stage.inputs} values, but its signals have {width}.")
        self.given.update([len(self._stages)] if is_given else [])
        self._values += step_values(stage)
        require_size(len(self._stages) + 2, self._values)
        self._stages.append(stage)
        self._wiring.append(sources)
        self._widths[len(self._stages)] = stage.width
        return (len(self._stages),)

    def drawn(self, layer: Any, sources: Signals) -> Signals:
        """The output of a layer that reads `sources`."""
        if isinstance(layer, type) or not hasattr(layer, "draw"):
            raise ValueError(
                f"draft.drawn takes a layer such as ESN(50), but was given {_named(layer)}. For a stage, use draft.add."
            )
        name, first = type(layer).__name__, len(self._stages)
        signals = self._checked(layer.draw(self, sources), f"{name}.draw returned")
        if not layer.has_state and any(stage.state_size for stage in self._stages[first:]):
            raise ValueError(
                f"{name} remembers earlier steps, so its rows need a washout and must stay in order. "
                "Give its class the attribute has_state = True."
            )
        return signals

    def blocks(self, signals: Signals, reader: str) -> Iterator[tuple[slice, Array]]:
        """The signals side by side on the training inputs, in float64, for a layer that adapts to them."""
        network = self._leading_to(signals, reader)
        for rows, parts in simulate.features(network, self.inputs, self.bounds, network.start_state(), None):
            yield rows, np.hstack(parts, dtype=np.float64)

    def drives(self, signals: Signals, reader: str, stage: Recurrent | Spiking) -> Iterator[tuple[Array, Array]]:
        """In short pieces, the stage's input weights times the signals, and whether each row starts a sequence."""
        effort = max(_LEARNING_EFFORT * stage.width, 2 * effort_of(stage))
        for rows, values in self.blocks(signals, reader):
            resets = ages(self.bounds, rows) == 0
            for piece in progress.pieces(len(values), effort):
                yield values[piece] @ stage.input_weights.T, resets[piece]

    def sample(
        self, signals: Signals, most: int = 10_000, reader: str = "A layer", random: np.random.Generator | None = None
    ) -> Array:
        """All rows of `blocks`, or `most` of them at random, in their order."""
        total = len(self.inputs)
        count, width = min(checks.integer("most", most), total), self.width(signals)
        what = f"The {count:,} rows of {width:,} values that {reader} looks at"
        checks.require_memory(24 * count * width, what, "Put a narrower layer before it.")
        random = random or self.random
        chosen = np.sort(random.choice(total, most, replace=False)) if most < total else np.arange(total)
        parts = []
        for rows, values in self.blocks(signals, reader):
            parts.append(values[chosen[slice(*np.searchsorted(chosen, [rows.start, rows.stop]))] - rows.start])
        return np.vstack(parts)

    def finish(self, features: Signals, outputs: Scaling) -> Network:
        """The network, with a readout of zeros on `features`."""
        stages = (*self._stages, self._blank(features, len(outputs)))
        return Network(stages, (*self._wiring, features), self.scaling, outputs, self.precision)

    def _checked(self, signals: Any, source: str) -> Signals:
        if type(signals) is tuple and signals and all(type(each) is int and each in self._widths for each in signals):
            return signals
        raise ValueError(
            f"{source} {_named(signals)}, and no signals. Those are `sources`, what draft.add returns, and their sums."
        )

    def _leading_to(self, signals: Signals, reader: str) -> Network:
        """Only the stages that the signals depend on."""
        needed = set(signals)
        for signal in range(len(self._stages), 0, -1):
            if signal in needed:
                needed.update(self._wiring[signal - 1])
        if FEEDBACK in needed:
            raise ValueError(
                f"{reader} adapts to its training inputs, so it cannot follow a layer with output feedback."
            )
        number = {old: new for new, old in enumerate(sorted(needed | {INPUT}))}
        kept = [signal - 1 for signal in number if signal != INPUT]
        stages = (*(self._stages[index] for index in kept), self._blank(signals, 1))
        wiring = [*(self._wiring[index] for index in kept), signals]
        renumbered = tuple(tuple(number[signal] for signal in reads) for reads in wiring)
        return Network(stages, renumbered, self.scaling, Scaling.identity(1), self.precision)

    def _blank(self, features: Signals, outputs: int) -> net.Dense:
        width = self.width(features)
        what = f"A readout from {width:,} states to {outputs:,} outputs"
        checks.require_memory(32 * outputs * width, what, "Use a narrower layer, or fewer targets or horizons.")
        return net.Dense(np.zeros((outputs, width)), np.zeros(outputs))


def _named(value: Any) -> str:
    return f"a {type(value).__name__}" if isinstance(value, net.Stage) else repr(value)
