"""How often a signal has a row: at each step, for each frame or window, or once in a sequence."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rcsim.network.arrays import Array
from rcsim.network.rows import bounds_of


@dataclass(frozen=True)
class Pace:
    """After its `lead`, a sequence has a row for its first `window` steps, and a further one every `hop`.

    Without a window, it has one row for all the steps after its lead.
    """

    window: int | None = 1
    hop: int = 1
    lead: int = 0

    @property
    def is_each_step(self) -> bool:
        return self == Pace()

    def counts(self, lengths: Array) -> Array:
        """The rows of sequences with so many steps."""
        if self.window is None:
            return np.ones_like(lengths)
        return np.maximum((lengths - self.lead - self.window) // self.hop + 1, 0)

    def over(self, steps: Array) -> Beats:
        """For sequences with these bounds."""
        return Beats(self, steps, steps if self.is_each_step else bounds_of(self.counts(np.diff(steps))))


@dataclass(frozen=True, eq=False)
class Beats:
    """The rows of some sequences, numbered through. `steps` and `bounds` are their bounds in steps and in rows."""

    pace: Pace
    steps: Array
    bounds: Array

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def spans(self, rows: slice) -> tuple[Array, Array]:
        """The first step that each of these rows is made of, and the one after its last."""
        numbers, pace = np.arange(rows.start, rows.stop), self.pace
        owners = np.searchsorted(self.bounds, numbers, side="right") - 1
        starts = self.steps[owners] + pace.lead + (numbers - self.bounds[owners]) * pace.hop
        if pace.window is None:
            return np.minimum(starts, self.steps[owners + 1]), self.steps[owners + 1]
        return starts, starts + pace.window

    def ending_in(self, steps: slice) -> slice:
        """The rows whose last step is one of these."""
        if self.pace.is_each_step:
            return steps
        return slice(self._before(steps.start, self.pace.window), self._before(steps.stop, self.pace.window))

    def open_in(self, steps: slice) -> slice:
        """Those rows, and the later ones that have begun."""
        return slice(self.ending_in(steps).start, self._before(steps.stop, 1))

    def last_steps(self, steps: slice) -> Array:
        """The last step of each row that ends in these steps, counted from the first of them."""
        return self.spans(self.ending_in(steps))[1] - 1 - steps.start

    def _before(self, step: int, length: int | None) -> int:
        """How many rows have had their first `length` steps, or all of them, before this step."""
        owner = int(np.searchsorted(self.steps, step, side="right")) - 1
        if length is None or owner == len(self.steps) - 1:
            return int(self.bounds[owner])
        own = max((step - self.steps[owner] - self.pace.lead - length) // self.pace.hop + 1, 0)
        return int(min(self.bounds[owner] + own, self.bounds[owner + 1]))
