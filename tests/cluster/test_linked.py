"""Direction, types of edge, other kinds and link columns: the workers' table is that of one process."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from pyro_gsnn import InputError, read_tables
from pyro_gsnn.__main__ import main
from pyro_gsnn.backbones.pool.folds import Folds
from pyro_gsnn.backbones.pool.tabulation import Tabulation
from pyro_gsnn.estimators.inputs import InputTransform
from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.features.meta_path import MetaPath
from pyro_gsnn.features.signals import Degrees
from pyro_gsnn.features.steps import Step
from pyro_gsnn.graph.keys import rows_of
from tests.cluster.tables import planted, predicted, write, write_parts

CPU = torch.device("cpu")
LINKED = {
    "nodes": ["user=users", "shop=shops"],
    "edges": ["user:user=calls", "user:shop=visits"],
    "link_columns": ("phone", "town"),
    "edge_type_column": "type",
}

pytestmark = pytest.mark.filterwarnings("ignore::pyro_gsnn.ReadingWarning")


def write_linked():
    """Only the shops that a user visits tell its class. Some keys are null, and some name nothing."""
    rng, (users, calls) = np.random.default_rng(0), planted(150)
    phones = np.array([f"p{at}" for at in range(40)] + ["p1;p2", "NULL", None])
    users = users.assign(x0=rng.random(150), phone=rng.choice(phones, 150)).drop(columns=["x1", "x2"])
    users = users.assign(split=np.where(users.index < 75, "train", "test"))
    shops = pd.DataFrame({"shop": range(90), "size": np.arange(90) % 3 + rng.random(90) / 3})
    visitors = rng.integers(150, size=500)
    visited = (3 * rng.integers(30, size=500) + visitors % 3).astype(str).astype(object)
    visited[:3] = None, "NULL", "999"
    visits = pd.DataFrame({"user": users.id[visitors].to_numpy(), "shop": visited})
    write_parts(users, "users", 2)
    write_parts(shops.assign(town=rng.choice(["ayr", "ely", "rye"], 90)), "shops", 1)
    write_parts(calls[:300].assign(target=rng.choice(users.id, 300), type=["b", "a"] * 150), "calls", 1)
    write_parts(visits.assign(weight=rng.integers(4, size=500)), "visits", 2)
    return users


def executors(whole, **tables):
    """On the cluster and in one process, and the latter's row of each gathered node."""
    gathered = whole.gathered.graph.for_fitting()
    graph = read_tables(**tables, encoding=gathered.encoding).for_fitting()
    transform = InputTransform.fit(gathered, merges=False)
    on_cluster, alone = (Aggregator.of(transform(each), CPU) for each in (gathered, graph))
    return on_cluster, alone, rows_of(graph.keys, gathered.keys).tolist()


def test_both_executors_give_the_same_table_along_any_path(read):
    write_linked()
    whole = read(2, **LINKED)
    on_cluster, alone, rows = executors(whole, nodes=LINKED["nodes"], edges=LINKED["edges"])
    assert [(each.name, each.num_edges, each.directed) for each in on_cluster.graph.relations] == [
        (each.name, each.num_edges, each.directed) for each in read_tables(**LINKED).relations
    ]
    assert [kind.size for kind in whole.remote.passes.kinds.values()] == [
        kind.size for kind in alone.graph.kinds
    ]
    assert [text[:11] for text in whole.reading.warnings] == ["1 of 500 ed"]

    visit, phone = Step("visits", "out"), Step("phone", "out")
    paths = [(Step("calls/a", "in"),), (visit, Step("town", "out")), (visit,), (phone, phone.reverse)]
    routes = tuple(MetaPath.fit(alone, path, positions=len(path) == 2) for path in paths)
    plan = Tabulation.fit(alone, Folds.of(alone.graph, 0), 8, "no")
    plan = replace(plan, encoder=replace(plan.encoder, routes=routes))
    found, expected = plan.inputs(on_cluster).table, plan.inputs(alone).table
    assert found.views == expected.views and len(found.views) > 12
    np.testing.assert_allclose(found.rows(slice(None)), expected.rows(rows), atol=2e-5)
    for step in (visit, Step("calls/b", "both")):
        np.testing.assert_allclose(on_cluster.return_chance(step), alone.return_chance(step)[rows], atol=1e-6)


