from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rcsim

SERIES = "series.csv --target y --units 30"
TRAIN = f"train {SERIES} -o m.h5"
STUDY = f"study {SERIES} --bits 10 --seeds 1 -o r.csv"


def trials_in(journal):
    return pd.read_json(journal, lines=True).iloc[1:]


def test_train_searches_as_tune_does_on_the_training_part_alone(rcsim_):
    report = rcsim_.json(f"{TRAIN} --tune 12")
    train = pd.read_csv("series.csv")[:800]
    model = rcsim.Regressor(rcsim.ESN(30), rcsim.Ridge(shuffle=False), random_state=0)
    tuned = rcsim.tune(model, train[["u"]], train["y"], trials=12, verbose=False)
    assert rcsim.load("m.h5").layer.get_params() == tuned.layer.get_params()
    assert (report["search"]["trials"], report["search"]["best_trial"]) == (12, tuned.search_["error"].idxmin())
    assert report["test_nmse"] < rcsim_.json(TRAIN)["test_nmse"]


def test_a_space_of_ranges_and_choices(rcsim_):
    space = "--space spectral-radius=0:1 --space units=10:20:log --space 'topology=ring, random'"
    assert "8 trials, judged by" in rcsim_(f"{TRAIN} --tune 8 {space} --journal j.jsonl").stdout
    points = pd.DataFrame(list(trials_in("j.jsonl")["point"]))
    assert points["layer__spectral_radius"].between(0, 1).all() and points["layer__spectral_radius"].nunique() == 8
    assert points["layer__units"].between(10, 20).all() and points["layer__units"].dtype.kind == "i"
    assert set(points["layer__topology"]) == {0, 1}


@pytest.mark.parametrize(("line", "searches"), [(TRAIN, 1), (STUDY, 2)])
def test_the_same_command_goes_on_from_its_journal(rcsim_, line, searches):
    rcsim_(f"{line} --tune 12 --time-limit 1e-6 --journal j.jsonl")
    first = trials_in("j.jsonl")
    assert searches <= len(first) < 12 * searches
    assert rcsim_.json(f"{line} --tune 12 --journal j.jsonl") == rcsim_.json(f"{line} --tune 12")
    assert len(trials_in("j.jsonl")) == 12 * searches
    assert list(trials_in("j.jsonl")["seconds"][: len(first)]) == list(first["seconds"])


@pytest.mark.parametrize("line", [TRAIN, STUDY])
@pytest.mark.slow
def test_a_cluster_finds_what_one_process_does(rcsim_, client, line):
    def error(report):
        return report.get("test_nmse") or [row["error"] for row in report["table"]]

    before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    spread = rcsim_.json(f"{line} --tune 8 --cluster {client.scheduler.address}")
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before
    assert error(spread) == pytest.approx(error(rcsim_.json(f"{line} --tune 8")), rel=1e-3)


def test_a_closed_loop_objective(rcsim_):
    wave = np.sin(0.3 * np.arange(1000)) + 0.5 * np.sin(0.47 * np.arange(1000))
    pd.DataFrame({"x": wave[:900]}).to_csv("wave.csv", index=False)
    report = rcsim_.json("train wave.csv --target x --horizon 1 --units 30 --tune 8 --closed-loop 50 -o m.h5")
    assert "forecasts of 50 steps" in report["search"]["objective"]
    assert rcsim.metrics.nmse(wave[900:950], np.ravel(rcsim.load("m.h5").forecast(wave[:900], 50))) < 0.01


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{TRAIN} --space leak=0.1:1", "--space is for a search, so it needs --tune"),
        (f"{TRAIN} --closed-loop 5", "--closed-loop is for a search"),
        (f"{STUDY} --tune 0 --journal j", "--journal is for a search"),
        (f"{TRAIN} --tune 4 --space leek=0.1:1", "Did you mean 'leak'"),
        (f"{TRAIN} --tune 4 --space leak=1:0.1", "upper limit of layer__leak"),
        (f"{TRAIN} --tune 4 --space leak=0.1-1", "leak"),
        (f"{TRAIN} --tune 4 --time-limit 0", "time_limit"),
        (f"{TRAIN} --tune 4 --journal m.h5", "a file of their own"),
        (f"{TRAIN} --tune 4 --journal series.csv", "read as an input"),
        (f"{TRAIN} --tune 4 --journal tones.csv", "not the journal of a search"),
        (f"{TRAIN} --tune 4 --closed-loop 5", "horizon"),
    ],
)
def test_mistakes(rcsim_, line, message):
    files = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in rcsim_(line, status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == files
