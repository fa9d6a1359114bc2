import sys
from itertools import product

import numpy as np
import pytest
from sklearn.base import clone

import rcsim
from rcsim import ESN, Classifier, DelayLine, Fixed, Parallel, RandomLayer, Regressor, progress
from rcsim.studies.tuning.spaces import default_space

POOR = ESN(50, spectral_radius=0.2, input_scaling=2.0)


@pytest.mark.filterwarnings("ignore:alpha=10.0 is not kept")
def test_the_search_beats_poor_settings_on_data_that_it_never_saw(narma):
    u, y = narma
    model = Regressor(POOR, rcsim.Ridge(10.0), random_state=0)
    tuned = rcsim.tune(model, u[:3000], y[:3000], trials=30)
    assert not hasattr(model, "network_") and model.layer.spectral_radius == 0.2
    errors = [1 - each.score(u[3000:], y[3000:]) for each in (tuned, clone(model).fit(u[:3000], y[:3000]))]
    assert errors[0] < 0.2 and errors[1] > 0.5
    assert np.array_equal(clone(tuned).fit(u[:3000], y[:3000]).predict(u), tuned.predict(u))
    assert repr(rcsim.tune(model, u[:3000], y[:3000], trials=30)) == repr(tuned)


def test_short_words_get_a_larger_input_scaling(narma):
    short, long = (
        rcsim.tune(Regressor(ESN(40), precision=Fixed(bits, centre=False), random_state=0), *narma, trials=25)
        for bits in (6, 20)
    )
    assert short.formats_["states"].word == 6
    assert short.layer.input_scaling > 2 * long.layer.input_scaling


def test_one_trial_is_the_model_as_given_with_a_seed_that_repeats_it(narma):
    tuned = rcsim.tune(Regressor(POOR), *narma, trials=1)
    assert tuned.layer.get_params() == POOR.get_params()
    assert np.array_equal(clone(tuned).fit(*narma).coef_, tuned.coef_)


def test_a_space_of_ones_own(narma):
    space = {"layer__units": (5, 60), "layer__input_scaling": (0.01, 0.1, "log"), "layer__topology": ["ring", "line"]}
    layer = rcsim.tune(Regressor(POOR, random_state=0), *narma, trials=10, space=space).layer
    assert isinstance(layer.units, int) and 0.01 <= layer.input_scaling <= 0.1 and layer.topology != "random"
    assert layer.spectral_radius == 0.2


def test_a_candidate_that_diverges_is_a_bad_trial(narma):
    model = Regressor(ESN(20, activation="identity", spectral_radius=3.0), random_state=0)
    assert rcsim.tune(model, *narma, trials=12).layer.spectral_radius < 1.1
    with pytest.raises(ValueError, match=r"left the finite numbers.*Every trial"):
        rcsim.tune(model, *narma, trials=3, space={"layer__spectral_radius": (2.0, 3.0)})


def test_a_classifier(tones):
    X, y = tones
    assert (
        rcsim.tune(Classifier(ESN(10), pool="mean", random_state=0), X[::2], y[::2], trials=24).score(X[1::2], y[1::2])
        > 0.9
    )


def test_the_default_space_reaches_every_layer_but_no_given_array():
    space = default_space(Regressor(Parallel([ESN(3, weights=np.eye(3)), DelayLine(), RandomLayer()])).plan())
    assert {"layer__0__leak", "layer__1__input_gain", "layer__2__scaling"} <= set(space)
    assert "layer__0__spectral_radius" not in space


def test_the_table_has_each_trial_with_the_error_of_a_fit_on_its_own(narma):
    u, y = narma[0][:1500], narma[1][:1500]
    for layer in (ESN(30), DelayLine(30)):
        model = Regressor(layer, horizon=2, random_state=1)
        tuned = rcsim.tune(model, u, y, trials=10)
        table = tuned.search_
        assert list(table["trial"]) == list(range(10)) and not any(table["failure"])
        for row in table.to_dict("records"):
            alone = clone(model).set_params(**{name: row[name] for name in default_space(model.plan())}).fit(u, y)
            assert row["error"] == pytest.approx(alone.trained_.held_out, rel=1e-2)
        assert tuned.trained_.held_out == pytest.approx(table["error"].min(), rel=1e-2)


def test_the_threads_do_not_change_the_trials(narma):
    tables = []
    for threads in (1, 2, 8):
        with rcsim.options(threads=threads):
            tables.append(rcsim.tune(Regressor(ESN(20), random_state=0), *narma, trials=16).search_)
    assert all(table.filter(like="layer").equals(tables[0].filter(like="layer")) for table in tables)


def test_a_small_space_is_tried_once_and_never_left(narma):
    space = {"layer__units": (3, 5), "layer__topology": ["ring", "line"]}
    table = rcsim.tune(Regressor(POOR), *narma, space=space).search_
    assert sorted(zip(table["layer__units"], table["layer__topology"], strict=True)) == sorted(
        product((3, 4, 5), ("ring", "line"))
    )
    assert len(rcsim.tune(Regressor(rcsim.Identity()), *narma).search_) == 1


