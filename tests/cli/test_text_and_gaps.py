"""Columns of text as inputs, targets that are missing, and time stamps."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import rcsim


@pytest.fixture
def frame(rcsim_):
    random = np.random.default_rng(0)
    u, gear, on = random.normal(size=200), random.choice(["007", "low", "[red]"], 200), random.random(200) < 0.5
    frame = pd.DataFrame({"u": u, "gear": gear, "on": on, "y": np.tanh(u) + (gear == "low") + on})
    extra = {"name": [f"s{n}" for n in range(200)], "site": "lab", "remark": ["cold"] + [None] * 199}
    frame.assign(**extra).to_csv("text.csv", index=False)
    return frame


def test_text_columns_give_the_results_of_dummy_columns(rcsim_, frame):
    dummies = pd.get_dummies(frame["gear"], prefix="gear", prefix_sep="=")
    pd.concat([frame["u"], dummies, frame[["on", "y"]]], axis=1).astype(float).to_csv("plain.csv", index=False)
    np.savez("text.npz", **{name: np.array(column.tolist()) for name, column in frame.items()})

    def run(name):
        trained = rcsim_.json(f"train {name} --target y --model rvfl --units 20 -o m.h5")
        return trained, rcsim_(f"predict m.h5 {name}").stdout, rcsim_.json(f"score m.h5 {name}")

    assert run("plain.csv") == run("text.npz") == run("text.csv")
    assert rcsim.load("m.h5").score(frame, frame["y"]) > 0.99
    said = rcsim_("train text.csv --target y --units 20 --tune 2 -o m.h5").stderr
    assert "'name' has 200 different values in 200 rows, like names or ids; 'site' does not change" in said
    assert "like names or ids" in rcsim_("train text.csv --target y --input name -o m.h5", 2).stderr


def test_other_files_are_coded_as_the_training_file_was(rcsim_, frame):
    rcsim_("train text.csv --target y --horizon 1 --units 20 -o m.h5")
    model, some = rcsim.load("m.h5"), frame[frame["gear"] == "007"]
    some.rename(columns={"gear": "g"}).to_csv("some.csv", index=False), frame[:9].to_csv("next.csv", index=False)
    rcsim_("predict m.h5 some.csv --input u --input g --input on --input y -o out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv")["y+1"], model.predict(some), atol=1e-6)
    rcsim_("predict m.h5 text.csv --forecast 5 --future next.csv -o ahead.csv")
    np.testing.assert_allclose(pd.read_csv("ahead.csv")["y+1"], model.forecast(frame, 5, frame), atol=1e-6)

    frame.assign(gear=frame["gear"].where(frame.index != 5, "top")).to_csv("new.csv", index=False)
    assert "On line 7, column 'gear' holds 'top'" in rcsim_("predict m.h5 new.csv", 2).stderr
    assert "never change in the training data: 'gear=top'" in (
        rcsim_("train text.csv new.csv --target y --units 20 --split last -o m2.h5").stderr
    )
    frame.assign(gear=frame["gear"].where(frame.index != 5)).to_csv("gap.csv", index=False)
    assert "On line 7, column 'gear' is empty" in rcsim_("predict m.h5 gap.csv", 2).stderr
    rcsim_("predict m.h5 gap.csv --fill linear -o out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv")["y+1"], model.predict(pd.read_csv("gap.csv").ffill()), atol=1e-6)


@pytest.mark.parametrize("target", ["y", "gear --classify", "code --classify"])
@pytest.mark.slow
def test_empty_targets_are_unlabelled_rows_for_the_manifold_readout(target, rcsim_, frame):
    name = target.split()[0]
    frame = frame.assign(code=1 * frame["on"], v=frame["y"])
    frame[name] = frame[name].astype(object).where(frame.index % 3 == 0)
    frame.to_csv("few.csv", index=False)
    line = f"train few.csv --target {target} --input u --input v --units 20 -o m.h5"
    line += " --set readout=manifoldridge"
    assert all(None not in each.values() for each in rcsim_.json(line)["baselines"].values())
    rcsim_(f"{line} --test 0" + " --report r.html" * (target == "y"))
    if target == "y":
        study = line.replace("train", "study").replace("m.h5", "s.html")
        assert rcsim_.json(f"{study} --bits 16 --seeds 1 --tune 0")["table"][0]["error"] < 0.1
    model = rcsim.load("m.h5")
    expected = rcsim.load("m.h5").fit(frame[["u", "v"]], frame[name])
    assert model.predict(frame).astype(str).tolist() == expected.predict(frame).astype(str).tolist()
    scores = rcsim_.json("score m.h5 few.csv")
    assert scores.get("accuracy", 1 - scores.get("nmse", 0)) == pytest.approx(expected.score(frame, frame[name]))


@pytest.mark.parametrize("slip", ["LOW", "low."])
def test_a_mistyped_value_counts_as_the_usual_spelling(slip, rcsim_, frame):
    mistyped = frame.assign(gear=frame["gear"].mask(frame.index == (frame["gear"] == "low").argmax(), slip))
    frame.to_csv("clean.csv", index=False), mistyped.to_csv("slip.csv", index=False)
    for target in ("y", "gear --classify"):
        results = [rcsim_(f"train {name}.csv --target {target} --units 20 -o m.h5") for name in ("slip", "clean")]
        assert f"takes '{slip}' as 'low'" in results[0].stderr
        assert results[0].stdout == results[1].stdout
        assert rcsim_.json("score m.h5 slip.csv") == rcsim_.json("score m.h5 clean.csv")
    with pytest.warns(UserWarning, match=f"'{slip}' as 'low'"):
        model = rcsim.Regressor(rcsim.Identity()).fit(mistyped, frame["y"])
    assert model.signature_.categories == {"gear": ["007", "[red]", "low"]}


def test_case_that_is_meant_is_kept():
    values = ["M", "MHz", "m", "mHz"]
    model = rcsim.Regressor(rcsim.Identity()).fit(pd.DataFrame({"unit": values * 9}), np.arange(36) % 4)
    assert model.signature_.categories == {"unit": values}


def test_uneven_time_is_judged_within_each_sequence(rcsim_, frame):
    frame = frame[["u", "y"]].assign(take=np.arange(200) % 2, time=np.arange(200) // 2 / 10)
    frame.to_csv("even.csv", index=False), frame.drop(101).to_csv("gap.csv", index=False)
    line = "--target y --sequence take --units 20 -o m.h5"
    assert "Time" not in rcsim_(f"train even.csv {line}").stderr
    assert "Time jumps after row 100 of gap.csv" in rcsim_(f"train gap.csv {line}").stderr
    assert "Time jumps" in rcsim_("predict m.h5 gap.csv").stderr
    assert "Time" not in rcsim_(f"train gap.csv {line} --model rvfl").stderr


def test_a_wider_file_without_a_header_is_refused(rcsim_):
    frame = pd.read_csv("series.csv")
    frame[["y", "u"]].to_csv("two.csv", index=False, header=False)
    frame[["u", "y", "u"]].to_csv("three.csv", index=False, header=False)
    rcsim_("train two.csv --target 0 --units 10 -o m.h5")
    assert "3 columns, but the training file had 2" in rcsim_("predict m.h5 three.csv", 2).stderr
    assert rcsim_("predict m.h5 three.csv --input 2").stdout == rcsim_("predict m.h5 two.csv").stdout
    rcsim_("train three.csv --target 2 --input 1 --units 10 -o m.h5")
    assert rcsim_("predict m.h5 three.csv").stderr == rcsim_("predict m.h5 two.csv").stderr == ""


def test_a_folders_other_files_are_named(rcsim_):
    Path("runs").mkdir()
    for at, name in enumerate(("a.csv", "b.lvm", "c.log", ".hidden")):
        pd.read_csv("series.csv").eval(f"u = u + {at}").to_csv(Path("runs", name), index=False)
    result = rcsim_("train runs --target y --units 10 --test 0 -o m.h5 --json")
    assert "Left out runs/c.log, as" in result.stderr
    assert json.loads(result.stdout)["train_rows"] == 2000


@pytest.mark.parametrize("name", ["tones.csv", "data.h5"])
@pytest.mark.parametrize("command", ["train series.csv --target y --units 10", "export m.h5 --to onnx"])
def test_no_model_takes_the_place_of_a_data_file(rcsim_, command, name):
    with h5py.File("data.h5", "w") as file:
        file["u"] = np.arange(9.0)
    rcsim_("train series.csv --target y --units 10 -o m.h5")
    before = Path(name).read_bytes()
    assert "--force" in rcsim_(f"{command} -o {name}", status=2).stderr
    assert Path(name).read_bytes() == before
