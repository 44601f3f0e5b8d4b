"""What a shop allows in a list."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from pydantic import Field
from scipy import sparse

from recsys.compute.parallel import kernel
from recsys.core.arrays import UNKNOWN, Bools, Codes, Floats, Hashes, Longs
from recsys.core.section import Section
from recsys.core.storage import Stored
from recsys.data.dataset import Dataset
from recsys.data.hashing import text_hashes
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.errors import SettingsError
from recsys.serving.caps import capped_categories, products_with_variants
from recsys.serving.categories import Categories
from recsys.serving.exclusions import Exclusions
from recsys.serving.rule_tables import RuleTables


class RuleSettings(Section):
    """Rules apply before a list is cut, so it stays full. Changing one retrains nothing."""

    categories: list[str] = Field(default_factory=list)
    """List only items in one of these categories."""
    exclude_categories: list[str] = Field(default_factory=list)
    """List no item in any of these categories."""
    max_per_category: int | None = Field(None, ge=1)
    """The most items of one category in a list."""
    allow_repeats: bool = False
    """List items that the user has already rated or bought."""
    allow_unpublished: bool = False
    """List items that the catalogue marks as draft, archived or hidden, or has dropped."""
    one_variant: bool = True
    """List one variant of a product at most, by the catalogue's parent column."""
    min_predicted: float | None = None
    """List only items whose predicted rating is at least this."""
    new_item_slots: int = Field(0, ge=0, le=100)
    """Keep this many places in each list for products that nobody has bought yet."""

    @property
    def need_categories(self) -> bool:
        return bool(self.categories or self.exclude_categories or self.max_per_category)


