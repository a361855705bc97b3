"""Every node of the page has reasons, and they are those of ``explain``."""

import shlex

import numpy as np
import pytest

from pyro_gsnn import explain
from pyro_gsnn.explanation.estimates import of_history
from pyro_gsnn.reporting.page.reasons import PageReasons
from tests.reporting.browsers import launched, opened


def texts_of(data, node):
    return [data["texts"][place] for place in data["nodes"][node][::2]]


@pytest.mark.parametrize("name", ["bank", "number", "tags"])
def test_explains_first_reason_is_among_the_pages_first(reported, name):
    outcome, _ = reported(name)
    data = PageReasons(outcome, {}).as_json(np.arange(outcome.graph.num_nodes))
    assert np.mean([len(each) > 0 for each in data["nodes"]]) > 0.95
    found = explain(outcome.classifier, outcome.graph, outcome.graph.ids[-10:])
    hits = [
        str(each.reasons[0]) in texts_of(data, row)[:3] for row, each in enumerate(found, -10) if each.reasons
    ]
    assert np.mean(hits) >= 0.7


@pytest.mark.parametrize(("measured", "least"), [(800, 0.85), (0, 0.5)])
def test_with_times_they_are_measured_or_estimated(reported, monkeypatch, measured, least):
    monkeypatch.setattr(of_history, "_MEASURED", measured)
    outcome, _ = reported("churn")
    rows = np.flatnonzero(~outcome.graph.known)[:20]
    data = PageReasons(outcome, {}).as_json(rows)
    found = explain(outcome.classifier, outcome.graph, outcome.graph.timeline.node_ids[rows])
    hits = [texts_of(data, at)[:1] == [str(each.reasons[0])] for at, each in enumerate(found)]
    assert np.mean(hits) >= least
    for at in np.flatnonzero(hits) if measured else ():
        assert data["nodes"][at][1] == pytest.approx(found[at].reasons[0].effect, rel=0.01)


def test_a_card_shows_them_with_a_command_that_names_the_folder(reported):
    with launched("chromium") as tab:
        for name in ("bank", "churn"):
            _, path = reported(name)
            with opened(tab, path) as page:
                page.locator("#node-table tbody .link").first.click()
                node = page.locator("#card h3").first.inner_text()
                assert page.locator("#card .reasons tr").count() >= 2
                assert "don't add up" in page.locator("#card").inner_text()
                command = shlex.split(page.locator("#card code").inner_text())
            if name == "bank":
                assert command == ["pyro-gsnn", "explain", str(path.parent), "--node", node]
            else:
                assert f"{command[-3]} @ {command[-1]}" == node and command[-2] == "--at"
