"""What a release records of where its models come from: a comparison, or an earlier release."""

from typing import Literal

from pydantic import BaseModel, Field

from recsys.evaluation.leaderboard import Figure

Reason = Literal[
    "asked",
    "first",
    "unusable",
    "version",
    "settings",
    "forgotten",
    "kind_of_data",
    "same_data",
    "new_data",
    "cadence",
    "failure",
    "quality",
]

_IN_WORDS: dict[Reason, str] = {
    "asked": "that was asked for",
    "first": "there was no release to continue from",
    "unusable": "the release to continue from was damaged or gone",
    "version": "recsys or one of its libraries had changed",
    "settings": "the settings had changed",
    "forgotten": "users had been forgotten",
    "kind_of_data": "the data called for other models or another way to judge them",
    "same_data": "the ratings were those of the last comparison",
    "new_data": "more of the ratings had changed than night.max_change allows",
    "cadence": "that was due, by night.compare_after",
    "failure": "a winner could not be trained again",
    "quality": "the winners' quality had slipped",
}


class Conditions(BaseModel):
    """A comparison's findings hold while these digests stay the same. Each is named as a reason."""

    version: str
    settings: str
    forgotten: str
    kind_of_data: str


class Lineage(BaseModel):
    mode: Literal["compared", "continued"]
    reason: Reason | None = None
    """Why the models were compared."""
    continues: str | None = None
    """The release that the run started from."""
    compared_in: str | None = None
    """The release whose comparison chose the winners, if that is an earlier one."""
    nights: int = 0
    """The runs that have continued since that comparison, this one included."""
    changed: float = 0
    """The share of the ratings that each of them found changed, added up."""
    quality: dict[str, Figure] = Field(default_factory=dict)
    """The winners' figures in that comparison, by role."""
    conditions: Conditions
    ratings: str
    """A digest of the ratings that were trained on."""

    def sentence(self) -> str:
        if self.reason:
            return f"The models were compared in full, as {_IN_WORDS[self.reason]}."
        return (
            f"The winners were continued from {self.continues}. "
            f"This is night {self.nights} since the full comparison."
        )
