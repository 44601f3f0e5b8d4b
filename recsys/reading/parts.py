"""What the sources gave, judged and told as a whole: on one machine and on a cluster alike."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.attributes import Attributes
from recsys.data.scale import RatingScale
from recsys.data.tally import Tally
from recsys.errors import InputError
from recsys.reading.formats.texts import single
from recsys.reading.mapping.labels import readable
from recsys.reading.mapping.rows import RowPlan
from recsys.reading.mapping.scales import doubt_of_scale, scale_for
from recsys.reading.mapping.variants import first_of_each
from recsys.reading.questions import Question, Questions
from recsys.reading.rejects import NO_ITEM, NO_USER, REMEDIES, Rejects
from recsys.reading.settings import InputSettings
from recsys.reading.summary import ReadSummary, counted

_MOST_NAMED = 5
_ENOUGH_TO_DOUBT = 20
_LEFT_OUT = {
    "filtered": ("row", "left out by a filter or a count of 0"),
    NO_USER: ("order line", "with no user (guests) left out"),
    NO_ITEM: ("order line", "with no item (custom lines, such as tips) left out"),
}
_KEPT = {"untimed": ("bad time", "below 0 left out; such rows are kept with no time")}


@dataclass(kw_only=True)
class Found:
    """What some batches told besides their rows."""

    counts: Counter[str] = field(default_factory=Counter)
    items: list[pa.Table] = field(default_factory=list)
    ratings: Tally = field(default_factory=Tally.empty)

    def add(self, other: "Found") -> None:
        self.counts += other.counts
        self.items += other.items
        self.ratings += other.ratings


@dataclass
class Part(Found):
    """What one file gave."""

    plan: RowPlan


def settle_scale(
    parts: list[Part], n_rows: int, given: list[float] | None
) -> tuple[RatingScale | None, list[str]]:
    """One person's few ratings show no scale, and to lose any of them would change their list."""
    find_strays = parts[0].plan.one_user is None
    if find_strays and not given and (rated := [part for part in parts if part.ratings.total]):
        plan, whole = rated[0].plan, sum((part.ratings for part in rated), Tally.empty())
        if questions := doubt_of_scale(whole, plan.table.name, plan.found, plan.section):
            raise Questions(questions)
    tallies = [(part.plan.table.name, part.ratings) for part in parts]
    return scale_for(tallies, n_rows, given, find_strays)


def check_rows(parts: list[Part], rejects: Rejects, n_rows: int) -> None:
    """Shares are judged over all the files that have the same columns."""
    for source in _grouped(parts, lambda plan: plan.table.columns):
        rejects.check([(part.plan.table, part.counts["read"]) for part in source])
        plan, counts = source[0].plan, sum((part.counts for part in source), Counter[str]())
        n_wanted, n_without = counts["read"] - counts["filtered"], counts[NO_USER] + counts[NO_ITEM]
        if 2 * n_without > n_wanted:
            reason = max(NO_USER, NO_ITEM, key=counts.__getitem__)
            raise InputError(
                f"{_names(source)}: {n_without:,} of {counted(n_wanted, 'row')} lack an id; in "
                f"most of them, {reason}. Mend the file, or {REMEDIES[reason]}."
            )
        # Most loans are "returned" and most subscriptions "cancelled", however well liked.
        if plan.layout.returned is None and 2 * counts["cancelled"] > n_wanted >= _ENOUGH_TO_DOUBT:
            text = (
                "most rows are marked as cancelled or returned. If that undoes them, name the "
                'marks, as in `input.returned = { status = ["returned"] }`. If it is a usual end, '
                "as for a loan,"
            )
            raise Questions([Question(_names(source), text, plan.section, ({"returned": {}},))])
    rejects.write()
    if sum(part.counts["returned"] for part in parts) >= max(n_rows, _ENOUGH_TO_DOUBT):
        text = "every row would be a return, with no purchase. If no column says that,"
        raise Questions([Question(_names(parts), text, ("input",), ({"returned": {}},))])
    if 0 < n_rows <= sum(part.counts["shown"] for part in parts):
        raise InputError(
            f"{_names(parts)}: every row is an impression, so there is nothing to learn from. Add "
            "the file of clicks, or name the values that are clicks under `input.events`."
        )
    if not n_rows:
        any_read = any(part.counts["read"] for part in parts)
        why = "every row is filtered out or rejected" if any_read else "there are no rows"
        raise InputError(f"{_names(parts)}: {why}, so there is nothing to learn from.")


