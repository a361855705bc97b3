"""A database with plain labels, against the rows that were written to it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import read_database
from pyro_gsnn.__main__ import main
from pyro_gsnn.errors import InputError
from tests.data.database import declared_shop
from tests.data.database.declared_shop import ODD, SCHEMA

pytestmark = pytest.mark.filterwarnings("ignore::pyro_gsnn.errors.ReadingWarning")


def read(tables=None, **options):
    options = {"schema": SCHEMA, "label_kind": "customers", "label_column": "select"} | options
    return read_database(tables or declared_shop.frames(), **options)


def pairs(graph, name):
    ids = {graph.kind: graph.node_ids} | {kind.name: kind.node_ids for kind in graph.other_kinds}
    [relation] = [each for each in graph.relations if each.name == name]
    rows, columns = relation.edges.nonzero()
    return set(zip(ids[relation.source][rows], ids[relation.target][columns], strict=True))


def test_every_kind_of_key_links_the_rows_that_it_names():
    graph, rows = read(), declared_shop.rows()

    def written(table, source, target):
        return {(source.format(**row), target.format(**row)) for row in rows[table]} - {None}

    expected = {
        "customers.sponsor": written("customers", "{id}", "{sponsor}"),
        "orders.buyer": written("orders", "{shop}|{number}", "{buyer}"),
        "orders.payer": written("orders", "{shop}|{number}", "{payer}"),
        ODD: written(ODD, "{store}|{nr}", "{item}"),
        "customers.land": {(str(at), "21"[at % 3]) for at in range(40) if at % 3 < 2},
    }
    assert {relation.name for relation in graph.relations} == set(expected)
    for name, each in expected.items():
        assert pairs(graph, name) == {pair for pair in each if "None" not in pair}
    assert {block.name for block in graph.blocks} & {"id", "sponsor", "land", "select"} == set()


def test_a_label_that_is_a_foreign_key_links_nothing():
    graph = read(label_column="customers.land")
    assert graph.class_names == ["DE", "FR"]
    assert "countries" not in [kind.name for kind in graph.other_kinds]
    tables = declared_shop.frames()
    tables["customers"]["land"] = None
    later = read_database(tables, encoding=graph.encoding)
    np.testing.assert_array_equal(later.features, graph.features)
    assert [pairs(later, r.name) for r in later.relations] == [pairs(graph, r.name) for r in graph.relations]


def test_labels_may_come_from_a_file_and_flags_name_a_tables_column():
    labels = pd.DataFrame({"id": [3, 12, 5], "label": ["a", "b", "a"]})
    graph = read(label_column=None, labels=labels, ignore_columns=["customers.select", "products.*"])
    assert {graph.node_ids[at]: graph.labels[at] for at in np.flatnonzero(graph.known)} == {
        "3": 0,
        "5": 0,
        "12": 1,
    }
    assert next(kind for kind in graph.other_kinds if kind.name == "products").features is None


def test_a_table_of_pairs_is_a_relation_whose_columns_describe_it():
    people = pd.DataFrame({"id": range(6), "zip": ["101", "750"] * 3, "label": list("ababab")})
    calls = pd.DataFrame({"sender_id": [0, 1, 2], "receiver_id": [2, 3, 4], "weight": [0, 0, 1]})
    graph = read_database({"people": people, "calls": calls}, label_kind="people")
    assert pairs(graph, "calls") == {("0", "2"), ("1", "3"), ("2", "4")}
    assert [block.kind for block in graph.blocks] == ["categories"]
    assert graph.relations[0].events.features.toarray().ravel().tolist() == [0, 0, 1]
    weighted = read_database({"people": people, "calls": calls}, label_kind="people", weight_column="weight")
    assert pairs(weighted, "calls") == {("2", "4")}


def test_labels_name_a_composite_key_by_its_columns_or_joined():
    labels = pd.DataFrame({"number": declared_shop.FIRST_NUMBER, "shop": [1, 0], "label": ["a", "b"]})
    joined = pd.DataFrame(
        {"id": [f"{shop}|{declared_shop.FIRST_NUMBER}" for shop in (1, 0)], "label": ["a", "b"]}
    )
    for each in (labels, joined):
        graph = read(label_kind="orders", label_column=None, labels=each)
        assert graph.node_ids[graph.known].tolist() == joined["id"][::-1].tolist()
        assert graph.labels[graph.known].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_kind": None}, "Say which table to label"),
        ({"label_kind": "clients"}, "--label-kind names the table 'clients'"),
        ({"label_column": "id"}, "the table's key"),
        ({"label_kind": ODD, "label_column": "share %"}, "has no key"),
        ({"id_column": "age"}, "State keys and links in --schema"),
        ({"schema": {name: {"links": {}} for name in SCHEMA}}, "No link joins 'customers'"),
    ],
)
def test_what_cannot_be_labelled_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        read(**options)


def test_a_model_labels_a_grown_database(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    declared_shop.write_parquet(Path("shop"))
    Path("shop/schema.json").write_text(json.dumps(SCHEMA))
    fit = [
        "fit",
        "--database",
        "shop",
        "--label-kind",
        "customers",
        "--label-column",
        "select",
        "--no-tracking",
    ]
    fit += ["--epochs", "2", "--folds", "0", "--keep-columns", "land"]
    assert main([*fit, "--out", "shop"]) == 2
    assert "schema.json exists and is not part of an earlier result" in capsys.readouterr().err
    assert main(fit) == 0
    assert "The times in 'customers', 'orders' were ignored" in capsys.readouterr().out
    assert json.loads(Path("out/schema.json").read_text()) == SCHEMA

    customers = pd.read_parquet("shop/customers.parquet").drop(columns="select")
    pd.concat([customers, customers.head(1).assign(id=99, land="FR")]).to_parquet("shop/customers.parquet")
    Path("shop/new.parquet").write_text("a table that the model doesn't know is not read")
    assert main(["predict", "--model", "out/model", "--database", "shop"]) == 0
    predicted = pd.read_csv("predicted/predictions.csv", index_col="node")
    assert len(predicted) == 41 and predicted.loc[99, "land"] == "FR"
    Path("shop/products.parquet").unlink()
    assert main(["predict", "--model", "out/model", "--database", "shop"]) == 2
    assert "The model names the table 'products'" in capsys.readouterr().err
