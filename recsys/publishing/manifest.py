"""`manifest.json`: what a release was made from, and what was found on the way."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from recsys.data.profile import Profile
from recsys.evaluation.companions import CompanionMetrics
from recsys.evaluation.evaluate import CHOICE_METRIC
from recsys.evaluation.leaderboard import Selection
from recsys.evaluation.served import Served
from recsys.publishing.experiment import ExperimentState
from recsys.publishing.lineage import Lineage
from recsys.publishing.release import FORMAT_VERSION
from recsys.reading.summary import ReadSummary
from recsys.serving.reach import Reach


class Comparison(Selection):
    """What a full run found. A refresh carries it forward unchanged."""

    k: int
    """The places of a list that the ranking metrics looked at."""
    downsized: dict[str, int]
    split: dict[str, Any]
    """The method, and the rows in each part."""
    model_settings: dict[str, dict[str, Any]]
    """Each model's settings after tuning."""
    failures: dict[str, str]
    """Why each model that was left out failed."""
    notes: list[str]
    basis: str
    """A digest of how the source was read and judged."""

    bought_together: CompanionMetrics | None = None
    served: Served | None = None
    """The ranker under the rules. Format 1 did not measure it."""
    lineage: Lineage | None = None
    """Whether the models were compared or continued. Older releases always compared them."""

    def standings(self) -> list[dict[str, str]]:
        """The leaderboard in brief and as text, best lists first."""
        columns = {
            f"valid nDCG{CHOICE_METRIC[4:]}": ("validation", CHOICE_METRIC),
            "valid RMSE": ("validation", "rmse"),
            f"test nDCG@{self.k}": ("test", "ndcg"),
            f"test recall@{self.k}": ("test", "recall"),
            "repeat nDCG": ("test", "repeat_ndcg"),
            "new nDCG": ("test", "new_ndcg"),
            "test RMSE": ("test", "rmse"),
            "coverage": ("test", "coverage"),
        }
        if self.yardstick == "popular":
            del columns["repeat nDCG"], columns["new nDCG"]
        rows = []
        for model in self.metrics:
            row = {"model": model, "publishes": self.won_by(model)}
            for column, (part, metric) in columns.items():
                figure = self.figure(model, part, metric)
                row[column] = f"{figure.value:.3f}" if figure else ""
                if figure and part == "test" and metric in ("ndcg", "rmse"):
                    row[column] += f" ±{figure.high - figure.value:.3f}"
            rows.append(row)
        return sorted(rows, key=lambda row: row[next(iter(columns))], reverse=True)


class Findings(Comparison):
    """A release, before it has a name."""

    kind: Literal["full", "refresh"]
    settings: dict[str, Any]
    workspace: str | None = None
    """Where it was made, so that its paths can follow a project that is copied or moved."""
    forgotten: str = ""
    """A digest of the forgotten users that it leaves out."""
    seed: int
    input_digests: dict[str, str]
    """The SHA-256 of each file that was read."""
    input: Profile
    reading: ReadSummary
    reach: Reach
    fingerprint: str
    """Equal for two runs that would publish the same thing."""


class Manifest(Findings):
    format_version: int = FORMAT_VERSION
    release: str
    created: datetime
    previous: str | None
    """The release that was current before this one."""
    overridden: list[str]
    """The gate's objections, where --force overrode them."""
    held: list[str] = Field(default_factory=list)
    """Why the gate held it back, if it did."""
    remedy: str | None = None
    breaks_contract: bool = False
    restocks: str | None = None
    """The release that this one repeats, less the items that could no longer be listed."""
    peak: dict[str, int] = Field(default_factory=dict)
    """The largest that each of the data's sizes has been since the last forced release."""
    experiment: ExperimentState | None = None
    files: dict[str, int]
    """The size of each table and model."""
