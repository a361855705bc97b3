"""``python -m experiments.results``: merge the runs into results.csv and redraw the pages of results."""

import argparse
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from experiments.figures import render_figure
from experiments.grid import HOME, Grid, read_grid
from experiments.ledger import add_store_flags, answers, store_options
from experiments.rows import RESULTS, Row, merged, read_rows, row_of, write_rows
from experiments.tables import Scores, render_table
from pyro_gsnn.commands.flags import Parser
from pyro_gsnn.commands.guard import run_command, say
from pyro_gsnn.core.files import write_text
from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.errors import InputError
from pyro_gsnn.tracking import read_runs
from pyro_gsnn.tracking.store import Store

_OPENING = r"<!-- ((?:table|figure): \S+) -->"
_BLOCK = re.compile(rf"{_OPENING}(?:(?!{_OPENING}).)*?<!-- end -->", re.DOTALL)
Draw = Callable[[Path], str]
"""Gives the Markdown of a table or figure on that page."""


def _stored_rows(options: TrackingOptions, grids: list[Grid]) -> list[Row]:
    store = Store(options.uri)
    if store.file and not store.file.exists():
        return []
    runs = answers(read_runs(store, options.experiment))
    # A cell that several grids share keeps the labels of the last.
    return [row_of(cell, *runs[cell.recipe]) for grid in grids for cell in grid.cells if cell.recipe in runs]


def _pages(main: Path) -> dict[Path, str]:
    """The headline page, and those of the long tables in the folder of the same name."""
    paths = [main, *sorted(main.with_suffix("").glob("*.md"))]
    return {path: path.read_text(encoding="utf-8") if path.exists() else "# Results\n" for path in paths}


def _blocks(grids: list[Grid], rows: dict[str, Row]) -> dict[str, Draw]:
    """By its marker, what draws each table and figure."""
    blocks: list[tuple[str, Draw]] = []
    for grid in grids:
        scores = Scores(grid, rows)
        for kind, declared in (("table", grid.tables), ("figure", grid.figures)):
            blocks += [
                (f"{kind}: {each.get('name')}", partial(_drawn, kind, scores, each)) for each in declared
            ]
    names = [name for name, _ in blocks]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"'{repeated[0]}' is declared twice. Rename one.")
    return dict(blocks)


def _drawn(kind: str, scores: Scores, declared: dict[str, Any], page: Path) -> str:
    try:
        return render_table(scores, declared) if kind == "table" else render_figure(scores, declared, page)
    except KeyError as error:
        raise InputError(f"A {kind} of the grid {scores.grid.name} lacks {error}. Add it.") from error


def with_blocks(pages: dict[Path, str], blocks: dict[str, Draw]) -> dict[Path, str]:
    """The pages with each marked block drawn afresh. Blocks that none places go at the end of the first."""
    placed = [found[1] for text in pages.values() for found in _BLOCK.finditer(text)]
    if placed != re.findall(_OPENING, "".join(pages.values())):
        raise InputError("A table or figure marker has no '<!-- end -->' after it. Add one.")
    if unknown := [name for name in placed if name not in blocks]:
        raise InputError(f"No grid declares '{unknown[0]}'. Declare it, or take its marker out of the page.")
    first, new = next(iter(pages)), [name for name in blocks if name not in placed]
    pages = pages | {first: pages[first] + "".join(f"\n<!-- {name} --><!-- end -->\n" for name in new)}

    def filled(page: Path, found: re.Match[str]) -> str:
        return f"<!-- {found[1]} -->\n{blocks[found[1]](page)}\n<!-- end -->"

    return {page: _BLOCK.sub(partial(filled, page), text) for page, text in pages.items()}


def _update(arguments: argparse.Namespace) -> None:
    grids = [read_grid(path) for path in sorted(arguments.grids.glob("*.toml"))]
    if not grids:
        raise InputError(f"{arguments.grids} holds no .toml file. Give --grids the folder of the grids.")
    rows = merged(read_rows(arguments.csv), _stored_rows(store_options(arguments), grids))
    stale = rows.keys() - {cell.recipe for grid in grids for cell in grid.cells}
    write_rows(arguments.csv, [row for key, row in rows.items() if not (arguments.prune and key in stale)])
    for page, text in with_blocks(_pages(arguments.page), _blocks(grids, rows)).items():
        write_text(page, text)
    for grid in grids:
        say(f"{grid.name}: {sum(cell.recipe in rows for cell in grid.cells)} of {len(grid.cells)} cells")
    if stale:
        fate = "were dropped" if arguments.prune else "are unused; --prune drops them"
        say(f"{len(stale)} rows that no grid defines {fate}.")


def main(argv: list[str] | None = None) -> int:
    parser = Parser(prog="python -m experiments.results", description="Update the results' CSV and page.")
    parser.add_argument("--prune", action="store_true", help="Drop the rows that no grid defines any more.")
    for name, default in {
        "grids": HOME / "grids",
        "csv": RESULTS,
        "page": HOME.parent / "docs/results.md",
    }.items():
        where = f"[{default.relative_to(HOME.parent)}]"
        parser.add_argument(f"--{name}", type=Path, default=default, metavar="PATH", help=where)
    add_store_flags(parser)
    arguments = parser.parse_args(argv)
    return run_command(lambda: _update(arguments))


if __name__ == "__main__":
    sys.exit(main())
