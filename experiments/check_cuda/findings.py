"""The folder of findings: a JSON file for each part, and the summary of those."""

import json
from pathlib import Path
from typing import Any

from experiments.check_cuda.schedule import Ending
from pyro_gsnn.core.files import atomic_file

PYG_EPOCHS = 200
"""A large graph is to be fitted and predicted in less time than so many epochs of PyG's GCN."""
_SPEED_UP = 5  # the target on that graph, against the machine's CPUs


def write(path: Path, text: str) -> None:
    with atomic_file(path) as draft:
        draft.write_text(text)


def read(folder: Path, part: str) -> dict[str, Any]:
    path = folder / f"{part}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def record(folder: Path, part: str, **figures: Any) -> None:
    """Add to the part's file at once, since the part may be stopped at any moment."""
    write(folder / f"{part}.json", json.dumps(read(folder, part) | figures, indent=1))


def summary(folder: Path, heading: str, endings: dict[str, Ending]) -> str:
    """In Markdown, of the parts that have ended."""
    lines = [f"# {heading}", "", "| Part | Outcome | Seconds | Its log ends |", "|---|---|---|---|"]
    for name, ending in endings.items():
        log = (folder / f"{name}.log").read_text(errors="replace").strip()
        last = log.rpartition("\n")[2].strip("= ").replace("|", "/")
        lines.append(f"| {name} | {ending.status} | {ending.seconds:.0f} | {last} |")
    return "\n".join([*lines, *_large_graph(folder, endings), *_small_graphs(folder), ""])


def _large_graph(folder: Path, endings: dict[str, Ending]) -> list[str]:
    gpu, cpu = read(folder, "large-gpu"), read(folder, "large-cpu")
    lines = []
    for device, name, found in (("GPU", "large-gpu", gpu), ("CPUs", "large-cpu", cpu)):
        if "seconds" in found:
            memory = f", {found['gpu_gb']:.1f} GB of its memory" if "gpu_gb" in found else ""
            lines.append(f"- {device}: {found['seconds']:.1f} s, accuracy {found['accuracy']:.1%}{memory}.")
        elif lasted := _lasted(found, endings.get(name)):
            lines.append(f"- {device}: stopped after {lasted:.1f} s.")
    if "seconds" in gpu and "seconds" in cpu:
        ratio = cpu["seconds"] / gpu["seconds"]
        lines.append(f"- The GPU is {ratio:.1f} times as fast. {_verdict(_SPEED_UP, ratio >= _SPEED_UP)}")
    elif "seconds" in gpu and (lasted := _lasted(cpu, endings.get("large-cpu"))):
        ratio = lasted / gpu["seconds"]
        lines.append(
            f"- The GPU is over {ratio:.1f} times as fast. {_verdict(_SPEED_UP, ratio >= _SPEED_UP or None)}"
        )
    if "pyg_epoch" in gpu:
        epochs = gpu["seconds"] / gpu["pyg_epoch"]
        verdict = _verdict(PYG_EPOCHS, epochs < PYG_EPOCHS)
        lines.append(f"- It takes as long as {epochs:.0f} epochs of PyG's GCN on the same card. {verdict}")
    if not lines:
        return []
    return ["", f"## The default's fit and prediction on {(gpu or cpu)['nodes']:,} nodes", "", *lines]


def _lasted(found: dict[str, Any], ending: Ending | None) -> float:
    """The seconds that a fit had run when its time was up; 0 if it ended otherwise, or never began."""
    if "started" not in found or ending is None or ending.status != "out of time":
        return 0
    return max(ending.at - found["started"], 0)


def _verdict(target: int, met: bool | None) -> str:
    return f"The target of {target} is {'undecided' if met is None else 'met' if met else 'missed'}."


def _small_graphs(folder: Path) -> list[str]:
    if not (rows := read(folder, "small").get("rows")):
        return []
    lines = [
        "",
        "## Small graphs",
        "",
        "| Preset | Nodes | GPU, s | CPUs, s | Faster |",
        "|---|---|---|---|---|",
    ]
    for preset, nodes, on_gpu, on_cpu in sorted(rows):
        faster = "GPU" if on_gpu < on_cpu else "CPUs"
        lines.append(f"| {preset} | {nodes:,} | {on_gpu:.2f} | {on_cpu:.2f} | {faster} |")
    return lines
