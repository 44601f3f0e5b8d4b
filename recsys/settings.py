"""The one settings model: the TOML file's schema, the flows' parameters and the UI's form."""

from __future__ import annotations

import glob
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Optional, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, create_model, field_validator

from recsys.core.places import LocalPath, local_path
from recsys.core.privacy import HIDDEN
from recsys.core.schedule import NotifySettings, ScheduleSettings
from recsys.core.section import Section
from recsys.errors import SettingsError
from recsys.evaluation.settings import ComparisonSettings
from recsys.publishing.destinations import Destination
from recsys.publishing.recorded import SOURCE_FIELDS, recorded_settings, require_own_destinations
from recsys.publishing.settings import NightSettings, PublishSettings
from recsys.publishing.workspace import DEFAULT_WORKSPACE, Workspace
from recsys.reading.settings import InputSettings
from recsys.reading.sorting import sorted_by_content
from recsys.serving.control import ExperimentSettings
from recsys.serving.rule_tables import LEAST_BOOST, MOST_BOOST, RULE_FILES
from recsys.serving.rules import RuleSettings
from recsys.sources.credentials import Secrets
from recsys.sources.fetch import without_secrets
from recsys.sources.locate import Sources, locate
from recsys.sources.sql import Query
from recsys.spark.settings import SparkSettings

# These change how and when a run happens, but not what it publishes.
_OPERATIONAL = {"workspace", "threads", "memory_gb", "schedule", "spark"}
LASTING = ("rules", "lists", "destinations")
"""The settings that a rollback does not take back."""
_LEFT_OUT = "?..."
_SECRET = "token|jwt|secret|credential|pass|pwd|key(?!word)|sig(?!n)|signature|auth(?!or(?!i[sz]))"
_TOKEN = re.compile(rf"[?&][^=&]*({_SECRET})[^=&]*=(?!\$\{{)", re.I)


def _without_password(source: str) -> str:
    if "://" in source and urlsplit(source).password:
        raise ValueError("a URL must not hold a password. Put it in ~/.netrc")
    return source


def require_complete(source: Source | None) -> None:
    if isinstance(source, str) and source.endswith(_LEFT_OUT):
        raise SettingsError(
            f"{source}: a release keeps no URL's query. Name the source again, or give --config."
        )


Address = Annotated[
    str,
    BeforeValidator(lambda given: os.fspath(given) if isinstance(given, Path) else given),
    AfterValidator(_without_password),
]
Source = Address | Query


class ShopRules(RuleSettings):
    """Rules apply before a list is cut, so it stays full. Changing one retrains nothing."""

    allowed_items: Source | None = None
    """A file or query of the only items that may be listed, such as what is in stock."""
    blocked_items: Source | None = None
    """A file or query of items that must not be listed."""
    pinned_items: Source | None = None
    """A file or query of items to list first, in its order, where the other rules allow."""
    boost: dict[str, Annotated[float, Field(ge=LEAST_BOOST, le=MOST_BOOST)]] | Source | None = None
    """Factors by item or category, or a file or query of them. One divides an item's place."""
    exclude_pairs: Source | None = None
    """A file or query of `user, item`: what must not be listed for that user."""
    exclude_recent: int = Field(0, ge=0, le=100)
    """Leave out what the list held for the user in this many of its last releases."""


# Each rule again, with None for "as in [rules]".
NamedList: Any = create_model(  # type: ignore[call-overload]
    "NamedList",
    __base__=Section,
    __doc__="A list of its own, from the same models. What it does not set is as in `rules`.",
    __module__=__name__,
    top=(int | None, Field(None, ge=1, le=1000, description="The length of each user's list.")),
    **{
        name: (Optional[field.rebuild_annotation()], Field(None, description=field.description))  # noqa: UP045
        for name, field in ShopRules.model_fields.items()
    },
)


