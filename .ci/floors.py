"""Print pip constraints that pin each dependency to the floor in pyproject.toml, but for those named."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [lines for name, lines in project["optional-dependencies"].items() if name not in ("test", "dev")]
for requirement in sum(extras, project["dependencies"]):
    found = re.match(r"([\w.-]+)(?:\[.*?\])?\s*>=\s*([\w.]+)", requirement)
    if not found:
        sys.exit(f"{requirement} has no floor. Write it as NAME>=VERSION.")
    if found[1] not in sys.argv[1:]:
        print(f"{found[1]}=={found[2]}")
