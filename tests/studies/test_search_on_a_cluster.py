import os
import signal

import numpy as np
import pytest

import rcsim
from rcsim import ESN, Regressor, progress
from rcsim.studies.tuning.trials import Judge

DATA = rcsim.datasets.narma(1000, random_state=0)
MODEL = Regressor(ESN(15), random_state=0)


@pytest.mark.slow
def test_a_search_ends_with_every_trial_when_a_worker_is_killed_halfway(client, monkeypatch):
    here = rcsim.tune(MODEL, *DATA, trials=32).search_
    monkeypatch.setattr(Judge, "_judged", None)  # No trial can run in this process now.
    client.wait_for_workers(2)
    processes = list(client.run(os.getpid).values())

    def kill_one(done, total):
        if done >= total / 2 and len(processes) == 2:
            os.kill(processes.pop(), signal.SIGKILL)

    with progress.listening(kill_one):
        there = rcsim.tune(MODEL, *DATA, trials=32, client=client, verbose=False).search_
    assert len(processes) == 1 and len(there) == 32 and not any(there["failure"])
    assert there.filter(like="layer").equals(here.filter(like="layer"))
    assert np.allclose(there["error"], here["error"], rtol=1e-3)
    client.wait_for_workers(2)


def test_a_sweep_is_the_same_there(client):
    arguments = {"seeds": 2, "metric": lambda truth, answers: np.abs(truth - answers).max()}
    here, there = (
        rcsim.sweep(MODEL, *DATA, {"layer__leak": [0.5, 1]}, client=each, **arguments) for each in (None, client)
    )
    assert there.drop(columns="seconds").equals(here.drop(columns="seconds"))


def test_a_word_length_study_is_the_same_there(client):
    here, there = (
        rcsim.word_length_study(MODEL, *DATA, bits=[8], seeds=1, trials=6, client=each) for each in (None, client)
    )
    assert there.table["error"].tolist() == pytest.approx(here.table["error"].tolist(), rel=1e-4)
    assert there.smallest(max_error=2).formats_["states"].word <= 8
