"""Tables go to partitions, and some of their nodes come to the client."""

import numpy as np
import pytest

from pyro_gsnn import InputError, read_tables
from pyro_gsnn.cluster import inputs
from tests.cluster.tables import planted, write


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
    assert read().pairs == read_tables("edges", "nodes").num_edges > 50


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
