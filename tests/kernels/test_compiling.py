import os
import shutil
import sys
from pathlib import Path

import pytest

import rcsim

WORK = """
import numpy as np, rcsim
from numba.core import event
from tests import reference

u = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
matrices = reference.random_matrices(37, 2, density=0.1)
layer = rcsim.Parallel([rcsim.ESN(37, **matrices), rcsim.RandomLayer(9), rcsim.DelayLine(19)])
with event.install_recorder("numba:compile") as compiled:
    model = rcsim.Regressor(layer, rcsim.Ridge(1.0), scale=False, direct=False).fit(u, u[:, 0])
    states, predictions, stream = model.transform(u), model.predict(u), model.stream()
    stepped = [stream.step(row) for row in u[:50]]
assert np.abs(states[:, :37] - reference.esn(u, **matrices)).max() < 1e-5
assert np.abs(predictions[:50] - stepped).max() < 1e-9
assert np.abs(reference.ridge(states[200:], u[200:, 0], 1.0)[0] - model.coef_).max() < 1e-8
print(len(compiled.buffer))
"""

ONE_KERNEL = """
import sys
sys.path.insert(0, sys.argv[1])
import numpy as np
from rcsim.kernels import dense
assert dense.__file__.startswith(sys.argv[1])
print(dense.dot(np.ones(64), 0, np.full(64, 2.0), 0, 64), sum(dense.dot.stats.cache_hits.values()))
"""

PATH = os.pathsep.join(sys.path)


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(Path(rcsim.__file__).parent, tmp_path / "rcsim", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_a_second_process_compiles_nothing(python):
    # If other tests have compiled the kernels, the first process here is already a second one.
    assert any(python(WORK, PYTHONPATH=PATH).split() == ["0"] for _ in range(2))


@pytest.mark.slow
def test_the_kernels_are_right_without_wide_vectors_or_fused_multiply_add(python, tmp_path):
    assert int(python(WORK, PYTHONPATH=PATH, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path))) > 0


@pytest.mark.slow
def test_a_change_in_another_file_renews_the_cache(python, copy):
    cache = {"NUMBA_CACHE_DIR": str(copy / "cache")}
    assert [python(ONE_KERNEL, copy, **cache).split() for _ in range(2)] == [["128.0", "0"], ["128.0", "1"]]
    vector = copy / "rcsim/kernels/vector.py"
    vector.write_text(vector.read_text().replace("fadd(low, high)", "fsub(low, high)"))
    assert python(ONE_KERNEL, copy, **cache).split() == ["0.0", "0"]


def test_an_install_that_cannot_be_written_to_works(python, copy):
    # A file in the folder's place stops even root.
    blocker = copy / "rcsim/kernels/__pycache__"
    blocker.touch()
    nowhere = {"HOME": str(blocker), "XDG_CACHE_HOME": str(blocker), "NUMBA_CACHE_DIR": ""}
    assert python(ONE_KERNEL, copy, **nowhere).split() == ["128.0", "0"]


@pytest.mark.slow
def test_a_damaged_cache_is_compiled_again(python, copy):
    cache = {"NUMBA_CACHE_DIR": str(copy / "cache")}
    python(ONE_KERNEL, copy, **cache)
    for suffix, content in (("nbi", b""), ("nbc", b"\x80\x05 torn")):
        (path,) = copy.glob(f"cache/*/dense.dot*.{suffix}")
        path.write_bytes(content)
        assert python(ONE_KERNEL, copy, **cache).split() == ["128.0", "0"]
    assert python(ONE_KERNEL, copy, **cache).split() == ["128.0", "1"]


def test_a_cache_on_a_full_disk_is_done_without(python, copy):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    variables = {"NUMBA_CACHE_DIR": str(copy / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    assert python(full + ONE_KERNEL, copy, **variables).split() == ["128.0", "0"]


@pytest.mark.slow
def test_two_kinds_of_processor_share_no_file_of_a_cache(python, copy):
    def files(**variables):
        assert python(ONE_KERNEL, copy, NUMBA_CACHE_DIR=str(copy / "cache"), **variables).split() == ["128.0", "0"]
        return {path: path.read_bytes() for path in copy.glob("cache/*/*")}

    own, both = files(), files(NUMBA_CPU_NAME="generic")
    assert own.items() < both.items() and len(both) == 2 * len(own)
