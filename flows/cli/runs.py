"""The commands that publish: `run` and `refresh`."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Annotated

from typer import Option

from flows.cli.options import (
    DEFAULT_CONFIG,
    Config,
    Force,
    Items,
    Json,
    Sources,
    Top,
    UserInfo,
    Verbose,
    WorkspaceFolder,
    workspace_of,
)
from flows.cli.terminal import narrating
from recsys.publishing.workspace import Workspace

if TYPE_CHECKING:
    from recsys.settings import Settings


def run(
    source: Sources = None,
    config: Config = None,
    items: Items = None,
    user_info: UserInfo = None,
    models: Annotated[str | None, Option(metavar="A,B", help="What may be published.")] = None,
    effort: Annotated[
        str | None, Option(metavar="quick|standard|thorough", help="How hard to search.")
    ] = None,
    min_ratings: Annotated[
        int | None, Option(metavar="K", min=1, help="Downsize to the K-core.")
    ] = None,
    top: Top = None,
    seed: Annotated[int | None, Option(metavar="S", help="One seed gives one result.")] = None,
    compare: Annotated[
        bool, Option("--compare", help="Compare all models, in place of continuing the winners.")
    ] = False,
    force: Force = False,
    as_json: Json = False,
    verbose: Verbose = False,
    workspace: WorkspaceFolder = None,
) -> None:
    """Read ratings, compare models, and publish the winners' lists.

    Later runs continue those winners, until a comparison is due again.
    """
    if not source and config is None and DEFAULT_CONFIG.is_file():
        config = DEFAULT_CONFIG

    def load() -> Settings:
        from recsys.settings import Settings

        flags = {"items": items, "user_info": user_info, "models": models, "effort": effort}
        settings = Settings.load(
            config, source=source or None, top=top, seed=seed, workspace=workspace, **flags
        )
        if models is not None:
            pins = ("ranker", "rating_model")
            overruled = [pin for pin in pins if getattr(settings, pin) not in settings.models]
            settings = settings.replace(**dict.fromkeys(overruled))
        if min_ratings is None:
            return settings
        both = {"min_ratings": min_ratings, "min_user_ratings": None, "min_item_ratings": None}
        return settings.replace(downsize=settings.downsize.replace(**both))

    _start(
        "pipeline",
        workspace_of(workspace, config),
        load,
        as_json,
        verbose,
        force=force,
        compare=compare,
    )


def refresh(
    source: Sources = None,
    config: Config = None,
    items: Items = None,
    user_info: UserInfo = None,
    top: Top = None,
    force: Force = False,
    as_json: Json = False,
    verbose: Verbose = False,
    workspace: WorkspaceFolder = None,
) -> None:
    """Fold new ratings into the current models, with no training, and publish.

    SOURCE holds the whole history, old rows and new. Without --config, the settings are those
    of the current release.
    """
    from recsys.settings import Settings

    flags = {"source": source or None, "items": items, "user_info": user_info, "top": top}
    if config is None:
        settings = Settings.recorded(workspace_of(workspace, None), **flags)
    else:
        settings = Settings.load(config, workspace=workspace, **flags)
    _start(
        "refresh", Workspace(settings.workspace), lambda: settings, as_json, verbose, force=force
    )


COMMANDS = (run, refresh)


def _start(
    flow_name: str,
    workspace: Workspace,
    load: Callable[[], Settings],
    as_json: bool,
    verbose: bool,
    **switches: bool,
) -> None:
    """The settings are loaded late, so that a temporary server starts during their imports."""
    from flows.connection import connected

    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with connected(workspace) as is_starting:
        settings = load()
        flow = getattr(import_module(f"flows.{flow_name}"), flow_name)
        from flows.cli.summary import show_outcome
        from tasks.warming import warm_up

        if is_starting:  # Prefect's server takes about twice as long as those imports
            warm_up()
        gc.freeze()
        gc.set_threshold(1000)  # from here on, garbage may hold large arrays
        with narrating(verbose):
            outcome = flow(settings, **switches)
        if as_json:
            print(outcome.model_dump_json(indent=2))
        else:
            show_outcome(outcome)
