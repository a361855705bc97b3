"""Small data under the names that the manual's examples give the reader's own."""

import shutil
import sqlite3
from contextlib import closing

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data, HeteroData

from pyro_gsnn import write_npz
from tests.data.database import timed_shop
from tests.docs.pages import DOCS
from tests.graphs import planted_graph

_NAMED = planted_graph(nodes=210, degree=3, val=40)
NAMED = _NAMED.replace(features=_NAMED.features.toarray())
"""Stands in for every named data set."""
MODULES = sorted(DOCS.glob("examples/*.py"))
"""The reader's own code."""

_ROWS = np.arange(40)
_RNG = np.random.default_rng(0)
_LABELS = np.where(_ROWS < 30, np.array(["red", "blue"])[_ROWS % 2], "")
_ENDS = np.stack([_ROWS, (_ROWS + 2) % 40])
_EDGES = pd.DataFrame({"source": _ENDS[0], "target": _ENDS[1]})


def _nodes(*label_columns, **columns):
    columns = {"id": _ROWS, "size": (_ROWS % 2 + _RNG.normal(size=40)).round(2)} | columns
    return pd.DataFrame(columns | dict.fromkeys(label_columns, _LABELS))


_TABLES = {
    "edges": _EDGES,
    "links": _EDGES,
    "calls": _EDGES,
    "mails": _EDGES[::3],
    "nodes": _nodes("label", "topic"),
    "people": _nodes("label", "team"),
    "labels": _nodes("label")[["id", "label"]],
    "users": _nodes("label"),
    "devices": pd.DataFrame({"id": range(4), "os": ["ios", "linux"] * 2}),
    "logins": pd.DataFrame({"user": _ROWS, "device": _ROWS % 4}),
    "payments": pd.DataFrame({"user": _ROWS, "card": _ROWS % 10}),
    "films": _nodes("rating", director=[f"d{row % 6}" for row in _ROWS], actor_1=["Bo", "Cy"] * 20),
}


def write_files(folder):
    shutil.copytree(DOCS / "tutorial", folder / "docs/tutorial")
    for module in MODULES:
        shutil.copy(module, folder)
    for name, table in _TABLES.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    shop = timed_shop.shop()
    timed_shop.write(folder / "shop", shop)
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        for name, table in shop.items():
            table.to_sql(name, database, index=False)
    timed_shop.labels().to_csv(folder / "outcomes.csv", index=False)
    purchases = shop["lines"].merge(shop["orders"])[["customer_id", "product_id", "placed", "amount"]]
    purchases.to_csv(folder / "purchases.csv", index=False)
    for name in ("graph", "mine"):
        write_npz(NAMED, folder / f"{name}.npz")
    friends = nx.from_pandas_edgelist(_EDGES)
    nx.write_pajek(friends, folder / "friends.net")
    nx.set_node_attributes(friends, dict(enumerate(_LABELS.tolist())), "team")
    nx.write_graphml(friends, folder / "friends.graphml")
    nx.write_gexf(friends, folder / "friends.gexf")


def variables():
    tensors = {"x": torch.eye(40), "y": torch.tensor(_ROWS % 2)}
    edges = {"edge_index": torch.tensor(_ENDS)}
    multigraph = nx.MultiGraph(nx.karate_club_graph())
    nx.set_edge_attributes(multigraph, "trains with", "type")
    return _TABLES | {
        "graph": NAMED,
        "nodes_frame": _nodes("kind", zip=1000 + _ROWS % 4),
        "edge_frame": pd.DataFrame({"source": ["ann", "bob"], "target": ["bob", "cy"]}),
        "adjacency": np.ones((3, 3)),
        "x": np.eye(3),
        "pyg_data": Data(**tensors, **edges),
        "hetero_data": HeteroData({"user": tensors, ("user", "calls", "user"): edges}),
        "networkx_graph": nx.karate_club_graph(),
        "multigraph": multigraph,
    }
