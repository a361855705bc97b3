"""A small graph as folders of Parquet files."""

from pathlib import Path

import numpy as np
import pandas as pd

NAMES = np.array(["ash", "birch", "cedar"])


def write_parts(frame, folder, parts=3):
    Path(folder).mkdir(exist_ok=True)
    for at, rows in enumerate(np.array_split(np.arange(len(frame)), parts)):
        frame.iloc[rows].to_parquet(f"{folder}/part-{at}.parquet", index=False, row_group_size=100)
    Path(folder, "_SUCCESS").touch()


def planted(size=450):
    """Nodes and edges. The ids have leading zeros, and a node's own columns say little of its class."""
    rng, classes = np.random.default_rng(0), np.arange(size) % 3
    ids = np.array([f"{at:04}" for at in range(size)])
    numbers = rng.standard_normal((size, 3)) + 0.7 * np.eye(3)[classes]
    nodes = pd.DataFrame({"id": ids, **{f"x{at}": numbers[:, at] for at in range(3)}})
    nodes = nodes.assign(
        colour=rng.choice(["red", "blue"], size),
        label=NAMES[classes],
        split=np.where(np.arange(size) < 120, "train", "test"),
    )
    sources = rng.integers(size, size=5 * size)
    alike = rng.integers(size // 3, size=len(sources)) * 3 + classes[sources]
    targets = np.where(rng.random(len(sources)) < 0.8, alike, rng.integers(size, size=len(sources)))
    return nodes, pd.DataFrame({"source": ids[sources], "target": ids[targets]})


def write(nodes, edges):
    write_parts(nodes, "nodes")
    write_parts(edges, "edges")


def predicted(folder="out"):
    return pd.read_parquet(f"{folder}/predictions").sort_values("node", ignore_index=True)
