"""One feature plan: the workers' table is that of one process, and their folds are as honest."""

import numpy as np
import pandas as pd
import pytest
import torch

from pyro_gsnn import read_tables
from pyro_gsnn.backbones.pool.backbone import start_members
from pyro_gsnn.backbones.pool.folds import Folds
from pyro_gsnn.backbones.pool.member import find_member
from pyro_gsnn.backbones.pool.tabulation import Tabulation
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.core.options.cluster import CLUSTER_MEMBERS
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.estimators.inputs import InputTransform
from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.graph.keys import rows_of
from tests.backbones.pool.test_folds import changed_at
from tests.cluster.tables import planted, write

CPU = torch.device("cpu")


@pytest.mark.filterwarnings("ignore::pyro_gsnn.ReadingWarning")
@pytest.mark.parametrize(
    ("size", "count", "weighted", "task", "planner"),
    [(300, 2, True, "number", "cluster"), (6, 7, False, "class", "one process")],
)
def test_both_executors_give_the_same_table(read, size, count, weighted, task, planner):
    nodes, edges = planted(size)
    edges = edges[(edges.source != "0004") & (edges.target != "0004")]
    turned = edges[:20].rename(columns={"source": "target", "target": "source"})
    odd = pd.DataFrame({"source": ["0001", "0002", "gone"], "target": ["0001", "2", "0003"]})
    edges = pd.concat([edges, edges[:30], turned, odd])
    weights = {"weight": np.arange(len(edges), 0, -1) % 4} if weighted else {}
    write(nodes.assign(label=nodes.pop("x2")) if task == "number" else nodes, edges.assign(**weights))
    whole = read(count, task=task)
    gathered = whole.gathered.graph.for_fitting()
    graph = read_tables("edges", "nodes", encoding=gathered.encoding).for_fitting()
    assert whole.pairs == graph.num_edges
    assert whole.isolated == (np.diff(graph.adjacency.indptr) == 0).sum() > 0
    assert f"2 of {len(edges):,} edges in edges name a node" in whole.reading.warnings[0]

    transform = InputTransform.fit(gathered, merges=False)
    assert transform.edge_unit == pytest.approx(graph.adjacency.data.mean())
    on_cluster, alone = (Aggregator.of(transform(each), CPU) for each in (gathered, graph))
    first = on_cluster if planner == "cluster" else alone
    plan = Tabulation.fit(first, Folds.of(first.graph, 0), 128, "no")
    found, expected = plan.inputs(on_cluster).table, plan.inputs(alone).table
    special = "diffused" if planner == "cluster" else "identities"
    assert {view.of for view in found.views} >= {"components", "columns", "degrees", "labels", special}
    assert found.views == expected.views
    rows = rows_of(graph.keys, gathered.keys).tolist()
    np.testing.assert_allclose(found.rows(slice(None)), expected.rows(rows), atol=2e-5)


@torch.no_grad()
def test_a_folds_labels_change_no_members_evidence_for_that_fold(read, monkeypatch):
    monkeypatch.setattr("pyro_gsnn.features.path_choice.FAR_HOPS", 2)  # each hop is a round of tasks
    write(*planted(150))
    graph = read(2).gathered.graph.for_fitting()
    options, folds = GSNNOptions(epochs=5, members=CLUSTER_MEMBERS), Folds.of(graph, seed=0)
    plan = Tabulation.fit(Aggregator.of(graph, CPU), folds, options.rank, options.directed)

    def evidence_by_fold(graph):
        torch.manual_seed(0)
        data = TrainingSet.given(Aggregator.of(graph, CPU), plan, folds, options)
        trainings, _ = start_members([find_member(name) for name in CLUSTER_MEMBERS], data)
        evidence = torch.stack([training.evidence(data) for training in trainings], dim=1)
        return evidence[: len(folds.judged_nodes)].split([len(fold) for fold in folds.judged])

    pairs = zip(evidence_by_fold(graph), evidence_by_fold(changed_at(graph, folds.judged[1])), strict=True)
    assert [torch.equal(*pair) for pair in pairs] == [False, True, False, False]
