"""Which columns a new model takes as its inputs, with notes on the others."""

from __future__ import annotations

from collections.abc import Sequence

from rcsim.cli import terminal
from rcsim.data import categories, roles
from rcsim.data.recordings import Source, default_inputs, loaded
from rcsim.network.signature import Categories, channels_of


def input_names(
    sources: Sequence[Source], asked: list[str] | None, targets: list[str], sequence: str | None, horizon: int
) -> list[str]:
    table = sources[0].table
    if asked:
        names = table.find_all(asked)
        for name in set(names) & set(targets) if horizon == 0 else ():
            terminal.warn(f"{name!r} is an input and the target at once, so the model only copies it. Give --horizon.")
    else:
        numeric = default_inputs(table, [sequence, *(targets if horizon == 0 else ())])
        known = {*table.numeric, *targets, sequence, table.time_column}
        reasons = {name: _why_no_input(sources, name) for name in table.names if name not in known}
        taken = {*numeric, *(name for name, reason in reasons.items() if reason is None)}
        names = [name for name in table.names if name in taken]
        if others := [f"{name!r} {reason}" for name, reason in reasons.items() if reason]:
            terminal.note(f"Not inputs: {'; '.join(others[:8])}{'; ...' * (len(others) > 8)}.")
        ramps = [name for name in numeric if roles.is_ramp(roles.as_floats(table.column(name).iloc[:1000]))]
        if ramps and len(names) > 1:
            terminal.warn(
                f"The input {ramps[0]!r} rises in even steps. If it is the time or a counter, the model will fail on "
                "later data: name the other inputs with --input."
            )
    if not names:
        raise ValueError(
            f"{table.path} has no other numeric column to predict from. To predict the target from its own past, "
            "give --horizon 1."
        )
    for option, given in (("--input", names), ("--target", targets)):
        if len(set(given)) < len(given):
            raise ValueError(f"{option} names {max(given, key=given.count)!r} more than once.")
    return names


def categories_in(sources: Sequence[Source], names: Sequence[str]) -> Categories:
    """Of the inputs that are text, in all the files."""
    first, found = sources[0].table, Categories()
    for name in (name for name in names if categories.is_text(first.column(name))):
        sources = loaded(sources, "A column of text")
        columns = [source.table.column(source.table.find(name)) for source in sources]
        if reason := categories.why_not_coded(columns):
            raise ValueError(f"{first.path}: Column {name!r} {reason}. Choose other inputs with --input.")
        found[name] = categories.values_of(columns)
        terminal.note(f"Column {name!r} is text, and is coded one-hot: {categories.listed(found[name])}.")
        if doubt := categories.look_alike(found[name], name):
            terminal.warn(doubt)
    categories.require_distinct(channels_of(names, found))
    return found


def _why_no_input(sources: Sequence[Source], name: str) -> str | None:
    """For a column that is not numeric. --input can overrule all but what keeps it from being coded."""
    if any(name not in source.table.names for source in sources):
        return "is not in every file"
    columns = [source.table.column(name) for source in sources]
    if 2 * sum(column.count() for column in columns) < sum(map(len, columns)):
        return "is mostly empty"
    if all(column.nunique() == 1 for column in columns):
        return "does not change within a file"
    if categories.is_text(columns[0]):
        return categories.why_not_coded(columns)
    return None if roles.as_truths(columns[0]) is not None else "holds neither real numbers nor text"
