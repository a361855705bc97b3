import re

import pyro
import pytest

from tests.docs.pages import DOCS, PAGES, shown


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    with pyro.get_param_store().scope():
        exec("\n".join(shown(DOCS / "python.md", "python")), names)
    assert (names["labels"] == names["graph"].labels).mean() > 0.9
    assert names["draws"].shape == (20, 1797, 10)
