import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, confusion_matrix

from pyro_gsnn import fit_and_report, make_model
from pyro_gsnn.commands.summary import print_summary
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.parts import Kind, Relation
from pyro_gsnn.reporting import report
from pyro_gsnn.reporting.names import distinct_names
from pyro_gsnn.reporting.page import details
from pyro_gsnn.reporting.page.confusion import confusion_of
from pyro_gsnn.reporting.page.nodes import Column, NodeTable
from tests.graphs import planted_graph


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def prose_of(page):
    return re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL)


@given(st.sets(st.tuples(st.text("ab", max_size=3), st.integers(0, 60), st.integers(0, 60)), max_size=8))
def test_short_names_are_distinct_and_short(parts):
    names = list({"x" * before + middle + "x" * after for middle, before, after in parts})
    short = distinct_names(names, 20)
    assert len(set(short)) == len(names) and all(len(name) <= 25 for name in short)


@pytest.mark.parametrize("tail", ["", " of the association's northern and southern regions"])
def test_short_names_keep_what_differs(tail):
    names = [f"Department of applied and theoretical {word}{tail}" for word in ("optics", "botany")]
    first, second = distinct_names(names, 24)
    assert "optic" in first and "botan" in second


@pytest.mark.parametrize("classes", [3, 40, 90])
def test_the_matrix_adds_up_and_pairs_come_from_all_classes(classes):
    rng = np.random.default_rng(0)
    labels, predicted = rng.integers(classes - 1, size=(2, 9000))
    labels[:30], predicted[:30] = classes - 1, 0  # The smallest class is all taken for another.
    found, dense = confusion_of(labels, predicted, classes), confusion_matrix(labels, predicted)
    shown = len(found.shown)
    assert found.matrix.sum() == 9000 and shown == min(classes, 40)
    assert (found.matrix[:shown, :shown] == dense[np.ix_(found.shown, found.shown)]).all()
    assert (found.matrix.sum(axis=1)[:shown] == dense.sum(axis=1)[found.shown]).all()
    assert found.gravest[0] == (classes - 1, 0, 30)
    assert found.commonest[0][2] == (dense - np.diag(dense.diagonal())).max()


def test_neighbours_of_other_kinds_are_named():
    wrote = Relation("wrote", sp.csr_array([[0, 1], [1, 1], [0, 0]]), "paper", "author")
    cites = Relation("cites", sp.csr_array([[0, 0, 1], [0, 0, 0], [0, 0, 0]]), "paper", "paper")
    authors = Kind("author", 2, node_ids=np.array(["ann", "bo"], object))
    graph = Graph(
        relations=[wrote, cites], num_nodes=3, kind="paper", other_kinds=[authors], labels=[-1, 0, 1]
    )
    table = NodeTable(graph, {"given": Column("", "class", graph.labels)}, {})
    data = table.as_json(table.opened(np.arange(3)))
    assert [[data["ids"][at] for at in near] for near in data["neighbours"]] == [
        ["2", "bo"],
        ["ann", "bo"],
        ["0"],
        ["1"],
        ["1", "0"],
    ]
    assert data["runs"][:2] == [["paper", 3], ["author", 5]]
    assert data["columns"]["degree"]["values"] == [2, 2, 1, 1, 2]


