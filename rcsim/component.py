"""The base of everything that holds hyperparameters: layers, readouts and estimators."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cache
from typing import Any, Self

from sklearn.base import BaseEstimator

from rcsim import checks


class Component(BaseEstimator):
    """A scikit-learn estimator that answers a misspelt parameter with the right ones."""

    def __new__(cls, *args: Any, **parameters: Any) -> Self:
        if parameters:
            cls._require_known(parameters, cls._get_param_names())
        return super().__new__(cls)

    def set_params(self, **parameters: Any) -> Self:
        self._require_known((name.partition("__")[0] for name in parameters), self._get_param_names())
        return super().set_params(**parameters)

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """scikit-learn reads the signature for every copy, which is a tenth of a small trial."""
        return super()._get_param_names()

    @classmethod
    def _require_known(cls, names: Iterable[str], known: Collection[str]) -> None:
        for name in names:
            if name not in known:
                raise checks.ArgumentError(
                    f"{cls.__name__} has no parameter {name!r}.{checks.suggestion(name, known)} "
                    f"Its parameters are: {', '.join(known) or 'none'}."
                )


def one_line(value: Any) -> str:
    """A component with the settings that differ from the defaults, as one would type it."""
    is_shortened = type(value).__repr__ is BaseEstimator.__repr__
    return " ".join((value.__repr__(N_CHAR_MAX=5000) if is_shortened else str(value)).split())
