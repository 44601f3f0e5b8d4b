"""Rules given in a call from Python, on top of those that a release has."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from recsys.core.section import nearest
from recsys.data.dataset import Dataset
from recsys.data.vocabulary import as_ids
from recsys.errors import SettingsError
from recsys.reading.settings import InputSettings
from recsys.serving.categories import Categories
from recsys.serving.rule_tables import RULE_FILES, RuleTables
from recsys.serving.rules import Rules, RuleSettings


def with_given(rules: Rules, given: Mapping[str, Any], dataset: Dataset, top: int) -> Rules:
    """What `rules` bar stays barred. Where the call says nothing of the rest, they stand too.

    Args:
        given: The settings of `[rules]`. In place of a file there may be a table, a list of ids
            or, for `boost`, a dict.
    """
    known = [*RuleSettings.model_fields, *RULE_FILES]
    for name in given.keys() - known:
        raise SettingsError(f"rules: unknown setting '{name}'; {nearest(name, known)}")
    standing = {
        "allow_unpublished": True,
        "one_variant": False,
        "allow_repeats": rules.allow_repeats,
        "min_predicted": rules.min_predicted,
        "new_item_slots": rules.new_item_slots,
    }
    plain = {name: value for name, value in given.items() if name not in RULE_FILES}
    settings = RuleSettings.parse(standing | plain, "rules")
    own = Rules.resolve(settings, dataset, _tables(given))
    if settings.categories:
        rules = rules.uncapped_in(Categories(dataset).any_of(settings.categories))
    own = replace(
        own.within(rules).beside(rules),
        pinned=own.pinned if "pinned_items" in given else rules.pinned,
        boost=own.boost if "boost" in given else rules.boost,
        top=top if "new_item_slots" in given else rules.top,
    )
    if not own.allowed.any():
        raise SettingsError("rules: they allow no item that the release's own rules allow.")
    return own


def _tables(given: Mapping[str, Any]) -> RuleTables:
    sources, ids, boost = {}, {}, None
    for rule in RULE_FILES:
        if (value := given.get(rule)) is None:
            continue
        if isinstance(value, str | os.PathLike):
            sources[rule] = [Path(value)]
        elif hasattr(value, "columns"):
            sources[rule] = [value]
        elif rule == "boost" and isinstance(value, Mapping):
            boost = dict(zip(as_ids(list(value)).to_pylist(), value.values(), strict=True))
        elif rule.endswith("_items"):
            ids[rule] = as_ids(value)
        else:
            raise SettingsError(f"rules.{rule}: give a file or a table with named columns.")
    listed = RuleTables(
        allowed=tuple(one for rule, one in ids.items() if rule == "allowed_items"),
        blocked=tuple(one for rule, one in ids.items() if rule == "blocked_items"),
        pinned=ids.get("pinned_items"),
        boost=boost,
    )
    return listed.over(RuleTables.read(sources, InputSettings(), unpublished_too=False))
