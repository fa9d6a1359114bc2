from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import rcsim


def test_the_main_job_on_the_laser(rcsim_, real_data):
    laser = real_data / "series/laser.csv"
    report = rcsim_.json(f"train {laser} --target intensity --horizon 1 -o laser.h5")
    assert (report["train_rows"], report["test_rows"], report["split"]) == (8074, 2019, "last")
    assert report["inputs"] == ["intensity"]
    assert report["test_nmse"] <= 0.01
    assert rcsim_.json("export laser.h5 -o laser.onnx")["passed"]
    rcsim_(f"predict laser.h5 {laser} -o predictions.csv")
    predictions, truth = pd.read_csv("predictions.csv")["intensity+1"].to_numpy(), np.loadtxt(laser, skiprows=1)
    assert len(predictions) == len(truth)
    assert np.mean((predictions[8074:-1] - truth[8075:]) ** 2) / truth[8075:].var() == pytest.approx(
        report["test_nmse"]
    )


def test_the_vowels_and_the_tables(rcsim_, real_data):
    vowels = real_data / "sequences/japanese_vowels"
    rcsim_(f"train {vowels}_train.csv --target speaker --sequence utterance --classify --pool mean --test 0 -o m.h5")
    assert rcsim_.json(f"score m.h5 {vowels}_test.csv")["accuracy"] > 0.97
    seeds = rcsim_.json(f"train {real_data}/tables/wheat-seeds.csv --target 7 --classify --model rvfl -o m.h5")
    assert (seeds["split"], seeds["test_rows"], seeds["baselines"]["majority"]["accuracy"]) == ("random", 42, 1 / 3)
    assert seeds["test_accuracy"] > 0.9
    abalone = rcsim_(f"train {real_data}/tables/abalone.csv --target 8 --model elm -o m.h5")
    assert "0=F, 0=I, 0=M, 1, 2" in abalone.stdout
    sonar = rcsim_(f"train {real_data}/tables/sonar.csv --target 60 --classify --model esn -o m.h5")
    assert "class by class" in sonar.stdout


def test_no_training_target_lies_in_the_test_part(rcsim_):
    frame = rcsim.read_table("series.csv")
    frame.loc[800:, ["u", "y"]] += 100
    frame.to_csv("changed.csv", index=False)
    for name in ("series", "changed"):
        rcsim_(f"train {name}.csv --target y --horizon 24 --units 20 -o {name}.h5")
    assert_array_equal(rcsim.load("series.h5").coef_, rcsim.load("changed.h5").coef_)


def test_the_model_and_its_baselines_are_scored_on_the_same_rows(rcsim_):
    report = rcsim_.json("train series.csv --target Y --horizon 24 --units 20 -o m.h5")
    frame = pd.read_csv("series.csv")[["u", "y"]]
    y = frame["y"].to_numpy()
    linear = rcsim.Regressor(rcsim.Taps(40), horizon=24, direct=False, precision="float64").fit(frame[:800], y[:800])
    answers = {"model": rcsim.load("m.h5").predict(frame), "linear": linear.predict(frame), "persistence": y}
    reported = {"model": report["test_rmse"]} | {name: scores["rmse"] for name, scores in report["baselines"].items()}
    assert reported == pytest.approx(
        {name: np.sqrt(np.mean((a[800:-24] - y[824:]) ** 2)) for name, a in answers.items()}
    )
    assert (report["inputs"], report["outputs"], report["scored"]) == (["u", "y"], ["y+24"], 176)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("series.csv --target y", {"inputs": ["u"], "split": "last", "test_rows": 200}),
        ("series.csv --target y --model rvfl", {"split": "last"}),
        ("series.csv --target y --model rvfl --split random --test 0.5", {"split": "random", "test_rows": 500}),
        ("series.csv --target y --test 0", {"split": "none", "train_rows": 1000, "test_nmse": None}),
        ("series.csv --target u --target y --horizon 1:2", {"outputs": ["u+1", "u+2", "y+1", "y+2"]}),
        ("tones.csv --target v --input take --model linear", {"split": "random", "washout": 0}),
        ("tones.csv --target pitch --sequence take --classify --pool mean", {"test_sequences": 15, "test_accuracy": 1}),
    ],
)
def test_inputs_and_splits(rcsim_, arguments, expected):
    report = rcsim_.json(f"train {arguments} -o m.h5")
    assert {name: report[name] for name in expected} == expected


