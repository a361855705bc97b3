"""Advice is pasted into a shell and run; notes on columns are true."""

import re

import pytest

from pyro_gsnn import InputError, ReadingWarning, read_tables
from tests.data.tables.samples import EDGES, NODES, edges_by_id, labels_by_id, relations_by_id, with_column

RING = [(at, (at + 1) % 12) for at in range(12)]
PEOPLE = "id,label\n" + "".join(f"{at},{'pq'[at % 2]}\n" for at in range(12))
FLAGS = "--edges edges.csv --nodes nodes.csv"


def rows(form, header=""):
    return header + "".join(form.format(a=a, b=b, n=a + 100, w=a % 3 + 1) + "\n" for a, b in RING)


def advice(texts, flag):
    """The flags of the first sentence that advises this one, as they would be pasted."""
    return re.search(rf"[Gg]ive ({flag}.*?)(?:\.(?: |$)|[;,] )", " ".join(texts))[1]


@pytest.mark.parametrize("mark", ["\\N", "#N/A", "?", "-100"])
def test_advice_on_unknown_labels(command, mark):
    first = command(FLAGS, edges=EDGES, nodes=NODES.replace("Paris,\n", f"Paris,{mark}\n"))
    second = command(f"{FLAGS} {advice(first.reading.warnings, '--blank-labels')}")
    assert second.graph.classes == ("bad", "good") and not second.reading.warnings


@pytest.mark.parametrize(
    "edges",
    [
        rows("{a},{b},{w},1300000{n}"),
        rows("{n},{a},{b},1300000{n},{w}", "edge_id,from,to,time,user's $ spent\n"),
    ],
    ids=["before times", "quoted"],
)
def test_advice_on_weights(command, edges):
    first = command(FLAGS, edges=edges, nodes=PEOPLE)
    graph = command(f"{FLAGS} {advice(first.reading.notes, '--weight-column')}").graph
    assert sum(edges_by_id(graph).values()) == 24


@pytest.mark.parametrize(
    "edges", [rows("{n},{a},{b}", ",V1,V2\n"), rows("{n},{a},{b},knows", "~id,~from,~to,~label\n")]
)
def test_row_numbers_are_neither_ends_nor_weights(load, edges):
    loaded = load(edges=edges, nodes=PEOPLE)
    assert relations_by_id(loaded.graph) == {"edges": {(str(a), str(b)) for a, b in RING}}
    assert not loaded.reading.warnings


@pytest.mark.parametrize(
    "form", ["{a},{b},{{'weight': {w}}}", "{a},{b},{{'colour': 'red', 'weight': {w}.0}}"]
)
def test_networkx_writes_weights_in_a_dict(load, form):
    assert sum(edges_by_id(load(edges=rows(form), nodes=PEOPLE).graph).values()) == 24


def test_advice_on_ends(command):
    with pytest.raises(InputError) as refusal:
        command(FLAGS, edges=rows("QA,{w},N{a},{a},N{b},{b}"), nodes=PEOPLE)
    graph = command(f"{FLAGS} {advice([str(refusal.value)], '--source-column')}").graph
    assert relations_by_id(graph) == {"edges": {(str(a), str(b)) for a, b in RING}}


def test_advice_on_types(command):
    first = command(FLAGS, edges=rows("{a},{b},t{w}", "from,to,relation\n"), nodes=PEOPLE)
    graph = command(f"{FLAGS} {advice(first.reading.notes, '--edge-type-column')}").graph
    assert [each.name for each in graph.relations] == ["t1", "t2", "t3"]


@pytest.mark.parametrize("top", ["member,club\n", "% bip unweighted\n"])
def test_advice_on_two_kinds_that_share_numbers(command, top):
    edges = top + "".join(f"{at + 1},{at % 4 + 1}\n" for at in range(7))
    first = command("--edges edges.csv --labels labels.csv", edges=edges, labels="id,label\n1,p\n6,q\n")
    flags = advice(first.reading.warnings, "--edges").replace("FILE", "edges.csv")
    second = command(f"{flags} --labels labels.csv")
    assert [kind.size for kind in second.graph.kinds] == [7, 4] and not second.reading.warnings


def test_a_matrix_of_any_shape_is_called_one(load):
    with pytest.raises(InputError, match=r"matrix.*one row for each edge"):
        load(edges=",e1,e2,e3,e4,e5,e6\na,0,1,1,0,0,1\nb,1,0,0,0,1,0\nc,0,0,1,1,0,0\n")


def test_notes_on_columns_are_true(load):
    names = load(nodes=with_column([f"Person n{at}" for at in range(12)])).reading
    assert dict(names.columns)["x (nodes)"] == "left out: no words that some nodes share and others lack"
    codes = load(nodes=with_column(["", *(f"K{at}X" for at in range(11))])).reading
    assert "such as 'K0X'" in codes.warnings[0]


@pytest.mark.parametrize(
    "flags",
    [
        "--feature-rows ids",
        "--sheet Links",
        "--separator labels=tab",
        "--blank-labels NA",
        "--column-types city=text --ignore-columns city",
    ],
)
def test_an_option_without_effect_is_named(command, flags):
    [warning] = command(f"{FLAGS} {flags}", edges=EDGES, nodes=NODES).reading.warnings
    assert warning.startswith(flags.split()[0]) and "has no effect" in warning


def test_python_callers_get_the_readers_warnings(command):
    command(FLAGS, edges=rows("{a},{b}") + "3,x\n", nodes=PEOPLE)
    with pytest.warns(ReadingWarning, match="Dropped 1 of 13 edges") as caught:
        assert len(labels_by_id(read_tables("edges.csv", "nodes.csv"))) == 12
    assert caught[0].filename == __file__


def test_a_later_table_is_not_advised_to_change_a_type(command):
    nodes = "id,label,size\n" + "".join(f"{at},{'pq'[at % 2]},{at / 4}\n" for at in range(12))
    encoding = command(FLAGS, edges=rows("{a},{b}"), nodes=nodes).graph.encoding
    with pytest.raises(InputError, match="or fit with --column-types size=category"):
        command(FLAGS, encoding, nodes=nodes.replace("0.25", "small"))
