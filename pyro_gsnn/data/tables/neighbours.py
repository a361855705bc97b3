"""Edges for nodes that have only features."""

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Features

_WORKING_MEGABYTES = 128


def nearest_neighbours(features: Features | None, k: int) -> sp.csr_array:
    """A link from each node to its ``k`` nearest: by cosine if no feature is negative, else Euclidean."""
    if features is None:
        raise InputError("--knn needs features, and there are none. Give feature columns, or --edges.")
    if k >= features.shape[0]:
        raise InputError(f"--knn is {k}, but there are only {features.shape[0]} nodes. Lower it.")
    import sklearn
    from sklearn.neighbors import kneighbors_graph

    cosine = features.min() >= 0
    # A row of zeros has no direction, so it would be linked to whichever nodes come first.
    rows = np.flatnonzero(features.sum(axis=1) > 0) if cosine else np.arange(features.shape[0])
    shape = features.shape[0], features.shape[0]
    if len(rows) < 2:
        return sp.csr_array(shape, dtype=np.float32)
    with sklearn.config_context(working_memory=_WORKING_MEGABYTES):
        metric = "cosine" if cosine else "euclidean"
        chosen = sp.csr_matrix(features[rows]) if sp.issparse(features) else features[rows]
        links = kneighbors_graph(chosen, min(k, len(rows) - 1), metric=metric).tocoo()
    return sp.csr_array((links.data.astype(np.float32), (rows[links.row], rows[links.col])), shape=shape)