class Settings(ComparisonSettings):
    """What to read, how to choose the models, and what to publish."""

    source: list[Source] = Field(default_factory=list)
    """The ratings: files, folders, globs, URLs, data sets' names, SQL queries, or "demo"."""
    items: Source | None = None
    """A catalogue with titles, categories and text. By default, one found beside the ratings."""
    user_info: Source | None = None
    """A table of users' attributes."""
    workspace: LocalPath = DEFAULT_WORKSPACE
    """The folder for the cache and the releases."""
    top: int = Field(25, ge=1, le=1000)
    """The length of each list."""
    threads: int | None = Field(None, ge=1)
    """By default, the container's CPU limit."""
    memory_gb: float | None = Field(None, gt=0)
    """A model that would need more is left out. By default, the container's limit."""
    engine: Literal["local", "spark"] = "local"
    """Run on this machine, or on Spark, which has the models that add up over users."""
    spark: SparkSettings = SparkSettings()
    """Where the Spark engine runs."""
    input: InputSettings = InputSettings()
    """How to read the files, where that cannot be told from them."""
    rules: ShopRules = ShopRules()
    """What may be listed."""
    lists: dict[str, NamedList] = Field(default_factory=dict)
    """Further lists by name, such as one for an e-mail. Adding or changing one retrains nothing."""
    experiment: ExperimentSettings = ExperimentSettings()
    """A control group, to measure what the lists cause."""
    night: NightSettings = NightSettings()
    """When a run compares all the models again, in place of continuing the last winners."""
    publish: PublishSettings = PublishSettings()
    """When a release is held back, and how many are kept."""
    destinations: list[Destination] = Field(default_factory=list)
    """Files and databases that each run brings up to the current release."""
    notify: NotifySettings = NotifySettings()
    """Who hears of a run that failed, crashed or was held back."""
    schedule: ScheduleSettings = ScheduleSettings()
    """When `recsys serve` runs the flows. It is read when that starts, and not by a run."""

    @field_validator("source", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return given if isinstance(given, list | tuple) else [given]

    @field_validator("lists")
    @classmethod
    def _check_list_names(cls, lists: dict[str, Any]) -> dict[str, Any]:
        """Each becomes the name of a file and of a table."""
        for name in lists:
            if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,39}", name, re.ASCII):
                raise ValueError(f"name '{name}' with up to 40 letters, digits, '_' or '-'")
        if len({name.lower() for name in lists}) < len(lists):
            raise ValueError("two lists' names differ only in case. Rename one")
        return lists

    @classmethod
    def load(cls, config: str | Path | None = None, **overrides: Any) -> Self:
        """From a TOML file, whose paths start at its folder, and overrides that are not None."""
        settings = cls()
        if config is not None:
            settings = cls.parse(_read_toml(local_path(config)), str(config))
            settings = settings.anchored(Path(config).absolute().parent)
        given = {key: value for key, value in overrides.items() if value is not None}
        return settings.replace(**given).anchored(Path.cwd(), defaults_too=True)

    @classmethod
    def recorded(cls, workspace: Workspace, **overrides: Any) -> Self:
        """Those of the current release, with the newest rules and destinations.

        Going back to an earlier release must not also go back to what could be listed then.
        """
        store = workspace.store
        readable = [release for release in store.releases() if release.has_manifest()]
        if not readable:
            store.require_current().require_whole()
        newest, current = readable[-1], store.current()
        require_own_destinations(newest, workspace)
        used = recorded_settings(current if current in readable and current else newest, workspace)
        used |= {key: recorded_settings(newest, workspace).get(key, {}) for key in LASTING}
        given = cls.load(workspace=workspace.root, **overrides)
        return cls.parse(
            used | {key: getattr(given, key) for key in given.model_fields_set},
            "the current release",
        )

    def anchored(self, folder: Path, *, defaults_too: bool = False) -> Self:
        """With absolute paths, so that a run on a schedule or a worker reads the same files."""
        settings = self.replace(workspace=self.workspace) if defaults_too else self
        anchored: Self = _anchored(settings, folder, is_source=False)
        return anchored

    def locate(self, secrets: Secrets) -> Sources:
        """Every source as local files. Downloads and queries' results go into the workspace."""
        others = {"items": self.items, "user_info": self.user_info}
        others |= self._every_rule_source()
        for source in (*self.source, *others.values()):
            require_complete(source)
        if f'["{HIDDEN}"]' in self.input.model_dump_json():
            raise SettingsError("Prefect keeps no values of `keep` or `drop`. Give them again.")
        found = locate(self.source, others, Workspace(self.workspace).downloads, secrets)
        return sorted_by_content(found, self.input)

    def as_published(self) -> dict[str, Any]:
        """What a release records, as JSON. A URL's query may be a token, so it is left out."""
        shown: dict[str, Any] = without_tokens(self.model_dump(mode="json", exclude=_OPERATIONAL))
        return shown

    def for_comparison(self) -> dict[str, Any]:
        """Those that have a say in which models win and how they are set, as JSON."""
        names = {*ComparisonSettings.model_fields, "input", "engine", "memory_gb"} - {"rules"}
        others = {"allow_repeats": self.rules.allow_repeats, "user_info": bool(self.user_info)}
        return self.model_dump(mode="json", include=names) | others

    def list_rules(self, name: str | None = None) -> RuleSettings:
        """The rules that name no file, of the main list or of a named one."""
        plain = set(RuleSettings.model_fields)
        own = self.lists[name].model_dump(include=plain, exclude_none=True) if name else {}
        if own.get("exclude_categories"):  # a further exclusion must not lift the shop's
            own["exclude_categories"] += self.rules.exclude_categories
        return RuleSettings(**self.rules.model_dump(include=plain) | own)

    def rule_sources(self, name: str | None = None) -> dict[str, Source]:
        """The files and queries that `rules`, or a named list, gives itself."""
        given = {
            rule: getattr(self.lists[name] if name else self.rules, rule) for rule in RULE_FILES
        }
        return {rule: one for rule, one in given.items() if isinstance(one, str | Query)}

    def _every_rule_source(self) -> dict[str, Source]:
        return {
            rule_key(name, rule): source
            for name in (None, *self.lists)
            for rule, source in self.rule_sources(name).items()
        }

    def named_sources(self) -> list[Source]:
        rules = self._every_rule_source().values()
        return [one for one in (*self.source, self.items, self.user_info, *rules) if one]

    def secret_urls(self) -> list[str]:
        """The URLs whose query seems to hold a token, without it."""
        return [
            without_secrets(one)
            for one in self.named_sources()
            if isinstance(one, str) and "://" in one and _TOKEN.search(one)
        ]


