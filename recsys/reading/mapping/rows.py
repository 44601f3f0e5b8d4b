"""Turning a table's cells into standard rows, by a plan that holds no rows and no state."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.arrays import Bools, Longs
from recsys.core.batches import text_bytes
from recsys.data.events import Kind
from recsys.data.rows import DAY, NO_TIME
from recsys.reading.formats.table import Cells, SourceTable, rejected
from recsys.reading.formats.texts import JOINER, as_text, flags, matching, single
from recsys.reading.mapping import times
from recsys.reading.mapping.doubts import doubt_of_money, may_matter
from recsys.reading.mapping.ids import as_id_text, names_no_parent, says_total
from recsys.reading.mapping.marks import CANCELLED, LEFT_OUT, UNKNOWN_WORD, Mark
from recsys.reading.mapping.numbers import AmbiguousError, are_negative, as_numbers, as_prices
from recsys.reading.presets import EventsLayout
from recsys.reading.questions import Question, Questions
from recsys.reading.rejects import (
    BAD_COUNT,
    BAD_RATING,
    BAD_TIME,
    NO_ITEM,
    NO_USER,
    ROUNDED_ID,
    SEVERAL_IDS,
)
from recsys.reading.summary import listed

ID_ROLES = ("user", "item", "parent", "anonymous_user", "item_name", "order", "session")
_LARGEST = 1e30


class Surprise(Questions):
    """The rows hold what the first ones did not, so the table must be surveyed thoroughly."""


@dataclass(frozen=True)
class Converted:
    """What a chunk gave. Its lines count from 0."""

    rows: pa.RecordBatch
    """`user` and `item`, with those that the source has of the other columns of `Events`. A row's
    kind may be CANCELLED."""
    n_lines: int
    line: Longs | None
    """The line of each row; None where each line is a row."""
    rejects: pa.Table
    counts: Counter[str]
    """Of the rows that were "read", "filtered" and so on, and those with NO_USER or NO_ITEM."""
    items: list[pa.Table] = field(default_factory=list)
    """What the rows say of items: `id, parent` of variants, and `id, title, rows`."""


@dataclass(frozen=True)
class RowPlan:
    table: SourceTable
    layout: EventsLayout
    found: dict[str, str]
    """The column for each role."""
    marks: list[Mark]
    decimal: str | None
    time_form: times.TimeForm
    were_floats: dict[str, bool]
    """For each column of ids, whether they were all written as in 17850.0."""
    section: tuple[str, ...]
    one_user: str | None = None
    money: Sequence[str] = ()
    """The columns in which a number below 0, on a purchase, is a question."""
    has_emails: bool = False
    needs_ids: bool = False
    """Whether a row with no user or item is unreadable even among orders."""
    known_items: pa.Array | None = None
    """The catalogue's ids. A line with only a name that is not among them is no product."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self._used, *self.money]))

    @property
    def _used(self) -> list[str]:
        return [*self.found.values(), *(mark.column for mark in self.marks)]

    def mapping(self) -> dict[str, Any]:
        """As a release records it. The values of `keep` and `drop` may be ids, so they are not."""
        mapping: dict[str, Any] = {"presets": self.layout.presets, **self.found}
        mapping |= vars(self.time_form) | {"decimal": self.decimal}
        for setting in dict.fromkeys(mark.setting for mark in self.marks):
            mapping[f"{setting}_from"] = [m.column for m in self.marks if m.setting == setting]
            if setting in ("events", "statuses"):
                mapping[setting] = getattr(self.layout, setting)
        return {name: value for name, value in mapping.items() if value}

    def described(self) -> str:
        used = [self._origin(role) for role in self.found]
        if returns := [one.column for one in self.marks if one.tells_returns]:
            used.append(f"any returns from {listed(returns)}")
        text = f"as {self.table.form}"
        text += "".join(f", by the preset {name!r}" for name in self.layout.presets)
        text += f": {', '.join(used)}."
        if unused := [column for column in self.table.columns if column not in self._used]:
            text += f" Not used: {listed(unused, 8)}."
        return text

    def _origin(self, role: str) -> str:
        name = self.found[role]
        remark = str(self.time_form) if role == "timestamp" else ""
        remark = "without the .0" if self.were_floats.get(name) else remark
        remark = "in lower case" if role == "user" and self.layout.lowercase_users else remark
        column = listed([name]) if self.table.has_names else f"column {name}"
        return f"{role.replace('_', ' ')} from {column}" + (f" ({remark})" if remark else "")

    def convert(self, cells: Cells) -> Converted:
        late = list(filter(may_matter, cells.new_columns))
        if late and not self.layout.complete:
            raise self._surprise(f"{listed(late)} is missing from the first records.")
        try:
            return self._convert(cells)
        except AmbiguousError as error:
            raise Questions(
                [Question(self.table.name, str(error), self.section, error.answers)]
            ) from None

    def _surprise(self, text: str) -> Surprise:
        return Surprise([Question(self.table.name, text, self.section, ())])

    def _convert(self, cells: Cells) -> Converted:
        table = cells.table
        given = {role: single(table[column]) for role, column in self.found.items()}
        rows, items = self._ids(given, len(table))
        user, item = rows["user"], rows["item"]
        faults = [*_id_faults(user, NO_USER), *_id_faults(item, NO_ITEM)]
        said = np.array([mark.of(table) for mark in self.marks], np.int8).reshape(
            len(self.marks), len(table)
        )
        unwanted, cancelled = (said == LEFT_OUT).any(0), (said == CANCELLED).any(0)
        untimed = np.zeros(len(table), bool)

        if "rating" in given:
            rating = as_numbers(given["rating"], self.decimal)
            faults.append((BAD_RATING, np.abs(rating) > _LARGEST))
            rows["rating"] = rating.clip(-_LARGEST, _LARGEST).astype(np.float32)
            if self.layout.not_rated:
                rows["rating"][np.isin(rating, self.layout.not_rated)] = np.nan
        kind = np.zeros(len(table), np.int8)
        if "event" in given:
            kind = said[[mark.setting for mark in self.marks].index("events")]
        is_sale, refund = kind == Kind.PURCHASE, (said == Kind.RETURN).any(0)
        if "refunds" in given:
            refund |= are_negative(given["refunds"])
        if "count" in given:
            count = as_numbers(given["count"], self.decimal, may_be_large=True)
            faults.append((BAD_COUNT, np.abs(count) > _LARGEST))
            unwanted |= (count == 0) & is_sale & ~cancelled & np.isnan(rows.get("rating", np.nan))
            refund |= count < 0
            quantity = np.where(np.abs(count) > 0, np.abs(count), 1)
            rows["quantity"] = quantity.clip(max=_LARGEST).astype("f4")
        if "event" in given or (refund | cancelled).any():
            rows["kind"] = np.select(
                [is_sale & refund, is_sale & cancelled], [Kind.RETURN, CANCELLED], kind
            ).astype("i1")
        if "price" in given:
            rows["price"] = as_prices(given["price"], self.decimal).astype("f4")
        if "timestamp" in given:
            time = times.as_times(given["timestamp"], self.time_form)
            untimed = time == times.PLACEHOLDER
            rows["time"] = time = np.where(untimed, NO_TIME, time) if untimed.any() else time
            faults.append((BAD_TIME, time == times.UNREADABLE))
            unwanted |= self._outside_window(time)

        padding = self._padding(table, user, item)
        keep, rejects = ~(unwanted | padding), [cells.rejects]
        counts = Counter(read=len(table) - int(padding.sum()) + len(cells.rejects))
        counts["filtered"] = int((unwanted & ~padding).sum())
        # A shop's guests have no id, nor have tips, fees and events such as a search.
        may_lack_ids = (
            {"order", "session", "event"} & given.keys()
            or self.layout.line_prefix
            or self.layout.not_items
        )
        for reason, at in faults:
            if (at := at & keep).any():
                if may_lack_ids and reason in (NO_USER, NO_ITEM) and not self.needs_ids:
                    counts[reason] = int(at.sum())
                else:
                    values = [as_text(column).fill_null("") for column in table.filter(at).columns]
                    texts = pc.binary_join_element_wise(*values, ", ")
                    rejects.append(rejected(cells.lines()[at], reason, texts))
                keep &= ~at
        if ((said == UNKNOWN_WORD) & keep).any():
            raise self._surprise("a status or a kind of event is not known.")
        for column in self.money:
            if (are_negative(single(table[column])) & is_sale & keep & ~(refund | cancelled)).any():
                raise doubt_of_money(column)
        counts.update(cancelled=int((cancelled & keep).sum()), untimed=int((untimed & keep).sum()))
        counts["shown"] = int(((kind == Kind.IMPRESSION) & keep).sum())
        counts["returned"] = int((refund & keep).sum())
        batch, line = pa.record_batch(rows), cells.line
        if not keep.all():
            batch, line = batch.filter(keep), cells.lines()[keep]
        if "title" in given:
            titles = pa.table({"id": item, "title": as_text(given["title"])}).filter(keep)
            by_title = titles.drop_null().group_by(["id", "title"], use_threads=False)
            items.append(by_title.aggregate([([], "count_all")]))
        return Converted(batch, cells.n_lines, line, pa.concat_tables(rejects), counts, items)

    def _ids(self, given: dict[str, pa.Array], size: int) -> tuple[dict[str, Any], list[pa.Table]]:
        """Each row's user, product and order, and the distinct `id, parent` of any variants."""
        ids = {
            r: as_id_text(given[r], self.were_floats[self.found[r]]) for r in ID_ROLES if r in given
        }
        user, item = ids["user"] if "user" in ids else pa.repeat(self.one_user, size), ids["item"]
        if self.layout.lowercase_users and "user" in ids:
            user = pc.utf8_lower(user)
        if "anonymous_user" in ids:
            user = pc.coalesce(user, ids["anonymous_user"])
        if "session" in ids and user.null_count:  # marked, so that session 7 is not user 7
            user = pc.coalesce(user, pc.binary_join_element_wise("session:", ids["session"], ""))
        if (name := ids.get("item_name")) is not None:
            known = (
                pa.scalar(True) if self.known_items is None else pc.is_in(name, self.known_items)
            )
            item = pc.coalesce(item, pc.if_else(known, name, None))
        if self.layout.not_items:
            item = pc.if_else(pc.is_in(item, pa.array(self.layout.not_items)), None, item)
        rows, variants = {"user": user, "item": item}, []
        if (parent := ids.get("parent")) is not None:
            rows["item"] = pc.coalesce(pc.if_else(names_no_parent(parent), None, parent), item)
            pairs = pa.table({"id": item, "parent": rows["item"]})
            if len(pairs := pairs.filter(pc.not_equal(item, rows["item"]))):
                variants.append(pairs.group_by(["id", "parent"], use_threads=False).aggregate([]))
        if orders := [ids[role] for role in ("order", "session") if role in ids]:
            rows["order"] = pc.coalesce(*orders)
        return rows, variants

    def _padding(self, table: pa.Table, user: pa.Array, item: pa.Array) -> Bools:
        """Empty rows, totals, and the header again where files were joined end to end."""
        header = flags(pc.equal(item, self.found.get("parent", self.found["item"])))
        empty = flags(item.is_null())
        if header.any() or empty.any():
            for name in self.found.values():
                text = as_text(table[name])
                header &= flags(pc.equal(text, name))
                empty &= flags(text.is_null())
        if user.null_count or item.null_count:
            lacks_one = flags(user.is_null()) | flags(item.is_null())
            empty |= lacks_one & says_total(pc.coalesce(user, item))
        return empty | (header & self.table.has_names)

    def _outside_window(self, time: Longs) -> Bools | bool:
        since, until = self.layout.since, self.layout.until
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
