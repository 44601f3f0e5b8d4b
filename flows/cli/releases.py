"""The commands that list releases, go back to one, and erase users from them all."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from flows.cli.options import Config, Json, WorkspaceFolder, workspace_of
from flows.cli.terminal import narrating, say, say_json, say_table
from recsys.errors import InputError, RecsysError
from recsys.publishing.release import REPORT, Release
from recsys.publishing.workspace import Workspace

if TYPE_CHECKING:
    from recsys.publishing.destinations import Destination
    from tasks.maintenance import Maintenance

_OF_A_HELD_RUN = ("reasons", "remedy", "report")


def releases(
    as_json: Json = False, config: Config = None, workspace: WorkspaceFolder = None
) -> None:
    """List the releases and the held runs, newest first."""
    store = workspace_of(workspace, config).store
    found = store.kept()[::-1]
    current = store.current() if found else store.require_current()
    rows = [_row(release, release == current) for release in found]
    if as_json:
        say_json(rows)
        return
    columns = dict.fromkeys(key for row in rows for key in row if key not in _OF_A_HELD_RUN)
    marked = [row | {"current": "*" if row["current"] else ""} for row in rows]
    say_table(marked, list(columns), digits=3)
    for row in rows:
        if row["kind"] == "held":
            say()
            say(f"{row['release']} was held back: {'; '.join(row['reasons'])}.")
            say(f"{row['remedy']} See {row['report']}")


def rollback(
    release: Annotated[
        str | None, Argument(metavar="RELEASE", help="By default, the one last replaced.")
    ] = None,
    config: Config = None,
    workspace: WorkspaceFolder = None,
) -> None:
    """Make an earlier release current, in the destinations too, under today's stock and blocks."""
    home = workspace_of(workspace, config)
    if not home.store.releases():
        home.store.require_current()
    with narrating(), home.locked():
        chosen, maintenance = home.store.earlier(release), _maintenance(home, config)
        maintenance.make_current(chosen)
        if failures := _deliver(maintenance):
            raise RecsysError(
                f"{' '.join(failures)} The workspace has gone back; once that is mended, "
                f"run `recsys rollback {chosen.id}` to reach the rest."
            )
        say(f"{home.store.require_current().id} is current.")


def forget(
    users: Annotated[list[str], Argument(metavar="USER...", help="Users' ids.")],
    config: Config = None,
    workspace: WorkspaceFolder = None,
) -> None:
    """Erase users from the workspace and the destinations, and keep them out for good."""
    from recsys.publishing.erasure import absent_users

    home, users = workspace_of(workspace, config), [user.strip() for user in users]
    if not home.root.is_dir():
        raise InputError(f"there is no workspace at {home.root}. Give --workspace or --config.")
    with narrating(), home.locked():
        maintenance = _maintenance(home, config)
        if maintenance.settings.input.lowercase_users:
            users = [user.lower() for user in users]
        unknown = absent_users(home.store, users)
        maintenance.forget(users)
        if failures := _deliver(maintenance):
            raise RecsysError(
                f"{' '.join(failures)} The erasure is not complete. Once that is mended, this "
                "command or the next run finishes it."
            )
    for user in unknown:
        say(f"No release held the user {user}. Check how the id is written.")
    say("They are erased, and later runs leave them out. Erase them from your own sources too.")


COMMANDS = (releases, rollback, forget)


def _maintenance(workspace: Workspace, config: Path | None) -> Maintenance:
    from recsys.settings import Settings
    from tasks.maintenance import Maintenance

    if config is None:
        settings = (
            Settings.recorded(workspace)
            if workspace.store.releases()
            else Settings.load(workspace=workspace.root)
        )
    else:
        settings = Settings.load(config, workspace=workspace.root)
    return Maintenance(settings, lambda name: _secret(workspace, name))


def _deliver(maintenance: Maintenance) -> list[str]:
    def load(destination: Destination, release: Release) -> None:
        destination.sync(release.folder, maintenance.secrets)
        say(f"{destination.label} holds {release.id}.")

    return maintenance.deliver(load)


def _row(release: Release, is_current: bool) -> dict:
    row = {"current": is_current, "release": release.id}
    if not release.is_whole(quickly=True):
        return row | {"kind": "damaged"}
    record = release.record
    row |= {"kind": release.kind} | {key: record[key] for key in ("ranker", "rating_model")}
    row |= {key: record["input"][key] for key in ("ratings", "users")}
    for role, metric in (("ranker", "ndcg"), ("rating_model", "rmse")):
        figures = record["metrics"].get(record[role], {}).get("test", {})
        row[f"test_{metric}"] = figures.get(metric, {}).get("value")
    if release.kind == "held":
        told = record["held"], record["remedy"], release.folder / REPORT
        return row | dict(zip(_OF_A_HELD_RUN, told, strict=True))
    return row | ({"restocks": record["restocks"]} if release.kind == "restock" else {})


def _secret(workspace: Workspace, name: str) -> str:
    from flows.connection import connected

    with connected(workspace):
        from tasks.secrets import prefect_secret

        return prefect_secret(name)
