"""Wrote saved/. It must be run by release 0.1.0 (commit a272148), or the files would pin nothing:

PYTHONPATH=path/to/that/checkout python write_saved.py
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pyro_gsnn import GSNN, Graph, draw_split, make_model, read_npz, read_tables, write_npz
from pyro_gsnn.tracking.packaging import _write_pyfunc

SAVED = Path(__file__).with_name("saved")
SMALL = {"epochs": 15, "samples": 3, "hidden": 4}


def edges_of(labels, count, homophily, rng):
    sources = rng.integers(len(labels), size=count)
    alike = rng.integers(len(labels) // 3, size=count) * 3 + labels[sources]
    return sources, np.where(rng.random(count) < homophily, alike, rng.integers(len(labels), size=count))


def write_inputs(rng):
    labels = np.arange(36) % 3
    edges, split = edges_of(labels, 80, 0.85, rng), draw_split(labels, labels_per_class=4, val_size=6)
    words = sp.csr_array(rng.random((36, 12)) < np.where(np.arange(12) % 3 == labels[:, None], 0.5, 0.1))
    # Equal rows tie as lookalikes, and the release breaks ties by rounding, which varies with the processor.
    words = words * np.random.default_rng(1).uniform(0.5, 1.5, words.shape).round(2)
    graph = Graph.from_edges(*edges, 36, features=words, labels=labels, split=split)
    write_npz(graph, SAVED / "words.npz")
    write_npz(graph.replace(features=None, node_ids=[f"n{row}" for row in range(36)]), SAVED / "bare.npz")

    ids = np.array([f"{row:03}" for row in range(36)])
    pd.DataFrame({"source": ids[edges[0]], "target": ids[edges[1]]}).to_csv(SAVED / "edges.csv", index=False)
    topics = [["rake", "hose", "seed"], ["pan", "whisk", "oven"], ["desk", "lamp", "pen"]]
    nodes = {
        "id": ids,
        "price": np.where(np.arange(36) == 7, np.nan, np.exp(labels + rng.normal(size=36)).round(2)),
        "colour": np.array(["red", "green", "blue"])[(labels + (rng.random(36) < 0.3)) % 3],
        "since": np.datetime64("2020-01-01") + rng.integers(300, size=36) + 200 * labels,
        "about": [" ".join([*rng.choice(topics[c], 3), *rng.choice(np.ravel(topics), 3)]) for c in labels],
        "label": np.where(np.arange(36) < 18, np.array(["garden", "kitchen", "office"])[labels], ""),
    }
    pd.DataFrame(nodes).to_csv(SAVED / "nodes.csv", index=False)

    # So many edges that diffusion shrinks the features to little, which switches centring on.
    labels = np.arange(90) % 3
    edges, features = edges_of(labels, 1500, 0.6, rng), rng.normal(size=(90, 20)).round(1)
    weights, split = rng.integers(1, 5, size=1500), draw_split(labels, labels_per_class=8)
    features += 0.5 * np.eye(3, 20)[labels]
    graph = Graph.from_edges(*edges, 90, weights, features=features, labels=labels, split=split)
    write_npz(graph, SAVED / "weighted.npz")


def main():
    shutil.rmtree(SAVED, ignore_errors=True)
    SAVED.mkdir()
    write_inputs(np.random.default_rng(0))
    words, bare, weighted = (read_npz(SAVED / f"{name}.npz") for name in ("words", "bare", "weighted"))
    tables = read_tables(SAVED / "edges.csv", SAVED / "nodes.csv", column_types={"about": "text"})
    fits = {
        "default": (GSNN(**SMALL), words),
        "paper": (GSNN(preset="paper", latent=2, **SMALL), words),
        "gcn": (make_model("gcn", epochs=30, hidden=4), words),
        "tables": (GSNN(rank=6, **SMALL), tables),
        "featureless": (GSNN(rank=6, **SMALL), bare),
        "centred": (GSNN(**SMALL), weighted),
    }
    for name, (model, graph) in fits.items():
        model.fit(graph).save(SAVED / name)
        probabilities = model.predict_proba(graph).astype(float).round(5)
        (SAVED / f"{name}.json").write_text(json.dumps(probabilities.tolist(), separators=",:") + "\n")
    assert fits["centred"][0].program.networks.p_net.centring

    with tempfile.TemporaryDirectory() as folder:  # its artifacts/model is saved/tables
        _write_pyfunc(Path(folder), SAVED / "tables", run_id="0" * 32, model_id="m-" + "0" * 32)
        (SAVED / "logged").mkdir()
        for name in ("MLmodel", "pyfunc_entry.py"):
            shutil.copy(Path(folder, name), SAVED / "logged")


if __name__ == "__main__":
    main()
