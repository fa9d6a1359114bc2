import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge as Peer
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import rcsim
from rcsim import ESN, RLS, Classifier, Identity, RandomLayer, Regressor, Ridge
from rcsim.readouts import LEFT_OUT
from rcsim.splits import Folds
from rcsim.studies.evaluation.contest import Contest
from rcsim.training.annotating import annotated
from rcsim.training.whole import train

RANDOM = np.random.default_rng(0)
PERSON = RANDOM.integers(5, size=300)
# The inputs tell the person, and the target is that person's own number: nothing carries over to a new one.
X = RANDOM.normal(size=(5, 6))[PERSON] + RANDOM.normal(0, 0.05, (300, 6))
Y = RANDOM.normal(size=5)[PERSON] + RANDOM.normal(0, 0.05, 300)
U, DAY = RANDOM.normal(size=(1200, 1)), np.arange(1200) // 100
RECORDINGS, LABELS, OWNERS = list(U.reshape(40, 30, 1)), np.arange(40) % 2, np.arange(40) // 4

CASES = {
    "table": (Classifier(Identity()), U, DAY % 3, RANDOM.integers(12, size=1200)),
    "series": (Regressor(ESN(5), washout=10, horizon=2), U, U, DAY),
    "steps": (Classifier(ESN(5), washout=10), U, DAY % 2, DAY),
    "recordings": (Regressor(ESN(5)), RECORDINGS, RECORDINGS, OWNERS),
    "pooled": (Classifier(ESN(5), pool="mean"), RECORDINGS, LABELS, OWNERS),
}


def groups_in(part, groups):
    by_row = groups if len(groups) == 1200 else np.repeat(groups, 30)
    return set(by_row[part.rows].tolist())


@pytest.mark.parametrize("name", CASES)
def test_no_group_lies_in_two_of_the_training_validation_and_test_parts(name):
    model, X, y, groups = CASES[name]
    contest = Contest.of_arrays(model.set_params(random_state=0).plan(), X, y, 0.2, None, groups)
    parts = contest.parts.test, contest.validation.parts.test, contest.validation.parts.train
    found = [groups_in(part, groups) for part in parts]
    assert sum(map(len, found)) == len(set(groups)) and len(found[0]) == 2
    assert sorted(np.concatenate([part.rows for part in parts])) == list(range(1200))
    assert np.isfinite(contest.error(contest.fit(contest.plan)))
    assert name != "series" or found[0] == {10, 11}


@pytest.mark.parametrize("name", CASES)
def test_no_group_lies_in_two_folds(name):
    model, X, y, groups = CASES[name]
    plan = model.plan()
    data = annotated(plan.examples(X, y), groups, None)
    goals = plan.task.settled(data).goals(data)
    folds = plan.splitter().folds(goals, Folds(np.random.default_rng(0)), 10, is_serial=False)
    own = np.repeat(groups, 30) if name == "recordings" else groups[: len(folds)]
    table = pd.crosstab(own[folds != LEFT_OUT], folds[folds != LEFT_OUT])
    assert table.shape[1] == 5 and ((table > 0).sum(axis=1) == 1).all()


