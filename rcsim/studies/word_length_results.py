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
from rcsim.files import Kind, PathLike, install, require_replaceable
from rcsim.fixed import Fixed, bytes_by_part
from rcsim.reports import PAGE
from rcsim.studies import diagnosis, smallest
from rcsim.studies.fits import quietly
from rcsim.studies.scoring import Model
from rcsim.studies.tasks import Task
from rcsim.tables.writing import write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADER = b"bits,method,error,spread,error_low,error_high,overflows,bytes,arithmetic"


@dataclass(frozen=True)
class Run:
    """One fitted model and its figures on the test part. A float model has no `fixed`."""

    method: str
    fixed: Fixed | None
    seed: int
    model: Model
    error: float
    overflows: int


class WordLengthStudy:
    """`table` has a row for each word length and method, and `runs` one for each seed too."""

    def __init__(self, task: Task, runs: Sequence[Run], trials: int) -> None:
        self._task, self._runs, self._trials = task, runs, trials
        self.metric = task.metric_name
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

    def __repr__(self) -> str:
        seeds = self.runs["seed"].nunique()
        medians = f", medians over {seeds} seeds" * (seeds > 1)
        return f"Test {self.metric}{medians}\n{self.table.to_string(index=False)}"

    def smallest(self, max_error: float | None = None) -> Model:
        """The model of fewest bytes that keeps within `max_error`, fitted on the training part.

        Each signal's word is shortened in turn, on validation data. The default is 1.5 times the float model's
        error there. A warning says if the test part then disagrees.
        """
        return smallest.smallest(self._task, self._best("float")[0], self._best_fixed(), max_error)

    def test_error(self, model: Model) -> float:
        """Of any model that was fitted on the study's training part."""
        with quietly():
            return self._task.error(model)

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        """Which signal costs the accuracy: the validation error with only that signal at each word length."""
        return diagnosis.sensitivity(self._task.validation, self._best_fixed())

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
            details = [diagnosis.details(self._task, model) for model in self._best_fixed()]
        page = word_lengths.page(self.table, self.metric, self._facts(), self.sensitivity, details)
        return page.encode(errors="replace")

    def _best(self, method: str) -> list[Model]:
        """For each arithmetic, the seed that did best on the folds."""
        models: dict[Fixed | None, list[Model]] = {}
        for run in self._runs:
            if run.method == method:
                models.setdefault(run.fixed, []).append(run.model)
        return [min(found, key=lambda model: model._held_out_error()) for found in models.values()]

    def _best_fixed(self) -> list[Model]:
        return self._best("retuned" if self._trials else "refit")

    def _facts(self) -> dict[str, str]:
        model = self._runs[0].model
        return {
            "Model": one_line(self._task.model.layer),
            "Inputs": ", ".join(model.signature_.input_names(model.network_.inputs)),
            "Outputs": ", ".join(model.signature_.output_names()),
            "Split": str(self._task.parts),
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
