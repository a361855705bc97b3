"""``python -m experiments.results``: merge the runs into results.csv and redraw docs/results.md from it."""

import argparse
import re
import sys
from pathlib import Path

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


def _stored_rows(options: TrackingOptions, grids: list[Grid]) -> list[Row]:
    store = Store(options.uri)
    if store.file and not store.file.exists():
        return []
    runs = answers(read_runs(store, options.experiment))
    # A cell that several grids share keeps the labels of the last.
    return [row_of(cell, *runs[cell.recipe]) for grid in grids for cell in grid.cells if cell.recipe in runs]


def _blocks(grids: list[Grid], rows: dict[str, Row], page: Path) -> dict[str, str]:
    blocks: list[tuple[str, str]] = []
    for grid in grids:
        scores = Scores(grid, rows)
        try:
            blocks += [(f"table: {table['name']}", render_table(scores, table)) for table in grid.tables]
            blocks += [
                (f"figure: {each['name']}", render_figure(scores, each, page)) for each in grid.figures
            ]
        except KeyError as error:
            raise InputError(f"A table or figure of the grid {grid.name} lacks {error}. Add it.") from error
    names = [name for name, _ in blocks]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"'{repeated[0]}' is declared twice. Rename one.")
    return dict(blocks)


def with_blocks(text: str, blocks: dict[str, str]) -> str:
    """The page with each marked block replaced. Blocks that it doesn't place yet go at the end."""
    placed = [found[1] for found in _BLOCK.finditer(text)]
    if placed != re.findall(_OPENING, text):
        raise InputError("A table or figure marker has no '<!-- end -->' after it. Add one.")
    if unknown := [name for name in placed if name not in blocks]:
        raise InputError(f"No grid declares '{unknown[0]}'. Declare it, or take its marker out of the page.")
    text += "".join(f"\n<!-- {name} --><!-- end -->\n" for name in blocks if name not in placed)
    return _BLOCK.sub(lambda found: f"<!-- {found[1]} -->\n{blocks[found[1]]}\n<!-- end -->", text)


def _update(arguments: argparse.Namespace) -> None:
    grids = [read_grid(path) for path in sorted(arguments.grids.glob("*.toml"))]
    if not grids:
        raise InputError(f"{arguments.grids} holds no .toml file. Give --grids the folder of the grids.")
    rows = merged(read_rows(arguments.csv), _stored_rows(store_options(arguments), grids))
    stale = rows.keys() - {cell.recipe for grid in grids for cell in grid.cells}
    write_rows(arguments.csv, [row for key, row in rows.items() if not (arguments.prune and key in stale)])
    page = arguments.page
    text = page.read_text(encoding="utf-8") if page.exists() else "# Results\n"
    write_text(page, with_blocks(text, _blocks(grids, rows, page)))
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
