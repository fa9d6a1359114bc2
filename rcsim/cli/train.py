"""rcsim train"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rcsim.cli import options, terminal

if TYPE_CHECKING:
    from rcsim.estimators import Estimator
    from rcsim.splits.holding import Split
    from rcsim.studies.evaluation.holdout import Outcome
    from rcsim.trained.tasks import Task

# Below this word length, settings that suit floats seldom suit the integers.
_SHORT_WORD = 14


@options.with_reading
def train(
    data: options.DataFiles,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL.h5", help="Where to save the model.")],
    target: options.Targets = None,
    inputs: options.Inputs = None,
    horizon: options.Horizon = "0",
    sequence: options.SequenceColumn = None,
    classify: options.Classify = False,
    pool: options.Pool = None,
    window: options.Window = None,
    hop: options.Hop = None,
    model: options.Model = "esn",
    units: options.Units = None,
    settings: options.Settings = None,
    bits: Annotated[int | None, Option(metavar="B", help="Train in fixed point, with words of B bits.")] = None,
    tune: Annotated[int | None, Option(metavar="TRIALS", min=1, help="Search the layer's settings first.")] = None,
    space: options.Space = None,
    closed_loop: Annotated[
        int | None, Option(metavar="STEPS", min=1, help="Judge the trials by forecasts of this many steps.")
    ] = None,
    time_limit: options.TimeLimit = None,
    journal: options.Journal = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a page with plots too.")] = None,
    cluster: options.Cluster = None,
    test: Annotated[float, Option(metavar="SHARE", help="The share to hold out; 0 trains on everything.")] = 0.2,
    split: options.Split = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    *,
    reading: options.Reading,
    as_json: options.Json = False,
) -> None:
    """Train a model, test it beside two baselines, and save it."""
    from rcsim.cli import searching, specs, train_report
    from rcsim.cli.preparing import Request, write_together
    from rcsim.cli.working import working
    from rcsim.cluster import connected
    from rcsim.fixed import Fixed
    from rcsim.fixed.settings import word_of
    from rcsim.reports import PAGE
    from rcsim.store import MODEL
    from rcsim.studies.evaluation import holdout
    from rcsim.studies.tuning import search
    from rcsim.studies.tuning.journal import JOURNAL

    request = Request.among(locals())
    request.require_free({"-o": (output, MODEL), "--report": (report, PAGE), "--journal": (journal, JOURNAL)}, force)
    if report is not None and report.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--report writes a web page, so its name must end in .html, but it is {report}.")
    searching.require_trials(
        tune, {"--space": space, "--closed-loop": closed_loop, "--time-limit": time_limit, "--journal": journal}
    )
    contest = request.contest(bits, loaded_for="--tune" if tune else "--report" if report else None)
    with connected(cluster) as client:
        if tune:
            with working("Tuning", "trials"):
                estimator = search.tune(
                    contest.model,
                    contest.examples,
                    None,
                    trials=tune,
                    space=specs.space_of(contest.model, space),
                    client=client,
                    closed_loop=closed_loop or 0,
                    time_limit=time_limit,
                    journal=journal,
                    force=force,
                    verbose=False,
                )
        else:
            with working("Training"):
                estimator = contest.fit(contest.model, client=client)
    is_series = contest.splitter.is_series
    with working("Testing"):
        outcome = (
            None
            if contest.used.test is None
            else holdout.examine(estimator.trained_, estimator.plan(), contest.used, is_series)
        )

    verdict = None if outcome is None else _verdict(outcome, estimator.trained_.task)
    if verdict:
        terminal.note(verdict)
    if isinstance(fixed := estimator.precision, Fixed) and word_of(fixed, "states") < _SHORT_WORD and not tune:
        terminal.note(
            "Short words want other settings than floats, above all a larger input gain. --tune 50 finds them."
        )
    facts = _facts(estimator, contest.parts, is_series)
    if found := searching.summary(estimator):
        facts["Search"] = searching.in_words(found)
    summary = _summary(estimator, output, contest.parts, outcome) | {"search": found, "report": report and str(report)}
    pages = {}
    if report is not None:
        names = {"Data": terminal.listing([_name(path) for path in data])}
        shown = names | facts | {"Seed": str(seed), "Saved as": output.name}
        with working("Writing the report"):
            pages[report] = train_report.page(estimator, contest, outcome, shown, verdict)
    write_together(pages, estimator, output)
    if as_json:
        terminal.say_json(summary)
    else:
        _show(facts, output, outcome)
        if report is not None:
            terminal.say(f"Wrote {report}")


def _name(path: Path) -> str:
    """Without the folders, which tell of the user's machine."""
    from rcsim.data.stored import Address

    if (address := Address.of(path)) is not None and address.dataset:
        return f"{address.path.name}:{address.dataset}"
    return path.name or "."


def _verdict(outcome: "Outcome", task: "Task") -> str | None:
    def loss(scores: dict[str, Any]) -> float:
        return scores["rmse"] if (own := task.loss(scores)) is None else own

    # Without a horizon, persistence knows the previous target, which the model is not given.
    fair = [name for name in outcome.baselines if min(task.horizons) or name != "persistence"]
    best = min(fair, key=lambda name: loss(outcome.baselines[name]))
    is_beaten = loss(outcome.baselines[best]) < 0.99 * loss(outcome.scores)
    return f"The {best} baseline does better than this model on the test part." if is_beaten else None


def _summary(estimator: "Estimator", output: Path, parts: "Split", outcome: "Outcome | None") -> dict[str, Any]:
    from rcsim.component import one_line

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
        "layer": one_line(estimator.layer),
        "readout": one_line(estimator.readout),
        "precision": one_line(estimator.precision),
    }
    if parts.unit == "sequences":
        report |= {"train_sequences": len(parts.train), "test_sequences": len(parts.test or ())}
    if outcome is None:
        return report | dict.fromkeys(f"test_{name}" for name in estimator.trained_.task.score_names)
    report |= {f"test_{name}": value for name, value in outcome.scores.items()}
    return report | {"scored": outcome.scored, "by_output": outcome.by_output, "baselines": outcome.baselines}


def _facts(estimator: "Estimator", parts: "Split", is_series: bool) -> dict[str, str]:
    from rcsim.component import one_line

    signature = estimator.signature_
    kind = "several sequences" if parts.unit == "sequences" else "a series" if is_series else "a table"
    return {
        "Inputs": terminal.listing(signature.inputs or ()),
        estimator.trained_.task.title: terminal.listing(signature.output_names()),
        "Split": f"{kind}: {parts}",
        "Model": f"{one_line(estimator.layer)}, washout {signature.washout}",
        "Readout": terminal.readout_of(estimator.trained_),
        "Precision": one_line(estimator.precision),
    }


def _show(facts: dict[str, str], output: Path, outcome: "Outcome | None") -> None:
    from rcsim.cli.train_report import contenders

    terminal.say_table(list(facts.items()))
    if outcome is not None:
        terminal.say()
        terminal.say_scores("Test", contenders(outcome))
        if len(outcome.by_output) > 1:
            terminal.say()
            terminal.say_scores("By output", outcome.by_output)
    terminal.say(f"\nSaved {output}")
