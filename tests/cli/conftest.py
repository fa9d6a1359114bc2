import json
import shlex

import pandas as pd
import pytest
from typer.testing import CliRunner

from rcsim.cli import app


class Shell:
    def __call__(self, line, status=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, line):
        return json.loads(self(f"{line} --json").stdout)


@pytest.fixture
def rcsim_(tmp_path, monkeypatch, narma, tones):
    """Runs a command line, in a folder with a series and a file of sequences."""
    monkeypatch.chdir(tmp_path)
    times = pd.date_range("2020-01-01", periods=1000, freq="h")
    pd.DataFrame({"date": times, "u": narma[0][:1000], "y": narma[1][:1000]}).to_csv("series.csv", index=False)
    takes = (
        pd.DataFrame({"take": n, "v": u[:, 0], "pitch": label}) for n, (u, label) in enumerate(zip(*tones, strict=True))
    )
    pd.concat(takes).to_csv("tones.csv", index=False)
    return Shell()