def products_of(
    ids: pa.Array, catalogue: Attributes | None, settings: InputSettings, notes: list[str]
) -> pa.Array | None:
    """The product of each item, where variants are folded; it is then said in `notes`."""
    if catalogue is None or not settings.fold_variants or not catalogue.has("parent"):
        return None
    entry = pc.index_in(ids, catalogue.table["id"].combine_chunks())
    product = pc.coalesce(catalogue.table["parent"].take(entry).combine_chunks(), ids)
    if n_folded := pc.sum(pc.not_equal(product, ids)).as_py():
        notes.append(f"{counted(n_folded, 'variant')} folded into their parents.")
    return product


def users_apart_by_case(parts: list[Part], users: Callable[[], Iterable[pa.Array]]) -> list[str]:
    """A sentence, if some e-mail addresses differ only in case. `users` gives the ids in parts."""
    if not any(part.plan.has_emails and not part.plan.layout.lowercase_users for part in parts):
        return []
    capitalised = (ids.filter(pc.not_equal(ids, pc.utf8_lower(ids))) for ids in users())
    lowered = pc.utf8_lower(pa.concat_arrays(list(capitalised)))
    if not len(spellings := lowered.unique()):
        return []
    n_twins = len(lowered) - len(spellings)
    n_twins += sum(pc.is_in(ids, spellings).true_count for ids in users())
    line = (
        f"Users who differ from another only in the case of their e-mail address: {n_twins:,}. "
        "To join them, set `input.lowercase_users = true`."
    )
    return [line] if n_twins else []


def summarise(parts: list[Part], rejects: Rejects, notes: list[str], n_merged: int) -> ReadSummary:
    counts = sum((part.counts for part in parts), Counter[str]())
    alike = _grouped(parts, RowPlan.described)
    lines = [
        f"Read {counted(sum(part.counts['read'] for part in group), 'row')} of {_names(group)} "
        + group[0].plan.described()
        for group in alike
    ] + notes
    for name, (noun, end) in (_LEFT_OUT | _KEPT).items():
        if counts[name]:
            lines.append(f"{counted(counts[name], noun)} {end}.")
    if len(rejects):
        worst = max((part.plan.table for part in parts), key=rejects.count)
        example = f"{Path(worst.name).name} {rejects.commonest(worst)}"
        lines.append(f"{counted(len(rejects), 'row')} rejected, such as {example}.")
    if n_merged:
        lines.append(f"An earlier row's user and item come again in {counted(n_merged, 'row')}.")
    return ReadSummary(
        rows_read=counts["read"],
        rows_rejected=len(rejects),
        rows_filtered=sum(counts[name] for name in _LEFT_OUT),
        repeats_merged=n_merged,
        lines=lines,
        mapping={_names(group): group[0].plan.mapping() for group in alike},
    )


def items_in(parts: list[Part]) -> Attributes | None:
    """What the rows say of items: each variant's parent, and each product's commonest title."""
    found = []
    for name in "parent", "title":
        if tables := [one for part in parts for one in part.items if name in one.column_names]:
            pairs = pa.concat_tables(tables).group_by(["id", name], use_threads=False)
            rows = pairs.aggregate([("count_all", "sum")] * (name == "title"))
            if name == "title":
                rows = first_of_each(
                    rows.sort_by([("count_all_sum", "descending"), (name, "ascending")])
                )
            cells = readable(single(rows[name])) if name == "title" else rows[name]
            found.append(Attributes.from_columns(id=rows["id"], **{name: cells}).table)
    return Attributes(pa.concat_tables(found)) if sum(map(len, found)) else None


def _grouped(parts: list[Part], by: Callable[[RowPlan], object]) -> list[list[Part]]:
    groups: dict[object, list[Part]] = {}
    for part in parts:
        groups.setdefault(by(part.plan), []).append(part)
    return list(groups.values())


def _names(parts: list[Part]) -> str:
    names = [Path(part.plan.table.name).name for part in parts]
    return (
        ", ".join(names) if len(names) <= _MOST_NAMED else f"{names[0]} and {len(names) - 1:,} more"
    )
