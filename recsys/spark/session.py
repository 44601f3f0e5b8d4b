"""The process's one Spark session: started on first use, quiet, and stopped with its JVM."""

from __future__ import annotations

import atexit
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from recsys.core.atomic import unfinished_name
from recsys.core.resources import memory_bytes, thread_count
from recsys.errors import MissingExtraError, RecsysError
from recsys.publishing.workspace import Workspace
from recsys.spark.jvm import own_jvm
from recsys.spark.settings import SparkSettings

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

LOG = "spark.log"

_LOOPBACK = "127.0.0.1"
_ON_THIS_MACHINE = re.compile(r"local.*|spark://(localhost|127\.[\d.]+):\d+")
_CAUSE = re.compile(r"(?m)^(?:Caused by: |: )?[\w.$]*(?:Error|Exception): .+")


class ClusterError(RecsysError, OSError):
    """Spark failed after its own retries. Like a full disk, that is no fault of a model's."""


@dataclass(frozen=True)
class _Started:
    purpose: tuple[SparkSettings, Path | None]
    spark: SparkSession
    cleanup: ExitStack


_started: list[_Started] = []


def require_spark(needed_by: str) -> None:
    if find_spec("pyspark") is None:
        raise MissingExtraError.naming("spark", needed_by)
    spark = tuple(map(int, metadata.version("pyspark").split(".")[:2]))
    # Before 4.2, Spark's Hadoop calls Subject.getSubject, which Java 23 turned off.
    takes_new_java = spark >= (4, 2)
    java = _java_version()
    if java is None or java < 17 or (java >= 23 and not takes_new_java):
        wanted = "17, 21 or 25" if takes_new_java else "17 or 21 (or pyspark 4.2 for Java 25)"
        raise MissingExtraError(
            f"{needed_by} needs Java {wanted}, and found {f'Java {java}' if java else 'none'}. "
            "Install it, or set JAVA_HOME to its folder."
        )


def _java_version() -> int | None:
    """Of the Java that Spark would start."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(str(Path(home, "bin", "java")) if home else "java")
    said = subprocess.run([java, "-version"], capture_output=True).stderr if java else b""
    version = re.search(rb'version "(?:1\.)?(\d+)', said)
    return int(version[1]) if version else None


def is_started(settings: SparkSettings, workspace: Path | None) -> bool:
    return any(one.purpose == (settings, workspace) for one in _started)


@contextmanager
def session(settings: SparkSettings, workspace: Path | None = None) -> Iterator[SparkSession]:
    """It outlives the block, until `stop`. A session that the caller has started is used as it is.

    The log and the checkpoints go to the workspace, or else to a temporary folder.
    """
    # Only Arrow tables cross to and from Spark here, never pandas's.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    try:
        if not is_started(settings, workspace):
            stop()
        theirs = None if _started else SparkSession.getActiveSession()
        if not (_started or theirs):
            _started.append(_start(settings, workspace))
        yield theirs or _started[0].spark
    except (ClusterError, KeyboardInterrupt):
        stop()
        raise
    except (Py4JError, PySparkException, ConnectionError) as error:
        reason = _root_cause(error)
        stop()
        log = f" Spark's log is {workspace / LOG}." if workspace else ""
        raise ClusterError(f"Spark failed: {reason}{log}") from error


@atexit.register
def stop() -> None:
    while _started:
        _started.pop().cleanup.close()


def options_for(settings: SparkSettings) -> dict[str, str]:
    # A local master, unlike a cluster, tries each task only once unless it is told otherwise.
    master = settings.master or f"local[{thread_count()},2]"
    options = {
        "spark.master": master,
        "spark.app.name": "recsys",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "WARN",
        "spark.cleaner.referenceTracking.cleanCheckpoints": "true",
        "spark.pyspark.python": os.environ.get("PYSPARK_PYTHON", sys.executable),
    }
    if _ON_THIS_MACHINE.fullmatch(master):
        options |= {"spark.driver.host": _LOOPBACK, "spark.driver.bindAddress": _LOOPBACK}
    if master.startswith("local"):  # the driver's JVM is then the executor too
        options["spark.driver.memory"] = f"{max(memory_bytes() // 3 >> 20, 1024)}m"
        # Spark makes up the secret. Without one, any user of this machine could send it code.
        options["spark.authenticate"] = "true"
    return options | settings.options


def _start(settings: SparkSettings, workspace: Path | None) -> _Started:
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    options = options_for(settings)
    conf = SparkConf(loadDefaults=False).setAll(list(options.items()))
    environment = {"PYSPARK_PYTHON": options["spark.pyspark.python"]}
    if address := options.get("spark.driver.bindAddress"):
        environment["SPARK_LOCAL_IP"] = address
    with ExitStack() as cleanup, _environment(environment):
        if workspace:
            scratch = unfinished_name(Workspace(workspace).cache / "spark")
            scratch.mkdir(parents=True)
        else:
            scratch = Path(tempfile.mkdtemp(prefix="recsys-spark-"))
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        gateway = cleanup.enter_context(own_jvm(conf, scratch, (workspace or scratch) / LOG))
        handler = signal.getsignal(signal.SIGINT)
        context = SparkContext(conf=conf, gateway=gateway)
        if threading.current_thread() is threading.main_thread():
            # PySpark's handler of Ctrl-C would outlive the session, and then fail.
            signal.signal(signal.SIGINT, handler)
        # Without checkpoints, ALS's lineage overflows the JVM's stack after some 25 epochs.
        context.setCheckpointDir(options.get("spark.checkpoint.dir", f"file:{scratch}"))
        spark = SparkSession(context)
        cleanup.callback(_close, spark)
        return _Started((settings, workspace), spark, cleanup.pop_all())


def _close(spark: SparkSession) -> None:
    from py4j.protocol import Py4JError

    with suppress(Py4JError, ConnectionError):  # the JVM may have died
        spark.stop()


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


def _root_cause(error: Exception) -> str:
    """One line of what is pages of two languages' stack traces."""
    from py4j.protocol import Py4JError

    try:
        text = str(error)
    except (Py4JError, ConnectionError):  # the text is asked of the JVM
        text = ""
    lines = _CAUSE.findall(text) or text.strip().splitlines()[:1] or ["its JVM has ended"]
    return lines[-1].removeprefix("Caused by").lstrip(": ")[:300].rstrip(".") + "."
