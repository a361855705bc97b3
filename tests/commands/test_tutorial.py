import re
import shlex
import shutil
import subprocess
from pathlib import Path

from pyro_gsnn.__main__ import main
from tests.results import metrics, predictions

DOCS = Path(__file__).parents[2] / "docs"


def test_the_pages_commands_do_what_it_says(tmp_path, monkeypatch):
    shutil.copytree(DOCS / "tutorial", tmp_path / "docs/tutorial")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL)
    for line in "".join(blocks).replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line)
        if program == "pyro-gsnn":
            assert main(arguments + ["--epochs", "10"] * (arguments[0] == "fit")) == 0
        else:
            subprocess.run(line, shell=True, check=True)

    verdict = metrics("out/shop")["verdict"]
    assert (verdict["basis"], verdict["labels"]) == ("cross-fitted", 60)
    assert verdict["features_only"]["accuracy"]["value"] > verdict["commonest_class"]["accuracy"]["value"]
    assert Path("out/shop/report.html").is_file()
    grown = predictions("out/grown")
    assert [row["node"] for row in grown] == [f"{sku:04}" for sku in range(301)]
    assert grown[-1]["label"] in ("camping", "garden", "kitchen")
