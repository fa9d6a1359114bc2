"""Signals that the readout is solved on in other coordinates, which is how an exact kernel gets its penalty."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from rcsim.layers import Draft
from rcsim.network import Array, Dense
from rcsim.network.network import Wired
from rcsim.readouts import Readout


@dataclass(frozen=True)
class Bases:
    """A matrix B for some signals. The solver sees `signal @ B`, and its weights w are `B @ w` in the network.

    `cancelling` has, for some signals, the mean square of the terms that make each column that the solver sees.
    """

    by_signal: dict[int, Array] = field(default_factory=dict)
    cancelling: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, draft: Draft, network: Wired, readout: Readout) -> Bases:
        """A readout that sets weights to zero is left the network's own."""
        kept = {signal: basis for signal, basis in draft.bases.items() if signal in network.readout_reads}
        return cls() if readout.is_sparse else cls(kept, draft.terms)

    def __bool__(self) -> bool:
        return bool(self.by_signal)

    def width(self, network: Wired) -> int:
        """Of what the solver sees."""
        return sum(self._widths(network))

    def terms(self, network: Wired) -> Array:
        widths = zip(network.readout_reads, self._widths(network), strict=True)
        return np.concatenate([self.cancelling.get(signal, np.zeros(width)) for signal, width in widths])

    def applied(self, network: Wired, features: list[Array]) -> list[Array]:
        if not self:
            return features
        return [
            values @ self.by_signal[signal] if signal in self.by_signal else values
            for signal, values in zip(network.readout_reads, features, strict=True)
        ]

    def undone(self, network: Wired, solved: Dense) -> Dense:
        if not self:
            return solved
        parts = np.hsplit(solved.weights, np.cumsum(self._widths(network))[:-1])
        weights = [
            part @ self.by_signal[signal].T if signal in self.by_signal else part
            for signal, part in zip(network.readout_reads, parts, strict=True)
        ]
        return replace(solved, weights=np.hstack(weights))

    def _widths(self, network: Wired) -> list[int]:
        return [
            self.by_signal[signal].shape[1] if signal in self.by_signal else network.width(signal)
            for signal in network.readout_reads
        ]
