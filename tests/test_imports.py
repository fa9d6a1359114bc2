"""The package's names are there before they are imported, and using one brings no library that it does not need."""

import subprocess
import sys
from importlib.metadata import version

import pytest

import rcsim
from rcsim import cluster

HEAVY = ["matplotlib", "openpyxl", "scipy.optimize", "scipy.signal", "scipy.spatial", "scipy.stats", "sklearn"]
SOLVING = """
import numpy as np
import rcsim.analysis.overview, rcsim.layers, rcsim.reports.records, rcsim.store.model_file, rcsim.tables.sources
from rcsim.readouts import Batch, Problem, require_readout

X = np.random.default_rng(0).normal(size=(50, 3))
batch = Batch([X], X[:, :1], np.arange(50) % 5)
require_readout(rcsim.Ridge()).solve(Problem(lambda: [batch], 50, 3, 1, "float64"))
"""


@pytest.mark.parametrize(
    ("code", "absent"),
    [("import rcsim; dir(rcsim), rcsim.__version__", ["numpy"]), (SOLVING, HEAVY)],
    ids=["names", "solving"],
)
def test_only_what_is_needed_is_imported(code, absent):
    listing = f"{code}\nimport sys\nprint(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True, check=True).stdout.split()
    assert "rcsim" in loaded
    assert not {*absent} & {*loaded}


def test_every_listed_name_is_there():
    assert {"ESN", "analysis", "read_table", "__version__"} <= {*dir(rcsim)}
    assert all(hasattr(rcsim, name) for name in dir(rcsim))
    assert rcsim.__version__ == version("rcsim")
    assert not hasattr(rcsim, "Reservoir")


def test_without_dask_one_line_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ValueError, match=r"extra cluster\)\. Run: pip install distributed$"):
        cluster.require_client(object())
