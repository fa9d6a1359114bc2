"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model that train or save() wrote.")]
DataFiles = Annotated[
    list[Path],
    Argument(metavar="DATA...", help="Text tables or workbooks, or folders of them: one sequence each."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]

RenamedInputs = Annotated[
    list[str] | None,
    Option(
        "--input",
        metavar="COLUMN",
        help="The column for each of the model's inputs in turn, if its name differs.",
    ),
]
SequenceColumn = Annotated[
    str | None, Option("--sequence", metavar="COLUMN", help="The column that tells sequences apart.")
]

Fill = Annotated[
    str | None, Option(metavar="previous|linear", help="Fill gaps in the data. Otherwise they are errors.")
]
Delimiter = Annotated[str | None, Option(metavar="CHAR", help="Between cells, or tab or space. Found by default.")]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The decimal mark. Found by default.")]
Header = Annotated[str | None, Option(metavar="LINE|none", help="The line with the column names. Found by default.")]
Encoding = Annotated[str, Option(metavar="NAME", help="Of text files, such as cp1252 or utf-16.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="Of a workbook, or its number from 1.")]