def test_a_report_past_the_limit_lists_fewer_nodes_and_says_so(tmp_path):
    graph = planted_graph(nodes=400).replace(node_ids=["x" * 20_000 + str(row) for row in range(400)])
    outcome = fit_and_report(make_model("lp"), graph, out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    data = data_of(page)
    assert len(page.encode()) <= report.MOST_BYTES < 10_000_000
    assert 0 < data["listed"] < 400 and f"lists {data['listed']:,} of the 400 nodes" in page
    assert data["file"]["given"] is None and "only the new labels" in page
    assert data["ids"][data["views"]["next"]["nodes"][0]] == graph.ids[outcome.review.queries.rows[0]]
    for node, near in zip(data["ids"], data["neighbours"], strict=False):
        assert {int(data["ids"][at][20_000:]) for at in near} <= set(
            graph.adjacency[[int(node[20_000:])]].indices
        )


def test_the_models_internals_are_for_researchers_and_need_no_glossary(graph, tmp_path):
    fit_and_report(make_model("gsnn", preset="paper", prior="flow", epochs=2), graph, out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    for_users, for_researchers = map(prose_of, page.split('<section id="training">'))
    assert "--prior flow" in for_researchers and not re.search(r"epoch|--prior|\bz\b", for_users)
    assert re.findall(r'<a href="#(\w+)"', page[page.index("<nav") : page.index("</nav")]) == re.findall(
        r'<section id="(\w+)"', page
    )
    assert not re.search("z_term|nll_labelled|log_q", prose_of(page))
    data = data_of(page)
    doubtful = data["views"].get("doubtful", {"nodes": []})["nodes"]
    doubts = data["columns"]["doubt"]["values"]
    assert set(doubtful) == {node for node, doubt in enumerate(doubts) if doubt and doubt > 0.5}


def test_the_smallest_graph_gets_a_report(tmp_path):
    graph = Graph.from_edges([0], [1], 3, labels=[0, 1, -1])
    outcome = fit_and_report(make_model("gcn", epochs=1), graph, out=tmp_path)
    prose = prose_of((tmp_path / "report.html").read_text())
    assert outcome.verdict is None and "was not estimated" in prose and not re.search(r"\bnan\b", prose)


@pytest.mark.parametrize(
    ("name", "title", "sections"),
    [
        ("bank", "Chance of fraud", {"ranking", "reliability"}),
        ("known cases", "Score for x", {"ranking"}),
        ("tags", "Predicted classes", {"each_label", "reliability"}),
        ("number", "Predicted value", {"values", "spreads", "intervals"}),
    ],
)
def test_each_task_has_its_own_plots_and_words(name, title, sections, reported):
    outcome, path = reported(name)
    page = path.read_text()
    shared = {"answer", "verdict", "nodes", "label_next", "suspects", "novelty", "reading", "training"}
    assert set(re.findall(r'<section id="(\w+)"', page)) - shared == sections
    assert f"<title>{title}:" in page and ("will be real" in page) == (name == "bank")
    assert not re.search(r"\b(accuracy|nan|None)\b", prose_of(page[: page.index('<section id="reading"')]))
    assert any(data_of(page)["reasons"]["nodes"])  # a clipped ridge may not move at all
    if "each_label" in sections:
        evidence = outcome.verdict.evidence
        for score in average_precision_score(evidence.labels, evidence.probabilities, average=None):
            assert f">{score:.2f}<" in page
        flat = np.array(data_of(page)["chances"])
        shown = np.take_along_axis(outcome.prediction.probabilities, flat[:, ::2], axis=1)
        assert shown.shape[1] == len(outcome.class_names) and abs(flat[:, 1::2] / 1000 - shown).max() < 6e-4


def test_the_summary_leads_with_the_answer(reported, capsys):
    outcome, path = reported("bank")
    print_summary(outcome, path.parent)
    title, first, *_ = lines = capsys.readouterr().out.strip().splitlines()
    top = pd.read_csv(path.with_name("predictions.csv")).nsmallest(20, "rank")
    assert title == "Chance of fraud (accounts)" and first.startswith(f"The likeliest: {top.node.iloc[0]}, ")
    assert f"Of the first 20, expect about {top.p_fraud.sum():.0f} " in first
    assert "epochs" not in "".join(lines[: lines.index("For researchers:")])


def test_typed_cells_read_as_they_were_written():
    assert details._texts(pa.array([22.76, np.nan, None, 3], pa.float32())) == ["22.76", "", "", "3"]
    assert details._texts(pa.array(pd.to_datetime(["2024-03-01", None]))) == ["2024-03-01", ""]


def test_ignored_columns_stay_out_of_the_page_and_wide_ones_yield(reported, monkeypatch):
    outcome, path = reported("departments")
    assert "a password" not in path.read_text()
    monkeypatch.setattr(details, "_CELL_BYTES", 1000)
    assert details.own_cells(outcome, {"node": np.arange(400)}) == [{"columns": [], "missing": 1}]
