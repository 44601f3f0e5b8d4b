"""CSV and its relatives: which dialect a file is in, and its rows with their lines."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.batches import text_bytes
from recsys.reading.formats import streams
from recsys.reading.formats.dialect import STAND_IN, Dialect, TextRows
from recsys.reading.formats.header import Sought, find_header, named_row
from recsys.reading.formats.streams import TextFile
from recsys.reading.formats.table import (
    TOO_FEW_CELLS,
    TOO_MANY_CELLS,
    UNFINISHED,
    Advance,
    Cells,
    SourceTable,
    rejected,
)
from recsys.reading.formats.texts import decoded, matching
from recsys.reading.settings import FormSettings

MAX_QUOTED_BYTES = 8 << 20

# The likeliest first, where they fit alike: text holds commas far more often than the others.
_SEPARATORS = {
    "::": "'::'",
    "\t": "tabs",
    ";": "semicolons",
    "|": "'|'",
    ",": "commas",
    " ": "spaces",
}
_SAMPLE_LINES = 200
_EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])"?\r?\n')
_BLANK = r'^(?:[\s\x00\x1a\x1f`,;|]|"")*$'
_REASONS = pa.array([TOO_FEW_CELLS, TOO_MANY_CELLS, UNFINISHED])
_FOOTER = re.compile(
    r"(?i)\W*((grand |sub-?)?totals?|sum|count|end|eof|rows|records)(?![\w@.-])"
    r"|\W*\d[\d,.]* (row|record|line|result|item)s?\b"
    r"|[^\s,;|]+( [^\s,;|]+){2,}\s*$"  # a sentence
)


@dataclass(frozen=True, kw_only=True)
class Delimited(SourceTable):
    file: TextFile
    dialect: Dialect
    header_lines: int

    def chunks(
        self, columns: Sequence[str], advance: Advance = lambda amount: None, small: bool = False
    ) -> Iterator[bytes | TextRows]:
        blocks = self._blocks(streams.HEAD_BYTES if small else streams.CHUNK_BYTES, advance)
        for text in blocks:
            yield from self._whole_rows(text, blocks)

    def _blocks(self, size: int, advance: Advance) -> Iterator[bytes]:
        to_skip = self.header_lines
        for block in self.file.blocks(size, advance):
            if to_skip:
                lines = re.split(rb"\r\n|[\r\n]", block, maxsplit=to_skip)
                block, to_skip = lines[-1], to_skip + 1 - len(lines)
            if block and not to_skip:
                yield self.dialect.normalised(block)

    def _whole_rows(self, text: bytes, later: Iterator[bytes]) -> Iterator[bytes | TextRows]:
        """Of this text, and of as many later blocks as it takes to close its last quote."""
        while not self.dialect.is_plain(text):
            yield (rows := self.dialect.rows(text, may_go_on=True))
            if not (rest := rows.rest):
                return
            more, room = [], MAX_QUOTED_BYTES - len(rest)
            for block in later if room > 0 else ():
                more.append(block)
                if b'"' in block or (room := room - len(block)) <= 0:
                    break
            if not more or room <= 0:
                yield self.dialect.rows(rest)
                yield from more
                return
            text = b"".join([rest, *more])
        yield text

    def parse(self, chunk: bytes | TextRows, columns: Sequence[str]) -> Cells:
        width, places = len(self.columns), [self.columns.index(name) for name in columns]
        if isinstance(chunk, TextRows):
            widths = np.fromiter(map(len, chunk.cells), np.int64)
            whole = list(compress(chunk.cells, (widths == width).tolist()))
            cells = [pa.array([row[at] for row in whole], pa.string()) for at in places]
            table, starts = pa.table(cells, list(columns)), np.array(chunk.starts)
            lines = pa.array(chunk.lines[: starts[-1]], pa.binary())
            unclosed = chunk.unclosed
        else:
            with suppress(pa.ArrowInvalid):
                table = self.dialect.split(chunk, width, places)
                return Cells(table.rename_columns(list(columns)), len(table))
            lines = pa.array(chunk.splitlines(keepends=True), pa.binary())
            widths, starts, unclosed = self.dialect.widths(lines), np.arange(len(lines) + 1), None
            text = text_bytes(lines.filter(widths == width))[0].tobytes()
            table = self.dialect.split(text, width, places).rename_columns(list(columns))
        odd = np.flatnonzero(widths != width)
        odd = odd[~matching(lines.take(starts[odd]), _BLANK)]
        reason = np.array(widths > width, np.int8)  # a place in _REASONS
        if len(odd) and _is_cut(lines[-1].as_py(), unclosed is not None):
            cut = len(widths) - 1 if unclosed is None else unclosed
            if widths[cut] < width:
                reason[cut], odd = 2, odd[odd <= cut]
        written = pc.replace_substring(lines.take(starts[odd]), STAND_IN, self.dialect.separator)
        rejects = rejected(starts[odd], _REASONS.take(reason[odd]), written)
        return Cells(table, len(lines), starts[:-1][widths == width], rejects)


def _is_cut(last_line: bytes, is_in_quotes: bool) -> bool:
    """Whether no line break follows, and it is no footer."""
    is_footer = not is_in_quotes and _FOOTER.match(decoded(last_line[:1000]))
    return not (last_line.endswith((b"\n", b"\r")) or is_footer)


def open_delimited(file: TextFile, settings: FormSettings, sought: Sought) -> Delimited:
    head = file.head(whole_lines=True)
    hint = _EXCEL_HINT.match(head)
    start = b"".join(head.splitlines(keepends=True)[bool(hint) : _SAMPLE_LINES]) or b"\n"
    separator = settings.separator or (hint[1].decode() if hint else _separator(start, sought))
    dialect = Dialect(separator)
    rows = dialect.rows(dialect.normalised(start))
    header = find_header(str(file.path), rows.cells, sought, settings.columns)
    header_lines = rows.starts[header.rows] + bool(hint)
    encoding = "" if file.encoding.startswith("utf-8") else f" in {file.encoding}"
    named = _SEPARATORS.get(separator, repr(separator))
    return Delimited(
        name=str(file.path),
        columns=header.columns,
        form=f"text{encoding} separated by {named}{header.described()}",
        size=file.path.stat().st_size,
        has_names=header.has_names,
        is_ragged=header.is_ragged,
        first_line=header_lines + 1,
        file=file,
        dialect=dialect,
        header_lines=header_lines,
    )


def _separator(start: bytes, sought: Sought) -> str:
    """The one that gives the header sought; failing that, the most regular rows."""
    fits: dict[str, tuple[bool, float, int]] = {}
    for separator in _SEPARATORS:
        if separator.encode() not in start or (separator == " " and (fits or sought.is_list)):
            continue
        rows = (dialect := Dialect(separator)).rows(dialect.normalised(start)).cells
        if (at := named_row(rows, sought)) is not None and len(rows[at]) > 1:
            return separator
        widths = [len(row) for row in rows if not re.match(_BLANK, "".join(row[:1000]))]
        several = Counter(width for width in widths if width > 1)
        if 2 * several.total() > len(widths):
            usual, count = several.most_common(1)[0]
            fits[separator] = separator == "::", round(count / len(widths), 1), usual
    return max(fits, key=fits.__getitem__, default=",")
