"""The process that deploys both flows and starts their runs, one at a time."""

import asyncio
import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from uuid import UUID

from recsys.core.child import leave, when_released
from recsys.core.importing import importing

with importing():  # each run's process imports this file too
    import httpx
    from prefect import Flow, State, get_client
    from prefect.client.orchestration import PrefectClient
    from prefect.client.schemas.actions import DeploymentUpdate
    from prefect.client.schemas.objects import FlowRun
    from prefect.exceptions import PrefectException
    from prefect.runner import Runner
    from prefect.states import Cancelled
    from prefect.types.entrypoint import EntrypointType

    from flows.deploying import parameters_of, tidy_form
    from flows.notifications import check_blocks
    from flows.pipeline import pipeline
    from flows.refresh import refresh
    from flows.server.schedules import Timetable, deployed, set_schedules
    from flows.server.settling import bury_dead_runs, runs_in, settle_ended_runs
    from recsys.publishing.workspace import Workspace
    from recsys.service.explorer import EXPLORER
    from recsys.settings import Settings

_POLL_SECONDS = 3


async def serve(settings: Settings) -> None:
    loop, released = asyncio.get_running_loop(), asyncio.Event()
    when_released(lambda: loop.call_soon_threadsafe(released.set))
    runner = Runner("recsys", query_seconds=_POLL_SECONDS, limit=1, pause_on_shutdown=False)
    async with get_client() as client:
        await bury_dead_runs(client, Workspace(settings.workspace))
        missed = await _overdue(client)
        timetables = await _deploy(client, runner, settings)
        await _catch_up(client, missed, timetables)
        await asyncio.to_thread(check_blocks, settings.notify.blocks)
        print(json.dumps({str(one): timetables[one].lines for one in timetables}), flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

        running = asyncio.create_task(runner.start())
        stopping = asyncio.create_task(released.wait())
        while not (
            await asyncio.wait([running, stopping], timeout=1, return_when="FIRST_COMPLETED")
        )[0]:
            with suppress(httpx.HTTPError, PrefectException):  # it is tried again in a moment
                await _skip_all_but_the_latest(client)
                await settle_ended_runs(client)
        if runner.started:
            await runner.astop()
            await running
        elif running.done():
            running.result()


async def _deploy(
    client: PrefectClient, runner: Runner, settings: Settings
) -> dict[UUID, Timetable]:
    """The pipeline's deployment comes first."""
    flows: dict[str, Flow] = {"full": pipeline, "refresh": refresh}
    timetables = {}
    for name, (cron, zone) in settings.schedule.timetables().items():
        flow = flows[name]
        summary = (flow.description or "").partition("\n")[0]
        before = await deployed(client, f"{flow.name}/{name}")
        deployment = await runner.aadd_flow(
            flow,
            name=name,
            paused=bool(before and before.paused),
            parameters=parameters_of(settings),
            description=f"{summary} Look up customers and reports in [the explorer]({EXPLORER}/).",
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        schedules = before.schedules if before else []
        timetables[deployment] = await set_schedules(client, deployment, schedules, cron, zone)
        form = tidy_form(flow.parameters.model_dump_for_openapi())
        await client.update_deployment(deployment, DeploymentUpdate(parameter_openapi_schema=form))
    return timetables


async def _overdue(client: PrefectClient) -> list[FlowRun]:
    """Runs that a schedule asked for and that have not started, oldest first."""
    due = await runs_in(client, "SCHEDULED", expected_start_time={"before_": datetime.now(UTC)})
    return sorted(
        (run for run in due if run.auto_scheduled), key=lambda run: str(run.expected_start_time)
    )


async def _skip_all_but_the_latest(client: PrefectClient) -> None:
    """Behind a long run, or after the machine has slept, one run of a flow does the work of all."""
    overdue = await _overdue(client)
    latest = {run.deployment_id: run for run in overdue}
    for run in overdue:
        if run is not latest[run.deployment_id]:
            await _skip(client, run)


async def _catch_up(
    client: PrefectClient, missed: list[FlowRun], timetables: Mapping[UUID, Timetable]
) -> None:
    """Missed runs hold the settings of the last start, so a new run stands in for them."""
    for deployment, timetable in timetables.items():
        own = [run for run in missed if run.deployment_id == deployment]
        if own and timetable.is_active:
            await client.create_flow_run_from_deployment(deployment, tags=["catch-up"])
        for run in own:
            with suppress(PrefectException):  # deploying may have deleted it
                await _skip(client, run)


async def _skip(client: PrefectClient, run: FlowRun) -> None:
    skipped: State = Cancelled(
        name="Skipped", message="It was missed, and a later run stands in for it."
    )
    await client.set_flow_run_state(run.id, skipped)


if __name__ == "__main__":
    asyncio.run(serve(Settings.model_validate_json(sys.stdin.readline())))
    leave()
