"""Later tables give the features that a model was fitted on."""

import json

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import InputError, read_tables
from tests.data.tables.samples import EDGES, assert_same, dense, edges_by_id, labels_by_id, with_column

NODES = (
    "user\tage\tcity\tbio\twords\tplace\tjoined\tnote\tkind\n"
    "a\t34\tOslo\tred fox runs\t1,2\t0.5 1\t13/01/2020\tn1\tp\n"
    "b\t51\tParis\tthe red hen\t0\t2 -1\t02/03/2020\tn2\tq\n"
    "c\t\tParis\ta fox\t2,0,3\t1.5 0\t04/05/2021\tn3\t\n"
    "d\t29\tOslo\tthe end\t1\t0 0.25\t06/07/2019\tn4\tp\n"
    "é\t44\tRome\tno more\t3\t1 4\t08/09/2020\tn5\tq\n"
)
FLAGS = {"id_column": "user", "label_column": "kind", "keep_columns": "note", "weight_column": "none"}

# Version 1 as it is saved with models: this must read the same for good.
SAVED = {
    "version": 1,
    "options": {"knn": None, "blank_labels": [], "unknown_nodes": "auto", "feature_rows": "auto"}
    | {name: [] for name in ("header", "separator", "decimal", "text_encoding", "skip_rows", "sheet")},
    "tables": {"nodes": {"header": True, "width": 9}},
    "columns": {"id_column": {"table": "nodes", "name": "user"}, "label_column": None},
    "kept": [],
    "blocks": [
        {
            "kind": "numbers",
            "columns": [{"table": "nodes", "name": "age", "type": "number"}],
            "scaling": {"method": "standard", "knees": [0], "centres": [34], "scales": [10], "flagged": [0]},
            "width": 2,
            "weight": 1,
        },
        {
            "kind": "text",
            "columns": [{"table": "nodes", "name": "bio", "type": "text"}],
            "values": ["fox", "red"],
            "width": 2,
            "weight": 0.5,
        },
    ],
}


@pytest.fixture
def fitted(load):
    graph = load(nodes=NODES, **FLAGS).graph
    return graph, json.loads(json.dumps(graph.encoding, allow_nan=False))


def test_the_same_tables_need_no_flags(load, fitted):
    graph, encoding = fitted
    again = load(encoding, nodes=NODES)
    assert encoding == graph.encoding
    assert again.graph.fingerprint() == graph.fingerprint()
    assert labels_by_id(again.graph) == labels_by_id(graph)
    assert list(again.kept) == ["note"]


def test_a_grown_reordered_table_without_labels_keeps_the_old_rows(load, fitted):
    graph, encoding = fitted
    rows = [line.split("\t")[:-2] for line in NODES.splitlines()]
    rows.append(["f", "34", "Lima", "red newt", "1,99", "", "13/01/2020"])
    rows[0] = [name.upper() for name in rows[0]]
    nodes = "".join(";".join([*row[::-1], "extra"]) + "\n" for row in rows)
    grown = load(encoding, edges=EDGES + "f,a,3\n", nodes=nodes)
    np.testing.assert_array_equal(dense(grown.graph)[:5], dense(graph))
    assert edges_by_id(grown.graph)["a", "f"] == 1 and not labels_by_id(grown.graph)
    notes = " ".join(grown.reading.notes)
    assert "1 of 6 categories are new" in notes and "such as 99" in notes and "not used: 'extra'" in notes


def test_dates_that_could_go_either_way_follow_the_fit(load, fitted):
    graph, encoding = fitted
    later = load(encoding, nodes=NODES.replace("13/01", "12/01")).graph
    np.testing.assert_array_equal(dense(later)[1:], dense(graph)[1:])


def test_a_missing_column_or_table_is_named(load, fitted):
    with pytest.raises(InputError, match=r"lacks the column\(s\) 'city'"):
        load(fitted[1], nodes=NODES.replace("city", "town"))
    with pytest.raises(InputError, match="from --nodes"):
        load(fitted[1], nodes=None)


def test_columns_without_names_may_lack_only_the_label(load):
    rows = [f"{node},{at}.5,{at % 2}" for at, node in enumerate("abcdé")]
    graph = load(nodes="".join(f"{row},{'pq'[at % 2]}\n" for at, row in enumerate(rows))).graph
    assert load(graph.encoding, nodes="\n".join(rows)).graph.fingerprint() == graph.fingerprint()
    with pytest.raises(InputError, match="5 columns and no header"):
        load(graph.encoding, nodes="".join(f"{row},1,2\n" for row in rows))


def test_version_1_keeps_its_meaning(load):
    ages = 3 * np.arcsinh(np.array([0, 17, 0, -5, 10]) / 30)
    expected = np.column_stack([ages, [0, 0, 1, 0, 0], [0.5, 0, 0.5, 0, 0], [0.5, 0.5, 0, 0, 0]])
    np.testing.assert_allclose(dense(load(SAVED, nodes=NODES).graph), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"), [({"version": 99}, "Upgrade"), ({"blocks": [{"kind": "text"}]}, "damaged")]
)
def test_a_newer_or_damaged_encoding_is_refused(load, change, message):
    with pytest.raises(InputError, match=message):
        load(SAVED | change, nodes=NODES)


@pytest.mark.parametrize(
    ("tables", "flags"),
    [
        ({"nodes": with_column(['"1,234"', '"2,500"', 3, 4, 5], ",")}, {"decimal": "nodes=comma"}),
        (
            {"nodes": with_column(["Brno", "Plzeň", "Brno", "Plzeň", "Brno"]).encode("cp1250")},
            {"text_encoding": "nodes=cp1250"},
        ),
        (
            {"edges": "0,1\n0,2\n1,3\n2,3\n", "nodes": "id,x,label\n0,1.5,p\n1,2,q\n2,4,\n3,7,\n"},
            {"header": "edges=yes"},
        ),
    ],
    ids=["decimal", "encoding", "header"],
)
def test_a_guess_that_the_fit_overrode_stays_overridden(load, tables, flags):
    graph = load(**tables, **flags).graph
    assert_same(load(graph.encoding, **tables).graph, graph)


def test_a_later_file_may_have_another_decimal_mark_and_encoding(load):
    before = with_column(["1,5", "2,25", 3, 4, 5], ";")
    graph = load(nodes=before.encode("cp1250"), decimal="nodes=comma", text_encoding="nodes=cp1250").graph
    assert_same(load(graph.encoding, nodes=before.replace(",", ".").replace(";", ",")).graph, graph)


def test_the_fits_sheet_is_read_again(tmp_path):
    edges, book = pd.DataFrame({"source": ["a"], "target": ["b"]}), tmp_path / "years.xlsx"
    with pd.ExcelWriter(book) as writer:
        for year, sizes in (("2023", [1.5, 9]), ("2024", [7, 2.5])):
            nodes = pd.DataFrame({"id": ["a", "b"], "size": sizes, "label": ["p", "q"]})
            nodes.to_excel(writer, sheet_name=year, index=False)
    graph = read_tables(edges, book, sheet="2024")
    assert_same(read_tables(edges, book, encoding=graph.encoding), graph)
    nodes.to_excel(book, index=False)
    assert_same(read_tables(edges, book, encoding=graph.encoding), graph)


def test_another_unit_or_an_emptied_column_is_reported(load):
    sizes = np.random.default_rng(0).normal(5, 1, 30).round(2)
    encoding = load(nodes=with_column(sizes)).graph.encoding
    for cells, found in ((sizes + 1, ""), (sizes * 100, "lie far"), ([""] * 30, "has no values")):
        warnings = " ".join(load(encoding, nodes=with_column(cells)).reading.warnings)
        assert found in warnings and bool(warnings) == bool(found)
