"""From examples to a readout: the simulator's blocks go to the readout's sums."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from rcsim import checks, progress, readouts, simulate
from rcsim import fixed as fixed_point
from rcsim.data import order
from rcsim.data.pooling import pooled
from rcsim.data.sequences import Sequences
from rcsim.estimators import overflows, spreading, unlabelled
from rcsim.estimators.bases import Bases
from rcsim.estimators.early_rows import EarlyRows
from rcsim.estimators.feedback import steadied
from rcsim.estimators.starting import LateStart
from rcsim.fixed import Fixed, Span
from rcsim.network import AnyNetwork, Array, Dense, Format, IntegerNetwork, Network, Signature, require_supported
from rcsim.network.rows import ages, blocks, bounds_of, cut, made, mapped, slices, spread, taken, within

PROBE_ROWS = 1000
# Targets or outputs with more values than this are made in blocks.
_MOST_VALUES = 2**22
# The range of class scores until there is a readout to measure them with. Fed back, they keep it.
_USUAL_SCORES = Span(np.array([-0.5]), np.array([1.5]))


@dataclass(frozen=True)
class Examples:
    """Raw inputs, with the raw targets and the stratum of each row, or with `pool` of each sequence.

    A target that is unknown is NaN. The stratum is the class, or 0; that of a row without any target follows the last.
    """

    inputs: Sequences
    targets: Array
    strata: Array

    def held(self) -> Examples:
        """With all the targets in memory, if the inputs are."""
        if self.inputs.is_lazy:
            return self
        rows, outputs = self.targets.shape
        what = f"{rows:,} rows of targets for {outputs:,} outputs"
        checks.require_memory(16 * rows * outputs, what, "Use fewer horizons or classes, or fewer rows.")
        return replace(self, targets=self.targets[:])


def in_blocks(rows: Array, outputs: int) -> Array:
    """The same rows, but read in blocks if so many `outputs` for each are better not held at once."""
    return made(len(rows), rows.__getitem__) if outputs > 16 and len(rows) * outputs > _MOST_VALUES else rows


@dataclass(frozen=True)
class Training:
    """A drawn network and how far its training has come. Each step gives a new one, so a failure loses nothing.

    With `fixed`, the first examples turn the network into integers. `scores` is then the range of a classifier's.
    """

    network: AnyNetwork
    signature: Signature
    direct: bool
    state: Array
    washout_left: int
    folds: readouts.Folds
    noise: simulate.Noise
    fixed: Fixed | None = None
    # For a readout that draws at random, and whether it must give a held-out error.
    seed: int = 0
    is_trial: bool = False
    least_alpha: float = 0.0
    solution: readouts.Solution | None = None
    scores: Span | None = None
    # With hardware, the first rows that the readout read.
    measured: Array | None = None
    # What the readout reads in every row of the examples, where a search has run the network already.
    features: list[Array] | None = None
    # The solution is in these coordinates, and so are the batches.
    bases: Bases = field(default_factory=Bases)
    # A new classifier's classes, of the type that the user gave them.
    labels: Array | None = None
    # The Dask client whose workers sum the rows in `fitted`.
    client: Any = None
    # Counts the overflows, for a caller that reports them itself.
    tally: simulate.Tally | None = None
    # Whether neighbouring rows, or sequences, resemble each other. The first examples tell.
    is_serial: bool | None = None
    # What `partial_fit` may start again from.
    early_rows: EarlyRows | None = None
    late: LateStart | None = None

    def trained(self, readout: Dense) -> AnyNetwork:
        if isinstance(self.network, Network):
            network = self.network.with_readout(self.bases.undone(self.network, readout))
            return self.late.given_to(network) if self.late else network
        assert self.fixed is not None
        return fixed_point.with_readout(self.network, self.fixed, readout, self.scores)

    def fitted(self, readout: readouts.Readout, examples: Examples) -> Training:
        self._require_teacher(examples)
        if self.fixed and isinstance(self.network, Network):
            return self._in_integers(self.network, self.fixed, examples).fitted(readout, examples)
        after, problem = self._posed(readout, examples, washout_left=0)
        readouts.require_target(np.array([problem.rows > 0]))
        solution = readout.solve(problem)
        self._check_readout_format(solution)
        if self.network.has_feedback:
            others = readouts.stiffer(solution, self._precision()) if readout.is_auto else ()
            scale, washout = self.network.output_scaling.scale, self.signature.washout
            solution = steadied(after._run_free, scale, solution, others, examples.inputs, examples.targets, washout)
        return replace(after, solution=solution, scores=self._scores(examples, solution), client=None)

    def continued(self, readout: readouts.Readout, examples: Examples) -> Training:
        """Further rows of the last sequence or, with `pool`, further sequences."""
        self._require_teacher(examples)
        if self.fixed and isinstance(self.network, Network) and len(examples.targets):
            return self._in_integers(self.network, self.fixed, examples).continued(readout, examples)
        left = self.washout_left if self.signature.pool else max(0, self.washout_left - len(examples.targets))
        start = replace(self, state=self.network.start_state()) if self.signature.pool else self
        if self.early_rows and self.solution is None and not self._reach_every_output(examples):
            examples = replace(examples, strata=np.full(len(examples.strata), self._no_target))
        after, problem = start._posed(readout, examples, left)
        solution = readout.update(self.solution, problem)
        self._check_readout_format(solution)
        return replace(after, solution=solution, scores=self._scores(examples, solution))

    @property
    def _no_target(self) -> int:
        """The stratum of rows that have none."""
        return len(self.signature.classes or ()) or 1

    def _reach_every_output(self, examples: Examples) -> bool:
        first = 0 if self.signature.pool else self.washout_left
        is_known = np.zeros(self.network.outputs, bool)
        for (block,) in blocks(cut(examples.targets, min(first, len(examples.targets)), len(examples.targets))):
            is_known |= ~np.isnan(block).all(axis=0)
        return bool(is_known.all())

    def _require_teacher(self, examples: Examples) -> None:
        if self.network.has_feedback and unlabelled.has_gaps(examples.targets):
            raise ValueError(
                "Output feedback needs a target at every step, so no row can be unlabelled or NaN. "
                "Cut the data into sequences at its gaps, or set feedback_scaling=0."
            )

    def _posed(
        self, readout: readouts.Readout, examples: Examples, washout_left: int
    ) -> tuple[Training, readouts.Problem]:
        """The training once it is past these examples, whose state follows the problem's batches."""
        network, classes = self.network, self.signature.classes or ()
        if readout.only_classifies and not classes:
            raise ValueError(f"{readout.name} only tells classes apart, so it needs a Classifier.")
        if network.has_feedback and readout.only_classifies:
            raise ValueError(
                f"Output feedback is trained on outputs of 0 and 1, which the scores of {readout.name} are not. "
                "Set feedback_scaling=0, or use Ridge."
            )
        noise = self.noise.after(len(examples.inputs.values))
        after = replace(
            self, folds=deepcopy(self.folds), noise=noise, state=self.state.copy(), washout_left=washout_left
        )
        if self.late and isinstance(network, Network):
            after = replace(after, late=self.late.after(network, examples.inputs.values, examples.targets))
        if self.is_serial is None and len(examples.targets) and (readout.is_auto or self.is_trial):
            after = replace(after, is_serial=self._are_serial(readout, examples))
        folds = replace(after, washout_left=self.washout_left)._deal(examples, after.folds)
        if not readout.uses_unlabelled:
            unknown, out = self._no_target, np.int8(readouts.LEFT_OUT)
            folds = mapped(lambda own, strata: np.where(strata == unknown, out, own), folds, examples.strata)

        def batches() -> Iterator[readouts.Batch]:
            after.state[:] = self.state
            return self.batches(examples, folds, after.state)

        rows, source = sum(int(np.count_nonzero(own != readouts.LEFT_OUT)) for (own,) in blocks(folds)), batches
        if network.externals:  # The solver may ask twice, and a measurement is costly.
            after, kept = after._measuring(batches())
            source = partial(iter, kept)
        shape = rows, self.bases.width(network), network.outputs
        if readout.forgets and rows and self._are_sorted(examples):
            source = partial(readouts.shuffled, source, rows * (shape[1] + shape[2]), self.seed)
        terms, summer = self.bases.terms(network), spreading.summer(self, readout, examples, folds, after.state)
        precision, seed = self._precision(), self.seed
        return after, readouts.Problem(source, *shape, precision, classes, seed, self.is_trial, terms, summer)

    @property
    def _is_table(self) -> bool:
        """Whether no example's features or targets depend on the one before it."""
        return bool(self.signature.pool) or not (self.network.state_size or any(self.signature.horizons))

    def _are_serial(self, readout: readouts.Readout, examples: Examples) -> bool:
        inputs, is_pooled = examples.inputs, bool(self.signature.pool)
        if not checks.is_auto(readout.shuffle) or inputs.folds is not None:
            return False
        if len(inputs) > 1 and not is_pooled:
            labels = examples.strata[inputs.bounds[1:] - 1] if self.signature.classes else None
            return order.is_serial(inputs, labels, per_sequence=True)
        targets = examples.strata if self.signature.classes else examples.targets
        return not self._is_table or order.is_serial(inputs, targets, per_sequence=is_pooled)

    def _are_sorted(self, examples: Examples) -> bool:
        """Whether the order is that of the targets. A series may drift, so it counts only with one run a class."""
        inputs, is_pooled = examples.inputs, bool(self.signature.pool)
        if not self.signature.classes:
            return self._is_table and order.is_sorted(examples.targets) and not order.is_serial(inputs)
        labels = mapped(lambda strata: np.where(strata == self._no_target, np.nan, strata), examples.strata)
        if not order.is_sorted(labels):
            return False
        is_table = self._is_table and not order.is_serial(inputs, examples.strata, per_sequence=is_pooled)
        return is_table or order.is_sorted(labels, runs=1)

    def _measuring(self, batches: Iterator[readouts.Batch]) -> tuple[Training, list[readouts.Batch]]:
        kept = [readouts.Batch([np.hstack(batch.features)], batch.targets, batch.folds) for batch in batches]
        rows = [batch.features[0][:PROBE_ROWS] for batch in kept]
        earlier = np.empty((0, self.network.readout.inputs)) if self.measured is None else self.measured
        return replace(self, measured=np.vstack([earlier, *rows])[:PROBE_ROWS]), kept

    def _in_integers(self, network: Network, fixed: Fixed, examples: Examples) -> Training:
        require_supported(network, "fixed")
        inputs, targets = examples.inputs, mapped(network.output_scaling.apply, examples.targets)
        ranges = fixed_point.measure(network, inputs.values, inputs.bounds, targets, self.washout_left)
        are_scores = bool(self.signature.classes)
        outputs = _USUAL_SCORES if are_scores else Span.of(unlabelled.extremes(targets))
        integers = fixed_point.integer_network(network, fixed, ranges, outputs, are_scores)
        return replace(self, network=integers, state=integers.start_state())

    def _precision(self) -> readouts.Precision:
        if isinstance(self.network, Network):
            return self.network.precision
        assert self.fixed is not None
        return fixed_point.readout_grid(self.network, self.fixed, self.least_alpha)

    def _check_readout_format(self, solution: readouts.Solution | None) -> None:
        """A fit makes the best of any format, so one that is far off shows only beside a free fraction."""
        if not (solution and self.fixed and isinstance(asked := self.fixed.readout, Format)):
            return
        if solution.unrounded is None:
            grid = replace(self, fixed=self.fixed._changed(readout=asked.word))._precision()
            free = min((each.residual for each in readouts.stiffer(solution, grid, first=1)), default=1.0)
            other = f"with readout={asked.word}, which leaves the fraction free"
        else:
            free, other = solution.unrounded, f"before rounding. readout={asked.word} leaves the fraction free"
        message = (
            f"readout={asked} is too coarse or too narrow for these weights: the training NMSE is "
            f"{solution.residual:.3g}, and {free:.3g} {other}."
        )
        if free < 0.9 and 1 - solution.residual < (1 - free) / 2:
            raise ValueError(message)
        if solution.residual > 2 * max(free, 1e-12):
            progress.warn(RuntimeWarning(message))

    def _scores(self, examples: Examples, solution: readouts.Solution | None) -> Span | None:
        """Scores that are pooled can swing far beyond 0 and 1 from step to step, so they are measured."""
        network, inputs = self.network, examples.inputs
        if not (isinstance(network, IntegerNetwork) and self.signature.classes and solution) or network.has_feedback:
            return None
        state = network.start_state() if self.signature.pool else self.state.copy()
        run = simulate.features(network, inputs.values, inputs.bounds, state, None)
        settled = (values[ages(inputs.bounds, rows) >= self.washout_left] for rows, (values,) in run)
        weights, bias, step = solution.readout.weights, solution.readout.bias, 1 + _MOST_VALUES // network.outputs
        scores = (values[part] @ weights.T + bias for values in settled for part in slices(len(values), step))
        return reduce(lambda span, some: Span.of(some) | span, scores, self.scores)

    def _deal(self, examples: Examples, dealer: readouts.Folds) -> Array:
        inputs, washout = examples.inputs, self.washout_left
        in_order = dealer.contiguous if self.is_serial or not self._is_table else dealer.shuffled
        if self.signature.pool:
            return in_order(examples.strata) if inputs.folds is None else inputs.folds
        strata, counts = taken(examples.strata, inputs.inner_rows(washout)), np.maximum(inputs.lengths - washout, 0)
        if inputs.folds is not None:
            dealt = made(len(strata), partial(spread, inputs.folds, bounds_of(counts)), inputs.is_lazy)
        else:
            dealt = dealer.sequences(strata, counts, bool(self.is_serial)) if len(inputs) > 1 else in_order(strata)
        starts = bounds_of(counts)

        def with_washouts(rows: slice) -> Array:
            first, _ = within(inputs.bounds, rows)
            start = starts[first] + max(0, rows.start - inputs.bounds[first] - washout)
            is_used = ages(inputs.bounds, rows) >= washout
            folds = np.full(len(is_used), readouts.LEFT_OUT, np.int8)
            folds[is_used] = dealt[start : start + np.count_nonzero(is_used)]
            return folds

        return made(len(inputs.values), with_washouts, inputs.is_lazy)

    def batches(self, examples: Examples, folds: Array, state: Array) -> Iterator[readouts.Batch]:
        """`state` follows the run."""
        inputs, pool = examples.inputs, self.signature.pool
        scaling, targets = self.network.output_scaling, examples.targets
        targets = targets if scaling.is_identity else mapped(scaling.apply, targets)
        features = self._features(inputs, state, targets)
        if pool:
            features = ((rows, [values]) for rows, values in pooled(inputs, pool, self.signature.washout, features))
        for rows, signals in features:
            for part in slices(rows.stop - rows.start, max(1, _MOST_VALUES // len(scaling))):
                own = slice(rows.start + part.start, rows.start + part.stop)
                yield readouts.Batch([signal[part] for signal in signals], targets[own], folds[own])

    def _features(self, inputs: Sequences, state: Array, teacher: Array) -> Iterator[tuple[slice, list[Array]]]:
        if self.features is not None:
            yield slice(0, len(inputs.values)), self.bases.applied(self.network, self.features)
            return
        with nullcontext(self.tally) if self.tally else overflows.reported(self.network, 0) as tally:
            run = simulate.features(self.network, inputs.values, inputs.bounds, state, teacher, tally, self.noise)
            yield from ((rows, self.bases.applied(self.network, signals)) for rows, signals in run)

    def _run_free(self, readout: Dense, inputs: Array) -> Array:
        """From zero, which is a jolt. A loop that only just holds from its settled start runs away on new data."""
        return simulate.stepper_for(replace(self.trained(readout), start=None)).run(inputs)
