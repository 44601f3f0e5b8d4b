"""What the service takes and gives, with its limits. The OpenAPI description is made from these."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

MOST_BODY_BYTES = 256 * 1024
MOST_IDS = 1000
MOST_TOP = 1000
LONGEST_ID = 1000

Id = Annotated[str, Field(max_length=LONGEST_ID)]
Ids = Annotated[list[Id], Field(max_length=MOST_IDS, fail_fast=True)]
OneOrMore = Annotated[
    Ids, BeforeValidator(lambda given: given if isinstance(given, list) else [given])
]
Top = Annotated[int, Field(ge=1, le=MOST_TOP)]


class _Asked(BaseModel):
    # A misspelt `exclude` must not be passed over in silence.
    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    top: Top | None = None
    """The most items to give. By default, the length of the published lists."""

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """Clients write null for an empty list, and `top=` for no number."""
        if not isinstance(given, dict):
            return given
        return {
            key: one for key, one in given.items() if one is not None and (key, one) != ("top", "")
        }


class UserQuery(_Asked):
    user: Id
    """A user's id."""


class ItemQuery(_Asked):
    item: Id
    """An item's exact id, or that of one of its variants."""


class ListQuery(_Asked):
    user: Id | None = None
    """A user's id. One who is unknown, or none, has no history."""
    name: Id | None = Field(None, alias="list")
    """The name of a list in the settings, whose length and rules then apply."""
    category: OneOrMore = Field(default_factory=list)
    """List only items in any of these categories."""
    exclude: OneOrMore = Field(default_factory=list)
    """Items to leave out."""


class ListBody(ListQuery):
    items: Ids = Field(default_factory=list)
    """The cart or session. It is folded in with the user's history, and left out of the list."""
    candidates: Ids | None = None
    """List these alone, re-ranked. By default all of them that the rules allow are given."""


@dataclass(slots=True)
class Listed:
    item: str
    title: str
    score: float | None
    source: str
    because: str | None


@dataclass(slots=True)
class Answer:
    release: str
    items: list[Listed]


@dataclass(slots=True)
class Health:
    loaded: bool
    release: str | None
