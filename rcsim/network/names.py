"""What users call the parts of a fixed-point network, in `formats_`, traces, overflow counts and reports."""

from __future__ import annotations

from rcsim.network.formats import Format
from rcsim.network.integer_network import IntegerNetwork
from rcsim.network.integer_stages import IntegerDelayLoop, IntegerProduct, IntegerRecurrent, Sum, Term, Units
from rcsim.network.network import FEEDBACK, INPUT, Wired


def prefix(network: Wired, index: int) -> str:
    """Stages are told apart only where there are several before the readout."""
    return f"stage{index}." if len(network.hidden) > 1 else ""


def signal_name(network: Wired, signal: int) -> str:
    return {INPUT: "inputs", FEEDBACK: "outputs"}.get(signal) or f"{prefix(network, signal - 1)}states"


def named_terms(network: IntegerNetwork, index: int) -> dict[str, Term]:
    """The main matrix has the plain name, and each other that of the signal that it reads behind it."""
    stage = network.stages[index]
    main = "readout" if isinstance(stage, Sum) else f"{prefix(network, index)}weights"
    terms = {main: stage.loop} if isinstance(stage, IntegerRecurrent) else {}
    for signal, term in zip(network.wiring[index], network.reads(index), strict=False):
        name = f"{main}.{signal_name(network, signal)}" if terms else main
        while name in terms:  # A signal can be read twice.
            name += "'"
        terms[name] = term
    if isinstance(stage, IntegerDelayLoop):
        terms[f"{main}.line"] = stage.loop
    return terms


def named_formats(network: IntegerNetwork) -> dict[str, Format]:
    """In the order of a step."""
    formats = {"inputs": network.input_format}
    for index, stage in enumerate(network.stages):
        formats |= {name: term.format for name, term in named_terms(network, index).items()}
        if isinstance(stage, Sum):
            return formats | {"readout_accumulator": stage.accumulator, "outputs": stage.result}
        own = {"accumulator": stage.accumulator} if isinstance(stage, IntegerProduct) else {}
        if isinstance(stage, Units):
            own = {"accumulator": stage.sum.accumulator, "preactivation": stage.sum.result}
            own |= {"table": stage.table.format} if stage.table else {}
            own |= {"leak": stage.mix.format} if stage.mix.keep else {}
        own["states"] = network.codings[index + 1].format
        formats |= {prefix(network, index) + name: each for name, each in own.items()}
    raise AssertionError("A network has a readout.")
