"""rcsim demo"""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rcsim.cli import options, terminal

_STEPS = 10_000


def demo(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for its files.")] = Path(
        "rcsim-demo"
    ),
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Train, save, export and check reservoirs, one of them in fixed point. Needs no file."""
    import rcsim
    from rcsim.cli.working import working
    from rcsim.data.results import save_csv
    from rcsim.studies.evaluation.contest import Contest
    from rcsim.tables.collecting import collect
    from rcsim.tables.sources import read_tables

    if output.exists() and not output.is_dir():
        raise ValueError(f"{output} is a file, and the demo needs a folder. Name another with -o.")
    output.mkdir(parents=True, exist_ok=True)
    table = output / "narma10.csv"
    u, y = rcsim.datasets.narma(_STEPS, random_state=0)
    _require_own(table, u[0], force)
    save_csv(table, [("u", u), ("y", y)], force)
    data = collect(read_tables([table]), ["u"], ["y"])
    contest = Contest.of_arrays(rcsim.Regressor(rcsim.ESN(), random_state=0).plan(), data, None, 0.2, None)

    scores, checks = {}, []
    made: dict[str, Any] = {}
    models: tuple[tuple[str, str, Any, Any], ...] = (
        ("esn", "ESN(200)", rcsim.ESN(200), "float32"),
        ("delay", "DelayLine(200)", rcsim.DelayLine(200), "float32"),
        ("fixed", "ESN(200) in 16 bits", rcsim.ESN(200), rcsim.Fixed(16)),
    )
    for name, title, layer, precision in models:
        saved, graph = output / f"{name}.h5", output / f"{name}.onnx"
        with working(f"Training and exporting the {title}"):
            model = rcsim.Regressor(layer, precision=precision, random_state=0).fit(contest.examples, None)
            outcome = contest.outcome(model.trained_, model.plan())
            model.save(saved, force=force)
            check = rcsim.load(saved).export(graph, data=data.inputs.values, force=force)
        scores[title] = outcome.scores
        verdict = "equal bit for bit" if check.exact else f"the largest error is {check.max_error:.1e}"
        checks.append(f"  {graph}: in {check.device} over {check.steps:,} steps, {verdict}")
        made[name] = {
            "model": str(saved),
            "graph": str(graph),
            "test_nmse": outcome.scores["nmse"],
            "max_error": check.max_error,
        }

    if as_json:
        terminal.say_json({"data": str(table), "models": made, "baselines": outcome.baselines})
        return
    terminal.say(f"NARMA10: predict y from u, which takes memory and nonlinearity. {_STEPS:,} steps are in {table}.\n")
    terminal.say_scores(
        "Test on the last fifth", scores | {f"linear, {outcome.taps} taps": outcome.baselines["linear"]}
    )
    terminal.say(f"\nSaved {', '.join(entry['model'] for entry in made.values())}.")
    terminal.say("\n".join(["Exported, and checked against the simulator:", *checks]))
    names = (table.name, "esn.h5", "mine.h5", "mine.html", "predictions.csv", "study.html")
    csv, esn, mine, page, out, report = (shlex.quote(str(output / name)) for name in names)
    terminal.say(
        "\nTry next:\n"
        f"  rcsim info {esn}\n"
        f"  rcsim predict {esn} {csv} -o {out}\n"
        f"  rcsim train {csv} --target y --units 500 --set input_scaling=0.03 --report {page} -o {mine}\n"
        f"  rcsim study {csv} --target y --units 100 --bits 8,12,16 -o {report}"
    )


def _require_own(table: Path, first: float, force: bool) -> None:
    """An earlier demo shows by its table. Without that, models and graphs of the same names are the user's."""
    from rcsim.deploy.targets import ONNX
    from rcsim.files import Kind, require_replaceable
    from rcsim.store.container import MODEL

    def is_own(path: Path) -> bool:
        with path.open("rb") as stream:
            return stream.read(100).startswith(f"u,y\n{first},".encode())

    name = "from an earlier demo"
    require_replaceable(table, Kind(name, is_own), force)
    has_run = table.exists() and is_own(table)
    for stem in ("esn", "delay", "fixed"):
        for suffix, kind in {".h5": MODEL, ".onnx": ONNX.kind}.items():
            require_replaceable(table.with_name(stem + suffix), kind if has_run else Kind(name, lambda _: False), force)
