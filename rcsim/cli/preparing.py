"""From the arguments that `train` and `study` share to an estimator and its split data, and on to their files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from rcsim import checks, limits
from rcsim.cli import specs, terminal
from rcsim.cli.columns import categories_in, input_names
from rcsim.cli.options import Reading
from rcsim.cli.reading import gather, read, require_free
from rcsim.cli.working import working
from rcsim.data.stored import Address
from rcsim.estimators import Classifier, Estimator, Regressor
from rcsim.files import Kind, replacing_all
from rcsim.splits.units import across_files
from rcsim.studies.evaluation.contest import Contest
from rcsim.tables.sources import loaded, with_target_arrays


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

    def require_free(self, outputs: Mapping[str, tuple[Path | None, Kind]], force: bool) -> None:
        """Each option's file may be written. `force` does not let two of them be one."""
        owners: dict[Path, str] = {}
        arrays = (Path(name) for name in self.target or () if Address.of(name))
        given = [Path(self.model), *self.data, *arrays]
        for option, (path, kind) in outputs.items():
            if path is not None:
                if (other := owners.setdefault(path.resolve(), option)) != option:
                    raise ValueError(f"{other} and {option} each need a file of their own, but both name {path}.")
                require_free(path, kind, force, *given)

    def contest(self, bits: int | None, loaded_for: str | None = "This command") -> Contest:
        """Arrays stay on disk unless `loaded_for` something."""
        horizons = _horizons(self.horizon)
        estimator = _estimator(self.classify, self.pool, horizons, self.seed)
        specs.build(estimator, self.model, self.units, bits, self.settings or [])
        plan = estimator.plan()
        if not self.target and not self.classify:
            raise ValueError("Name the column to predict with --target.")
        if self.hop and not self.window:
            raise ValueError("--hop is the distance between windows, so it needs --window.")
        cut = (self.window, self.hop or self.window) if self.window else None

        with working("Reading"):
            sources, asked = with_target_arrays(read(self.reading, self.data, loaded_for=None), self.target or ())
            if loaded_for or plan.readout.uses_unlabelled:
                sources = loaded(sources, loaded_for or "ManifoldRidge")
        table = sources[0].table
        targets = [table.find(name) for name in asked]
        sequence = None if self.sequence is None else table.find(self.sequence)
        splitter = plan.splitter(kind=self.split, has_time=bool(table.time_column), window=cut)
        names = input_names(sources, self.inputs, targets, sequence, max(horizons), splitter.is_series)
        recordings = gather(
            sources,
            names,
            targets,
            horizon=max(horizons),
            order_matters=bool(splitter.why_order_matters),
            are_labels=self.classify,
            sequence=sequence,
            fill=self.reading.fill,
            categories=categories_in(sources, names),
        )
        if self.pool and not cut:
            recordings.sequence_labels()
        if cut and 0 < len(short := recordings.keys[recordings.inputs.lengths < cut[0]]) < len(recordings):
            terminal.note(f"Left out for being shorter than a window: {terminal.listing(short.tolist())}.")
        if sequence is not None and len(sources) > 1:
            recordings = across_files(recordings, [str(source.table.path) for source in sources])
        parts = splitter.split(recordings, self.test)
        if splitter.needs_stretches(parts) and checks.is_auto(estimator.get_params().get("readout__shuffle")):
            estimator.set_params(readout__shuffle=False)
        return Contest(estimator, parts, splitter)


def write_together(contents: Mapping[Path, bytes], model: Estimator | None, model_file: Path | None) -> None:
    """No file takes its place until all are on the disk."""
    with replacing_all([*contents, *filter(None, [model_file])]) as temporaries:
        for temporary, content in zip(temporaries, contents.values(), strict=False):
            temporary.write_bytes(content)
        if model is not None:
            model.save(temporaries[-1])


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


def _estimator(classify: bool, pool: str | None, horizons: list[int], seed: int) -> Estimator:
    if classify and any(horizons):
        raise ValueError("--horizon is for regression, so it cannot go with --classify.")
    if classify:
        return Classifier(pool=pool, random_state=seed)
    if pool:
        raise ValueError("--pool gives one class for each sequence, so it needs --classify.")
    return Regressor(horizon=horizons if len(horizons) > 1 else horizons[0], random_state=seed)
