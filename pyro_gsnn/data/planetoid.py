"""Cora, Citeseer and Pubmed from the Python 2 pickles of Yang et al. (2016), with their public splits."""

import pickle
from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import UNKNOWN, Graph, Split

_PICKLED_PARTS = ("y", "allx", "ally", "tx", "ty", "graph")
_VALIDATION_NODES = 500  # the public split's


class _StoredMatrix:
    """Takes the attributes of a pickled CSR matrix, so that no scipy code runs on them unchecked."""

    def rebuilt(self) -> sp.csr_array:
        state = vars(self)
        return sp.csr_array((state["data"], state["indices"], state["indptr"]), shape=state["_shape"])


_ALLOWED = {
    "__builtin__.list": list,
    "collections.defaultdict": defaultdict,
    "numpy.core.multiarray._reconstruct": np.empty(0).__reduce__()[0],
    "numpy.dtype": np.dtype,
    "numpy.ndarray": np.ndarray,
    "scipy.sparse.csr.csr_matrix": _StoredMatrix,
}


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (wanted := f"{module}.{name}") not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {wanted}")
        return _ALLOWED[wanted]


def _unpickle(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return _RestrictedUnpickler(file, encoding="latin1").load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise InputError(f"{path} is not a Planetoid file ({error}). Download it again.") from error


def planetoid_files(name: str) -> list[str]:
    """The files that ``read_planetoid`` needs, within a data folder."""
    return [f"planetoid/ind.{name}.{part}" for part in (*_PICKLED_PARTS, "test.index")]


def read_planetoid(folder: Path, name: str) -> Graph:
    """The graph in its usual node order. Citeseer's 15 nodes without a record have no features or label."""
    *pickles, test_index = (folder / path for path in planetoid_files(name))
    train_targets, other_features, other_targets, test_features, test_targets, links = map(_unpickle, pickles)
    test = np.array(test_index.read_text().split(), dtype=np.int64)
    nodes = np.concatenate([np.arange(len(other_targets)), test])
    num_nodes = int(nodes.max()) + 1

    stacked = sp.vstack([other_features.rebuilt(), test_features.rebuilt()]).tocoo()
    features = sp.csr_array(
        (stacked.data, (nodes[stacked.row], stacked.col)), shape=(num_nodes, stacked.shape[1])
    )
    labels = np.full(num_nodes, UNKNOWN)
    labels[nodes] = np.vstack([other_targets, test_targets]).argmax(axis=1)

    sources = np.repeat(list(links), [len(neighbours) for neighbours in links.values()])
    targets = np.fromiter(chain.from_iterable(links.values()), dtype=np.int64)
    num_train = len(train_targets)
    split = Split(np.arange(num_train), np.arange(num_train, num_train + _VALIDATION_NODES), test)
    return Graph.from_edges(
        sources, targets, num_nodes, features=features, labels=labels, split=split, name=name
    )
