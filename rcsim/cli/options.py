"""The arguments that several commands take."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model that train or save() wrote.")]
DataFiles = Annotated[
    list[Path],
    Argument(
        metavar="DATA...", help="Text tables, workbooks, .npy, .npz, .mat, HDF5, Parquet or .ts files, or folders."
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, Option("--force", help="Replace the output even if it is another kind of file, or was edited.")]

Targets = Annotated[
    list[str] | None,
    Option("--target", metavar="COLUMN", help="What to predict: a name, a number from 0, or an array. May repeat."),
]
Inputs = Annotated[
    list[str] | None,
    Option("--input", metavar="COLUMN", help="What to predict it from. May repeat. By default, the other columns."),
]
Horizon = Annotated[str, Option(metavar="H|A:B", help="Steps ahead: 24, every one from 1:24, or 1,6,24.")]
Classify = Annotated[bool, Option("--classify", help="The target is a class. Subfolders may give it.")]
Pool = Annotated[str | None, Option(metavar="mean|last|max", help="Classify whole sequences.")]
Window = Annotated[int | None, Option(metavar="N", min=1, help="Cut recordings into sequences of N steps.")]
Hop = Annotated[int | None, Option(metavar="N", min=1, help="Steps between windows. By default, no overlap.")]
Model = Annotated[
    str,
    Option(
        metavar="NAME",
        help="esn, delay, nvar, liquid, rvfl, elm, rbf, fourier, fastfood, maclaurin, chi2, nystroem, kernel, "
        "projection, conv, autoencoder, taps, linear, or a TOML file.",
    ),
]
Units = Annotated[int | None, Option(metavar="N", help="The size of the layer.")]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="Such as leak=0.3, alpha=1e-6, readout=rls or, in fixed point, states=12. May repeat.",
    ),
]
Split = Annotated[
    str | None, Option(metavar="last|random", help="By default the last part of a series, else a random one.")
]
Seed = Annotated[int, Option(metavar="S", min=0, help="For the weights and the split.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="The Dask scheduler whose workers share the work.")]
Space = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=LOW:HIGH[:log]|A,B",
        help="What to search, in place of the default: leak=0.1:1 or topology=ring,random. May repeat.",
    ),
]
TimeLimit = Annotated[float | None, Option(metavar="SECONDS", help="End the search then, with the trials it has.")]
Journal = Annotated[
    Path | None, Option(metavar="FILE", help="Keep the trials here. The same command then goes on after them.")
]

RenamedInputs = Annotated[
    list[str] | None,
    Option(
        "--input",
        metavar="COLUMN",
        help="The column for each of the model's inputs in turn, if its name differs.",
    ),
]
RenamedTargets = Annotated[
    list[str] | None,
    Option(
        "--target", metavar="COLUMN", help="The column for each of the model's targets in turn, if its name differs."
    ),
]
SequenceColumn = Annotated[
    str | None, Option("--sequence", metavar="COLUMN", help="The column that tells sequences apart.")
]


@dataclass(frozen=True)
class Reading:
    """How data files are read. A command gets these options by `with_reading`."""

    fill: Annotated[
        str | None, Option(metavar="previous|linear", help="Fill gaps in the data. Otherwise they are errors.")
    ] = None
    delimiter: Annotated[
        str | None, Option(metavar="CHAR", help="Between cells, or tab or space. Found by default.")
    ] = None
    decimal: Annotated[str | None, Option(metavar=".|,", help="The decimal mark. Found by default.")] = None
    header: Annotated[
        str | None, Option(metavar="LINE|none", help="The line with the column names. Found by default.")
    ] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of text files, such as cp1251. Found by default.")] = (
        None
    )
    missing: Annotated[
        list[str] | None,
        Option(metavar="CODE|none", help="What stands for a gap. May repeat. By default, a usual code such as -999."),
    ] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="Of a workbook, or its number from 1.")] = None
    variable: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="An array in .npz, .mat or HDF5, or a pattern. May repeat. By default, all."),
    ] = None
    transpose: Annotated[bool, Option("--transpose", help="The arrays have a column for each step.")] = False
    axes: Annotated[
        str | None, Option(metavar="A,B,C", help="Those of an array in turn, such as steps,sequences,columns.")
    ] = None
    row_sequences: Annotated[
        str | None, Option(metavar="COLUMN|none", help="Each row is a sequence, and this column has its label.")
    ] = None


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of `Reading` in the place of the command's parameter `reading`."""
    shared, own = inspect.signature(Reading).parameters, inspect.signature(command).parameters
    parameters = [
        each.replace(kind=each.KEYWORD_ONLY)
        for name in own
        for each in (shared.values() if name == "reading" else [own[name]])
    ]

    @wraps(command)
    def run(**given: Any) -> None:
        reading = Reading(**{name: given.pop(name) for name in shared})
        command(**given, reading=reading)

    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
