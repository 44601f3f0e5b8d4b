"""Turning plain functions into Prefect tasks that are named, retried, timed and cached."""

import errno
import inspect
import logging
import time
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.states import State
from prefect.utilities.annotations import opaque

from recsys.core import progress
from recsys.core.atomic import remove, replacing
from recsys.errors import TransientError
from tasks.privacy import concealing, revealing
from tasks.references import Folder
from tasks.run import StageRecord, current_run

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

RETRY_DELAYS = [1.0, 5.0, 25.0]
_PASSING_FAULTS = (errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY, errno.EINTR)

log = logging.getLogger("recsys")


def is_transient(error: object) -> bool:
    """A network, a server or a mounted disk may recover. Bad input and a full disk will not."""
    if isinstance(error, TransientError | ConnectionError | TimeoutError):
        return True
    return isinstance(error, OSError) and error.errno in _PASSING_FAULTS


def step(
    label: str, was_cached: Callable[[Any], bool] = lambda result: False
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """A task that always runs, and may keep a cache of its own.

    `label` is its name, and may name arguments in braces.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            arguments = inspect.signature(function).bind(*args, **kwargs).arguments
            options = {"cache_policy": NO_CACHE, "persist_result": False}
            name = label.format(**arguments)
            result: Result = _run(function, name, arguments, options, was_cached)
            return result

        return call

    return decorate


def stage(
    label: str,
) -> Callable[[Callable[Concatenate[Path, Arguments], None]], Callable[Arguments, Folder]]:
    """A cached task. The function fills a folder; the caller gets a reference to that folder.

    It runs again only if an argument or the code has changed, or a file that it wrote is damaged.
    """

    def decorate(
        function: Callable[Concatenate[Path, Arguments], None],
    ) -> Callable[Arguments, Folder]:
        whole = inspect.signature(function)
        signature = whole.replace(parameters=list(whole.parameters.values())[1:])

        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Folder:
            arguments = signature.bind(*args, **kwargs).arguments
            name, cache = label.format(**arguments), current_run().cache
            entry = cache.entry(name, arguments)

            @wraps(function)
            def fill(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Folder:
                remove(entry)
                with replacing(entry, durable=False) as output:
                    output.mkdir()
                    function(output, *args, **kwargs)
                return Folder.of(entry)

            fill.__signature__ = signature  # type: ignore[attr-defined]
            options = {
                "cache_key_fn": lambda context, parameters: entry.name,
                "persist_result": True,
                "result_storage": cache.results,
                "result_serializer": "json",
            }
            folder: Folder = _run(fill, name, arguments, options)
            return folder

        return call

    return decorate


def _run(
    function: Callable[..., Any],
    name: str,
    arguments: dict[str, Any],
    options: dict[str, Any],
    was_cached: Callable[[Any], bool] = lambda result: False,
) -> Any:
    task = Task(
        concealing()(function),
        name=function.__name__.replace("_", " "),
        task_run_name=name.replace("{", "{{").replace("}", "}}"),
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_should_retry,
        **options,
    )
    started = time.perf_counter()
    with progress.bar(name):
        # Opaque, or Prefect searches every file reference in each argument for futures, twice.
        state = task(**{key: opaque(value) for key, value in arguments.items()}, return_state=True)
    with revealing():
        seconds, result = round(time.perf_counter() - started, 3), state.result()
    cached = state.name == "Cached" or was_cached(result)
    current_run().stages.append(StageRecord(name=name, cached=cached, seconds=seconds))
    if not cached:
        log.info("%s took %.1f s", name, seconds, extra={"seconds": seconds})
    return result


def _should_retry(task: Any, task_run: Any, state: State) -> bool:
    error = state.result(raise_on_failure=False)
    if retry := is_transient(error):
        log.warning("%s failed, and will be tried again: %s", task_run.name, error)
    return retry
