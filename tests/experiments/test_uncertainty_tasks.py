import numpy as np
import pytest

from experiments import uncertainty_tasks as tasks
from experiments.figures import render_figure
from experiments.grid import HOME, read_grid
from experiments.tables import Scores, render_table
from pyro_gsnn import make_model
from tests.graphs import planted_graph


def gcn():
    return make_model("gcn", epochs=30, lr=0.05)


def test_aps_scores_of_true_probabilities_are_uniform():
    rng = np.random.default_rng(0)
    truth = rng.dirichlet([1, 1, 1], 20_000)
    labels = (truth.cumsum(axis=1) < rng.random((len(truth), 1))).sum(axis=1)
    scores = -tasks.aps_beliefs(truth, rng)[range(len(truth)), labels]
    assert np.quantile(scores, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.01)


def test_the_tasks_on_a_planted_graph():
    graph = planted_graph(nodes=400, classes=4, per_class=10, val=60)
    for sets in ("aps", "graph"):
        found = tasks.probabilities(gcn(), graph, temperature=True, sets=sets, calibration_labels=99)
        assert (found["coverage_90"], found["coverage_95"]) == pytest.approx((0.9, 0.95), abs=0.012)
    for score in ("novelty", "softmax", "energy"):
        assert tasks.unseen_classes(gcn(), graph, unseen=1, score=score)["test_auroc"] > 0.65
    assert tasks.flipped_labels(gcn(), graph)["doubt_auroc"] > 0.9


def test_active_learning_fills_its_table_and_figure(tmp_path):
    found = tasks.active_learning(gcn(), planted_graph(nodes=300, per_class=1, val=0))
    assert found["label_next_accuracy_2"] > found["label_next_accuracy_0"] == found["random_accuracy_0"]
    grid = read_grid(HOME / "grids/uncertainty.toml")
    cell = next(cell for cell in grid.cells if cell.task.endswith("active_learning"))
    scores = Scores(
        grid,
        {cell.recipe: found | {"pair": "", "revision": 1, "seed": 0, "train_labels": 3, "val_labels": 0}},
    )
    table = render_table(scores, next(table for table in grid.tables if table["name"] == "label-next"))
    assert "Lead over random" in table and f"{100 * found['entropy_accuracy_2']:.1f}" in table
    render_figure(scores, grid.figures[0], tmp_path / "page.md")
    assert "entropy" in (tmp_path / "figures/label-next.svg").read_text()
