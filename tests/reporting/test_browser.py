"""The report in Chromium. Each test has several steps, so that a parallel run starts few browsers."""

import csv
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import draw_split, fit_and_report, make_model, read_tables
from tests.graphs import planted_graph

CLASSES = [
    "<img src=x onerror=alert(1)>",
    *(f"Department of applied and theoretical studies, unit {k}" for k in range(39)),
]
ODD_IDS = ["</script><script>alert(1)</script>", 'a,"b"', "節點", "<b>bold</b>", "007", "@ann", "=1+1"]
# How MLflow's artifact viewer shows a page.
MLFLOW_FRAME = """html => {
    const frame = document.createElement("iframe");
    frame.sandbox = "allow-scripts";
    frame.style = "width: 380px; height: 700px";
    frame.src = URL.createObjectURL(new Blob([html], {type: "text/html"}));
    document.body.append(frame);
}"""


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("needs Chromium or Chrome on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        features = ("gpu", "quic", "background-networking", "component-update", "sync")
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in features)]
        yield driver.chromium.launch(executable_path=path, args=flags)


@pytest.fixture(scope="module")
def tables():
    graph = planted_graph(nodes=400, classes=40, features=40, per_class=2, homophily=0.8)
    ids = np.array(ODD_IDS + [f"n{row}" for row in range(len(ODD_IDS), 400)])
    nodes = pd.DataFrame(
        {"name": ids, "unit": np.array(CLASSES)[graph.labels], "room": [f"room {k}" for k in graph.labels]}
    )
    nodes.loc[::21, "unit"] = CLASSES[5]
    edges = pd.DataFrame(
        dict(zip(("source", "target"), ids[np.array(graph.adjacency.nonzero())], strict=True))
    )
    return {"edges": edges, "nodes": nodes, "id_column": "name", "label_column": "unit"}


@pytest.fixture(scope="module")
def fitted(tables, tmp_path_factory):
    graph, folder = read_tables(**tables), tmp_path_factory.mktemp("report")
    graph = graph.replace(split=draw_split(graph.labels, labels_per_class=4, val_size=0, seed=0))
    return fit_and_report(make_model("lp"), graph, out=folder), folder / "report.html"


@contextmanager
def watched(browser):
    """A tab without a network, in which any error, dialog or request fails the test."""
    page, faults = browser.new_page(offline=True), []
    page.set_default_timeout(40_000)
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: faults.append(dialog) or dialog.dismiss())
    page.on("request", lambda request: request.url.startswith(("file:", "blob:")) or faults.append(request))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    yield page
    page.close()
    assert not faults


def listed(page):
    return page.locator("#node-table tbody .link").all_text_contents()


def count(page):
    return int(page.locator(".dt-info").inner_text().split(" of ")[1].split()[0])


def check_filters(page, outcome):
    ids = outcome.graph.ids
    assert listed(page)[: len(ODD_IDS)] == ODD_IDS and count(page) == 400
    page.fill("#search", "N39")
    assert set(listed(page)) == {node for node in ids if "n39" in node}
    page.fill("#search", "")
    page.select_option("#filter-predicted", "3")
    assert count(page) == (outcome.predicted == 3).sum()
    page.select_option("#filter-predicted", "")
    page.fill("#confidence-to", "40.05")
    page.fill("#novelty-from", "0.205")
    assert count(page) == ((outcome.confidence < 0.4005) & (outcome.review.novelty.scores > 0.205)).sum() > 0
    page.click("#node-table th:has-text('Novelty')")
    novelty = [outcome.review.novelty.scores[ids == node].round(2).item() for node in listed(page)]
    assert novelty == sorted(novelty)
    page.click("text=the most novel nodes")
    page.select_option("#view", "doubtful")
    assert count(page) == outcome.review.num_suspects > 0


def check_matrix(page, outcome):
    names = page.locator("#matrix th[scope=row]").all_text_contents()
    assert len(set(names)) == 40
    assert page.locator("#matrix").evaluate(
        "table => table.parentNode.scrollWidth == table.parentNode.clientWidth"
    )
    cell = page.locator("#confused-pairs .link").first
    cell.click()
    test, labels = outcome.graph.split.test, outcome.graph.labels
    truth, guess = (int(cell.get_attribute(f"data-{side}")) for side in ("truth", "guess"))
    rows = test[(labels[test] == truth) & (outcome.predicted[test] == guess)]
    assert listed(page) == list(outcome.graph.ids[rows]) and len(rows) == int(cell.inner_text())