def test_labelled_folders_and_windows(rcsim_):
    for label, pitch in (("slow", 0.3), ("fast", 1.2)):
        Path("takes", label).mkdir(parents=True)
        for take in range(5):
            np.savetxt(f"takes/{label}/{take}.csv", np.sin(pitch * np.arange(100) + take), header="v", comments="")
    report = rcsim_.json("train takes --classify --pool mean --window 40 --hop 20 -o m.h5")
    assert (report["outputs"], report["test_sequences"], report["scored"]) == (["fast", "slow"], 2, 8)
    assert rcsim_.json("score m.h5 takes")["accuracy"] == 1
    assert [line.split(",")[1] for line in rcsim_("predict m.h5 takes/slow/0.csv").stdout.split()[1:]] == ["slow"] * 4


def test_settings_and_specs_reach_the_model(rcsim_):
    settings = "--set spacing=inf --set alpha=1e-3 --set direct=false"
    rcsim_(f"train series.csv --target y --model delay --units 9 {settings} -o m.h5")
    model = rcsim.load("m.h5")
    assert (model.layer.nodes, model.alpha_, model.coef_.shape) == (9, 1e-3, (1, 9))
    Path("deep.toml").write_text(
        'precision = "float64"\n[layer]\nkind = "Stack"\n'
        'layers = [{kind = "ESN", units = 5}, {kind = "ESN", units = 7}]'
    )
    rcsim_("train series.csv --target y --model deep.toml --set 1__leak=0.5 --seed 4 -o m.h5")
    info = rcsim_.json("info m.h5")
    assert (info["precision"], info["state"], info["parameters"]["random_state"]) == ("float64", 12, 4)
    assert rcsim.load("m.h5").network_.stages[1].leak == 0.5


def test_it_says_when_a_baseline_wins(rcsim_):
    result = rcsim_("train series.csv --target y --units 2 -o m.h5")
    assert "linear baseline does better" in result.stderr
    assert all(word in result.stdout for word in ("persistence", "linear, 40 taps", "RMSE", "the last 200"))


def test_one_recording_a_class_is_split_in_time(rcsim_):
    for label, pitch in (("slow", 0.3), ("fast", 1.2), ("still", 0)):
        Path(label).mkdir()
        np.savetxt(f"{label}/take.csv", np.sin(pitch * np.arange(500)), header="v", comments="")
    report = rcsim_.json("train slow fast still --classify --pool mean --window 50 --hop 10 -o m.h5")
    assert (report["outputs"], report["test_rows"], report["test_accuracy"]) == (["fast", "slow", "still"], 300, 1)


def test_a_class_with_one_example_is_never_held_out(rcsim_):
    pd.DataFrame({"x": range(10), "k": ["a"] * 5 + ["b"] + ["c"] * 4}).to_csv("few.csv", index=False)
    for share in (0.1, 0.5, 0.9):
        report = rcsim_.json(f"train few.csv --target k --classify --model linear --test {share} -o m.h5")
        assert report["outputs"] == ["a", "b", "c"]


def test_ids_and_labels_stay_as_typed(rcsim_):
    rows = [f"{run},{n},{kind}" for run, kind in (("1.10", "01"), ("1.1", "02"), ("2", "01")) for n in range(9)]
    Path("runs.csv").write_text("\n".join(["run,v,kind", *rows]))
    report = rcsim_.json("train runs.csv --target kind --sequence run --classify --pool last --test 0 -o m.h5")
    assert (report["train_sequences"], report["outputs"]) == (3, ["01", "02"])


def test_a_folder_is_read_in_counting_order(rcsim_):
    Path("days").mkdir()
    for day in (9, 10):
        np.savetxt(f"days/day{day}.csv", np.sin(day * np.arange(10 * day)), header="v", comments="")
    assert rcsim_.json("train days --target v --horizon 1 --split last -o m.h5")["test_rows"] == 100
