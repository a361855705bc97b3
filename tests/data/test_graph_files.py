"""A graph gives the same result in every format, or a refusal that names the cause."""

import gzip
import io
import json
import re
import shlex

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from pyro_gsnn import InputError, read_graph, read_tables, write_npz
from pyro_gsnn.__main__ import main
from pyro_gsnn.data.graph_files import load_graph_file
from tests.data.tables.samples import dense, labels_by_id

ARCS = {("ann", "bob"): 1.5, ("bob", "Zoë Li"): 2, ("Zoë Li", "007"): 0.25}
TEAMS = {"ann": "red", "Zoë Li": "blue", "007": "red"}
MATRIX = np.array([[0, 1.5, 0, 0], [0, 0, 2, 0], [0, 0, 0, 0.25], [0, 0, 0, 0]])


def network(kind=nx.DiGraph):
    made = kind()
    made.add_weighted_edges_from((*ends, weight) for ends, weight in ARCS.items())
    made.add_node("alone")
    nx.set_node_attributes(made, TEAMS, "team")
    nx.set_node_attributes(made, {node: str(at * 1.5) for at, node in enumerate(made)}, "age")
    return made


def written(write, content):
    stream = io.BytesIO()
    write(*((content, stream) if isinstance(content, nx.Graph) else (stream, content)))
    return stream.getvalue()


WRITERS = {
    "graphml": lambda made: written(nx.write_graphml, made),
    "gexf": lambda made: written(nx.write_gexf, made),
    "gexf 1.3": lambda made: "\n".join(nx.generate_gexf(made, version="1.3")),
    "gml": lambda made: written(nx.write_gml, made),
    "pajek": lambda made: written(nx.write_pajek, made),
    "json": lambda made: json.dumps(nx.node_link_data(made, edges="edges")).encode(),
    "json with links, in utf-16": lambda made: json.dumps(nx.node_link_data(made, edges="links")).encode(
        "utf-16"
    ),
    "gzip": lambda made: gzip.compress(written(nx.write_graphml, made)),
}


