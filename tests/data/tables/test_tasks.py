"""Labels of every task, and splits."""

import numpy as np
import pytest

from pyro_gsnn import InputError
from tests.data.tables.samples import NODES, labels_by_id, sets_by_id

SETS = {"a": {"x", "y"}, "b": {"y"}, "d": set()}
CHAIN = "source,target\n" + "".join(f"{at},{at + 1}\n" for at in range(599))


@pytest.mark.parametrize(
    "tables",
    [
        {"nodes": "id,label\na,y | x\nb,y\nc,\nd,none\né,\n"},
        {"nodes": "id,label\na,x|y|x\nb,y|\nc,?\nd,|\né,\n", "blank_labels": "?"},
        {"labels": "id,label\na,x\nb,y\nd,None\na,y\nc,\n"},
        {"labels": "a x y\nb y\nc\nd none\n"},
        {"labels": "id,x,y\na,1,1\nb,0,1\nc,,\nd,0,0\n"},
        {"nodes": "id,x,y\na,yes,yes\nb,no,yes\nc,,\nd,no,no\né,,\n", "label_column": ["x", "y"]},
        {"labels": {"a": {"x", "y"}, "b": "y", "c": None, "d": []}},
    ],
    ids=["joined", "marks", "a line each", "several a line", "columns", "named columns", "dict"],
)
def test_several_labels_in_their_usual_forms(load, tables):
    tables = {"nodes": None} | tables
    graph = load(task="multi-label", **tables).graph
    assert (graph.task, graph.classes, sets_by_id(graph)) == ("multi-label", ("x", "y"), SETS)
    assert graph.features is None
    later = load(graph.encoding, **{name: tables.get(name) for name in ("nodes", "labels")}).graph
    assert sets_by_id(later) == SETS


def test_later_sets_keep_the_fits_classes(load):
    encoding = load(nodes=None, labels="id,label\na,x|y\nb,z\n", task="multi-label").graph.encoding
    assert load(encoding, nodes=None).graph.labels.shape == (5, 3)
    later = load(encoding, nodes=None, labels="id,label\na,z|new\n").graph
    assert later.classes == ("x", "y", "z", "new") and sets_by_id(later) == {"a": {"z", "new"}}
    with pytest.raises(InputError, match="fitted for multi-label"):
        load(encoding, nodes=None, task="number")


def test_numbers_are_read_as_a_column_of_features_is(load):
    nodes = "id;label\na;1.234,5\nb;-1\nc;NA\nd;secret\né;0\n"
    graph = load(nodes=nodes, task="number", blank_labels="secret").graph
    np.testing.assert_array_equal(graph.labels, [1234.5, -1, np.nan, np.nan, 0])
    np.testing.assert_array_equal(load(graph.encoding, nodes=nodes).graph.labels, graph.labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "number"}, "line 2.*'good' is not a number"),
        ({"task": "number", "labels": "id,label\na,1\nb,inf\n"}, "line 3.*not a finite"),
        ({"task": "number", "labels": "id,label\na,1\na,1.0\na,2\n"}, "line 4.*conflicts"),
        ({"task": "multi-label", "labels": "id,x,y\na,1,\nb,0,1\n"}, "line 2.*Write 0"),
        ({"labels": "id,label\na,x\nb,y\na,y\n"}, "conflicts.*--task multi-label"),
        ({"labels": "id,x,y\na,1,1\nb,0,1\n"}, "1 of its 2 rows more than one.*--task multi-label"),
        ({"labels": {"a": ["x", "y"], "b": ["y"]}}, "--task multi-label"),
        ({"nodes": "id,label\na,1.5\nb,2.5\nc,3\nd,4\né,5\n"}, "--task number"),
        ({"labels": "id\na\nb\n"}, "one column"),
    ],
)
def test_refusals(load, options, message):
    with pytest.raises(InputError, match=message):
        load(**options)


@pytest.mark.parametrize(
    ("label", "advice"),
    [
        (lambda at: at % 200 * 7, "--task number"),
        (lambda at: at % 30 / 4, "--task number"),
        (lambda at: ("x", "y", "x|y")[at % 3], "--task multi-label"),
        (lambda at: ("x", "y", "x;y")[at % 3], "--task multi-label"),
        (lambda at: at % 200, None),
        (lambda at: ('"Paris, TX"', '"Austin, TX"', "Oslo")[at % 3], None),
    ],
)
def test_labels_of_another_task_bring_its_flag(load, label, advice):
    nodes = "id,label\n" + "".join(f"{at},{label(at)}\n" for at in range(600))
    found = [text for text in load(edges=CHAIN, nodes=nodes).reading.warnings if "--task" in text]
    assert [advice in text for text in found] == ([True] if advice else [])


def test_one_class_is_read(load):
    assert labels_by_id(load(nodes=None, labels="id,label\nb,fraud\n").graph) == {"b": "fraud"}


@pytest.mark.parametrize("flags", [{}, {"split_column": "train_mask"}])
def test_masks_are_a_split_and_no_features(load, flags):
    nodes = "id,label,train_mask,val_mask,test_mask\n"
    nodes += "a,p,True,0,0\nb,q,True,0,0\nc,p,False,1,0\nd,q,False,0,1\né,q,,,\n"
    graph = load(nodes=nodes, **flags).graph
    assert graph.split.roles(5).tolist() == ["train", "train", "val", "test", ""] and graph.features is None
    with pytest.raises(InputError, match=r"line 2.*second role"):
        load(nodes=nodes.replace("True,0,0", "True,0,1"), **flags)


@pytest.mark.parametrize(("name", "flag"), [("split", None), ("fold", "fold"), ("split", "none")])
def test_later_tables_have_their_split_read_as_in_the_fit(load, name, flag):
    nodes = f"id,{name},label\na,train,p\nb,train,q\nc,val,p\nd,test,q\né,,\n"
    graph = load(nodes=nodes, split_column=flag).graph
    later = load(graph.encoding, nodes=nodes).graph
    assert later.known_split.fingerprint() == graph.known_split.fingerprint()
    assert (later.split is None) == (flag == "none")


def test_a_labels_table_of_one_column_follows_the_node_table(load):
    nodes = NODES.replace("label", "mood")
    assert labels_by_id(load(nodes=nodes, labels="label\np\nq\nq\np\nq\n").graph) == dict(
        zip("abcdé", "pqqpq", strict=True)
    )
    tables = {
        "edges": "0,1\n1,2\n2,3\n",
        "nodes": "0.5,1.5\n2.5,0.1\n1.5,7.5\n3.5,2.5\n",
        "labels": "1\n0\n0\n1\n",
    }
    assert load(**tables, id_column="none").graph.labels.tolist() == [1, 0, 0, 1]
