"""What an export tells the user."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rcsim.devices import Verification


class ExportError(ValueError):
    """The exported model does not agree with the simulator. `verification` has the figures."""

    verification: Verification


@dataclass(frozen=True, kw_only=True)
class ExportReport(Verification):
    """What was written, the check that it passed, and what a step costs. docs/api.md lists the fields."""

    path: Path
    to: str
    size: int
    constants: int
    memory: int
    operations: int
    # None where the toolchain is missing, which `notes` then says.
    device: str | None
    notes: tuple[str, ...]
    # What ran the model in the place of a missing toolchain. The figures are then from there.
    stand_in: str | None = None
    # On the data, where that has targets; for int8, on its held-out part.
    nmse: float | None = None
    simulator_nmse: float | None = None
    accuracy: float | None = None
    simulator_accuracy: float | None = None
    # Of a TFLite file.
    input_coding: dict[str, Any] | None = None
    output_coding: dict[str, Any] | None = None
    accelerator: str | None = None
    npu_share: float | None = None
    cpu_operators: tuple[str, ...] = ()

    @property
    def checked(self) -> bool:
        return self.device is not None

    @property
    def passed(self) -> bool:
        return self.checked and super().passed

    def __str__(self) -> str:
        check = f"In {self.device} it {self.verdict}." if self.checked else "It was not checked."
        if self.stand_in:
            check = f"It was not checked in its own toolchain. In {self.stand_in}, the same model {self.verdict}."
        lines = [f"{self.path} ({self.to}, {self.size:,} bytes). {check}"]
        where = "On the held-out data" if self.held_out else "On this data"
        if self.nmse is not None:
            lines.append(f"{where} its NMSE is {self.nmse:.3g}, and the simulator's {self.simulator_nmse:.3g}.")
        if self.accuracy is not None:
            lines.append(
                f"{where} its accuracy is {self.accuracy:.1%}, and the simulator's {self.simulator_accuracy:.1%}."
            )
        if self.accelerator:
            rest = f"; the CPU runs {', '.join(self.cpu_operators)}" if self.cpu_operators else ""
            lines.append(f"Vela puts {self.npu_share:.0%} of the operators on the {self.accelerator}{rest}.")
        estimated = "an estimated " if self.accelerator else ""
        cycles = "" if self.cycles is None else f" in {estimated}{self.cycles:,} cycles"
        lines.append(
            f"A full step takes {self.operations:,} multiplications{cycles}, "
            f"with {self.constants:,} bytes of constants and {self.memory:,} of memory."
        )
        if self.instructions:
            lines.append(
                f"A step averages {self.instructions:,} instructions, "
                f"in firmware with {self.flash:,} bytes of flash and {self.ram:,} of RAM."
            )
        return "\n".join([*lines, *self.notes])