@pytest.fixture
def save(tmp_path):
    def write(content, name="my graph.dat"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def arcs(graph, relation=0):
    edges = graph.relations[relation].edges.tocoo()
    return {
        tuple(graph.ids[[*ends]]): weight for *ends, weight in zip(*edges.coords, edges.data, strict=True)
    }


@pytest.mark.parametrize("kind", [nx.DiGraph, nx.Graph])
@pytest.mark.parametrize("form", WRITERS)
def test_attributes_weights_and_direction_come_through(save, form, kind):
    path = save(WRITERS[form](network(kind)))
    graph = read_graph(path, label_column="team")
    assert graph.ids.tolist() == list(network())
    assert labels_by_id(graph) == TEAMS
    assert arcs(graph) == (ARCS if kind is nx.DiGraph else ARCS | {ends[::-1]: w for ends, w in ARCS.items()})
    assert graph.num_features == 1 and (np.diff(dense(graph)[:, 0]) > 0).all()
    assert read_graph(path, encoding=graph.encoding).fingerprint(True) == graph.fingerprint(True)


def test_labels_and_more_features_may_come_from_tables(save):
    labels = save("id,label\nann,p\nbob,q\n", "labels.csv")
    sizes = save("id,size\nalone,3\nann,9.5\nbob,1\nZoë Li,4\n007,2\n", "sizes.csv")
    graph = read_graph(
        save(WRITERS["gml"](network())), labels=str(labels), features=sizes, ignore_columns="team"
    )
    assert (labels_by_id(graph), graph.num_features) == ({"ann": "p", "bob": "q"}, 2)


def test_names_and_colours_from_gephi_are_neither_labels_nor_features(save):
    made = network()
    for at, node in enumerate(made):
        made.nodes[node].update(label=f"Name {at}", r=at % 2, g=0, b=at, x=at / 3, y=at / 7, size=10.0)
    path = save(WRITERS["graphml"](made))
    loaded = load_graph_file(path, label_column="team", keep_columns="label")
    assert loaded.graph.num_features == 1 and loaded.kept["label"][1] == "Name 1"
    assert labels_by_id(read_graph(path, label_column="team", id_column="label"))["Name 0"] == "red"
    with pytest.raises(InputError, match="not every node has a value of its own"):
        read_graph(path, id_column="r")


def test_gml_with_classes_as_labels_values_as_weights_and_a_repeated_edge(save):
    nodes = "".join(f'node [ id {at} label "{"pq"[at % 2]}" ]\n' for at in range(4))
    edges = "edge [ source 0 target 1 value 2 ]\n" * 2
    graph = read_graph(save(f'Creator "a script"\ngraph\n[\ndirected 1\n{nodes}{edges}]'))
    assert (labels_by_id(graph), arcs(graph)) == (dict(zip("0123", "pqpq", strict=True)), {("0", "1"): 4})


def test_graphml_defaults_hold_and_the_ids_of_edges_are_not_relations(save):
    made = nx.MultiDiGraph([("a", "b", "e0"), ("a", "b", "e1"), ("b", "c", "e2")], node_default={"team": "p"})
    made.nodes["c"]["team"] = "q"
    graph = read_graph(save(WRITERS["graphml"](made)), label_column="team")
    assert labels_by_id(graph) == {"a": "p", "b": "p", "c": "q"} and not graph.is_linked


def test_pajek_sections_keep_their_own_direction(save):
    text = '% note\n*Vertices 5\n1 "Ann"\n2 "Ann" 0.1 0.2\n*Arcs\n*Edges\n1 2 3\n*Arcslist\n3 4 1\n'
    assert arcs(read_graph(save(text))) == {("1", "2"): 3, ("2", "1"): 3, ("3", "4"): 1, ("3", "1"): 1}
    typed = read_graph(save('*Vertices 3\n*Arcs :1 "likes"\n1 2\n*Arcs :2 "pays"\n2 3\n'))
    assert [relation.name for relation in typed.relations] == ["likes", "pays"]


def test_an_adjacency_list(save):
    graph = read_graph(save("# by a script\na b c d\n\nb c\ne\n", "friends.adjlist"))
    assert (graph.num_nodes, graph.num_edges) == (5, 4)


@pytest.mark.parametrize(
    "labels", [np.eye(2)[[0, 0, 1, 1]], sp.csc_array(np.eye(2)[[0, 0, 1, 1]]), [0, 0, 1, 1]]
)
def test_matlab_variables(save, labels):
    features = np.eye(4)[::-1]
    variables = {"network": sp.csc_array(MATRIX), "group": labels, "Attributes": features, "note": "hello"}
    graph = read_graph(save(written(scipy.io.savemat, variables)))
    assert (graph.relations[0].edges.toarray() == MATRIX).all() and (dense(graph) == features).all()
    assert labels_by_id(graph) == dict(zip("0123", "0011", strict=True))


def test_matlab_with_several_matrices_and_several_labels(save):
    path = save(written(scipy.io.savemat, {"pays": MATRIX, "knows": MATRIX.T, "label": np.tri(4, 2)}))
    graph = read_graph(path, task="multi-label")
    assert {each.name for each in graph.relations} == {"pays", "knows"}
    assert (graph.labels == np.tri(4, 2)).all()
    with pytest.raises(InputError, match="--task multi-label"):
        read_graph(path)


@pytest.mark.parametrize("matrix", [sp.coo_array(MATRIX), sp.coo_array(MATRIX + MATRIX.T), MATRIX])
def test_matrix_market_rows_are_numbered_as_asked_or_with_a_warning(save, matrix):
    path, labels = save(written(scipy.io.mmwrite, matrix)), save("id,label\n1,p\n3,q\n", "labels.csv")
    graph = read_graph(path, labels=labels, first_id=1)
    assert (graph.relations[0].edges != sp.csr_array(matrix)).nnz == 0
    assert graph.labels.tolist() == [0, -1, 1, -1]
    assert read_graph(path, encoding=graph.encoding).ids.tolist() == list("1234")
    with pytest.warns(UserWarning, match="--first-id 1"):
        assert read_graph(path, labels=labels).labels.tolist() == [-1, 0, -1, 1]


def test_an_npz_file_under_any_name(graph, tmp_path):
    write_npz(graph, tmp_path / "graph.dat")
    assert read_graph(tmp_path / "graph.dat").fingerprint() == graph.fingerprint()
    with pytest.raises(InputError, match="--label-column doesn't apply"):
        read_graph(tmp_path / "graph.dat", label_column="team")


MARKET = "%%MatrixMarket matrix coordinate pattern general\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<!DOCTYPE graphml [<!ENTITY who "ann">]><graphml><graph/></graphml>', "XML entity 'who'"),
        ('<!DOCTYPE gexf [<!ENTITY who "ann">]><gexf><graph/></gexf>'.encode("utf-16"), "XML entity 'who'"),
        ("<graphml><graph/><graph/></graphml>", "several graphs"),
        (WRITERS["gexf"](network())[:-40], "cannot be read as GEXF.*line.*truncated"),
        (WRITERS["gml"](network())[:-10], "cannot be read as GML.*truncated"),
        ('{"nodes": [{"id": "a"}, {"id": "b"}], "links": [{"source": 0, "target": 1}]}', "lists 2 nodes"),
        ('{"a": 1}', "needs nodes"),
        ("*Vertices 1000000000000\n", "nodes; the limit"),
        ("*Vertices 2\n*Arcs\n1 3\n", "Line 3.*vertices are 1 to 2"),
        (MARKET + "1000000000000 1000000000000 1\n1 2\n", "nodes; the limit"),
        (MARKET + "3 3 1000000000000\n1 2\n", "edges; the limit"),
        (MARKET + "3 3 1000000000\n1 2\n", "claims 1,000,000,000 entries"),
        (MARKET + "3 4 1\n1 2\n", "3 by 4"),
        (b"MATLAB 7.3 MAT-file", "-v7"),
        (written(scipy.io.savemat, {"a": np.eye(2), "b": np.eye(3)}), "isn't clear which is the adjacency"),
        ("source,target\na,b\n", "--edges FILE"),
    ],
    ids=range(16),
)
def test_faulty_files_are_refused_with_their_name_and_the_cause(save, content, cause):
    with pytest.raises(InputError, match=f"my graph.dat.*{cause}"):
        read_graph(save(content))


