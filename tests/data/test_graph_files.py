"""A graph gives the same result in every format, or a refusal that names the cause."""

import gzip
import io
import json
import re
import shlex

import networkx as nx
import numpy as np
import psutil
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


def gexf(edges, attributes="", values="", graph="", namespace="http://gexf.net/1.3"):
    nodes = "".join(
        f'<node id="{at}" label="p{at}"><attvalues>{values.format(at=at)}</attvalues></node>'
        for at in (1, 2, 3)
    )
    return (
        f'<gexf xmlns="{namespace}"><graph defaultedgetype="directed" {graph}>{attributes}'
        f"<nodes>{nodes}</nodes><edges>{edges}</edges></graph></gexf>"
    )


CHAIN = '<edge id="0" source="1" target="2"/><edge id="1" source="2" target="3"/>'


@pytest.mark.parametrize("namespace", ["http://www.gexf.net/1.3", "https://gexf.net/1.2", ""])
def test_gexf_under_any_spelling_of_its_namespace(save, namespace):
    assert arcs(read_graph(save(gexf(CHAIN, namespace=namespace)))) == {("1", "2"): 1, ("2", "3"): 1}


@pytest.mark.parametrize(
    "content",
    [
        gexf(CHAIN.replace('id="1"', 'id="1" type="undirected"')),
        gexf(CHAIN.replace('id="1"', 'id="1" type="mutual"')),
        '<graphml><graph edgedefault="undirected"><node id="1"/><node id="2"/><node id="3"/>'
        + CHAIN.replace('id="0"', 'id="0" directed="true"')
        + "</graph></graphml>",
    ],
    ids=["gexf", "mutual", "graphml"],
)
def test_an_undirected_edge_among_directed_ones_goes_both_ways(save, content):
    assert arcs(read_graph(save(content))) == {("1", "2"): 1, ("2", "3"): 1, ("3", "2"): 1}


def test_gexf_lists_times_and_kinds(save):
    attributes = '<attributes class="node"><attribute id="v" title="v" type="listfloat"/></attributes>'
    edges = CHAIN.replace('id="0"', 'kind="calls" start="2020-01-06T00:00:00Z"').replace(
        'id="1"', 'kind="mails"'
    )
    path = save(
        gexf(edges, attributes, '<attvalue for="v" value="[0.{at}, -{at}.5]"/>', 'timeformat="datetime"')
    )
    loaded = load_graph_file(path, need_labels=False)
    assert np.sign(dense(loaded.graph)).tolist() == [[-1, 1], [0, 0], [1, -1]]
    assert any("not used: 'kind', 'start'" in note for note in loaded.reading.notes)
    typed = read_graph(path, edge_type_column="kind")
    assert {each.name: each.edges.nnz for each in typed.relations} == {"calls": 1, "mails": 1}


def test_gexf_values_that_change_over_time_are_left_out_by_name(save):
    attributes = (
        '<attributes class="node" mode="dynamic"><attribute id="v" title="v" type="float"/></attributes>'
    )
    loaded = load_graph_file(
        save(gexf(CHAIN, attributes, '<attvalue for="v" value="{at}" start="1"/>')), need_labels=False
    )
    assert loaded.graph.features is None and "Left out what changes over time: 'v'." in loaded.reading.notes


def test_labels_by_the_shown_names_get_the_flag_that_works(save):
    path, labels = save(gexf(CHAIN)), save("id,label\np1,red\np3,blue\n", "labels.csv")
    with pytest.raises(InputError, match="give --id-column label") as refusal:
        read_graph(path, labels=labels)
    assert "networkx" not in str(refusal.value)
    assert labels_by_id(read_graph(path, labels=labels, id_column="label")) == {"p1": "red", "p3": "blue"}
    by_id = read_graph(path, labels=save("id,label\n1,red\n3,blue\n", "labels.csv"))
    assert labels_by_id(by_id) == {"1": "red", "3": "blue"} and by_id.features is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("key", ["", '<key id="labels" for="node" attr.name="labels"/>'])
def test_neo4j_keys_need_no_type_or_declaration(save, key):
    people = "".join(
        f'<node id="n{at}"><data key="labels">:Person</data><data key="team">{team}</data>'
        f'<data key="v">[0.5,{at}]</data></node>'
        for at, team in enumerate("pq")
    )
    content = (
        f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{key}'
        '<key id="team" for="node" attr.name="team"/>'
        '<key id="v" for="node" attr.name="v" attr.type="double" attr.list="double"/>'
        f'<graph edgedefault="directed">{people}<node id="n2"><data key="labels">:City</data></node>'
        '<edge source="n0" target="n2"/></graph></graphml>'
    )
    loaded = load_graph_file(save(content), label_column="team")
    assert (labels_by_id(loaded.graph), arcs(loaded.graph)) == ({"n0": "p", "n1": "q"}, {("n0", "n2"): 1})
    assert any("kinds of node (':City', ':Person')" in note for note in loaded.reading.notes)


def test_a_whole_file_is_not_called_damaged(save):
    with pytest.raises(InputError, match=r"hyperedges.*is whole"):
        read_graph(save("<graphml><graph><hyperedge/></graph></graphml>"))


def test_a_two_mode_pajek_matrix_links_one_mode_to_the_other(save):
    pairs = {("1", "4"): 1, ("1", "5"): 2, ("3", "4"): 1}
    graph = read_graph(save("*Vertices 5 3\n*Matrix\n1 2\n0 0\n1 0\n"))
    assert arcs(graph) == pairs | {ends[::-1]: weight for ends, weight in pairs.items()}
    with pytest.raises(InputError, match=r"Line 3.*has 5 cells"):
        read_graph(save("*Vertices 5\n*Matrix\n1 2\n0 0\n1 0\n"))


@pytest.mark.parametrize(
    "content", [MARKET + "50000000 50000000 1\n1 2\n", "*Vertices 2000000\n*Edges\n1 2\n"]
)
def test_a_tiny_file_cannot_state_a_huge_size(save, capsys, content):
    assert main(["fit", "--graph", str(save(content)), "--dry-run"]) == 2
    assert re.search(r"states [\d,]+ nodes in \d+ bytes.*memory", capsys.readouterr().err)


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="psutil reads no memory cap here")
def test_a_memory_cap_counts(save, monkeypatch):
    cap = psutil.Process().memory_info().vms + 10**7
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (cap, cap))
    with pytest.raises(InputError, match=r"100,000 nodes would take .* of memory"):
        read_graph(save("*Vertices 100000\n"))


def test_running_out_of_memory_is_status_2(save, capsys, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(scipy.io, "mmread", exhausted)
    assert main(["fit", "--graph", str(save(MARKET + "2 2 1\n1 2\n")), "--dry-run"]) == 2
    assert "Out of memory" in capsys.readouterr().err
