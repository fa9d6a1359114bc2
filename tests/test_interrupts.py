"""Ctrl-C is heard between the pieces of long work, and leaves nothing behind."""

import itertools
import subprocess
import threading
from concurrent.futures import CancelledError
from pathlib import Path

import psutil
import pytest
from numpy.testing import assert_array_equal

import rcsim
from rcsim import ESN, DelayLine, Liquid, Regressor, files, progress, simulate, toolchains


@pytest.mark.parametrize(
    "model",
    [
        Regressor(ESN(20, plasticity=1)),
        Regressor(ESN(20, feedback_scaling=0.01), rcsim.RLS(1.0)),
        Regressor(DelayLine(9, spacing=0.5, shift=3)),
        Regressor(rcsim.Stack([Liquid((2, 2, 3), stdp_rate=0.01), rcsim.RandomLayer(9), rcsim.RadialBasis(5)])),
        Regressor(ESN(20), rcsim.ManifoldRidge()),
        Regressor(ESN(20), precision=rcsim.Fixed(12)),
    ],
    ids=lambda model: type(model.layer).__name__,
)
def test_short_pieces_give_the_same_model(model, narma, monkeypatch):
    u, y = (each[:1500] for each in narma)
    whole = model.set_params(random_state=0).fit(u, y).predict(u)
    monkeypatch.setattr(progress, "piece_length", lambda effort, multiple=1: 7 if multiple == 1 else multiple)
    assert_array_equal(model.fit(u, y).predict(u), whole)


def test_an_interrupted_fit_leaves_the_model_as_it_was(narma):
    def interrupt(done, total):
        raise KeyboardInterrupt

    u, y = narma
    model = Regressor(ESN(5)).fit(u, y)
    before = model.predict(u)
    with progress.listening(interrupt), pytest.raises(KeyboardInterrupt):
        model.fit(u, -y)
    assert_array_equal(model.predict(u), before)


def test_the_other_threads_end_at_their_next_piece():
    has_started, ends = threading.Event(), []

    def work(index):
        if not index:
            has_started.wait()
            raise KeyboardInterrupt
        has_started.set()
        try:
            list(progress.pieces(10**7, 10**9))
        except CancelledError:
            ends.append(index)

    with simulate.options(threads=2), pytest.raises(KeyboardInterrupt):
        simulate.run_threads(work, range(2))
    assert ends == [1]


def test_a_compilers_own_children_end_with_it(monkeypatch):
    children = []

    def interrupted(process):
        children.append(psutil.Process(int(process.stdout.readline())))
        raise KeyboardInterrupt

    monkeypatch.setattr(subprocess.Popen, "communicate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        toolchains.run("A shell", ["sh", "-c", "sleep 60 & echo $!; wait"])
    for child in psutil.wait_procs(children, 0.5)[1]:
        assert child.status() == psutil.STATUS_ZOMBIE


def interrupting(method, call):
    calls = itertools.count(1)

    def wrapped(*arguments):
        if next(calls) == call:
            raise KeyboardInterrupt
        return method(*arguments)

    return wrapped


def test_an_interrupted_export_leaves_no_new_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "write_bytes", interrupting(Path.write_bytes, 2))
    with pytest.raises(KeyboardInterrupt):
        files.install(tmp_path / "model", {"a": b"new", "b": b"new"})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("method", "left"), [("write_bytes", b"old"), ("replace", b"new")])
def test_an_interrupted_export_leaves_no_mixture(method, left, tmp_path, monkeypatch):
    files.install(tmp_path, {"a": b"old", "b": b"old"})
    monkeypatch.setattr(Path, method, interrupting(getattr(Path, method), 2))
    with pytest.raises(KeyboardInterrupt):
        files.install(tmp_path, {"a": b"new", "b": b"new"})
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [left, left]
