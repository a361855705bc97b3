"""Puts the blocks of features side by side, with a row for each node."""

import itertools
from collections.abc import Mapping

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import listed, to_numpy
from pyro_gsnn.data.tables.features.blocks import SavedBlock, balancing_weight, described_block
from pyro_gsnn.data.tables.features.parts import Part, apply_block, fit_array, fit_columns
from pyro_gsnn.data.tables.ids import Nodes
from pyro_gsnn.data.tables.roles import Roles
from pyro_gsnn.data.tables.sources import Sources
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Features, Kind
from pyro_gsnn.graph.limits import check_size
from pyro_gsnn.graph.parts import NODE


def _aligned(matrix: Features, rows: np.ndarray, num_nodes: int) -> Features:
    """Nodes without a row get zeros, as missing values do."""
    if len(rows) == num_nodes and (rows == np.arange(num_nodes)).all():
        return matrix
    used = np.flatnonzero(rows >= 0)
    ones = np.ones(len(used), np.float32)
    return sp.csr_array((ones, (rows[used], used)), shape=(num_nodes, len(rows))) @ matrix


def side_by_side(matrices: list[Features]) -> Features:
    """Dense if most columns are."""
    width = sum(matrix.shape[1] for matrix in matrices)
    check_size("features", width)
    if len(matrices) == 1:
        return matrices[0]
    dense_width = sum(matrix.shape[1] for matrix in matrices if not sp.issparse(matrix))
    if dense_width > width / 2:
        return np.hstack(
            [matrix if isinstance(matrix, np.ndarray) else matrix.toarray() for matrix in matrices]
        )
    return sp.hstack([sp.csr_array(matrix) for matrix in matrices], format="csr")


def _fitted_parts(sources: Sources, roles: Roles, reading: Reading) -> list[Part]:
    parts = []
    for table in sources.tables:
        declared = {column: kind for column, kind in roles.features.items() if column.table is table}
        parts += fit_columns(declared, reading)
    if sources.matrix:
        parts.append(fit_array(sources.matrix.values, None, reading))
    for part in parts:
        weight = balancing_weight(part.matrix) if len(parts) > 1 else 1.0
        part.block.update(width=part.matrix.shape[1], weight=weight)
    return parts


def _saved_parts(sources: Sources, roles: Roles, blocks: list[SavedBlock], reading: Reading) -> list[Part]:
    tables = [table for table in sources.tables if table.role != "labels"]
    parts = [apply_block(block, tables, sources.matrix, roles.features, reading) for block in blocks]
    names = [(part.table, entry["name"]) for part in parts if part.table for entry in part.block["columns"]]
    # A field such as body.mass uses the struct that holds it.
    used = {table.named(name) or table.named(name.partition(".")[0]) for table, name in names}
    unused = [column.name for column in roles.features if column not in used]
    if sources.matrix and all(part.table for part in parts):
        unused.append(sources.matrix.source)
    if unused:
        reading.notes.append(f"Not among the model's features, so not used: {listed(unused)}.")
    return parts


def build_kind(
    name: str,
    nodes: Nodes,
    sources: Sources,
    roles: Roles,
    rows: Mapping[str, np.ndarray],
    fitted: list[SavedBlock] | None,
    reading: Reading,
) -> tuple[Kind, list[SavedBlock]]:
    """The nodes with their features, and how those were made. ``rows`` has the node of each table row."""
    size, matrices, roles_used = len(nodes), [], set()
    if fitted and not sources.tables and not sources.matrix and name != NODE:
        if size:
            raise InputError(f"The model was fitted on columns of {name!r}. Give --nodes {name}=FILE too.")
        parts, matrices = [], [sp.csr_array((0, block["width"])) for block in fitted]
    elif fitted is None:
        parts = _fitted_parts(sources, roles, reading)
    else:
        parts = _saved_parts(sources, roles, fitted, reading)
    for part in parts:
        role = "features" if part.table is None else part.table.role
        if role not in roles_used and (lacking := size - (rows[role] >= 0).sum()):
            table = f"--{role} {part.table.name if part.table else ''}".strip()
            reading.warnings.append(
                f"{lacking:,} of {size:,} nodes have no row in {table}, so they lack its features."
            )
        roles_used.add(role)
        weight = part.block["weight"]
        matrices.append(
            _aligned(part.matrix if weight == 1 else part.matrix * np.float32(weight), rows[role], size)
        )
    blocks = fitted or [part.block for part in parts]
    starts = itertools.accumulate((block["width"] for block in blocks), initial=0)
    features = side_by_side(matrices) if matrices else None
    return Kind(
        name, size, features, tuple(map(described_block, blocks, starts)), to_numpy(nodes.ids)
    ), blocks
