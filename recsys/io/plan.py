"""Deciding how to read one source of ratings, and turning its chunks into standard rows."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Bools, Longs
from recsys.batches import text_bytes
from recsys.data.rows import DAY, NO_TIME
from recsys.errors import InputError
from recsys.io import times
from recsys.io.batches import Batch
from recsys.io.columns import Roles, column_named
from recsys.io.numbers import AmbiguousError, as_numbers, decimal_mark
from recsys.io.orders import ORDER, is_of_whole_order, orders_where
from recsys.io.positions import check_no_hidden_ratings, roles_by_position
from recsys.io.rejects import (
    BAD_COUNT,
    BAD_RATING,
    BAD_TIME,
    NO_ITEM,
    NO_USER,
    ROUNDED_ID,
    SEVERAL_IDS,
)
from recsys.io.settings import SourceSettings
from recsys.io.summary import listed
from recsys.io.table import SHOWN_CHARACTERS, Cells, Reject, Table
from recsys.io.texts import (
    JOINER,
    are_floats,
    as_id_text,
    as_text,
    flags,
    matching,
    says_total,
    single,
)

_LARGEST = 1e30
_IDS = ("user", "item", "parent")


@dataclass(frozen=True)
class RowPlan:
    """Rows come out as `user` and `item` text, with those of `rating` (float32, NaN for none),
    `count` (float32) and `timestamp` (int64 seconds, NO_TIME for none) that the source has."""

    table: Table
    roles: Roles
    settings: SourceSettings
    found: dict[str, str]
    """The column for each role."""
    filtered: dict[str, str]
    """The column for each name in `keep` and `drop` that this source has."""
    decimal: str | None
    time_form: times.TimeForm
    float_ids: tuple[str, ...]
    """The roles whose ids were all written as in 17850.0."""
    one_user: str | None = None
    unwanted_orders: pa.Array | None = None
    """Where only the first line of an order has the cells that are filtered on."""

    @classmethod
    def of(
        cls,
        table: Table,
        roles: Roles,
        settings: SourceSettings,
        one_user: str | None = None,
        chunk: Any = None,
    ) -> RowPlan:
        """Decided on the table's first rows, or on those of `chunk`."""
        found = roles.find(table)
        if not table.has_names:
            found = roles_by_position(table, roles, found)
        if "item" not in found and "parent" in found:
            found["item"] = found.pop("parent")
        roles.require(table, found)
        check_no_hidden_ratings(table, roles, found)
        filtered = {
            name: column
            for name in [*(settings.keep or ()), *(settings.drop or ())]
            if (column := column_named(name, table.columns) or found.get(name))
        }
        if (settings.since or settings.until) and "timestamp" not in found:
            raise InputError(f"{table.name} has no times, so `since` and `until` cannot apply.")

        columns = list(dict.fromkeys(found.values()))
        decimal: str | None = settings.decimal
        form = times.TimeForm()
        sample = table.sample(columns) if chunk is None else table.parse(chunk, columns).table
        try:
            if "count" in found and decimal is None:
                numbers = sample.select([found[role] for role in {"rating", "count"} & set(found)])
                points_are_likely = getattr(table, "separator", ",") != ";"
                decimal = decimal_mark(numbers, found["count"], points_are_likely)
            if name := found.get("timestamp"):
                form = times.time_form(
                    single(sample[name]),
                    settings,
                    lambda: (part[name] for part in table.scan([name])),
                )
        except AmbiguousError as error:
            raise InputError(f"{table.name}: {error}") from None
        floats = tuple(role for role in _IDS if role in found and are_floats(sample[found[role]]))
        plan = cls(table, roles, settings, found, filtered, decimal, form, floats, one_user)
        if not (shared := plan._order_filters):
            return plan
        orders = orders_where(table, shared, lambda part: plan._filtered_out(part, shared))
        return replace(plan, unwanted_orders=orders)

    @property
    def columns(self) -> list[str]:
        order = [] if self.unwanted_orders is None else [ORDER]
        return list(dict.fromkeys([*self.found.values(), *self.filtered.values(), *order]))

    @property
    def _order_filters(self) -> list[str]:
        columns = dict.fromkeys(self.filtered.values())
        return [column for column in columns if is_of_whole_order(column, self.table)]

    def revised(self, table: Table, chunk: Any) -> RowPlan:
        if self.roles.find(table) == self.roles.find(self.table):
            return self
        return self.of(table, self.roles, self.settings, self.one_user, chunk)

    def described(self) -> str:
        used = [self._origin(role) for role in self.roles.usual if role in self.found]
        unused = [column for column in self.table.columns if column not in self.columns]
        ignored = f" Not used: {listed(unused, 8)}." if unused else ""
        return f"as {self.table.form}: {', '.join(used)}.{ignored}"

    def _origin(self, role: str) -> str:
        name = self.found[role]
        remark = str(self.time_form) if role == "timestamp" else ""
        remark = "without the .0" if role in self.float_ids else remark
        column = listed([name]) if self.table.has_names else f"column {name}"
        return f"{role} from {column}" + (f" ({remark})" if remark else "")

    def convert(self, cells: Cells) -> Batch:
        given = {role: single(cells.table[column]) for role, column in self.found.items()}
        size = len(cells.table)
        ids = {
            role: as_id_text(given[role], role in self.float_ids) for role in _IDS if role in given
        }
        item = pc.coalesce(ids["parent"], ids["item"]) if "parent" in ids else ids["item"]
        user = ids["user"] if "user" in ids else pa.repeat(self.one_user, size)
        rows: dict[str, Any] = {"user": user, "item": item}
        faults = [*_id_faults(user, NO_USER), *_id_faults(item, NO_ITEM)]
        unwanted = self._unwanted(cells.table)

        if "rating" in given:
            rating = as_numbers(given["rating"], self.decimal)
            faults.append((BAD_RATING, np.abs(rating) > _LARGEST))
            rows["rating"] = rating.clip(-_LARGEST, _LARGEST).astype(np.float32)
            if self.settings.not_rated:
                rows["rating"][np.isin(rating, self.settings.not_rated)] = np.nan
        if "count" in given:
            count = as_numbers(given["count"], self.decimal, may_be_large=True)
            faults.append((BAD_COUNT, np.abs(count) > _LARGEST))
            unwanted |= (count <= 0) & np.isnan(rows.get("rating", np.nan))
            rows["count"] = np.where(count > 0, count.clip(0, _LARGEST), 1).astype(np.float32)
        if "timestamp" in given:
            rows["timestamp"] = time = times.as_times(given["timestamp"], self.time_form)
            faults.append((BAD_TIME, time == times.UNREADABLE))
            unwanted |= self._outside_window(time)

        batch = pa.record_batch(rows)
        faults = [(reason, at) for reason, at in faults if at.any()]
        padding = self._padding(cells.table, item)
        if user.null_count or item.null_count:
            lacks_one = flags(user.is_null()) | flags(item.is_null())
            padding |= lacks_one & says_total(pc.coalesce(user, item))
        if not (faults or unwanted.any() or padding.any()):
            return Batch(batch, cells.n_lines, cells.line, cells.rejects)
        keep, rejects = ~(unwanted | padding), list(cells.rejects)
        for reason, at in faults:
            rejects += _rejects(cells, np.flatnonzero(at & keep), reason)
            keep &= ~at
        line, n_filtered = cells.lines(np.flatnonzero(keep)), int((unwanted & ~padding).sum())
        return Batch(batch.filter(keep), cells.n_lines, line, sorted(rejects), n_filtered)

    def _padding(self, table: pa.Table, item: pa.StringArray) -> Bools:
        """Empty rows, and the header again where files were joined end to end."""
        header = flags(pc.equal(item, self.found.get("parent", self.found["item"])))
        empty = flags(item.is_null())
        if header.any() or empty.any():
            for name in self.found.values():
                text = as_text(table[name])
                header &= flags(pc.equal(text, name))
                empty &= flags(text.is_null())
        return empty | (header & self.table.has_names)

    def _unwanted(self, table: pa.Table) -> Bools:
        unwanted = self._filtered_out(table, set(self.filtered.values()) - set(self._order_filters))
        if self.unwanted_orders is not None:
            unwanted |= flags(pc.is_in(as_text(table[ORDER]), self.unwanted_orders))
        return unwanted

    def _filtered_out(self, table: pa.Table, columns: Collection[str]) -> Bools:
        unwanted = np.zeros(len(table), bool)
        ids = {self.found.get(role): role for role in _IDS}
        for rules, wanted in ((self.settings.keep, True), (self.settings.drop, False)):
            for name, values in (rules or {}).items():
                if (column := self.filtered.get(name, "")) in columns:
                    cells = as_id_text(table[column], ids.get(column) in self.float_ids)
                    unwanted |= _is_one_of(cells, values, column in ids) != wanted
        return unwanted

    def _outside_window(self, time: Longs) -> Bools | bool:
        since, until = self.settings.since, self.settings.until
        if not (since or until):
            return False
        first, last = (
            (day - date(1970, 1, 1)).days for day in (since or date.min, until or date.max)
        )
        return (time > NO_TIME) & ((time < first * DAY) | (time >= (last + 1) * DAY))


