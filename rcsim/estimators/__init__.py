"""The user's handle on a trained model, in scikit-learn's terms."""

from rcsim.estimators.classifier import Classifier
from rcsim.estimators.estimator import Estimator
from rcsim.estimators.loading import average, load
from rcsim.estimators.regressor import Regressor

__all__ = ["Classifier", "Estimator", "Regressor", "average", "load"]
