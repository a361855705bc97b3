"""Test and time the product on a GPU. It needs no network, no data and no MLflow server."""

import argparse
import os
import sys
import time
from pathlib import Path

from experiments.check_cuda.findings import summary, write
from experiments.check_cuda.schedule import ROOT, Ending, Part, run_within

_MINUTES = 9.5  # which leaves make and Python time to start within 10
_MOST_WORKERS = 8  # of pytest; each holds a context of about half a gigabyte on the GPU
# In the order of their worth. What a part leaves of its share goes to the later ones.
_SHARES = {"tests": 3, "agreement": 2, "large-gpu": 3, "large-cpu": 3, "small": 1.5, "profile": 1.5}
_TESTS = ["tests/gpu", "tests/attacks/test_attack.py", "tests/estimators/test_gsnn.py"]


def parts_of(folder: Path, rehearse: bool) -> list[Part]:
    """A rehearsal runs a few of the tests, on the simulated GPU."""
    workers = 0 if rehearse else min(_MOST_WORKERS, (os.cpu_count() or 1) // 2)
    pytest = [sys.executable, "-u", "-m", "pytest", "-v", "--tb=short", "-n", str(workers)]
    chosen = "uses_gpu and test_simulator" if rehearse else "uses_gpu or test_on_cuda or test_cuda"
    commands = {
        "tests": [*pytest, *_TESTS, "-k", f"({chosen}) and not test_agreement"],
        "agreement": [*pytest, "tests/gpu/test_agreement.py"],
    }
    measure = [sys.executable, "-m", "experiments.check_cuda.measures", *["--rehearse"] * rehearse]
    return [
        Part(name, commands.get(name, [*measure, name, str(folder)]), share)
        for name, share in _SHARES.items()
    ]


def _heading(rehearse: bool) -> str:
    import torch  # here, so that --help is quick

    if not (rehearse or torch.cuda.is_available()):
        sys.exit(f"torch {torch.__version__} sees no GPU. --rehearse tries this command without one.")
    card = 'A rehearsal, in which the CPU is the "GPU"' if rehearse else torch.cuda.get_device_name()
    return f"{card}; {torch.get_num_threads()} CPU threads, torch {torch.__version__}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="A new or empty folder for the findings.")
    parser.add_argument("--minutes", type=float, default=_MINUTES, help="For all the parts together.")
    parser.add_argument("--only", nargs="+", choices=_SHARES, default=list(_SHARES))
    parser.add_argument("--rehearse", action="store_true", help="On the CPU, with tiny graphs.")
    arguments, started = parser.parse_args(), time.monotonic()
    folder = (arguments.out or ROOT / "experiments/work" / time.strftime("cuda-%Y%m%d-%H%M%S")).resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        parser.error(f"{folder} is in use, and old findings would pass for new ones. Name another --out.")
    if not arguments.minutes > 0:
        parser.error("--minutes must be above 0.")
    heading = _heading(arguments.rehearse)
    folder.mkdir(parents=True, exist_ok=True)
    print(f"The findings go to {folder}.", flush=True)
    parts = [part for part in parts_of(folder, arguments.rehearse) if part.name in arguments.only]
    endings: dict[str, Ending] = {}
    for part, ending in run_within(60 * arguments.minutes - (time.monotonic() - started), parts, folder):
        endings[part.name] = ending
        write(folder / "summary.md", summary(folder, heading, endings))
        print(f"{part.name}: {ending.status} after {ending.seconds:.0f} s", flush=True)
    print("", (folder / "summary.md").read_text(), sep="\n")
    return int(any(ending.status != "done" for ending in endings.values()))


if __name__ == "__main__":
    sys.exit(main())
