import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from rcsim import ESN, Classifier

X = np.random.default_rng(0).normal(size=(120, 3))
LABELS = X.argmax(axis=1)
HOT, STACK = np.eye(3)[LABELS], X.reshape(12, 10, 3)


@pytest.mark.parametrize(
    ("X", "one_hot", "labels", "pool"),
    [
        (X, HOT, LABELS, None),
        (X, HOT.astype(bool).tolist(), LABELS, None),
        (X, csr_array(HOT), LABELS, None),
        (X, pd.DataFrame(HOT, columns=["up", "down", "flat"]), np.array(["up", "down", "flat"])[LABELS], None),
        (X, np.where(X[:, :1] > 1, np.nan, HOT), np.where(X[:, 0] > 1, None, LABELS), None),
        (STACK, HOT.reshape(12, 10, 3), LABELS.reshape(12, 10), None),
        (list(STACK), list(HOT.reshape(12, 10, 3)), list(LABELS.reshape(12, 10)), None),
        (STACK, HOT[:12], LABELS[:12], "mean"),
        (list(STACK), list(HOT[:12]), LABELS[:12], "mean"),
    ],
    ids=range(9),
)
def test_one_hot_labels_train_and_score_as_the_labels_do(X, one_hot, labels, pool):
    ours, plain = (Classifier(ESN(10), pool=pool, random_state=0).fit(X, y) for y in (one_hot, labels))
    assert np.array_equal(ours.coef_, plain.coef_) and np.array_equal(ours.predict(X), plain.predict(X))
    assert ours.score(X, one_hot) == plain.score(X, one_hot) == plain.score(X, labels)


def test_the_columns_of_an_array_are_a_fitted_models_classes(tmp_path):
    model = Classifier(ESN(10)).fit(X, LABELS + 1)
    np.save(tmp_path / "y.npy", HOT)
    assert model.score(X, HOT) == model.score(X, tmp_path / "y.npy") == model.score(X, LABELS + 1)


@pytest.mark.parametrize("row", [[1, 1, 0], [0, 0, 0], [0.5, 0.5, 0], [1, 2, 0]])
def test_anything_else_in_columns_is_refused(row):
    with pytest.raises(ValueError, match="its row 119 is not one-hot"):
        Classifier(ESN(10)).fit(X, np.vstack([HOT[:-1], row]))
