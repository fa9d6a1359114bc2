"""Keeps the threads or the workers busy with the trials of one or more searches.

Trials are proposed four at a time, while the four before them still run, and their results are read in the order in
which they were proposed. So what a search finds does not depend on which worker is the faster.
"""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from rcsim import checks, cluster, simulate
from rcsim.files import PathLike
from rcsim.network import Network
from rcsim.progress import quietly
from rcsim.studies.tuning import closed_loop
from rcsim.studies.tuning.journal import Journal, keys_of
from rcsim.studies.tuning.progression import Search
from rcsim.studies.tuning.trials import Judge, Verdict
from rcsim.training.fitting import Training
from rcsim.training.plan import Plan

_BATCH = 4
# However many workers there are, a search learns from its results this many times.
_FEWEST_ROUNDS = 4
# About what a trial holds: a block of states, and this many copies of a Gram matrix.
_BLOCK_BYTES, _GRAM_COPIES = 200 * 2**20, 14


@dataclass(frozen=True)
class Means:
    """Where the trials run, until when on `time.monotonic`, and where they are noted."""

    client: Any = None
    deadline: float = math.inf
    journal: Journal | None = None

    @classmethod
    def checked(cls, client: Any, time_limit: float | None, journal: PathLike | None, force: bool) -> Means:
        seconds = math.inf
        if time_limit is not None:
            seconds = checks.number("time_limit", time_limit, 0, above=True, also="None")
        noted = None if journal is None else Journal(journal, force)
        return cls(cluster.require_client(client), time.monotonic() + seconds, noted)

    @property
    def seed(self) -> int | None:
        return self.journal.seed if self.journal else None

    def resuming(self, plan: Plan) -> Plan:
        """In a journal of the first revision, a search without a layer was one of an ESN."""
        return plan.changed(layer=plan.layer) if self.journal and self.journal.has_first_revision else plan


@dataclass(frozen=True)
class _Shape:
    """Trials in a batch and in a piece of work; batches of each search that are out; pieces that run at once."""

    batch: int
    piece: int
    depth: int
    at_once: int


def run_searches(searches: Sequence[Search], judge: Judge, means: Means, advance: Callable[[int], None]) -> None:
    """To their last trial or to the deadline, which leaves each with at least one."""
    with quietly():  # A mistake in the data is no bad trial, and shows here.
        sample = judge.drawn(searches[0].plan, {})
        goals = sample.model.goals(judge.examples).held()
    if judge.forecast_steps:
        closed_loop.require_loop(sample.model, goals, judge.forecast_steps)
    if means.journal:
        keys = [keys_of(search.plan, search.space, judge.objective, goals) for search in searches]
        means.journal.warn_unless_it_knows(keys)
        for search, own in zip(searches, keys, strict=True):
            search.keep_in(means.journal, own)
    shape = _shape(searches, sample, len(goals.inputs.values), means.client)
    shared = judge, [search.plan for search in searches]
    with quietly(), cluster.workers(means.client, shared, shape.at_once) as spread:
        out: deque[tuple[int, Iterator[list[Verdict]]]] = deque()

        def send(index: int) -> None:
            known, new = searches[index].propose(shape.batch)
            pieces = [(index, new[at : at + shape.piece]) for at in range(0, len(new), shape.piece)]
            if known or new:
                out.append((index, chain([known], spread(_judge_piece, pieces))))

        def run() -> None:
            for index in [*range(len(searches))] * shape.depth:
                send(index)
            while out:
                index, results = out.popleft()
                for verdicts in results:
                    searches[index].record(verdicts)
                    advance(len(verdicts))
                    if time.monotonic() > means.deadline and all(search.may_stop for search in searches):
                        return
                send(index)

        run()
        for index, search in enumerate(searches):
            while doubtful := search.doubtful(_BATCH):
                pieces = [(index, [settings]) for settings in doubtful.values()]
                for number, (verdict,) in zip(doubtful, spread(_judge_piece, pieces), strict=True):
                    search.revise(number, verdict)


def _judge_piece(shared: tuple[Judge, list[Plan]], piece: tuple[int, list[dict[str, Any]]]) -> list[Verdict]:
    (judge, plans), (index, candidates) = shared, piece
    return judge.verdicts(plans[index], candidates)


def _shape(searches: Sequence[Search], sample: Training, rows: int, client: Any) -> _Shape:
    network, slots = sample.network, cluster.slots(client)
    if network.externals:
        if client is not None:
            raise ValueError("A device is connected to this process, so a Hardware model cannot be tuned on a cluster.")
        return _Shape(1, 1, 1, 1)
    if client is None:
        width = network.readout.inputs
        each = _BLOCK_BYTES + _GRAM_COPIES * 8 * width * min(width, rows)
        slots = max(1, min(slots, checks.available_memory() // each))
    trials = sum(search.trials for search in searches)
    depth = max(2, min(math.ceil(slots / len(searches) / _BATCH), searches[0].trials // (_BATCH * _FEWEST_ROUNDS)))
    out = min(trials, len(searches) * depth * _BATCH)
    has_lanes = isinstance(network, Network) and not sample.fixed and simulate.suits_lanes(network, rows)
    piece = max(size for size in (1, 2, _BATCH) if size == 1 or (has_lanes and size * slots <= out))
    return _Shape(_BATCH, piece, depth, min(slots, out))
