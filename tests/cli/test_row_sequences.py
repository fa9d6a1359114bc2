"""Files with a sequence in each row, and array files that need more than their name."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import rcsim

RANDOM = np.random.default_rng(0)
LABELS = np.arange(40) % 2 + 1
TONES = [
    np.sin(0.3 * label * np.arange(RANDOM.integers(50, 70))[:, None] + RANDOM.uniform(0, 6, 2)).round(3)
    for label in LABELS
]
TRAIN = "--classify --pool mean --units 30 -o m.h5"


def ts(labels, header="@classLabel true 1 2"):
    lines = (
        ":".join([*(",".join(map(str, channel)) for channel in tone.T), *map(str, label)])
        for tone, label in zip(TONES, labels, strict=True)
    )
    return f"# Tones: low and high\n@problemName tones\n@equalLength false\n{header}\n@data\n" + "\n".join(lines)


@pytest.mark.parametrize("names", [(1, 2), ("low", "high")])
def test_a_ts_file_is_trained_on_predicted_and_scored(names, rcsim_):
    labels = np.array(names)[LABELS - 1]
    Path("a.ts").write_text(ts(labels[:, None])), Path("new.ts").write_text(ts([()] * 40, "@classLabel false"))
    frame = rcsim.read_table("a.ts")
    assert frame.loc[3].to_numpy().tolist() == [[*row, labels[3]] for row in TONES[3].tolist()]
    report = rcsim_.json(f"train a.ts {TRAIN}")
    assert (report["inputs"], report["train_sequences"], report["test_accuracy"]) == (["x0", "x1"], 32, 1)
    assert rcsim_.json("score m.h5 a.ts")["accuracy"] == 1
    rcsim_("predict m.h5 new.ts -o out.csv")
    assert pd.read_csv("out.csv")["label"].tolist() == labels.tolist()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3:1", "Line 1 comes before @data"),
        ("@data\n", "no sequence"),
        ("@timeStamps true\n@data\n(0,1),(2,3)", "time stamps"),
        ("@data\n1,2:3,4\n1,2", "Line 3 has 1 channels"),
        ("@data\n1,2:3", "Line 2 has channels of 1 to 2 steps"),
        ("@data\n1,two", "Line 2 has a value that is no number"),
        ("@data\n1,2\n?,?", "Sequence 1 has nothing but gaps"),
    ],
)
def test_a_bad_ts_file_is_refused_with_its_line(text, cause, tmp_path):
    (tmp_path / "a.ts").write_text(text)
    with pytest.raises(ValueError, match=cause):
        rcsim.read_table(tmp_path / "a.ts")


def test_gaps_padding_and_numeric_targets_of_a_ts_file(tmp_path):
    (tmp_path / "a.ts").write_text("@targetLabel true\n@data\n1,?,3,?:0.5\n4,5,6,7:1.5\n")
    frame = rcsim.read_table(tmp_path / "a.ts").fillna(-1)
    assert frame.to_dict("list") == {"x": [1, -1, 3, 4, 5, 6, 7], "target": [0.5] * 3 + [1.5] * 4}


def test_the_rows_of_a_table_are_sequences_by_an_option(rcsim_):
    rows = pd.DataFrame([pd.Series([label, *tone[:, 0]]) for label, tone in zip(LABELS, TONES, strict=True)])
    rows.to_csv("a.tsv", sep="\t", header=False, index=False, na_rep="NaN")
    assert rcsim.read_table("a.tsv", row_sequences=0).loc[5, "x"].tolist() == TONES[5][:, 0].tolist()
    assert rcsim_.json(f"train a.tsv --row-sequences 0 {TRAIN}")["test_accuracy"] == 1
    assert rcsim_.json("score m.h5 a.tsv --row-sequences 0")["scored"] == 40
    np.save("new.npy", rows.to_numpy()[:, 1:])
    rcsim_("predict m.h5 new.npy --row-sequences none -o out.npy")
    assert np.load("out.npy").tolist() == LABELS.tolist()


def test_variables_that_are_numbered_by_their_file(rcsim_):
    for number, (label, tone) in enumerate(zip(LABELS, TONES, strict=True)):
        Path(f"takes/{label}").mkdir(parents=True, exist_ok=True)
        savemat(f"takes/{label}/{number}.mat", {f"R{number}_a": tone[:, 0], f"R{number}_b": tone[:, 1]})
    assert "by a pattern" in rcsim_(f"train takes {TRAIN}", 2).stderr
    report = rcsim_.json(f"train takes --variable 'R*' {TRAIN}")
    assert (report["inputs"], report["test_accuracy"]) == (["R_a", "R_b"], 1)


def test_a_stack_with_its_steps_first(rcsim_):
    u = RANDOM.normal(size=(400, 5))
    savemat("a.mat", {"data": np.dstack([u, np.roll(u, 1, axis=0)]), "u": u, "y": np.roll(u, 1, axis=0)})
    end = "--model taps -o m.h5"
    assert "--axes steps,sequences,columns" in rcsim_(f"train a.mat:data --target 1 {end}", 2).stderr
    for line in ("a.mat:data --target 1 --axes steps,sequences,columns", "a.mat:u --target /y --axes steps,sequences"):
        assert rcsim_.json(f"train {line} {end}")["test_nmse"] < 1e-4


def test_a_code_for_a_gap_in_an_array_on_disk(rcsim_, small_blocks):
    table = RANDOM.normal(size=(2000, 2))
    table[1500, 0] = -999
    np.save("a.npy", table)
    line = "train a.npy --target 1 --model linear -o m.h5"
    assert "In row 1500, column '0' holds -999" in rcsim_(line, 2).stderr
    assert "Took -999 for a gap" in rcsim_(f"{line} --fill previous").stderr
    rcsim_(f"{line} --missing none")
    table[:300, 0] *= 1000
    np.save("a.npy", table)
    rcsim_(line)


def test_a_model_settles_that_a_few_wide_rows_are_rows(rcsim_):
    X = RANDOM.normal(size=(100, 60))
    model = rcsim.Regressor(rcsim.Identity()).fit(X, X[:, 0])
    model.save("m.h5"), np.save("few.npy", X[:3])
    assert "--transpose" in rcsim_("train few.npy --target 0 -o other.h5", 2).stderr
    rcsim_("predict m.h5 few.npy -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), model.predict(X[:3]))
