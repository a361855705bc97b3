"""The report in Chromium and Firefox. Each test has several steps, because a page is slow to load."""

import csv

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.tables import load_tables
from tests.job.busy_shop import shop
from tests.reporting.browsers import PROGRAMS, downloaded, launched, opened, watched, with_charts
from tests.reporting.conftest import ODD_COLUMN, ODD_IDS, TUTORIAL, department_tables

# How MLflow's artifact viewer shows a page.
MLFLOW_FRAME = """html => {
    const frame = document.createElement("iframe");
    frame.sandbox = "allow-scripts";
    frame.style = "width: 380px; height: 700px";
    frame.src = URL.createObjectURL(new Blob([html], {type: "text/html"}));
    document.body.append(frame);
}"""


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module", params=PROGRAMS)
def tab(request, downloads):
    with launched(request.param, downloads) as tab:
        yield tab


def listed(page):
    return page.locator("#node-table tbody .link").all_text_contents()


def count(page):
    return int(page.locator(".dt-info").inner_text().split(" of ")[1].split()[0])


def cells(page, table):
    """The text of each row's cells."""
    return page.locator(table).evaluate_all(
        "tables => tables.flatMap(t => [...t.rows]).map(row => [...row.cells].map(cell => cell.textContent))"
    )


def column(page, title):
    heading, *rows = cells(page, "#node-table")
    return [row[heading.index(title)] for row in rows]


def chosen(page):
    return page.locator("#card h3").first.inner_text()


def wait_for_card(page, node):
    page.locator("#card > h3:first-child").get_by_text(node, exact=True).wait_for()


def shares(texts):
    return [float(text.removesuffix("%")) / 100 for text in texts]


def check_filters(page, outcome):
    ids = outcome.graph.ids
    assert listed(page)[: len(ODD_IDS)] == ODD_IDS and count(page) == 400
    page.click(".dt-paging .next")
    wait_for_card(page, ids[20])
    page.select_option("#filter-predicted", "3")
    assert count(page) == (outcome.predicted == 3).sum()
    page.select_option("#filter-predicted", "")
    page.fill("#confidence-to", "40.05")
    page.fill("#novelty-from", "0.205")
    assert count(page) == ((outcome.confidence < 0.4005) & (outcome.review.novelty.scores > 0.205)).sum() > 0
    page.click("#node-table th:has-text('Novelty')")
    novelty = [outcome.review.novelty.scores[ids == node].round(2).item() for node in listed(page)]
    assert novelty == sorted(novelty) and chosen(page) == listed(page)[0]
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


def check_search(page, outcome):
    ids = list(outcome.graph.ids)
    other_class = (outcome.predicted[ids.index("n39")] + 1) % 40
    page.select_option("#view", "")
    page.select_option("#filter-predicted", str(other_class))
    page.fill("#search", "n39")
    assert listed(page)[0] == chosen(page) == "n39"
    page.fill("#search", "N39")
    assert "n39" not in listed(page) and "a filter hides" in page.inner_text("#view-note")
    page.click("text=Show all matches")
    assert set(listed(page)) == {node for node in ids if "n39" in node}
    assert listed(page)[0] == chosen(page) == "n39"
    page.locator("#node-table tbody tr").nth(2).locator("td").last.click()
    assert chosen(page) == listed(page)[2] == page.inner_text("#node-table .chosen .link")
    page.fill("#search", "nobody")
    assert page.locator("#card select").count() == 0 and "No id" in page.inner_text("#view-note")


def check_card(page, outcome):
    graph = outcome.graph
    row = graph.adjacency[[3]].indices[0]
    page.fill("#search", graph.ids[row])
    assert cells(page, "#card .own") == [["room", department_tables()["nodes"].room[row]]]
    chances = shares(chance for _, chance in cells(page, "#card .chances"))
    assert chances == pytest.approx(np.sort(outcome.prediction.probabilities[row])[::-1], abs=6e-4)
    page.locator("#neighbourhood .link", has_text=ODD_IDS[3]).click()
    wait_for_card(page, ODD_IDS[3])
    page.evaluate("history.back()")
    wait_for_card(page, graph.ids[row])
    assert page.inner_text("h1") == f"Predicted {ODD_COLUMN}" and page.locator("img, i").count() == 0


def give_labels(page, outcome):
    """Three new labels, one after a search, and a correction. Returns their rows and classes."""
    graph, asked, doubtful = outcome.graph, outcome.review.queries.rows[:3], outcome.review.suspects.rows[0]
    page.locator("#label_next select").nth(0).select_option("0")
    page.locator("#label_next select").nth(1).select_option("new")
    page.keyboard.type('new, "odd" class\n')
    page.fill("#search", graph.ids[asked[2]])
    page.select_option("#card select", "7")
    corrected = (graph.labels[doubtful] + 1) % 40
    page.locator("#suspects select").first.select_option(str(corrected))
    names = graph.class_names
    return [*asked, doubtful], [names[0], 'new, "odd" class', names[7], names[corrected]]


def test_a_reader_explores_labels_and_fits_again(tab, reported, downloads, tmp_path):
    outcome, path = reported("departments")
    with opened(tab, path) as page:
        for check in (check_filters, check_matrix, check_search, check_card):
            check(page, outcome)
        rows, labels = give_labels(page, outcome)
        page.reload()
        (tmp_path / "labels.csv").write_bytes(downloaded(page, "#download", downloads))
    assert "\n'=1+1," in (tmp_path / "labels.csv").read_text(encoding="utf-8")
    refit = load_tables(TableOptions(**department_tables(), labels=tmp_path / "labels.csv"))
    before, after = outcome.graph, refit.graph
    expected = np.array(before.class_names, object)[before.labels]
    expected[rows] = labels
    assert (np.array(after.class_names)[after.labels] == expected).all()
    assert set(after.split.train) == {*before.split.train, *rows}
    assert set(after.split.chosen) == set(rows[:3])
    assert any("corrects" in note for note in refit.reading.notes)


