"""A catalogue's column of embeddings: lists of numbers, or their text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.attributes import SCHEMA
from recsys.errors import InputError
from recsys.reading.formats.texts import JOINER, as_text, flags, matching, single
from recsys.reading.mapping.names import fits
from recsys.reading.mapping.numbers import NUMBER
from recsys.reading.mapping.survey import Survey
from recsys.reading.presets import ItemsLayout

_NAME = ".*(vector|embedding)s?"
_BRACKETS = "[]{}() \t\r\n"
_BETWEEN = rf"\s*[,{JOINER}]\s*|\s+"
_NUMBER = NUMBER.strip("^$")
_NUMBERS = rf"^[\[{{(\s]*{_NUMBER}(({_BETWEEN}){_NUMBER})+"
_REMEDY = 'Export it again, or set `input.catalogue.vector = ""` to do without vectors.'


def column_among(survey: Survey, layout: ItemsLayout, free: list[str]) -> dict[str, str]:
    """The name alone does not tell: to a seller of pictures, `vector` is yes or no."""
    if layout.vector is not None:
        return {"vector": survey.column(layout.vector, "vector")} if layout.vector else {}
    named = (one for one in free if fits(one, _NAME))
    fitting = [one for one in named if matching(survey.values(one, True)[:100], _NUMBERS).any()]
    return survey.one_each({"vector": fitting})


def as_vectors(column: pa.ChunkedArray, ids: pa.Array, place: str) -> pa.Array:
    """Null for an empty cell or list."""
    lists = single(column)
    if not hasattr(lists.type, "value_type"):
        inside = as_text(pc.utf8_trim(as_text(lists), _BRACKETS))
        lists = pc.split_pattern_regex(inside, _BETWEEN)
    given = lists.flatten()
    numbers = _as_numbers(given)
    sizes = pc.list_value_length(lists).fill_null(0).to_numpy()
    ends = np.cumsum(sizes, dtype=np.int64)
    if not (finite := flags(pc.is_finite(numbers))).all():
        bad = int(finite.argmin())
        item = ids[int(np.searchsorted(ends, bad, side="right"))].as_py()
        shown = str(given[bad].as_py() if given[bad].is_valid else "")[:40]
        raise InputError(
            f"{place}: the vector of item {item!r} holds {shown!r}, which is no finite number. "
            + _REMEDY
        )
    kind = SCHEMA.field("vector").type
    return pa.LargeListArray.from_arrays(
        np.append(0, ends), numbers, kind, mask=pa.array(sizes == 0)
    )


def _as_numbers(values: pa.Array) -> pa.FloatArray:
    """Null for what is no number."""
    if not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
        text = as_text(values)
        values = pc.if_else(matching(text, NUMBER), text, None)
    return values.cast(pa.float32(), safe=False)


def require_one_length(vectors: pa.ChunkedArray, ids: pa.ChunkedArray, place: str) -> None:
    sizes = pc.list_value_length(vectors)
    if len(pc.unique(sizes.drop_null())) > 1:
        usual = pc.mode(sizes)[0]["mode"]
        odd = pc.index(pc.equal(sizes, usual), False).as_py()
        raise InputError(
            f"{place}: the vector of item {ids[odd].as_py()!r} has {sizes[odd]} numbers, and "
            f"others have {usual}. All must be whole, and from one model. {_REMEDY}"
        )
