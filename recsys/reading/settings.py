"""The `[input]` table. Whatever is left out is worked out from the file."""

import codecs
import re
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from recsys.core.places import LocalPath
from recsys.core.section import Section


def _as_text(value: Any) -> Any:
    """Cells are compared as text, so `0` and `true` may be written without quotes."""
    return str(value).lower() if isinstance(value, int | float) else value


def _as_list(value: Any) -> Any:
    return value if value is None or isinstance(value, list | tuple) else [value]


def _as_preset(value: Any) -> Any:
    return Path(value) if isinstance(value, str) and value.endswith(".toml") else value


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]


EventKind = Literal[
    "purchase", "cart", "view", "remove", "dislike", "return", "impression", "ignore"
]


class FormSettings(Section):
    """How a file is written."""

    separator: str | None = Field(None, min_length=1, max_length=4)
    """What stands between the cells of a text file, such as ";" or "::"."""
    encoding: str | None = None
    """The encoding of a text file that is not UTF-8, UTF-16 or Windows-1252, such as "cp1251"."""
    columns: list[str] | None = Field(None, min_length=1)
    """Names for the columns of a file that has no header, in order."""
    sheet: str | None = None
    """The sheet of a workbook to read."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"'{name}' is no known encoding") from None

    @field_validator("separator")
    @classmethod
    def _real_tab(cls, separator: str | None) -> str | None:
        return "\t" if separator in ("\\t", "tab") else separator


class SourceSettings(FormSettings):
    """How to read one file of ratings, purchases or clicks."""

    user: Text | None = None
    """The column of user ids."""
    item: Text | None = None
    """The column of item ids."""
    rating: Text | None = None
    """The column of ratings, or "" to use none."""
    count: Text | None = None
    """The column of quantities or play counts, or "" to use none."""
    timestamp: Text | None = None
    """The column of times, or "" to use none."""
    parent: Text | None = None
    """The column that names the product of which an item is a variant, or "" to use none."""
    event: Text | None = None
    """The column that says what kind of event a row is, or "" to use none."""
    events: dict[EventKind, Texts] | None = None
    """That column's values by kind, as in { view = ["pv"] }. The usual ones need no entry."""
    order: Text | None = None
    """The column of order or session ids, or "" to use none."""
    session: Text | None = None
    """The column of session ids, which stand in for a missing user; or "" to use none."""
    title: Text | None = None
    """The column of the items' titles, or "" to use none."""
    price: Text | None = None
    """The column of what one unit cost, for an experiment's revenue; or "" to use none."""
    refunds: Text | None = None
    """The column of prices or amounts in which a number below 0 marks a refund, or "" for none."""
    item_separator: str | None = Field(None, max_length=4)
    """What stands between several items in one cell, or "" if a cell is always one item."""
    ignore: Texts | None = None
    """Columns that have no bearing on what the rows mean, so nothing is asked about them."""
    statuses: dict[Literal["completed", "cancelled", "refund"], Texts] | None = None
    """What an order's status means, as in { cancelled = ["storniert"] }, if it is no usual one."""
    lowercase_users: bool | None = None
    """Put user ids in lower case, so that Ann@example.com and ann@example.com are one user."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, which decides whether 1,234 is over a thousand."""
    date_order: Literal["day-first", "month-first"] | None = None
    """Whether 01/02/2024 is in February (day-first) or in January (month-first)."""
    date_format: str | None = Field(None, pattern="%")
    """The form of dates that are not recognised, in strptime's codes, such as "%y%m%d"."""
    time_unit: Literal["seconds", "milliseconds", "spreadsheet-days"] | None = None
    """What a time that is a plain number counts."""
    not_rated: Annotated[list[float] | None, BeforeValidator(_as_list)] = None
    """Values in the rating column that mean "seen or bought, but not rated", such as [0]."""
    keep: dict[str, Texts] | None = None
    """Read only rows that have one of these values in each of these columns."""
    drop: dict[str, Texts] | None = None
    """Leave out rows that have any of these values, as in { user = ["guest"] }."""
    returned: dict[str, Texts] | None = None
    """The values that mark an order as cancelled or sent back, as in { status = ["storniert"] }.
    By default the usual English ones; {} for none."""
    since: date | None = None
    """Leave out rows from before this day (UTC)."""
    until: date | None = None
    """Leave out rows from after this day (UTC)."""

    @model_validator(mode="after")
    def _window_is_open(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError("'since' is after 'until'")
        return self


class UserInfoSettings(FormSettings):
    """How to read a file that describes users."""

    id: Text | None = None
    """The column of ids."""
    tags: Texts | None = None
    """The columns to use as attributes; by default, those whose values are often shared."""


class _Statuses(Section):
    status: Texts | None = None
    """The columns that say whether an item is on sale, or [] to use none."""
    statuses: dict[Literal["on_sale", "off_sale"], Texts] | None = None
    """What their values mean, as in { off_sale = ["Entwurf"] }. The usual ones need no entry."""


class StockSettings(_Statuses, FormSettings):
    """How to read a table of the items that are allowed."""

    id: Text | None = None
    """The column of ids."""
    quantity: Texts | None = None
    """The columns of stock, one for each place, or [] to use none."""


class CatalogueSettings(_Statuses, UserInfoSettings):
    """How to read a file that describes items."""

    title: Text | None = None
    """The column of titles, or "" to use none."""
    price: Text | None = None
    """The column of prices, for an experiment's revenue; or "" to use none."""
    categories: Text | None = None
    """The column of categories or genres, or "" to use none."""
    category_separator: str | None = Field(None, min_length=1, max_length=4)
    """What stands between an item's categories, besides "|", ";" and " > ", which always do."""
    text: Texts | None = None
    """The columns that describe an item in words."""
    vector: Text | None = None
    """The column that holds each item's embedding as a list of numbers, or "" to use none."""
    parent: Text | None = None
    """The column that names the product of which an item is a variant, or "" to use none."""


class EmbeddingSettings(Section):
    """A pretrained sentence model in ONNX form. It needs the `text` extra."""

    model: str | None = None
    """Its name on Hugging Face, such as "Xenova/all-MiniLM-L6-v2". It is downloaded once."""
    revision: str | None = None
    """A commit or tag of that model, so that every machine gets the same."""
    path: LocalPath | None = None
    """Or a folder that holds it. Then nothing is downloaded."""

    @model_validator(mode="after")
    def _names_one_model(self) -> Self:
        if (self.model is None) == (self.path is None):
            raise ValueError("give either 'model', a name on Hugging Face, or 'path', a folder")
        if self.model is not None and not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", self.model):
            raise ValueError("'model' is a name such as owner/model. For a folder, set 'path'")
        return self


class InputSettings(SourceSettings):
    """How to read the ratings, the catalogue and the user file."""

    preset: Annotated[str | Path | dict[str, Any] | None, BeforeValidator(_as_preset)] = None
    """A preset's name, a TOML file of your own, or "" for none. By default, any that fits."""
    scale: list[float] | None = Field(None, min_length=2, max_length=2)
    """The lowest and the highest possible rating; rows outside them are rejected."""
    max_rejected: float = Field(0.05, ge=0, le=1)
    """The share of a source's rows that may be unreadable before the run fails."""
    fold_variants: bool = True
    """Count a row for a variant as a row for its parent product, where a column names one."""
    sources: dict[str, SourceSettings] = Field(default_factory=dict)
    """Settings for only those files whose names match a pattern, such as "orders*.csv"."""
    catalogue: CatalogueSettings = Field(default_factory=CatalogueSettings)
    """How to read the file that describes items."""
    user_info: UserInfoSettings = Field(default_factory=UserInfoSettings)
    """How to read the file that describes users."""
    embedding: EmbeddingSettings | None = None
    """A model that turns items' titles and descriptions into vectors. By default, none."""
    stock: StockSettings = Field(default_factory=StockSettings)
    """How to read the table of allowed items."""

    @field_validator("scale")
    @classmethod
    def _scale_ascends(cls, scale: list[float] | None) -> list[float] | None:
        if scale and scale[0] >= scale[1]:
            raise ValueError("give the lowest rating and then the highest, as in [1, 5]")
        return scale

    def for_source(self, path: str) -> SourceSettings:
        """These settings, overridden by those of each pattern that the file matches."""
        given = {name: getattr(self, name) for name in SourceSettings.model_fields}
        for pattern, own in self.sources.items():
            if matches(path, pattern):
                given |= own.model_dump(exclude_none=True)
        return SourceSettings.parse(given, f"input.sources for {path}")


def matches(path: str, pattern: str) -> bool:
    """Whether a pattern fits the end of a path, from a folder or file name on."""
    return path.endswith(f"/{pattern}") or fnmatchcase(f"/{path}", f"*/{pattern}")
