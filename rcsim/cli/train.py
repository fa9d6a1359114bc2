"""rcsim train"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rcsim.cli import options, terminal

if TYPE_CHECKING:
    from rcsim.data.recordings import Recordings, Source
    from rcsim.data.tables import Table
    from rcsim.studies.holdout import Outcome
    from rcsim.studies.scoring import Model
    from rcsim.studies.splits import Split

_MOST_HORIZONS = 10_000


def train(
    data: options.DataFiles,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL.h5", help="Where to save the model.")],
    target: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="What to predict: a name, or a number from 0. May repeat."),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        Option(
            "--input",
            metavar="COLUMN",
            help="What to predict it from. May repeat. By default, the numeric columns.",
        ),
    ] = None,
    horizon: Annotated[str, Option(metavar="H|A:B", help="Steps ahead: 24, every one from 1:24, or 1,6,24.")] = "0",
    sequence: options.SequenceColumn = None,
    classify: Annotated[bool, Option("--classify", help="The target is a class. Subfolders may give it.")] = False,
    pool: Annotated[str | None, Option(metavar="mean|last", help="Classify whole sequences.")] = None,
    window: Annotated[int | None, Option(metavar="N", min=1, help="Cut recordings into sequences of N steps.")] = None,
    hop: Annotated[
        int | None, Option(metavar="N", min=1, help="Steps between windows. By default, no overlap.")
    ] = None,
    model: Annotated[str, Option(metavar="NAME", help="esn, delay, rvfl, elm, taps, linear, or a TOML file.")] = "esn",
    units: Annotated[int | None, Option(metavar="N", help="The size of the layer.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Such as leak=0.3 or alpha=1e-6. May repeat."),
    ] = None,
    test: Annotated[float, Option(metavar="SHARE", help="The share to hold out; 0 trains on everything.")] = 0.2,
    split: Annotated[
        str | None,
        Option(metavar="last|random", help="By default the last part of a series, else a random one."),
    ] = None,
    seed: Annotated[int, Option(metavar="S", min=0, help="For the weights and the split.")] = 0,
    fill: options.Fill = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    encoding: options.Encoding = "utf-8-sig",
    sheet: options.Sheet = None,
    as_json: options.Json = False,
) -> None:
    """Train a model, test it beside two baselines, and save it."""
    from dataclasses import replace

    from rcsim.cli.reading import Reader, check_time, require_output
    from rcsim.cli.working import working
    from rcsim.data.recordings import collect
    from rcsim.studies import holdout, scoring, specs, splits

    horizons = _horizons(horizon)
    estimator = _estimator(classify, pool, horizons, seed)
    specs.build(estimator, model, units, settings or [])
    if not target and not classify:
        raise ValueError("Name the column to predict with --target.")
    if hop and not window:
        raise ValueError("--hop is the distance between windows, so it needs --window.")
    cut = (window, hop or window) if window else None
    require_output(output, Path(model), *data)

    with working("Reading"):
        sources = Reader(delimiter, decimal, header, encoding, sheet).read(data, output)
    table = sources[0].table
    targets = [table.find(name) for name in target or ()]
    sequence = None if sequence is None else table.find(sequence)
    names = _input_names(table, inputs, targets, sequence, max(horizons))
    recordings = collect(sources, names, targets, are_labels=classify, sequence=sequence, fill=fill)

    order_matters = _why_order_matters(estimator, horizons, cut)
    is_series = bool(order_matters or table.time_column)
    if pool and not cut:
        recordings.sequence_labels(may_be_mixed=False)
    parts = splits.split(
        recordings, test, split, seed, is_series=is_series, order_matters=order_matters, is_windowed=bool(cut)
    )
    if order_matters:
        check_time(sources, recordings)
    _warn_if_unfair(sources, recordings, parts, is_interpolated=fill == "linear" and any(horizons))
    if cut or (table.time_column and parts.unit == "rows" and parts.kind != "random"):
        estimator.set_params(readout__shuffle=False)
    used = holdout.windowed(parts, *cut) if cut else parts
    with working("Training"):
        scoring.fit(estimator, used.train, is_windowed=bool(cut))
    estimator.signature_ = replace(estimator.signature_, sequence_column=sequence, window=cut)
    with working("Testing"):
        outcome = None if used.test is None else holdout.examine(estimator, used, is_series)
    estimator.save(output)

    if outcome is not None:
        _warn_if_beaten(outcome, min(horizons))
    if as_json:
        terminal.say_json(_report(estimator, output, parts, outcome))
    else:
        _show(estimator, output, parts, outcome, is_series)


def _horizons(text: str) -> list[int]:
    horizons: list[int] = []
    for part in text.split(","):
        ends = [end.strip() for end in part.split(":")]
        if len(ends) > 2 or not all(end.isdecimal() for end in ends) or int(ends[0]) > int(ends[-1]):
            raise ValueError(f"--horizon takes steps ahead such as 24, 1:24 or 1,6,24, but got {text!r}.")
        if len(horizons) + int(ends[-1]) - int(ends[0]) >= _MOST_HORIZONS:
            raise ValueError(f"--horizon {text} asks for more than {_MOST_HORIZONS:,} horizons.")
        horizons += range(int(ends[0]), int(ends[-1]) + 1)
    return horizons


def _estimator(classify: bool, pool: str | None, horizons: list[int], seed: int) -> "Model":
    from rcsim.estimators import Classifier, Regressor

    if classify and any(horizons):
        raise ValueError("--horizon is for regression, so it cannot go with --classify.")
    if classify:
        return Classifier(pool=pool, random_state=seed)
    if pool:
        raise ValueError("--pool gives one class for each sequence, so it needs --classify.")
    return Regressor(horizon=horizons if len(horizons) > 1 else horizons[0], random_state=seed)


def _input_names(
    table: "Table", asked: list[str] | None, targets: list[str], sequence: str | None, horizon: int
) -> list[str]:
    from rcsim.data.recordings import default_inputs

    if asked:
        names = [table.find(name) for name in asked]
        for name in set(names) & set(targets) if horizon == 0 else ():
            terminal.warn(f"{name!r} is an input and the target at once, so the model only copies it. Give --horizon.")
    else:
        names = default_inputs(table, [sequence, *(targets if horizon == 0 else ())])
        known = (*table.numeric, *targets, sequence, table.time_column)
        if others := [repr(name) for name in table.names if name not in known]:
            terminal.note(f"Not inputs, since they are no columns of numbers: {terminal.listing(others)}.")
    if not names:
        raise ValueError(
            f"{table.path} has no other numeric column to predict from. To predict the target from its own past, "
            "give --horizon 1."
        )
    for option, given in (("--input", names), ("--target", targets)):
        if len(set(given)) < len(given):
            raise ValueError(f"{option} names {max(given, key=given.count)!r} more than once.")
    return names


def _why_order_matters(estimator: "Model", horizons: list[int], cut: tuple[int, int] | None) -> str | None:
    assert estimator.layer is not None
    if estimator.layer.has_state:
        return f"{type(estimator.layer).__name__} remembers earlier rows"
    if any(horizons):
        return "--horizon needs their order"
    return "--window needs their order" if cut else None


def _warn_if_unfair(sources: "list[Source]", data: "Recordings", parts: "Split", is_interpolated: bool) -> None:
    from rcsim.studies.splits import are_sorted

    if parts.test is None:
        return
    if len({source.table.path.resolve() for source in sources}) < len(sources):
        terminal.warn("A file is given more than once, so it may be both trained and tested on.")
    if is_interpolated:
        terminal.warn(
            "--fill linear fills gaps from later samples, which flatters a forecast. --fill previous does not."
        )
    if parts.kind == "last" and data.targets is not None and data.targets.ndim == 1:
        if parts.unit == "sequences" and are_sorted(data.sequence_labels(may_be_mixed=True)):
            terminal.warn("The labels are sorted, so the last sequences are no fair test. Use --split random.")
        elif len(data) == 1 and are_sorted(data.targets):
            terminal.warn("The labels are sorted, so the last rows are no fair test. For a table, use --model rvfl.")


def _warn_if_beaten(outcome: "Outcome", horizon: int) -> None:
    def loss(scores: dict[str, Any]) -> float:
        return 1 - scores["accuracy"] if "accuracy" in scores else scores["nmse"] or scores["rmse"]

    # Without a horizon, persistence knows the previous target, which the model is not given.
    fair = [name for name in outcome.baselines if horizon or name != "persistence"]
    best = min(fair, key=lambda name: loss(outcome.baselines[name]))
    if loss(outcome.baselines[best]) < 0.99 * loss(outcome.scores):
        terminal.note(f"The {best} baseline does better than this model on the test part.")


def _report(estimator: "Model", output: Path, parts: "Split", outcome: "Outcome | None") -> dict[str, Any]:
    signature = estimator.signature_
    report = {
        "model": str(output),
        "inputs": signature.inputs,
        "outputs": signature.output_names(),
        "split": parts.kind,
        "train_rows": len(parts.train.rows),
        "test_rows": 0 if parts.test is None else len(parts.test.rows),
        "washout": signature.washout,
        "alpha": estimator.alpha_,
    }
    if parts.unit == "sequences":
        report |= {"train_sequences": len(parts.train), "test_sequences": len(parts.test or ())}
    if outcome is None:
        return report | dict.fromkeys(["test_accuracy"] if signature.classes else ["test_nmse", "test_rmse"])
    report |= {f"test_{name}": value for name, value in outcome.scores.items()}
    return report | {"scored": outcome.scored, "by_output": outcome.by_output, "baselines": outcome.baselines}


def _show(estimator: "Model", output: Path, parts: "Split", outcome: "Outcome | None", is_series: bool) -> None:
    signature = estimator.signature_
    train, test = (
        0 if part is None else len(part) if parts.unit == "sequences" else len(part.rows)
        for part in (parts.train, parts.test)
    )
    kind = "several sequences" if parts.unit == "sequences" else "a series" if is_series else "a table"
    held = {
        "last": f"tested on the last {test:,}",
        "random": f"tested on a random {test:,}",
        "none": "not tested",
    }
    terminal.say_table(
        [
            ["Inputs", terminal.listing(signature.inputs or ())],
            ["Classes" if signature.classes else "Outputs", terminal.listing(signature.output_names())],
            ["Split", f"{kind}: trained on {train:,} {parts.unit}, {held[parts.kind]}"],
            [
                "Model",
                f"{' '.join(repr(estimator.layer).split())}, washout {signature.washout}, alpha {estimator.alpha_:.2g}",
            ],
        ]
    )
    if outcome is not None:
        linear = f"linear, {outcome.taps} taps" if outcome.taps > 1 else "linear"
        baselines = {linear if name == "linear" else name: scores for name, scores in outcome.baselines.items()}
        terminal.say()
        terminal.say_scores("Test", {"model": outcome.scores} | baselines)
        if len(outcome.by_output) > 1:
            terminal.say()
            terminal.say_scores("By output", outcome.by_output)
    terminal.say(f"\nSaved {output}")
