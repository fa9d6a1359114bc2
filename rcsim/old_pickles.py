"""Lets pickles of version 1 find their classes, which they name by the modules of that release."""

from __future__ import annotations

from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

# For each module that is gone, the one that has its classes now. None stands for classes that are gone too: their
# fields then arrive in a `SimpleNamespace`, from which the object that held them takes what it needs.
MOVED: dict[str, str | None] = {
    "rcsim.analysis.capacities": "rcsim.analysis.states",
    "rcsim.data.recordings": None,
    "rcsim.devices.bench.alignment": "rcsim.devices.bench.sampling",
    "rcsim.estimators.bases": "rcsim.training.bases",
    "rcsim.estimators.export_report": "rcsim.deploy.report",
    "rcsim.estimators.overflows": "rcsim.trained.running",
    "rcsim.estimators.quantizing": "rcsim.trained.codes",
    "rcsim.estimators.tracking": "rcsim.estimators.streams",
    "rcsim.estimators.training": None,
    "rcsim.layers.autoencoder": "rcsim.layers.feedforward",
    "rcsim.layers.chi_squared": "rcsim.layers.feature_maps",
    "rcsim.layers.convolution": "rcsim.layers.feedforward",
    "rcsim.layers.fourier": "rcsim.layers.feature_maps",
    "rcsim.layers.polynomial": "rcsim.layers.feature_maps",
    "rcsim.network.integer_products": "rcsim.network.integer_stages",
    "rcsim.network.maps": "rcsim.network.stages",
    "rcsim.network.scope": "rcsim.network.stages",
    "rcsim.network.spiking": "rcsim.network.stages",
    "rcsim.readouts.folds": "rcsim.splits.folds",
    "rcsim.studies.holdout": None,
    "rcsim.studies.splits": None,
    "rcsim.studies.tasks": None,
    "rcsim.studies.twin": "rcsim.bench.twin",
    "rcsim.studies.word_length_results": "rcsim.studies.precision.results",
}


class Finder:
    """The last on `sys.meta_path`, so it is only asked for a module that does not exist."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The usual one will do."""

    def exec_module(self, module: ModuleType) -> None:
        home = MOVED[module.__name__]

        def find(name: str) -> Any:
            if not name[0].isupper():
                raise AttributeError(name)
            return getattr(import_module(home), name) if home else SimpleNamespace

        vars(module)["__getattr__"] = find
