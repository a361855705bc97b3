import shutil
import subprocess
import sys
from pathlib import Path

from pyro_gsnn.__main__ import main
from tests.docs.pages import DOCS, examples, shown, words_of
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


def test_the_time_page_finds_the_customers_who_leave(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in examples(DOCS / "tutorial-time.md"):
        if language == "python":
            exec(text, names)
        elif (words := words_of(text))[0] == "python":
            subprocess.run([sys.executable, DOCS.parent / words[1], *words[2:]], check=True)
        else:
            assert main(words[1:]) == 0
    assert set(names["at_risk"]["time"]) == {"2024-09-30"}
    assert names["left"] >= 24 and abs(names["expected"] - names["left"]) < 5
    said = capsys.readouterr().out
    assert "c025 at 2024-08-01" in said and "days since the last of the orders: 52" in said
    assert "0 orders in the last 28 days, against 2 in the 28 days before" in said
