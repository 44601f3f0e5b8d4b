from importlib import metadata

import psutil
import pytest

from recsys.errors import MissingExtraError
from recsys.spark import session
from recsys.spark.settings import SparkSettings


def test_a_dead_jvm_is_replaced_by_one_with_other_options(spark_installed, tmp_path, capfd):
    def started(memory):
        options = {"spark.driver.memory": memory}
        return session.session(SparkSettings(master="local[1]", options=options), tmp_path)

    def jvms(memory):
        return [one for one in psutil.Process().children() if f"-Xmx{memory}" in one.cmdline()]

    with pytest.raises(session.ClusterError), started("601m") as spark:
        [jvm] = jvms("601m")
        jvm.kill()
        spark.range(3).count()
    with started("602m") as spark:
        assert spark.sparkContext.parallelize([1, 2], 1).sum() == 3
        [jvm] = jvms("602m")
    session.stop()
    assert not jvm.is_running()
    assert (tmp_path / session.LOG).read_text() and "WARN" not in capfd.readouterr().err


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
