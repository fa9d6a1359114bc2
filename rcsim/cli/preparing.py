"""From the arguments that `train` and `study` share to an estimator and its split data."""

from __future__ import annotations

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from rcsim import limits
from rcsim.cli import terminal
from rcsim.cli.columns import categories_in, input_names
from rcsim.cli.options import Reading
from rcsim.cli.reading import check_time, read, require_output
from rcsim.cli.working import working
from rcsim.data.categories import look_alike
from rcsim.data.labels import label_counts
from rcsim.data.recordings import Recordings, Source, collect, loaded, with_target_arrays
from rcsim.data.stored import Address
from rcsim.estimators import Classifier, Regressor, unlabelled
from rcsim.network.signature import channels_of
from rcsim.readouts import Ridge
from rcsim.studies import specs
from rcsim.studies.holdout import Holdout, why_order_matters
from rcsim.studies.scoring import Model
from rcsim.studies.splits import Split, are_sorted
from rcsim.studies.tasks import Task


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options, by their names in the commands."""

    data: list[Path]
    target: list[str] | None
    inputs: list[str] | None
    horizon: str
    sequence: str | None
    classify: bool
    pool: str | None
    window: int | None
    hop: int | None
    model: str
    units: int | None
    settings: list[str] | None
    test: float
    split: str | None
    seed: int
    reading: Reading

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> Request:
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def task(self, bits: int | None, *outputs: Path, loaded_for: str | None = "This command") -> Task:
        """None of the `outputs` may be a file that is read. Arrays stay on disk unless `loaded_for` something."""
        horizons = _horizons(self.horizon)
        estimator = _estimator(self.classify, self.pool, horizons, self.seed)
        specs.build(estimator, self.model, self.units, bits, self.settings or [])
        if not self.target and not self.classify:
            raise ValueError("Name the column to predict with --target.")
        if self.hop and not self.window:
            raise ValueError("--hop is the distance between windows, so it needs --window.")
        cut = (self.window, self.hop or self.window) if self.window else None
        for output in outputs:
            require_output(
                output, Path(self.model), *self.data, *(Path(name) for name in self.target or () if Address.of(name))
            )

        with working("Reading"):
            sources, asked = with_target_arrays(
                read(self.reading, self.data, *outputs, loaded_for=None), self.target or ()
            )
            if loaded_for or unlabelled.are_allowed(estimator.readout):
                sources = loaded(sources, loaded_for or "ManifoldRidge")
        table = sources[0].table
        targets = [table.find(name) for name in asked]
        sequence = None if self.sequence is None else table.find(self.sequence)
        names = input_names(sources, self.inputs, targets, sequence, max(horizons))
        recordings = collect(
            sources,
            names,
            targets,
            are_labels=self.classify,
            sequence=sequence,
            fill=self.reading.fill,
            categories=categories_in(sources, names),
            unlabelled=unlabelled.marker(estimator.readout, self.classify),
        )
        if self.classify and targets and recordings.targets is not None:
            classes = [str(label) for label in label_counts(recordings.targets)]
            if doubt := look_alike(classes, targets[0]):
                terminal.warn(doubt)

        order_matters = why_order_matters(estimator, cut)
        is_series = bool(order_matters or table.time_column)
        if self.pool and not cut:
            recordings.sequence_labels(may_be_mixed=False)
        holdout = Holdout(self.test, self.split, self.seed, is_series, order_matters, cut, sequence)
        parts = holdout.split(recordings)
        if order_matters:
            check_time(sources, recordings)
        _warn_if_unfair(sources, recordings, parts, is_interpolated=self.reading.fill == "linear" and any(horizons))
        is_in_order = cut or (table.time_column and parts.unit == "rows" and parts.kind != "random")
        is_set = any("shuffle" in setting for setting in self.settings or ())
        if is_in_order and isinstance(estimator.readout, Ridge) and not is_set:
            estimator.set_params(readout__shuffle=False)
        return Task(estimator, parts, holdout)


def _horizons(text: str) -> list[int]:
    horizons: list[int] = []
    for part in text.split(","):
        ends = [end.strip() for end in part.split(":")]
        if len(ends) > 2 or not all(end.isdecimal() for end in ends) or int(ends[0]) > int(ends[-1]):
            raise ValueError(f"--horizon takes steps ahead such as 24, 1:24 or 1,6,24, but got {text!r}.")
        if len(horizons) + int(ends[-1]) - int(ends[0]) >= limits.HORIZONS:
            raise ValueError(f"--horizon {text} asks for more than {limits.HORIZONS:,} horizons.")
        horizons += range(int(ends[0]), int(ends[-1]) + 1)
    return horizons


def _estimator(classify: bool, pool: str | None, horizons: list[int], seed: int) -> Model:
    if classify and any(horizons):
        raise ValueError("--horizon is for regression, so it cannot go with --classify.")
    if classify:
        return Classifier(pool=pool, random_state=seed)
    if pool:
        raise ValueError("--pool gives one class for each sequence, so it needs --classify.")
    return Regressor(horizon=horizons if len(horizons) > 1 else horizons[0], random_state=seed)


def _warn_if_unfair(sources: list[Source], data: Recordings, parts: Split, is_interpolated: bool) -> None:
    if parts.test is None:
        return
    if len({source.table.path.resolve() for source in sources}) < len(sources):
        terminal.warn("A file is given more than once, so it may be both trained and tested on.")
    if data.inputs.categories:
        coded = channels_of(list(data.inputs.categories), data.inputs.categories)
        seen = zip(data.inputs.names or (), parts.train.inputs.values.max(axis=0), strict=True)
        if unseen := [name for name, is_seen in seen if name in coded and not is_seen]:
            terminal.warn(f"The model learns nothing about {terminal.listing(unseen)}, which only the test part has.")
    if is_interpolated:
        terminal.warn(
            "--fill linear fills gaps from later samples, which flatters a forecast. --fill previous does not."
        )
    if parts.kind == "last" and data.targets is not None and data.targets.ndim == 1:
        if parts.unit == "sequences" and are_sorted(data.sequence_labels(may_be_mixed=True)):
            terminal.warn("The labels are sorted, so the last sequences are no fair test. Use --split random.")
        elif len(data) == 1 and are_sorted(data.targets):
            terminal.warn("The labels are sorted, so the last rows are no fair test. For a table, use --model rvfl.")
