import shutil
import subprocess
from pathlib import Path

from pyro_gsnn.__main__ import main
from tests.docs.pages import DOCS, shown, words_of
from tests.results import metrics, predictions


def run_commands(page, tmp_path, monkeypatch):
    shutil.copytree(DOCS / "tutorial", tmp_path / "docs/tutorial")
    monkeypatch.chdir(tmp_path)
    for line in shown(DOCS / page, "sh"):
        program, *arguments = words_of(line)
        if program == "pyro-gsnn":
            assert main(arguments) == 0
        else:
            subprocess.run(line, shell=True, check=True)


def test_the_pages_commands_do_what_it_says(tmp_path, monkeypatch):
    run_commands("tutorial.md", tmp_path, monkeypatch)
    verdict = metrics("out/shop")["verdict"]
    assert (verdict["basis"], verdict["labels"]) == ("cross-fitted", 60)
    assert verdict["features_only"]["accuracy"]["value"] > verdict["commonest_class"]["accuracy"]["value"]
    assert Path("out/shop/report.html").is_file()
    grown = predictions("out/grown")
    assert [row["node"] for row in grown] == [f"{sku:04}" for sku in range(301)]
    assert grown[-1]["label"] in ("camping", "garden", "kitchen")


def test_the_linked_page_ranks_the_frauds_first(tmp_path, monkeypatch):
    run_commands("tutorial-linked.md", tmp_path, monkeypatch)
    names = {}
    exec(shown(DOCS / "tutorial-linked.md", "python")[0], names)
    assert names["found"] > 10
    later = predictions("out/later")
    assert [row["node"] for row in later] == [f"a{account}" for account in range(401)]
    assert int(later[-1]["rank"]) <= 20
