"""CSV and its kin. Arrow reads regular files; Python's reader takes the rest and finds their faults."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice

import pyarrow as pa
import pyarrow.csv as arrow_csv

from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import TEXT, matches, name_key, shown, texts
from pyro_gsnn.data.tables.decoding import as_utf8
from pyro_gsnn.data.tables.formats import SEPARATORS, Format
from pyro_gsnn.data.tables.layout import HEAD_ROWS, find_top, note_skipped
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError

_HEAD_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 24
_REMARKS = ("#", "%", "```")
_Record = tuple[int, list[str]]


@contextmanager
def _long_cells() -> Iterator[None]:
    previous = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(previous)


@dataclass(frozen=True)
class _Text:
    """UTF-8 that starts ``offset`` lines into its file."""

    content: bytes
    separator: str
    offset: int = 0
    quoted: bool = True

    def records(self, strict: bool = False) -> Iterator[_Record]:
        """The line on which each record starts, and its cells."""
        lines = io.TextIOWrapper(io.BytesIO(self.content), "utf-8", errors="ignore", newline="\n")
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            skipinitialspace=True,
            strict=strict,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
        )
        line = self.offset + 1
        try:
            for cells in reader:
                yield line, cells
                line = self.offset + reader.line_num + 1
        except csv.Error as error:
            start = _after_lines(self.content, line - self.offset - 1)[:200].partition(b"\n")[0]
            raise csv.Error(line, start.decode(errors="ignore"), "end of data" in str(error)) from error

    def rows(self, width: int, strict: bool = False) -> Iterator[_Record]:
        """The records that Arrow keeps too."""
        for line, cells in self.records(strict):
            if cells and (len(cells) == width or not _is_remark("".join(cells))):
                yield line, cells

    def head(self) -> list[_Record]:
        return list(islice(self.records(), HEAD_ROWS))

    def after(self, lines: int) -> "_Text":
        return replace(self, content=_after_lines(self.content, lines), offset=self.offset + lines)


def _after_lines(content: bytes, lines: int) -> bytes:
    stream = io.BytesIO(content)
    return content[sum(map(len, islice(stream, lines))) :]


def _is_remark(line: str) -> bool:
    return not line.strip(" \t,;|") or line.lstrip().startswith(_REMARKS)


def _single_spaced(content: bytes) -> bytes:
    if b"{" in content:  # as networkx writes edges
        content = re.sub(rb" \{(?:'weight':( [^\s,}]+))?\}(?=\n|$)", rb"\1", content)
    if b'"' in content:
        content = re.sub(rb'("[^"\n]*")|[ \t]+', lambda found: found[1] or b" ", content)
    else:
        content = content.replace(b"\t", b" ")
        while b"  " in content:
            content = content.replace(b"  ", b" ")
    return content.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")


def _usual_width(rows: list[list[str]]) -> int:
    counts = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _guess_separator(content: bytes) -> str:
    """The separator that cuts most lines into the same number of cells."""
    head = content if len(content) < _HEAD_BYTES else content[: content.find(b"\n", _HEAD_BYTES)]
    head = head[: len(head) - len(_after_lines(head, HEAD_ROWS))]
    shares = {"\x1f": 0.0}  # a single column
    for separator in SEPARATORS.values():
        text = _Text(_single_spaced(head) if separator == " " else head, separator)
        rows = [cells for _, cells in text.head() if "".join(cells).strip()]
        rows = [cells for cells in rows if not cells[0].startswith(_REMARKS)] or rows
        if (width := _usual_width(rows)) == 1:
            continue
        share = sum(len(cells) == width for cells in rows) / len(rows)
        if separator == " ":
            lone_name = len(rows[0]) == 1 and name_key(rows[0][0]) in words.HEADER
            after_marks = sum(cells[0].endswith((",", ";", "|")) for cells in rows) > len(rows) / 2
            # One faulty line must not turn a regular file into one of words.
            if lone_name or after_marks or max(shares.values()) >= min(share, 0.9):
                continue
        if share >= 0.3 or len(rows[0]) == width:
            shares[separator] = share
    return max(shares, key=lambda separator: shares[separator])


def _is_well_quoted(text: _Text) -> bool:
    if b'"' not in text.content:
        return True
    ends = rf"\x{ord(text.separator):02x}\n"
    cell = rf'(?:"(?:[^"]|"")*"|[ ]*(?:[^" {ends}][^{ends}]*)?)'.replace(
        "[ ]*", " *" * (text.separator != " ")
    )
    return bool(matches(pa.array([text.content], pa.large_binary()), f"{cell}(?:[{ends}]{cell})*")[0])


def _read_regular(text: _Text, width: int) -> list[pa.Array]:
    names = [str(at) for at in range(width)]
    table = arrow_csv.read_csv(
        pa.BufferReader(text.content),
        arrow_csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=False),
        arrow_csv.ParseOptions(
            delimiter=text.separator,
            newlines_in_values=b'"' in text.content,
            invalid_row_handler=lambda row: "skip" if _is_remark(row.text) else "error",
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
    )
    return [column.combine_chunks() for column in table.columns]


def _read_irregular(text: _Text, width: int, table: Table) -> list[pa.Array]:
    """Cells may be left out only where no other cell can shift: the last of two."""
    columns: list[list[str]] = [[] for _ in range(width)]
    last_line = text.offset + text.content.rstrip().count(b"\n") + 1
    for line, cells in text.rows(width, strict=True):
        cut = line == last_line and len(cells) < width and table.unterminated
        if len(cells) == 1 and width == 2 and table.role != "edges" and not cut:
            if not re.search(r"[,;\t]", cells[0]):
                cells.append("")
        elif not "".join(cells[width:]).strip():
            del cells[width:]
        if len(cells) != width:
            cure = "Put cells that hold the separator in quotes, or see --separator and --skip-rows."
            raise InputError(
                f"{table.source}, line {line}: {shown(text.separator.join(cells))} has {len(cells)} cell(s), "
                f"but the table has {width} columns. "
                + ("The file looks truncated: copy or export it again." if cut else cure)
            )
        for column, cell in zip(columns, cells, strict=True):
            column.append(cell)
    return [texts(column) for column in columns]


def _read_columns(text: _Text, width: int, table: Table) -> tuple[_Text, list[pa.Array]]:
    if _is_well_quoted(text):
        with suppress(pa.ArrowInvalid):
            return text, _read_regular(text, width)
    try:
        return text, _read_irregular(text, width, table)
    except csv.Error as error:
        line, start, unclosed = error.args
        if text.separator == "\t" and not (unclosed and table.unterminated):  # TSV often has no quoting
            text = replace(text, quoted=False)
            return text, _read_irregular(text, width, table)
        fault = "never closes: the file may be truncated" if unclosed else "is closed in the middle of a cell"
        raise InputError(
            f"{table.source}, line {line}: a quote in {shown(start)} {fault}. "
            'Put the whole cell in quotes, and write a quote inside it as "".'
        ) from error


def _with_even_header(text: _Text, rows: list[list[str]]) -> _Text:
    """Mend a header that is one cell off: commented out, or without a name for an index or a last blank."""
    header, body = rows[0], [cells for cells in rows[1:] if cells]
    first, _, rest = text.content.partition(b"\n") if body else (b"", b"", b"")
    widths = Counter(map(len, body))
    width = max(widths, key=lambda width: widths[width], default=len(header))
    separator = text.separator.encode()
    if header[0] in ("#", "%") and len(header) == width + 1:
        first = first[2:]
    elif len(header) == width - 1 and not any(
        cells[width - 1].strip() for cells in body if len(cells) == width
    ):
        first += separator
    elif len(header) == width - 1 and first.startswith(b'"') and rest.startswith(b'"'):  # as R writes
        first = b'""' + separator + first
    else:
        return text
    return replace(text, content=first + b"\n" + rest)


@_long_cells()
def read_delimited(content: bytes, role: str, source: str, form: Format) -> Table:
    """Every cell as text, from the first row below any titles."""
    notes: list[str] = []
    text = _Text(as_utf8(content, source, form.text_encoding, notes), "").after(form.skip_rows or 0)
    separator = form.separator
    if declared := re.match(rb'"?sep=([\t -~])"?[,;]*\n', text.content):
        text, separator = text.after(1), separator or declared[1].decode()
    if preamble := re.match(rb"%%MatrixMarket.*\n(?:%.*\n)*.*\n", text.content):  # ends with the sizes
        text = text.after(preamble[0].count(b"\n"))
    separator = separator or _guess_separator(text.content)
    text = replace(
        text, separator=separator, content=_single_spaced(text.content) if separator == " " else text.content
    )

    @_long_cells()
    def locate(record: int) -> str:
        return f"line {next(islice(text.rows(width), record, None))[0]}"

    table = Table(role, source, locate, separator=separator, notes=notes)
    table.unterminated = not text.content.endswith(b"\n")
    head = text.head()
    rows = [cells for _, cells in head]
    top = (
        find_top(rows)
        if form.skip_rows is None
        else next((at for at, row in enumerate(rows) if row), len(rows))
    )
    if top == len(rows):
        raise InputError(f"{source} has no table in it. Export it again, or see --skip-rows.")
    note_skipped(table, rows[:top])
    text = _with_even_header(text.after(head[top][0] - 1 - text.offset), rows[top:])
    width = len(next(text.records())[1])
    usual = _usual_width(rows[top:])
    if (width < usual and sum(len(row) == usual for row in rows[top:]) > (len(rows) - top) / 2) or width == 1:
        width = usual if separator != "\x1f" else 1
    text, columns = _read_columns(text, width, table)
    return table.fill(columns)
