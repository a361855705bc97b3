import subprocess
import sys
from pathlib import Path

from pyro_gsnn.core.files import atomic_file, write_text

WRITING = """
import sys
from pyro_gsnn.core.files import atomic_file
with atomic_file(sys.argv[1]) as draft:
    draft.write_text("half")
    print(draft, flush=True)
    input()
"""


def test_a_finished_write_removes_the_drafts_of_killed_processes_and_no_others(tmp_path):
    command = [sys.executable, "-c", WRITING, tmp_path / "theirs"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as process:
        try:
            theirs = Path(process.stdout.readline().strip())
            with atomic_file(tmp_path / "outer") as ours:
                ours.write_text("outer")
                write_text(tmp_path / "inner", "inner")
            assert theirs.read_text() == "half"
        finally:
            process.kill()
    write_text(tmp_path / "last", "last")
    assert {path.name for path in tmp_path.iterdir()} == {"inner", "outer", "last"}
