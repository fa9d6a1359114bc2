"""Readouts that care what the labels are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine, make_moons
from sklearn.linear_model import LogisticRegression

import rcsim


@pytest.mark.parametrize("names", [[1, 2, 3], ["red", "amber", "white"]])
def test_class_weights_go_to_the_classes_that_they_name(names):
    X, codes = load_wine(return_X_y=True)
    X, labels = (X - X.mean(axis=0)) / X.std(axis=0), np.array(names)[codes]
    peer = LogisticRegression(C=0.01, class_weight={names[0]: 30})
    model = rcsim.Classifier(rcsim.Identity(), peer, direct=False, precision="float64").fit(X, labels)
    assert_allclose(model.decision_function(X), peer.fit(X, labels).decision_function(X), atol=1e-5)
    with pytest.raises(ValueError, match="class_weight has 0, which is not among"):
        model.set_params(readout__class_weight={0: 2}).fit(X, labels)


@pytest.mark.filterwarnings("ignore:The int8 readout", "ignore::rcsim.OverflowWarning")
@pytest.mark.parametrize("kind", [rcsim.Classifier, rcsim.Regressor])
def test_an_ensemble_and_an_export_leave_unlabelled_rows_out(kind, tmp_path):
    X, labels = make_moons(300, noise=0.06, random_state=0)
    few = np.where(np.arange(300) < 30, labels, -1 if kind is rcsim.Classifier else np.nan)
    model = kind(rcsim.RandomLayer(60), rcsim.ManifoldRidge(), random_state=0).fit(X, few)
    score, ensemble = model.score(X[:30], labels[:30]), rcsim.average([model, model])
    assert ensemble.score(X, few) == pytest.approx(score, abs=1e-4)
    assert ensemble.quantize(rcsim.Fixed(16), X, few).score(X, few) == pytest.approx(score, abs=0.05)
    for to in ("onnx", "onnx-int8"):
        report = model.export(tmp_path / "model.onnx", to, (X, few))
        own = report.simulator_accuracy if kind is rcsim.Classifier else 1 - report.simulator_nmse
        # An int8 export is scored on the rows that it held out.
        assert own == pytest.approx(score, abs=1e-4 if to == "onnx" else 0.01)


@pytest.mark.parametrize("missing", [{}, {"na_object": None}])
def test_labels_of_numpys_string_type_work_and_are_saved(missing, tmp_path):
    X, codes = load_wine(return_X_y=True)
    labels = np.array(["red", "amber", "white"], np.dtypes.StringDType(**missing))[codes]
    if missing:
        labels[::9] = None
    rcsim.Classifier(rcsim.Identity()).fit(X, labels).save(tmp_path / "model.h5")
    loaded = rcsim.load(tmp_path / "model.h5")
    assert loaded.score(X, labels) > 0.98 and loaded.predict(X)[1] == "red"
    assert rcsim.Classifier(rcsim.Identity()).partial_fit(X[:9], labels[:9], labels[[1, 70, -2]]).predict(X)[1] == "red"
