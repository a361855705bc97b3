"""CSV and its kin. Arrow reads regular files; Python's reader takes the rest and finds their faults."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import dropwhile, islice
from statistics import multimode

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from pyro_gsnn.data.tables.cells import TEXT, listed, matches, shown, texts
from pyro_gsnn.data.tables.decoding import as_utf8
from pyro_gsnn.data.tables.formats import SEPARATORS, Format
from pyro_gsnn.data.tables.layout import HEAD_ROWS, filled_cells, find_top, names_columns
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError

_ONE_COLUMN = "\x1f"  # a separator that no text holds
_SAVETXT = r"-?\d\.\d{18}e[-+]\d\d"
_FEWEST_IN_EDGE_INDEX = 6  # two shorter lines of whole numbers may be two edges with a weight and a time
_MOST_JUDGED = 100_000  # lines, which keeps a refusal quick
_Records = Iterator[tuple[int, list[str]]]


def _is_remark(line: str) -> bool:
    return not line.strip(" \t,;|") or line.lstrip().startswith(("#", "%", "```"))


def _records(content: bytes, separator: str, quoted: bool = True) -> _Records:
    """The line on which each record starts, and its cells."""
    csv.field_size_limit(2**31 - 1)
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="\n")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quotechar='"' if quoted else None)
    line = 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _blanked(content: bytes, lines: int) -> bytes:
    """The first lines are emptied, not removed, so that the others keep their numbers."""
    parts = content.split(b"\n", lines)
    return b"\n" * (len(parts) - 1) + b"".join(parts[lines:])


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
    return max(multimode(len(cells) for cells in rows if len(cells) > 1), default=1)


def _guess_separator(content: bytes) -> str:
    """The one that cuts most lines alike. ``csv.Sniffer`` is misled by titles and by decimal commas."""
    head = b"".join(io.BytesIO(content.lstrip(b"\n")).readlines(1 << 20)[:HEAD_ROWS])
    shares = {_ONE_COLUMN: 0.0}
    for separator in SEPARATORS.values():
        records = _records(_single_spaced(head) if separator == " " else head, separator)
        rows = [cells for _, cells in records if not _is_remark("".join(cells))]
        if (width := _usual_width(rows)) == 1:
            continue
        share = sum(len(cells) == width for cells in rows) / len(rows)
        if separator == " ":  # spaces also stand within cells, and after other separators
            lone_name = len(rows[0]) == 1 and names_columns(rows[0], [])
            if lone_name or rows[-1][0].endswith((",", ";", "|")) or max(shares.values()) >= min(share, 0.9):
                continue
        if share >= 0.3 or len(rows[0]) == width:
            shares[separator] = share
    return max(shares, key=lambda separator: shares[separator])


def _evened(content: bytes, separator: str, rows: list[list[str]]) -> bytes:
    """Mend a header that is one cell off: commented out, or without a name for an index or a last blank."""
    header, width, mark = rows[0], _usual_width(rows[1:]), separator.encode()
    if header[0] in ("#", "%") and len(header) == width + 1:
        return re.sub(rb"[#%].", b"", content, count=1)
    if len(header) == width - 1 and not any("".join(cells[width - 1 :]).strip() for cells in rows):
        return re.sub(rb".+", lambda line: line[0] + mark, content, count=1)
    if len(header) == width - 1 and re.match(rb'\n*".*\n"', content):  # as R writes
        return content.replace(b'"', b'""' + mark + b'"', 1)
    return content


def _is_quoted(content: bytes, table: Table) -> bool:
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


def _read_regular(content: bytes, separator: str, width: int, quoted: bool) -> list[pa.Array]:
    names = [str(at) for at in range(width)]
    table = arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(column_names=names, block_size=1 << 24, use_threads=False),
        arrow_csv.ParseOptions(
            delimiter=separator,
            quote_char=quoted and '"',
            newlines_in_values=quoted,
            invalid_row_handler=lambda row: "skip" if _is_remark(row.text) else "error",
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
    )
    return [column.combine_chunks() for column in table.columns]


def _fitted(cells: list[str], width: int, table: Table, cut: bool) -> list[str] | None:
    """Cells may be left out only where no other cell can shift: the last of two."""
    lone = len(cells) == 1 and width == 2 and table.role != "edges" and not re.search(r"[,;\t]", cells[0])
    fits = (lone and not cut) or (len(cells) >= width and not "".join(cells[width:]).strip())
    return [*cells, ""][:width] if fits else None


def _why_uneven(rows: list[list[str]], role: str) -> str:
    """The likely cause of lines that differ in length, and its cure."""
    rows = list(map(filled_cells, rows))
    further = [cell for cells in rows for cell in cells[2:]]
    nodes = {cell for cells in rows for cell in cells[:2]}
    if role == "edges" and sum(cell in nodes for cell in further) > 0.8 * len(further):
        return (
            "It looks like an adjacency list, with a node and its neighbours on each line. Give each edge "
            "its own row, or let the file's name end in .adjlist and give it to --graph."
        )
    classes = Counter(cell for cells in rows for cell in cells[1:])
    several = [cells[0] for cells in rows if len(cells) > 2]
    if role == "labels" and 0 < len(several) < len(rows) - 1 and len(classes) <= classes.total() / 2:
        return (
            f"{len(several):,} of {len(rows):,} nodes ({listed(several)}) have two labels or more, but a "
            "model takes one class a node. Keep one, or give --task multi-label."
        )
    return "Put cells that hold the separator in quotes, or see --separator and --skip-rows."


def _read_irregular(
    records: Callable[[], _Records], width: int, table: Table, cut_line: int
) -> list[pa.Array]:
    rows = []
    for line, cells in records():
        if (row := _fitted(cells, width, table, line == cut_line)) is None:
            cause = "The file looks truncated: copy or export it again."
            if line != cut_line or len(cells) > width:
                cause = _why_uneven([cells for _, cells in islice(records(), _MOST_JUDGED)], table.role)
            raise InputError(
                f"{table.source}, line {line}: {shown(str(table.separator).join(cells))} has "
                f"{len(cells)} cell(s), but the table has {width} columns. {cause}"
            )
        rows.append(row)
    return list(map(texts, zip(*rows, strict=True)))


def _with_labels_joined(rows: list[list[str]]) -> list[pa.Array] | None:
    """Ids and cells of labels, if the lines differ in length. A short last one alone may be truncated."""
    if len({len(cells) for cells in rows[:-1]}) < 2 and len(rows[-1]) <= len(rows[0]):
        return None
    return [texts(cells[0] for cells in rows), texts("|".join(filled_cells(cells[1:])) for cells in rows)]


def _without_savetxt_zeros(cells: pa.Array) -> pa.Array:
    """``numpy.savetxt`` writes the id 3 as 3.000000000000000000e+00, which nobody types."""
    if not matches(cells[-1:], _SAVETXT).any():
        return cells
    saved = pa.array(matches(cells, _SAVETXT))
    numbers = pc.if_else(saved, cells, "0").cast(pa.float64())
    with suppress(pa.ArrowInvalid):  # some are not whole
        return pc.if_else(saved, numbers.cast(pa.int64()).cast(TEXT), cells)
    return cells


def _is_edge_index(rows: list[list[str]]) -> bool:
    """Whether these are a line of sources and a line of targets, as PyTorch Geometric holds edges."""
    if len(rows) != 2 or not len(rows[0]) == len(rows[1]) >= _FEWEST_IN_EDGE_INDEX:
        return False
    return bool(matches(_without_savetxt_zeros(texts(rows[0] + rows[1])), r"\d+").all())


def read_delimited(content: bytes, role: str, source: str, form: Format) -> Table:
    """Every cell as text, from the first row below any titles."""
    table = Table(role, source, lambda record: f"line {next(islice(records(), record, None))[0]}")
    content = _blanked(as_utf8(content, source, form, table.notes), form.skip_rows or 0)
    if preamble := re.match(rb"%%MatrixMarket.*\n(?:%.*\n)*.*\n", content):  # ends with the sizes
        content = _blanked(content, preamble[0].count(b"\n"))
    separator = table.separator = form.separator or _guess_separator(content)
    content = _single_spaced(content) if separator == " " else content
    table.unterminated = not content.endswith(b"\n")

    head = list(islice(dropwhile(lambda record: not record[1], _records(content, separator)), HEAD_ROWS))
    top = find_top([cells for _, cells in head], table) if form.skip_rows is None else 0
    if not (rows := [cells for _, cells in head[top:] if cells]):
        raise InputError(f"{source} has no table in it. Export it again, or see --skip-rows.")
    if role == "edges" and len(head) < HEAD_ROWS and _is_edge_index(rows):
        table.notes.append(f"{source} has two lines, which were read as the sources and the targets.")
        table.locate = lambda record: f"edge {record + 1}"
        return table.fill(_without_savetxt_zeros(texts(cells)) for cells in rows)
    content = _evened(_blanked(content, head[top][0] - 1), separator, rows)
    width, usual = len(next(cells for _, cells in _records(content, separator) if cells)), _usual_width(rows)
    if width == 1 or (width < usual and sum(len(cells) == usual for cells in rows) > len(rows) / 2):
        width = usual
    quoted = _is_quoted(content, table)

    def records() -> _Records:
        """Those that Arrow keeps too."""
        for line, cells in _records(content, separator, quoted):
            if len(cells) == width or not _is_remark("".join(cells)):
                yield line, cells

    columns = None
    if form.several_labels and (len(rows[0]) <= 2 or not names_columns(rows[0], rows[1:])):
        columns = _with_labels_joined([cells for _, cells in records()])
    padded = (f'{end} "'.encode() in content for end in (separator, " ", "\n"))
    # Arrow takes a quote after a space for text.
    if not (columns or (quoted and b' "' in content and any(padded))):
        with suppress(pa.ArrowInvalid):
            columns = _read_regular(content, separator, width, quoted)
    columns = columns or _read_irregular(records, width, table, content.count(b"\n") + 1)
    return table.fill(map(_without_savetxt_zeros, columns))