def check_picture(frame, outcome):
    """A dot names and opens its own node. Those that lie furthest from any other are tried."""
    dots = frame.locator("#picture .point")
    places = dots.evaluate_all("dots => dots.map(dot => dot.getBoundingClientRect()).map(r => [r.x, r.y])")
    gaps = KDTree(places).query(places, k=2)[0][:, 1]
    for row in np.argsort(-gaps)[:2].tolist():
        node = outcome.graph.ids[row]
        dots.nth(row).evaluate("dot => dot.scrollIntoView({block: 'center'})")
        dots.nth(row).hover(force=True)
        frame.locator("#picture .hovertext", has_text=f"{node}:").wait_for()
        dots.nth(row).click(force=True)
        wait_for_card(frame, node)
    assert len(set(frame.locator("#picture .annotation").all_text_contents())) == len(set(outcome.predicted))


def test_it_works_in_a_narrow_sandboxed_frame(tab, reported):
    outcome, path = reported("departments")
    with watched(tab) as page:
        page.evaluate(MLFLOW_FRAME, with_charts(path, "picture"))
        frame = page.frame_locator("iframe")
        frame.locator("#picture .main-svg").first.wait_for()
        assert frame.locator("html").evaluate("page => page.scrollWidth <= page.clientWidth")
        check_picture(frame, outcome)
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
            ["name", ODD_COLUMN, "split", "chosen_by"],
            [asked, outcome.class_names[2], "train", "report"],
        ]


def test_a_ranking_says_how_many_will_be_real_and_opens_other_kinds(tab, reported):
    _, path = reported("bank")
    written = pd.read_csv(path.with_name("predictions.csv")).dropna(subset="rank").sort_values("rank")
    expected, logins = written.p_fraud.cumsum().to_numpy(), pd.read_csv(TUTORIAL / "logins.csv")
    with opened(tab, path) as page:
        assert page.title() == "Chance of fraud: accounts" and "past test" in page.inner_text("#ranking h2")
        assert listed(page) == written.node[:20].tolist()
        assert list(map(float, column(page, "Expected so far"))) == pytest.approx(expected[:20], abs=0.051)
        for length in (20, 137, 280):
            page.fill("#list-length", str(length))
            assert f"({expected[length - 1] / length:.1%})" in page.inner_text("#expected")
        assert page.inner_text("#refit") == f"pyro-gsnn fit {path.parent} --labels labels.csv"

        page.select_option("#view", "errors")
        held_out = shares(column(page, "Chance when held out"))
        assert held_out == sorted(held_out) and len(held_out) == 10

        page.fill("#search", logins.account[0])
        device = logins.device[0]
        page.locator("#neighbourhood").get_by_text(device, exact=True).click()
        wait_for_card(page, device)
        own = pd.read_csv(TUTORIAL / "devices.csv", dtype=str, index_col="id").loc[device]
        assert dict(cells(page, "#card .own")) == own.to_dict()
        account = logins.account[logins.device == device].iloc[-1]
        page.locator("#neighbourhood").get_by_text(account, exact=True).click()
        wait_for_card(page, account)
        page.fill("#search", device)
        assert page.inner_text("#view-note").startswith(f"{device} is of the kind device")


def test_a_number_has_its_interval_in_the_table_and_the_card(tab, reported):
    outcome, path = reported("number")
    with opened(tab, path) as page:
        shown = column(page, "80% interval")
        assert ["80% interval", shown[0]] in cells(page, "#card .pairs")
    ends = np.array([text.replace(",", "").split(" to ") for text in shown], float)
    intervals = outcome.review.intervals
    np.testing.assert_allclose(ends, np.column_stack([intervals.low, intervals.high])[:20], rtol=1e-3)


def test_a_forecast_has_scores_by_period_and_each_node_its_history(tab, reported):
    outcome, path = reported("churn")
    written, orders = pd.read_csv(path.with_name("predictions.csv")), shop(days=200)["orders"]
    own = written[written.node == "c1"].sort_values("time", ascending=False)
    with opened(tab, path) as page:
        assert page.inner_text("h1") == "Chance of count(orders) == 0"
        assert len(cells(page, "#periods table")) == 1 + len(outcome.verdict.periods) > 2
        page.fill("#search", "c1")
        assert chosen(page) == f"c1 @ {own.time.iloc[0]}"
        heading, *rows = cells(page, "#card .past")
        assert "may differ from the final model's" in page.inner_text("#card")
        page.locator("#card .past .link").first.click()
        wait_for_card(page, f"c1 @ {own.time.iloc[1]}")
    dates, chances, outcomes, counts = map(list, zip(*rows, strict=True))
    assert heading == ["Date", "Chance", "Outcome", "orders"] and dates == own.time.tolist()
    assert outcomes == own.given_label.fillna("").tolist()
    assert shares(chances)[0] == pytest.approx(own.p_yes.iloc[0], abs=1e-3)
    assert counts == [str(((orders.customer == "c1") & (orders.placed <= date)).sum()) for date in dates]
