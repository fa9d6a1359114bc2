"""rcsim train"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rcsim.cli import options, terminal
from rcsim.cli.request import Request, with_request

if TYPE_CHECKING:
    import pandas as pd

    from rcsim.splits import Split
    from rcsim.studies.evaluation.contest import Contest, Outcome
    from rcsim.trained.record import Trained
    from rcsim.trained.tasks import Task
    from rcsim.training.plan import Plan

# Below this word length, settings that suit floats seldom suit the integers.
_SHORT_WORD = 14


@options.with_reading
@with_request
def train(
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL.h5", help="Where to save the model.")],
    request: Request,
    test: Annotated[float, Option(metavar="SHARE", help="The share to hold out; 0 trains on everything.")] = 0.2,
    bits: Annotated[int | None, Option(metavar="B", help="Train in fixed point, with words of B bits.")] = None,
    tune: Annotated[int | None, Option(metavar="TRIALS", min=1, help="Search the layer's settings first.")] = None,
    closed_loop: Annotated[
        int | None, Option(metavar="STEPS", min=1, help="Judge the trials by forecasts of this many steps.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a page with plots too.")] = None,
    *,
    reading: options.Reading,
    as_json: options.Json = False,
) -> None:
    """Train a model, test it beside two baselines, and save it."""
    from rcsim.cli import specs, train_report
    from rcsim.cli.preparing import contest_of, require_outputs, write_together
    from rcsim.cli.working import working
    from rcsim.cluster import connected
    from rcsim.fixed.settings import Fixed, word_of
    from rcsim.reports.records import PAGE
    from rcsim.store.container import MODEL
    from rcsim.studies.tuning.dispatch import Means
    from rcsim.studies.tuning.search import searched

    require_outputs(request, {"-o": (output, MODEL), "--report": (report, PAGE)})
    if report is not None and report.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--report writes a web page, so its name must end in .html, but it is {report}.")
    request.require_trials(tune, closed_loop)
    contest = contest_of(request, reading, test, bits, "--tune" if tune else "--report" if report else None)
    plan, trials = contest.plan, None
    with connected(request.cluster) as client:
        if tune:
            with working("Tuning", "trials"):
                space = specs.space_of(plan, request.space)
                means = Means.checked(client, request.time_limit, request.journal, request.force)
                plan, trials = searched(plan, contest.examples, tune, space, closed_loop or 0, means)
        with working("Training"):
            model = contest.fit(plan, client=None if tune else client)
    with working("Testing"):
        outcome = None if contest.used.test is None else contest.outcome(model, plan)

    verdict = None if outcome is None else _verdict(outcome, model.task)
    if verdict:
        terminal.note(verdict)
    if isinstance(plan.precision, Fixed) and word_of(plan.precision, "states") < _SHORT_WORD and not tune:
        terminal.note(
            "Short words want other settings than floats, above all a larger input gain. --tune 50 finds them."
        )
    search = None if trials is None else _search(trials)
    facts, pages = _facts(model, plan, contest, search), {}
    if report is not None:
        names = {"Data": terminal.listing([_name(path) for path in request.data])}
        shown = names | facts | {"Seed": str(request.seed), "Saved as": output.name}
        with working("Writing the report"):
            pages[report] = train_report.page(model, plan, contest, outcome, trials, shown, verdict)
    write_together(pages, model, output)
    if as_json:
        summary = _summary(model, plan, contest.parts, outcome)
        terminal.say_json({"model": str(output), **summary, "search": search, "report": report and str(report)})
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


def _search(trials: "pd.DataFrame") -> dict[str, Any]:
    return {
        "trials": len(trials),
        "failed": int(trials["failure"].astype(bool).sum()),
        "best_trial": int(trials["error"].idxmin()),
        "objective": trials.attrs["objective"],
    }


def _summary(model: "Trained", plan: "Plan", parts: "Split", outcome: "Outcome | None") -> dict[str, Any]:
    from rcsim.component import one_line

    signature = model.signature
    report = {
        "inputs": signature.inputs,
        "outputs": signature.output_names(),
        "split": parts.kind,
        "train_rows": len(parts.train.rows),
        "test_rows": 0 if parts.test is None else len(parts.test.rows),
        "washout": signature.washout,
        "alpha": model.alpha,
        "layer": one_line(plan.layer),
        "readout": one_line(plan.given["readout"]),
        "precision": one_line(plan.precision),
    }
    if parts.unit == "sequences":
        report |= {"train_sequences": len(parts.train), "test_sequences": len(parts.test or ())}
    if outcome is None:
        return report | dict.fromkeys(f"test_{name}" for name in model.task.score_names)
    report |= {f"test_{name}": value for name, value in outcome.scores.items()}
    return report | {"scored": outcome.scored, "by_output": outcome.by_output, "baselines": outcome.baselines}


def _facts(model: "Trained", plan: "Plan", contest: "Contest", search: dict[str, Any] | None) -> dict[str, str]:
    from rcsim.component import one_line

    signature, parts = model.signature, contest.parts
    kind = "several sequences" if parts.unit == "sequences" else "a series" if contest.splitter.is_series else "a table"
    facts = {
        "Inputs": terminal.listing(signature.inputs or ()),
        model.task.title: terminal.listing(signature.output_names()),
        "Split": f"{kind}: {parts}",
        "Model": f"{one_line(plan.layer)}, washout {signature.washout}",
        "Readout": terminal.readout_of(model),
        "Precision": one_line(plan.precision),
    }
    if search:
        count, failed = search["trials"], f", {search['failed']:,} of which failed" if search["failed"] else ""
        facts["Search"] = f"{count:,} trial{'s' if count > 1 else ''}{failed}, judged by the {search['objective']}"
    return facts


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
