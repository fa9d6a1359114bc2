"""Reading data files, against pandas' reading of the same files. The imports are done before the clock starts."""

import io
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from timing import medians

import rcsim
from rcsim.cli import app
from rcsim.tables.collecting import collect
from rcsim.tables.sources import read_sources

FILES, CLASSES, CHANNELS, LONG_ROWS = 3000, 3, ["a", "b", "c", "d"], 300_000


def write_recordings(folder):
    """Of 50 to 200 rows each, with a column of time, in a folder for each class."""
    random = np.random.default_rng(0)
    for number in range(FILES):
        rows, label = random.integers(50, 201), number % CLASSES
        frame = pd.DataFrame(random.normal(label, 1, (rows, len(CHANNELS))).round(5), columns=CHANNELS)
        frame.insert(0, "time", np.arange(rows) / 100)
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        frame.to_csv(folder / str(label) / f"{number}.csv", index=False)


def train(data, model):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as said:
        status = app(["train", str(data), "--classify", "--pool", "mean", "-o", str(model)], standalone_mode=False)
    if status:
        raise SystemExit(said.getvalue())


def against_pandas():
    with tempfile.TemporaryDirectory() as folder:
        data, long = Path(folder, "recordings"), Path(folder, "long.csv")
        write_recordings(data)
        files = sorted(data.rglob("*.csv"))
        values = np.random.default_rng(0).normal(size=(LONG_ROWS, len(CHANNELS))).round(6)
        pd.DataFrame(values, columns=CHANNELS).to_csv(long, index=False)
        cases = {
            "pandas": lambda: [pd.read_csv(file) for file in files],
            "train": lambda: train(data, Path(folder, "model.h5")),
            "reading": lambda: collect(read_sources([data]), CHANNELS, [], are_labels=True, order_matters=True),
            "long, pandas": lambda: pd.read_csv(long),
            "long": lambda: rcsim.read_table(long),
        }
        cases["train"]()
        took = medians(cases)
    for title, ours, theirs, aim in (
        (f"`rcsim train` on {FILES:,} small files, over pandas' reading of them", "train", "pandas", "3x"),
        ("Of that, reading and checking the files", "reading", "pandas", ""),
        (f"`read_table` on {LONG_ROWS:,} rows of {len(CHANNELS)} numbers, over pandas", "long", "long, pandas", ""),
    ):
        yield [title, f"{took[ours] / took[theirs]:.1f}x", f"{took[ours]:.2f} s against {took[theirs]:.2f}", aim]
