"""How a model's examples may be split, so that no part gives another away."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rcsim import checks
from rcsim.data.examples import Examples, Goals
from rcsim.data.labels import UNKNOWN
from rcsim.data.sequences import Sequences, automatic_washout
from rcsim.network import Array
from rcsim.network.rows import ages, bounds_of, made, mapped, spans, taken, within
from rcsim.readouts import FOLDS, LEFT_OUT
from rcsim.splits import holding, order, sampling
from rcsim.splits.folds import Folds, from_the_end
from rcsim.splits.holding import Split
from rcsim.splits.units import Recordings
from rcsim.trained.record import Trained
from rcsim.trained.tasks import Task


@dataclass(frozen=True)
class Splitter:
    """`memory` names the part of the model that remembers earlier rows, if any does.

    `washout` is 0 while it is yet to be chosen. `kind` is the test part that the user asked for, "last" or "random".
    """

    task: Task
    memory: str | None
    washout: int
    seed: int = 0
    kind: str | None = None
    has_time: bool = False
    # Whether the rows seemed a sorted table before they were split.
    is_sorted: bool = False

    @classmethod
    def of(cls, model: Trained) -> Splitter:
        return cls(model.task, "the model" if model.network.state_size else None, model.signature.washout)

    @property
    def why_order_matters(self) -> str | None:
        if self.memory:
            return f"{self.memory} remembers earlier rows"
        if any(self.task.horizons):
            return "--horizon needs their order"
        return "--window needs their order" if self.task.window else None

    @property
    def is_series(self) -> bool:
        return self.has_time or bool(self.why_order_matters)

    @property
    def _is_table(self) -> bool:
        """Whether no example's features or targets depend on the one before it."""
        return bool(self.task.pool) or not self.why_order_matters

    def as_table(self) -> Splitter:
        return replace(self, memory=None)

    def is_sorted_table(self, data: Examples) -> bool:
        """Whether the rows are in the order of their targets, of which a memory would learn nothing but that order.

        A series may drift, so one whose neighbours resemble each other counts only with a single run of each class.
        """
        if len(data) > 1 or data.inputs.has_time or self.task.pool or any(self.task.horizons):
            return False
        if data.classes is None:
            return order.is_sorted(data.targets) and not order.is_serial(data.inputs)
        labels = mapped(lambda some: np.where(some == UNKNOWN, np.nan, some), data.targets)
        return order.is_sorted(labels) and (
            order.is_sorted(labels, runs=1) or not order.is_serial(data.inputs, data.targets)
        )

    def sample(self, data: Examples, rows: int) -> Examples:
        """In memory, and all of the data unless that has far more rows."""
        if self.task.window:
            return sampling.windows(data, rows, self.task.pace, self.washout + max(self.task.horizons))
        if self.task.pool:
            return sampling.sequences(data, rows)
        if self._is_table:
            return sampling.table_rows(data, rows)
        return sampling.stretches(data, rows, self.washout + max(self.task.horizons))

    # The test part.

    def split(self, data: Examples, share: float) -> Split:
        """Holds out whole groups, or else whole recordings where there are several, and otherwise rows."""
        if not 0 <= share < 1:
            raise ValueError(
                f"--test is the share to hold out, from 0 to below 1, such as 0.2. It cannot be {share:g}."
            )
        kind = None if self.kind is None else checks.choice("--split", self.kind, ("last", "random"))
        lengths, window = data.inputs.lengths, self.task.window or 0
        is_pooled = bool(self.task.pool) and not window
        is_long = lengths >= min(0 if is_pooled else max(window, self._shortest(lengths)), lengths.max())
        if (weights := data.sequence_weights()) is not None and weights[is_long].any():
            is_long &= weights > 0
        if data.groups is not None and share:
            if is_pooled:
                data.sequence_groups()  # It refuses a sequence that has several.
            random, is_ordered = np.random.default_rng(self.seed), self.is_series or is_pooled
            return holding.whole_groups(data, is_long, share, kind, random, is_ordered)
        recordings = Recordings.of(data, is_long)
        is_whole = len(data) > 1 if is_pooled else recordings.shared > (0.5 if window and kind != "random" else 0)
        if kind == "random" and not is_whole and data.groups is None and (reason := self.why_order_matters):
            advice = (
                "--model rvfl for a table of independent rows" if len(data) == 1 else "more recordings of each class"
            )
            raise ValueError(
                f"--split random would shuffle the rows, but {reason}, and no whole recording can be held out. "
                f"Use --split last, or {advice}."
            )
        if share == 0:
            return Split(data, None, "none", "sequences" if is_whole else "rows")
        random = np.random.default_rng(self.seed)
        if is_whole:
            # Sequences that are pooled may be windows that the user cut.
            strata = recordings.strata[recordings.owners]
            is_serial = kind is None and is_pooled and order.is_serial(data.inputs, strata, per_sequence=True)
            return holding.whole_recordings(data, recordings, is_long, share, kind, random, is_serial)
        is_serial = kind is None and not self.is_series and order.is_serial(data.inputs, data.targets)
        if kind == "last" or is_serial or (kind is None and self.is_series):
            return holding.last_rows(data, is_long, share, window, self.is_series, by_class=is_serial)
        return holding.random_rows(data, share, random)

    def _shortest(self, lengths: Array) -> int:
        """A test on a sequence that is little more than its washout would say nothing."""
        return 2 * max(automatic_washout(lengths), self.washout) + max(self.task.horizons) + 1

    def within(self, split: Split) -> Splitter:
        """For the training part of a split. One recording may be all that is left, whose rows stay in their order."""
        may_be_one = split.unit == "sequences" and split.train.groups is None
        return replace(self, kind=None) if self.kind == "random" and may_be_one else self

    def windowed(self, split: Split) -> Split:
        """With only the stretches that hold a window, each of one group."""
        if not (window := self.task.window):
            return split
        train, test = (part and part.cut_at_groups().longer_than(window - 1) for part in (split.train, split.test))
        assert train is not None
        return replace(split, train=train, test=test, warmup=None)

    def needs_stretches(self, split: Split) -> bool:
        """Whether the test part shows that the folds must not be shuffled, though the model alone would allow that."""
        is_timed = self.has_time and split.unit == "rows" and split.kind != "random"
        return split.by_class or (is_timed and not self.why_order_matters)

    # The folds on which a readout chooses its alpha.

    def folds(self, goals: Goals, dealer: Folds, washout: int, is_serial: bool) -> Array:
        """Of each decision. `washout` is as much of it as these goals still have."""
        inputs, strata, groups = goals.inputs, goals.counted_strata(), goals.groups
        in_order = dealer.contiguous if is_serial or not self._is_table else dealer.shuffled
        if self.task.pool:
            whole = None if groups is None else dealer.groups(groups, strata, goals.blank, is_serial)
            if not self.task.window:
                return in_order(strata) if whole is None else whole
            starts = self.task.spans(inputs)[0]
            whole = dealer.windows(goals, strata, starts, self.task.window) if whole is None else whole
            firsts = inputs.bounds[np.searchsorted(inputs.bounds, starts, side="right") - 1]
            return np.where(starts - firsts < washout, np.int8(LEFT_OUT), whole)
        inner, counts = inputs.inner_rows(washout), np.maximum(inputs.lengths - washout, 0)
        strata, starts = taken(strata, inner), bounds_of(counts)
        if (
            groups is not None
            and (whole := dealer.groups(taken(groups, inner), strata, goals.blank, is_serial)) is not None
        ):
            used = whole
        else:
            used = dealer.sequences(strata, counts, is_serial) if len(inputs) > 1 else in_order(strata)

        def with_washouts(rows: slice) -> Array:
            first, _ = within(inputs.bounds, rows)
            start = starts[first] + max(0, rows.start - inputs.bounds[first] - washout)
            is_used = ages(inputs.bounds, rows) >= washout
            folds = np.full(len(is_used), LEFT_OUT, np.int8)
            folds[is_used] = used[start : start + np.count_nonzero(is_used)]
            return folds

        return made(len(inputs.values), with_washouts, inputs.is_lazy)

    def are_serial(self, goals: Goals) -> bool:
        """Whether neighbouring rows, or sequences, would give each other away in shuffled folds."""
        inputs, is_pooled, has_strata = goals.inputs, bool(self.task.pool), goals.blank > 1
        if self.task.window:  # Their folds are whole recordings or stretches anyway.
            return False
        if len(inputs) > 1 and not is_pooled:
            return order.is_serial(
                inputs, goals.strata[inputs.bounds[1:] - 1] if has_strata else None, per_sequence=True
            )
        targets = goals.strata if has_strata else goals.targets
        return not self._is_table or order.is_serial(inputs, targets, per_sequence=is_pooled)

    def are_sorted(self, goals: Goals) -> bool:
        """Whether the order is that of the targets. A series may drift, so it counts only with one run a class."""
        inputs, is_pooled = goals.inputs, bool(self.task.pool)
        if self.task.window:
            return goals.blank > 1 and order.is_sorted(np.where(goals.strata == goals.blank, np.nan, goals.strata))
        if goals.blank == 1:
            return self._is_table and order.is_sorted(goals.targets) and not order.is_serial(inputs)
        labels = mapped(lambda strata: np.where(strata == goals.blank, np.nan, strata), goals.strata)
        if not order.is_sorted(labels):
            return False
        is_table = self._is_table and not order.is_serial(inputs, goals.strata, per_sequence=is_pooled)
        return is_table or order.is_sorted(labels, runs=1)

    # Parts in which a whole model runs. They are unbroken in time, which the folds above need not be.

    def blocks(self, goals: Goals) -> list[Array]:
        """The rows after the washouts in as many blocks as there are folds: whole groups, or else stretches."""
        if goals.groups is None:
            parts = np.array_split(goals.inputs.inner_rows(self.washout), FOLDS)
        else:
            folds = self.folds(goals, Folds(None), self.washout, is_serial=True)
            parts = [np.flatnonzero(folds == fold) for fold in range(FOLDS)]
        return [rows for rows in parts if len(rows)]

    def without(self, goals: Goals, block: Array) -> Goals:
        """What follows a stretch of the block is a new sequence, whose washout runs over that stretch's last inputs."""
        kept = np.setdiff1d(goals.inputs.inner_rows(self.washout), block)
        firsts = np.flatnonzero((np.diff(kept, prepend=-2) > 1) | np.isin(kept, goals.inputs.bounds))
        lengths = np.diff(firsts, append=len(kept)) + self.washout
        rows = spans(kept[firsts] - self.washout, lengths, is_lazy=False)
        inputs = goals.inputs.rearranged(goals.inputs.values[rows], bounds_of(lengths))
        weights = None if goals.weights is None else goals.weights[rows]
        return Goals(inputs, goals.targets[rows], goals.strata[rows], goals.blank, weights=weights)

    def fifths(self, inputs: Sequences, strata: Array, is_scored: Array, is_pooled: bool) -> list[Array]:
        """Parts that could each be held out, from the last to the first: whether each row is in it.

        A part is a fifth of each stratum's sequences where there are enough, and otherwise of each sequence's rows.
        """
        sequence, last = np.repeat(np.arange(len(inputs)), inputs.lengths), strata[inputs.bounds[1:] - 1]
        fewest = np.unique(last, return_counts=True)[1].min()
        if is_pooled or (fewest >= FOLDS - 1 and inputs.lengths.max() * (FOLDS - 1) <= len(sequence)):
            parts = from_the_end(np.where(np.bincount(sequence, is_scored) > 0, last, UNKNOWN))[sequence]
        else:
            parts = from_the_end(np.where(is_scored, strata * len(inputs) + sequence, UNKNOWN))
        return [parts == part for part in np.unique(parts[parts != LEFT_OUT])]