def rule_key(list_name: str | None, rule: str) -> str:
    """What a rule's files are called among a run's inputs."""
    return f"lists.{list_name}.{rule}" if list_name else rule


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise SettingsError(f"{path}: there is no such settings file. Check the path.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}. Mend that line.") from None


def _anchored(value: Any, folder: Path, is_source: bool) -> Any:
    match value:
        case Section():
            changes = {
                name: _anchored(getattr(value, name), folder, name in SOURCE_FIELDS)
                for name in value.model_fields_set
            }
            return value.model_copy(update=changes)
        case list():
            return [_anchored(one, folder, is_source) for one in value]
        case dict() if not is_source:
            return {
                key: _anchored(one, folder, False) if isinstance(one, Section) else one
                for key, one in value.items()
            }
        case Path():
            return Path(os.path.normpath(folder / value.expanduser()))
        case str() if is_source and "://" not in value:
            path = Path(value).expanduser()
            if (folder / path).exists() or (path.suffix and not glob.has_magic(value)):
                return os.path.normpath(folder / path)
            if glob.has_magic(value):
                return os.path.normpath(Path(glob.escape(str(folder))) / path)
    return value


def for_history(settings: dict[str, Any]) -> dict[str, Any]:
    """Settings as JSON, less tokens and the values that rows are filtered by, which may be ids."""

    def masked(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {
            key: {column: [HIDDEN] for column in one}
            if key in ("keep", "drop") and one
            else masked(one)
            for key, one in value.items()
        }

    shown: dict[str, Any] = without_tokens(masked(settings))
    return shown


def without_tokens(value: Any, is_source: bool = False) -> Any:
    """Settings as JSON, less the query of each source's URL."""
    match value:
        case dict():
            return {key: without_tokens(one, key in SOURCE_FIELDS) for key, one in value.items()}
        case list():
            return [without_tokens(one, is_source) for one in value]
        case str() if is_source:
            shown = without_secrets(value)
            return shown if shown == value else shown + _LEFT_OUT
    return value
