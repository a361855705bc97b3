"""Kinds of node, relations and link columns."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyro_gsnn import GSNN, InputError, as_graph, read_tables
from tests.data.tables.samples import NODES, dense, labels_by_id, relations_by_id

FILES = {
    "users": "id,age,label\n1,30,ok\n2,41,fraud\n3,25,\n4,58,ok\n",
    "devices": "serial,os\n1,ios\n2,linux\n3,ios\n",
    "logins": "device,user\n1,1\n1,2\n3,3\n",
    "payments": "user,card,amount\n2,1,5.5\n3,1,2\n",
}
TABLES = "--nodes user=users.csv --nodes device=devices.csv"
FLAGS = f"{TABLES} --edges user:device=logins.csv --edges user:card=payments.csv"
RELATIONS = {"logins": {("1", "1"), ("2", "1"), ("3", "3")}, "payments": {("2", "1"), ("3", "1")}}
TYPED = "source,target,type\na,b,likes\nb,a,likes\nb,c,blocks\nc,d,\n"
FILMS = (
    "id,director,actor_1,actor_2,actor_1_likes,label\n"
    "f1,Ann,Bo,Cy,10,good\nf2,Ann,Cy|Di,unknown,25,bad\nf3,Bo,,Bo,7,\nf4,,unknown,,1,good\n"
)


def test_kinds_keep_their_own_ids_and_columns(command):
    loaded = command(FLAGS, **FILES)
    graph = loaded.graph
    assert [(kind.name, kind.size) for kind in graph.kinds] == [("user", 4), ("device", 3), ("card", 1)]
    assert relations_by_id(graph) == RELATIONS and graph.num_edges == 0
    assert [[block.names for block in kind.blocks] for kind in graph.kinds] == [
        [("age",)],
        [("ios", "linux")],
        [],
    ]
    assert labels_by_id(graph) == {"1": "ok", "2": "fraud", "4": "ok"}
    assert "4 of the kind user (1 without an edge)" in dict(loaded.reading.facts)["Nodes"]


def test_frames_in_dicts_give_the_same_graph(command):
    frames = {name: pd.read_csv(io.StringIO(text)) for name, text in FILES.items()}
    nodes = {"device": frames["devices"], "user": frames["users"]}
    edges = {("user", "logins", "device"): frames["logins"], "user:payments:card": frames["payments"]}
    options = {"label_kind": "user", "weight_column": "none"}
    expected = command(FLAGS, **FILES).graph.fingerprint()
    assert read_tables(edges, nodes, **options).fingerprint() == expected
    assert as_graph(nodes | edges, **options).fingerprint() == expected
    assert as_graph({"nodes": nodes, "edges": edges}, **options).fingerprint() == expected


def test_flags_reach_the_table_that_has_their_column_or_name(command):
    files = FILES | {"devices": "made in\n" + FILES["devices"].replace(",", ";")}
    flags = "--weight-column amount --ignore-columns device:os --skip-rows device=1 --id-column device=serial"
    loaded = command(f"{FLAGS} {flags}", **files)
    assert [each.edges.sum() for each in loaded.graph.relations] == [3, 7.5]
    assert loaded.graph.other_kinds[0].features is None and not loaded.reading.warnings


def test_every_edge_file_is_a_relation_with_its_direction(command):
    flags = "--nodes nodes.csv --edges calls.csv --edges a=b.csv"
    graph = command(flags, nodes=NODES, calls="from,to\nb,a\n", **{"a=b": "from,to\nc,d\n"}).graph
    assert relations_by_id(graph) == {"calls": {("b", "a")}, "a=b": {("c", "d")}}
    assert graph.num_edges == 2


def test_without_a_node_table_all_edge_files_name_nodes(command):
    files = {"one": "from,to\na,b\n", "two": "from,to\nb,c\nd,e\n", "labels": "id,label\na,p\ne,q\n"}
    loaded = command("--edges one.csv --edges two.csv --labels labels.csv", **files)
    assert loaded.graph.ids.tolist() == list("abcde") and not loaded.reading.warnings


def test_later_edges_have_the_fits_types_in_the_fits_order(load):
    graph = load(edges=TYPED, edge_type_column="type").graph
    expected = {"(no type)": {("c", "d")}, "blocks": {("b", "c")}, "likes": {("a", "b"), ("b", "a")}}
    assert relations_by_id(graph) == expected
    later = load(graph.encoding, edges="source,target,type\na,c,likes\na,d,follows\n")
    assert list(relations_by_id(later.graph).items()) == [
        ("(no type)", set()),
        ("blocks", set()),
        ("likes", {("a", "c")}),
    ]
    assert "no relation 'follows', so 1 edge(s)" in later.reading.warnings[0]
    with pytest.raises(InputError, match="lacks the column 'type'"):
        load(graph.encoding)


def test_later_linked_tables_may_be_renamed_reordered_or_absent(command):
    graph = command(FLAGS, **FILES).graph
    flags = "--edges user:card=payments.csv --nodes device=devices.csv --nodes users.csv"
    flags += " --edges user:device=may.csv"
    assert command(flags, graph.encoding, may=FILES["logins"]).graph.fingerprint() == graph.fingerprint()
    later = command("--nodes users.csv --edges user:card=payments.csv", graph.encoding)
    assert relations_by_id(later.graph) == RELATIONS | {"logins": set()}
    assert [(kind.name, kind.blocks) for kind in later.graph.kinds] == [
        (k.name, k.blocks) for k in graph.kinds
    ]
    assert any("edges of 'logins'" in text for text in later.reading.warnings)
    for flags, message in (
        ("--nodes users.csv --edges user:device=logins.csv", "Give --nodes device=FILE"),
        (f"{TABLES} --edges device:user=logins.csv", "fitted on --edges user:logins:device=FILE"),
        (f"{TABLES} --edges user:shop=logins.csv", "no kind 'shop'"),
    ):
        with pytest.raises(InputError, match=message):
            command(flags, graph.encoding)


def test_a_kind_without_a_table_may_be_absent_later_with_the_edges_within_it(command):
    flags = "--nodes user=users.csv --edges user:device=logins.csv"
    fitted = f"{flags} --edges user:card=payments.csv --edges card:card=renewals.csv"
    graph = command(fitted, **FILES, renewals="from,to\n1,2\n").graph
    later = command(flags, graph.encoding).graph
    assert [relation.edges.shape for relation in later.relations] == [(4, 2), (4, 0), (0, 0)]
    model = GSNN(epochs=1, samples=2).fit(graph)
    assert np.isfinite(model.predict_proba(later)).all()


def test_later_files_between_the_same_kinds_go_by_name_then_order(command):
    files = {"nodes": NODES, "calls": "from,to\nb,a\n", "mails": "from,to\nc,d\n", "new": "from,to\na,d\n"}
    encoding = command("--nodes nodes.csv --edges calls.csv --edges mails.csv", **files).graph.encoding
    later = command("--nodes nodes.csv --edges new.csv --edges calls.csv", encoding).graph
    assert list(relations_by_id(later).items()) == [("calls", {("b", "a")}), ("mails", {("a", "d")})]
    with pytest.raises(InputError, match="isn't clear which of the model's relations"):
        command("--nodes nodes.csv --edges new.csv", encoding)
    sole = command("--nodes nodes.csv --edges calls.csv").graph.encoding
    later = command("--nodes nodes.csv --edges calls.csv --edges new.csv", sole).graph
    assert relations_by_id(later) == {"edges": {("b", "a"), ("a", "d")}}


def test_link_columns_link_through_a_node_for_each_value(command):
    graph = command("--nodes films.csv --link-columns director 'actor_*'", films=FILMS).graph
    assert relations_by_id(graph) == {
        "director": {("f1", "Ann"), ("f2", "Ann"), ("f3", "Bo")},
        "actor": {("f1", "Bo"), ("f1", "Cy"), ("f2", "Cy"), ("f2", "Di"), ("f3", "Bo")},
    }
    assert [block.names for block in graph.blocks] == [("actor_1_likes",)]
    assert command("--nodes films.csv", graph.encoding).graph.fingerprint() == graph.fingerprint()


def test_a_link_column_may_name_the_rows_of_another_kind(command):
    flags = "--nodes film=films.csv --nodes director=people.csv --link-columns director"
    graph = command(flags, films=FILMS, people="name,born\nEd,1950\nBo,1961\nAnn,1972\n").graph
    assert graph.other_kinds[0].ids.tolist() == ["Ed", "Bo", "Ann"]
    assert relations_by_id(graph) == {"director": {("f1", "Ann"), ("f2", "Ann"), ("f3", "Bo")}}


def test_a_value_that_all_rows_share_costs_an_edge_a_row():
    nodes = pd.DataFrame({"id": range(50_000), "town": "Oslo", "label": ["p", "q"] * 25_000})
    assert [each.edges.nnz for each in read_tables(nodes=nodes, link_columns="town").relations] == [50_000]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--nodes users=users.csv --edges user:device=logins.csv", "No edges name the kind 'users'"),
        ("--nodes users.csv --edges user:device=logins.csv", "--nodes user=FILE"),
        ("--nodes users.csv --nodes devices.csv --edges logins.csv", "two tables for the kind"),
        (f"{FLAGS} --label-kind shop", "the kinds are 'user', 'device', 'card'"),
        (
            "--nodes device=devices.csv --nodes user=users.csv --edges user:device=logins.csv",
            "--label-kind user",
        ),
        (f"{FLAGS} --edge-type-column sort", "--edge-type-column is 'sort'"),
        ("--nodes users.csv --link-columns label --label-column label", "both a link and the label"),
        ("--nodes users.csv", "--link-columns"),
    ],
)
def test_refusals(command, flags, message):
    with pytest.raises(InputError, match=message):
        command(flags, **FILES)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.sampled_from("xyz")), min_size=1))
def test_no_edge_between_kinds_is_lost_or_moved(rows):
    edges = pd.DataFrame(rows, columns=["a", "b", "type"])
    nodes = pd.DataFrame({"id": [3, 1, 4, 0, 2], "label": list("pqpqp")})
    graph = read_tables({("a", "b"): edges}, {"a": nodes}, edge_type_column="type")
    assert relations_by_id(graph) == {t: {(str(a), str(b)) for a, b, u in rows if u == t} for *_, t in rows}


def test_blocks_name_every_feature_in_the_users_words():
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": range(6), "age": [30, None, 41, 52, 19, 33], "label": list("pqpqpq")})
    nodes = nodes.assign(bio=["red fox", "red hen", "a fox"] * 2, city=["Oslo", "Rome"] * 3)
    nodes = nodes.assign(**{f"e{at}": rng.normal(size=6) for at in range(16)})
    graph = read_tables(pd.DataFrame({"source": [0], "target": [1]}), nodes, column_types={"bio": "text"})
    assert [(block.name, block.kind) for block in graph.blocks] == [
        ("age", "numbers"),
        ("e0 ... e15", "numbers"),
        ("bio", "text"),
        ("city", "categories"),
    ]
    columns = dict(zip((name for block in graph.blocks for name in block.names), dense(graph).T, strict=True))
    marked = {name: np.flatnonzero(columns[name]).tolist() for name in ("age is missing", "hen", "rome")}
    assert marked == {"age is missing": [1], "hen": [1, 4], "rome": [1, 3, 5]}


def test_published_linked_tables_load_with_their_split(data_dir):
    if not (home := data_dir / "wild" / "dblp").is_dir():
        pytest.skip(f"needs {home}")
    edges = {("paper", kind): home / f"paper_{kind}.csv" for kind in ("author", "term", "venue")}
    graph = read_tables(edges, {"author": home / "authors.csv"})
    assert [kind.size for kind in graph.kinds] == [4057, 14328, 7723, 20]
    assert [each.edges.nnz for each in graph.relations] == [19645, 85810, 14328] and len(
        graph.split.train
    ) == 80


def test_types_and_values_typed_in_two_ways_are_warned_of(command, load):
    types = load(edges=TYPED.replace("b,a,likes", "b,a,Likes."), edge_type_column="type").reading.warnings
    assert "'likes', 'Likes.' differ only" in types[0]
    films = FILMS.replace("actor_", "Actor ").replace("Cy|", "CY|")
    loaded = command("--nodes films.csv --link-columns 'actor_*'", films=films)
    assert loaded.graph.relations[0].edges.nnz == 5 and "'CY'" in loaded.reading.warnings[0]