SAMPLES = [WRITERS[form](network()) for form in ("graphml", "gexf", "gml", "pajek", "json")]


@settings(max_examples=60)
@given(st.sampled_from(SAMPLES), st.floats(0, 1), st.integers(0, 20), st.text('a1 "\n[]<>/', max_size=3))
def test_damage_gives_a_graph_or_a_refusal_but_no_crash(tmp_path_factory, content, place, length, insert):
    path, at = tmp_path_factory.getbasetemp() / "damaged.dat", int(place * len(content))
    path.write_bytes(content[:at] + insert.encode() + content[at + length :])
    try:
        assert load_graph_file(path, label_column="team").graph.num_nodes
    except InputError as refusal:
        assert "damaged.dat" in str(refusal)


@pytest.mark.parametrize("form", ["gml", "json", "gzip"])
def test_a_graph_given_as_edges_gets_advice_that_works_when_pasted(save, capsys, form):
    with pytest.raises(InputError) as refusal:
        read_tables(save(WRITERS[form](network()), "Ann's \\ graph"))
    advice = re.search(r"--graph .*(?=, or to read_graph)", str(refusal.value))[0]
    assert main(["fit", *shlex.split(advice), "--label-column", "team", "--dry-run"]) == 0
    assert "5 (1 without an edge)" in capsys.readouterr().out


def test_an_undirected_graph_takes_link_columns(tmp_path):
    made = network(nx.Graph)
    nx.set_node_attributes(made, {"ann": "Oslo", "bob": "Oslo", "007": "Rome"}, "city")
    nx.write_graphml(made, path := tmp_path / "people.graphml")
    graph = read_graph(path, label_column="team", link_columns=["city"])
    assert {each.name: each.edges.nnz for each in graph.relations} == {"edges": 6, "city": 3}
