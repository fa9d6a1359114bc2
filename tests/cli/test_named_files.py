"""Commands on folders of recordings whose names carry their labels."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

from rcsim.tables import sources

TRAIN = "--model esn --units 20 -o m.h5"
CLASSIFY = f"--classify --pool mean {TRAIN}"


def write_takes(name):
    """Twelve takes of two classes, which differ in their level. Gives the paths of the first of each."""
    random, paths = np.random.default_rng(0), []
    for take in range(12):
        values = random.normal(0.4 * (take % 2), 0.05, 60)
        fields = {"label": ("idle", "wave")[take % 2], "digit": take % 2, "who": ("ann", "bo", "cy")[take % 3]}
        paths.append(path := Path(name.format(take=take, part="testing" if take > 7 else "training", **fields)))
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".wav":
            wavfile.write(path, 8000, values)
        elif path.suffix == ".json":
            payload = {"interval_ms": 16, "sensors": [{"name": "x", "units": "g"}], "values": values[:, None].tolist()}
            path.write_text(json.dumps({"payload": payload}))
        else:
            pd.DataFrame({"x": values}).to_csv(path, index=False)
    return paths[:2]


@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.parametrize("given", ["set", "set.zip"])
def test_parts_are_targets_and_no_inputs(rcsim_, monkeypatch, given, in_blocks):
    if in_blocks:
        monkeypatch.setattr(sources, "_LOADED_BYTES", 0)
    shutil.copy(write_takes("set/{digit}_{who}_{take}.wav")[1], "new.wav")
    shutil.make_archive("set", "zip", ".", "set")
    names = "--names {digit}_{speaker}_{take}"
    report = rcsim_.json(f"train {given} {names} --target digit {CLASSIFY}")
    assert (report["inputs"], report["test_accuracy"]) == (["x"], 1)
    assert rcsim_.json(f"score m.h5 {given} {names}")["accuracy"] == 1
    assert "--names" in rcsim_(f"score m.h5 {given}", 2).stderr
    for option in ("", names):
        assert rcsim_(f"predict m.h5 new.wav {option}").stdout.splitlines()[1].endswith(",1")


def test_a_part_is_a_number_to_predict(rcsim_):
    write_takes("set/{who}/0{digit}0_{take}.csv")
    names = "--names {who}/{rpm}_{take}"
    assert rcsim_.json(f"train set {names} --target rpm {TRAIN}")["inputs"] == ["x"]
    assert "is 'ann', which is not a number" in rcsim_(f"train set {names} --target who {TRAIN}", 2).stderr


@pytest.mark.parametrize("stray", ["0.csv", "z.csv"])
@pytest.mark.parametrize("target", ["", "--target label"])
def test_a_file_that_does_not_fit_stops_the_training(rcsim_, stray, target):
    shutil.copy(write_takes("set/{label}_{take}.csv")[0], f"set/{stray}")
    assert f"{stray} does not fit --names" in rcsim_(f"train set --names {{label}}_* {target} {CLASSIFY}", 2).stderr


@pytest.mark.parametrize(
    "name", ["{label}.{take}.csv", "{take}-{label}.wav", "{label}{take}.csv", "{part}/{label}/{take}.csv"]
)
def test_the_error_shows_the_option_that_gives_the_labels(rcsim_, name):
    write_takes(f"set/{name}")
    option = re.search(r"(--names '\S+') \(for idle, wave\)", rcsim_(f"train set {CLASSIFY}", 2).stderr)[1]
    assert rcsim_.json(f"train set {option} {CLASSIFY}")["test_accuracy"] == 1
    assert option in rcsim_("score m.h5 set", 2).stderr


@pytest.mark.parametrize("kind", ["json", "wav", "csv"])
def test_an_export_of_edge_impulse(rcsim_, kind):
    wave = write_takes(f"set/{{part}}/{{label}}.{{take}}.ingestion-5c.{kind}")[1]
    for name in ("info.labels", "README.txt", "training/info.labels", "testing/info.labels"):
        Path("set", name).write_text('{"version": 1, "files": []}')
    for folder in ("set", "set/training"):
        assert rcsim_.json(f"train {folder} {CLASSIFY}")["inputs"] == ["x"]
        assert rcsim_.json("score m.h5 set/testing")["accuracy"] == 1
    assert rcsim_(f"predict m.h5 {wave}").stdout.splitlines()[1].endswith(",wave")


def test_samples_without_a_label_in_their_names_take_that_of_their_folder(rcsim_):
    wave = write_takes("set/{label}/{take}.json")[1]
    rcsim_(f"train set {CLASSIFY}")
    assert rcsim_(f"predict m.h5 {wave}").stdout.splitlines()[1].endswith(",wave")


def test_mixed_rates_name_two_files(rcsim_):
    write_takes("set/{label}/{take}.wav")
    wavfile.write("set/wave/99.wav", 16000, np.zeros(60))
    error = "set/wave/99.wav has a sample rate of 16,000 Hz, but set/idle/0.wav has 8,000 Hz"
    assert error in rcsim_(f"train set {CLASSIFY}", 2).stderr
