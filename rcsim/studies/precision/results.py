"""What a word-length study found: its table, its report and its smallest model."""

from __future__ import annotations

import codecs
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rcsim.component import one_line
from rcsim.data import labels
from rcsim.data.examples import Examples
from rcsim.estimators import Estimator
from rcsim.files import Kind, PathLike, install, require_replaceable
from rcsim.fixed import Fixed, bytes_by_part
from rcsim.reports import PAGE
from rcsim.splits.holding import Split
from rcsim.studies.evaluation.contest import Contest
from rcsim.studies.evaluation.fits import quietly
from rcsim.studies.precision import diagnosis, smallest
from rcsim.tables.writing import write_csv
from rcsim.trained.record import record_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADER = b"bits,method,error,spread,error_low,error_high,overflows,bytes,arithmetic"


@dataclass(frozen=True)
class Run:
    """One fitted model and its figures on the test part. A float model has no `fixed`."""

    method: str
    fixed: Fixed | None
    seed: int
    model: Estimator
    error: float
    overflows: int


class WordLengthStudy:
    """`table` has a row for each word length and method, and `runs` one for each seed too."""

    def __init__(self, contest: Contest, runs: Sequence[Run], trials: int) -> None:
        self._contest, self._runs, self._trials = contest, runs, trials
        self.metric = contest.metric_name
        self.runs = pd.DataFrame(map(_row, runs))
        groups = self.runs.groupby(["bits", "method", "arithmetic"], sort=False)
        self.table = groups.agg(
            error=("error", "median"),
            error_low=("error", "min"),
            error_high=("error", "max"),
            overflows=("overflows", "median"),
            bytes=("bytes", "median"),
        ).reset_index()
        self.table.insert(4, "spread", self.table["error_high"] - self.table["error_low"])
        self.table["arithmetic"] = self.table.pop("arithmetic")
        self.table[["overflows", "bytes"]] = np.ceil(self.table[["overflows", "bytes"]]).astype(int)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if old := state.pop("_task", None):  # A pickle of version 1.
            train, test = (_examples_of_version_1(part, old.parts) for part in (old.parts.train, old.parts.test))
            parts = Split(train, test, old.parts.kind, old.parts.unit, train if old.parts.continues else None)
            splitter = old.model.plan().splitter(kind=old.holdout.kind, has_time=old.holdout.is_series)
            state["_contest"] = Contest(old.model, parts, splitter, old.metric)
        vars(self).update(state)

    def __repr__(self) -> str:
        seeds = self.runs["seed"].nunique()
        medians = f", medians over {seeds} seeds" * (seeds > 1)
        return f"Test {self.metric}{medians}\n{self.table.to_string(index=False)}"

    def smallest(self, max_error: float | None = None) -> Estimator:
        """The model of fewest bytes that keeps within `max_error`, fitted on the training part.

        Each signal's word is shortened in turn, on validation data. The default is 1.5 times the float model's
        error there. A warning says if the test part then disagrees.
        """
        return smallest.smallest(self._contest, self._best("float")[0], self._best_fixed(), max_error)

    def test_error(self, model: Estimator) -> float:
        """Of any model that was fitted on the study's training part."""
        with quietly():
            return self._contest.error(record_of(model))

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        """Which signal costs the accuracy: the validation error with only that signal at each word length."""
        return diagnosis.sensitivity(self._contest.validation, self._best_fixed())

    def plot(self) -> Figure:
        """The error against the word length, as a Matplotlib figure."""
        from rcsim.reports import word_lengths

        return word_lengths.errors(self.table, self.metric)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """The table as .csv, or the whole report as one .html file. `force` lets it replace any other file."""
        require_replaceable(path, kind := kind_of(path), force)
        install(path, self._content(kind))

    def _content(self, kind: Kind) -> bytes:
        if kind is TABLE:
            write_csv(text := io.StringIO(), [(name, values.to_numpy()) for name, values in self.table.items()])
            return text.getvalue().encode()
        from rcsim.reports import word_lengths

        with quietly():
            details = [diagnosis.details(self._contest, model) for model in self._best_fixed()]
        page = word_lengths.page(self.table, self.metric, self._facts(), self.sensitivity, details)
        return page.encode(errors="replace")

    def _best(self, method: str) -> list[Estimator]:
        """For each arithmetic, the seed that did best on the folds."""
        models: dict[Fixed | None, list[Estimator]] = {}
        for run in self._runs:
            if run.method == method:
                models.setdefault(run.fixed, []).append(run.model)
        return [min(found, key=lambda model: model.trained_.held_out) for found in models.values()]

    def _best_fixed(self) -> list[Estimator]:
        return self._best("retuned" if self._trials else "refit")

    def _facts(self) -> dict[str, str]:
        model = self._runs[0].model
        return {
            "Model": one_line(self._contest.model.layer),
            "Inputs": ", ".join(model.signature_.input_names(model.network_.inputs)),
            "Outputs": ", ".join(model.signature_.output_names()),
            "Split": str(self._contest.parts),
            "Seeds": ", ".join(map(str, self.runs["seed"].unique())),
            "Search": f"{self._trials} trials for each seed and word length" if self._trials else "none",
        }


def kind_of(path: PathLike) -> Kind:
    if (suffix := Path(path).suffix.lower()) not in (".html", ".htm", ".csv"):
        raise ValueError(f"{path} must end in .html for the report, or in .csv for the table.")
    return TABLE if suffix == ".csv" else PAGE


def _is_table(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(2 * len(_HEADER)).removeprefix(codecs.BOM_UTF8).strip() == _HEADER


TABLE = Kind("the table of a word-length study", _is_table)


def _examples_of_version_1(part: Any, parts: Any) -> Examples:
    """They held their labels as they were."""
    targets, classes = part.targets, None
    if targets.ndim == 1:
        classes = labels.coded(np.concatenate([parts.train.targets, parts.test.targets]))[1]
        targets = labels.places_of(targets, classes)
    return Examples(part.inputs, targets, part.keys, part.rows, classes, part.target_names or None, part.is_flat)


def _row(run: Run) -> dict[str, Any]:
    network = run.model.network_
    word = int(run.fixed.bits) if run.fixed else 8 * np.dtype(network.precision).itemsize
    return {
        "bits": word,
        "method": run.method,
        "seed": run.seed,
        "error": run.error,
        "overflows": run.overflows,
        "bytes": sum(bytes_by_part(network).values()),
        "arithmetic": one_line(run.fixed) if run.fixed else network.precision,
        "layer": one_line(run.model.layer),
        "alpha": run.model.alpha_,
    }
