"""Splitting separated text into rows and cells.

Arrow splits text in which each line is a row. It cannot say on which line a row began, and lets a
quote that is never closed swallow the rows below it, so other text goes to Python's `csv`.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from recsys.core.arrays import Longs
from recsys.core.batches import text_bytes
from recsys.reading.formats.streams import MAX_LINE_BYTES, pieces
from recsys.reading.formats.texts import decoded, matching

STAND_IN = "\x1f"
"""For a separator that is not one byte."""

_QUOTED = r'"(?:[^"\r\n]|"")*"'
_limit_lock = Lock()


@contextmanager
def _long_cells() -> Iterator[None]:
    """`csv` has one limit for the whole process, so it is put back for the program around us."""
    with _limit_lock:
        before = csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        try:
            yield
        finally:
            csv.field_size_limit(before)


@dataclass(frozen=True)
class TextRows:
    cells: list[Sequence[str]]
    lines: list[str]
    starts: list[int]
    """The line on which each row begins, and then the line after the last row."""
    n_strays: int
    """How many quotes close no cell, as in `"Weird Al" Yankovic`. Each is a character."""
    unclosed: int | None
    """The row with a quoted cell that the text does not close."""

    @property
    def faults(self) -> tuple[int, bool]:
        return self.n_strays, self.unclosed is not None

    @property
    def rest(self) -> bytes:
        """The lines that wait for more text."""
        return "".join(self.lines[self.starts[-1] :]).encode()


@dataclass(frozen=True)
class Dialect:
    separator: str

    @cached_property
    def _mark(self) -> str:
        is_one_byte = len(self.separator.encode()) == 1 and self.separator not in '"\\\r\n'
        return self.separator if is_one_byte else STAND_IN

    @property
    def _escaped(self) -> str:
        return rf"\x{ord(self._mark):02x}"

    def normalised(self, text: bytes) -> bytes:
        """With one byte between cells."""
        if self.separator == " ":
            return re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb"[ \t]+", b" ", text)) or b"\n"
        if self._mark == self.separator:
            return text
        return text.replace(self.separator.encode(), STAND_IN.encode())

    def is_plain(self, text: bytes) -> bool:
        """Whether each line is a row, with its quotes in order."""
        if b'"' not in text:
            return True
        stops = rf"{self._escaped}\r\n"
        cell = rf'(?:{_QUOTED}| *(?:[^" {stops}][^{stops}]*)?)'
        whole = pieces(text, np.array([0, len(text)]))
        return bool(matching(whole, rf"\A(?:{cell}[{stops}])*{cell}\z")[0])

    def widths(self, lines: pa.BinaryArray) -> Longs:
        """The number of cells in each line of plain text."""
        if (text_bytes(lines)[0] == ord('"')).any():
            lines = pc.replace_substring_regex(lines, f"(^|{self._escaped}){_QUOTED}", r"\1")
        return pc.count_substring(lines, self._mark).to_numpy() + 1

    def split(self, text: bytes, width: int, places: list[int]) -> pa.Table:
        """Of plain text, the cells at these places. As bytes, 007, NA and 1e5 stay as written."""
        types = {str(place): pa.binary() for place in places}
        if not text:
            return pa.schema(types).empty_table()
        names = list(map(str, range(width)))
        return read_csv(
            pa.BufferReader(text),
            ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
            ParseOptions(delimiter=self._mark, ignore_empty_lines=False),
            ConvertOptions(include_columns=list(types), column_types=types),
        )

    def rows(self, text: bytes, may_go_on: bool = False) -> TextRows:
        """Of any text. Spaces after quotes, or \\" for a quote, may explain the stray ones."""
        read, written = partial(self._rows, may_go_on=may_go_on), decoded(text)
        ways = [read(written, None)]
        if ways[0].faults != (0, False) and '\\"' in written:
            ways.append(read(written, "\\"))
        if all(one.n_strays for one in ways):
            unpadded, n_padded = re.subn(rf'" +(?={self._escaped}|[\r\n]|$)', '"', written)
            ways += [read(unpadded, one) for one in [None, "\\"][: len(ways)] if n_padded]
        return min(ways, key=lambda one: one.faults)

    @_long_cells()
    def _rows(self, text: str, escape: str | None, may_go_on: bool) -> TextRows:
        lines = io.StringIO(text, newline="").readlines()
        read = partial(
            csv.reader, delimiter=self._mark, escapechar=escape, skipinitialspace=True, strict=True
        )

        def alone(line: str) -> Sequence[str]:
            with suppress(csv.Error):
                return next(read([line]))
            return self._split_as_written(line)

        cells, starts, n_strays, unclosed = list[Sequence[str]](), [0], 0, None
        while (first := starts[-1]) < len(lines):
            reader = read(map(lines.__getitem__, range(first, len(lines))))
            try:
                for row in reader:
                    cells.append(tuple(row))  # lists would keep the collector busy
                    starts.append(first + reader.line_num)
            except csv.Error as error:
                if "end of data" not in str(error):
                    n_strays += 1
                elif may_go_on:
                    return TextRows(cells, lines, starts, n_strays, len(cells))
                elif unclosed is None:
                    unclosed = len(cells)
                # The lines that the quote swallowed are rows, but the last may begin a longer one.
                stop = max(first + reader.line_num - 1, starts[-1] + 1)
                cells.append(self._split_as_written(lines[starts[-1]]))
                cells += map(alone, lines[starts[-1] + 1 : stop])
                starts += range(starts[-1] + 1, stop + 1)
        return TextRows(cells, lines, starts, n_strays, unclosed)

    def _split_as_written(self, line: str) -> Sequence[str]:
        """At every separator. Only quotes that stand round a whole cell are taken off."""
        cells = line.rstrip("\r\n").split(self._mark)
        return tuple([_unquoted(one.strip()) if '"' in one else one for one in cells])


def _unquoted(cell: str) -> str:
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell
