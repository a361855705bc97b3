"""Labels and codes as people write them."""

import sqlite3

import pytest

from pyro_gsnn import InputError, read_graph, read_tables
from tests.data.tables.samples import sets_by_id, with_column

SETS = {"a": {"drama", "sci fi"}, "b": {"sci fi"}, "c": {"crime", "drama"}, "d": set()}


def labelled(*cells):
    return "id\tlabel\n" + "".join(f"{node}\t{cell}\n" for node, cell in zip("abcdé", cells, strict=True))


@pytest.mark.parametrize(
    "cells",
    [
        ("drama, sci fi", "sci fi", "crime,drama", "none"),
        ("drama;sci fi", "sci fi", "crime; drama;", "none"),
        ("['drama', 'sci fi']", "['sci fi']", "['crime', 'drama']", "[]"),
        ('["drama","sci fi"]', '["sci fi"]', '["crime","drama"]', "none"),
        ("['drama' 'sci fi']", "['sci fi']", "['crime' 'drama']", "[]"),
        ("('drama', 'sci fi')", "('sci fi',)", "('crime', 'drama')", "()"),
        ('{drama,"sci fi"}', '{"sci fi"}', "{crime,drama}", "{}"),
        ("['drama', 'sci fi']", "sci fi", "crime|drama", "none"),
    ],
    ids=["comma", "semicolon", "python", "json", "numpy", "tuple", "postgresql", "edited by hand"],
)
def test_several_labels_are_split_however_they_are_joined(load, cells):
    graph = load(nodes=labelled(*cells, ""), task="multi-label").graph
    assert sets_by_id(graph) == SETS
    later = load(graph.encoding, nodes=labelled(cells[0], *[""] * 4)).graph
    assert sets_by_id(later) == {"a": SETS["a"]}


@pytest.mark.parametrize(
    "tables",
    [
        {"nodes": labelled("Paris, TX|Oslo", "Oslo", "", "", "")},
        {"nodes": labelled("Paris, TX;Oslo", "Oslo", "", "", "")},
        {"nodes": labelled("['Paris, TX', 'Oslo']", "['Oslo']", "", "", "")},
        {"nodes": None, "labels": "id\tlabel\na\tParis, TX\na\tOslo\nb\tOslo\n"},
    ],
)
def test_a_comma_may_be_part_of_a_class(load, tables):
    graph = load(task="multi-label", **tables).graph
    assert sets_by_id(graph) == {"a": {"Paris, TX", "Oslo"}, "b": {"Oslo"}}
    later = load(
        graph.encoding, nodes=labelled("Paris, TX", *[""] * 4)
    ).graph  # as older models' classes may be
    assert sets_by_id(later) == {"a": {"Paris, TX"}}


def test_two_ways_of_joining_labels_get_a_warning(load):
    loaded = load(nodes=labelled("x|y", "x, y", "x", "y", ""), task="multi-label")
    assert "'x, y' is read as one class" in loaded.reading.warnings[0]


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (("11%", "0.12", "13%", "0.14"), "mixes units, as in '11%', '0.12'"),
        (("$101", "¥15002", "$103", "104"), "mixes units, as in '$101', '¥15002'"),
        (("1.137 €", "1.274 €", "980 €", "2.096 €"), "--decimal comma"),
        (("11%", "0", "13%", "NA"), None),
        (("$101", "102", "$1.125", "$4"), None),
        (("1.137 €", "1.25 €", "3 €", "2.096 €"), None),
    ],
)
@pytest.mark.parametrize("role", ["label", "feature"])
def test_units_that_may_mislead_get_a_warning(load, cells, warning, role):
    nodes = labelled(*cells, "") if role == "label" else with_column([*cells, ""])
    loaded = load(nodes=nodes.replace("\t", ","), task="number" if role == "label" else "class")
    assert [warning in text for text in loaded.reader_warnings] == [True] * bool(warning)


def test_the_decimal_flag_settles_euros(load):
    nodes = labelled("1.137 €", "980 €", "2.096 €", "", "").replace("\t", ",")
    loaded = load(nodes=nodes, task="number", decimal="nodes=comma")
    assert loaded.graph.labels[:3].tolist() == [1137, 980, 2096] and not loaded.reader_warnings


@pytest.mark.parametrize(
    "name", ["postalCode", "PostalCode", "POSTALCODE", "billingZip", "zip5", "PLZ", "storeCode"]
)
@pytest.mark.parametrize("last", ["AB1 2CD", "33757"])
def test_codes_are_categories_however_their_name_is_spelt(load, name, last):
    reading = load(nodes=with_column(["17919", "25838"] * 3 + [last], name=name)).reading
    assert dict(reading.columns)[f"{name} (nodes)"] == "category: 3 categories"


@pytest.mark.parametrize("name", ["SQLite", "DuckDB"])
def test_a_database_given_as_a_table_or_graph_is_pointed_to_its_flag(tmp_path, name):
    connect = sqlite3.connect if name == "SQLite" else pytest.importorskip("duckdb").connect
    connection = connect(path := str(tmp_path / "shop.db"))
    connection.execute("create table orders (id integer)")
    connection.close()
    for read in (read_tables, read_graph):
        with pytest.raises(InputError, match=rf"{name} database.*--database \S+shop.db"):
            read(path)
