"""However a table was saved, it gives the clean result or a refusal that names the cause."""

import bz2
import csv
import gzip
import io
import re
import shlex
import unicodedata
import zipfile
from itertools import pairwise

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pyro_gsnn import InputError
from tests.data.tables.samples import EDGES, NODES, assert_same, edges_by_id, labels_by_id, with_column


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def written(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue()


def zipped(text):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("table.csv", text)
    return stream.getvalue()


def frame(text):
    return pd.read_csv(io.StringIO(text))


def workbook(merged=(), **sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(stream)
    return stream.getvalue()


def as_sheet(text):
    table = frame(text).astype(object)
    return [["Report"], [], list(table.columns), *table.where(table.notna(), None).to_numpy().tolist()]


FORMS = {
    "tabs": lambda text: text.replace(",", "\t"),
    "pipes": lambda text: text.replace(",", "|"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "thousands points": lambda text: text.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands commas": lambda text: text.replace("1234.5", '"$1,234.50"').replace("1250.25", '"1,250.25"'),
    "accountants' minus": lambda text: text.replace("-45.5", "(45.5)"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "title": lambda text: "Export of March, final\n\n" + text,
    "title, and spaces after commas": lambda text: "The March export\n\n" + text.replace(",", ", "),
    "padded title": lambda text: "Export,,\n" + text,
    "comments": lambda text: "# made by a script\n# Nodes: 5\n" + text + "# end\n",
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "blank rows": lambda text: text.replace("\nb", "\n\n,,\n  \nb") + "\n\n",
    "header case": lambda text: text.partition("\n")[0].upper() + " \n" + text.partition("\n")[2],
    "repeated header": lambda text: text.replace("\nc", "\n" + text.partition("\n")[0] + "\nc"),
    "totals": lambda text: text + "Total" + "," * (text.partition("\n")[0].count(",") - 1) + ",9\n",
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "trailing separators below the header": lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1),
    "quotes and spaces": lambda text: written(rows_of(text), quoting=csv.QUOTE_ALL).replace(",", ", "),
    "reversed columns": lambda text: written(row[::-1] for row in rows_of(text)),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "zip": zipped,
    "parquet": lambda text: frame(text).to_parquet(),
    "parquet with an index": lambda text: frame(text).set_index(rows_of(text)[0][0]).to_parquet(),
    "xlsx": lambda text: workbook(cover=[["Read me"]], data=as_sheet(text)),
    "JSON lines": lambda text: frame(text).to_json(orient="records", lines=True),
    "JSON lines in utf-16": lambda text: frame(text).to_json(orient="records", lines=True).encode("utf-16"),
    "JSON records": lambda text: frame(text).to_json(orient="records", indent=2),
    "DataFrame": frame,
    "DataFrame with an index": lambda text: frame(text).set_index(rows_of(text)[0][0]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(load, form):
    assert_same(load(edges=FORMS[form](EDGES), nodes=FORMS[form](NODES)).graph, load().graph)


def test_the_clean_result(load):
    graph = load().graph
    assert edges_by_id(graph) == {("a", "b"): 1.5, ("b", "c"): 2, ("c", "d"): 1250.25, ("d", "é"): 0.5}
    assert labels_by_id(graph) == {"a": "good", "b": "bad", "d": "good", "é": "bad"}
    assert graph.num_features == 5  # income, its gap, three cities


@pytest.mark.parametrize(
    "edges",
    [
        "a b\nb  c\n c\td \n",
        "# Directed graph\n# Nodes: 4 Edges: 3\n# FromNodeId\tToNodeId\na\tb\nb\tc\nc\td\n",
        "# source target\na b\nb c\nc d\n",
        "% sym unweighted\n% 3 4 4\na b\nb c\nc d\n",
        "a b {}\nb c {}\nc d {}\n",
        "a b {'weight': 1}\nb c {'weight': 1.0}\nc d {'weight': 1}\n",
        ",0,1\n0,a,b\n1,b,c\n2,c,d\n",
        '"from" "to"\n"1" "a" "b"\n"2" "b" "c"\n"3" "c" "d"\n',
        "edge_id,payer,payee,year\n1,a,b,2020\n2,b,c,2021\n3,c,d,2020\n",
        "a,b,1700000000\nb,c,1700000001\nc,d,1700000002\n",
        "user,friend\na,b\nb,c\nc,d",
        "#,payer,payee\n1,a,b\n2,b,c\n3,c,d\n",
        "Friends,\nuser,friend\na,b\nb,c\nc,d\n",
        "Exported by,Ann\nRows,3\n\npayer,payee,year\na,b,2020\nb,c,2021\nc,d,2020\n",
        "%%MatrixMarket matrix coordinate pattern\n% note\n4 4 3\na b\nb c\nc d\n",
        "Friends\nuser,friend\na,b\nb,c\nc,d",
    ],
)
def test_edge_lists_as_other_tools_write_them(load, edges):
    assert edges_by_id(load(edges=edges).graph) == {("a", "b"): 1, ("b", "c"): 1, ("c", "d"): 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edges": EDGES[:-7]}, r"edges.csv, line 5: 'd' has 1 cell.*truncated"),
        ({"edges": "a,b\nb,c\nc,"}, r"line 3, column 1: '' is blank"),
        ({"nodes": NODES.replace("Oslo", '"Oslo')}, r"nodes.csv, line 6: a quote.*never closes"),
        ({"nodes": NODES.replace("Paris,bad", "Paris, TX,bad")}, r"line 3: .*has 5 cell"),
        ({"nodes": NODES.replace("52000.25,", "")}, r"line 3: .*has 3 cell"),
        ({"nodes": gzip.compress(NODES.encode())[:-12]}, "truncated"),
        ({"nodes": frame(NODES).to_parquet()[:-20]}, "truncated"),
        ({"nodes": zipped(NODES)[:-30]}, "truncated"),
        ({"nodes": NODES.encode() + bytes(100)}, "truncated"),
        ({"features": '{"a": [1, 2], "b": [3'}, "truncated"),
        (
            {"nodes": NODES.replace("Zürich", "Москва").replace("é", "e").encode("cp1251")},
            "line 2.*--text-encoding",
        ),
        ({"nodes": b"\xd0\xcf\x11\xe0 old"}, "old or password-protected Excel"),
        ({"nodes": NODES.encode().partition("é".encode())[0] + b"\xc3"}, "line 6.*truncated"),
        ({"nodes": "\n\n"}, "no table"),
        ({"nodes": "id,label\n"}, "no rows"),
        ({"edges": "\n".join(["0,1,0,0,1", "1,0,1,0,0"] * 2 + ["1,0,0,0,0"])}, "adjacency matrix"),
        ({"edges": '{"from": "a", "to": "b"}\n\n{"from": "b"}'}, "line 3, column 'to': '' is blank"),
        ({"edges": '{"from": "a", "to": "b"}\n{"from": "b", "to'}, "line 2.*truncated"),
        ({"edges": '{"from": "a", "to": "b"}\n["b", "c"]'}, "line 2.*is no object"),
        ({"edges": '{"a": ["b", "c"], "b": ["c"]}'}, "one object, not rows of edges"),
        ({"edges": "a b c d\nb a c\nc a b\nd a\n"}, "adjacency list.*--graph"),
        ({"nodes": None, "labels": "a p q\nb q\nc p\nd p\n"}, r"1 of 4 nodes \('a'\) have two labels"),
        ({"header": "maybe"}, "--header is 'maybe'"),
        ({"text_encoding": "rot13"}, "--text-encoding is 'rot13'"),
    ],
)
def test_faulty_files_are_refused_with_the_cause(load, options, message):
    with pytest.raises(InputError, match=message):
        load(**options)


@pytest.mark.parametrize(
    ("edges", "nodes"),
    [
        ("ann lee,bob\nbob,cy\n", "ann lee,\nbob,p\ncy,q\n"),
        ("a,b\nb,c\n", "a,,\nb,1,p\nc,2,q\n"),
        ("start,end\nend,name\n", "name,p\nstart,q\nend,p\n"),
        ("1,2\n2,3\n", "1,\n\n2,p\n3,q\n"),
        ("0,1\n1,2\n", "0,1,2,p\n1,5,3,q\n2,4,4,p\n"),
    ],
)
def test_a_first_row_of_data_is_not_taken_for_a_title_or_a_header(load, edges, nodes):
    graph = load(edges=edges, nodes=nodes).graph
    assert (graph.num_nodes, graph.num_edges) == (3, 2)


def test_quotes_in_a_tab_separated_file_may_be_plain_text(load):
    nodes = 'id\tlabel\na\t"Big" one\nb\t12" disc\nc\t"Big" one\n'
    graph = load(edges="a,b\nb,c\n", nodes=nodes).graph
    assert labels_by_id(graph) == {"a": '"Big" one', "b": '12" disc', "c": '"Big" one'}
    with pytest.raises(InputError, match=r"line 2: a quote.*closed in the middle of a cell"):
        load(edges="a,b\nb,c\n", nodes=nodes.replace("\t", ","))


def test_a_missing_file_is_named(load, tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv cannot be read"):
        load(nodes=tmp_path / "absent.csv")


def test_lines_are_counted_through_titles_blank_lines_and_quoted_line_breaks(load):
    nodes = "My title\n\n" + NODES.replace("Zürich,good\nb", '"Zü\nrich",good\n\nb').replace("980.75", "lots")
    with pytest.raises(InputError, match="line 10, column 'income': 'lots' is not a number"):
        load(nodes=nodes)


def test_a_label_cut_short_at_the_end_is_suspected(load):
    assert any("may be truncated" in warning for warning in load(nodes=NODES[:-2]).reading.warnings)


def test_format_flags_override_the_guesses(load):
    nodes = (
        ("1,2,3,4\n" + NODES.replace(",", "!")).replace("Oslo", "Омск").replace("ü", "u").replace("é", "e")
    )
    flags = {"separator": {"nodes": "!"}, "skip_rows": {"nodes": 1}, "text_encoding": "nodes=cp1251"}
    graph = load(edges=EDGES.replace("é", "e"), nodes=nodes.encode("cp1251"), **flags).graph
    assert graph.encoding["blocks"][1]["values"] == ["paris", "zurich", "омск"]
    again = load(graph.encoding, edges=EDGES.replace("é", "e"), nodes=nodes.encode("cp1251")).graph
    assert_same(again, graph)


def test_a_first_row_that_could_be_either_is_refused_until_a_flag_says(load):
    rows = "".join(f"n{at}x,{at}.5,{at}.25,{'pq'[at % 2]}\n" for at in range(12))
    options = {"edges": "n0x,n1x\nn1x,n2x\n", "nodes": "country,2019,2020,region\n" + rows}
    with pytest.raises(InputError, match=r"line 1: 'country'.*--header nodes=yes"):
        load(**options)
    assert load(**options, header={"nodes": True}, label_column="region").graph.num_nodes == 12
    assert load(**options, header=False).graph.num_nodes == 13


@pytest.mark.parametrize("name", ["x", "since \\N", "Ann's $day"])
@pytest.mark.parametrize("cells", [["01/02/2024", "03/04/2024", "", "", ""], ["1.234", 12, "5.678", 7, 8]])
def test_the_advice_on_an_ambiguous_cell_works_when_pasted(load, name, cells):
    nodes = with_column(cells, ";", name)
    with pytest.raises(InputError) as refusal:
        load(nodes=nodes)
    choices = re.search(r"(--(?:column-types|decimal) .*) or (--.*)\.$", str(refusal.value)).groups()
    for flag, value in map(shlex.split, choices):
        assert load(nodes=nodes, **{flag[2:].replace("-", "_"): value}).graph.num_features


def test_one_workbook_holds_both_tables(load):
    book = workbook(People=as_sheet(NODES), Edges=as_sheet(EDGES))
    assert_same(load(edges=book, nodes=book, sheet="nodes=people").graph, load().graph)
    with pytest.raises(InputError, match="no sheet 'x'"):
        load(nodes=book, sheet="nodes=x")
    with pytest.raises(InputError, match="cell B2: the formula has no stored result"):
        load(nodes=workbook(data=[["id", "label"], ["a", "=A2"]]))


def test_a_cell_merged_over_rows_holds_for_each(load):
    rows = [["Report"], ["id", "size", "label"], ["a", 1, "p"], ["b", 2], ["c", 4], ["d", 8, "q"], ["é", 9]]
    graph = load(nodes=workbook(["A1:C1", "C3:C5", "C6:C9"], data=rows)).graph
    assert labels_by_id(graph) == {"a": "p", "b": "p", "c": "p", "d": "q", "é": "q"}
    with pytest.raises(InputError, match="cells B4:C4: '2' is merged across columns"):
        load(nodes=workbook(["B4:C4"], data=rows))


def test_json_records_may_nest_and_leave_fields_out(load):
    nodes = '{"id": "a", "is": {"label": "p"}}\n{"id": 7}\n{"is": {"label": "q"}, "id": "007"}\n'
    graph = load(edges='{"source": "a", "target": 7}', nodes=nodes, label_column="is.label").graph
    assert (labels_by_id(graph), edges_by_id(graph)) == ({"a": "p", "007": "q"}, {("7", "a"): 1})
    assert labels_by_id(load(nodes=None, labels='{"a": "p", "c": "q"}').graph) == {"a": "p", "c": "q"}


@pytest.mark.parametrize("style", [{}, {"fmt": "%d"}, {"delimiter": ",", "header": "made by a script"}])
@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_edges_as_numpy_saves_them(load, style, turn):
    stream = io.BytesIO()
    np.savetxt(stream, turn([(at, at + 1) for at in range(11)]), **style)
    graph = load(edges=stream.getvalue(), nodes=None, labels="id,label\n0,p\n11,q\n").graph
    assert set(edges_by_id(graph)) == {tuple(sorted((str(at), str(at + 1)))) for at in range(11)}
    assert graph.num_nodes == 12


IDS = [
    "007",
    "7",
    "1e5",
    "NA",
    "null",
    "9223372036854775807",
    "9223372036854775806",
    "1.0",
    "北京",
    "=1+1",
    "#tag",
]


@pytest.mark.parametrize("save", [str, lambda text: workbook(data=rows_of(text))], ids=["csv", "xlsx"])
def test_ids_and_labels_come_back_as_typed(load, save):
    ids = [node for node in IDS if save is str or node != "=1+1"]
    labels = dict(zip(ids, ["01", "1", "NA"] * 4, strict=False))
    nodes = written([("id", "label"), *labels.items()])
    graph = load(edges=written(pairwise(ids)), nodes=save(nodes)).graph
    assert graph.ids.tolist() == ids
    assert labels_by_id(graph) == labels
    assert graph.num_edges == len(ids) - 1


def test_an_accent_stored_apart_names_the_same_node(load):
    assert_same(load(edges=unicodedata.normalize("NFD", EDGES)).graph, load().graph)


names = st.text("ab07 ,;\t|\"'é北.-\n", min_size=1, max_size=6).filter(lambda name: name == name.strip())


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.lists(names, min_size=3, max_size=8, unique=True), st.sampled_from(",;\t|"))
def test_any_ids_survive_any_separator(load, ids, separator):
    labels = {node: "xy"[at % 2] for at, node in enumerate(ids)}
    pairs = list(pairwise(ids))
    graph = load(
        edges=written([("source", "target"), *pairs], delimiter=separator),
        nodes=written([("id", "label"), *labels.items()], delimiter=separator),
    ).graph
    assert labels_by_id(graph) == labels
    assert edges_by_id(graph) == {tuple(sorted(pair)): 1 for pair in pairs}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100)
@given(
    st.sampled_from(["edges", "nodes"]),
    st.integers(0, 110),
    st.integers(0, 40),
    st.text('a1,;\t "\n#.\0', max_size=4),
)
def test_damage_gives_a_graph_or_a_refusal_but_no_crash(load, role, start, length, insert):
    text = {"edges": EDGES, "nodes": NODES}[role]
    try:
        graph = load(**{role: text[:start] + insert + text[start + length :]}).graph
    except InputError as error:
        assert ".csv" in str(error)
    else:
        assert graph.num_classes >= 2
