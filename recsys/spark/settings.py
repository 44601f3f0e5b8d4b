"""The `[spark]` table."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from recsys.core.section import Section
from recsys.errors import SettingsError
from recsys.sources.credentials import holds_password

# What Spark itself hides in its logs, and the keys of cloud storage.
_SECRET = re.compile(r"(?i)secret|password|token|(access|account|api|private)[._]?key")


def _flattened(options: object) -> object:
    """TOML takes the dots of a key without quotes for nested tables. Spark takes only text."""
    if not isinstance(options, dict):
        return options
    flat: dict[str, object] = {}
    for key, value in options.items():
        if isinstance(inner := _flattened(value), dict):
            flat |= {f"{key}.{rest}": one for rest, one in inner.items()}
        else:
            flat[key] = str(value).lower() if isinstance(value, int | float) else value
    return flat


class SparkSettings(Section):
    """Where the Spark engine runs. Every machine must see the workspace at the same path."""

    master: str | None = Field(None, pattern=r"^(local(\[.+\])?|yarn|(spark|k8s)://.+)$")
    """The cluster, such as "spark://host:7077". By default, this machine's cores."""
    options: Annotated[dict[str, str], BeforeValidator(_flattened)] = Field(default_factory=dict)
    """Spark's own options, as in {"spark.executor.memory": "8g"}."""
    partition_rows: int = Field(1_000_000, ge=100, le=50_000_000)
    """About how many ratings one task works on."""
    sample_rows: int = Field(2_000_000, ge=1000)
    """About how many events the driver holds, of the users on whom it tunes and re-ranks."""
    wait_seconds: float = Field(300, gt=0)
    """How long to wait for the cluster's first executor."""

    @field_validator("options")
    @classmethod
    def _are_sparks_and_no_secrets(cls, options: dict[str, str]) -> dict[str, str]:
        # First, and not as ValueError, which pydantic wraps in an error that quotes every option.
        for key, value in options.items():
            if _SECRET.search(key) or holds_password(value):
                raise SettingsError(
                    f"spark.options: '{key}' holds a secret, and would be shown with each run. Put "
                    "it in spark-defaults.conf, in the folder that SPARK_CONF_DIR names."
                )
        for key in options:
            if not key.startswith("spark."):
                raise ValueError(f"'{key}' is no option of Spark's, which all start with 'spark.'")
            if key == "spark.master":
                raise ValueError("name the cluster in `master`, not among the options")
        return options
