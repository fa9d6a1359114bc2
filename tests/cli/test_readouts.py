from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import make_moons

import rcsim

TRAIN = "train series.csv --target y --units 20 -o m.h5"


@pytest.mark.parametrize(
    ("settings", "readout"),
    [
        ("--set forgetting=0.999 --set readout=rls", "RLS(forgetting=0.999)"),
        ("--set readout=LMS --set rate=0.3", "LMS(rate=0.3)"),
        ("--set readout=bpdc --set readout__time_step=0.3", "BPDC(time_step=0.3)"),
        ("--set solver=cg", "Ridge(solver='cg')"),
        ("--set readout=lasso --set alpha=0.01", "Lasso(alpha=0.01)"),
        ("--bits 16 --set readout=rls --set readout=12", "RLS()"),
    ],
)
def test_a_readout_is_set_by_name(settings, readout, rcsim_):
    assert rcsim_.json(f"{TRAIN} {settings}")["readout"] == repr(rcsim.load("m.h5").readout) == readout
    assert readout.partition("(")[0].lower() in rcsim_("info m.h5").stdout.lower()
    assert "--bits" not in settings or rcsim.load("m.h5").precision.readout == 12


def test_a_spec_has_a_kind_of_readout(rcsim_):
    Path("spec.toml").write_text('[readout]\nkind = "rls"\nalpha = 1e-4\n[layer]\nkind = "ESN"\n')
    assert "RLS(alpha=0.0001)" in rcsim_(f"{TRAIN} --model spec.toml").stdout


def test_an_unknown_readout_gets_the_nearest(rcsim_):
    assert "Did you mean 'rls'" in rcsim_(f"{TRAIN} --set readout=rlss", status=2).stderr


def test_unlabelled_rows_are_trained_on_and_not_scored(rcsim_):
    X, y = make_moons(400, noise=0.05, random_state=0)
    labels = pd.Series(y).map({0: "upper", 1: "lower"}).where(pd.RangeIndex(400) < 50, "?")
    pd.DataFrame(X, columns=["a", "b"]).assign(moon=labels).to_csv("moons.csv", index=False)
    settings = "--model rvfl --set scaling=4 --set readout=manifold-ridge --set unlabelled=?"
    report = rcsim_.json(f"train moons.csv --target moon --classify {settings} -o m.h5")
    assert (report["outputs"], report["scored"], report["test_accuracy"]) == (["lower", "upper"], 10, 1)
