import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import rcsim


@pytest.fixture
def people(rcsim_):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(400, 2)), columns=["a", "b"])
    table["who"], table["w"] = random.choice(list("pqrstuvxyz"), 400), random.integers(0, 3, 400)
    table["y"] = np.where(table["w"] > 0, table["a"] + random.normal(0, 0.3, 400), 50)
    table[:250].to_csv("one.csv", index=False)
    table[250:].to_csv("two.csv", index=False)
    return table


@pytest.mark.parametrize("model", ["--model linear", ""])
def test_whole_groups_are_held_out_of_every_file_and_the_score_is_weighted(rcsim_, people, model):
    line = f"train one.csv two.csv --target y --group who --weight w {model} -o m.h5"
    found = rcsim_.json(line)
    test = people[people["who"].isin(found["test_groups"])]
    assert found["inputs"] == ["a", "b"] and found["test_rows"] == len(test)
    assert sorted(found["test_groups"] + found["train_groups"]) == list("pqrstuvxyz")
    score = r2_score(test["y"], rcsim.load("m.h5").predict(test), sample_weight=test["w"])
    assert 1 - found["test_nmse"] == pytest.approx(score) and score > 0.8


def test_the_account_names_the_groups(rcsim_, people):
    options = "one.csv --target y --group who --weight w --model linear"
    held = ", ".join(rcsim_.json(f"train {options} -o m.h5")["test_groups"])
    text = " ".join(rcsim_(f"train {options} -o m.h5").stdout.split())
    assert "2 of the 10 groups" in text and f"Held out {held}" in text


@pytest.mark.slow
def test_a_study_holds_out_groups(rcsim_, people):
    options = "one.csv --target y --group who --weight w --model rvfl --units 5"
    found = rcsim_.json(f"study {options} --bits 12 --seeds 1 --tune 2 --smallest s.h5 -o s.html")
    assert len(found["test_groups"]) == 2 and max(row["error"] for row in found["table"]) < 0.3


def test_the_groups_of_sequences_stay_with_their_rows(rcsim_):
    tones = pd.read_csv("tones.csv")
    tones.assign(who=tones["take"] // 6).iloc[np.argsort(tones.groupby("take").cumcount(), kind="stable")].to_csv(
        "mixed.csv", index=False
    )
    line = "train mixed.csv --target pitch --classify --pool mean --sequence take --units 10 -o m.h5 --group"
    found = rcsim_.json(f"{line} who")
    assert found["test_rows"] == (tones["take"] // 6).isin(found["test_groups"]).sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--group whom", "has no column 'whom'"),
        ("--group who --input a --input who", "cannot be an input"),
        ("--weight a", "--weight a cannot be negative"),
        ("--group who --sequence w --classify --pool mean", "Pooling needs one"),
    ],
)
def test_bad_columns_are_refused(rcsim_, people, options, message):
    people.assign(y=people["w"]).to_csv("one.csv", index=False)
    assert message in " ".join(rcsim_(f"train one.csv --target y --units 5 {options} -o m.h5", 2).output.split())
