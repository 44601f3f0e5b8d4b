"""From the settings and the rules' files to the rules of every list."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from recsys.core import storage
from recsys.data.dataset import CATALOGUE, described
from recsys.data.files import read_attributes
from recsys.errors import SettingsError
from recsys.publishing.deletions import deleted_items
from recsys.publishing.forgotten import Forgotten
from recsys.publishing.lapses import may_lapse, naming_rules
from recsys.publishing.recent import last_remembered, recently_listed
from recsys.reading.presets import inlined
from recsys.reading.settings import InputSettings
from recsys.serving.rule_tables import RuleTables
from recsys.serving.rules import Rules, RuleSettings
from recsys.serving.server import RULES
from recsys.settings import Settings, rule_key
from tasks.engine import Engine
from tasks.reading import Inputs, UserFiles, unchanging
from tasks.references import File, Folder
from tasks.run import current_run
from tasks.stage import stage

log = logging.getLogger("recsys")


@dataclass(frozen=True)
class ListSpec:
    """What the settings ask of one list."""

    name: str | None
    top: int
    rules: RuleSettings
    files: dict[str, UserFiles]
    boost: dict[str, float] | None
    recent: int
    control: float
    asked: list[dict[str, Any]]
    """Its rules that name items and categories, as a release records them."""

    @classmethod
    def of(cls, name: str | None, settings: Settings, inputs: Inputs) -> "ListSpec":
        own: Any = settings.lists[name] if name else settings.rules
        return cls(
            name,
            getattr(own, "top", None) or settings.top,
            settings.list_rules(name),
            {rule: inputs.by_role[rule_key(name, rule)] for rule in settings.rule_sources(name)},
            own.boost if isinstance(own.boost, dict) else None,
            settings.rules.exclude_recent if own.exclude_recent is None else own.exclude_recent,
            settings.experiment.control,
            naming_rules(settings.as_published(), name),
        )

    def tables(self, how: InputSettings, forgotten: Forgotten) -> RuleTables:
        with ExitStack() as stack:
            paths = {rule: stack.enter_context(unchanging(one)) for rule, one in self.files.items()}
            read = RuleTables.read(paths, how, self.rules.allow_unpublished)
        pairs = tuple(one.filter(~forgotten.among(one["user"])) for one in read.pairs)
        return replace(read, pairs=pairs, boost=read.boost if self.boost is None else self.boost)


def rules_for(data: Folder, inputs: Inputs, settings: Settings, engine: Engine) -> File:
    home, catalogue = current_run().workspace, read_attributes(data[CATALOGUE].path)
    deleted = np.flatnonzero(deleted_items(home.store, catalogue, described(catalogue))).tolist()
    specs = [ListSpec.of(name, settings, inputs) for name in (None, *settings.lists)]
    last = last_remembered(home.store) if any(spec.recent for spec in specs) else None
    how, forgotten = inlined(settings.input), Forgotten.read(home.forgotten)
    last_folder = last.folder if last else None
    return apply_rules(data, specs, how, deleted, forgotten, last_folder, engine)[RULES]


@stage("rules")
def apply_rules(
    output: Path,
    data: Folder,
    specs: list[ListSpec],
    how: InputSettings,
    deleted: list[int],
    forgotten: Forgotten,
    last_release: Path | None,
    engine: Engine,
) -> None:
    """Work out for each list which items it may hold, for whom, and which come first."""
    main, *named = specs
    dataset, shop = engine.outline(data), main.tables(how, forgotten)
    is_deleted = np.isin(np.arange(dataset.ratings.n_items), deleted)

    def resolved(spec: ListSpec, tables: RuleTables) -> Rules:
        # It decides only whether the stage fails, so it need not be in the cache's key.
        lapse = may_lapse(current_run().workspace.store, spec.asked, spec.name, dataset.catalogue)
        rules = replace(
            Rules.resolve(
                spec.rules,
                engine.outline(data, tables.pairs),
                tables,
                is_deleted,
                may_sell_out=bool(spec.name),
                may_lapse=lapse,
            ),
            top=spec.top,
            control=spec.control,
        )
        if not rules.allowed.any():
            log.warning("lists.%s is empty, as none of its items may be listed today.", spec.name)
        if spec.recent and last_release:
            return replace(
                rules, recent=recently_listed(last_release, spec.name, spec.recent, dataset)
            )
        return rules

    rules, lists = resolved(main, shop), {}
    for spec in named:
        try:
            own = resolved(spec, spec.tables(how, forgotten).over(shop))
        except SettingsError as error:
            raise SettingsError(f"lists.{spec.name}: {error}") from None
        lists[str(spec.name)] = own.beside(rules)
    storage.save(replace(rules, named=lists), output / RULES)
