import shutil

import numpy as np
import pytest

from experiments import results, run
from experiments.grid import HOME, REVISION, read_grid
from experiments.rows import read_rows, write_rows
from pyro_gsnn import InputError, write_npz
from tests.graphs import planted_graph

GRID = """
seeds = 2
data.Planted = { graph = "GRAPH", labels_per_class = 2 }
models.GCN = { model = "gcn", epochs = 3 }
models.LP = { model = "lp" }
tables = [{ name = "main", metrics = ["test_accuracy"], reference = "GCN", gap = "LP" }]
"""


def update(folder, *flags, grids=None):
    paths = {
        "work": folder,
        "grids": grids or folder,
        "csv": folder / "results.csv",
        "page": folder / "results.md",
    }
    assert results.main([*(f"--{name}={path}" for name, path in paths.items()), *flags]) == 0
    return paths["page"].read_text()


def made_up_rows(grid, accuracy):
    fixed = {"pair": "p", "recorded": "1", "train_labels": "6", "val_labels": "0", "cpu_seconds": "2.5"}
    fixed["revision"] = str(REVISION)
    lines = [line for figure in grid.figures for line in figure.get("lines", {}).values()]
    fixed |= {metric: "0.5" for line in lines for metric in line}
    return [
        {"data": cell.data_label, "model": cell.model_label, "seed": str(cell.seed), "recipe": cell.recipe}
        | {"test_accuracy": str(accuracy(cell)), **fixed}
        for cell in grid.cells
    ]


def test_tables_come_from_the_csv_alone_and_leave_the_prose(tmp_path):
    (tmp_path / "grid.toml").write_text(GRID)
    scores = {"GCN": [0.5, 0.7], "LP": [0.49, 0.67]}
    rows = made_up_rows(read_grid(tmp_path / "grid.toml"), lambda cell: scores[cell.model_label][cell.seed])
    write_rows(tmp_path / "results.csv", [*rows, rows[0] | {"recipe": "old", "test_accuracy": "1"}])
    (tmp_path / "results.md").write_text("Before \\1.\n<!-- table: main -->\nold\n<!-- end -->\nAfter.\n")
    page = update(tmp_path)
    assert page.startswith("Before \\1.\n") and page.endswith("<!-- end -->\nAfter.\n") and "old" not in page
    assert "Planted<br><sub>6 labels</sub>" in page
    assert "| LP | 58.0 ± 12.7<br><sub>-2.0 [-14.7, +10.7]</sub><br><sub>2 × 2.5 s</sub> |" in page
    assert "| LP − best other | -2.0 [-14.7, +10.7]<br><sub>GCN</sub> |" in page
    assert len(read_rows(tmp_path / "results.csv")) == 5
    assert update(tmp_path, "--prune") == page
    assert len(read_rows(tmp_path / "results.csv")) == 4
    assert not (tmp_path / "mlflow.db").exists()


def test_a_mean_never_mixes_revisions_and_the_table_names_them(tmp_path):
    (tmp_path / "grid.toml").write_text(GRID)
    rows = made_up_rows(read_grid(tmp_path / "grid.toml"), lambda cell: 0.2 + cell.seed / 2)
    older = [row | {"revision": "1"} if row["model"] == "GCN" or row["seed"] == "0" else row for row in rows]
    write_rows(tmp_path / "results.csv", older)
    page = update(tmp_path)
    assert "| GCN | 45.0 ± " in page and "| LP | 70.0" in page
    assert f"Revision 1: GCN. Revision {REVISION}: LP. Today's is {REVISION}." in page


def test_new_runs_are_merged_and_follow_changed_data(study):
    def by_cell():
        update(study.folder)
        return {(row["model"], row["seed"]): row for row in read_rows(study.folder / "results.csv").values()}

    arguments = [*study.grid(GRID), "--only", "model=lp"]
    write_rows(
        study.folder / "results.csv", made_up_rows(read_grid(study.folder / "grid.toml"), lambda cell: 0)
    )
    run.main(arguments)
    first = by_cell()
    assert [float(row["test_accuracy"]) > 0 for row in first.values()] == [False, False, True, True]
    original = study.graph_file.read_bytes()
    write_npz(planted_graph(seed=1), study.graph_file)
    run.main(arguments)
    assert by_cell()["LP", "0"]["pair"] != first["LP", "0"]["pair"]
    study.graph_file.write_bytes(original)
    run.main(arguments)
    assert by_cell()["LP", "0"]["pair"] == first["LP", "0"]["pair"]
    assert len(study.seeds()) == 4


def test_every_table_and_figure_of_the_real_grids_can_be_drawn_and_is_on_the_page(tmp_path):
    grids = [read_grid(path) for path in (HOME / "grids").glob("*.toml")]
    rng = np.random.default_rng(0)
    write_rows(
        tmp_path / "results.csv",
        [row for grid in grids for row in made_up_rows(grid, lambda _: rng.random())],
    )
    docs = HOME.parent / "docs"
    shutil.copy(docs / "results.md", tmp_path)
    shutil.copytree(docs / "results", tmp_path / "results", ignore=shutil.ignore_patterns("figures"))
    update(tmp_path, grids=HOME / "grids")
    published, pages = (
        "".join(page.read_text() for page in (at / "results.md", *at.glob("results/*.md")))
        for at in (docs, tmp_path)
    )
    assert pages.count("<!-- end -->") == published.count("<!-- end -->") > 0
    assert len(list(tmp_path.glob("**/figures/*.svg"))) == pages.count("<!-- figure: ") > 0
    assert all({"GSNN default", "GSNN diffusion"} & set(grid.model_labels) for grid in grids)


@pytest.mark.parametrize(
    "text", ["<!-- table: a --> prose <!-- table: b --><!-- end -->", "<!-- table: c --><!-- end -->"]
)
def test_a_broken_marker_is_refused_before_it_costs_prose(text):
    with pytest.raises(InputError, match="marker"):
        results.with_blocks({HOME: text}, {"table: a": str, "table: b": str})
