"""Small tables, and ways to compare what is read from them."""

import numpy as np
import scipy.sparse as sp

EDGES = "source,target,weight\na,b,1.5\nb,c,2\nc,d,1250.25\nd,é,0.5\n"
NODES = (
    "id,income,city,label\n"
    "a,1234.5,Zürich,good\n"
    "b,52000.25,Paris,bad\n"
    "c,,Paris,\n"
    "d,-45.5,Zürich,good\n"
    "é,980.75,Oslo,bad\n"
)


def with_column(cells, separator="\t", name="x"):
    """A node table for EDGES with one feature column; rows past the fifth are nodes without edges."""
    ids = [*"abcdé", *(f"n{at}" for at in range(len(cells) - 5))]
    rows = [(node, str(cell), "pq"[at % 2]) for at, (node, cell) in enumerate(zip(ids, cells, strict=True))]
    return "".join(separator.join(row) + "\n" for row in [("id", name, "label"), *rows])


def dense(graph):
    return graph.features.toarray() if sp.issparse(graph.features) else np.asarray(graph.features)


def labels_by_id(graph):
    return {
        node: graph.classes[label] for node, label in zip(graph.ids, graph.labels, strict=True) if label >= 0
    }


def edges_by_id(graph):
    upper = sp.triu(graph.adjacency).tocoo()
    ends = (tuple(sorted(graph.ids[[row, col]])) for row, col in zip(upper.row, upper.col, strict=True))
    return dict(zip(ends, upper.data.tolist(), strict=True))


def assert_same(graph, expected):
    assert graph.ids.tolist() == expected.ids.tolist()
    assert labels_by_id(graph) == labels_by_id(expected)
    assert edges_by_id(graph) == edges_by_id(expected)
    np.testing.assert_allclose(dense(graph), dense(expected), atol=1e-6)


def relations_by_id(graph):
    """Each relation's edges as they were given, as (source id, target id)."""
    ids = {kind.name: kind.ids for kind in graph.kinds}
    return {
        each.name: {
            (ids[each.source][row], ids[each.target][col])
            for row, col in zip(*each.edges.nonzero(), strict=True)
        }
        for each in graph.relations
    }


def sets_by_id(graph):
    return {
        node: {graph.classes[at] for at in np.flatnonzero(row)}
        for node, row in zip(graph.ids[graph.known], graph.labels[graph.known], strict=True)
    }
