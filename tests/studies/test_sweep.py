import numpy as np
import pytest

import rcsim
from rcsim import ESN, Classifier, Fixed, RandomLayer, Regressor

U, Y = rcsim.datasets.narma(1000, random_state=0)


def test_each_row_is_that_model_trained_on_the_start_and_tested_on_the_end():
    grid = {"layer__spectral_radius": np.array([0.5, 0.9]), "layer__leak": (0.3, 1.0), "readout__alpha": [1e-3]}
    table = rcsim.sweep(Regressor(ESN(15), random_state=7), U, Y, grid, seeds=2, metric="rmse")
    assert list(table) == [*grid, "seed", "error", "alpha", "seconds", "failure"]
    assert len(table.drop_duplicates([*grid, "seed"])) == 8 and set(table["seed"]) == {7, 8}
    for row in table.to_dict("records"):
        model = Regressor(ESN(15), random_state=row["seed"]).set_params(**{name: row[name] for name in grid})
        misses = model.fit(U[:800], Y[:800]).predict(U)[800:] - Y[800:]
        assert row["error"] == pytest.approx(np.sqrt(np.mean(misses**2)), rel=1e-4)
    assert table.pivot_table("error", "layer__leak", "layer__spectral_radius").shape == (2, 2)


def test_layers_and_arithmetics_share_the_split_of_a_series():
    grid = {"layer": [RandomLayer(20), ESN(20)], "precision": ["float32", Fixed(4)]}
    errors = rcsim.sweep(Regressor(RandomLayer()), U, Y, grid, seeds=[3])["error"]
    assert errors[2] < 0.6 and errors[2] < errors[3] and errors[0] > errors[2] + 0.2


def test_a_classifier_is_judged_by_its_mistakes(tones):
    table = rcsim.sweep(
        Classifier(ESN(10), pool="mean", random_state=0), *tones, {"layer__input_scaling": [0, 1]}, seeds=1
    )
    assert table["error"][0] > 0.2 > table["error"][1] and table.attrs["metric"] == "share misclassified"


def test_a_model_that_diverges_keeps_its_row():
    model = Regressor(ESN(10, activation="identity"))
    with pytest.warns(UserWarning, match="2 of 4 models failed"):
        table = rcsim.sweep(model, U, Y, {"layer__spectral_radius": [0.5, 3]}, seeds=2)
    assert list(np.isinf(table["error"])) == [False, False, True, True] and "finite" in table["failure"][2]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ([0.1], "grid="),
        ({"layer__leak": 0.5}, "list of one or more"),
        ({"layer__topology": "ring"}, "list of one or more"),
        ({"layer__laek": [0.5]}, "Did you mean 'layer__leak'"),
        ({"random_state": [1, 2]}, "as seeds"),
        ({"layer__units": range(1, 10**12)}, "over the limit"),
        ({"layer__leak": [2, 3]}, "leak=2.*Every model"),
    ],
)
def test_bad_grids(grid, message):
    with pytest.raises(ValueError, match=message):
        rcsim.sweep(Regressor(), U, Y, grid)
