import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge

import rcsim
from rcsim import ESN, Classifier, Fixed, Regressor
from rcsim.studies.tuning import closed_loop

SERIES = rcsim.datasets.mackey_glass(3000).ravel()


def forecast_error(model, series, steps):
    origins = range(2000, len(series) - steps, 60)
    errors = [np.mean((model.forecast(series[:at], steps) - series[at : at + steps]) ** 2) for at in origins]
    return np.mean(errors) / series.var()


def test_the_objective_is_that_of_forecasts_by_a_ridge_that_never_saw_the_block():
    series, steps, washout, alpha = SERIES[:551], 15, 50, 1e-3
    model = Regressor(ESN(12), rcsim.Ridge(alpha), horizon=1, washout=washout, scale=False, precision="float64")
    model.set_params(random_state=0).fit(series, series)
    stage, features = model.network_.stages[0], np.column_stack([model.transform(series), series])
    errors = []
    for block in np.array_split(np.arange(washout, 550), 5):
        rest = np.setdiff1d(np.arange(washout, 550), block)
        ridge = Ridge(alpha).fit(features[rest], series[rest + 1])
        for origin in np.linspace(block[0], block[-1] - steps + 1, 4).astype(int):
            x, u = features[origin - 1, :-1], series[origin]
            for truth in series[origin + 1 : origin + 1 + steps]:
                x = np.tanh(stage.weights @ x + stage.input_weights[:, 0] * u + stage.bias)
                u = ridge.predict([[*x, u]])[0]
                errors.append((u - truth) ** 2 / series[washout + 1 :].var())
    goals = model.trained_.goals(model.trained_.examples(series, series))
    assert closed_loop.least_error(model._training, model.plan().readout, goals, steps) == (
        pytest.approx(np.mean(errors), rel=1e-3),
        alpha,
    )


@pytest.mark.slow
def test_on_a_noisy_series_it_forecasts_better_than_a_search_for_one_step():
    noisy = SERIES + np.random.default_rng(0).normal(0, 0.002, len(SERIES))
    model, train = Regressor(ESN(40), horizon=1, random_state=0), noisy[:2000]
    one, many = (rcsim.tune(model, train, train, trials=32, closed_loop=steps) for steps in (0, 60))
    assert forecast_error(many, noisy, 60) < forecast_error(one, noisy, 60)
    assert many.alpha_ == many.readout.alpha == many.search_.sort_values("error")["alpha"].iloc[0]
    assert np.array_equal(clone(many).fit(train, train).coef_, many.coef_)


@pytest.mark.parametrize(
    "model",
    [
        Regressor(ESN(20), horizon=1, precision=Fixed(14)),
        Regressor(ESN(20), rcsim.RLS(), horizon=[1, 3]),
        Regressor(ESN(20, feedback_scaling=0.1), horizon=1),
        Regressor(rcsim.NVAR(), horizon=1),
    ],
    ids=repr,
)
def test_other_models_with_several_sequences_and_an_input_that_is_given(model):
    frame = pd.DataFrame({"clock": np.sin(np.arange(1200)), "x": SERIES[:1200]})
    X = [frame[:700], frame[700:]]
    tuned = rcsim.tune(model.set_params(random_state=0), X, [part[["x"]] for part in X], trials=4, closed_loop=5)
    assert not any(tuned.search_["failure"]) and tuned.search_["error"].min() < 0.2


@pytest.mark.parametrize(
    ("model", "y", "steps", "message"),
    [
        (Regressor(ESN(10), horizon=1), SERIES**2, 10, "not the next values"),
        (Regressor(ESN(10)), SERIES, 10, "not the next values"),
        (Regressor(ESN(10), horizon=2), SERIES, 10, "horizon 1"),
        (Regressor(ESN(10), horizon=1), SERIES, 600, "too long"),
        (Regressor(ESN(10), horizon=1), SERIES, True, "closed_loop=True"),
        (Classifier(ESN(10)), SERIES > 1, 10, "for a Regressor"),
    ],
)
def test_what_has_no_such_loop_is_refused(model, y, steps, message):
    with pytest.raises(ValueError, match=message):
        rcsim.tune(model, SERIES, y, closed_loop=steps)
