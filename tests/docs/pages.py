"""The manual's pages, and the commands and programs that they show."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "mlflow/README.md", *sorted(DOCS.glob("**/*.md"))]

_FENCED = r"^```(?P<language>\w*)\n(?P<fenced>(?s:.*?))^```"
_INDENTED = r"(?<=\n\n)(?P<indented>(?: {4}.*\n)+)"
_PROGRAM = re.compile(r"\s*(\w+=\S+ )*(pyro-gsnn|python|torchrun|make|pip|mlflow|dask|curl|export) ")


def _commands(block):
    """A backslash or an open quote carries a command into the next line."""
    command = ""
    for line in block.replace("\\\n", "").splitlines(keepends=True):
        command += line
        try:
            words = shlex.split(command, comments=True)
        except ValueError:
            continue
        if words:
            yield command.strip()
        command = ""
    assert not command, command


def examples(page):
    """("sh", a command) and ("python", a program), in the page's order."""
    for block in re.finditer(f"{_FENCED}|{_INDENTED}", page.read_text(encoding="utf-8"), re.MULTILINE):
        if block["language"] == "python":
            yield "python", block["fenced"]
        elif block["language"] in ("sh", "bash") or _PROGRAM.match(block["indented"] or ""):
            yield from (("sh", command) for command in _commands(block["fenced"] or block["indented"]))


def shown(page, language):
    return [text for kind, text in examples(page) if kind == language]


def mentions(page):
    """The commands within sentences and tables."""
    prose = re.sub(_FENCED, "", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return [span for span in re.findall(r"`([^`]+)`", prose) if _PROGRAM.match(span)]


def words_of(command):
    """Without variables in front, and with ``python -m pyro_gsnn.fit`` as ``pyro-gsnn fit``."""
    command = re.sub(r"^(\w+=\S+ )*(python -m pyro_gsnn[. ])?", lambda m: "pyro-gsnn " * bool(m[2]), command)
    return shlex.split(command, comments=True)