def test_whole_layers_as_choices(narma):
    layers = [RandomLayer(10), ESN(30)]
    tuned = rcsim.tune(Regressor(washout=50), *narma, space={"layer": layers})
    assert isinstance(tuned.layer, ESN) and tuned.layer is not layers[1]


def test_a_narrow_range_is_not_rounded_to_its_ends(narma):
    table = rcsim.tune(Regressor(ESN(5)), *narma, trials=6, space={"layer__leak": (0.9001, 0.9002)}).search_
    assert table["layer__leak"].nunique() > 3


def test_many_failures_are_named(narma):
    with pytest.warns(UserWarning, match=r"3 of 4 trials failed.*leak=[234]"):
        tuned = rcsim.tune(Regressor(ESN(5)), *narma, space={"layer__leak": [2, 3, 0.5, 4]})
    assert tuned.layer.leak == 0.5 and np.isinf(tuned.search_["error"]).sum() == 3


def test_a_mistake_in_the_data_is_no_bad_trial(narma):
    with pytest.raises(ValueError, match="infinity") as refusal:
        rcsim.tune(Regressor(), narma[0], np.where(np.arange(5000) == 7, np.inf, narma[1]))
    assert "trial" not in str(refusal.value)


def test_a_time_limit_ends_the_search_with_what_it_has(narma):
    table = rcsim.tune(Regressor(ESN(10)), *narma, trials=100_000, time_limit=1e-3).search_
    assert 1 <= len(table) <= 4


def test_progress_counts_every_trial(narma):
    heard = []
    with progress.listening(lambda *counts: heard.append(counts)):
        rcsim.tune(Regressor(ESN(10)), *narma, trials=10, verbose=False)
    assert heard == sorted(heard) and heard[-1] == (10, 10)


def test_data_on_disk(narma, tmp_path):
    np.save(tmp_path / "u.npy", narma[0])
    model = Regressor(ESN(10), random_state=0)
    stored, given = (rcsim.tune(model, u, narma[1], trials=4) for u in (tmp_path / "u.npy", narma[0]))
    assert stored.search_["error"].equals(given.search_["error"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"trials": 0}, "trials=0"),
        ({"space": {"layer__laek": (0.1, 1)}}, "Did you mean 'layer__leak'"),
        ({"space": {"layer__leak": (1, 0.1)}}, "upper limit of layer__leak"),
        ({"space": {"layer__leak": (0, 1, "log")}}, "lower limit"),
        ({"space": {"layer__leak": 0.5}}, "list of choices"),
        ({"space": {"horizon": [1, 2]}}, "compared on"),
        ({"space": {"leak": (0.1, 1)}}, "Did you mean 'layer__leak'"),
        ({"space": {"layer": [RandomLayer()], "layer__leak": (0.1, 1)}}, "no parameter"),
        ({"trials": 10**9}, "trials="),
        ({"time_limit": 0}, "time_limit=0"),
        ({"client": "tcp://127.0.0.1:1"}, "Client"),
        ({"journal": True}, "name of a file"),
    ],
)
def test_bad_arguments(narma, arguments, message):
    with pytest.raises(ValueError, match=message):
        rcsim.tune(Regressor(), *narma, **arguments)


def test_without_optuna_one_line_says_how_to_get_it(narma, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(ValueError, match="pip install optuna"):
        rcsim.tune(Regressor(), *narma)
    assert len(rcsim.word_length_study(Regressor(ESN(10)), *narma, bits=[8], seeds=1, trials=0).table) == 3


@pytest.mark.parametrize("limits", [(1e1, 2e1, "log"), (9.5, 20.5), range(10, 21), np.arange(10, 21)], ids=str)
def test_a_count_takes_each_whole_number_once(narma, limits):
    model, (u, y) = Regressor(ESN(5), random_state=0), narma
    table = rcsim.tune(model, u[:300], y[:300], space={"layer__units": limits}).search_
    assert sorted(table["layer__units"]) == list(range(10, 21)) and not table["failure"].any()


@pytest.mark.parametrize("space", [{"readout": [rcsim.Ridge(), rcsim.RLS(1e-6)]}, {"readout__solver": ["auto", "cg"]}])
def test_readouts_that_hold_out_other_rows_are_not_ranked(narma, space):
    with pytest.raises(ValueError, match="changes the rows that trials are compared on"):
        rcsim.tune(Regressor(ESN(5)), *narma, space=space)


def test_an_alpha_is_not_dropped_in_silence(narma):
    with pytest.warns(UserWarning, match="alpha=5 is not kept"):
        rcsim.tune(Regressor(ESN(5), rcsim.Ridge(5)), *narma, trials=2)
