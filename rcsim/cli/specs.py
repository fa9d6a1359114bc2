"""An estimator from words: the name of a model or a TOML file, and NAME=VALUE settings."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from rcsim import checks, readouts
from rcsim.cli.models import MODELS, SIZES
from rcsim.estimators import Classifier, Regressor
from rcsim.files import read_toml
from rcsim.fixed import Fixed
from rcsim.fixed.settings import changed, require_fixed
from rcsim.layers import LAYERS, Layer
from rcsim.network import Format

_OWN_SETTINGS = ("washout", "direct", "scale", "precision")
_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}


def build(
    estimator: Regressor | Classifier, model: str, units: int | None, bits: int | None, settings: Sequence[str]
) -> None:
    """Sets the estimator's layer, readout and own settings."""
    if model.lower().endswith(".toml"):
        estimator.set_params(**_read_spec(Path(model)))
    else:
        name = checks.choice("--model", model.lower(), MODELS, also="a .toml file")
        estimator.set_params(readout=readouts.Ridge(), **MODELS[name]())
    if bits is not None:
        template = estimator.precision if isinstance(estimator.precision, Fixed) else Fixed()
        estimator.set_params(precision=changed(template, bits=bits))
    settings = _after_readout(estimator, settings)
    names = _setting_names(estimator)
    if units is not None:
        size = next((names[name] for name in SIZES if name in names), None)
        if size is None:
            raise ValueError(f"--units does not apply to {model}, which has no single size.")
        estimator.set_params(**{size: units})
    for name, value in parse_settings(settings, names, "this model").items():
        estimator.set_params(
            **{names[name]: _as_format(name, value) if names[name].startswith("precision__") else value}
        )
    if isinstance(estimator.precision, Fixed):
        require_fixed("precision", estimator.precision)


def space_of(estimator: Regressor | Classifier, ranges: Sequence[str] | None) -> dict[str, Any] | None:
    """A search's space, from NAME=LOW:HIGH, NAME=LOW:HIGH:log or NAME=A,B,C."""
    names = {"readout": "readout"} | _setting_names(estimator)
    texts = _texts("--space", ranges or (), names, "this model")
    return {
        names[name]: tuple(_value(part.strip()) for part in text.split(":"))
        if ":" in text
        else [_value(part.strip()) for part in text.split(",")]
        for name, text in texts.items()
    } or None


def parse_settings(settings: Sequence[str], known: Collection[str], owner: str) -> dict[str, Any]:
    return {name: _value(text) for name, text in _texts("--set", settings, known, owner).items()}


def _texts(option: str, settings: Sequence[str], known: Collection[str], owner: str) -> dict[str, str]:
    parsed = {}
    for setting in settings:
        name, is_pair, text = (part.strip() for part in setting.partition("="))
        if not is_pair:
            raise ValueError(f"{option} takes NAME=VALUE, but got {setting!r}.")
        if (name := name.replace("-", "_")) not in known:
            name = name.removeprefix("layer__").removeprefix("readout__").removeprefix("precision__")
        if name not in known:
            if "precision" in known and name in Fixed().get_params():
                raise ValueError(f"{option} {setting} is for fixed point, so it needs --bits.")
            raise ValueError(
                f"{option} {setting}: {owner} has no setting {name!r}.{checks.suggestion(name, known)} "
                f"Its settings are: {', '.join(known)}."
            )
        parsed[name] = text
    return parsed


def _after_readout(estimator: Regressor | Classifier, settings: Sequence[str]) -> list[str]:
    """Takes readout=KIND first, since the other settings depend on it. With a number, that is a word length."""
    others = []
    for setting in settings:
        name, _, text = (part.strip() for part in setting.partition("="))
        if name == "readout" and text and isinstance(_value(text), str):
            estimator.set_params(readout=readouts.named(text, {}))
        else:
            others.append(setting)
    return others


def _setting_names(estimator: Regressor | Classifier) -> dict[str, str]:
    """From the short name of each setting to scikit-learn's. In fixed point, `weights` is their word length.

    Where two share a short name, the readout has it, and the other keeps its whole name.
    """
    whole = [name for name in estimator.get_params() if "__" in name]
    nested = {name.partition("__")[2]: name for name in whole}
    shortened = set(nested.values())
    nested |= {name: name for name in whole if name not in shortened}
    return nested | {name: name for name in _OWN_SETTINGS if name != "precision" or "bits" not in nested}


def _as_format(name: str, value: Any) -> Any:
    """A format is written as word, fraction and perhaps signed: 8,7 in a setting and [8, 7] in a file."""
    if not isinstance(value, list | tuple):
        return value
    if len(value) not in (2, 3):
        raise ValueError(
            f"{name}={value!r} is no format. Give its word and fraction, and then False if it has no sign."
        )
    return Format(*value)


def _value(text: str) -> Any:
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text.removeprefix("Format"))
    except (MemoryError, OverflowError, RecursionError, SyntaxError, TypeError, ValueError):
        return text


def _read_spec(path: Path) -> dict[str, Any]:
    try:
        spec = read_toml(path)
        for name in spec:
            checks.choice("each key", name, ("layer", "readout", *_OWN_SETTINGS))
        if not isinstance(spec.get("readout", {}), dict):
            raise ValueError("readout is a table, such as [readout] followed by alpha = 1e-6.")
        if isinstance(table := spec.get("precision"), dict):
            spec["precision"] = Fixed(**{name: _as_format(name, value) for name, value in table.items()})
        readout = dict(spec.get("readout", {}))
        return spec | {
            "layer": _layer(spec.get("layer")),
            "readout": readouts.named(readout.pop("kind", "ridge"), readout),
        }
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _layer(table: Any) -> Layer:
    if not isinstance(table, dict):
        raise ValueError('A layer is a table with a kind, such as [layer] followed by kind = "ESN".')
    kinds = {kind.__name__: kind for kind in LAYERS}
    parameters = dict(table)
    kind = kinds[checks.choice("kind", parameters.pop("kind", None), kinds)]
    if "kernel" in parameters and "kind" in inspect.signature(kind).parameters:
        parameters["kind"] = parameters.pop("kernel")  # In a file, "kind" is taken.
    for name, parameter in inspect.signature(kind.__init__).parameters.items():
        is_needed = parameter.kind is parameter.POSITIONAL_OR_KEYWORD and parameter.default is parameter.empty
        if is_needed and name not in (*parameters, "self"):
            raise ValueError(f"A layer of kind {kind.__name__} needs {name}.")
    if isinstance(parameters.get("layers"), list):
        parameters["layers"] = [_layer(member) for member in parameters["layers"]]
    return kind(**parameters)
