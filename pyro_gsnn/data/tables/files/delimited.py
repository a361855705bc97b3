"""CSV and its kin. Arrow reads regular files; Python's reader takes the rest and finds their faults."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import dropwhile, islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from pyro_gsnn.data.tables.cells import TEXT, listed, matches, shown, texts
from pyro_gsnn.data.tables.files.decoding import as_utf8
from pyro_gsnn.data.tables.files.dialect import (
    Records,
    blanked,
    guess_separator,
    is_quoted,
    is_remark,
    single_spaced,
    split_records,
    usual_width,
    with_even_header,
)
from pyro_gsnn.data.tables.files.formats import Format
from pyro_gsnn.data.tables.files.layout import HEAD_ROWS, filled_cells, find_top, names_columns
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError

_SAVETXT = r"-?\d\.\d{18}e[-+]\d\d"
_FEWEST_IN_EDGE_INDEX = 6  # two shorter lines of whole numbers may be two edges with a weight and a time
_MOST_JUDGED = 100_000  # lines, which keeps a refusal quick


def _read_regular(content: bytes, separator: str, width: int, quoted: bool) -> list[pa.Array]:
    names = [str(at) for at in range(width)]
    table = arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(column_names=names, block_size=1 << 24, use_threads=False),
        arrow_csv.ParseOptions(
            delimiter=separator,
            quote_char=quoted and '"',
            newlines_in_values=quoted,
            invalid_row_handler=lambda row: "skip" if is_remark(row.text) else "error",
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
    records: Callable[[], Records], width: int, table: Table, cut_line: int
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
    content = blanked(as_utf8(content, source, form, table.notes), form.skip_rows or 0)
    if preamble := re.match(rb"%%MatrixMarket.*\n(?:%.*\n)*.*\n", content):  # ends with the sizes
        content = blanked(content, preamble[0].count(b"\n"))
    separator = table.separator = form.separator or guess_separator(content)
    content = single_spaced(content) if separator == " " else content
    table.unterminated = not content.endswith(b"\n")

    head = list(islice(dropwhile(lambda record: not record[1], split_records(content, separator)), HEAD_ROWS))
    top = find_top([cells for _, cells in head], table) if form.skip_rows is None else 0
    if not (rows := [cells for _, cells in head[top:] if cells]):
        raise InputError(f"{source} has no table in it. Export it again, or see --skip-rows.")
    if role == "edges" and len(head) < HEAD_ROWS and _is_edge_index(rows):
        table.notes.append(f"{source} has two lines, which were read as the sources and the targets.")
        table.locate = lambda record: f"edge {record + 1}"
        return table.fill(_without_savetxt_zeros(texts(cells)) for cells in rows)
    content = with_even_header(blanked(content, head[top][0] - 1), separator, rows)
    width, usual = (
        len(next(cells for _, cells in split_records(content, separator) if cells)),
        usual_width(rows),
    )
    if width == 1 or (width < usual and sum(len(cells) == usual for cells in rows) > len(rows) / 2):
        width = usual
    quoted = is_quoted(content, table)

    def records() -> Records:
        """Those that Arrow keeps too."""
        for line, cells in split_records(content, separator, quoted):
            if len(cells) == width or not is_remark("".join(cells)):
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
