"""`evaluate`: scoring anyone's lists on later events."""

from typing import Annotated

from typer import Argument, Option

from flows.cli.options import Config, Json
from flows.cli.terminal import narrating, say, say_json, say_table
from recsys.publishing.workspace import Workspace


def evaluate(
    lists: Annotated[str, Argument(metavar="LISTS", help="A table of user, rank, item.")],
    against: Annotated[
        list[str], Option(metavar="LATER", help="The events that came after the lists.")
    ],
    earlier: Annotated[
        list[str] | None,
        Option(metavar="SOURCE", help="The events before them, whose items are not wanted again."),
    ] = None,
    k: Annotated[
        int | None, Option("--k", metavar="N", help="The places that count. [default: 10]")
    ] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Score any lists on later events, with the leaderboard's metrics."""
    import recsys
    from flows.cli.converting import no_secrets
    from recsys.report.glossary import metrics
    from recsys.sources.locate import source_files

    settings = recsys.Settings.load(config)
    items = settings.items
    with narrating():
        if not isinstance(items, str | None):
            (result,) = source_files(items, Workspace(settings.workspace).downloads, no_secrets)
            items = str(result)
        scores = recsys.evaluate(
            lists,
            against,
            earlier=earlier or None,
            k=settings.evaluation.k if k is None else k,
            liked=settings.evaluation.liked,
            items=items,
            input=settings.input.model_dump(exclude_unset=True),
        )
    if as_json:
        say_json(scores)
        return
    names = metrics(scores["k"])
    rows = [
        {"metric": names[name].name, "value": scores[name], "95% from": low, "to": high}
        for name, (low, high) in scores["intervals"].items()
    ]
    say(f"The first {scores['k']} places of {scores['users']:,} users' lists:")
    say_table(rows, list(rows[0]), digits=4)
    if others := scores["users_without_list"]:
        say(f"Not judged, as they have no list: {others:,} more of the later users.")


COMMANDS = (evaluate,)