def check_pictures(page, outcome):
    graph = outcome.graph
    row = graph.adjacency[[3]].indices[0]
    page.select_option("#view", "")
    page.fill("#search", graph.ids[row])
    page.locator("#node-table").get_by_text(graph.ids[row], exact=True).click()
    page.locator("#neighbourhood .annotation", has_text=ODD_IDS[3]).click()
    assert page.locator("#card h3").first.inner_text() == ODD_IDS[3]
    page.locator("#picture .annotation").first.wait_for()
    assert len(set(page.locator("#picture .annotation").all_text_contents())) == len(set(outcome.predicted))
    assert page.locator("img").count() == 0


def check_reasons(page, outcome):
    assert "explain --model DIR/model SOURCE --node '<b>bold</b>'" in page.locator("#card").inner_text()
    page.click("text=reasons for 16 nodes")
    least_certain, to_label = (outcome.graph.ids == node for node in listed(page)[:2])
    assert outcome.confidence[least_certain] == outcome.confidence[outcome.unlabelled].min()
    page.locator("#node-table tbody .link").nth(1).click()
    linked, shown = outcome.graph.adjacency[to_label].indices, page.locator("#card .reasons").inner_text()
    assert any(f"neighbour {other}" in shown for other in outcome.graph.ids[linked])


def test_a_reader_explores_and_downloads_labels(browser, fitted, tables, tmp_path):
    outcome, path = fitted
    with watched(browser) as page:
        page.goto(path.as_uri())
        page.locator("#node-table tbody .link").first.wait_for()
        for check in (check_filters, check_matrix, check_pictures, check_reasons):
            check(page, outcome)
        page.locator("#label_next select").nth(0).select_option("0")
        page.locator("#label_next select").nth(1).select_option("new")
        page.keyboard.type('new, "odd" class\n')
        with page.expect_download() as download:
            page.click("#download")
        download.value.save_as(tmp_path / "labels.csv")
    assert "\n'=1+1," in (tmp_path / "labels.csv").read_text(encoding="utf-8")
    before, after = (
        outcome.graph,
        read_tables(**tables | {"nodes": tables["nodes"][["name"]]}, labels=tmp_path / "labels.csv"),
    )
    asked, expected = outcome.review.queries.rows[:2], np.array(before.class_names, object)[before.labels]
    expected[asked] = before.class_names[0], 'new, "odd" class'
    assert (np.array(after.class_names)[after.labels] == expected).all()
    assert set(after.split.train) == {*before.split.train, *asked}
    assert set(after.split.chosen) == set(asked)


def test_it_works_in_a_narrow_sandboxed_frame(browser, fitted):
    outcome, path = fitted
    with watched(browser) as page:
        page.evaluate(MLFLOW_FRAME, path.read_text(encoding="utf-8"))
        frame = page.frame_locator("iframe")
        frame.locator("#picture .main-svg").first.wait_for()
        assert frame.locator("html").evaluate("page => page.scrollWidth <= page.clientWidth")
        frame.locator("nav >> text=Label more").click()
        assert 0 <= frame.locator("#label_next").bounding_box()["y"] < 100

        last_cell = frame.locator("#matrix [data-truth='39'][data-guess='39']")
        last_cell.scroll_into_view_if_needed()
        assert 0 <= frame.locator("#matrix th[scope=row]").last.bounding_box()["x"] < 50
        last_cell.click()
        assert count(frame) == int(last_cell.inner_text())

        frame.locator("#label_next select").first.select_option("2")
        frame.locator("#with-given").uncheck()
        frame.locator("#copy").click()
        assert "Copied" in frame.locator("#label-status").inner_text()
        asked = outcome.graph.ids[outcome.review.queries.rows[0]]
        assert list(csv.reader(frame.locator("#label-text").input_value().splitlines())) == [
            ["name", "unit", "split", "chosen_by"],
            [asked, outcome.class_names[2], "train", "report"],
        ]
