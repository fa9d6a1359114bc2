"""The user's handle on a trained model, in scikit-learn's terms."""

from rcsim.estimators.classifier import Classifier
from rcsim.estimators.detector import Detector
from rcsim.estimators.estimator import Estimator
from rcsim.estimators.loading import average, load
from rcsim.estimators.regressor import Regressor

__all__ = ["Classifier", "Detector", "Estimator", "Regressor", "average", "load"]
