"""scikit-learn's linear models as readouts. It is imported only once such a readout is asked for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from rcsim.component import clone
from rcsim.network import Array, Dense
from rcsim.readouts.readout import Problem, Readout, Solution
from rcsim.readouts.states import States, require_room, solved

# These are in `linear_model` too, but predict an exponential or take no targets.
_NOT_LINEAR = ("PoissonRegressor", "GammaRegressor", "TweedieRegressor", "SGDOneClassSVM")
_SPARSE = ("Lasso", "Lars", "OrthogonalMatchingPursuit", "ARDRegression", "QuantileRegressor")
_CHECKED_ROWS = 200


@cache
def linear_models() -> dict[str, type]:
    """By name. A model file can name no other class."""
    from sklearn import base, cross_decomposition, discriminant_analysis, linear_model, svm

    kinds = [getattr(linear_model, name) for name in linear_model.__all__ if name not in _NOT_LINEAR]
    kinds += [svm.LinearSVC, svm.LinearSVR, svm.SVC, svm.SVR, svm.NuSVC, svm.NuSVR]
    kinds += [discriminant_analysis.LinearDiscriminantAnalysis, cross_decomposition.PLSRegression]
    return {kind.__name__: kind for kind in kinds if isinstance(kind, type) and issubclass(kind, base.BaseEstimator)}


@dataclass(eq=False, repr=False)
class ScikitLearn(Readout):
    """Fits a clone of the estimator on all the states, and keeps only its coefficients."""

    estimator: Any

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    @property
    def only_classifies(self) -> bool:
        return bool(self._tags.estimator_type == "classifier")

    @property
    def takes_weights(self) -> bool:
        from sklearn.utils.validation import has_fit_parameter

        return bool(has_fit_parameter(self.estimator, "sample_weight"))

    @property
    def is_sparse(self) -> bool:
        settings = self.estimator.get_params()
        if settings.get("penalty") in ("l1", "elasticnet", "l2", None) and "penalty" in settings:
            return settings["penalty"] in ("l1", "elasticnet")
        kinds = " ".join(kind.__name__ for kind in type(self.estimator).__mro__)
        return bool(np.any(settings.get("l1_ratio"))) or any(word in kinds for word in _SPARSE)

    @property
    def _tags(self) -> Any:
        from sklearn.utils import get_tags

        return get_tags(self.estimator)

    def check(self) -> None:
        is_known = isinstance(self.estimator, tuple(linear_models().values()))
        if not is_known or getattr(self.estimator, "kernel", "linear") != "linear":
            raise self._not_linear()

    def solve(self, problem: Problem) -> Solution:
        require_room(problem, self.name, 3)
        states = States.of(problem)

        def fit(outputs: Array, rows: Array) -> Dense:
            features = states.features if rows.all() else states.features[rows]
            targets, shares = states.targets[np.ix_(rows, outputs)], states.weights_of(rows)
            if self.only_classifies:
                return self._classifier(features, targets, shares, problem)
            groups = [targets] if not self._tags.target_tags.single_output else list(targets.T)
            parts = [self._fitted(features, group, shares, problem.seed) for group in groups]
            return Dense(np.vstack([part.weights for part in parts]), np.concatenate([part.bias for part in parts]))

        return solved(problem, states, fit, self.name, are_scores=self.only_classifies)

    def _classifier(self, features: Array, targets: Array, shares: Array | None, problem: Problem) -> Dense:
        count = targets.shape[1]
        if missing := int(np.count_nonzero(~targets.any(axis=0))):
            raise ValueError(f"{self.name} needs a row of every class, and {missing} of the {count} have none.")
        if count > 2 and hasattr(self.estimator, "kernel"):
            raise ValueError(f"{self.name} votes among pairs of classes, which no linear readout can. Use LinearSVC.")
        changes = {}
        if isinstance(by_label := getattr(self.estimator, "class_weight", None), dict):
            for label in by_label.keys() - set(problem.classes):
                raise ValueError(f"class_weight has {label!r}, which is not among the classes {list(problem.classes)}.")
            changes["class_weight"] = {code: by_label.get(label, 1.0) for code, label in enumerate(problem.classes)}
        found = self._fitted(features, targets.argmax(axis=1), shares, problem.seed, **changes)
        if count > 2:
            return found
        halves = np.array([-0.5, 0.5])
        return Dense(halves[:, None] * found.weights, halves * found.bias)

    def _fitted(self, features: Array, targets: Array, shares: Array | None, seed: int, **changes: Any) -> Dense:
        estimator = clone(self.estimator).set_params(**changes)
        parameters = estimator.get_params(deep=False)
        if parameters.get("random_state", 0) is None:
            estimator.set_params(random_state=seed)
        # With these off it would centre the states in place, which later fits still need.
        estimator.set_params(**{name: True for name in ("copy_X", "copy") if name in parameters})
        estimator.fit(features, targets, **({} if shares is None else {"sample_weight": shares}))
        coefficients = getattr(getattr(estimator, "estimator_", estimator), "coef_", None)
        if coefficients is None:
            raise self._not_linear()
        weights = np.array(coefficients, np.float64, order="C", ndmin=2)
        sample = features[:: 1 + len(features) // _CHECKED_ROWS]
        answers = (estimator.decision_function if self.only_classifies else estimator.predict)(sample)
        if not (np.isfinite(weights).all() and np.isfinite(answers).all()):
            raise ValueError(f"{self.name} found weights that are not finite. Check its settings.")
        # Not every estimator's intercept_ is for uncentred features, so it is taken from the answers.
        offsets = np.reshape(answers, (len(sample), -1)) - sample @ weights.T
        if np.ptp(offsets, axis=0).max() > 1e-6 * (np.abs(answers).max() + (np.abs(sample) @ np.abs(weights.T)).max()):
            raise self._not_linear()
        return Dense(weights, offsets.mean(axis=0))

    def _not_linear(self) -> ValueError:
        kernel = getattr(self.estimator, "kernel", None)
        return ValueError(
            f"readout={self.name}({f'kernel={kernel!r}' if kernel else ''}) is not a linear model, and a readout is "
            "only weights and an intercept. Give one such as Lasso, HuberRegressor, LinearSVC or LogisticRegression, "
            "and leave what is nonlinear to the layer."
        )


@dataclass(eq=False, repr=False)
class Described(Readout):
    """Stands in a loaded model for an estimator that the file could only describe. Its coefficients are kept."""

    takes_weights = True

    description: str

    def check(self) -> None:
        """Any text will do."""

    def solve(self, problem: Problem) -> Solution:
        raise ValueError(
            f"The model file holds the coefficients of {self.description}, but not that estimator itself. "
            "To train again, give it with set_params(readout=...)."
        )
