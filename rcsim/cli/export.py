"""rcsim export"""

import math
from pathlib import Path
from typing import Annotated

from typer import Option

from rcsim.cli import options, terminal


def export(
    model_file: options.ModelFile,
    output: Annotated[Path, Option("--output", "-o", metavar="PATH", help="The file to write.")],
    to: Annotated[
        str, Option(metavar="TARGET", help="onnx (one step, for any toolchain) or onnx-sequence (for hosts).")
    ] = "onnx",
    data: Annotated[
        Path | None, Option(metavar="FILE", help="Inputs to check on. By default, those stored in the model.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="NAME=VALUE",
            help="Such as tolerance=0.001, in standard deviations of the target.",
        ),
    ] = None,
    inputs: options.RenamedInputs = None,
    sequence: options.SequenceColumn = None,
    fill: options.Fill = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    encoding: options.Encoding = "utf-8-sig",
    sheet: options.Sheet = None,
    as_json: options.Json = False,
) -> None:
    """Export a model, once it has run like the simulator."""
    from dataclasses import asdict

    from rcsim.cli.reading import Reader, for_model, require_output
    from rcsim.cli.working import working
    from rcsim.estimators import load
    from rcsim.estimators.deployment import ExportError
    from rcsim.studies.specs import parse_settings

    if data is None and (inputs or sequence or fill):
        raise ValueError("--input, --sequence and --fill describe the data to check on, so they need --data.")
    model = load(model_file)
    chosen = parse_settings(settings or [], ["tolerance"], "an export")
    require_output(output, model_file, data)
    with working("Checking"):
        probe = None
        if data is not None:
            sources = Reader(delimiter, decimal, header, encoding, sheet).read([data], output)
            probe = for_model(model, sources, inputs, sequence, fill).inputs.parts()
        try:
            report = model.export(output, to, probe, **chosen)
        except ExportError as error:
            if as_json:
                figures = {
                    name: None if value == math.inf else value for name, value in vars(error.verification).items()
                }
                terminal.say_json(figures | {"passed": False})
            raise
    if as_json:
        terminal.say_json(asdict(report) | {"path": str(report.path), "passed": report.passed})
    else:
        terminal.say(f"Wrote {report}")