@dataclass(frozen=True, eq=False)
class Rules(Stored):
    """The settings, worked out for one set of item codes."""

    tag = "rules"

    allowed: Bools
    groups: sparse.csr_array
    """Items x the capped groups that they are in: categories, and products with variants."""
    caps: Codes
    allow_repeats: bool = False
    min_predicted: float | None = None
    deleted: Bools | None = None
    """The items that the catalogue has dropped. Later releases remember them by this."""
    pinned: Codes | None = None
    boost: Floats | None = None
    """An item at place 12 with a boost of 1.5 competes as if it were at place 8."""
    new_item_slots: int = 0
    exclusions: Exclusions | None = None
    recent: tuple[Exclusions, ...] = ()
    """What this list held in each of its last few releases, newest first. It is left out."""
    top: int | None = None
    """The published length."""
    control: float = 0
    """The share of users who get the best-sellers, under the same rules."""
    named: dict[str, Rules] = field(default_factory=dict)
    """Those of each named list."""
    adds_repeats: bool = False
    """They allow repeats, and the main list's do not."""
    capped_categories: int = 0
    """So many of the first groups are categories."""

    @classmethod
    def none(cls, n_items: int) -> Rules:
        no_groups = sparse.csr_array((n_items, 0), dtype=np.float32)
        return cls(np.ones(n_items, bool), no_groups, np.empty(0, np.int32))

    @classmethod
    def resolve(
        cls,
        settings: RuleSettings,
        dataset: Dataset,
        tables: RuleTables | None = None,
        deleted: Bools | None = None,
        *,
        may_sell_out: bool = False,
        may_lapse: bool = False,
    ) -> Rules:
        """With `may_sell_out`, it is no error if all that suits the list is off sale today.

        With `may_lapse`, the rules have worked before, so a name that is unknown today is no typo.
        """
        items, tables = dataset.ratings.items, tables or RuleTables()
        if settings.need_categories:
            named = settings.categories + settings.exclude_categories
            Categories(dataset).require(named, may_lapse)
        allowed = dataset.present_items() & permitted(settings, dataset, deleted)
        allowed &= tables.in_stock(dataset) & ~tables.blocks(dataset)
        rules = cls.none(len(items))
        if settings.max_per_category:
            rules = rules._capping(capped_categories(dataset, allowed), settings.max_per_category)
            rules = replace(rules, capped_categories=len(rules.caps))
        if settings.one_variant and dataset.catalogue.has("parent"):
            rules = rules._capping(products_with_variants(dataset), 1)
        suiting = settings.replace(categories=[]) if may_lapse else settings
        if not (allowed.any() or (may_sell_out and _could_list(suiting, dataset, tables))):
            raise SettingsError(
                "the rules allow no item. Check that the allowed items are written as in the "
                f"ratings (such as '{items.ids[0]}'), and the blocked items and categories."
            )
        rules = replace(
            rules,
            allowed=allowed,
            allow_repeats=settings.allow_repeats,
            deleted=deleted,
            pinned=tables.pins(dataset, may_lapse),
            boost=tables.boosts(dataset, may_lapse),
            new_item_slots=settings.new_item_slots,
            exclusions=tables.exclusions(dataset),
        )
        return rules.with_min_predicted(settings.min_predicted, dataset)

    def with_min_predicted(self, minimum: float | None, dataset: Dataset) -> Rules:
        if minimum is None:
            return self
        scale = dataset.ratings.scale
        if scale is None:
            raise SettingsError("min_predicted needs ratings, and the data has none. Remove it.")
        if minimum > scale.high:
            raise SettingsError(
                f"min_predicted {minimum:g} is over the top rating, {scale.high:g}."
            )
        return replace(self, min_predicted=minimum)

    def beside(self, main: Rules) -> Rules:
        """These rules, for a further list from the ranker that was chosen under `main`."""
        chosen_for_repeats = main.allow_repeats and not main.adds_repeats
        return replace(self, adds_repeats=self.allow_repeats and not chosen_for_repeats)

    def within(self, others: Rules) -> Rules:
        """These rules, for the items and pairs that `others` allow too, and under their caps."""
        pairs = [one for one in (self.exclusions, others.exclusions) if one]
        return replace(
            self,
            allowed=self.allowed & others.allowed,
            groups=sparse.hstack([self.groups, others.groups], format="csr"),
            caps=np.concatenate([self.caps, others.caps]),
            exclusions=Exclusions.joined(pairs) if pairs else None,
            recent=self.recent + others.recent,
            control=others.control,
        )

    def uncapped_in(self, items: Bools) -> Rules:
        """For a category's page: no cap on a category that lies wholly within these items."""
        if not self.capped_categories:
            return self
        lifted = (~items).astype(np.float32) @ self.groups == 0
        lifted[self.capped_categories :] = False
        return replace(self, caps=np.where(lifted, np.int32(len(items)), self.caps))

    def without_users(self, users: Hashes) -> Rules:
        return replace(
            self,
            exclusions=self.exclusions and self.exclusions.without(users),
            recent=tuple(one.without(users) for one in self.recent),
            named={name: rules.without_users(users) for name, rules in self.named.items()},
        )

    @property
    def go_by_user(self) -> bool:
        """Whether they need to know who each user is."""
        return bool(self.exclusions or self.recent or self.new_item_slots or self.control)

    def seen(self, history: History, users: Hashes | None) -> History:
        """What stays out of each user's list."""
        return self.adding_exclusions(history.excluded(self.allow_repeats), users)

    def seen_in(self, data: Interactions, users: Codes) -> History:
        hashes = text_hashes(data.users.decode(users)) if self.go_by_user else None
        return self.seen(data.history(users), hashes)

    def leave_an_item(self, data: Interactions, users: Codes) -> bool:
        """Whether any of these users may be shown something, before `min_predicted`."""
        seen = self.seen_in(data, users)
        used_up = np.bincount(seen.user, self.allowed[seen.item], seen.n_users)
        return bool((used_up < self.allowed.sum()).any())

    def adding_exclusions(self, seen: History, users: Hashes | None) -> History:
        for exclusions in filter(None, (self.exclusions, *self.recent)):
            assert users is not None
            seen = seen.including(*exclusions.pairs(users))
        return seen

    def first_depth(self, length: int) -> int:
        """How far down a model's order a full list is likely to reach."""
        turns_down = len(self.caps) or self.min_predicted is not None or self.boost is not None
        return int((2 if turns_down else 1) * length * self.most_boost)

    @cached_property
    def most_boost(self) -> float:
        return 1.0 if self.boost is None else float(self.boost.max(initial=1, where=self.allowed))

    @cached_property
    def longest_list(self) -> int:
        """No list can be longer. It counts each item towards the first of its groups."""
        if not len(self.caps):
            return int(np.count_nonzero(self.allowed))
        starts, grouped = self.groups.indptr[:-1], np.diff(self.groups.indptr) > 0
        members = np.bincount(
            self.groups.indices[starts[grouped & self.allowed]], minlength=len(self.caps)
        )
        return int(np.minimum(members, self.caps).sum() + (self.allowed & ~grouped).sum())

    def admit(
        self,
        users: Codes,
        offered: Codes,
        scores: Floats,
        item: Codes,
        score: Floats,
        size: Longs,
        most: int | None = None,
    ) -> None:
        """Append to the lists of `users`, in order, the `most` offered items that keep the caps."""
        groups = (
            self.groups.indptr.astype(np.int32, copy=False),
            self.groups.indices.astype(np.int32, copy=False),
        )
        _admit(users, offered, scores, *groups, self.caps, most or item.shape[1], item, score, size)

    def _capping(self, member: sparse.csr_array, cap: int) -> Rules:
        groups = sparse.hstack([self.groups, member], format="csr")
        caps = np.concatenate([self.caps, np.full(member.shape[1], cap, np.int32)])
        return replace(self, groups=groups, caps=caps)


