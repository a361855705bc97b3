"""The passes by partition, against the same sums on the graph that one process reads."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import InputError, read_tables
from pyro_gsnn.cluster import inputs
from pyro_gsnn.cluster.connection import connect
from pyro_gsnn.cluster.graph import PartitionedGraph
from pyro_gsnn.cluster.hops import FOLDS, HOPS, Hops, Voters
from pyro_gsnn.cluster.inputs import Inputs
from pyro_gsnn.cluster.model import Surroundings
from pyro_gsnn.cluster.partitions import folds_of, keys_of
from pyro_gsnn.cluster.views import arrived_at
from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.tables.cells import texts
from pyro_gsnn.graph.normalise import unit_sum_rows
from pyro_gsnn.job.on_cluster import open_workers
from tests.cluster.tables import planted, write


@pytest.fixture
def read(address, monkeypatch):
    monkeypatch.setattr(inputs, "_BYTES_A_BATCH", 10_000)
    quiet = lambda *_: nullcontext(lambda *_: None)  # noqa: E731
    with connect(address) as client, open_workers(client, "out", quiet) as workers:

        def read(count=3, **options):
            tables = Inputs.open(TableOptions(nodes="nodes", edges="edges", **options))
            return PartitionedGraph.read(tables, workers, count)

        yield read


@pytest.mark.filterwarnings("ignore::pyro_gsnn.ReadingWarning")
@pytest.mark.parametrize(("size", "count", "weighted"), [(150, 3, True), (6, 7, False)])
def test_every_hop_is_that_of_one_process(read, size, count, weighted):
    nodes, edges = planted(size)
    edges = edges[(edges.source != "0004") & (edges.target != "0004")]
    turned = edges[:20].rename(columns={"source": "target", "target": "source"})
    odd = pd.DataFrame({"source": ["0001", "0002", "gone"], "target": ["0001", "2", "0003"]})
    edges = pd.concat([edges, edges[:30], turned, odd])
    weights = {"weight": np.arange(len(edges), 0, -1) % 4} if weighted else {}
    write(nodes, edges.assign(**weights))
    whole = read(count)
    fitted, hops = Surroundings.fit(whole, whole.gathered.graph, 128, 0, None)
    graph = read_tables(
        "edges", "nodes", encoding=whole.gathered.graph.encoding | {"relations": [["edges", "node", "node"]]}
    )
    assert whole.edges.pairs == graph.num_edges
    assert whole.edges.isolated == (np.diff(graph.adjacency.indptr) == 0).sum() > 0
    assert f"2 of {len(edges)} edges in edges name a node that nodes lacks" in whole.edges.reading.warnings[0]

    keys, train = keys_of(texts(graph.ids)), graph.split.train
    votes = np.zeros((size, FOLDS, 4), np.float32)
    targets = np.eye(3)[graph.labels[train]]
    votes[train, folds_of(keys[train], FOLDS)] = np.c_[targets - targets.mean(axis=0), np.ones(len(train))]
    degrees = np.log1p(np.c_[np.diff(graph.adjacency.indptr), graph.adjacency.sum(axis=1)])
    expected = np.c_[fitted.columns.embed(graph.features).numpy(), degrees, votes.reshape(size, -1)]
    arrived = arrived_at(hops, keys, whole.workers)
    for hop in range(HOPS + 1):
        found = np.c_[arrived.components[hop], arrived.log_degrees[hop], arrived.votes[hop].reshape(size, -1)]
        np.testing.assert_allclose(found, expected, atol=1e-5)
        expected = unit_sum_rows(graph.adjacency) @ expected


def test_no_view_holds_a_nodes_own_label(read):
    write(*planted(150))
    whole = read()
    fitted, hops = Surroundings.fit(whole, whole.gathered.graph, 128, 0, None)
    keys, sends = hops.voters
    before = fitted.views.gathered(hops, keys, whole.workers)["labels nearby"]
    changed = Hops(hops.nodes, hops.blocks, hops.columns, Voters(keys, np.r_[-5 * sends[:1], sends[1:]]))
    changed.walk(whole.workers)
    after = fitted.views.gathered(changed, keys, whole.workers)["labels nearby"]
    assert (before[0] == after[0]).all()
    assert (before != after).any(axis=1).mean() > 0.5


def test_the_client_gets_every_given_label_and_a_sample(read):
    nodes, edges = planted()
    write(nodes[::-1], edges)
    graph = read().gathered.graph
    assert {*graph.ids[graph.split.train]} == {*nodes.id[:120]}
    assert 40 < len(graph.split.test) < 80 and graph.num_edges == 0
    assert list(read(5).gathered.graph.ids) == list(graph.ids)


def test_a_split_is_found_though_the_first_rows_hold_no_training_node(read, monkeypatch):
    monkeypatch.setattr(inputs, "_ROWS_SEEN", 3)
    nodes, edges = planted()
    write(nodes.assign(set=np.where(nodes.index % 50 >= 45, "train", "test")).drop(columns="split"), edges)
    assert len(read().gathered.graph.split.train) == 45


def test_labels_beyond_the_limit_are_sampled_with_a_warning(read):
    nodes, edges = planted()
    write(nodes.drop(columns="split"), edges)
    whole = read()
    assert 160 < whole.gathered.graph.known.sum() < 240
    assert "Of 450 given labels, a random 44.4%" in whole.described(whole.gathered).reading.warnings[-1]


def test_numbers_as_ids_match_their_text(read):
    nodes, edges = planted(30)
    write(nodes.assign(id=nodes.id.astype(int)), edges.astype(int).astype(str))
    assert read().edges.pairs == read_tables("edges", "nodes").num_edges > 50


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda n, e: (n.replace({"id": {"0449": "0007"}}), e),
            r"row 149 .* part-2.parquet.*'0007' is a duplicate id: it is also on row 7 .* part-0.parquet",
        ),
        (lambda n, e: (n, e.astype(int)), " of 2,250 edges .* compared as text.* --unknown-nodes drop"),
        (lambda n, e: (n, e.assign(weight=2249 - e.index - 1)), "row 749 .* part-2.parquet.* negative"),
        (lambda n, e: (n, e.assign(target=e.target.where(e.index != 800))), "row 50 .* part-1.* is blank"),
        (lambda n, e: (n.drop(columns="id"), e), "has no column of ids"),
        (lambda n, e: (n, e[:0]), "has no edges"),
    ],
)
def test_bad_tables_are_refused_with_the_place(read, spoil, message):
    write(*spoil(*planted()))
    with pytest.raises(InputError, match=message):
        read()