@pytest.mark.parametrize("ordered", [False, True])
def test_directions_are_shuffled_edge_by_edge(read, ordered):
    nodes, edges = planted(60)
    edges = edges[edges.source < edges.target] if ordered else edges
    write(nodes, edges.drop_duplicates().assign(weight=2.0))
    on_cluster, alone, _ = executors(read(2), nodes="nodes", edges="edges")
    out, into = Step("edges", "out"), Step("edges", "in")
    assert on_cluster.follows_row_order(out) == alone.follows_row_order(out) == ordered

    def weights(aggregator, step):
        return next(aggregator.hops((), Degrees(step)))[:, 1].expm1().numpy()

    real, drawn = (
        [weights(each, way) for way in (out, into)] for each in (on_cluster, on_cluster.shuffled(out))
    )
    np.testing.assert_allclose(sum(drawn), sum(real), rtol=1e-5)
    assert drawn[0].sum() == pytest.approx(real[0].sum(), rel=1e-5) and (drawn[0] != real[0]).mean() > 0.5


def test_a_direction_can_be_read_of_edges_that_have_none(read):
    """As when a model that was fitted on directed edges meets later ones that all go both ways."""
    nodes, edges = planted(60)
    write(nodes, pd.concat([edges, edges.set_axis(["target", "source"], axis=1)]))
    on_cluster, alone, rows = executors(read(2), nodes="nodes", edges="edges")
    for step in (Step("edges", "out"), Step("edges", "in")):
        np.testing.assert_array_equal(on_cluster.edge_counts(step), alone.edge_counts(step)[rows])


@pytest.mark.parametrize(("others", "size"), [(["1", "DE"], 3), (["1", "2"], 2)])
def test_the_whole_column_says_whether_na_is_an_id(read, others, size):
    nodes, _ = planted(60)
    write(nodes, pd.DataFrame({"node": np.tile(nodes.id, 3), "country": np.repeat(["NA", *others], 60)}))
    tables = {"nodes": "node=nodes", "edges": "node:country=edges"}
    whole = read(2, **tables)
    assert whole.remote.passes.kinds["country"].size == size
    assert whole.pairs == read_tables(**tables).relations[0].num_edges == 60 * size


def test_the_labels_show_a_cluster_that_direction_helps(read, monkeypatch):
    monkeypatch.setattr("pyro_gsnn.features.path_choice.FAR_HOPS", 1)  # each hop is a round of tasks
    nodes, _ = planted(150)
    ends = np.random.default_rng(0).integers(50, size=(2, 600)) * 3 + np.arange(600) % 3
    ends[1] = (ends[1] + 1) % 150  # each class points to the next, so both others are its neighbours
    write(
        nodes[["id", "label", "split"]],
        pd.DataFrame(nodes.id.to_numpy()[ends.T], columns=["source", "target"]),
    )
    graph = read(2).gathered.graph.for_fitting()
    aggregator = Aggregator.of(InputTransform.fit(graph, merges=False)(graph), CPU)
    assert Tabulation.fit(aggregator, Folds.of(graph, 0), 8, "auto").encoder.direction_helps == ["edges"]


def test_a_fit_on_linked_tables_predicts_with_and_without_a_cluster(address, in_turn, capsys):
    users = write_linked()
    tables = "--nodes user=users --nodes shop=shops --edges user:shop=visits"
    assert main(f"fit {tables} --members ridge --epochs 3 --no-tracking --scheduler {address}".split()) == 0
    assert "90 nodes" in capsys.readouterr().out
    rows = predicted()
    assert (rows.label == users.label)[75:].mean() > 0.8
    assert main(f"predict {tables} --model out/model".split()) == 0
    np.testing.assert_allclose(pd.read_parquet("predicted/predictions.parquet").p_ash, rows.p_ash, atol=1e-3)


def test_a_link_that_a_sample_cannot_match_is_named(read):
    nodes, edges = planted()
    write(nodes.assign(boss=nodes.id[::-1].to_numpy()), edges)
    whole = read(2, edges=None, link_columns=("boss",))
    assert "--link-columns boss=node" in whole.reading.warnings[0]
    with pytest.raises(InputError, match="needs --nodes for the kind to label"):
        read(nodes=None)