def permitted(settings: RuleSettings, dataset: Dataset, deleted: Bools | None = None) -> Bools:
    """The items that the catalogue is known to allow.

    One that it lacks may be of any category and any status, so no rule on either lets it pass.
    """
    allowed, catalogued = np.ones(dataset.ratings.n_items, bool), dataset.catalogued()
    if not settings.allow_unpublished:
        if (unpublished := dataset.catalogue.unpublished()).any():
            allowed &= catalogued & ~unpublished
        if deleted is not None:
            allowed &= ~deleted
    if settings.need_categories:
        categories = Categories(dataset)
        allowed &= catalogued & ~categories.any_of(settings.exclude_categories)
        if settings.categories:
            allowed &= categories.any_of(settings.categories)
    return allowed


def _could_list(settings: RuleSettings, dataset: Dataset, tables: RuleTables) -> bool:
    """Whether some item is of the right categories, and each table of stock names known items."""
    return bool(permitted(settings.replace(allow_unpublished=True), dataset).any()) and all(
        (dataset.item_codes(ids) != UNKNOWN).any() for ids in tables.allowed
    )


@kernel
def _admit(
    users: Codes,
    offered: Codes,
    scores: Floats,
    indptr: Codes,
    group: Codes,
    caps: Codes,
    most: int,
    item: Codes,
    score: Floats,
    size: Longs,
) -> None:
    held = np.zeros(len(caps), np.int32)
    for row, user in enumerate(users):
        for listed in item[user, : size[user]]:
            for link in range(indptr[listed], indptr[listed + 1]):
                held[group[link]] += 1
        earlier = size[user]
        for place, candidate in enumerate(offered[row]):
            if size[user] == min(item.shape[1], earlier + most):
                break
            fits = candidate != UNKNOWN
            for listed in item[user, :earlier]:
                fits &= listed != candidate
            if not fits:
                continue
            for link in range(indptr[candidate], indptr[candidate + 1]):
                fits &= held[group[link]] < caps[group[link]]
            if fits:
                item[user, size[user]], score[user, size[user]] = candidate, scores[row, place]
                size[user] += 1
                for link in range(indptr[candidate], indptr[candidate + 1]):
                    held[group[link]] += 1
        for listed in item[user, : size[user]]:
            for link in range(indptr[listed], indptr[listed + 1]):
                held[group[link]] = 0
