"""Opening a device from its profile: a TOML file that names a driver and its settings."""

from __future__ import annotations

import inspect
import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rcsim import checks
from rcsim.devices.driver import Driver, Model
from rcsim.devices.onnx_runtime import OnnxRuntime
from rcsim.devices.simulator import Simulator
from rcsim.files import PathLike, assets

_DRIVERS: dict[str, Callable[..., Driver]] = {"simulator": Simulator, "onnxruntime": OnnxRuntime}


def connect(
    profile: PathLike, model: Model | None = None, *, address: PathLike | None = None, **settings: Any
) -> Driver:
    """Opens a built-in profile ("simulator", "onnxruntime") or a TOML file. `settings` override its own."""
    built_in = {path.stem: path for path in sorted(assets("devices").glob("*.toml"))}
    path = Path(profile)
    if path.suffix != ".toml":
        path = built_in[checks.choice("profile", os.fspath(profile), built_in, also="a .toml file")]
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        settings = dict(document.get("settings", {})) | settings
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a valid profile: {error}") from None
    driver = _DRIVERS[checks.choice("driver", document.get("driver"), _DRIVERS)]
    known = list(inspect.signature(driver).parameters)[2:]
    for name in settings:
        if name not in known:
            raise ValueError(f"{path.stem} has no setting {name!r}. Its settings are: {', '.join(known) or 'none'}.")
    return driver(model, None if address is None else os.fspath(address), **settings)
