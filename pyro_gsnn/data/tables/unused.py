"""Options of reading that have no effect, given the others."""

from collections.abc import Iterator, Sequence

from pyro_gsnn.core.options.base import flag
from pyro_gsnn.core.options.tables import TABLES, TableOptions
from pyro_gsnn.data.tables.cells import listed
from pyro_gsnn.data.tables.columns import Columns
from pyro_gsnn.data.tables.edges.ends import EDGE_FLAGS
from pyro_gsnn.data.tables.files.formats import FORMAT_OPTIONS
from pyro_gsnn.data.tables.keys import is_stored
from pyro_gsnn.data.tables.labelling import unmatched_blanks
from pyro_gsnn.data.tables.table import Table


def _takes(table: Table, name: str) -> bool:
    """Only text files and worksheets have a first row to judge, which ``top`` then holds."""
    if name in ("separator", "text_encoding"):
        return table.sheet is None and (bool(table.top) or table.separator is not None)
    return {"sheet": table.sheet is not None, "decimal": True}.get(name, bool(table.top))


def _idle_formats(options: TableOptions, tables: Sequence[Table]) -> Iterator[tuple[str, str]]:
    for name in FORMAT_OPTIONS:
        for item in getattr(options, name):
            scope = item.partition("=")[0] if "=" in item else ""
            scope = scope if scope in (*TABLES, *(table.name for table in tables)) else ""
            if not (meant := [table for table in tables if scope in ("", table.role, table.name)]):
                yield f"{flag(name)} {item}", f"there is no table of --{scope}"
            elif not any(_takes(table, name) for table in meant):
                files = {"sheet": "workbooks"}.get(name, "text files")
                yield f"{flag(name)} {item}", f"it is for {files}, which {meant[0].source} is not"


def _idle(options: TableOptions, columns: Columns, fitted: bool) -> Iterator[tuple[str, str]]:
    own, roles, declared = columns.sources[columns.kind], columns.roles[columns.kind], columns.declared
    yield from _idle_formats(options, columns.tables)
    if not columns.edges:
        yield from ((flag(name), "there are no --edges") for name in EDGE_FLAGS if getattr(options, name))
    if options.id_column and len(columns.tables) == len(columns.edges):
        yield "--id-column", "there is no table of nodes"
    without_ids = [c for c in roles.ids.values() if not is_stored(c) and c.table is not own.nodes]
    if options.feature_rows != "auto" and not (own.matrix or without_ids):
        yield "--feature-rows", "there are no --features without ids"
    if not fitted and (blanks := unmatched_blanks(roles, options.blank_labels)):
        yield f"--blank-labels {listed(blanks)}", "no label is written so"
    features = [*(each.features for each in columns.roles.values()), *(ends.rest for ends in columns.edges)]
    if declared.types and not any(declared.types.keys() & each for each in features):
        yield "--column-types", "none of its columns is a feature"
    if fitted and options.link_columns and not declared.links:
        yield "--link-columns", "the model was fitted without them"


def idle_options(options: TableOptions, columns: Columns, fitted: bool) -> list[str]:
    """Warnings on ``options`` as the user gave them, without those of a fit."""
    return [f"{what} has no effect: {why}." for what, why in _idle(options, columns, fitted)]
