"""How a text table is cut into cells: its separator, its quotes, and the lines that hold no data."""

import csv
import io
import re
from collections.abc import Iterator
from statistics import multimode

import pyarrow as pa

from pyro_gsnn.data.tables.cells import matches, shown
from pyro_gsnn.data.tables.files.formats import SEPARATORS
from pyro_gsnn.data.tables.files.layout import HEAD_ROWS, names_columns
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError

_ONE_COLUMN = "\x1f"  # a separator that no text holds
Records = Iterator[tuple[int, list[str]]]


def is_remark(line: str) -> bool:
    return not line.strip(" \t,;|") or line.lstrip().startswith(("#", "%", "```"))


def split_records(content: bytes, separator: str, quoted: bool = True) -> Records:
    """The line on which each record starts, and its cells."""
    csv.field_size_limit(2**31 - 1)
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="\n")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quotechar='"' if quoted else None)
    line = 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def blanked(content: bytes, lines: int) -> bytes:
    """The first lines are emptied, not removed, so that the others keep their numbers."""
    parts = content.split(b"\n", lines)
    return b"\n" * (len(parts) - 1) + b"".join(parts[lines:])


def single_spaced(content: bytes) -> bytes:
    if b"{" in content:  # as networkx writes edges
        content = re.sub(rb" \{(?:'weight':( [^\s,}]+))?\}(?=\n|$)", rb"\1", content)
    if b'"' in content:
        content = re.sub(rb'("[^"\n]*")|[ \t]+', lambda found: found[1] or b" ", content)
    else:
        content = content.replace(b"\t", b" ")
        while b"  " in content:
            content = content.replace(b"  ", b" ")
    return content.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")


def usual_width(rows: list[list[str]]) -> int:
    return max(multimode(len(cells) for cells in rows if len(cells) > 1), default=1)


def guess_separator(content: bytes) -> str:
    """The one that cuts most lines alike. ``csv.Sniffer`` is misled by titles and by decimal commas."""
    head = b"".join(io.BytesIO(content.lstrip(b"\n")).readlines(1 << 20)[:HEAD_ROWS])
    shares = {_ONE_COLUMN: 0.0}
    for separator in SEPARATORS.values():
        records = split_records(single_spaced(head) if separator == " " else head, separator)
        rows = [cells for _, cells in records if not is_remark("".join(cells))]
        if (width := usual_width(rows)) == 1:
            continue
        share = sum(len(cells) == width for cells in rows) / len(rows)
        if separator == " ":  # spaces also stand within cells, and after other separators
            lone_name = len(rows[0]) == 1 and names_columns(rows[0], [])
            if lone_name or rows[-1][0].endswith((",", ";", "|")) or max(shares.values()) >= min(share, 0.9):
                continue
        if share >= 0.3 or len(rows[0]) == width:
            shares[separator] = share
    return max(shares, key=lambda separator: shares[separator])


def with_even_header(content: bytes, separator: str, rows: list[list[str]]) -> bytes:
    """Mend a header that is one cell off: commented out, or without a name for an index or a last blank."""
    header, width, mark = rows[0], usual_width(rows[1:]), separator.encode()
    if header[0] in ("#", "%") and len(header) == width + 1:
        return re.sub(rb"[#%].", b"", content, count=1)
    if len(header) == width - 1 and not any("".join(cells[width - 1 :]).strip() for cells in rows):
        return re.sub(rb".+", lambda line: line[0] + mark, content, count=1)
    if len(header) == width - 1 and re.match(rb'\n*".*\n"', content):  # as R writes
        return content.replace(b'"', b'""' + mark + b'"', 1)
    return content


def is_quoted(content: bytes, table: Table) -> bool:
    """Whether quotes enclose cells; TSV often has them as plain text. Arrow would pass over an open one."""
    ends = rf"\x{ord(str(table.separator)):02x}\n"
    cell = rf' *(?:"[^"]*(?:""[^"]*)*"|(?:[^" {ends}][^{ends}]*)?)'
    if b'"' not in content:
        return False
    if matches(pa.array([content], pa.large_binary()), f"{cell}(?:[{ends}]{cell})*")[0]:
        return True
    sound = re.match(f"(?:{cell}[{ends}])*+".encode(), content)
    start = sound.end() if sound else 0
    closes = re.compile(cell.encode()).match(content, start)
    unclosed = not (closes and closes[0].strip())
    if table.separator == "\t" and not (unclosed and table.unterminated):
        return False
    line, near = content.count(b"\n", 0, start) + 1, content[start : start + 200].partition(b"\n")[0]
    fault = "never closes: the file may be truncated" if unclosed else "is closed in the middle of a cell"
    raise InputError(
        f"{table.source}, line {line}: a quote in {shown(near.decode(errors='ignore'))} {fault}. "
        'Put the whole cell in quotes, and write a quote inside it as "".'
    )
