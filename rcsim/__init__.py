"""Fast reservoir computing, from simulation to a checked export.

Names are imported when they are first used: scikit-learn and Numba take seconds, and `rcsim --help` needs neither.
"""

from __future__ import annotations

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rcsim.old_pickles import Finder

if TYPE_CHECKING:
    from rcsim import analysis, bench, datasets, devices, metrics
    from rcsim.estimators import Classifier, Regressor, average, load
    from rcsim.estimators.export_report import ExportError
    from rcsim.estimators.overflows import OverflowWarning
    from rcsim.estimators.reservoirpy_import import from_reservoirpy
    from rcsim.fixed import Fixed
    from rcsim.layers import (
        ESN,
        NVAR,
        AdditiveChi2,
        DelayLine,
        Fastfood,
        Hardware,
        Identity,
        Kernel,
        Liquid,
        Nystroem,
        Parallel,
        RadialBasis,
        RandomAutoencoder,
        RandomConv,
        RandomFourier,
        RandomLayer,
        RandomMaclaurin,
        RandomProjection,
        Stack,
        Taps,
    )
    from rcsim.network import Format
    from rcsim.readouts import BPDC, LMS, RLS, ManifoldRidge, Pocket, Ridge
    from rcsim.simulate import options
    from rcsim.studies.search import tune
    from rcsim.studies.sweeps import sweep
    from rcsim.studies.word_lengths import word_length_study
    from rcsim.tables.reading import read_table

__all__ = [
    "BPDC",
    "ESN",
    "LMS",
    "NVAR",
    "RLS",
    "AdditiveChi2",
    "Classifier",
    "DelayLine",
    "ExportError",
    "Fastfood",
    "Fixed",
    "Format",
    "Hardware",
    "Identity",
    "Kernel",
    "Liquid",
    "ManifoldRidge",
    "Nystroem",
    "OverflowWarning",
    "Parallel",
    "Pocket",
    "RadialBasis",
    "RandomAutoencoder",
    "RandomConv",
    "RandomFourier",
    "RandomLayer",
    "RandomMaclaurin",
    "RandomProjection",
    "Regressor",
    "Ridge",
    "Stack",
    "Taps",
    "analysis",
    "average",
    "bench",
    "datasets",
    "devices",
    "from_reservoirpy",
    "load",
    "metrics",
    "options",
    "read_table",
    "sweep",
    "tune",
    "word_length_study",
]

sys.meta_path.append(Finder())

_MODULES = ("analysis", "bench", "datasets", "devices", "metrics")
# Every other name is a layer.
_HOMES = {
    "tables.reading": ("read_table",),
    "estimators": ("Classifier", "Regressor", "average", "load"),
    "estimators.export_report": ("ExportError",),
    "estimators.overflows": ("OverflowWarning",),
    "estimators.reservoirpy_import": ("from_reservoirpy",),
    "fixed": ("Fixed",),
    "network": ("Format",),
    "readouts": ("BPDC", "LMS", "RLS", "ManifoldRidge", "Pocket", "Ridge"),
    "simulate": ("options",),
    "studies.search": ("tune",),
    "studies.sweeps": ("sweep",),
    "studies.word_lengths": ("word_length_study",),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("rcsim")
    if name in _MODULES:
        return import_module(f"rcsim.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"rcsim.{home}"), name)
    if name in __all__:
        return getattr(import_module("rcsim.layers"), name)
    raise AttributeError(f"module 'rcsim' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
