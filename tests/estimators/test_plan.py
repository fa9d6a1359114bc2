"""A plan stands for an estimator's parameters wherever scikit-learn is not wanted."""

import pytest

from rcsim import ESN, Classifier, Fixed, Regressor
from rcsim.component import clone, one_line


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_a_plan_has_the_defaults_of_its_estimator(kind):
    plan = kind().plan()
    assert plan.for_task(type(plan.task)).given == kind().get_params()


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (Regressor(), {"layer__leak": 0.5, "readout__alpha": 1.0, "horizon": [1, 3]}),
        (Classifier(ESN(5), precision=Fixed(8)), {"pool": "mean", "precision__states": 10, "layer__units": 7}),
    ],
)
def test_a_plan_changes_as_its_estimator_does_and_leaves_the_old_one_alone(model, settings):
    plan, text, other = model.plan(), one_line(model), clone(model, **settings)
    changed = plan.changed(**settings)
    assert str(changed) == one_line(other)
    assert changed.settings.keys() == other.get_params().keys()
    assert repr(changed.task) == repr(other.plan().task)
    assert str(plan) == text
