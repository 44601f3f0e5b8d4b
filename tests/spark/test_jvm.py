import signal
from importlib import metadata

import psutil
import pytest

from recsys.errors import InputError, MissingExtraError
from recsys.spark import session
from recsys.spark.cluster import Cluster
from recsys.spark.settings import SparkSettings


def test_a_dead_jvm_is_replaced_and_a_failed_job_is_told_in_one_line(
    spark_installed, tmp_path, capfd
):
    def cluster(memory):
        settings = SparkSettings(master="local[1]", options={"spark.driver.memory": memory})
        return Cluster(settings, tmp_path / "a shared [folder] 100%")

    def jvms(memory):
        return [one for one in psutil.Process().children() if f"-Xmx{memory}" in one.cmdline()]

    def refuse(name):
        raise InputError(f"{name} is damaged.")

    with pytest.raises(session.ClusterError), cluster("601m").session() as spark:
        [jvm] = jvms("601m")
        jvm.kill()
        spark.range(3).count()
    other = cluster("602m")
    with pytest.raises(InputError, match=r"^a\.csv is damaged\.$"):
        other.map(refuse, ["a.csv"])
    [jvm] = jvms("602m")
    with pytest.raises(session.ClusterError, match=r"ZeroDivisionError: .*spark\.log") as raised:
        other.map(lambda number: 1 / number, [0])
    assert "\n" not in str(raised.value)
    assert not jvm.is_running()
    assert "pyspark" not in signal.getsignal(signal.SIGINT).__module__
    assert (other.workspace / session.LOG).read_text() and "WARN" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("spark", "java", "refusal"),
    [
        ("4.0.1", "21.0.5", None),
        ("4.0.1", "23", "17 or 21 .*found Java 23"),
        ("4.1.0", "25.0.1", "17 or 21 .*found Java 25"),
        ("4.2.0", "25.0.1", None),
        ("4.2.0", "1.8.0_392", "found Java 8"),
    ],
)
def test_a_java_that_spark_cannot_start_on_is_refused(
    spark_installed, tmp_path, monkeypatch, spark, java, refusal
):
    (program := tmp_path / "bin" / "java").parent.mkdir()
    program.write_text(f"#!/bin/sh\necho 'openjdk version \"{java}\" 2025-01-01' >&2\n")
    program.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setattr(metadata, "version", {"pyspark": spark}.get)
    if refusal:
        with pytest.raises(MissingExtraError, match=refusal):
            session.require_spark("Spark")
    else:
        session.require_spark("Spark")