def test_every_fold_has_every_class_where_the_groups_allow():
    groups = np.repeat(np.arange(15), RANDOM.integers(5, 40, 15))
    folds = Folds(np.random.default_rng(0)).groups(groups, groups // 5, 3, are_serial=False)
    assert (pd.crosstab(folds, groups // 5) > 0).to_numpy().sum() == 15


@pytest.mark.parametrize("readout", [Ridge(), RLS(2.0), Peer(2.0)], ids=repr)
def test_the_held_out_error_is_that_of_leaving_each_group_out(readout):
    plan, weights = Regressor(Identity(), readout, scale=False, direct=False).plan(), 0.5 + np.arange(300) % 3
    model = train(plan, X, Y, PERSON, weights, is_trial=True).trained
    answers = cross_val_predict(
        Peer(model.alpha or 2.0), X, Y, groups=PERSON, cv=LeaveOneGroupOut(), params={"sample_weight": weights}
    )
    error = np.average((answers - Y) ** 2, weights=weights) / np.cov(Y, aweights=weights, ddof=0)
    assert model.held_out == pytest.approx(error, rel=1e-4)


def test_groups_show_that_nothing_carries_over_to_a_new_person():
    assert Regressor(random_state=0).fit(X, Y).search_["error"].min() < 0.05
    assert Regressor(random_state=0).fit(X, Y, PERSON).search_["error"].min() > 0.5
    model = Regressor(RandomLayer(20), random_state=0).fit(X, Y)
    assert model.refit(X, Y, groups=PERSON).trained_.held_out > 0.5
    assert model.quantize(rcsim.Fixed(12), X, Y, groups=PERSON * 1000 + np.arange(300)).trained_.held_out < 0.05
    assert rcsim.tune(model, X, Y, groups=PERSON, trials=2, verbose=False).search_["error"].min() > 0.3
    errors = [rcsim.sweep(model, X, Y, {}, groups=each, seeds=1, verbose=False)["error"][0] for each in (None, PERSON)]
    assert errors[0] < 0.05 and errors[1] > 1


def test_a_sample_has_several_groups_and_only_rows_that_count():
    steps = np.arange(100_000)
    plan, groups = Regressor(ESN(5)).plan(), np.maximum(steps - 97_000, 0) // 1000
    sample = plan.splitter().sample(annotated(plan.examples(steps, steps), groups, steps > 50_000), 1000)
    assert set(groups[sample.rows]) == {0, 1, 2} and sample.weights.mean() > 0.9
    assert np.array_equal(sample.groups, groups[sample.rows])


def test_no_window_spans_two_groups():
    plan = Classifier(ESN(5), pool="mean", window=30, hop=10, random_state=0).plan()
    data = annotated(Classifier(ESN(5)).plan().examples([U], [DAY % 2]), [DAY], None)
    contest = Contest.of(plan, data, plan.splitter(), 0.2)
    for part in (contest.used.train, contest.used.test):
        starts, stops = plan.task.spans(part.inputs)
        assert (DAY[part.rows[starts]] == DAY[part.rows[stops - 1]]).all()
    assert np.isfinite(contest.error(contest.fit(plan)))


def test_the_blocks_of_a_closed_loop_are_whole_groups():
    model, wave = Regressor(ESN(10), washout=10, horizon=1, random_state=0), np.sin(np.arange(1200) / 5)
    plan = model.plan()
    blocks = plan.splitter().blocks(plan.task.goals(annotated(plan.examples(wave, wave), DAY % 6, None)))
    assert sum(len(set(DAY[block] % 6)) for block in blocks) == 6
    best = rcsim.tune(model, wave, wave, groups=DAY % 6, sample_weight=DAY, trials=1, closed_loop=20, verbose=False)
    assert best.search_["error"][0] < 0.1


def test_a_journal_notices_other_groups_and_weights(tmp_path):
    model, settings = (
        Regressor(RandomLayer(5), random_state=0),
        {"trials": 1, "journal": tmp_path / "j", "verbose": False},
    )
    rcsim.tune(model, X, Y, groups=PERSON, **settings)
    rcsim.tune(model, X, Y, groups=PERSON.astype(str), **settings)
    for other in ({}, {"groups": PERSON // 2}, {"groups": PERSON, "sample_weight": 1 + PERSON}):
        with pytest.warns(UserWarning, match="has only trials with another"):
            rcsim.tune(model, X, Y, **other, **settings)


def test_data_on_disk_gives_the_same_model(tmp_path):
    weights, model = 1.0 + PERSON, Regressor(RandomLayer(20), random_state=0)
    for name, values in {"X": X, "y": Y, "g": PERSON, "w": weights}.items():
        np.save(tmp_path / f"{name}.npy", values)
    stored = model.fit(*(tmp_path / f"{name}.npy" for name in "Xygw")).coef_
    assert np.array_equal(stored, model.fit(X, Y, PERSON, weights).coef_)


def test_groups_follow_rows_that_are_put_in_the_order_of_time():
    frame, order = pd.DataFrame(U, pd.date_range("2020", periods=1200, freq="h")), np.arange(1200)[::-1]
    plan = Regressor(ESN(5)).plan()
    data = annotated(plan.examples(frame.iloc[order], U[order]), frame.index.date[order], DAY[order])
    assert np.array_equal(data.groups, np.arange(1200) // 24) and np.array_equal(data.weights, DAY)


def test_neither_names_nor_weights_are_kept(tmp_path):
    names, weight = [f"patient-{each}.npy" for each in DAY], 1.23456789
    model = Regressor(ESN(5), horizon=3).fit(U, U, names, np.full(1200, weight))
    model.save(tmp_path / "model.h5")
    for content in (pickle.dumps(model), (tmp_path / "model.h5").read_bytes()):
        assert b"patient" not in content and np.float64(weight).tobytes() not in content


@pytest.mark.parametrize(
    ("X", "groups", "message"),
    [
        (U, np.zeros(1200), "groups has only one group, 0.0"),
        (U, DAY[1:], "X has 1200 rows, but groups has 1199"),
        (U, np.where(DAY, DAY, np.nan), "groups has a missing value"),
        (U, [None, *map(str, DAY[1:])], "groups has a missing value"),
        (U, "day", "groups='day' is not allowed"),
        (U, np.ones((1200, 2)), "groups should be a 1d array"),
        (RECORDINGS, DAY, "X has 40 sequences, but groups has 1200 entries"),
    ],
    ids=range(7),
)
def test_bad_groups_are_refused(X, groups, message):
    with pytest.raises(ValueError, match=message):
        Regressor(ESN(5)).fit(X, X, groups)