def _id_faults(ids: pa.StringArray, if_missing: str) -> list[tuple[str, Bools]]:
    faults = [(if_missing, flags(ids.is_null()))] if ids.null_count else []
    characters = text_bytes(ids)[0]
    if len(characters) and characters.min() <= ord("+"):
        faults.append((SEVERAL_IDS, matching(ids, JOINER)))
        faults.append((ROUNDED_ID, matching(ids, r"^\d[.,]\d{1,5}E\+[12]\d$")))
    return faults


def _is_one_of(cells: pa.StringArray, values: list[str], is_id: bool) -> Bools:
    """Ids must match exactly; other cells match in any case, and 1.0 matches 1."""
    sides = [cells.fill_null(""), pa.array(values, pa.string())]
    if not is_id:
        whole = r"^(-?\d+)\.0*$"
        sides = [pc.replace_substring_regex(pc.utf8_lower(side), whole, r"\1") for side in sides]
    return flags(pc.is_in(*sides))


def _rejects(cells: Cells, rows: Longs, reason: str) -> list[Reject]:
    values = [as_text(column).fill_null("") for column in cells.table.take(rows).columns]
    texts = pc.utf8_slice_codeunits(pc.binary_join_element_wise(*values, ", "), 0, SHOWN_CHARACTERS)
    return [
        Reject(line, reason, text)
        for line, text in zip(cells.lines(rows).tolist(), texts.to_pylist(), strict=True)
    ]
