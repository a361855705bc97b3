"""Every page's examples, in its order and in one folder, on small stand-ins and with short fits."""

import json
import re
import shlex
import subprocess
import sys

import pyro
import pytest

from pyro_gsnn.__main__ import main
from pyro_gsnn.core.options.base import ModelOptions, Options
from pyro_gsnn.core.options.source import DATASETS
from pyro_gsnn.tracking.store import import_mlflow
from tests.docs import stand_ins
from tests.docs.pages import PAGES, ROOT, examples, mentions, shown, words_of
from tests.docs.parsing import parse, under_torchrun
from tests.stores import new_store, query

pytestmark = pytest.mark.filterwarnings(
    "ignore::pyro_gsnn.errors.ReadingWarning", "ignore::pyro_gsnn.errors.FitWarning"
)
# These run in the tests beside this file, on their real data, and their results are checked.
CHECKED_ELSEWHERE = ("tutorial.md", "tutorial-linked.md", "tutorial-time.md", "tasks.md", "python.md")
NEEDS_A_GPU_OR_CLUSTER = re.compile(r"cuda|scheduler")
PLACEHOLDER = re.compile(r"\b(SOURCE|DIR|FILE)\b")
READS_THE_STORE = re.compile(r"^(pyro-gsnn (compare\s*(#.*)?$|compare -|ui)|curl)", re.MULTILINE)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def filled_in(synopsis):
    """A command of the synopsis's form. A bare name asks for its help, as it may need arguments."""
    words = words_of(re.sub(r" \[[^]]*]| \.\.\.", "", synopsis).replace("SOURCE", "--dataset digits"))
    return [*words, "--help"] if words[0] == "pyro-gsnn" and len(words) == 2 else words


@pytest.fixture
def folder(tmp_path, monkeypatch):
    def load_dataset(name, **_):
        assert name in DATASETS
        return stand_ins.NAMED.replace(name=name)

    def briefly(cls, **given):
        return Options.resolve.__func__(cls, **given | {"epochs": 2})

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", new_store(tmp_path))
    monkeypatch.setattr("pyro_gsnn.load_dataset", load_dataset)
    monkeypatch.setattr("pyro_gsnn.data.named.load_dataset", load_dataset)
    monkeypatch.setattr(ModelOptions, "resolve", classmethod(briefly))
    monkeypatch.setattr("os.execve", lambda *_: None)  # the UI's server
    stand_ins.write_files(tmp_path)
    with pyro.get_param_store().scope():
        yield tmp_path
    for module in stand_ins.MODULES:
        sys.modules.pop(module.stem, None)


def run_ours(arguments, tracked):
    extra = {
        "fit": ["--runs", "2"] * ("--runs" in arguments) + ["--no-tracking"] * (not tracked),
        "ui": ["--port", "0"],
    }
    assert main(arguments + extra.get(arguments[0], [])) == 0


def answer(request, folder):
    """By the last fit's model, in this process. tests/tracking/test_logged.py starts the server itself."""
    (run,) = query(folder, "select run_uuid from runs order by start_time")[-1]
    inputs = json.loads(request[request.index("-d") + 1])["inputs"]
    assert len(import_mlflow().pyfunc.load_model(f"runs:/{run}/model").predict(inputs)) == len(
        inputs["nodes"]
    )


def run(command, folder, tracked):
    program, *arguments = words = words_of(command)
    if PLACEHOLDER.search(command):
        parse(filled_in(command))
    elif command.startswith("python docs/examples/"):
        subprocess.run([sys.executable, ROOT / arguments[0], *arguments[1:]], check=True)
    elif NEEDS_A_GPU_OR_CLUSTER.search(command) or program in ("python", "mlflow", "dask", "pip"):
        parse(words)
    elif program == "make":
        parse(words)
        for flags in (word.removeprefix("ARGS=") for word in arguments if word.startswith("ARGS=")):
            run_ours(["fit", *shlex.split(flags)], tracked)
    elif program == "torchrun":  # tests/commands/test_long_fits.py starts the processes.
        run_ours(under_torchrun(arguments)[1:], tracked)
    elif program == "pyro-gsnn":
        run_ours(arguments, tracked)
    elif program == "curl":
        answer(arguments, folder)
    elif program not in ("git", "cd", "source"):
        subprocess.run(command, shell=True, check=True)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in CHECKED_ELSEWHERE and any(examples(page))],
    ids=name_of,
)
def test_the_examples_run(page, folder):
    tracked, names = bool(READS_THE_STORE.search("\n".join(shown(page, "sh")))), stand_ins.variables()
    if page.parent.name == "mlflow":  # It starts from a fit that it doesn't show.
        run_ours(["fit", "--dataset", "digits", "--model", "lp"], tracked)
    for language, text in examples(page):
        print(text)
        if language == "sh":
            run(text, folder, tracked)
            continue
        program = compile(text, page.name, "exec")
        if not NEEDS_A_GPU_OR_CLUSTER.search(text):
            exec(program, names)


@pytest.mark.parametrize("page", [page for page in PAGES if mentions(page)], ids=name_of)
def test_the_commands_in_the_text_parse(page):
    for command in dict.fromkeys(mentions(page)):
        print(command)
        parse(filled_in(command))


@pytest.mark.parametrize(
    "command",
    [
        "pyro-gsnn fit --dataset digits --epoch 3",
        "python -m pyro_gsnn.predict --dataset digits --model",
        "python -m experiments.run experiments/grids/none.toml",
        "python experiments/benchmark_knn.py --no-such-flag",
        "mlflow models serve --no-such-flag",
        "make nothing",
    ],
)
def test_a_wrong_command_would_be_noticed(command):
    with pytest.raises((AssertionError, subprocess.CalledProcessError)):
        parse(words_of(command))
