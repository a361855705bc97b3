"""Which saved models a cluster can apply: those that read the edges only through the table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from pyro_gsnn.backbones.pool.backbone import Pool
from pyro_gsnn.backbones.pool.member import Member
from pyro_gsnn.backbones.pool.members.sparse import SparseLinear
from pyro_gsnn.core.files import PathLike
from pyro_gsnn.core.options.cluster import TABLE_MEMBERS
from pyro_gsnn.data.tables.schema import as_schema
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.gsnn import GSNN
from pyro_gsnn.estimators.inputs import InputTransform
from pyro_gsnn.estimators.saving import read_model
from pyro_gsnn.features.table import TableEncoder
from pyro_gsnn.nn.frozen import rebuild

_ON_THE_CLUSTER = "fit again with --scheduler"


def _reads_edges(member: Member, encoder: TableEncoder) -> bool:
    if isinstance(member, SparseLinear):  # its first bag is of words, if there are any
        return len(member.keys) > any(part.embedding.is_bag for part in encoder.columns.parts)
    return member.saved_name() not in TABLE_MEMBERS


def _obstacles(description: dict[str, Any], tensors: dict[str, Tensor]) -> Iterator[tuple[str, str]]:
    """Each as its cause and its cure."""
    if description["options"].get("backbone") != "pool":
        name = description["options"].get("backbone", description["model"])
        yield f"it is a {name} model, which reads the whole graph in one process", _ON_THE_CLUSTER
    inputs, encoding = InputTransform.from_state(tensors, merges=False), description["encoding"]
    if "version" not in (encoding or {}) or "database" in encoding:
        yield "it was not fitted on --nodes and --edges", "give it the fit's kind of source"
    schema = as_schema(encoding)
    if schema["options"]["knn"]:
        yield "it reads nearest neighbours, which lie in all partitions", _ON_THE_CLUSTER
    if schema["other_kinds"] and schema["version"] < 3:
        yield "it is of a release that took a foreign key such as NULL for a node", "fit again"
    if inputs.edge_columns.aggregates:
        yield "it reads columns of the edges", "fit again with those in --ignore-columns"
    if inputs.structural and inputs.structural.has_positions:
        yield "it has no features, and places nodes by the whole graph's eigenvectors", _ON_THE_CLUSTER
    pool = rebuild(Pool, tensors, "model.backbone.pool.")
    encoder = pool.tabulation.encoder
    if names := dict.fromkeys(each.saved_name() for each in pool.members if _reads_edges(each, encoder)):
        cause = f"its member(s) {', '.join(names)} need the edges in one process"
        yield cause, f"fit again with --members {' '.join(TABLE_MEMBERS)}"


def load_for_cluster(path: PathLike, device: str) -> tuple[GSNN, np.ndarray]:
    """The model, and the keys of the nodes whose labels it holds, which the client must gather."""
    description, tensors = read_model(path)
    for cause, cure in _obstacles(description, tensors):
        raise InputError(f"--scheduler can't apply {path}: {cause}. Predict without --scheduler, or {cure}.")
    keys = [tensors[name].numpy() for name in ("given.keys", "taught.keys") if name in tensors]
    return GSNN.from_saved(description, tensors, device=device), np.concatenate(keys)
